// The types of values.

#include "internal.h"

tc_value_type tc_tensor_type(tc_type type, tc_dims shape) {
    wit_types_list_dimension_t dims = {tc_lower_dims(shape), shape.count};
    return (tc_value_type){wit_types_tensor(type, shape.items ? &dims : NULL)};
}

tc_value_type tc_type_of(tc_value value) { return (tc_value_type){wit_types_of_value(value.id)}; }

tc_value_type tc_attribute_type(tc_node node, const char *name) {
    tc_value_type type;
    return wit_types_of_attribute(node.id, TEXT(name), &type.id) ? type : (tc_value_type){TC_NONE};
}

tc_kind tc_type_kind(tc_value_type type) {
    static const char *const names[TC_KIND_UNKNOWN] = {
        [TC_KIND_PLAIN] = "plain",       [TC_KIND_TENSOR] = "tensor",
        [TC_KIND_RAGGED] = "ragged",     [TC_KIND_SELECTED_ROWS] = "selected_rows",
        [TC_KIND_ARRAY] = "array",       [TC_KIND_TUPLE] = "tuple",
        [TC_KIND_READER] = "reader",     [TC_KIND_CHANNEL] = "channel",
        [TC_KIND_SPARSE] = "sparse",     [TC_KIND_OPTIONAL] = "optional",
        [TC_KIND_MAP] = "map",           [TC_KIND_OPAQUE] = "opaque",
    };
    tc_mark mark = tc_set_mark();
    wit_string_t name;
    wit_types_kind(type.id, &name);
    tc_kind kind = TC_KIND_PLAIN;
    while (kind < TC_KIND_UNKNOWN && strcmp(names[kind], (const char *)name.ptr) != 0) kind++;
    tc_release(mark);
    return kind;
}

bool tc_type_is_pod(tc_value_type type) { return wit_types_is_pod(type.id); }
bool tc_type_is_tensor(tc_value_type type) { return wit_types_is_tensor(type.id); }
bool tc_type_is_composite(tc_value_type type) { return wit_types_is_composite(type.id); }
tc_type tc_type_element_type(tc_value_type type) { return wit_types_element_type(type.id); }
size_t tc_type_levels(tc_value_type type) { return wit_types_levels(type.id); }

tc_dims tc_type_shape(tc_value_type type) {
    wit_types_list_dimension_t got;
    return wit_types_shape(type.id, &got) ? tc_lift_dims(got.ptr, got.len) : (tc_dims){0};
}

tc_value_types tc_type_parts(tc_value_type type) {
    RETURN_LIST(tc_value_types, wit_types_list_type_id_t, wit_types_parts(type.id, &got));
}

const char *tc_type_text(tc_value_type type) {
    wit_string_t got;
    wit_types_text(type.id, &got);
    return (const char *)got.ptr;
}
