// Functions, weights, and the model's inputs and outputs.

#pragma once

namespace tc {

/// Removes the functions that nothing calls.
inline void prune_functions() { tc_prune_functions(); }

/// Each constant of the model that repeats an earlier one which its graph can read, paired with that earlier one.
inline std::vector<std::pair<Value, Value>> duplicate_constants() {
    std::vector<std::pair<Value, Value>> pairs;
    for (auto [copy, original] : detail::view<tc_duplicate>(tc_duplicate_constants())) {
        pairs.emplace_back(Value{copy}, Value{original});
    }
    return pairs;
}

// These change the model's interface, so the pass must declare `changes_results`.

/// Turns inputs into constants that hold their defaults.
inline void freeze_inputs(List<Value> inputs) { tc_freeze_inputs(detail::c_list<tc_values>(inputs)); }

/// Reduces the model to what computes `outputs` from `inputs`, and from those former inputs that it still needs.
inline Result extract(List<Value> inputs, List<Value> outputs) {
    return {tc_extract(detail::c_list<tc_values>(inputs), detail::c_list<tc_values>(outputs))};
}

} // namespace tc
