// What the host knows about operators.

#include "internal.h"

tc_strings tc_operator_traits(const char *op) {
    const char *dot = strrchr(op, '.');
    wit_string_t domain = {(uint8_t *)op, dot ? (size_t)(dot - op) : 0};
    const char *name = dot ? dot + 1 : op;
    wit_list_string_t got;
    wit_registry_operator_traits(&domain, TEXT(name), &got);
    return tc_lift_strings(got);
}

bool tc_has_trait(const char *op, const char *trait) {
    tc_mark mark = tc_set_mark();
    bool is_listed = false;
    TC_EACH(name, tc_operator_traits(op)) is_listed |= strcmp(name, trait) == 0;
    tc_release(mark);
    return is_listed;
}

bool tc_node_cost(tc_node node, tc_cost *cost) {
    wit_tuple2_u64_u64_t got;
    if (!wit_registry_node_cost(node.id, &got)) return false;
    *cost = (tc_cost){got.f0, got.f1};
    return true;
}
