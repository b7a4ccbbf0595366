// Arrays in passes, an operator and samplers. `tests/plugins/arrays.rs` says what each does.

#include <stdio.h>
#include <tensorcell.h>

static void print_list(const int64_t *items, size_t count) {
    printf(" [");
    for (size_t i = 0; i < count; i++) printf(i ? ", %lld" : "%lld", (long long)items[i]);
    printf("]");
}

static tc_result show(tc_array array) {
    tc_array wide;
    TC_TRY(tc_array_astype(array, TC_I64, &wide));
    tc_tensor copy = tc_array_read(wide);
    int64_t last, count = tc_array_size(wide);
    if (tc_array_read_part(wide, copy.bytes - sizeof last, &last, 2 * sizeof last) != sizeof last ||
        last != ((const int64_t *)copy.data)[count - 1])
        return tc_error("a part differs from the whole");
    printf("%u", tc_array_type(array));
    print_list(copy.shape.items, copy.shape.count);
    print_list(copy.data, count);
    printf("\n");
    return TC_OK;
}

#define SHOW(function, ...)                     \
    do {                                        \
        tc_array shown;                         \
        TC_TRY(function(__VA_ARGS__, &shown));  \
        TC_TRY(show(shown));                    \
    } while (0)

static tc_result functions(tc_graph graph) {
    (void)graph;
    tc_array x, indices, y, halves[2];
    TC_TRY(tc_array_from((tc_tensor){TC_I16, TC_INTS(6), (int16_t[]){3, -1, 4, 1, -5, 4}, 12}, &x));
    TC_TRY(tc_array_reshape(x, TC_INTS(2, -1), &x));
    TC_TRY(tc_array_from((tc_tensor){TC_I64, TC_INTS(2), (int64_t[]){1, 0}, 16}, &indices));
    SHOW(tc_array_take, x, indices, 1);
    SHOW(tc_array_take, x, indices, -2);
    TC_TRY(tc_array_binary("multiply", x, tc_array_integer(-2), &y));
    SHOW(tc_array_binary, "subtract", tc_array_integer(10), y);
    TC_TRY(tc_array_astype(x, TC_F32, &y));
    SHOW(tc_array_binary, "multiply", y, tc_array_integer(-2));
    SHOW(tc_array_reduce, "max", x, TC_INTS(0), true);
    SHOW(tc_array_reduce_all, "sum", x);
    TC_TRY(tc_array_binary("less", x, tc_array_integer(0), &y));
    SHOW(tc_array_call, "where", TC_ARRAYS(y, tc_array_integer(-7), x), TC_NO_PARAMETERS);
    tc_arrays unique;
    TC_TRY(tc_array_call_many("unique", TC_ARRAYS(x), TC_INTS(0, 0, 1), &unique));
    TC_EACH(result, unique) TC_TRY(show(result));
    TC_TRY(tc_array_apply("Split<axis=0, num_outputs=2>", TC_ARRAYS(x), 2, halves));
    TC_TRY(show(halves[0]));
    return show(halves[1]);
}

static tc_result churn(tc_graph graph) {
    (void)graph;
    for (int turn = 0; turn < 64; turn++) {
        tc_array large;
        TC_TRY(tc_array_call("random", TC_NO_ARRAYS, TC_INTS(1 << 17), &large));
        tc_array_release(large);
    }
    return TC_OK;
}

static tc_result mismatch(tc_graph graph) {
    (void)graph;
    tc_array two, three;
    TC_TRY(tc_array_call("arange", TC_NO_ARRAYS, TC_INTS(0, 2, 1), &two));
    TC_TRY(tc_array_call("arange", TC_NO_ARRAYS, TC_INTS(0, 3, 1), &three));
    SHOW(tc_array_binary, "add", two, three);
    return TC_OK;
}

static tc_result quantize(tc_graph graph) {
    if (tc_constant_array(tc_graph_inputs(graph).items[0]).handle) return tc_error("an input is no constant");
    TC_EACH(value, tc_graph_constants(graph)) {
        tc_array weights = tc_constant_array(value), scale, levels;
        TC_TRY(tc_array_unary("abs", weights, &scale));
        TC_TRY(tc_array_reduce("max", scale, TC_INTS(-1), true, &scale));
        TC_TRY(tc_array_binary("divide", scale, tc_array_integer(7), &scale));
        TC_TRY(tc_array_binary("divide", weights, scale, &levels));
        TC_TRY(tc_array_unary("round", levels, &levels));
        TC_TRY(tc_array_astype(levels, TC_I8, &levels));
        TC_TRY(tc_array_binary("multiply", levels, scale, &weights));
        tc_replace(value, tc_add_array(weights));
    }
    return TC_OK;
}

static tc_result mix(void) {
    tc_array x = tc_input_array(0), y, mean;
    TC_TRY(tc_array_apply("Softmax<axis=0>", TC_ARRAYS(x), 1, &y));
    TC_TRY(tc_array_binary("multiply", y, tc_array_real(2.5), &y));
    TC_TRY(tc_array_reduce("mean", x, TC_INTS(-1), true, &mean));
    TC_TRY(tc_array_binary("subtract", y, mean, &y));
    tc_write_array(0, y);
    return TC_OK;
}

static tc_result heaviest(tc_rng *rng) {
    (void)rng;
    TC_EACH_HOP(hop) {
        tc_array weights = tc_edge_value_array(hop.frontier, "w"), edges, is_even;
        TC_TRY(tc_list_top_k(tc_degree_array(hop.frontier), tc_array_integer(hop.fanout), weights, &edges));
        TC_TRY(tc_array_take(weights, edges, 0, &weights));
        TC_TRY(tc_array_binary("multiply", weights, tc_array_integer(2), &weights));
        tc_pick_array(edges, TC_COLUMNS({"twice", weights}));
        tc_array reached = tc_neighbor_array(hop.frontier, edges);
        TC_TRY(tc_array_binary("bitwise_and", reached, tc_array_integer(1), &is_even));
        TC_TRY(tc_array_binary("less", is_even, tc_array_integer(1), &is_even));
        TC_TRY(tc_array_take(reached, is_even, 0, &reached));
        tc_next_frontier_array(0, reached, TC_NO_ARRAY);
    }
    return TC_OK;
}

static tc_result positive(tc_rng *rng) {
    (void)rng;
    TC_EACH_HOP(hop) {
        tc_array degrees = tc_degree_array(hop.frontier), weights = tc_edge_value_array(hop.frontier, "w"), edges;
        TC_TRY(tc_array_binary("subtract", weights, tc_array_real(0.5), &weights));
        TC_TRY(tc_array_binary("maximum", weights, tc_array_integer(0), &weights));
        TC_TRY(tc_list_sample(degrees, tc_array_integer(hop.fanout), weights, false, &edges));
        tc_array owners = tc_entry_seed_array(hop.frontier);
        TC_TRY(tc_array_binary("repeat", owners.handle ? owners : tc_node_array(hop.frontier), degrees, &owners));
        TC_TRY(tc_array_take(owners, edges, 0, &owners));
        tc_pick_array(edges, TC_COLUMNS({"owner", owners}));
    }
    return TC_OK;
}

static tc_result step(tc_rng *rng) {
    (void)rng;
    tc_array seeds = tc_seed_array(), edges, rows;
    tc_frontier frontier = tc_look_array(0, TC_INCOMING, seeds, TC_NO_ARRAY);
    TC_TRY(tc_list_choice(tc_degree_array(frontier), TC_NO_ARRAY, &edges));
    tc_array reached = tc_neighbor_array(frontier, edges);
    TC_TRY(tc_array_reshape(reached, TC_INTS(-1, 1), &rows));
    tc_add_row_array(TC_U32S(0), rows);
    tc_add_column_array("mutual", tc_has_edges_array(0, seeds, reached, TC_NO_ARRAY));
    return TC_OK;
}

static tc_result sources(tc_rng *rng) {
    (void)rng;
    tc_array edges, starts, targets, degrees, scores;
    TC_TRY(tc_array_call("arange", TC_NO_ARRAYS, TC_INTS(0, tc_all_edge_types().items[0].edges, 1), &edges));
    tc_endpoint_arrays(0, edges, &starts, &targets);
    tc_array nodes = tc_add_node_array(0, starts, TC_NO_ARRAY);
    TC_TRY(tc_array_call("bincount", TC_ARRAYS(targets), TC_INTS(tc_node_count(0)), &degrees));
    TC_TRY(tc_array_reduce("sum", tc_node_data("x", 0), TC_INTS(1), false, &scores));
    TC_TRY(tc_array_binary("add", degrees, scores, &scores));
    TC_TRY(tc_array_take(scores, nodes, 0, &scores));
    tc_add_node_column_array("score", 0, scores);
    return TC_OK;
}

static tc_result parts(tc_rng *rng) {
    (void)rng;
    tc_ints values = tc_seed_integers();
    tc_u32s nodes = {NULL, 0}, sources, targets;
    for (uint32_t pair = 0; pair < values.count; pair++) {
        tc_u32s members = tc_nodes_with(tc_granted_columns().items[0], 0, TC_INTS(values.items[pair]));
        uint32_t *seeds = TC_NEW(uint32_t, members.count);
        for (size_t i = 0; i < members.count; i++) seeds[i] = pair;
        nodes = tc_add_subgraph_nodes(0, members, (tc_u32s){seeds, members.count});
    }
    tc_doubles times = tc_seed_times();
    tc_u32s pairs = tc_node_seeds(0);
    tc_induce(0, &sources, &targets);
    float *column = TC_NEW(float, sources.count);
    for (size_t i = 0; i < sources.count; i++) {
        uint32_t source = sources.items[i];
        column[i] = (float)(times.items[pairs.items[source]] + nodes.items[source] * tc_group_size());
    }
    tc_add_column("value", (tc_floats){column, sources.count});
    tc_array scores;
    TC_TRY(tc_array_binary("add", tc_batch_array("scores"), tc_seed_time_array(), &scores));
    TC_TRY(tc_array_take(scores, tc_node_seed_array(0), 0, &scores));
    tc_add_node_column_array("score", 0, scores);
    return TC_OK;
}

TC_PLUGIN(.name = "arrays", .version = "1.0.0",
          .passes = TC_PASSES({.name = "functions", .run = functions}, {.name = "churn", .run = churn},
                              {.name = "mismatch", .run = mismatch},
                              {.name = "quantize", .run = quantize, .changes_results = true}),
          .operators = TC_OPERATORS({.name = "test.Mix", .rule = tc_like_input, .kernel = mix, .inputs = 1}),
          .samplers = TC_SAMPLERS({.name = "heaviest", .run = heaviest, .weighted = true, .expands_all = true},
                                  {.name = "positive", .run = positive, .weighted = true},
                                  {.name = "step", .run = step, .kind = TC_TABLE},
                                  {.name = "sources", .run = sources, .kind = TC_SUBGRAPH},
                                  {.name = "parts", .run = parts, .kind = TC_SUBGRAPH, .exclude_links = true}));
