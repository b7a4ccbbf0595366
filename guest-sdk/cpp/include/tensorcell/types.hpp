// The types of values, including those that are not dense tensors.

#pragma once

namespace tc {

/// What kind of value a type describes, such as `TC_KIND_TENSOR`.
using Kind = tc_kind;

/// The whole type of a value, as it was known when it was read.
struct ValueType : tc_value_type {
    /// The type of a dense tensor of any rank. Without an element type, it suits an input of a function.
    static ValueType tensor(Type type = TC_UNKNOWN) { return {tc_tensor_type(type, {})}; }
    /// The type of a dense tensor, as in `tensor(TC_F32, {"N", 3})`. The shape `{}` is a scalar's.
    static ValueType tensor(Type type, List<Dim> shape) { return {tc_tensor_type(type, detail::known_shape(shape))}; }

    bool operator==(const ValueType &other) const { return id == other.id; }

    Kind kind() const { return tc_type_kind(*this); }
    /// Whether it is one boolean, integer or float.
    bool is_pod() const { return tc_type_is_pod(*this); }
    /// Whether it is a tensor in any layout: dense, sparse, ragged or selected rows.
    bool is_tensor() const { return tc_type_is_tensor(*this); }
    /// Whether its values are made of others, as tensors are too.
    bool is_composite() const { return tc_type_is_composite(*this); }
    /// The type of a plain value, of a tensor's elements or of a map's keys. Otherwise `TC_UNKNOWN`.
    Type element_type() const { return tc_type_element_type(*this); }
    /// The dimensions of a tensor of known rank. A ragged one has an unknown size for each level after the first axis.
    std::optional<std::span<const Dim>> shape() const { return detail::view_if_present<Dim>(tc_type_shape(*this)); }
    /// How many levels of offsets a ragged tensor has. Any other type has 0.
    size_t levels() const { return tc_type_levels(*this); }
    /// The fields of a tuple or a reader, or the one type that an array, an optional, a map or a channel holds.
    std::span<const ValueType> parts() const { return detail::view<ValueType>(tc_type_parts(*this)); }
    /// The text form, such as `ragged(f32[N,?,16])`.
    std::string_view text() const { return tc_type_text(*this); }
};

} // namespace tc
