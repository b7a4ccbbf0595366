// Reading a model.

#include "internal.h"

typedef wit_graph_list_node_id_t node_ids;
typedef wit_graph_list_value_id_t value_ids;

static tc_values lift_optional(wit_graph_list_option_value_id_t ids) {
    tc_value *values = TC_NEW(tc_value, ids.len);
    for (size_t i = 0; i < ids.len; i++) values[i].id = ids.ptr[i].is_some ? ids.ptr[i].val : TC_NONE;
    return (tc_values){values, ids.len};
}

int64_t tc_opset(const char *domain) {
    int64_t version;
    return wit_graph_opset(TEXT(domain), &version) ? version : -1;
}

void tc_import_opset(const char *domain, int64_t version) { wit_edit_import_opset(TEXT(domain), version); }

tc_nodes tc_graph_nodes(tc_graph graph) { RETURN_LIST(tc_nodes, node_ids, wit_graph_nodes(graph.id, &got)); }
tc_values tc_graph_inputs(tc_graph graph) { RETURN_LIST(tc_values, value_ids, wit_graph_graph_inputs(graph.id, &got)); }

tc_values tc_graph_outputs(tc_graph graph) {
    RETURN_LIST(tc_values, value_ids, wit_graph_graph_outputs(graph.id, &got));
}

tc_values tc_graph_constants(tc_graph graph) {
    RETURN_LIST(tc_values, value_ids, wit_graph_graph_constants(graph.id, &got));
}

tc_values tc_unused_values(tc_graph graph) {
    RETURN_LIST(tc_values, value_ids, wit_graph_unused_values(graph.id, &got));
}

tc_value tc_find_value(const char *name) {
    tc_value value;
    return wit_graph_find_value(TEXT(name), &value.id) ? value : TC_OMITTED;
}

tc_wiring tc_node_wiring(tc_node node) {
    wit_graph_list_node_info_t got;
    wit_graph_describe_nodes(&(node_ids){&node.id, 1}, &got);
    const char *op = (const char *)got.ptr->operator_.ptr;
    return (tc_wiring){op, lift_optional(got.ptr->inputs), lift_optional(got.ptr->outputs)};
}

tc_value tc_node_input(tc_node node, size_t index) {
    tc_mark mark = tc_set_mark();
    tc_values inputs = tc_node_wiring(node).inputs;
    tc_value input = index < inputs.count ? inputs.items[index] : TC_OMITTED;
    tc_release(mark);
    return input;
}

tc_value tc_node_output(tc_node node) {
    tc_mark mark = tc_set_mark();
    TC_EACH(output, tc_node_wiring(node).outputs) {
        if (!TC_HAS(output)) continue;
        tc_release(mark);
        return output;
    }
    tc_panic("the node has no output");
}

const char *tc_node_name(tc_node node) {
    wit_string_t got;
    wit_graph_node_name(node.id, &got);
    return (const char *)got.ptr;
}

bool tc_node_exists(tc_node node) { return wit_graph_node_exists(node.id); }
tc_graph tc_node_graph(tc_node node) { return (tc_graph){wit_graph_node_graph(node.id)}; }

tc_graphs tc_node_subgraphs(tc_node node) {
    RETURN_LIST(tc_graphs, wit_graph_list_graph_id_t, wit_graph_subgraphs(node.id, &got));
}

tc_attribute tc_node_attribute(tc_node node, const char *name) {
    wit_graph_attribute_value_t got;
    return tc_lift_attribute(name, wit_graph_get_attribute(node.id, TEXT(name), &got) ? &got : NULL);
}

tc_attributes tc_node_attributes(tc_node node) {
    wit_graph_list_attribute_t got;
    wit_graph_attributes(node.id, &got);
    tc_attribute *lifted = TC_NEW(tc_attribute, got.len);
    for (size_t i = 0; i < got.len; i++) lifted[i] = tc_lift_attribute((char *)got.ptr[i].name.ptr, &got.ptr[i].value);
    return (tc_attributes){lifted, got.len};
}

bool tc_interchangeable(tc_node a, tc_node b) { return wit_graph_interchangeable(a.id, b.id); }
bool tc_fingerprint(tc_node node, uint64_t *hash) { return wit_graph_fingerprint(node.id, hash); }

const char *tc_value_name(tc_value value) {
    wit_string_t got;
    wit_graph_value_name(value.id, &got);
    return (const char *)got.ptr;
}

bool tc_value_exists(tc_value value) { return wit_graph_value_exists(value.id); }

tc_node tc_producer(tc_value value) {
    tc_node node;
    return wit_graph_producer(value.id, &node.id) ? node : (tc_node){TC_NONE};
}

tc_nodes tc_consumers(tc_value value) { RETURN_LIST(tc_nodes, node_ids, wit_graph_consumers(value.id, &got)); }
size_t tc_use_count(tc_value value) { return wit_graph_use_count(value.id); }
bool tc_is_output(tc_value value) { return wit_graph_is_output(value.id); }
tc_type tc_element_type(tc_value value) { return wit_graph_element_type(value.id); }
bool tc_is_constant(tc_value value) { return wit_graph_is_constant(value.id); }

tc_dims tc_shape(tc_value value) {
    wit_graph_list_dimension_t got;
    return wit_graph_shape(value.id, &got) ? tc_lift_dims(got.ptr, got.len) : (tc_dims){0};
}

tc_dims tc_elements(tc_value value) {
    wit_graph_list_dimension_t got;
    return wit_graph_elements(value.id, &got) ? tc_lift_dims(got.ptr, got.len) : (tc_dims){0};
}

tc_tensor tc_constant(tc_value value) {
    wit_graph_tensor_t got;
    return wit_graph_constant(value.id, &got) ? tc_lift_tensor(got) : (tc_tensor){0};
}

tc_ints tc_constant_ints(tc_value value) {
    wit_list_s64_t got;
    return wit_graph_constant_integers(value.id, &got) ? (tc_ints){got.ptr, got.len} : (tc_ints){0};
}

tc_doubles tc_constant_floats(tc_value value) {
    wit_list_f64_t got;
    return wit_graph_constant_reals(value.id, &got) ? (tc_doubles){got.ptr, got.len} : (tc_doubles){0};
}

bool tc_constant_range(tc_value value, double *least, double *greatest) {
    wit_tuple2_f64_f64_t got;
    if (!wit_graph_constant_range(value.id, &got)) return false;
    *least = got.f0;
    *greatest = got.f1;
    return true;
}

/// Its names are freed like any other list.
static tc_pattern compile(const char *text) {
    uint32_t id = wit_graph_compile_pattern(TEXT(text));
    wit_list_string_t names;
    wit_graph_pattern_names(id, &names);
    return (tc_pattern){id, tc_lift_strings(names)};
}

tc_pattern tc_compile_pattern(const char *text) {
    tc_pattern pattern = compile(text);
    // Callers keep patterns in static variables, so the names must outlive `tc_release`.
    const char **names = tc_grow(NULL, pattern.names.count + 1, sizeof *names);
    for (size_t i = 0; i < pattern.names.count; i++) {
        size_t bytes = strlen(pattern.names.items[i]) + 1;
        names[i] = memcpy(tc_grow(NULL, bytes, 1), pattern.names.items[i], bytes);
    }
    pattern.names.items = names;
    return pattern;
}

bool tc_match_at(tc_pattern pattern, tc_node root, tc_match *match) {
    wit_graph_found_t found;
    if (!wit_graph_match_at(pattern.id, root.id, &found)) return false;
    *match = (tc_match){{found.root}, pattern.names, lift_optional(found.values), TC_NONE};
    return true;
}

tc_match tc_search(tc_graph graph, const char *pattern) {
    tc_pattern compiled = compile(pattern);
    return (tc_match){.names = compiled.names, .search = wit_graph_search(graph.id, compiled.id)};
}

bool tc_next_match(tc_match *match) {
    wit_graph_found_t found;
    if (!wit_graph_next_match(match->search, &found)) return false;
    match->root.id = found.root;
    match->values = lift_optional(found.values);
    return true;
}

tc_value tc_matched(tc_match match, const char *name) {
    for (size_t i = 0; i < match.values.count; i++) {
        if (strcmp(match.names.items[i], name) == 0) return match.values.items[i];
    }
    tc_panic("the pattern has no `%s`", name);
}

void tc_replace_match(tc_match match, tc_value replacement) { tc_replace(tc_node_output(match.root), replacement); }

bool tc_model_runs(void) { return wit_measure_model_runs(); }

bool tc_value_range(tc_value value, double *least, double *greatest) {
    tc_mark mark = tc_set_mark();
    wit_list_option_tuple2_f64_f64_t got;
    wit_measure_value_ranges(&(wit_measure_list_value_id_t){&value.id, 1}, &got);
    bool is_known = got.ptr->is_some;
    if (is_known) *least = got.ptr->val.f0, *greatest = got.ptr->val.f1;
    tc_release(mark);
    return is_known;
}
