/* Memory, patterns and random numbers. */
#include "rig.h"

struct block {
    struct block *next;
    max_align_t bytes[];
};
static struct block *blocks;

void *zeros(size_t len)
{
    struct block *block = calloc(1, sizeof *block + len);
    CHECK(block);
    block->next = __atomic_exchange_n(&blocks, block, __ATOMIC_RELAXED);
    return block->bytes;
}

void free_zeros(void)
{
    for (struct block *next; blocks; blocks = next) {
        next = blocks->next;
        free(blocks);
    }
}

/* SplitMix64's finalizer. */
static uint64_t mix(uint64_t word)
{
    word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9;
    word = (word ^ word >> 27) * 0x94d049bb133111eb;
    return word ^ word >> 31;
}

/* No byte of a pattern is zero, so that each differs from untouched memory. */
static uint64_t pattern_word(uint64_t seed, size_t offset)
{
    return mix(seed * 0x9e3779b97f4a7c15 + offset + 1) | 0x0101010101010101;
}

void fill(void *buf, size_t len, uint64_t seed)
{
    for (size_t offset = 0; offset < len; offset += 8) {
        uint64_t word = pattern_word(seed, offset);
        memcpy((char *)buf + offset, &word, len - offset < 8 ? len - offset : 8);
    }
}

void *pattern(size_t len, uint64_t seed)
{
    void *buf = zeros(len);
    fill(buf, len, seed);
    return buf;
}

void check_pattern(const void *buf, size_t len, uint64_t seed)
{
    for (size_t offset = 0; offset < len; offset += 8) {
        uint64_t word = pattern_word(seed, offset);
        if (memcmp((const char *)buf + offset, &word, len - offset < 8 ? len - offset : 8) != 0)
            fail("%zu bytes differ from pattern %lu in the word at %zu", len, seed, offset);
    }
}

bool is_zero(const void *buf, size_t len)
{
    const char *bytes = buf;
    return len == 0 || (bytes[0] == 0 && memcmp(bytes, bytes + 1, len - 1) == 0);
}

uint64_t test_seed(void)
{
    const char *seed = getenv("CXPMD_TEST_SEED");
    return seed ? strtoull(seed, NULL, 0) : 1;
}

unsigned random_below(unsigned bound)
{
    static uint64_t drawn;
    return mix((test_seed() << 32) + ++drawn) % bound;
}
