/* What the peers' programs share. Each defines `fail`, which reports in its own way and exits. */
#define INLINE static inline __attribute__((always_inline))
#define REQUIRE(condition)                                                           \
    do {                                                                             \
        if (__builtin_expect(!(condition), 0))                                       \
            fail(#condition);                                                        \
    } while (0)
