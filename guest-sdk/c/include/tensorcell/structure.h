// Subgraphs, functions, weights, and the model's inputs and outputs.

#pragma once

/// The graph in the attribute of this name, if there is one.
tc_graph tc_node_subgraph(tc_node node, const char *name);
/// Replaces the node that holds a subgraph without inputs by that subgraph's nodes and constants, which keep their ids.
void tc_inline_subgraph(tc_graph graph);

/// The nodes of a graph that call a function of the model.
tc_nodes tc_function_calls(tc_graph graph);
/// Replaces a call by the body of its function. Stores the calls among the new nodes, unless `calls` is NULL.
__attribute__((warn_unused_result)) tc_result tc_inline_call(tc_node node, tc_nodes *calls);
/// Removes the functions that nothing calls.
void tc_prune_functions(void);

/// A constant, and an earlier one with the same bits that its graph can read.
typedef struct { tc_value copy, original; } tc_duplicate;
typedef TC_LIST(tc_duplicate) tc_duplicates;

/// Every constant of the model that repeats another.
tc_duplicates tc_duplicate_constants(void);
/// Whether a value is an input that callers may leave out.
bool tc_has_default(tc_value value);

// These change the model's interface, so the pass must declare `changes_results`.

/// Turns inputs into constants that hold their defaults.
void tc_freeze_inputs(tc_values inputs);
/// Changes the element type that a result, or an input of the model, is declared with.
void tc_retype(tc_value value, tc_type type);
/// Reduces the model to what computes `outputs` from `inputs`, and from those former inputs that it still needs.
__attribute__((warn_unused_result)) tc_result tc_extract(tc_values inputs, tc_values outputs);
