// What the host knows about operators. For the cost of a node, see `Node::cost`.

#pragma once

namespace tc {

/// The traits of an operator such as `Relu` or `com.acme.Gelu` at the model's opset: names such as `pure` and
/// `element-wise`. An unknown operator has none.
inline std::vector<std::string_view> operator_traits(Text op) {
    tc_strings names = tc_operator_traits(op.c_str);
    return {names.items, names.items + names.count};
}

/// Whether `operator_traits` lists this trait.
inline bool has_trait(Text op, Text trait) { return tc_has_trait(op.c_str, trait.c_str); }

} // namespace tc
