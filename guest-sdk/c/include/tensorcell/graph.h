// Reading and editing a model, for passes. New nodes and constants go into the current graph, which is the one that the
// pass was called for, except within `TC_IN_GRAPH`.

#pragma once

/// One application of an operator.
typedef struct { uint32_t id; } tc_node;
/// An input, a constant or a node's result.
typedef struct { uint32_t id; } tc_value;

typedef TC_LIST(tc_graph) tc_graphs;
typedef TC_LIST(tc_node) tc_nodes;
typedef TC_LIST(tc_value) tc_values;
#define TC_NODES(...) TC_LIST_OF(tc_nodes, tc_node, __VA_ARGS__)
#define TC_VALUES(...) TC_LIST_OF(tc_values, tc_value, __VA_ARGS__)

/// The id of no node and of no value, and in a sampler of no node and no position.
#define TC_NONE UINT32_MAX
/// An omitted optional input.
#define TC_OMITTED ((tc_value){TC_NONE})
/// Whether a graph, a node, a value or a type is there, and not absent or omitted.
#define TC_HAS(handle) ((handle).id != TC_NONE)

/// The version at which the model imports a domain, or -1. The default domain is "".
int64_t tc_opset(const char *domain);
/// Imports a domain, so that its operators can be added.
void tc_import_opset(const char *domain, int64_t version);

/// The nodes in topological order.
tc_nodes tc_graph_nodes(tc_graph graph);
tc_values tc_graph_inputs(tc_graph graph);
tc_values tc_graph_outputs(tc_graph graph);
/// The constants. An input with a default is not one.
tc_values tc_graph_constants(tc_graph graph);
/// The results and constants that nothing reads.
tc_values tc_unused_values(tc_graph graph);
/// The value of the main graph that has this name, if any.
tc_value tc_find_value(const char *name);

/// A node's operator, such as `Relu` or `com.acme.Gelu`, and its inputs and outputs, of which some may be omitted.
typedef struct {
    const char *op;
    tc_values inputs, outputs;
} tc_wiring;

tc_wiring tc_node_wiring(tc_node node);
/// One input, unless it is omitted or past the last.
tc_value tc_node_input(tc_node node, size_t index);
/// The first result.
tc_value tc_node_output(tc_node node);
const char *tc_node_name(tc_node node);
/// Whether a node is still there. Any other use of a removed one stops the pass.
bool tc_node_exists(tc_node node);
/// The graph that holds a node.
tc_graph tc_node_graph(tc_node node);
/// The graphs among a node's attributes.
tc_graphs tc_node_subgraphs(tc_node node);
/// One attribute, which may be `TC_ABSENT`. Defaults are not filled in.
tc_attribute tc_node_attribute(tc_node node, const char *name);
/// The attributes, apart from subgraphs and types.
tc_attributes tc_node_attributes(tc_node node);
/// Whether two nodes always compute the same results, so that one can replace the other.
bool tc_interchangeable(tc_node a, tc_node b);
/// Stores a hash that is equal for interchangeable nodes. Returns false for a node that is interchangeable with none.
bool tc_fingerprint(tc_node node, uint64_t *hash);

const char *tc_value_name(tc_value value);
/// Whether a value is still there. Any other use of a removed one stops the pass.
bool tc_value_exists(tc_value value);
/// The node that computes a value. An input or a constant has none.
tc_node tc_producer(tc_value value);
/// The nodes that read a value, once for each input at which they do.
tc_nodes tc_consumers(tc_value value);
/// How many node inputs and graph outputs read a value.
size_t tc_use_count(tc_value value);
bool tc_is_output(tc_value value);
tc_type tc_element_type(tc_value value);
/// The dimensions, if the rank is known.
tc_dims tc_shape(tc_value value);
/// The elements of a small tensor of integers, as far as they follow from constants and shapes.
tc_dims tc_elements(tc_value value);
bool tc_is_constant(tc_value value);
/// Whether the host could run the model, as it was when the pass began, on the user's inputs or on samples.
bool tc_model_runs(void);
/// Stores the least and the greatest finite element that a tensor of floats had in those runs, if one computed it.
bool tc_value_range(tc_value value, double *least, double *greatest);
/// A copy of a constant. To compute on weights, use `tc_constant_array` instead.
tc_tensor tc_constant(tc_value value);
/// The elements of a constant of integers or booleans.
tc_ints tc_constant_ints(tc_value value);
/// The elements of a constant of numbers.
tc_doubles tc_constant_floats(tc_value value);
/// Stores the least and the greatest element of a constant of numbers, ignoring NaN, without copying the constant.
bool tc_constant_range(tc_value value, double *least, double *greatest);

/// A compiled pattern, for `tc_match_at`. It is never freed, so compile it once and keep it.
typedef struct {
    uint32_t id;
    /// The names in it, in order of first appearance.
    tc_strings names;
} tc_pattern;

/// One place where a pattern matches, in a search for all of them.
typedef struct {
    /// The node that the outermost operator matched.
    tc_node root;
    tc_strings names;
    tc_values values;
    uint32_t search;
} tc_match;

/// Loops over the matches of a pattern such as `Relu(Conv(x, w:const, b?))`, in topological order of their roots.
/// Each is found when its turn comes, so the loop may edit the graph.
#define TC_EACH_MATCH(match, graph, pattern) for (tc_match match = tc_search(graph, pattern); tc_next_match(&match);)
tc_match tc_search(tc_graph graph, const char *pattern);
bool tc_next_match(tc_match *match);
tc_pattern tc_compile_pattern(const char *text);
/// Tries a pattern with this node as its root, and stores the match if there is one.
bool tc_match_at(tc_pattern pattern, tc_node root, tc_match *match);
/// The value of a name in the pattern. An omitted operand, or one in an alternative not taken, has none.
tc_value tc_matched(tc_match match, const char *name);
/// Replaces the root's result, and removes the matched nodes that are then unused.
void tc_replace_match(tc_match match, tc_value replacement);

/// Adds a node and returns its results. If all inputs are constant, the host computes it when the pass ends.
tc_values tc_add_node(const char *op, tc_values inputs, tc_attributes attributes, uint32_t outputs);
/// Adds a node with one result and no attributes: `TC_OP("Mul", a, b)`.
#define TC_OP(op, ...) TC_OP_WITH(op, TC_NO_ATTRIBUTES, __VA_ARGS__)
/// The same with attributes: `TC_OP_WITH("Softmax", TC_ATTRIBUTES(TC_INT_ATTRIBUTE("axis", -1)), x)`.
#define TC_OP_WITH(op, attributes, ...) (tc_add_node(op, TC_VALUES(__VA_ARGS__), attributes, 1).items[0])

tc_value tc_add_constant(tc_tensor tensor);
/// Adds a constant without axes, converted to a float type, `TC_I32` or `TC_I64`.
tc_value tc_add_scalar(tc_type type, double number);
/// The same with the element type of another value. If that is unknown, as in a function's body, it adds a `CastLike`.
tc_value tc_add_scalar_like(tc_value like, double number);
/// Adds an int64 constant with one axis, such as a shape for `Reshape`.
tc_value tc_add_ints(tc_ints numbers);
/// Appends an input to the main graph. `tc_append_input` takes any type, and a new graph too.
tc_value tc_add_input(const char *name, tc_type type, tc_dims shape);
/// Appends an input to the main graph, which has this value unless the caller passes another.
tc_value tc_add_argument(const char *name, tc_tensor fallback);

/// Makes everything that reads `old` read `replacement`, and removes `old` with whatever only it needed.
void tc_replace(tc_value old, tc_value replacement);
/// Makes everything that reads `old` read `inserted`, except the nodes that compute it:
/// `tc_insert_after(y, TC_OP("Relu", y))`.
void tc_insert_after(tc_value old, tc_value inserted);
/// Sets or omits one input. The index after the last one appends.
void tc_set_input(tc_node node, size_t index, tc_value value);
/// Makes a graph return another value under the same name.
void tc_set_output(tc_graph graph, size_t index, tc_value value);
/// Sets an attribute, or removes it if it is `TC_ABSENT`.
void tc_set_attribute(tc_node node, tc_attribute attribute);
/// Removes a node, whose results nothing may read.
void tc_remove_node(tc_node node);
/// Removes those of `values` that nothing reads, with whatever only they needed.
void tc_prune(tc_values values);
/// Has the host compute those of `nodes` that read only constants, unless the model would grow. Returns how many.
size_t tc_fold(tc_nodes nodes);
