// Adding, changing and removing nodes and constants.

#include "internal.h"

uint32_t tc_current_graph;

wit_edit_list_option_value_id_t tc_lower_optional(tc_values values) {
    wit_edit_list_option_value_id_t ids = {TC_NEW(wit_edit_option_value_id_t, values.count), values.count};
    for (size_t i = 0; i < ids.len; i++) {
        ids.ptr[i] = (wit_edit_option_value_id_t){TC_HAS(values.items[i]), values.items[i].id};
    }
    return ids;
}

tc_values tc_add_node(const char *op, tc_values inputs, tc_attributes attributes, uint32_t outputs) {
    tc_value *results = TC_NEW(tc_value, outputs);
    tc_mark mark = tc_set_mark();
    wit_edit_list_option_value_id_t ids = tc_lower_optional(inputs);
    wit_edit_list_attribute_t plain = {TC_NEW(wit_edit_attribute_t, attributes.count), 0};
    wit_structure_list_subgraph_t subgraphs = {TC_NEW(wit_structure_subgraph_t, attributes.count), 0};
    wit_structure_list_reference_t references = {TC_NEW(wit_structure_reference_t, attributes.count), 0};
    TC_EACH(attribute, attributes) {
        wit_string_t name = *TEXT(attribute.name);
        if (attribute.kind == TC_GRAPH) {
            subgraphs.ptr[subgraphs.len++] = (wit_structure_subgraph_t){name, attribute.graph.id};
        } else if (attribute.kind == TC_PARAMETER) {
            uint32_t kind = tc_lower_kind(attribute.parameter.kind);
            references.ptr[references.len++] = (wit_structure_reference_t){name, *TEXT(attribute.parameter.name), kind};
        } else {
            plain.ptr[plain.len++] = (wit_edit_attribute_t){name, tc_lower_attribute(attribute)};
        }
    }
    tc_receive_into(results);
    if (plain.len == attributes.count) {
        wit_edit_add_node(tc_current_graph, TEXT(op), &ids, &plain, outputs, &(wit_edit_list_value_id_t){0});
    } else {
        wit_structure_add_nested_node(tc_current_graph, TEXT(op), WIT_AS(wit_structure_list_option_value_id_t, ids),
                                      WIT_AS(wit_structure_list_attribute_t, plain), &subgraphs, &references, outputs,
                                      &(wit_structure_list_value_id_t){0});
    }
    tc_release(mark);
    return (tc_values){results, outputs};
}

tc_value tc_add_constant(tc_tensor tensor) {
    wit_graph_tensor_t lowered = tc_lower_tensor(tensor);
    return (tc_value){wit_edit_add_constant(tc_current_graph, &lowered)};
}

tc_value tc_add_scalar(tc_type type, double number) {
    return (tc_value){wit_edit_add_reals(tc_current_graph, type, &(wit_list_u64_t){0}, &(wit_list_f64_t){&number, 1})};
}

tc_value tc_add_scalar_like(tc_value like, double number) {
    tc_type type = tc_element_type(like);
    return type == TC_UNKNOWN ? TC_OP("CastLike", tc_add_scalar(TC_F32, number), like) : tc_add_scalar(type, number);
}

tc_value tc_add_ints(tc_ints numbers) {
    return tc_add_constant((tc_tensor){TC_I64, TC_INTS(numbers.count), numbers.items, numbers.count * sizeof(int64_t)});
}

tc_value tc_add_argument(const char *name, tc_tensor fallback) {
    wit_edit_list_dimension_t dims = {TC_NEW(wit_graph_dimension_t, fallback.shape.count), fallback.shape.count};
    for (size_t i = 0; i < dims.len; i++) dims.ptr[i] = tc_lower_dim(tc_fixed(fallback.shape.items[i]));
    wit_graph_tensor_t data = tc_lower_tensor(fallback);
    return (tc_value){wit_edit_add_input(TEXT(name), fallback.type, &dims, &data)};
}

tc_value tc_add_input(const char *name, tc_type type, tc_dims shape) {
    wit_edit_list_dimension_t dims = {tc_lower_dims(shape), shape.count};
    return (tc_value){wit_edit_add_input(TEXT(name), type, &dims, NULL)};
}

void tc_replace(tc_value old, tc_value replacement) { wit_edit_replace(old.id, replacement.id); }
void tc_insert_after(tc_value old, tc_value inserted) { wit_edit_insert_after(old.id, inserted.id); }

void tc_set_input(tc_node node, size_t index, tc_value value) {
    wit_edit_set_input(node.id, index, TC_HAS(value) ? &value.id : NULL);
}

void tc_set_output(tc_graph graph, size_t index, tc_value value) { wit_edit_set_output(graph.id, index, value.id); }

void tc_set_attribute(tc_node node, tc_attribute attribute) {
    if (attribute.kind == TC_ABSENT) {
        wit_edit_set_attribute(node.id, TEXT(attribute.name), NULL);
    } else {
        wit_graph_attribute_value_t value = tc_lower_attribute(attribute);
        wit_edit_set_attribute(node.id, TEXT(attribute.name), &value);
    }
}

void tc_remove_node(tc_node node) { wit_edit_remove_node(node.id); }
void tc_prune(tc_values values) { wit_edit_prune(WIT_LIST(wit_edit_list_value_id_t, values)); }
size_t tc_fold(tc_nodes nodes) { return wit_edit_fold(WIT_LIST(wit_edit_list_node_id_t, nodes)); }
