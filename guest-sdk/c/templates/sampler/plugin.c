// A graph sampler: neighbours drawn uniformly from the end of each node's list.

#include <tensorcell.h>

static tc_result recent(tc_rng *rng) {
    int64_t window = tc_option_int("window");
    if (window < 1) return tc_error("option `window` must be at least 1, not %lld", window);
    TC_EACH_HOP(hop) {
        TC_EACH_ENTRY(entry, hop.frontier) {
            uint32_t pool = entry.degree < window ? entry.degree : (uint32_t)window;
            uint32_t count = tc_min(hop.fanout, pool);
            // The answer is positions in the entry's list. The host checks them and fetches the edges.
            uint32_t *positions = tc_pick(entry, count);
            tc_choose(rng, pool, count, positions);
            for (uint32_t i = 0; i < count; i++) positions[i] += entry.degree - pool;
        }
    }
    return TC_OK;
}

TC_PLUGIN(
    .name = "{{name}}",
    .version = "0.1.0",
    .samplers = TC_SAMPLERS({
        .name = "recent",
        .about = "Draws from each node's last neighbours",
        .run = recent,
        .options = TC_OPTIONS(TC_INT_OPTION("window", 100, "How many of the last neighbours can be drawn")),
    })
);
