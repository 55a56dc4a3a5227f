/* The provider's variables. It may read them only once, so each value gets a process. */
#include <glob.h>

#include "rig.h"

/* The status of the first call to fail on the way to an enabled endpoint. */
static int try_to_open(void)
{
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *cq;
    struct fid_ep *ep;
    return fi_getinfo(API, NULL, NULL, 0, hints_for(FI_TAGGED), &info)
        ?: fi_fabric(info->fabric_attr, &fabric, NULL)
        ?: fi_domain(fabric, info, &domain, NULL)
        ?: fi_av_open(domain, &(struct fi_av_attr){0}, &av, NULL)
        ?: fi_cq_open(domain, &(struct fi_cq_attr){0}, &cq, NULL)
        ?: fi_endpoint(domain, info, &ep, NULL)
        ?: fi_ep_bind(ep, &av->fid, 0)
        ?: fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV)
        ?: fi_enable(ep);
}

static const char *culprit;

static void fail_to_open(struct process *parent)
{
    FILE *log = tmpfile();
    int standard_error = dup(STDERR_FILENO);
    dup2(fileno(log), STDERR_FILENO);
    int status = try_to_open();
    dup2(standard_error, STDERR_FILENO);
    REFUSED(status);

    char said[4096] = "";
    CHECK(pread(fileno(log), said, sizeof said - 1, 0) >= 0);
    if (!strstr(said, culprit))
        fail("the warning does not name %s: \"%s\"", culprit, said);
    linger(parent);
}

static void carry_messages(struct process *parent)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(size_t, len, 0, PROTOCOLS)
        deliver(a, b, len);
    linger(parent);
}

static void with_setting(const char *name, const char *value, void (*body)(struct process *))
{
    note("%s=%.100s", name, value);
    setenv(name, value, true);
    finish(spawn(body));
    unsetenv(name);
}

TEST(bad_numbers_are_refused_by_name)
{
    static const char *const bad[][2] = {
        {"FI_CXPMD_DCIS", "0"},           {"FI_CXPMD_DCIS", "65"},
        {"FI_CXPMD_DCIS", "many"},        {"FI_CXPMD_TIMEOUT", "0"},
        {"FI_CXPMD_TIMEOUT", "32"},       {"FI_CXPMD_ZERO_COPY_MIN", "-1"},
        {"FI_CXPMD_UNEXPECTED_MAX", "x"}, {"FI_CXPMD_UNEXPECTED_MAX", "99999999999999999999999"},
        {"FI_CXPMD_TIME_WAIT", "60001"},
    };
    for (size_t i = 0; i < COUNT(bad); i++)
        with_setting(culprit = bad[i][0], bad[i][1], fail_to_open);
}

TEST(bad_devices_are_refused_by_name)
{
    culprit = "nonsense";
    EACH(const char *, devices, "nonsense", "emu,nonsense=1", "emu,profile=nonsense")
        with_setting("FI_CXPMD_DEVICES", devices, fail_to_open);

    char *too_many = zeros(1025 * sizeof "emu");
    for (int i = 0; i < 1025; i++)
        strcat(too_many, i ? ";emu" : "emu");
    with_setting(culprit = "FI_CXPMD_DEVICES", too_many, fail_to_open);
}

TEST(a_card_without_dc_is_refused)
{
    culprit = "emu";
    EACH(const char *, device, "emu,roce=off", "emu,profile=cx5-infiniband")
        with_setting("FI_CXPMD_DEVICES", device, fail_to_open);
}

static void fail_and_try_again(struct process *parent)
{
    REFUSED(try_to_open());
    carry_messages(parent);
}

TEST(opening_recovers_from_a_refused_command)
{
    EACH(const char *, device, "emu,fail=CREATE_DCT", "emu,fail=CREATE_QP")
        with_setting("FI_CXPMD_DEVICES", device, fail_and_try_again);
}

TEST(extreme_values_work)
{
    EACH(const char *, dcis, "1", "64")
        with_setting("FI_CXPMD_DCIS", dcis, carry_messages);
    EACH(const char *, least, "1", "1099511627776")
        with_setting("FI_CXPMD_ZERO_COPY_MIN", least, carry_messages);
    with_setting("FI_CXPMD_UNEXPECTED_MAX", "1", carry_messages);
    with_setting("FI_CXPMD_TIMEOUT", "31", carry_messages);
}

TEST(each_card_with_dc_works)
{
    EACH(const char *, devices, "emu,profile=cx5", "emu,profile=cx7",
         "emu,profile=cx7-relaxed-only", "emu,profile=vf", "emu,profile=cx6dx-no-stream-isolation",
         "emu,link_delay=200", "emu;emu")
        with_setting("FI_CXPMD_DEVICES", devices, carry_messages);
}

TEST(no_model_without_the_variable)
{
    glob_t functions;
    if (glob("/sys/bus/pci/drivers/vfio-pci/*:*", 0, NULL, &functions) == 0)
        skip("this machine has functions on vfio-pci");
    unsetenv("FI_CXPMD_DEVICES");
    struct fi_info *info;
    EQUAL(fi_getinfo(API, NULL, NULL, 0, NULL, &info), -FI_ENODATA);
}
