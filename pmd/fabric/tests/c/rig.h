/* What the conformance tests share. Each test runs in a process of its own, with its own model. */
#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* What docs/libfabric.md promises. */
enum {
    NAME_LEN = 48,
    EAGER_MAX = 8192,
    ZERO_COPY_MIN = 262144,
    CREDIT = 256 << 10,
    OVERHEAD = 384
};
#define API FI_VERSION(1, 17)
#define RMA_MODES (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY)

/* A length for each protocol. */
enum { EAGER = 100, COPIED = 50000, ZERO_COPY = 300000 };
#define PROTOCOLS EAGER, COPIED, ZERO_COPY

#define ANY_TAG UINT64_MAX
#define ALL_ACCESS (FI_SEND | FI_RECV | FI_READ | FI_WRITE | FI_REMOTE_READ | FI_REMOTE_WRITE)
#define COUNT(array) (sizeof(array) / sizeof(array)[0])
#define EACH(type, name, ...)                                                                      \
    for (typeof(type) name##_all[] = {__VA_ARGS__}, *name##_at = name##_all, name;                 \
         name##_at < name##_all + COUNT(name##_all) && (name = *name##_at, true); name##_at++)

/* rig/main.c: tests, checks and deadlines. */

#define TEST(name)                                                                                 \
    static void test_##name(void);                                                                 \
    static __attribute__((constructor)) void add_##name(void)                                      \
    {                                                                                              \
        add_test(__FILE__, #name, test_##name);                                                    \
    }                                                                                              \
    static void test_##name(void)
void add_test(const char *file, const char *name, void (*body)(void));

__attribute__((noreturn, format(printf, 1, 2))) void fail(const char *format, ...);
__attribute__((noreturn)) void skip(const char *why);
/* Names the case in hand, for a failure to print. */
__attribute__((format(printf, 1, 2))) void note(const char *format, ...);
/* Sets the line that a failure is reported at. The rig's own lines do not replace a test's. */
void at(const char *file, int line);
#define HERE at(__FILE__, __LINE__)

void check_equal(long long got, long long wanted, const char *what);
#define CHECK(claim) (HERE, (claim) ? (void)0 : fail("not true: %s", #claim))
#define EQUAL(got, wanted) (HERE, check_equal((long long)(got), (long long)(wanted), #got))
#define OK(call) EQUAL(call, 0)
#define REFUSED(call) CHECK((call) < 0)

/* How long any one thing may take. */
int patience_ms(void);
long long now_ms(void);
void check_deadline(long long start_ms, const char *what);
/* Evaluates `condition` once a round, and `step` between rounds. */
#define UNTIL_WITH(step, condition)                                                                \
    for (long long start_ = now_ms(); HERE, !(condition); step)                                    \
    check_deadline(start_, #condition)

/* rig/data.c: memory, patterns and random numbers. */

/* Zeroed memory that lasts as long as the test. */
void *zeros(size_t len);
void free_zeros(void);
void fill(void *buf, size_t len, uint64_t seed);
void *pattern(size_t len, uint64_t seed);
void check_pattern(const void *buf, size_t len, uint64_t seed);
#define HOLDS(buf, len, seed) (HERE, check_pattern(buf, len, seed))
bool is_zero(const void *buf, size_t len);
uint64_t test_seed(void);
unsigned random_below(unsigned bound);

/* rig/ends.c: an endpoint with its own fabric, domain, AV and CQs. */

struct wishes {
    uint64_t caps; /* Messages and tagged messages are always asked for. */
    uint64_t msg_order, tx_op_flags, cq_bind_flags;
    enum fi_threading threading;
    enum fi_av_type av_type;
    enum fi_cq_format format;
    enum fi_wait_obj wait_obj;
    size_t cq_size;
    bool one_cq, disabled;
};

/* The context of an operation, and its completion. */
struct op {
    struct fi_context2 reserved;
    bool done;
    struct fi_cq_err_entry entry;
    fi_addr_t source;
};

enum driving {
    DISPATCHED, /* `drive` gives its completions to their `struct op`. */
    UNREAD,     /* `drive` makes progress, and leaves its completions in the CQs. */
    STOPPED,
};

struct end {
    struct wishes wishes;
    struct fi_info *info;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_av *av;
    struct fid_cq *tx_cq, *rx_cq;
    struct fid_ep *ep;
    char name[NAME_LEN];
    fi_addr_t peer; /* Where it sends by default. */
    enum driving driving;
    /* Completions with no context. Any that a test does not take fail it. */
    struct op notices[64];
    size_t notice_count;
    struct fid *owned[32];
    size_t owned_count;
    struct end *next;
};

struct fi_info *hints_for(uint64_t caps);
struct end *open_end(struct wishes);
#define OPEN(...) (HERE, open_end((struct wishes){__VA_ARGS__}))
/* Another end like `first`. Each becomes the other's peer. */
struct end *open_partner(struct end *first);
void open_endpoint(struct end *);
void enable(struct end *);
void close_endpoint(struct end *);
void close_end(struct end *);
void close_ends(void);
fi_addr_t insert(struct end *, const char name[NAME_LEN]);
/* Has `close_end` close it, after the endpoint. */
void own(struct end *, struct fid *);
struct fid_mr *region(struct end *, void *buf, size_t len, uint64_t access);
struct fid_cntr *counter(struct end *, enum fi_wait_obj, uint64_t bind_flags);

/* Reads every end's CQs once, and naps if they were empty. */
void drive(void);
/* Gives time for something that must not happen. */
void drive_for_ms(int ms);
#define UNTIL(condition) UNTIL_WITH(drive(), condition)
/* For an object with FI_WAIT_FD. */
bool is_readable(struct fid *, int ms);
/* One round of the loop in fi_poll(3). */
void sleep_on(struct end *, struct fid *);

/* rig/transfers.c: posting operations and awaiting them. */

#define POST(call)                                                                                 \
    do {                                                                                           \
        ssize_t status_;                                                                           \
        UNTIL((status_ = (call)) != -FI_EAGAIN);                                                   \
        check_equal(status_, 0, #call);                                                            \
    } while (0)

struct transfer {
    void *buf, *desc;
    size_t len;
    uint64_t tag, ignore, data, flags;
    const fi_addr_t *peer; /* By default a send goes to the end's peer, and a receive takes any. */
    struct op *op;         /* By default a new one. */
};

struct op *new_op(void);
struct op *tsend(struct end *, struct transfer);
struct op *trecv(struct end *, struct transfer);
#define TRANSFER(buffer, length, ...)                                                              \
    (struct transfer)                                                                              \
    {                                                                                              \
        .buf = buffer, .len = length, __VA_ARGS__                                                  \
    }
#define TSEND(end, ...) (HERE, tsend(end, TRANSFER(__VA_ARGS__)))
#define TRECV(end, ...) (HERE, trecv(end, TRANSFER(__VA_ARGS__)))

/* Waits for a completion with that error, or with none for 0. */
struct fi_cq_err_entry *await(struct op *, int error);
void check_pending(struct op *);
#define DONE(op) (HERE, await(op, 0))
#define FAILS(op, error) (HERE, await(op, error))
#define PENDING(op) (HERE, check_pending(op))
/* Takes the oldest completion that had no context. */
struct op take_notice(struct end *);
/* The next completion of an UNREAD end's CQ. */
struct fi_cq_err_entry next_entry(struct fid_cq *);

/* Sends a message to `from`'s peer, which is `to`, and checks it. All sent earlier has then
 * arrived. */
void deliver(struct end *from, struct end *to, size_t len);
/* The same in two halves, for ends in different processes. */
void send_pattern(struct end *, size_t len, uint64_t tag);
void receive_pattern(struct end *, size_t len, uint64_t tag);

/* rig/processes.c: peers in other processes, whose models share a switch with the test's. */

struct process {
    pid_t pid;
    int socket;
    fi_addr_t address; /* Its end, in the AV of the last end that met it. */
};

/* Puts the models of this process and its later children on one switch, with these options. */
void use_switch(const char *options);
/* Forks, so a child that uses libfabric must come before any end. `body` gets the way to its
 * parent. */
struct process *spawn(void (*body)(struct process *parent));
/* Both sides call it. Each end becomes the other's peer. */
void meet(struct end *, struct process *);
void tell(struct process *, uint64_t word);
/* Drives the ends while it waits. */
uint64_t hear(struct process *);
/* Tells a child that is in `linger` to end, and checks that it passed. */
void finish(struct process *);
void linger(struct process *parent);
void kill_process(struct process *);
