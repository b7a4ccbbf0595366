// A sampler: up to `fanout` neighbours of each node, uniformly and without replacement.

#include <tensorcell.hpp>

static void uniform(tc::Rng &rng) {
    for (auto hop : tc::hops()) {
        for (auto entry : hop.frontier) rng.choose(entry.degree, entry.pick(std::min(hop.fanout, entry.degree)));
    }
}

TC_PLUGIN(tc::Plugin("uniform", "1.0.0")
              .add(tc::Sampler("uniform", uniform).about("Neighbours drawn uniformly, without replacement")));
