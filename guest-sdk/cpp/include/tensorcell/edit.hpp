// Adding and removing nodes and constants. New ones go into the current graph, which is the one that the pass was
// called for, except within `new_graph`, `define_function` and an `InGraph`.

#pragma once

namespace tc {

/// Adds a node with several results.
inline std::span<const Value> add_node(Text op, List<Value> inputs, List<Attribute> attributes, uint32_t outputs) {
    using detail::c_list;
    return detail::view<Value>(
        tc_add_node(op.c_str, c_list<tc_values>(inputs), c_list<tc_attributes>(attributes), outputs));
}

/// Adds a node and returns its result: `op("Softmax", {x}, {{"axis", -1}})`. If all inputs are constant, the host
/// computes it when the pass ends.
inline Value op(Text op, List<Value> inputs, List<Attribute> attributes = {}) {
    return add_node(op, inputs, attributes, 1)[0];
}

inline Value constant(Tensor tensor) { return {tc_add_constant(tensor.raw)}; }
/// Adds a constant from an array.
inline Value add_array(const Array &array) { return {tc_add_array(array.raw())}; }
/// Adds a constant without axes, converted to a float type, `TC_I32` or `TC_I64`.
inline Value scalar(Type type, double number) { return {tc_add_scalar(type, number)}; }
/// The same with the element type of another value. If that is unknown, as in a function's body, it adds a `CastLike`.
inline Value scalar_like(Value like, double number) { return {tc_add_scalar_like(like, number)}; }
/// Adds an int64 constant with one axis.
inline Value ints(List<int64_t> numbers) { return {tc_add_ints(detail::c_list<tc_ints>(numbers))}; }

/// Appends an input to the main graph. `Graph::add_input` takes any type, and a new graph too.
inline Value add_input(Text name, Type type, List<Dim> shape) {
    return {tc_add_input(name.c_str, type, detail::c_list<tc_dims>(shape))};
}

/// Appends an input to the main graph, which has this value unless the caller passes another.
inline Value add_argument(Text name, Tensor fallback) { return {tc_add_argument(name.c_str, fallback.raw)}; }

/// Removes those of `values` that nothing reads, with whatever only they needed.
inline void prune(List<Value> values) { tc_prune(detail::c_list<tc_values>(values)); }
/// Has the host compute those of `nodes` that read only constants, unless the model would grow. Returns how many.
inline size_t fold(List<Node> nodes) { return tc_fold(detail::c_list<tc_nodes>(nodes)); }

inline Value Value::reshape(List<int64_t> shape) const { return op("Reshape", {*this, tc::ints(shape)}); }
inline Value sqrt(Value x) { return op("Sqrt", {x}); }
inline Value operator-(Value x) { return op("Neg", {x}); }

#define TC_BINARY(sign, name)                                                                    \
    inline Value operator sign(Value a, Value b) { return op(name, {a, b}); }                    \
    inline Value operator sign(Value a, double b) { return a sign scalar_like(a, b); }           \
    inline Value operator sign(double a, Value b) { return scalar_like(b, a) sign b; }
TC_BINARY(+, "Add")
TC_BINARY(-, "Sub")
TC_BINARY(*, "Mul")
TC_BINARY(/, "Div")
#undef TC_BINARY

} // namespace tc
