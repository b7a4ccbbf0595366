// Graphs, and what a pass can ask about the model as a whole.

#pragma once

namespace tc {

/// The main graph, a nested one, the body of a function, or a detached one.
struct Graph : tc_graph {
    bool operator==(const Graph &other) const { return id == other.id; }

    bool is_main() const { return id == 0; }
    /// The function whose body is this graph, or holds it. See `Pass::visits_functions`.
    std::optional<std::string_view> function_name() const { return detail::text_if_present(tc_function_name(*this)); }
    /// What ONNX calls `doc_string`.
    std::string_view description() const { return tc_graph_description(*this); }
    void set_description(Text text) const { tc_set_graph_description(*this, text.c_str); }
    /// The nodes in topological order.
    std::span<const Node> nodes() const { return detail::view<Node>(tc_graph_nodes(*this)); }
    std::span<const Value> inputs() const { return detail::view<Value>(tc_graph_inputs(*this)); }
    std::span<const Value> outputs() const { return detail::view<Value>(tc_graph_outputs(*this)); }
    /// The constants. An input with a default is not one.
    std::span<const Value> constants() const { return detail::view<Value>(tc_graph_constants(*this)); }
    /// The results and constants that nothing reads.
    std::span<const Value> unused_values() const { return detail::view<Value>(tc_unused_values(*this)); }
    /// The nodes that call a function of the model.
    std::span<const Node> function_calls() const { return detail::view<Node>(tc_function_calls(*this)); }

    /// The matches of a pattern such as `Relu(Conv(x, w:const, b?))`, in topological order of their roots. Each is
    /// found when its turn comes, so the loop may edit the graph.
    auto matches(Text pattern) const {
        return detail::Stream<Match, tc_match, tc_next_match>{tc_search(*this, pattern.c_str)};
    }

    /// Returns another value under the same output name.
    void set_output(size_t index, Value value) const { tc_set_output(*this, index, value); }
    /// Replaces the node that holds this subgraph by its nodes and constants, whose handles stay valid.
    void inline_subgraph() const { tc_inline_subgraph(*this); }

    /// Copies into the current graph the nodes that compute this graph's outputs, and returns the copies of those. They
    /// read `inputs` in place of this graph's. Weights are shared and not copied.
    ///
    /// An input that is `omitted` or not given stays as it is if the current graph can read it, and otherwise needs a
    /// default.
    std::span<const Value> copy(List<Value> inputs = {}) const {
        return detail::view<Value>(tc_copy_graph(*this, detail::c_list<tc_values>(inputs)));
    }

    /// The same with inputs by name, as in `copy({{"image", x}})`.
    std::span<const Value> copy(List<NamedValue> inputs) const {
        return detail::view<Value>(tc_copy_graph_by_name(*this, detail::c_list<tc_named_values>(inputs)));
    }

    // These are for the main graph and for new ones. On the former, the pass must declare `changes_results`.

    /// Appends an input. Only one of the main graph needs a name, and only one of a function needs no type.
    Value add_input(Text name, ValueType type = ValueType::tensor()) const {
        return {tc_append_input(*this, name.c_str, type)};
    }

    /// Appends an input that is a dense tensor, as in `add_input("x", TC_U8, {"N", 224, 224, 3})`.
    Value add_input(Text name, Type type, List<Dim> shape) const {
        return add_input(name, ValueType::tensor(type, shape));
    }

    /// Returns these values, under their own names.
    void set_outputs(List<Value> outputs) const { tc_set_outputs(*this, detail::c_list<tc_values>(outputs)); }

    /// Returns these values under these names, as in `set_outputs({{"scores", y}, {"classes", z}})`.
    void set_outputs(List<NamedValue> outputs) const {
        tc_set_named_outputs(*this, detail::c_list<tc_named_values>(outputs));
    }

    /// Appends an output, under its own name or another.
    void add_output(Value value) const { tc_append_output(*this, nullptr, value); }
    void add_output(Text name, Value value) const { tc_append_output(*this, name.c_str, value); }
};

inline std::span<const Graph> Node::subgraphs() const { return detail::view<Graph>(tc_node_subgraphs(*this)); }
inline Graph Node::graph() const { return {tc_node_graph(*this)}; }

inline std::optional<Graph> Node::subgraph(Text name) const {
    return detail::if_present<Graph>(tc_node_subgraph(*this, name.c_str));
}

/// The version at which the model imports a domain. The default domain is "".
inline std::optional<int64_t> opset(Text domain) {
    int64_t version = tc_opset(domain.c_str);
    return version < 0 ? std::nullopt : std::optional(version);
}

/// Imports a domain, so that its operators can be added.
inline void import_opset(Text domain, int64_t version) { tc_import_opset(domain.c_str, version); }
/// The value of the main graph that has this name.
inline std::optional<Value> find_value(Text name) { return detail::if_present<Value>(tc_find_value(name.c_str)); }

/// Whether the host could run the model, as it was when the pass began, on the user's inputs or on samples.
inline bool model_runs() { return tc_model_runs(); }

/// The least and the greatest finite element that a tensor of floats had in those runs, if one computed it.
inline std::optional<std::pair<double, double>> value_range(Value value) {
    std::pair<double, double> range;
    return tc_value_range(value, &range.first, &range.second) ? std::optional(range) : std::nullopt;
}

} // namespace tc
