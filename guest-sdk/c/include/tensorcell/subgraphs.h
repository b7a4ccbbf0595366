// Building subgraphs and functions, and copying from other models.
//
// A new or loaded graph is detached until a node or a function takes it. It is dropped if none has when the pass ends.

#pragma once

/// An empty graph for `TC_GRAPH_ATTRIBUTE`, on a node of the current graph. Its nodes may read that graph's values.
tc_graph tc_new_graph(void);
/// An empty graph for `tc_define_function`. Its nodes may read only its own values.
tc_graph tc_new_function_body(void);

/// Makes a graph the current one, which gets new nodes and constants. Returns the one that was.
tc_graph tc_enter_graph(tc_graph graph);
/// Makes a graph the current one for a block, however that is left: `TC_IN_GRAPH(body) { ... }`. It is a loop that runs
/// once, so `break` and `continue` end the block.
#define TC_IN_GRAPH(graph)                                                                                    \
    for (tc_graph tc_outer __attribute__((cleanup(tc_leave_graph))) = tc_enter_graph(graph), *tc_once = &tc_outer; \
         tc_once; tc_once = NULL)
/// For `TC_IN_GRAPH`.
void tc_leave_graph(const tc_graph *outer);

/// Makes a graph the body of a function such as `com.acme.Block`, which `TC_OP` can then call. The function's
/// attributes are those that its nodes refer to with `TC_PARAMETER_ATTRIBUTE`, and those in `defaults`.
void tc_define_function(const char *op, tc_graph body, tc_attributes defaults);
/// The function whose body is this graph, or holds it, or else NULL. See `visits_functions`.
const char *tc_function_name(tc_graph graph);
/// Those of a node's attributes that refer to its function's, each a `TC_PARAMETER`. A node that has any matches no
/// pattern, and `tc_node_attribute` stops the pass for one of them.
tc_attributes tc_node_references(tc_node node);

/// Copies into the current graph the nodes that compute the outputs of `source`, and returns the copies of those. They
/// read `inputs` in place of the inputs of `source`. Weights are shared and not copied.
///
/// An input that is omitted, or past the end of the list, stays as it is if the current graph can read it, and
/// otherwise needs a default.
tc_values tc_copy_graph(tc_graph source, tc_values inputs);
/// The same with inputs by name. A name that `source` lacks stops the pass.
tc_values tc_copy_graph_by_name(tc_graph source, tc_named_values inputs);

/// Reads another model from the folder granted with `--allow-read`, as a graph for `tc_copy_graph`. Its functions are
/// inlined, and it is converted to this model's opset.
__attribute__((warn_unused_result)) tc_result tc_load_model(const char *path, tc_graph *graph);

typedef struct {
    const char *name;
    tc_array array;
} tc_named_array;
typedef TC_LIST(tc_named_array) tc_named_arrays;

/// Reads the tensors of a `.safetensors` or `.npz` file in that folder.
__attribute__((warn_unused_result)) tc_result tc_load_arrays(const char *path, tc_named_arrays *arrays);
/// The array of this name, or `TC_NO_ARRAY`.
tc_array tc_find_array(tc_named_arrays arrays, const char *name);
