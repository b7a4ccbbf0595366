// Numbers without repeats, by Floyd's method: draw up to `last`, and on a repeat take `last`, which no earlier draw
// could reach.

#include "internal.h"

/// Bounds up to this get a mark for each number. Larger ones get a hash table.
enum { SHORT = 4096 };

tc_rng tc_seeded(uint64_t seed) { return (tc_rng){tc_bits(&(tc_rng){seed})}; }

/// Adds a number to a table of 2^bits slots, and tells whether it is new.
static bool insert(uint32_t *table, int bits, uint32_t number) {
    uint32_t slot = number * 0x9E3779B1 >> (32 - bits);
    while (table[slot] != TC_NONE && table[slot] != number) slot = (slot + 1) & ((1u << bits) - 1);
    bool is_new = table[slot] == TC_NONE;
    table[slot] = number;
    return is_new;
}

__attribute__((noinline)) static void choose_in_long(tc_rng *rng, uint32_t bound, uint32_t count, uint32_t *chosen) {
    if (count > bound) tc_panic("cannot choose %u distinct numbers below %u", count, bound);
    tc_mark mark = tc_set_mark();
    int bits = 64 - __builtin_clzll(2 * (uint64_t)count + 15);
    uint32_t *table = TC_NEW(uint32_t, bits < 32 ? 1u << bits : UINT32_MAX);
    memset(table, 0xFF, sizeof *table << bits);
    for (uint32_t last = bound - count; last < bound; last++) {
        uint32_t drawn = tc_below(rng, last + 1);
        if (!insert(table, bits, drawn)) insert(table, bits, drawn = last);
        *chosen++ = drawn;
    }
    tc_release(mark);
}

void tc_choose(tc_rng *rng, uint32_t bound, uint32_t count, uint32_t *chosen) {
    // A number is taken if its mark is `stamp`.
    static uint8_t marks[SHORT], stamps;
    if (count == bound) {
        for (uint32_t i = 0; i < count; i++) chosen[i] = i;
    } else if (bound > SHORT || count > bound) {
        choose_in_long(rng, bound, count, chosen);
    } else {
        if (stamps == UINT8_MAX) memset(marks, stamps = 0, sizeof marks);
        uint8_t stamp = ++stamps;
        // A copy stays in a register.
        tc_rng local = *rng;
        // Neither a branch nor an address depends on a mark: repeats are too frequent to predict.
        for (uint32_t drawn, last = bound - count; last < bound;) {
            if (!tc_try_below(&local, last + 1, &drawn)) continue;
            uint8_t mark = marks[last] = marks[drawn];
            marks[drawn] = stamp;
            *chosen++ = __builtin_unpredictable(mark == stamp) ? last : drawn;
            last++;
        }
        *rng = local;
    }
}
