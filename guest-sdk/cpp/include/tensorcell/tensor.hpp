// Element types, dimensions, tensors and attributes.

#pragma once

namespace tc {

/// ONNX's number for an element type, such as `TC_F32`.
using Type = tc_type;

/// The element type that a C++ type stands for.
template <class T> constexpr Type type_of = [] {
    static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8, "elements are numbers");
    if (std::same_as<T, bool>) return TC_BOOL;
    if (std::floating_point<T>) return sizeof(T) == 4 ? TC_F32 : TC_F64;
    if (std::is_signed_v<T>) return sizeof(T) == 1 ? TC_I8 : sizeof(T) == 2 ? TC_I16 : sizeof(T) == 4 ? TC_I32 : TC_I64;
    return sizeof(T) == 1 ? TC_U8 : sizeof(T) == 2 ? TC_U16 : sizeof(T) == 4 ? TC_U32 : TC_U64;
}();

/// The size of one axis: fixed, symbolic or unknown.
struct Dim : tc_dim {
    Dim(tc_dim dim) : tc_dim(dim) {}
    Dim(int64_t size) : tc_dim(tc_fixed(size)) {}
    /// A dynamic size, such as `"N"`. For a name that is no literal, use `tc_symbolic`.
    template <size_t length> Dim(const char (&name)[length]) : tc_dim(tc_symbolic(name)) {}

    std::optional<int64_t> fixed() const { return is_fixed ? std::optional(size) : std::nullopt; }
    /// Whether the two are equal in every run, which is false of two unknown sizes.
    bool same(Dim other) const { return tc_same_dim(*this, other); }

    // Only in a type rule.
    friend Dim operator+(Dim a, Dim b) { return tc_combine(a, "+", b); }
    friend Dim operator-(Dim a, Dim b) { return tc_combine(a, "-", b); }
    friend Dim operator*(Dim a, Dim b) { return tc_combine(a, "*", b); }
    friend Dim operator/(Dim a, Dim b) { return tc_combine(a, "/", b); }
    friend Dim broadcast(Dim a, Dim b) { return tc_combine(a, "broadcast", b); }
};

namespace detail {

/// An empty span may have no address, which the C functions take for "any rank".
inline tc_dims known_shape(List<Dim> shape) {
    static const tc_dim no_axes{};
    return shape.empty() ? tc_dims{&no_axes, 0} : c_list<tc_dims>(shape);
}

} // namespace detail

/// A view of a dense tensor in the plugin's own memory.
struct Tensor {
    tc_tensor raw;

    /// A view of elements in row-major order. The shape is copied.
    template <class T> static Tensor of(List<int64_t> shape, List<T> elements) {
        int64_t *sizes = TC_NEW(int64_t, shape.size());
        std::copy(shape.begin(), shape.end(), sizes);
        return {{type_of<T>, {sizes, shape.size()}, elements.data(), elements.size_bytes()}};
    }

    Type type() const { return raw.type; }
    std::span<const int64_t> shape() const { return detail::view<int64_t>(raw.shape); }

    /// The elements, which must be of this type.
    template <class T> std::span<const T> elements() const {
        if (raw.type != type_of<T>) tc_panic("the tensor has element type %u, not %u", raw.type, type_of<T>);
        return {static_cast<const T *>(raw.data), raw.bytes / sizeof(T)};
    }
};

/// In the body of a function: the value of the call's attribute of this name, as in
/// `{"alpha", Parameter{"slope", TC_REAL}}`.
using Parameter = tc_parameter;

/// A name with a value, written `{"axis", -1}` or `{"perm", {1, 0}}`. It does not copy the value.
struct Attribute : tc_attribute {
    Attribute(tc_attribute attribute) : tc_attribute(attribute) {}
    Attribute(Text name, std::integral auto value) : Attribute(TC_INTEGER, name) { integer = value; }
    /// An element type, as in `{"to", TC_F16}`.
    Attribute(Text name, decltype(TC_UNKNOWN) type) : Attribute(name, int64_t(type)) {}
    Attribute(Text name, std::floating_point auto value) : Attribute(TC_REAL, name) { real = float(value); }
    Attribute(Text name, Text value) : Attribute(TC_TEXT, name) { text = value.c_str; }
    Attribute(Text name, Tensor value) : Attribute(TC_TENSOR, name) { tensor = value.raw; }
    /// Only a new node takes these two.
    Attribute(Text name, std::derived_from<tc_graph> auto value) : Attribute(TC_GRAPH, name) { graph = value; }
    Attribute(Text name, std::same_as<Parameter> auto value) : Attribute(TC_PARAMETER, name) { parameter = value; }
    Attribute(Text name, std::initializer_list<int64_t> values) : Attribute(name, std::span<const int64_t>(values)) {}

    Attribute(Text name, std::span<const int64_t> values) : Attribute(TC_INTEGERS, name) {
        integers = {values.data(), values.size()};
    }

    Attribute(Text name, std::span<const float> values) : Attribute(TC_REALS, name) {
        reals = {values.data(), values.size()};
    }

    /// The value, if it is of this type.
    template <class T> std::optional<T> as() const {
        auto when = [&](tc_attribute_kind wanted, auto get) {
            return kind == wanted ? std::optional<T>(get()) : std::nullopt;
        };
        using detail::view, std::same_as, std::span;
        if constexpr (same_as<T, int64_t>) return when(TC_INTEGER, [&] { return integer; });
        else if constexpr (same_as<T, float>) return when(TC_REAL, [&] { return real; });
        else if constexpr (same_as<T, std::string_view>) return when(TC_TEXT, [&] { return text; });
        else if constexpr (same_as<T, Tensor>) return when(TC_TENSOR, [&] { return Tensor{tensor}; });
        else if constexpr (same_as<T, span<const int64_t>>)
            return when(TC_INTEGERS, [&] { return view<int64_t>(integers); });
        else if constexpr (same_as<T, span<const float>>) return when(TC_REALS, [&] { return view<float>(reals); });
        else static_assert(false, "an attribute is int64_t, float, a const span of either, std::string_view or Tensor");
    }

  private:
    Attribute(tc_attribute_kind which, Text key) : tc_attribute{} { kind = which, name = key.c_str; }
};

} // namespace tc
