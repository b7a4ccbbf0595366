// Arrays in passes, an operator and samplers. `tests/plugins/arrays.rs` says what each does.

#include <tensorcell.hpp>

using tc::Array;

static std::string list(std::span<const int64_t> items) {
    std::string text;
    for (int64_t item : items) text += (text.empty() ? "" : ", ") + std::to_string(item);
    return " [" + text + "]";
}

static void show(const Array &array) {
    tc::log(std::to_string(array.type()) + list(array.shape()) + list(array.astype(TC_I64).read<int64_t>()));
}

static tc::Result functions(tc::Graph) {
    Array x = Array::of<int16_t>({6}, {3, -1, 4, 1, -5, 4}).reshape({2, -1});
    Array indices = Array::of<int64_t>({2}, {1, 0});
    show(x.take(indices, 1));
    show(x.take(indices, -2));
    show(10 - x * -2);
    show(-x.astype(TC_F32) * 2);
    show(x.reduce("max", {0}, true));
    show(x.reduce("sum"));
    show(tc::call("where", {x < 0, -7, x}));
    std::vector<Array> unique;
    tc::Result result = tc::call_many("unique", {x}, {0, 0, 1}, unique);
    for (const Array &array : unique) show(array);
    for (const Array &half : tc::apply_many<2>("Split<axis=0, num_outputs=2>", {x})) show(half);
    return result;
}

static tc::Result churn(tc::Graph) {
    Array large;
    for (int turn = 0; turn < 64; turn++) large = tc::call("random", {}, {1 << 17});
    return large.result();
}

static tc::Result mismatch(tc::Graph) {
    return ((tc::call("arange", {}, {0, 2, 1}) + tc::call("arange", {}, {0, 3, 1})) * 2).reduce("sum").result();
}

static tc::Result quantize(tc::Graph graph) {
    if (graph.inputs()[0].array()) return tc::error("an input is no constant");
    for (tc::Value value : graph.constants()) {
        Array weights = value.array();
        Array scale = tc::call("abs", {weights}).reduce("max", {-1}, true) / 7;
        value.replace_with(tc::add_array(tc::call("round", {weights / scale}).astype(TC_I8) * scale));
    }
    return {};
}

static tc::Result like_input(tc::Rule) { return {tc_like_input()}; }

static tc::Result mix(tc::Kernel node) {
    Array x = node.input_array(0);
    return node.write_array(0, tc::apply("Softmax<axis=0>", {x}) * 2.5 - x.reduce("mean", {-1}, true));
}

static void heaviest(tc::Rng &) {
    for (auto hop : tc::hops()) {
        Array weights = hop.frontier.edge_value_array("w");
        Array edges = tc::list_top_k(hop.frontier.degree_array(), hop.fanout, weights);
        tc::pick_array(edges, {{"twice", weights.take(edges) * 2}});
        Array reached = hop.frontier.neighbor_array(edges);
        tc::next_frontier_array(0, reached.take((reached & 1) < 1));
    }
}

static void positive(tc::Rng &) {
    for (auto hop : tc::hops()) {
        Array degrees = hop.frontier.degree_array();
        Array weights = tc::call("maximum", {hop.frontier.edge_value_array("w") - 0.5, 0});
        Array edges = tc::list_sample(degrees, hop.fanout, weights);
        Array owners = hop.frontier.entry_seed_array();
        if (!owners) owners = hop.frontier.node_array();
        tc::pick_array(edges, {{"owner", tc::call("repeat", {owners, degrees}).take(edges)}});
    }
}

static void step(tc::Rng &) {
    Array seeds = tc::seed_array();
    tc::Frontier frontier = tc::look_array(0, TC_INCOMING, seeds);
    Array reached = frontier.neighbor_array(tc::list_choice(frontier.degree_array()));
    tc::add_row_array({0}, reached.reshape({-1, 1}));
    tc::add_column_array("mutual", tc::has_edges_array(0, seeds, reached));
}

static void sources(tc::Rng &) {
    auto [starts, targets] = tc::endpoint_arrays(0, tc::call("arange", {}, {0, int64_t(tc::edge_types()[0].edges), 1}));
    Array nodes = tc::add_node_array(0, starts);
    Array degrees = tc::call("bincount", {targets}, {tc::node_count(0)});
    tc::add_node_column_array("score", 0, (degrees + tc::node_data("x", 0).reduce("sum", {1})).take(nodes));
}

static void parts(tc::Rng &) {
    tc::U32s nodes;
    uint32_t pair = 0;
    for (int64_t time : tc::seed_integers()) {
        tc::U32s members = tc::nodes_with(tc::granted_columns()[0], 0, {time});
        nodes = tc::add_subgraph_nodes(0, members, std::vector<uint32_t>(members.size(), pair++));
    }
    auto times = tc::seed_times();
    tc::U32s pairs = tc::node_seeds(0);
    std::vector<float> values;
    for (uint32_t source : tc::induce(0).first) {
        values.push_back(float(times[pairs[source]] + nodes[source] * tc::group_size()));
    }
    tc::add_column("value", values);
    Array scores = tc::batch_array("scores") + tc::seed_time_array();
    tc::add_node_column_array("score", 0, scores.take(tc::node_seed_array(0)));
}

TC_PLUGIN(tc::Plugin("arrays", "1.0.0")
              .add(tc::Pass("functions", functions))
              .add(tc::Pass("churn", churn))
              .add(tc::Pass("mismatch", mismatch))
              .add(tc::Pass("quantize", quantize).changes_results())
              .add(tc::Operator("test.Mix", like_input, mix))
              .add(tc::Sampler("heaviest", heaviest).weighted().expands_all())
              .add(tc::Sampler("positive", positive).weighted())
              .add(tc::Sampler("step", step, TC_TABLE))
              .add(tc::Sampler("sources", sources, TC_SUBGRAPH))
              .add(tc::Sampler("parts", parts, TC_SUBGRAPH).exclude_links()));
