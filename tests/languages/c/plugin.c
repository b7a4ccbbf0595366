// Uses the parts of the SDK and of libc that the examples do not. cpp/plugin.cpp offers the same.

#include <assert.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tensorcell.h>
#include <time.h>
#include <unistd.h>

static int by_text(const void *a, const void *b) { return strcmp(*(char *const *)a, *(char *const *)b); }

static tc_result library(tc_graph graph) {
    (void)graph;
    const char *words[] = {"pear", "apple", "fig"};
    qsort(words, 3, sizeof *words, by_text);
    printf("%s %s ", words[0], words[1]);
    printf("%.3f\n\n", pow(tc_option_float("real"), 0.5));
    fprintf(stderr, "caf\xC3\xA9 \xFF\n");
    assert(!fopen("in.txt", "r") && !getenv("PATH") && getchar() == EOF && time(NULL) == 0);
    printf("%d %lld %s", tc_option_bool("flag"), tc_option_int("count"), tc_option_string("text"));
    return TC_OK;
}

static tc_result fail(tc_graph graph) {
    const char *how = tc_option_string("how");
    printf("before\n");
    assert(strcmp(how, "assert") != 0);
    if (strcmp(how, "abort") == 0) abort();
    if (strcmp(how, "exit") == 0) exit(3);
    if (strcmp(how, "name") == 0) TC_EACH_MATCH(found, graph, "LeakyRelu(x)") tc_matched(found, "z");
    return tc_error("no luck with %s", how);
}

static tc_result copy(tc_graph graph) {
    (void)graph;
    tc_bytes contents;
    TC_TRY(tc_read_file("in.txt", &contents));
    return tc_write_file("out.txt", contents.items, contents.count);
}

static tc_result describe(tc_graph graph) {
    TC_EACH(node, tc_graph_nodes(graph)) {
        printf("%s", tc_node_wiring(node).op);
        TC_EACH(input, tc_node_wiring(node).inputs) {
            printf(" %s", tc_value_name(input));
            TC_EACH(number, tc_constant_ints(input)) printf("=%lld", number);
        }
        TC_EACH(attribute, tc_node_attributes(node)) printf(" %s:%g", attribute.name, tc_float_or(attribute, 0));
        TC_EACH(dim, tc_shape(tc_node_output(node))) {
            dim.is_fixed ? printf(" %lld", dim.size) : printf(" %s", dim.symbol);
        }
        puts("");
    }
    return TC_OK;
}

static tc_result edit(tc_graph graph) {
    TC_EACH_MATCH(found, graph, "y = LeakyRelu(x)") {
        tc_set_attribute(found.root, TC_FLOAT_ATTRIBUTE("alpha", 0.25f));
        tc_value row = tc_add_constant((tc_tensor){TC_F32, TC_INTS(3), (float[]){1, 2, 3}, 12});
        tc_value sum = TC_OP("Add", tc_matched(found, "y"), row);
        tc_value low = TC_OP("Clip", sum, TC_OMITTED, tc_add_scalar(TC_F32, 3));
        tc_value soft = TC_OP_WITH("Softmax", TC_ATTRIBUTES(TC_INT_ATTRIBUTE("axis", 0)), low);
        tc_set_output(graph, 0, TC_OP_WITH("Transpose", TC_ATTRIBUTES(TC_INTS_ATTRIBUTE("perm", TC_INTS(1, 0))), soft));
    }
    return TC_OK;
}

static tc_node node_of(const char *result) { return tc_producer(tc_find_value(result)); }

static tc_result query(tc_graph graph) {
    if (graph.id != 0) return TC_OK;
    TC_EACH(input, tc_graph_inputs(graph)) {
        tc_value_type type = tc_type_of(input);
        printf("%s%s%s%s%s%s", tc_type_text(type), tc_type_kind(type) == TC_KIND_RAGGED ? " ragged" : "",
               tc_type_is_pod(type) ? " pod" : "", tc_type_is_tensor(type) ? " tensor" : "",
               tc_type_is_composite(type) ? " composite" : "", tc_has_default(input) ? " default" : "");
        printf(" %u %zu %zu %zu\n", tc_type_element_type(type), tc_type_shape(type).count, tc_type_levels(type),
               tc_type_parts(type).count);
    }
    TC_EACH(pair, tc_duplicate_constants()) {
        double least, greatest;
        assert(tc_constant_range(pair.copy, &least, &greatest));
        printf("%s repeats %s, from %g to %g\n", tc_value_name(pair.copy), tc_value_name(pair.original), least,
               greatest);
    }
    TC_EACH(value, tc_unused_values(graph)) printf("%s is unused\n", tc_value_name(value));
    tc_dims sizes = tc_elements(tc_find_value("s"));
    printf("s holds %s %lld\n", sizes.items[0].symbol, sizes.items[1].size);

    tc_node a = node_of("a"), b = node_of("b"), m = node_of("m"), y = node_of("y");
    uint64_t hash_a, hash_b;
    assert(tc_interchangeable(a, b) && !tc_interchangeable(a, m));
    assert(tc_fingerprint(a, &hash_a) && tc_fingerprint(b, &hash_b) && hash_a == hash_b);
    assert(!TC_HAS(tc_attribute_type(m, "absent")) && !TC_HAS(tc_node_subgraph(y, "absent")));
    printf("alpha is %s\n", tc_type_text(tc_attribute_type(m, "alpha")));
    tc_graph branch = tc_node_subgraph(y, "else_branch");
    tc_node inner = tc_graph_nodes(branch).items[0];
    assert(tc_node_graph(inner).id == branch.id);
    printf("else runs %s\n", tc_node_wiring(inner).op);
    tc_pattern pattern = tc_compile_pattern("LeakyRelu(Add(_, bias:const))");
    tc_match found;
    assert(!tc_match_at(pattern, a, &found) && tc_match_at(pattern, m, &found));
    tc_log(tc_value_name(tc_matched(found, "bias")));
    return TC_OK;
}

static tc_result estimate(tc_graph graph) {
    TC_EACH(node, tc_graph_nodes(graph)) {
        const char *op = tc_node_wiring(node).op;
        printf("%s%s%s", op, tc_has_trait(op, "pure") ? " pure" : "",
               tc_has_trait(op, "element-wise") ? " element-wise" : "");
        tc_cost cost;
        if (tc_node_cost(node, &cost)) printf(" %llu %llu", cost.elements, cost.operations);
        puts("");
    }
    return TC_OK;
}

static tc_result inline_all(tc_nodes calls) {
    TC_EACH(call, calls) {
        tc_nodes nested;
        TC_TRY(tc_inline_call(call, &nested));
        TC_TRY(inline_all(nested));
    }
    return TC_OK;
}

static tc_result restructure(tc_graph graph) {
    if (graph.id != 0) return TC_OK;
    TC_TRY(inline_all(tc_function_calls(graph)));
    tc_prune_functions();
    tc_remove_opset("unused");
    tc_inline_subgraph(tc_node_subgraph(node_of("u"), "then_branch"));
    tc_freeze_inputs(TC_VALUES(tc_find_value("k")));
    printf("folded %zu\n", tc_fold(tc_graph_nodes(graph)));
    tc_prune(tc_unused_values(graph));
    tc_remove_input(tc_find_value("spare"));
    tc_declare(tc_find_value("x"), TC_F32, TC_DIMS(tc_fixed(2)));
    tc_value bias = tc_add_argument("bias", (tc_tensor){TC_F32, TC_INTS(2), (float[]){10, 20}, 8});
    tc_set_output(graph, 0, TC_OP("Add", tc_graph_outputs(graph).items[0], bias));
    return TC_OK;
}

static tc_result cut(tc_graph graph) {
    (void)graph;
    tc_value start = tc_find_value(tc_option_string("start"));
    return tc_extract(TC_VALUES(start), TC_VALUES(tc_find_value("b")));
}

static tc_result widen(tc_graph graph) {
    tc_retype(tc_graph_inputs(graph).items[0], TC_F64);
    tc_declare(tc_graph_inputs(graph).items[1], TC_F64, (tc_dims){0});
    return TC_OK;
}

static tc_result rename_variables(tc_graph graph) {
    TC_EACH(old, tc_graph_constants(graph)) {
        TC_EACH(setting, tc_variable_options(old)) {
            printf("%s %s=%s\n", tc_value_name(old), setting.name, setting.value);
        }
        char name[200];
        snprintf(name, sizeof name, "new_%s", tc_value_name(old));
        tc_replace(old, (tc_is_auxiliary(old) ? tc_add_auxiliary : tc_add_parameter)(name, tc_constant(old)));
    }
    return TC_OK;
}

static const char *first_input;

static tc_result supported(tc_graph graph, tc_nodes *nodes) {
    first_input = tc_value_name(tc_graph_inputs(graph).items[0]);
    if (tc_option_int("least") < 0) return tc_error("least is negative");
    tc_node *items = TC_NEW(tc_node, tc_graph_nodes(graph).count);
    size_t count = 0;
    TC_EACH_MATCH(found, graph, "Relu|Neg(_)") items[count++] = found.root;
    *nodes = (tc_nodes){items, count};
    return TC_OK;
}

// The pattern and `first_input` must survive from one group to the next, whatever is allocated in between.
static tc_result is_large(tc_group group, bool *accepted) {
    static tc_pattern unary;
    if (!unary.names.items) unary = tc_compile_pattern("Relu|Neg(operand)");
    memset(TC_NEW(char, 1024), '?', 1024);
    tc_match found;
    assert(tc_match_at(unary, group.nodes.items[0], &found) && TC_HAS(tc_find_value(first_input)));
    assert(tc_matched(found, "operand").id == group.inputs.items[0].id);
    printf("%zu from %s to %s\n", group.nodes.count, tc_value_name(group.inputs.items[0]),
           tc_value_name(group.outputs.items[0]));
    *accepted = (int64_t)group.nodes.count >= tc_option_int("least");
    return TC_OK;
}

// Takes each seed as the number of an edge.
static tc_result ends(tc_rng *rng) {
    (void)rng;
    TC_EACH(seed, tc_seeds()) {
        tc_u32s sources, targets;
        tc_endpoints(0, TC_U64S(seed), &sources, &targets);
        tc_add_rows(2, TC_U32S(0), TC_U32S(sources.items[0], targets.items[0]));
    }
    return TC_OK;
}

// Leaves out most entries, and picks one edge at a time.
static tc_result heavy_odd(tc_rng *rng) {
    (void)rng;
    const char *column = tc_weight_column();
    uint32_t step = (uint32_t)tc_option_int("step");
    TC_EACH_HOP(hop) {
        tc_u32s nodes = tc_frontier_nodes(hop.frontier);
        TC_EACH_ENTRY(entry, hop.frontier) {
            if (nodes.items[entry.index] % step) continue;
            const uint32_t *neighbors = tc_neighbors(entry);
            const double *weights = tc_edge_values(entry, column);
            for (uint32_t i = 0; i < entry.degree; i++) {
                if (neighbors[i] % 2 && weights[i] > 0.25) tc_pick_one(entry, i);
            }
        }
    }
    return TC_OK;
}

// Picks the edges whose time has the parity of their entry's value in the column `born`.
static tc_result same_parity(tc_rng *rng) {
    (void)rng;
    const char *column = tc_time_column();
    if (!tc_holds_integers(column)) tc_panic("its times must be integers");
    TC_EACH_HOP(hop) {
        tc_ints born = tc_node_integers("born", 0, tc_frontier_nodes(hop.frontier));
        TC_EACH_ENTRY(entry, hop.frontier) {
            const double *rounded = tc_edge_values(entry, column);
            const int64_t *times = tc_edge_integers(entry, column);
            for (uint32_t i = 0; i < entry.degree; i++) {
                if (rounded[i] != (double)times[i]) tc_panic("the two readers disagree");
                if (((times[i] ^ born.items[entry.index]) & 1) == 0) tc_pick_one(entry, i);
            }
        }
    }
    return TC_OK;
}

static tc_result step(tc_rng *rng) {
    tc_u32s seeds = tc_seeds(), degrees;
    tc_frontier frontier = tc_look(0, TC_INCOMING, seeds, TC_NO_SEEDS, &degrees);
    uint32_t *entries = TC_NEW(uint32_t, seeds.count), *positions = TC_NEW(uint32_t, seeds.count), entropy;
    getentropy(&entropy, sizeof entropy);
    for (uint32_t i = 0; i < seeds.count; i++) {
        entries[i] = i;
        positions[i] = degrees.items[i] ? (tc_bits(rng) + rand() + entropy) % degrees.items[i] : TC_NONE;
    }
    tc_u32s next = tc_neighbors_at(frontier, (tc_u32s){entries, seeds.count}, (tc_u32s){positions, seeds.count});
    uint64_t *draws = TC_NEW(uint64_t, seeds.count);
    for (uint32_t i = 0; i < seeds.count; i++) {
        draws[i] = degrees.items[i] ? (UINT64_MAX / degrees.items[i] + 1) * positions[i] : 0;
    }
    tc_u32s stepped = tc_step(0, TC_INCOMING, seeds, TC_NO_SEEDS, (tc_u64s){draws, seeds.count});
    for (uint32_t i = 0; i < seeds.count; i++) {
        if (stepped.items[i] != next.items[i]) tc_panic("tc_step and tc_neighbors_at differ");
    }
    tc_add_rows(1, TC_U32S(0), next);
    return TC_OK;
}

static tc_result twice_rule(void) {
    TC_TRY(tc_require(0, TC_I64));
    tc_set_output_type(0, TC_I64, TC_DIMS(tc_combine(tc_input_dims(0).items[0], "*", tc_fixed(2))));
    return TC_OK;
}

static tc_result twice(void) {
    tc_tensor x = tc_read_input(0);
    tc_write_output(0, TC_I64, x.data, x.bytes);
    TC_EACH_PIECE(piece, 0) tc_write_output(0, TC_I64, piece.data, piece.bytes);
    return TC_OK;
}

TC_PLUGIN(
    .name = "probe",
    .version = "1.0.0",
    .about = "A \"quote\" and a \\",
    .passes = TC_PASSES(
        {.name = "library", .run = library,
         .options = TC_OPTIONS(TC_BOOL_OPTION("flag", true, ""), TC_INT_OPTION("count", -5000000000, ""),
                               TC_FLOAT_OPTION("real", 2, ""), TC_STRING_OPTION("text", "a\"b", ""))},
        {.name = "fail", .run = fail, .options = TC_OPTIONS(TC_REQUIRED_OPTION("how", TC_OPTION_STRING, ""))},
        {.name = "copy", .run = copy},
        {.name = "describe", .run = describe},
        {.name = "edit", .run = edit, .changes_results = true},
        {.name = "query", .run = query, .operators = TC_NAMES("If")},
        {.name = "estimate", .run = estimate},
        {.name = "restructure", .run = restructure, .changes_results = true},
        {.name = "cut", .run = cut, .changes_results = true, .options = TC_OPTIONS(TC_STRING_OPTION("start", "a", ""))},
        {.name = "widen", .run = widen, .changes_results = true},
        {.name = "rename-variables", .run = rename_variables, .changes_results = true}),
    .partitioners = TC_PARTITIONERS({.name = "offload", .supported = supported, .accept = is_large,
                                     .domain = "com.example.npu",
                                     .options = TC_OPTIONS(TC_INT_OPTION("least", 2, ""))}),
    .samplers = TC_SAMPLERS(
        {.name = "heavy-odd", .run = heavy_odd, .weighted = true, .options = TC_OPTIONS(TC_INT_OPTION("step", 1, ""))},
        {.name = "same-parity", .run = same_parity},
        {.name = "ends", .run = ends, .kind = TC_TABLE},
        {.name = "step", .run = step, .kind = TC_TABLE}),
    .operators = TC_OPERATORS({.name = "com.example.Twice", .rule = twice_rule, .kernel = twice, .inputs = 1})
);
