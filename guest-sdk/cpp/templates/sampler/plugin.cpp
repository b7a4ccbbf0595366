// A graph sampler: neighbours drawn uniformly from the end of each node's list.

#include <tensorcell.hpp>

static tc::Result recent(tc::Rng &rng) {
    auto window = tc::option<int64_t>("window");
    if (window < 1) return tc::error("option `window` must be at least 1, not " + std::to_string(window));
    for (auto hop : tc::hops()) {
        for (auto entry : hop.frontier) {
            uint32_t pool = std::min<int64_t>(entry.degree, window);
            // The answer is positions in the entry's list. The host checks them and fetches the edges.
            std::span<uint32_t> positions = entry.pick(std::min(hop.fanout, pool));
            rng.choose(pool, positions);
            for (uint32_t &position : positions) position += entry.degree - pool;
        }
    }
    return {};
}

TC_PLUGIN(tc::Plugin("{{name}}", "0.1.0")
              .add(tc::Sampler("recent", recent)
                       .about("Draws from each node's last neighbours")
                       .option("window", 100, "How many of the last neighbours can be drawn")));
