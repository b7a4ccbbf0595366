// The versions of operators.

#include "internal.h"

int64_t tc_newest_opset(const char *domain) {
    int64_t version;
    return wit_opsets_newest_version(TEXT(domain), &version) ? version : -1;
}

tc_ints tc_operator_versions(const char *op) {
    RETURN_LIST(tc_ints, wit_list_s64_t, wit_opsets_operator_versions(TEXT(op), &got));
}

tc_attribute tc_attribute_default(const char *op, int64_t version, const char *name) {
    wit_graph_attribute_value_t got;
    return tc_lift_attribute(name, wit_opsets_attribute_default(TEXT(op), version, TEXT(name), &got) ? &got : NULL);
}

tc_graphs tc_function_bodies(void) {
    RETURN_LIST(tc_graphs, wit_opsets_list_graph_id_t, wit_opsets_function_bodies(&got));
}

tc_result tc_set_opset(const char *domain, int64_t version) {
    wit_string_t error;
    return wit_opsets_set_version(TEXT(domain), version, &error) ? TC_OK : (tc_result)error.ptr;
}

tc_violations tc_opset_violations(void) {
    wit_opsets_list_tuple2_node_id_string_t got;
    wit_opsets_violations(&got);
    tc_violation *lifted = TC_NEW(tc_violation, got.len);
    for (size_t i = 0; i < got.len; i++) lifted[i] = (tc_violation){{got.ptr[i].f0}, (const char *)got.ptr[i].f1.ptr};
    return (tc_violations){lifted, got.len};
}
