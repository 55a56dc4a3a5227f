/*
 * What UCX spends on a tagged message, through UCP. See tagged.h. UCX's environment variables choose
 * the transport and its settings.
 *
 * usage: ucp_cost ROUNDS SEND RECEIVE
 *   SEND     nbx, nbx-immediate (which may not queue the message), nb or nbr. With each, a send must
 *            complete within the call, and so has no request and no callback
 *   RECEIVE  callback, with UCX's request; own-callback, with the caller's; or own-test, which asks
 *            the caller's request whether it is complete
 */
#include <ucp/api/ucp.h>
#include <unistd.h>

#include "tagged.h"

#define OK(call) REQUIRE((call) == UCS_OK)
#define ALL_BITS (~(ucp_tag_t)0)

enum send { NBX, NBX_IMMEDIATE, NB, NBR };
enum receive { CALLBACK, OWN_CALLBACK, OWN_TEST };

static ucp_worker_h sender, receiver;
static ucp_ep_h peer;
static enum send send_kind;
static enum receive receive_kind;
/* Built once, so that building them is not counted. */
static ucp_request_param_t send_parameters, receive_parameters[BATCH];
static void *send_request;
static ucp_tag_recv_info_t receipts[BATCH];
static long taken;

static void on_own_receive(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                           void *receipt)
{
    OK(status);
    *(ucp_tag_recv_info_t *)receipt = *info;
    taken++;
}

static void on_receive(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info,
                       void *receipt)
{
    on_own_receive(request, status, info, receipt);
    ucp_request_free(request);
}

static void on_send(void *request, ucs_status_t status) { fail("a send was queued"); }

INLINE void send_all(uint64_t first, enum send kind)
{
    const ucp_datatype_t bytes = ucp_dt_make_contig(1);
    ucp_ep_h to = peer;

    for (long i = 0; i < BATCH; i++)
        if (kind == NB)
            REQUIRE(!ucp_tag_send_nb(to, &sent[i], sizeof(*sent), bytes, first + i, on_send));
        else if (kind == NBR)
            OK(ucp_tag_send_nbr(to, &sent[i], sizeof(*sent), bytes, first + i, send_request));
        else
            REQUIRE(!ucp_tag_send_nbx(to, &sent[i], sizeof(*sent), first + i, &send_parameters));
}

static void post(uint64_t first)
{
    ucp_worker_h worker = receiver;

    for (long i = 0; i < BATCH; i++)
        REQUIRE(!UCS_PTR_IS_ERR(ucp_tag_recv_nbx(worker, &received[i], sizeof(*received), first + i,
                                                 ALL_BITS, &receive_parameters[i])));
    if (send_kind == NB)
        send_all(first, NB);
    else if (send_kind == NBR)
        send_all(first, NBR);
    else
        send_all(first, NBX);
}

/* dc_mlx5 signals every WQE, and a call takes one CQE at most. */
INLINE void drain(ucp_worker_h worker)
{
    while (ucp_worker_progress(worker))
        ;
}

static void complete(uint64_t first)
{
    drain(sender);
    drain(receiver);
    if (receive_kind == OWN_TEST) {
        long i = taken;

        while (i < BATCH &&
               ucp_tag_recv_request_test(receive_parameters[i].request, &receipts[i]) == UCS_OK)
            i++;
        taken = i;
    }
    is_complete = taken == BATCH;
}

static void check(uint64_t first)
{
    for (int i = 0; i < BATCH; i++)
        REQUIRE(receipts[i].sender_tag == first + i && receipts[i].length == sizeof(*received));
    taken = 0;
}

/* The index of `word` among `names`, which end in NULL. */
static int choose(const char *word, const char *const *names)
{
    for (int i = 0; names[i]; i++)
        if (!strcmp(word, names[i]))
            return i;
    fail("there is no such SEND or RECEIVE");
}

/* UCX keeps its part of a request before the address that it is given. */
static void *own_request(ucp_context_h context)
{
    ucp_context_attr_t about = {.field_mask = UCP_ATTR_FIELD_REQUEST_SIZE};
    char *memory;

    OK(ucp_context_query(context, &about));
    REQUIRE((memory = malloc(about.request_size)));
    return memory + about.request_size;
}

static void build_parameters(ucp_context_h context)
{
    static const uint32_t calls_back = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
    const uint32_t fields[] = {
        [CALLBACK] = calls_back,
        [OWN_CALLBACK] = calls_back | UCP_OP_ATTR_FIELD_REQUEST,
        [OWN_TEST] = UCP_OP_ATTR_FIELD_REQUEST,
    };

    send_parameters.op_attr_mask = send_kind == NBX_IMMEDIATE ? UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL : 0;
    send_request = own_request(context);
    for (int i = 0; i < BATCH; i++)
        receive_parameters[i] = (ucp_request_param_t){
            .op_attr_mask = fields[receive_kind],
            .request = own_request(context),
            .cb.recv = receive_kind == CALLBACK ? on_receive : on_own_receive,
            .user_data = &receipts[i],
        };
}

/* Two workers that take no lock, and an endpoint from one to the other that is ready to send. */
static void connect_workers(ucp_context_h context)
{
    ucp_worker_params_t single = {.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
                                  .thread_mode = UCS_THREAD_MODE_SINGLE};
    ucp_worker_attr_t about = {.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS};
    ucp_ep_params_t remote = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS};

    OK(ucp_worker_create(context, &single, &sender));
    OK(ucp_worker_create(context, &single, &receiver));
    OK(ucp_worker_query(receiver, &about));
    remote.address = about.address;
    OK(ucp_ep_create(sender, &remote, &peer));

    /* UCX sets a path up with its first message, which it may queue. */
    const ucp_request_param_t plain = {0};
    void *receive = ucp_tag_recv_nbx(receiver, received, sizeof(*received), 0, ALL_BITS, &plain);

    REQUIRE(UCS_PTR_IS_PTR(receive));
    REQUIRE(!UCS_PTR_IS_ERR(ucp_tag_send_nbx(peer, sent, sizeof(*sent), 0, &plain)));
    while (ucp_request_check_status(receive) == UCS_INPROGRESS) {
        usleep(1000);
        drain(sender);
        drain(receiver);
    }
}

int main(int argc, char **argv)
{
    ucp_params_t tags = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_TAG};
    ucp_context_h context;

    REQUIRE(argc == 4);
    send_kind = choose(argv[2], (const char *[]){"nbx", "nbx-immediate", "nb", "nbr", NULL});
    receive_kind = choose(argv[3], (const char *[]){"callback", "own-callback", "own-test", NULL});
    OK(ucp_init(&tags, NULL, &context));
    connect_workers(context);
    build_parameters(context);
    measure(atoi(argv[1]), (struct steps){post, complete, check});
    return 0;
}
