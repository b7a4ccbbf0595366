// Reading and editing a model, for passes. New nodes and constants go into the graph that the pass was called for.

#pragma once

namespace tc {

struct Node;
struct Graph;

/// The estimated work of running a node once: `elements` read and written, and arithmetic `operations`.
using Cost = tc_cost;

namespace detail {
template <class T, class Handle> std::optional<T> if_present(Handle handle) {
    return TC_HAS(handle) ? std::optional(T{handle}) : std::nullopt;
}
} // namespace detail

/// An input, a constant or a node's result. `+`, `-`, `*` and `/` on values and numbers add nodes.
struct Value : tc_value {
    bool operator==(const Value &other) const { return id == other.id; }
    auto operator<=>(const Value &other) const { return id <=> other.id; }

    std::string_view name() const { return tc_value_name(*this); }
    /// Whether it is still there. Any other use of a removed value stops the pass.
    bool exists() const { return tc_value_exists(*this); }
    /// The node that computes it. An input or a constant has none.
    std::optional<Node> producer() const;
    /// The nodes that read it, once for each input at which they do.
    std::span<const Node> consumers() const;
    /// How many node inputs and graph outputs read it.
    size_t use_count() const { return tc_use_count(*this); }
    bool is_output() const { return tc_is_output(*this); }
    bool is_constant() const { return tc_is_constant(*this); }
    /// Whether it is an input that callers may leave out.
    bool has_default() const { return tc_has_default(*this); }
    /// Whether it is an auxiliary state of an MXNet model. Other inputs and constants are arguments.
    bool is_auxiliary() const { return tc_is_auxiliary(*this); }
    /// The settings that an MXNet variable carries, such as `__lr_mult__`.
    std::span<const tc_setting> variable_options() const {
        return detail::view<tc_setting>(tc_variable_options(*this));
    }
    /// What is known of its whole type now.
    ValueType type() const { return {tc_type_of(*this)}; }
    Type element_type() const { return tc_element_type(*this); }
    /// Its dimensions, if the rank is known.
    std::optional<std::span<const Dim>> shape() const { return detail::view_if_present<Dim>(tc_shape(*this)); }
    /// The elements of a small tensor of integers, as far as they follow from constants and shapes.
    std::optional<std::span<const Dim>> elements() const { return detail::view_if_present<Dim>(tc_elements(*this)); }
    /// The elements of a constant of integers or booleans.
    auto ints() const { return detail::view_if_present<int64_t>(tc_constant_ints(*this)); }
    /// The elements of a constant of numbers.
    auto floats() const { return detail::view_if_present<double>(tc_constant_floats(*this)); }

    /// The least and the greatest element of a constant of numbers, ignoring NaN. The constant is not copied.
    std::optional<std::pair<double, double>> range() const {
        std::pair<double, double> range;
        return tc_constant_range(*this, &range.first, &range.second) ? std::optional(range) : std::nullopt;
    }

    /// A constant as an array in the host, without a copy. There is none if it is no constant, or holds strings.
    Array array() const { return Array(tc_constant_array(*this)); }

    /// A copy of a constant. To compute on weights, use `array` instead.
    std::optional<Tensor> tensor() const {
        tc_tensor copy = tc_constant(*this);
        return copy.data ? std::optional(Tensor{copy}) : std::nullopt;
    }

    /// Makes everything that reads this value read `other`, and removes it with whatever only it needed.
    void replace_with(Value other) const { tc_replace(*this, other); }
    /// Adds a `Reshape` node. One size may be -1.
    Value reshape(List<int64_t> shape) const;

    // These change the model's interface, so the pass must declare `changes_results`.

    /// Changes the element type that a result, or an input of the model, is declared with.
    void retype(Type type) const { tc_retype(*this, type); }
    /// Declares that an input or an output is a tensor of any rank.
    void declare(Type type) const { tc_declare(*this, type, {}); }
    /// Declares the element type and the shape of an input or an output.
    void declare(Type type, List<Dim> shape) const {
        // An empty span may have no address, which the C function takes for "any rank".
        static const tc_dim no_axes{};
        tc_declare(*this, type, shape.empty() ? tc_dims{&no_axes, 0} : detail::c_list<tc_dims>(shape));
    }
};

/// An omitted optional input.
inline constexpr Value omitted{{TC_NONE}};

/// One application of an operator.
struct Node : tc_node {
    bool operator==(const Node &other) const { return id == other.id; }
    auto operator<=>(const Node &other) const { return id <=> other.id; }

    /// Such as `Relu` or `com.acme.Gelu`.
    std::string_view op() const { return tc_node_wiring(*this).op; }
    std::string_view name() const { return tc_node_name(*this); }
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

/// One place where a pattern matches. Index it with a name from the pattern: `found["x"]`.
struct Match {
    tc_match raw;

    /// The node that the outermost operator matched.
    Node root() const { return {raw.root}; }
    /// The value of a name, unless it is an omitted operand or in an alternative not taken.
    std::optional<Value> get(Text name) const { return detail::if_present<Value>(tc_matched(raw, name.c_str)); }

    Value operator[](Text name) const {
        if (auto value = get(name)) return *value;
        tc_panic("`%s` is absent from this match; use `get`", name.c_str);
    }

    /// The node that `name = Op(...)` matched.
    Node node(Text name) const {
        if (auto node = (*this)[name].producer()) return *node;
        tc_panic("`%s` is not the result of a node", name.c_str);
    }

    /// Replaces the root's result, and removes the matched nodes that are then unused.
    void replace_with(Value other) const { tc_replace_match(raw, other); }
};

/// A compiled pattern, to try at single nodes. It is never freed, so it can be a static variable of a function.
/// `Graph::matches` searches a whole graph.
struct Pattern {
    tc_pattern raw;

    explicit Pattern(Text text) : raw(tc_compile_pattern(text.c_str)) {}

    /// Tries the pattern with this node as its root.
    std::optional<Match> match_at(Node root) const {
        Match match;
        return tc_match_at(raw, root, &match.raw) ? std::optional(match) : std::nullopt;
    }
};

/// The main graph or a nested one.
struct Graph : tc_graph {
    bool operator==(const Graph &other) const { return id == other.id; }

    bool is_main() const { return id == 0; }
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
};

inline std::optional<Node> Value::producer() const { return detail::if_present<Node>(tc_producer(*this)); }
inline std::span<const Node> Value::consumers() const { return detail::view<Node>(tc_consumers(*this)); }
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
/// Adds an int64 constant with one axis.
inline Value ints(List<int64_t> numbers) { return {tc_add_ints(detail::c_list<tc_ints>(numbers))}; }

/// Appends an input to the main graph.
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
    inline Value operator sign(Value a, double b) { return a sign scalar(a.element_type(), b); } \
    inline Value operator sign(double a, Value b) { return scalar(b.element_type(), a) sign b; }
TC_BINARY(+, "Add")
TC_BINARY(-, "Sub")
TC_BINARY(*, "Mul")
TC_BINARY(/, "Div")
#undef TC_BINARY

} // namespace tc

template <> struct std::hash<tc::Value> {
    size_t operator()(tc::Value value) const { return value.id; }
};

template <> struct std::hash<tc::Node> {
    size_t operator()(tc::Node node) const { return node.id; }
};
