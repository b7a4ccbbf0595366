// MXNet's arguments and auxiliary states, and the declared types of a model's inputs and outputs.

#pragma once

/// One setting of an MXNet variable, such as `__lr_mult__`, or one entry of a model's metadata.
typedef struct { const char *name, *value; } tc_setting;
typedef TC_LIST(tc_setting) tc_settings;

/// Whether a value is an auxiliary state of an MXNet model. Other inputs and constants are arguments.
bool tc_is_auxiliary(tc_value value);
/// The settings that an MXNet variable carries.
tc_settings tc_variable_options(tc_value value);
/// Adds a named constant to the main graph, which an MXNet model saves as `arg:NAME`.
tc_value tc_add_parameter(const char *name, tc_tensor data);
/// Adds a named constant to the main graph, which an MXNet model saves as `aux:NAME`.
tc_value tc_add_auxiliary(const char *name, tc_tensor data);
/// Removes the import of a domain, none of whose operators may be left in the model.
void tc_remove_opset(const char *domain);

// These change the model's interface, so the pass must declare `changes_results`.

/// Declares the type of an input or an output. If `shape.items` is NULL, it may have any rank.
void tc_declare(tc_value value, tc_type type, tc_dims shape);
/// Removes an input of the main graph that nothing reads.
void tc_remove_input(tc_value input);
