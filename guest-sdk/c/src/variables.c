// MXNet's variables, and the declared types of inputs and outputs.

#include "internal.h"

bool tc_is_auxiliary(tc_value value) { return wit_variables_is_auxiliary(value.id); }

tc_settings tc_lift_settings(wit_list_tuple2_string_string_t pairs) {
    tc_setting *settings = TC_NEW(tc_setting, pairs.len);
    for (size_t i = 0; i < pairs.len; i++) {
        settings[i] = (tc_setting){(const char *)pairs.ptr[i].f0.ptr, (const char *)pairs.ptr[i].f1.ptr};
    }
    return (tc_settings){settings, pairs.len};
}

tc_settings tc_variable_options(tc_value value) {
    wit_list_tuple2_string_string_t got;
    wit_variables_variable_options(value.id, &got);
    return tc_lift_settings(got);
}

static tc_value add_variable(const char *name, bool is_auxiliary, tc_tensor data) {
    wit_graph_tensor_t lowered = tc_lower_tensor(data);
    return (tc_value){wit_variables_add_variable(TEXT(name), is_auxiliary, &lowered)};
}

tc_value tc_add_parameter(const char *name, tc_tensor data) { return add_variable(name, false, data); }
tc_value tc_add_auxiliary(const char *name, tc_tensor data) { return add_variable(name, true, data); }
void tc_remove_opset(const char *domain) { wit_variables_remove_opset(TEXT(domain)); }

void tc_declare(tc_value value, tc_type type, tc_dims shape) {
    wit_variables_list_dimension_t dims = {tc_lower_dims(shape), shape.count};
    wit_variables_declare(value.id, type, shape.items ? &dims : NULL);
}

void tc_remove_input(tc_value input) { wit_variables_remove_input(input.id); }
