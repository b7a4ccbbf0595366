// Reading and changing a value.

#pragma once

namespace tc {

struct Node;
struct Graph;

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
    /// When the pass ends, another value that has the name loses it. If that is an input or an output, the pass fails.
    void set_name(Text name) const { tc_set_value_name(*this, name.c_str); }
    /// What ONNX calls `doc_string`.
    std::string_view description() const { return tc_value_description(*this); }
    void set_description(Text text) const { tc_set_value_description(*this, text.c_str); }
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
    /// Makes everything that reads this value read `other`, except the nodes that compute it: `y.insert_after(y * 2)`.
    void insert_after(Value other) const { tc_insert_after(*this, other); }
    /// Adds a `Reshape` node. One size may be -1.
    Value reshape(List<int64_t> shape) const;

    // These change the model's interface, so the pass must declare `changes_results`.

    /// Changes the element type that a result, or an input of the model, is declared with.
    void retype(Type type) const { tc_retype(*this, type); }
    /// Declares that an input or an output is a tensor of any rank.
    void declare(Type type) const { tc_declare(*this, type, {}); }
    /// Declares the element type and the shape of an input or an output.
    void declare(Type type, List<Dim> shape) const { tc_declare(*this, type, detail::known_shape(shape)); }
};

/// A value for the input or the output of this name, written `{"scores", y}`.
struct NamedValue : tc_named_value {
    NamedValue(Text name, Value value) : tc_named_value{name.c_str, value} {}
};

/// An omitted optional input.
inline constexpr Value omitted{{TC_NONE}};

} // namespace tc

template <> struct std::hash<tc::Value> {
    size_t operator()(tc::Value value) const { return value.id; }
};
