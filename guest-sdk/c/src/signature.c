// Inputs and outputs, names, metadata and descriptions.

#include "internal.h"

#define VALUE_IDS(list) WIT_LIST(wit_signature_list_value_id_t, list)

tc_value tc_append_input(tc_graph graph, const char *name, tc_value_type type) {
    return (tc_value){wit_signature_append_input(graph.id, TEXT(name), type.id)};
}

tc_value tc_replace_input(tc_value old, tc_value_type type) {
    return (tc_value){wit_signature_replace_input(old.id, type.id)};
}

void tc_set_inputs(tc_values inputs) { wit_signature_set_inputs(VALUE_IDS(inputs)); }
void tc_set_outputs(tc_graph graph, tc_values outputs) { wit_signature_set_outputs(graph.id, VALUE_IDS(outputs)); }

static bool contains(tc_values values, tc_value value) {
    TC_EACH(each, values) {
        if (each.id == value.id) return true;
    }
    return false;
}

/// A value has one name, so an input of the model, or one of `earlier`, is returned through an `Identity`.
static tc_value name_output(tc_graph graph, tc_named_value output, tc_values earlier) {
    tc_mark mark = tc_set_mark();
    tc_value value = output.value;
    bool is_taken = contains(earlier, value) || contains(tc_graph_inputs((tc_graph){0}), value);
    if (is_taken && strcmp(tc_value_name(value), output.name) != 0) {
        TC_IN_GRAPH(graph) value = TC_OP("Identity", value);
    }
    tc_set_value_name(value, output.name);
    tc_release(mark);
    return value;
}

void tc_set_named_outputs(tc_graph graph, tc_named_values outputs) {
    tc_value *values = TC_NEW(tc_value, outputs.count);
    for (size_t i = 0; i < outputs.count; i++) values[i] = name_output(graph, outputs.items[i], (tc_values){values, i});
    tc_set_outputs(graph, (tc_values){values, outputs.count});
}

void tc_append_output(tc_graph graph, const char *name, tc_value value) {
    tc_mark mark = tc_set_mark();
    tc_values former = tc_graph_outputs(graph);
    tc_value *values = memcpy(TC_NEW(tc_value, former.count + 1), former.items, former.count * sizeof(tc_value));
    values[former.count] = name ? name_output(graph, (tc_named_value){name, value}, former) : value;
    tc_set_outputs(graph, (tc_values){values, former.count + 1});
    tc_release(mark);
}

void tc_set_value_name(tc_value value, const char *name) { wit_signature_set_value_name(value.id, TEXT(name)); }
void tc_set_node_name(tc_node node, const char *name) { wit_signature_set_node_name(node.id, TEXT(name)); }

tc_settings tc_metadata(void) {
    wit_list_tuple2_string_string_t got;
    wit_signature_metadata(&got);
    return tc_lift_settings(got);
}

const char *tc_find_metadata(const char *key) {
    TC_EACH(entry, tc_metadata()) {
        if (strcmp(entry.name, key) == 0) return entry.value;
    }
    return NULL;
}

void tc_set_metadata(const char *key, const char *value) {
    wit_signature_set_metadata(TEXT(key), value ? TEXT(value) : NULL);
}

/// Every case but the model's holds one id.
#define SUBJECT(kind, id) (&(wit_signature_subject_t){WIT_SIGNATURE_SUBJECT_##kind, {id}})

static const char *description(wit_signature_subject_t *subject) {
    wit_string_t got;
    wit_signature_description(subject, &got);
    return (const char *)got.ptr;
}

const char *tc_model_description(void) { return description(SUBJECT(MODEL, 0)); }
const char *tc_graph_description(tc_graph graph) { return description(SUBJECT(GRAPH, graph.id)); }
const char *tc_node_description(tc_node node) { return description(SUBJECT(NODE, node.id)); }
const char *tc_value_description(tc_value value) { return description(SUBJECT(VALUE, value.id)); }

static void describe_as(wit_signature_subject_t *subject, const char *text) {
    wit_signature_set_description(subject, TEXT(text));
}

void tc_set_model_description(const char *text) { describe_as(SUBJECT(MODEL, 0), text); }
void tc_set_graph_description(tc_graph graph, const char *text) { describe_as(SUBJECT(GRAPH, graph.id), text); }
void tc_set_node_description(tc_node node, const char *text) { describe_as(SUBJECT(NODE, node.id), text); }
void tc_set_value_description(tc_value value, const char *text) { describe_as(SUBJECT(VALUE, value.id), text); }
