// Edits a model's interface and structure. The plugins in ../cpp and ../js offer the same.

#include <stdio.h>
#include <string.h>
#include <tensorcell.h>

#define CAST(x, type) TC_OP_WITH("Cast", TC_ATTRIBUTES(TC_INT_ATTRIBUTE("to", type)), x)

static tc_result wrap(tc_graph graph) {
    tc_value old = tc_find_value("x"), b = tc_find_value("b"), y = tc_graph_outputs(graph).items[0];
    tc_value bytes = tc_replace_input(old, tc_tensor_type(TC_U8, TC_DIMS(tc_symbolic("B"), tc_fixed(3))));
    tc_replace(old, TC_OP("Div", CAST(bytes, TC_F32), tc_add_scalar(TC_F32, 255)));
    tc_value scale = tc_append_input(graph, "scale", tc_tensor_type(TC_F32, TC_DIMS(tc_fixed(1))));
    tc_value shift = tc_append_input(graph, "shift", tc_type_of(b));
    tc_set_inputs(TC_VALUES(scale, b, bytes, shift));
    tc_insert_after(y, TC_OP("Add", TC_OP("Mul", y, scale), shift));

    tc_value logits = tc_graph_outputs(graph).items[0], scores = TC_OP("Softmax", logits);
    tc_set_named_outputs(graph, TC_NAMED_VALUES({"scores", scores}, {"again", scores}, {"bias", b}));
    tc_append_output(graph, "negated", TC_OP("Neg", scores));
    tc_append_output(graph, NULL, logits);
    return TC_OK;
}

static tc_result annotate(tc_graph graph) {
    tc_value t = tc_find_value("t");
    tc_node node = tc_producer(t);
    TC_EACH(entry, tc_metadata()) printf("%s=%s\n", entry.name, entry.value);
    printf("%s|%s|%s|%s\n", tc_model_description(), tc_graph_description(graph), tc_node_description(node),
           tc_value_description(tc_find_value("x")));
    if (tc_find_metadata("absent")) return tc_error("it has a key that was never set");
    tc_set_metadata("copied", tc_find_metadata("author"));
    tc_set_metadata("author", "Zoë");
    tc_set_metadata("draft", NULL);
    tc_set_value_name(t, "hidden");
    tc_set_node_name(node, "first");
    tc_set_model_description("new model");
    tc_set_graph_description(graph, "new graph");
    tc_set_node_description(node, "new node");
    tc_set_value_description(tc_find_value("y"), "new value");
    return TC_OK;
}

static tc_graph branch(const char *op, tc_value a, tc_value b) {
    tc_graph graph = tc_new_graph();
    TC_IN_GRAPH(graph) {
        tc_set_outputs(graph, TC_VALUES(TC_OP(op, a, b)));
        // Leaving the block early must restore the current graph too.
        return graph;
    }
    tc_panic("the block did not run");
}

// Multiplies by `x` in the first round, and adds it in the others.
static tc_result repeat(tc_graph graph) {
    if (graph.id != 0) return TC_OK;
    tc_value x = tc_find_value("x"), y = tc_find_value("y");
    tc_value rounds = tc_append_input(graph, "rounds", tc_tensor_type(TC_I64, TC_NO_AXES));
    tc_graph body = tc_new_graph();
    TC_IN_GRAPH(body) {
        tc_value round = tc_append_input(body, "round", tc_tensor_type(TC_I64, TC_NO_AXES));
        tc_value more = tc_append_input(body, "", tc_tensor_type(TC_BOOL, TC_NO_AXES));
        tc_value state = tc_append_input(body, "state", tc_type_of(y));
        tc_attributes branches = TC_ATTRIBUTES(TC_GRAPH_ATTRIBUTE("then_branch", branch("Add", state, x)),
                                               TC_GRAPH_ATTRIBUTE("else_branch", branch("Mul", state, x)));
        tc_set_outputs(body, TC_VALUES(more, TC_OP_WITH("If", branches, CAST(round, TC_BOOL))));
    }
    tc_value last = TC_OP_WITH("Loop", TC_ATTRIBUTES(TC_GRAPH_ATTRIBUTE("body", body)), rounds, TC_OMITTED, y);
    tc_set_named_outputs(graph, TC_NAMED_VALUES({"last", last}));
    tc_declare(last, TC_F32, tc_shape(y));
    return TC_OK;
}

static tc_result outline(tc_graph graph) {
    tc_graph body = tc_new_function_body();
    TC_IN_GRAPH(body) {
        tc_value x = tc_append_input(body, "x", TC_ANY_TYPE);
        tc_value y = TC_OP_WITH("LeakyRelu", TC_ATTRIBUTES(TC_PARAMETER_ATTRIBUTE("alpha", "slope", TC_REAL)), x);
        y = TC_OP("Mul", y, tc_add_scalar_like(x, 2));
        tc_attributes order = TC_ATTRIBUTES(TC_PARAMETER_ATTRIBUTE("perm", "order", TC_INTEGERS));
        tc_set_outputs(body, TC_VALUES(TC_OP_WITH("Transpose", order, y)));
    }
    tc_define_function("com.acme.Block", body, TC_ATTRIBUTES(TC_FLOAT_ATTRIBUTE("slope", 0.25f)));
    tc_attribute order = TC_INTS_ATTRIBUTE("order", TC_INTS(1, 0));
    tc_value once = TC_OP_WITH("com.acme.Block", TC_ATTRIBUTES(order), tc_find_value("x"));
    tc_attributes both = TC_ATTRIBUTES(order, TC_FLOAT_ATTRIBUTE("slope", 3));
    tc_set_output(graph, 0, TC_OP_WITH("com.acme.Block", both, once));
    return TC_OK;
}

static tc_result rewrite_bodies(tc_graph graph) {
    const char *function = tc_function_name(graph);
    tc_log(function ? function : "no function");
    TC_EACH(node, tc_graph_nodes(graph)) {
        tc_attributes references = tc_node_references(node);
        TC_EACH(each, references) {
            printf("%s is %s%s\n", each.name, each.parameter.name, each.parameter.kind == TC_REAL ? ", a float" : "");
        }
        if (strcmp(tc_node_wiring(node).op, "Elu") != 0) continue;
        tc_replace(tc_node_output(node), TC_OP_WITH("LeakyRelu", references, tc_node_input(node, 0)));
    }
    return TC_OK;
}

static tc_result surround(tc_graph graph) {
    tc_graph other;
    TC_TRY(tc_load_model(tc_option_string("path"), &other));
    tc_value x = tc_find_value("x"), y = tc_find_value("y");
    tc_value by_place = tc_copy_graph(other, TC_VALUES(x, y)).items[0];
    tc_named_values named = TC_NAMED_VALUES({tc_option_string("second"), x}, {"a", by_place});
    tc_set_output(graph, 0, tc_copy_graph_by_name(other, named).items[0]);
    return TC_OK;
}

static tc_result merge(tc_graph graph) {
    tc_named_arrays changes;
    TC_TRY(tc_load_arrays(tc_option_string("path"), &changes));
    TC_EACH(weight, tc_graph_constants(graph)) {
        tc_array change = tc_find_array(changes, tc_value_name(weight)), sum;
        if (!change.handle) continue;
        TC_TRY(tc_array_binary("add", tc_constant_array(weight), change, &sum));
        tc_replace(weight, tc_add_array(sum));
    }
    return TC_OK;
}

static tc_result count(tc_graph graph) {
    TC_EACH(node, tc_graph_nodes(graph)) {
        tc_wiring wiring = tc_node_wiring(node);
        tc_attribute alpha = tc_node_attribute(node, "alpha");
        tc_report_row("nodes", TC_FIELDS(TC_STRING_FIELD("op", wiring.op),
                                         TC_INT_FIELD("change", -(int)wiring.inputs.count),
                                         alpha.kind ? TC_FLOAT_FIELD("alpha", alpha.real) : TC_EMPTY_FIELD("alpha"),
                                         TC_BOOL_FIELD("last", tc_is_output(tc_node_output(node)))));
        tc_report_total(TC_INT_FIELD("large", 5000000000));
        tc_report_total(TC_FLOAT_FIELD("half", 0.5));
        tc_report_total(TC_STRING_FIELD("op", wiring.op));
    }
    tc_report_row("none", TC_NO_FIELDS);
    tc_set_output(graph, 0, TC_OP("Abs", tc_find_value("x")));
    tc_discard_edits();
    return TC_OK;
}

static tc_value squeeze(tc_value x, tc_ints axes) { return TC_OP("Squeeze", x, tc_add_ints(axes)); }

static tc_result upgrade(tc_graph graph) {
    if (graph.id != 0) return TC_OK;
    printf("%lld %s\n", tc_newest_opset(""), tc_newest_opset("unknown") < 0 ? "only" : "and more");
    TC_EACH(version, tc_operator_versions("Squeeze")) printf("%lld;", version);
    printf("\n%lld then %lld\n", tc_int_or(tc_attribute_default("Softmax", 12, "axis"), 0),
           tc_int_or(tc_attribute_default("Softmax", 13, "axis"), 0));
    if (tc_attribute_default("Squeeze", 12, "axes").kind != TC_ABSENT) return tc_error("axes has a default");
    TC_EACH(body, tc_function_bodies()) tc_log(tc_function_name(body));
    TC_TRY(tc_set_opset("", 13));
    TC_EACH(violation, tc_opset_violations()) {
        tc_node node = violation.node;
        tc_log(violation.reason);
        tc_replace(tc_node_output(node), squeeze(tc_node_input(node, 0), tc_node_attribute(node, "axes").integers));
    }
    return TC_OK;
}

static tc_result flatten(tc_graph graph) {
    tc_append_output(graph, "flat", squeeze(tc_find_value("x"), TC_INTS(0)));
    return TC_OK;
}

static tc_result spread_rule(void) {
    for (uint32_t i = 0; i < tc_output_count(); i++) tc_set_output_type(i, TC_F32, tc_input_dims(0));
    return tc_require(0, TC_F32);
}

static tc_result spread(void) {
    tc_array x = tc_input_array(0), y;
    TC_TRY(tc_array_binary("multiply", x, tc_array_real(tc_float_or(tc_own_attribute("factor"), 1)), &y));
    tc_write_array(0, y);
    TC_TRY(tc_array_unary("negative", x, &y));
    if (tc_output_count() > 1) tc_write_array(1, y);
    return TC_OK;
}

static tc_result spread_fallback(tc_node node, tc_value *results) {
    tc_value x = tc_node_input(node, 0);
    results[0] = TC_OP("Mul", x, tc_add_scalar(TC_F32, tc_float_or(tc_node_attribute(node, "factor"), 1)));
    results[1] = TC_OP("Neg", x);
    return TC_OK;
}

static tc_result partial_fallback(tc_node node, tc_value *results) {
    // This form of Unsqueeze and Squeeze ends at opset 12.
    tc_attributes axes = TC_ATTRIBUTES(TC_INTS_ATTRIBUTE("axes", TC_INTS(0)));
    results[0] = TC_OP_WITH("Squeeze", axes, TC_OP_WITH("Unsqueeze", axes, tc_node_input(node, 0)));
    return TC_OK;
}

TC_PLUGIN(
    .name = "editing",
    .version = "1.0.0",
    .passes = TC_PASSES(
        {.name = "wrap", .run = wrap, .changes_results = true},
        {.name = "annotate", .run = annotate, .changes_results = true},
        {.name = "repeat", .run = repeat, .changes_results = true},
        {.name = "outline", .run = outline, .changes_results = true},
        {.name = "rewrite-bodies", .run = rewrite_bodies, .changes_results = true, .visits_functions = true},
        {.name = "surround", .run = surround, .changes_results = true,
         .options = TC_OPTIONS(TC_STRING_OPTION("path", "other.onnx", ""), TC_STRING_OPTION("second", "b", ""))},
        {.name = "merge", .run = merge, .changes_results = true,
         .options = TC_OPTIONS(TC_STRING_OPTION("path", "changes.npz", ""))},
        {.name = "upgrade", .run = upgrade, .changes_results = true, .visits_functions = true},
        {.name = "flatten", .run = flatten, .changes_results = true, .opset = 13},
        {.name = "count", .run = count, .changes_results = true}),
    .operators = TC_OPERATORS(
        {.name = "com.acme.Spread", .rule = spread_rule, .kernel = spread, .inputs = 1, .outputs = 2,
         .fallback = spread_fallback},
        {.name = "com.acme.Partial", .rule = spread_rule, .kernel = spread, .inputs = 1, .outputs = 2,
         .fallback = partial_fallback, .fallback_opset = 11})
);
