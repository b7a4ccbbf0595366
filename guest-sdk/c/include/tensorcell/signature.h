// The inputs and outputs of a graph, names, metadata and descriptions.
//
// A pass that changes the main graph's inputs or outputs, or their names, must declare `changes_results`.

#pragma once

/// A value for the input or the output of this name.
typedef struct {
    const char *name;
    tc_value value;
} tc_named_value;
typedef TC_LIST(tc_named_value) tc_named_values;
#define TC_NAMED_VALUES(...) TC_LIST_OF(tc_named_values, tc_named_value, __VA_ARGS__)

/// Appends an input to the main graph or to a new one. Only the former needs a name that is not "".
tc_value tc_append_input(tc_graph graph, const char *name, tc_value_type type);
/// Gives the name and the place of an input of the model to a new input, and returns that. Nothing may read the old one
/// when the pass ends, so `tc_replace` it with a value that is computed from the new one.
tc_value tc_replace_input(tc_value old, tc_value_type type);
/// Puts the model's inputs in this order. Those that are left out are removed, so nothing may read them.
void tc_set_inputs(tc_values inputs);

/// Makes the main graph or a new one return these values, under their own names.
void tc_set_outputs(tc_graph graph, tc_values outputs);
/// The same under these names: `tc_set_named_outputs(graph, TC_NAMED_VALUES({"scores", y}, {"classes", z}))`. An
/// input of the model, or an earlier output, keeps its own name and is returned through an `Identity`.
void tc_set_named_outputs(tc_graph graph, tc_named_values outputs);
/// Appends an output to the main graph or to a new one. If `name` is NULL, the value keeps its own.
void tc_append_output(tc_graph graph, const char *name, tc_value value);

/// Names a value. When the pass ends, another value that has the name loses it. If that is an input or an output of the
/// model, the pass fails.
void tc_set_value_name(tc_value value, const char *name);
/// Names a node. Another node that has the name loses it.
void tc_set_node_name(tc_node node, const char *name);

/// The model's metadata, in order.
tc_settings tc_metadata(void);
/// The value of one key, or NULL.
const char *tc_find_metadata(const char *key);
/// Sets the value of a key. NULL removes the key.
void tc_set_metadata(const char *key, const char *value);

// What ONNX calls `doc_string`. It is "" if there is none. Only an ONNX file stores descriptions.
const char *tc_model_description(void);
const char *tc_graph_description(tc_graph graph);
const char *tc_node_description(tc_node node);
const char *tc_value_description(tc_value value);
void tc_set_model_description(const char *text);
void tc_set_graph_description(tc_graph graph, const char *text);
void tc_set_node_description(tc_node node, const char *text);
void tc_set_value_description(tc_value value, const char *text);
