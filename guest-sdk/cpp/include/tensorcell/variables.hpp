// Adding MXNet's arguments and auxiliary states, and removing what a converted model no longer needs.

#pragma once

namespace tc {

/// Adds a named constant to the main graph, which an MXNet model saves as `arg:NAME`.
inline Value add_parameter(Text name, Tensor data) { return {tc_add_parameter(name.c_str, data.raw)}; }
/// Adds a named constant to the main graph, which an MXNet model saves as `aux:NAME`.
inline Value add_auxiliary(Text name, Tensor data) { return {tc_add_auxiliary(name.c_str, data.raw)}; }
/// Removes an input of the main graph that nothing reads. The pass must declare `changes_results`.
inline void remove_input(Value input) { tc_remove_input(input); }
/// Removes the import of a domain, none of whose operators may be left in the model.
inline void remove_opset(Text domain) { tc_remove_opset(domain.c_str); }

} // namespace tc
