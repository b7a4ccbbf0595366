// Dimensions, tensors and attributes, to and from the bindings.

#include "internal.h"

tc_dim tc_fixed(int64_t size) { return (tc_dim){.is_fixed = true, .size = size}; }
tc_dim tc_symbolic(const char *name) { return (tc_dim){.symbol = name}; }

bool tc_same_dim(tc_dim a, tc_dim b) {
    return a.is_fixed ? b.is_fixed && a.size == b.size : a.symbol && b.symbol && strcmp(a.symbol, b.symbol) == 0;
}

tc_dim tc_lift_dim(wit_graph_dimension_t dim) {
    if (dim.tag == WIT_GRAPH_DIMENSION_FIXED) return tc_fixed(dim.val.fixed);
    return (tc_dim){.symbol = dim.tag == WIT_GRAPH_DIMENSION_SYMBOLIC ? (const char *)dim.val.symbolic.ptr : NULL};
}

wit_graph_dimension_t tc_lower_dim(tc_dim dim) {
    if (dim.is_fixed) return (wit_graph_dimension_t){WIT_GRAPH_DIMENSION_FIXED, .val.fixed = dim.size};
    if (dim.symbol) return (wit_graph_dimension_t){WIT_GRAPH_DIMENSION_SYMBOLIC, .val.symbolic = *TEXT(dim.symbol)};
    return (wit_graph_dimension_t){.tag = WIT_GRAPH_DIMENSION_UNKNOWN};
}

tc_dims tc_lift_dims(const wit_graph_dimension_t *dims, size_t count) {
    tc_dim *lifted = TC_NEW(tc_dim, count);
    for (size_t i = 0; i < count; i++) lifted[i] = tc_lift_dim(dims[i]);
    return (tc_dims){lifted, count};
}

wit_graph_dimension_t *tc_lower_dims(tc_dims dims) {
    wit_graph_dimension_t *lowered = TC_NEW(wit_graph_dimension_t, dims.count);
    for (size_t i = 0; i < dims.count; i++) lowered[i] = tc_lower_dim(dims.items[i]);
    return lowered;
}

tc_tensor tc_lift_tensor(wit_graph_tensor_t tensor) {
    tc_ints shape = {(const int64_t *)tensor.shape.ptr, tensor.shape.len};
    return (tc_tensor){tensor.element_type, shape, tensor.data.ptr, tensor.data.len};
}

wit_graph_tensor_t tc_lower_tensor(tc_tensor tensor) {
    wit_list_u64_t shape = *WIT_LIST(wit_list_u64_t, tensor.shape);
    return (wit_graph_tensor_t){tensor.type, shape, {(void *)tensor.data, tensor.bytes}};
}

tc_strings tc_lift_strings(wit_list_string_t strings) {
    const char **lifted = TC_NEW(const char *, strings.len);
    for (size_t i = 0; i < strings.len; i++) lifted[i] = (const char *)strings.ptr[i].ptr;
    return (tc_strings){lifted, strings.len};
}

tc_attribute tc_lift_attribute(const char *name, const wit_graph_attribute_value_t *value) {
    // The kinds are in the order of the WIT's cases.
    tc_attribute lifted = {.name = name, .kind = value ? TC_INTEGER + value->tag : TC_ABSENT};
    switch (lifted.kind) {
    case TC_ABSENT:
    case TC_GRAPH:
    case TC_PARAMETER: break;
    case TC_INTEGER: lifted.integer = value->val.integer; break;
    case TC_REAL: lifted.real = value->val.real; break;
    case TC_TEXT: lifted.text = (const char *)value->val.text.ptr; break;
    case TC_TENSOR: lifted.tensor = tc_lift_tensor(value->val.tensor); break;
    case TC_INTEGERS: lifted.integers = (tc_ints){value->val.integers.ptr, value->val.integers.len}; break;
    case TC_REALS: lifted.reals = (tc_floats){value->val.reals.ptr, value->val.reals.len}; break;
    case TC_TEXTS: lifted.texts = tc_lift_strings(value->val.texts); break;
    }
    return lifted;
}

wit_graph_attribute_value_t tc_lower_attribute(tc_attribute attribute) {
    wit_graph_attribute_value_t lowered = {.tag = (uint8_t)(attribute.kind - TC_INTEGER)};
    switch (attribute.kind) {
    case TC_ABSENT: tc_panic("attribute `%s` has no value", attribute.name);
    case TC_GRAPH:
    case TC_PARAMETER: tc_panic("attribute `%s` is a graph or a parameter, which needs a new node", attribute.name);
    case TC_INTEGER: lowered.val.integer = attribute.integer; break;
    case TC_REAL: lowered.val.real = attribute.real; break;
    case TC_TEXT: lowered.val.text = *TEXT(attribute.text); break;
    case TC_TENSOR: lowered.val.tensor = tc_lower_tensor(attribute.tensor); break;
    case TC_INTEGERS: lowered.val.integers = *WIT_LIST(wit_list_s64_t, attribute.integers); break;
    case TC_REALS: lowered.val.reals = *WIT_LIST(wit_list_f32_t, attribute.reals); break;
    case TC_TEXTS:
        lowered.val.texts = (wit_list_string_t){TC_NEW(wit_string_t, attribute.texts.count), attribute.texts.count};
        for (size_t i = 0; i < attribute.texts.count; i++) lowered.val.texts.ptr[i] = *TEXT(attribute.texts.items[i]);
        break;
    }
    return lowered;
}

static const uint32_t onnx_kinds[TC_PARAMETER] = {
    [TC_REAL] = 1,  [TC_INTEGER] = 2, [TC_TEXT] = 3,     [TC_TENSOR] = 4,
    [TC_GRAPH] = 5, [TC_REALS] = 6,   [TC_INTEGERS] = 7, [TC_TEXTS] = 8,
};

uint32_t tc_lower_kind(tc_attribute_kind kind) { return kind < TC_PARAMETER ? onnx_kinds[kind] : 0; }

tc_attribute_kind tc_lift_kind(uint32_t number) {
    for (tc_attribute_kind kind = TC_INTEGER; kind < TC_PARAMETER; kind++) {
        if (onnx_kinds[kind] == number) return kind;
    }
    return TC_ABSENT;
}

int64_t tc_int_or(tc_attribute attribute, int64_t fallback) {
    return attribute.kind == TC_INTEGER ? attribute.integer : fallback;
}

float tc_float_or(tc_attribute attribute, float fallback) {
    return attribute.kind == TC_REAL ? attribute.real : fallback;
}

const char *tc_string_or(tc_attribute attribute, const char *fallback) {
    return attribute.kind == TC_TEXT ? attribute.text : fallback;
}
