/* Every atomic that the provider calls valid works, and it refuses all others. */
#include "rig.h"

enum family { BASE, FETCH, COMPARE };
enum call { PLAIN, VECTOR, MESSAGE, INJECT };

static struct end *a, *b;
static uint64_t key;
static struct {
    uint64_t before, word, after;
} *target;

struct request {
    enum family family;
    enum fi_datatype type;
    enum fi_op op;
    size_t count;
    void *remote;
    /* Operands need no alignment. */
    char *operand, *compare, *result;
    void *desc;
};

static void open_both(void)
{
    b = open_partner(
        a = OPEN(.caps = FI_ATOMIC, .msg_order = FI_ORDER_ATOMIC_WAW | FI_ORDER_ATOMIC_WAR));
    target = zeros(sizeof *target);
    key = fi_mr_key(region(b, target, sizeof *target, FI_REMOTE_READ | FI_REMOTE_WRITE));
}

static ssize_t issue(enum call call, struct request r, struct op *context)
{
    struct fid_ep *ep = a->ep;
    uint64_t addr = (uintptr_t)r.remote;
    struct fi_ioc in = {r.operand, r.count}, test = {r.compare, r.count}, out = {r.result, r.count};
    struct fi_rma_ioc remote = {addr, r.count, key};
    struct fi_msg_atomic msg = {&in, &r.desc, 1, a->peer, &remote, 1, r.type, r.op, context, 0};
#define REST a->peer, addr, key, r.type, r.op, context
    if (r.family == BASE && call == INJECT)
        return fi_inject_atomic(ep, r.operand, r.count, a->peer, addr, key, r.type, r.op);
    if (r.family == BASE)
        return call == PLAIN    ? fi_atomic(ep, r.operand, r.count, r.desc, REST)
               : call == VECTOR ? fi_atomicv(ep, &in, &r.desc, 1, REST)
                                : fi_atomicmsg(ep, &msg, 0);
    if (r.family == FETCH)
        return call == PLAIN
                   ? fi_fetch_atomic(ep, r.operand, r.count, r.desc, r.result, r.desc, REST)
               : call == VECTOR ? fi_fetch_atomicv(ep, &in, &r.desc, 1, &out, &r.desc, 1, REST)
                                : fi_fetch_atomicmsg(ep, &msg, &out, &r.desc, 1, 0);
    if (call == PLAIN)
        return fi_compare_atomic(ep, r.operand, r.count, r.desc, r.compare, r.desc, r.result,
                                 r.desc, REST);
    return call == VECTOR
               ? fi_compare_atomicv(ep, &in, &r.desc, 1, &test, &r.desc, 1, &out, &r.desc, 1, REST)
               : fi_compare_atomicmsg(ep, &msg, &test, &r.desc, 1, &out, &r.desc, 1, 0);
}

static struct op *post(enum call call, struct request r)
{
    struct op *op = new_op();
    POST(issue(call, r, op));
    return op;
}

static struct request request(enum family family, enum fi_datatype type, enum fi_op op)
{
    char *bytes = zeros(128);
    return (struct request){family,    type,       op,         1,   &target->word,
                            bytes + 1, bytes + 41, bytes + 81, NULL};
}

static size_t width(enum fi_datatype type)
{
    return type == FI_INT32 || type == FI_UINT32   ? 4
           : type == FI_INT64 || type == FI_UINT64 ? 8
                                                   : 0;
}

static bool promised(struct request r, bool masked)
{
    if (!width(r.type) || (r.family == COMPARE) != (r.op == FI_CSWAP))
        return false;
    bool is_loop = r.op == FI_MIN || r.op == FI_MAX || r.op == FI_PROD || r.op == FI_LOR ||
                   r.op == FI_LAND || r.op == FI_LXOR;
    if (is_loop || r.op == FI_SUM || r.op == FI_CSWAP ||
        (r.op == FI_ATOMIC_READ && r.family == FETCH))
        return masked || width(r.type) == 8;
    return masked &&
           (r.op == FI_ATOMIC_WRITE || r.op == FI_BAND || r.op == FI_BOR || r.op == FI_BXOR);
}

/* The endpoint's and the domain's answers must agree. */
static bool is_valid(struct request r)
{
    size_t count = 0;
    int status = (r.family == BASE    ? fi_atomicvalid
                  : r.family == FETCH ? fi_fetch_atomicvalid
                                      : fi_compare_atomicvalid)(a->ep, r.type, r.op, &count);
    struct fi_atomic_attr attr = {0};
    uint64_t flags = r.family == BASE ? 0 : r.family == FETCH ? FI_FETCH_ATOMIC : FI_COMPARE_ATOMIC;
    EQUAL(fi_query_atomic(a->domain, r.type, r.op, &attr, flags), status);
    CHECK(status == -FI_EOPNOTSUPP || (status == 0 && count == 1));
    CHECK(status != 0 || (attr.count == 1 && attr.size == width(r.type)));
    return status == 0;
}

static bool is_less(enum fi_datatype type, uint64_t left, uint64_t right)
{
    return type == FI_INT32    ? (int32_t)left < (int32_t)right
           : type == FI_UINT32 ? (uint32_t)left < (uint32_t)right
           : type == FI_INT64  ? (int64_t)left < (int64_t)right
                               : left < right;
}

static uint64_t outcome(struct request r, uint64_t old, uint64_t operand, bool equal)
{
    switch (r.op) {
    case FI_MIN: return is_less(r.type, old, operand) ? old : operand;
    case FI_MAX: return is_less(r.type, old, operand) ? operand : old;
    case FI_PROD: return old * operand;
    case FI_LOR: return old || operand;
    case FI_LAND: return old && operand;
    case FI_LXOR: return !old != !operand;
    case FI_SUM: return old + operand;
    case FI_BAND: return old & operand;
    case FI_BOR: return old | operand;
    case FI_BXOR: return old ^ operand;
    case FI_ATOMIC_WRITE: return operand;
    case FI_CSWAP: return equal ? operand : old;
    default: return old;
    }
}

/* Carries cross every byte, and the halves differ. A little-endian CPU is assumed. */
static void check_works(enum call call, struct request r, bool variant)
{
    size_t len = width(r.type);
    uint64_t old = 0x80f1e2d3c4b5a6f7, operand = variant ? UINT64_MAX : 0x8f1e2d3c4b5a6978;
    uint64_t compare = variant ? old : old ^ 1ULL << (8 * len - 1);
    uint64_t new = outcome(r, old, operand, variant);
    typeof(*target) wanted = {1, 0x1111111111111111, 2};
    size_t offset = variant ? 8 - len : 0;
    *target = wanted;
    r.remote = memcpy((char *)&target->word + offset, &old, len);
    memcpy((char *)&wanted.word + offset, &new, len);
    memcpy(r.operand, &operand, len);
    memcpy(r.compare, &compare, len);
    memset(r.result, 0, 16);
    if (r.op == FI_ATOMIC_READ)
        r.operand = NULL;

    struct op *op = post(call, r);
    if (call == INJECT) {
        memset(r.operand, 0, len);
        op = post(PLAIN, request(FETCH, FI_UINT64, FI_ATOMIC_READ));
    }
    EQUAL(DONE(op)->flags, FI_ATOMIC | (r.family == BASE && call != INJECT ? FI_WRITE : FI_READ));
    EQUAL(target->word, wanted.word);
    CHECK(target->before == 1 && target->after == 2);
    CHECK(r.family == BASE || (memcmp(r.result, &old, len) == 0 && is_zero(r.result + len, 8)));
}

static void every_combination(bool masked)
{
    open_both();
    for (enum family family = BASE; family <= COMPARE; family++) {
        for (enum fi_datatype type = FI_INT8; type <= FI_UINT128 + 1; type++) {
            for (enum fi_op op = FI_MIN; op <= FI_MSWAP + 1; op++) {
                note("family %d, datatype %d, op %d", family, type, op);
                struct request r = request(family, type, op);
                bool valid = is_valid(r);
                EQUAL(valid, promised(r, masked));
                for (enum call call = PLAIN; call <= (family == BASE ? INJECT : MESSAGE); call++) {
                    if (!valid)
                        EQUAL(issue(call, r, NULL), -FI_EOPNOTSUPP);
                    else
                        EACH(bool, variant, false, true)
                            check_works(call, r, variant);
                }
            }
        }
    }
}

TEST(every_combination)
{
    every_combination(true);
}

TEST(every_combination_without_masked_atomics)
{
    setenv("FI_CXPMD_DEVICES", "emu,profile=cx6dx-no-masked-atomics", true);
    every_combination(false);
}

TEST(with_descs)
{
    open_both();
    struct request r = request(COMPARE, FI_UINT64, FI_CSWAP);
    r.desc = fi_mr_desc(region(a, r.operand, 127, FI_READ | FI_WRITE));
    for (enum call call = PLAIN; call <= MESSAGE; call++)
        check_works(call, r, true);
}

TEST(many_at_once_keep_their_order)
{
    enum { MANY = 500 };
    setenv("FI_CXPMD_DEVICES", "emu,timing=irregular,seed=4", true);
    open_both();
    struct request r = request(FETCH, FI_UINT64, FI_SUM);
    r.operand[0] = 1;
    uint64_t results[MANY];
    struct op *ops[MANY];
    for (int i = 0; i < MANY; i++) {
        r.family = BASE;
        post(i % 2 ? PLAIN : INJECT, r);
        r.family = FETCH;
        r.result = (char *)&results[i];
        ops[i] = post(PLAIN, r);
    }
    for (int i = 0; i < MANY; i++) {
        DONE(ops[i]);
        EQUAL(results[i], 2 * i + 1);
    }
}

TEST(loops_keep_their_order_and_lose_nothing_to_a_rival)
{
    enum { MANY = 40 };
    setenv("FI_CXPMD_DEVICES", "emu,timing=irregular,seed=4", true);
    open_both();
    struct end *rival = OPEN(.caps = FI_ATOMIC), *first = a;
    rival->peer = insert(rival, b->name);
    struct request r = request(BASE, FI_UINT64, FI_PROD);
    uint64_t wanted = target->word = 1;
    struct op *last[2];
    for (int i = 0; i < MANY; i++) {
        a = i % 2 ? rival : first;
        wanted *= r.operand[0] = 3 + 2 * i;
        last[i % 2] = post(PLAIN, r);
    }
    DONE(last[0]);
    DONE(last[1]);
    EQUAL(target->word, wanted);

    /* Adding and multiplying do not commute. */
    for (int i = 0; i < MANY; i++) {
        r.op = i % 2 ? FI_SUM : FI_PROD;
        r.operand[0] = 3;
        wanted = i % 2 ? wanted + 3 : wanted * 3;
        last[0] = post(PLAIN, r);
    }
    DONE(last[0]);
    EQUAL(target->word, wanted);

    /* The logical operations, with each side false. */
    EACH(enum fi_op, op, FI_LOR, FI_LAND, FI_LXOR)
        for (int sides = 0; sides < 4; sides++) {
            r.op = op;
            r.operand[0] = sides & 1;
            target->word = sides & 2;
            DONE(post(PLAIN, r));
            EQUAL(target->word, outcome(r, sides & 2, sides & 1, false));
        }
}

TEST(an_injected_loop_ends_before_its_endpoint_closes)
{
    open_both();
    struct request r = request(BASE, FI_UINT64, FI_MAX);
    target->word = 5;
    r.operand[0] = 9;
    POST(issue(INJECT, r, NULL));
    close_endpoint(a);
    EQUAL(target->word, 9);
}

TEST(bad_targets_and_counts_fail)
{
    open_both();
    struct request r = request(FETCH, FI_UINT64, FI_SUM);
    r.operand[0] = 1;
    r.count = 2;
    for (enum call call = PLAIN; call <= MESSAGE; call++)
        REFUSED(issue(call, r, NULL));
    r.count = 1;

    struct op *unaligned = new_op();
    r.remote = (char *)&target->word + 4;
    if (issue(PLAIN, r, unaligned) == 0) {
        UNTIL(unaligned->done);
        CHECK(unaligned->entry.err != 0);
    }
    r.remote = target + 1;
    EQUAL(FAILS(post(PLAIN, r), FI_EACCES)->flags, FI_ATOMIC | FI_READ);
    r.op = FI_MAX;
    FAILS(post(PLAIN, r), FI_EACCES);
    r.remote = &target->word;
    key = fi_mr_key(region(b, target, sizeof *target, FI_REMOTE_READ));
    FAILS(post(PLAIN, r), FI_EACCES);
    CHECK(is_zero(target, sizeof *target));
}
