// The versions of operators, for a pass that converts between them. Other passes declare their `opset`.

#pragma once

/// The newest version of a domain whose operators the host knows in full, or -1. The default domain is "".
int64_t tc_newest_opset(const char *domain);
/// The versions that added or revised an operator, in ascending order. An unknown operator has none.
tc_ints tc_operator_versions(const char *op);
/// The value of an attribute that a node leaves out, at this version of the operator's domain. It may be `TC_ABSENT`.
tc_attribute tc_attribute_default(const char *op, int64_t version, const char *name);
/// The bodies of the model's functions. Only a pass that declares `visits_functions` may read them.
tc_graphs tc_function_bodies(void);

/// Changes the version at which the model and its functions import a domain, and no node. There must be no violations
/// when the pass ends. It fails if a function imports another version than the model does.
///
/// Values keep their types until the next edit of an existing node, so add all new nodes first.
__attribute__((warn_unused_result)) tc_result tc_set_opset(const char *domain, int64_t version);

typedef struct {
    tc_node node;
    const char *reason;
} tc_violation;
typedef TC_LIST(tc_violation) tc_violations;

/// The nodes that are not valid at the versions from `tc_set_opset`. One in a function's body is reported as its call.
tc_violations tc_opset_violations(void);
