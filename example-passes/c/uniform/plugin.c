// A sampler: up to `fanout` neighbours of each node, uniformly and without replacement.

#include <tensorcell.h>

static tc_result uniform(tc_rng *rng) {
    TC_EACH_HOP(hop) {
        TC_EACH_ENTRY(entry, hop.frontier) {
            uint32_t count = tc_min(hop.fanout, entry.degree);
            tc_choose(rng, entry.degree, count, tc_pick(entry, count));
        }
    }
    return TC_OK;
}

TC_PLUGIN(
    .name = "uniform",
    .version = "1.0.0",
    .samplers = TC_SAMPLERS({
        .name = "uniform",
        .about = "Neighbours drawn uniformly, without replacement",
        .run = uniform,
    })
);
