// Random numbers.

#pragma once

/// A seeded generator, SplitMix64, with the same stream as the Rust SDK's.
typedef struct { uint64_t state; } tc_rng;

/// A generator whose stream is unrelated to that of any nearby seed.
tc_rng tc_seeded(uint64_t seed);

/// 64 random bits.
static inline uint64_t tc_bits(tc_rng *rng) {
    uint64_t mixed = rng->state += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 30)) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ (mixed >> 27)) * 0x94D049BB133111EB;
    return mixed ^ (mixed >> 31);
}

/// One try of `tc_below`, which rarely fails. It spares a hot loop a nested one, and its fuel checks.
static inline bool tc_try_below(tc_rng *rng, uint32_t bound, uint32_t *drawn) {
    // Lemire's method: the low half of the product identifies the few draws that would bias the high half.
    uint64_t product = (tc_bits(rng) >> 32) * bound;
    *drawn = (uint32_t)(product >> 32);
    return __builtin_expect((uint32_t)product >= bound, 1) || (uint32_t)product >= -bound % bound;
}

/// A number below `bound`, each exactly as likely. It is 0 if `bound` is.
static inline uint32_t tc_below(tc_rng *rng, uint32_t bound) {
    uint32_t drawn;
    while (!tc_try_below(rng, bound, &drawn)) {}
    return drawn;
}

/// A uniform number, at least 0 and below 1.
static inline double tc_fraction(tc_rng *rng) { return (double)(int64_t)(tc_bits(rng) >> 11) * 0x1p-53; }

/// Fills `chosen` with `count` distinct numbers below `bound`, so that every subset is as likely, though not every
/// order. The time is proportional to `count`, which must be at most `bound`.
void tc_choose(tc_rng *rng, uint32_t bound, uint32_t count, uint32_t *chosen);
