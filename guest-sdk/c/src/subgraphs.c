// Building subgraphs and functions, and copying from other models.

#include "internal.h"

tc_graph tc_new_graph(void) { return (tc_graph){wit_structure_new_graph(&tc_current_graph)}; }
tc_graph tc_new_function_body(void) { return (tc_graph){wit_structure_new_graph(NULL)}; }

tc_graph tc_enter_graph(tc_graph graph) {
    tc_graph outer = {tc_current_graph};
    tc_current_graph = graph.id;
    return outer;
}

void tc_leave_graph(const tc_graph *outer) { tc_current_graph = outer->id; }

void tc_define_function(const char *op, tc_graph body, tc_attributes defaults) {
    wit_structure_list_attribute_t named = {TC_NEW(wit_structure_attribute_t, defaults.count), 0};
    TC_EACH(attribute, defaults) {
        named.ptr[named.len++] = (wit_structure_attribute_t){*TEXT(attribute.name), tc_lower_attribute(attribute)};
    }
    wit_structure_define_function(TEXT(op), body.id, &named);
}

const char *tc_function_name(tc_graph graph) {
    wit_string_t got;
    return wit_structure_function_of(graph.id, &got) ? (const char *)got.ptr : NULL;
}

tc_attributes tc_node_references(tc_node node) {
    wit_structure_list_reference_t got;
    wit_structure_references(node.id, &got);
    tc_attribute *lifted = TC_NEW(tc_attribute, got.len);
    for (size_t i = 0; i < got.len; i++) {
        const char *name = (const char *)got.ptr[i].name.ptr;
        lifted[i] = TC_PARAMETER_ATTRIBUTE(name, (const char *)got.ptr[i].parameter.ptr, tc_lift_kind(got.ptr[i].kind));
    }
    return (tc_attributes){lifted, got.len};
}

tc_values tc_copy_graph(tc_graph source, tc_values inputs) {
    wit_edit_list_option_value_id_t ids = tc_lower_optional(inputs);
    wit_structure_list_value_id_t got;
    wit_structure_copy_graph(source.id, tc_current_graph, WIT_AS(wit_structure_list_option_value_id_t, ids), &got);
    return (tc_values){(const void *)got.ptr, got.len};
}

tc_values tc_copy_graph_by_name(tc_graph source, tc_named_values inputs) {
    tc_values own = tc_graph_inputs(source);
    const char **names = TC_NEW(const char *, own.count);
    tc_value *values = TC_NEW(tc_value, own.count);
    for (size_t i = 0; i < own.count; i++) {
        names[i] = tc_value_name(own.items[i]);
        values[i] = TC_OMITTED;
    }
    TC_EACH(input, inputs) {
        size_t at = 0;
        while (at < own.count && strcmp(names[at], input.name) != 0) at++;
        if (at == own.count) tc_panic("the graph has no input `%s`", input.name);
        values[at] = input.value;
    }
    return tc_copy_graph(source, (tc_values){values, own.count});
}

tc_result tc_load_model(const char *path, tc_graph *graph) {
    wit_string_t error;
    return wit_structure_load_model(TEXT(path), &graph->id, &error) ? TC_OK : (tc_result)error.ptr;
}

tc_result tc_load_arrays(const char *path, tc_named_arrays *arrays) {
    wit_list_tuple2_string_u64_t got;
    wit_string_t error;
    if (!wit_structure_load_arrays(TEXT(path), &got, &error)) return (tc_result)error.ptr;
    tc_named_array *lifted = TC_NEW(tc_named_array, got.len);
    for (size_t i = 0; i < got.len; i++) lifted[i] = (tc_named_array){(const char *)got.ptr[i].f0.ptr, {got.ptr[i].f1}};
    *arrays = (tc_named_arrays){lifted, got.len};
    return TC_OK;
}

tc_array tc_find_array(tc_named_arrays arrays, const char *name) {
    TC_EACH(named, arrays) {
        if (strcmp(named.name, name) == 0) return named.array;
    }
    return TC_NO_ARRAY;
}
