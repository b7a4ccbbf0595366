// The types of values, including those that are not dense tensors.

#pragma once

/// The whole type of a value, as it was known when it was read. Equal types have equal ids.
typedef struct { uint32_t id; } tc_value_type;
typedef TC_LIST(tc_value_type) tc_value_types;

/// What kind of value a type describes.
typedef enum {
    /// One boolean, integer or float.
    TC_KIND_PLAIN,
    /// A dense tensor.
    TC_KIND_TENSOR,
    /// Rows divided into nested sequences.
    TC_KIND_RAGGED,
    /// Some rows of a larger tensor.
    TC_KIND_SELECTED_ROWS,
    /// Any number of values of one type: ONNX's sequence.
    TC_KIND_ARRAY,
    /// A fixed number of values, each of its own type.
    TC_KIND_TUPLE,
    /// A source of tuples.
    TC_KIND_READER,
    /// A bounded queue.
    TC_KIND_CHANNEL,
    /// A sparse tensor.
    TC_KIND_SPARSE,
    /// A value or none.
    TC_KIND_OPTIONAL,
    /// Keys, each with a value.
    TC_KIND_MAP,
    /// A type that only some domain's operators understand.
    TC_KIND_OPAQUE,
    /// Nothing is known, or the kind is newer than this SDK.
    TC_KIND_UNKNOWN,
} tc_kind;

/// The type of a dense tensor. `type` may be `TC_UNKNOWN`, and `shape` may be `TC_ANY_RANK` or `TC_NO_AXES`.
tc_value_type tc_tensor_type(tc_type type, tc_dims shape);
/// For an input of a function, which takes what each call passes.
#define TC_ANY_TYPE tc_tensor_type(TC_UNKNOWN, TC_ANY_RANK)
/// What is known of a value's type now.
tc_value_type tc_type_of(tc_value value);
/// The type that an attribute names, or else that of its number, tensor or list of numbers. Others have none.
tc_value_type tc_attribute_type(tc_node node, const char *name);

tc_kind tc_type_kind(tc_value_type type);
/// Whether it is one boolean, integer or float.
bool tc_type_is_pod(tc_value_type type);
/// Whether it is a tensor in any layout: dense, sparse, ragged or selected rows.
bool tc_type_is_tensor(tc_value_type type);
/// Whether its values are made of others, as tensors are too.
bool tc_type_is_composite(tc_value_type type);
/// The type of a plain value, of a tensor's elements or of a map's keys. Otherwise `TC_UNKNOWN`.
tc_type tc_type_element_type(tc_value_type type);
/// The dimensions of a tensor of known rank. A ragged one has an unknown size for each level after the first axis.
tc_dims tc_type_shape(tc_value_type type);
/// How many levels of offsets a ragged tensor has. Any other type has 0.
size_t tc_type_levels(tc_value_type type);
/// The fields of a tuple or a reader, or the one type that an array, an optional, a map or a channel holds.
tc_value_types tc_type_parts(tc_value_type type);
/// The text form, such as `ragged(f32[N,?,16])`.
const char *tc_type_text(tc_value_type type);
