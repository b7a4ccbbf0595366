// Reading and changing a node.

#pragma once

namespace tc {

/// The estimated work of running a node once: `elements` read and written, and arithmetic `operations`.
using Cost = tc_cost;

/// One application of an operator.
struct Node : tc_node {
    bool operator==(const Node &other) const { return id == other.id; }
    auto operator<=>(const Node &other) const { return id <=> other.id; }

    /// Such as `Relu` or `com.acme.Gelu`.
    std::string_view op() const { return tc_node_wiring(*this).op; }
    std::string_view name() const { return tc_node_name(*this); }
    /// Another node that has the name loses it.
    void set_name(Text name) const { tc_set_node_name(*this, name.c_str); }
    /// What ONNX calls `doc_string`.
    std::string_view description() const { return tc_node_description(*this); }
    void set_description(Text text) const { tc_set_node_description(*this, text.c_str); }
    /// Whether it is still there. Any other use of a removed node stops the pass.
    bool exists() const { return tc_node_exists(*this); }
    // Some of these may be `omitted`.
    std::span<const Value> inputs() const { return detail::view<Value>(tc_node_wiring(*this).inputs); }
    std::span<const Value> outputs() const { return detail::view<Value>(tc_node_wiring(*this).outputs); }
    /// One input, unless it is omitted or past the last.
    std::optional<Value> input(size_t index) const { return detail::if_present<Value>(tc_node_input(*this, index)); }
    /// Its first result.
    Value output() const { return {tc_node_output(*this)}; }
    /// The graph that holds it.
    Graph graph() const;
    /// The graphs among its attributes.
    std::span<const Graph> subgraphs() const;
    /// The graph in the attribute of this name.
    std::optional<Graph> subgraph(Text name) const;
    /// Its attributes, apart from subgraphs and types.
    std::span<const Attribute> attributes() const { return detail::view<Attribute>(tc_node_attributes(*this)); }
    /// Those of its attributes that refer to its function's, each with its `parameter`. A node that has any matches no
    /// pattern, and `attribute` stops the pass for one of them.
    std::span<const Attribute> references() const { return detail::view<Attribute>(tc_node_references(*this)); }

    /// An attribute, if the node has one of this name and type. Defaults are not filled in.
    template <class T> std::optional<T> attribute(Text name) const {
        return Attribute(tc_node_attribute(*this, name.c_str)).as<T>();
    }

    /// The type that an attribute names, or else that of its number, tensor or list of numbers.
    std::optional<ValueType> attribute_type(Text name) const {
        return detail::if_present<ValueType>(tc_attribute_type(*this, name.c_str));
    }

    /// Whether both nodes always compute the same results, so that one can replace the other.
    bool interchangeable(Node other) const { return tc_interchangeable(*this, other); }

    /// A hash that is equal for interchangeable nodes. A node that is interchangeable with no other has none.
    std::optional<uint64_t> fingerprint() const {
        uint64_t hash;
        return tc_fingerprint(*this, &hash) ? std::optional(hash) : std::nullopt;
    }

    /// Its estimated work, if its operator and its shapes are known.
    std::optional<Cost> cost() const {
        Cost cost;
        return tc_node_cost(*this, &cost) ? std::optional(cost) : std::nullopt;
    }

    /// Sets or omits one input. The index after the last one appends.
    void set_input(size_t index, Value value) const { tc_set_input(*this, index, value); }
    void set_attribute(Attribute attribute) const { tc_set_attribute(*this, attribute); }

    void remove_attribute(Text name) const {
        tc_attribute absent{};
        absent.name = name.c_str;
        tc_set_attribute(*this, absent);
    }

    /// Removes the node, whose results nothing may read.
    void remove() const { tc_remove_node(*this); }

    /// Replaces this call by the body of its function. Stores the calls among the new nodes, unless `calls` is null.
    Result inline_call(std::span<const Node> *calls = nullptr) const {
        tc_nodes added{};
        Result result{tc_inline_call(*this, &added)};
        if (calls) *calls = detail::view<Node>(added);
        return result;
    }
};

inline std::optional<Node> Value::producer() const { return detail::if_present<Node>(tc_producer(*this)); }
inline std::span<const Node> Value::consumers() const { return detail::view<Node>(tc_consumers(*this)); }

} // namespace tc

template <> struct std::hash<tc::Node> {
    size_t operator()(tc::Node node) const { return node.id; }
};
