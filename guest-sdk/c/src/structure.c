// Subgraphs, functions, weights, and the model's inputs and outputs.

#include "internal.h"

#define VALUE_IDS(list) WIT_LIST(wit_edit_list_value_id_t, list)

tc_graph tc_node_subgraph(tc_node node, const char *name) {
    tc_graph graph;
    return wit_graph_get_subgraph(node.id, TEXT(name), &graph.id) ? graph : (tc_graph){TC_NONE};
}

void tc_inline_subgraph(tc_graph graph) { wit_edit_inline_subgraph(graph.id); }

tc_nodes tc_function_calls(tc_graph graph) {
    RETURN_LIST(tc_nodes, wit_graph_list_node_id_t, wit_graph_function_calls(graph.id, &got));
}

tc_result tc_inline_call(tc_node node, tc_nodes *calls) {
    wit_edit_list_node_id_t got;
    wit_string_t error;
    if (!wit_edit_inline_call(node.id, &got, &error)) return (tc_result)error.ptr;
    if (calls) *calls = (tc_nodes){(const void *)got.ptr, got.len};
    return TC_OK;
}

void tc_prune_functions(void) { wit_edit_prune_functions(); }

tc_duplicates tc_duplicate_constants(void) {
    RETURN_LIST(tc_duplicates, wit_graph_list_tuple2_value_id_value_id_t, wit_graph_duplicate_constants(&got));
}

bool tc_has_default(tc_value value) { return wit_graph_has_default(value.id); }
void tc_freeze_inputs(tc_values inputs) { wit_edit_freeze_inputs(VALUE_IDS(inputs)); }
void tc_retype(tc_value value, tc_type type) { wit_edit_retype(value.id, type); }

tc_result tc_extract(tc_values inputs, tc_values outputs) {
    wit_string_t error;
    return wit_edit_extract(VALUE_IDS(inputs), VALUE_IDS(outputs), &error) ? TC_OK : (tc_result)error.ptr;
}
