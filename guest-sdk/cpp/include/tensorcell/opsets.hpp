// The versions of operators, for a pass that converts between them. Other passes declare `Pass::opset`.

#pragma once

namespace tc {

/// The newest version of a domain whose operators the host knows in full. The default domain is "".
inline std::optional<int64_t> newest_opset(Text domain) {
    int64_t version = tc_newest_opset(domain.c_str);
    return version < 0 ? std::nullopt : std::optional(version);
}

/// The versions that added or revised an operator, in ascending order. An unknown operator has none.
inline std::span<const int64_t> operator_versions(Text op) {
    return detail::view<int64_t>(tc_operator_versions(op.c_str));
}

/// The value of an attribute that a node leaves out, at this version of the operator's domain, if it is of this type.
template <class T> std::optional<T> attribute_default(Text op, int64_t version, Text name) {
    return Attribute(tc_attribute_default(op.c_str, version, name.c_str)).as<T>();
}

/// The bodies of the model's functions. Only a pass that declares `visits_functions` may read them.
inline std::span<const Graph> function_bodies() { return detail::view<Graph>(tc_function_bodies()); }

/// Changes the version at which the model and its functions import a domain, and no node. There must be no violations
/// when the pass ends. It fails if a function imports another version than the model does.
///
/// Values keep their types until the next edit of an existing node, so add all new nodes first.
inline Result set_opset(Text domain, int64_t version) { return {tc_set_opset(domain.c_str, version)}; }

/// The nodes that are not valid at the versions from `set_opset`, each with the reason. One in a function's body is
/// reported as its call.
inline std::vector<std::pair<Node, std::string_view>> opset_violations() {
    std::vector<std::pair<Node, std::string_view>> pairs;
    for (auto [node, reason] : detail::view<tc_violation>(tc_opset_violations())) {
        pairs.emplace_back(Node{node}, reason);
    }
    return pairs;
}

} // namespace tc
