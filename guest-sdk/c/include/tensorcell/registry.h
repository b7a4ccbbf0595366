// What the host knows about operators.

#pragma once

/// The traits of an operator such as `Relu` or `com.acme.Gelu` at the model's opset: names such as `pure` and
/// `element-wise`. An unknown operator has none.
tc_strings tc_operator_traits(const char *op);
/// Whether `tc_operator_traits` lists this trait.
bool tc_has_trait(const char *op, const char *trait);

/// The estimated work of running a node once.
typedef struct {
    /// How many elements it reads and writes.
    uint64_t elements;
    /// How many arithmetic operations it does.
    uint64_t operations;
} tc_cost;

/// Stores the cost of a node. Returns false if its operator or its shapes are unknown.
bool tc_node_cost(tc_node node, tc_cost *cost);
