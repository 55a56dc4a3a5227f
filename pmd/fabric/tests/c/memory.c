/* Messages from and to any memory that the caller names, and memory regions. */
#include <sys/mman.h>
#include <sys/wait.h>

#include "rig.h"

enum { PAGE = 4096, READ_WRITE = PROT_READ | PROT_WRITE };

static char *map(void *address, size_t len, int protection, int flags, int file)
{
    char *buf = mmap(address, len, protection, flags | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
    CHECK(buf != MAP_FAILED);
    return buf;
}

static void carry(struct end *a, struct end *b, void *source, void *sink, size_t len, uint64_t seed)
{
    struct op *received = TRECV(b, sink, len);
    DONE(TSEND(a, source, len));
    EQUAL(DONE(received)->len, len);
    HOLDS(sink, len, seed);
}

TEST(read_only)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(size_t, len, PROTOCOLS) {
        char *source = map(NULL, len, READ_WRITE, MAP_PRIVATE, -1), *sink = zeros(len);
        fill(source, len, len);
        OK(mprotect(source, len, PROT_READ));
        carry(a, b, source, zeros(len), len, len);

        TSEND(a, source, len, .desc = fi_mr_desc(region(a, source, len, FI_SEND)));
        DONE(TRECV(b, sink, len, .desc = fi_mr_desc(region(b, sink, len, FI_RECV))));
        HOLDS(sink, len, len);
    }
}

TEST(mapped_files)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(int, sharing, MAP_SHARED, MAP_PRIVATE) {
        EACH(size_t, len, PROTOCOLS) {
            note("mmap flags %d, %zu bytes", sharing, len);
            int in = fileno(tmpfile()), out = fileno(tmpfile());
            EQUAL(write(in, pattern(len, len), len), len);
            OK(ftruncate(out, len));
            carry(a, b, map(NULL, len, PROT_READ, sharing, in),
                  map(NULL, len, READ_WRITE, sharing, out), len, len);

            char *in_file = zeros(len);
            EQUAL(read(out, in_file, len), len);
            if (sharing == MAP_SHARED)
                HOLDS(in_file, len, len);
            else
                CHECK(is_zero(in_file, len));
        }
    }
}

TEST(unaligned_and_beside_unmapped_pages)
{
    enum { SPAN = 80 * PAGE };
    struct end *a = OPEN(), *b = open_partner(a);
    char *source = map(NULL, 2 * SPAN + 3 * PAGE, PROT_NONE, MAP_PRIVATE, -1) + PAGE;
    char *sink = source + SPAN + PAGE;
    OK(mprotect(source, SPAN, READ_WRITE) || mprotect(sink, SPAN, READ_WRITE));
    EACH(size_t, len, 1, EAGER + 1, COPIED + 1, ZERO_COPY + 1) {
        EACH(size_t, offset, 0, 1, PAGE - 1, SPAN - len) {
            note("%zu bytes at %zu", len, offset);
            size_t sink_offset = SPAN - len - offset;
            fill(source + offset, len, offset);
            memset(sink, 0, SPAN);
            carry(a, b, source + offset, sink + sink_offset, len, offset);
            CHECK(is_zero(sink, sink_offset) && is_zero(sink + sink_offset + len, offset));
        }
    }
}

TEST(stack_and_static)
{
    static char in_bss[ZERO_COPY];
    char on_stack[ZERO_COPY];
    struct end *a = OPEN(), *b = open_partner(a);
    fill(on_stack, ZERO_COPY, 1);
    carry(a, b, on_stack, in_bss, ZERO_COPY, 1);
    fill(in_bss, ZERO_COPY, 2);
    carry(a, b, in_bss, on_stack, ZERO_COPY, 2);
}

/* The model follows the process's mappings. Only an IOMMU would show the old pages. */
TEST(unmapped_and_mapped_again)
{
    struct end *a = OPEN(), *b = open_partner(a);
    EACH(size_t, len, PROTOCOLS) {
        char *source = map(NULL, len, PROT_NONE, MAP_PRIVATE, -1);
        char *sink = map(NULL, len, PROT_NONE, MAP_PRIVATE, -1);
        for (uint64_t round = 0; round < 4; round++) {
            /* MAP_FIXED unmaps what was there, with no moment for another thread to take the place.
             */
            map(source, len, READ_WRITE, MAP_PRIVATE | MAP_FIXED, -1);
            map(sink, len, READ_WRITE, MAP_PRIVATE | MAP_FIXED, -1);
            fill(source, len, round);
            carry(a, b, source, sink, len, round);
        }
        OK(munmap(source, len) || munmap(sink, len));
    }
}

TEST(overlapping_sends_from_one_buffer)
{
    struct end *a = OPEN(), *b = open_partner(a);
    char *source = pattern(2 * ZERO_COPY, 1);
    struct op *sent[8];
    for (size_t i = 0; i < COUNT(sent); i++)
        sent[i] = TSEND(a, source + i / 2 * 1001, ZERO_COPY, .tag = i);
    for (size_t i = 0; i < COUNT(sent); i++) {
        char *sink = zeros(ZERO_COPY);
        DONE(TRECV(b, sink, ZERO_COPY, .tag = i));
        DONE(sent[i]);
        OK(memcmp(sink, source + i / 2 * 1001, ZERO_COPY));
    }
}

TEST(sixteen_mebibytes)
{
    struct end *a = OPEN(), *b = open_partner(a);
    deliver(a, b, (16 << 20) + 5);
}

TEST(every_call_that_registers)
{
    struct end *a = OPEN(.caps = FI_RMA);
    struct iovec iov[] = {{zeros(100), 100}, {zeros(100), 100}};
    struct fi_mr_attr attr = {.mr_iov = iov, .iov_count = 1, .access = ALL_ACCESS, .context = iov};
    struct fid_mr *mrs[3], *refused;
    OK(fi_mr_reg(a->domain, iov->iov_base, 100, ALL_ACCESS, 0, 0, 0, &mrs[0], iov));
    OK(fi_mr_regv(a->domain, iov, 1, ALL_ACCESS, 0, 0, 0, &mrs[1], iov));
    OK(fi_mr_regattr(a->domain, &attr, 0, &mrs[2]));
    for (size_t i = 0; i < COUNT(mrs); i++) {
        own(a, &mrs[i]->fid);
        CHECK(mrs[i]->fid.context == iov && mrs[i]->fid.fclass == FI_CLASS_MR);
        CHECK(fi_mr_key(mrs[i]) != FI_KEY_NOTAVAIL);
        CHECK(fi_mr_key(mrs[i]) != fi_mr_key(mrs[(i + 1) % COUNT(mrs)]));
    }

    REFUSED(fi_mr_regv(a->domain, iov, 2, ALL_ACCESS, 0, 0, 0, &refused, NULL));
    REFUSED(fi_mr_reg(a->domain, iov->iov_base, SIZE_MAX, ALL_ACCESS, 0, 0, 0, &refused, NULL));
    REFUSED(
        fi_mr_reg(a->domain, iov->iov_base, 100, ALL_ACCESS, 0, 0, FI_RMA_PMEM, &refused, NULL));
    EACH(int, protection, PROT_NONE, PROT_READ) {
        char *unwritable = map(NULL, PAGE, protection, MAP_PRIVATE, -1);
        REFUSED(fi_mr_reg(a->domain, unwritable, PAGE, FI_REMOTE_WRITE, 0, 0, 0, &refused, NULL));
    }
}

TEST(a_child_of_fork_has_the_buffers_of_a_transfer)
{
    struct end *a = OPEN(), *b = open_partner(a);
    char *source = pattern(ZERO_COPY, 1);
    struct op *sent = TSEND(a, source, ZERO_COPY, .tag = 1);
    pid_t child = fork();
    if (child == 0) {
        HOLDS(source, ZERO_COPY, 1);
        memset(source, 0, ZERO_COPY);
        _exit(0);
    }
    int status = -1;
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    receive_pattern(b, ZERO_COPY, 1);
    DONE(sent);
}
