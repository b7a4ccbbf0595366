// The model's inputs, metadata and description. `Graph` has the calls that add inputs and set outputs.

#pragma once

namespace tc {

// These change the model's interface, so the pass must declare `changes_results`.

/// Gives the name and the place of an input of the model to a new input, and returns that. Nothing may read the old one
/// when the pass ends, so replace it with a value that is computed from the new one.
inline Value replace_input(Value old, ValueType type) { return {tc_replace_input(old, type)}; }

/// The same for a dense tensor, as in `replace_input(old, TC_U8, {"N", 224, 224, 3})`.
inline Value replace_input(Value old, Type type, List<Dim> shape) {
    return replace_input(old, ValueType::tensor(type, shape));
}

/// Puts the model's inputs in this order. Those that are left out are removed, so nothing may read them.
inline void set_inputs(List<Value> inputs) { tc_set_inputs(detail::c_list<tc_values>(inputs)); }

// These do not.

/// The model's metadata in order, each entry with a `name` and a `value`.
inline std::span<const tc_setting> metadata() { return detail::view<tc_setting>(tc_metadata()); }

/// The value of one key.
inline std::optional<std::string_view> metadata(Text key) {
    return detail::text_if_present(tc_find_metadata(key.c_str));
}

inline void set_metadata(Text key, Text value) { tc_set_metadata(key.c_str, value.c_str); }
inline void remove_metadata(Text key) { tc_set_metadata(key.c_str, nullptr); }

/// What ONNX calls the model's `doc_string`. Only an ONNX file stores descriptions.
inline std::string_view model_description() { return tc_model_description(); }
inline void set_model_description(Text text) { tc_set_model_description(text.c_str); }

} // namespace tc
