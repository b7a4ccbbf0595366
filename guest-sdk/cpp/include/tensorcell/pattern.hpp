// Patterns and their matches.

#pragma once

namespace tc {

/// One place where a pattern matches. Index it with a name from the pattern: `found["x"]`.
struct Match {
    tc_match raw;

    /// The node that the outermost operator matched.
    Node root() const { return {raw.root}; }
    /// The value of a name, unless it is an omitted operand or in an alternative not taken.
    std::optional<Value> get(Text name) const { return detail::if_present<Value>(tc_matched(raw, name.c_str)); }

    Value operator[](Text name) const {
        if (auto value = get(name)) return *value;
        tc_panic("`%s` is absent from this match; use `get`", name.c_str);
    }

    /// The node that `name = Op(...)` matched.
    Node node(Text name) const {
        if (auto node = (*this)[name].producer()) return *node;
        tc_panic("`%s` is not the result of a node", name.c_str);
    }

    /// Replaces the root's result, and removes the matched nodes that are then unused.
    void replace_with(Value other) const { tc_replace_match(raw, other); }
};

/// A compiled pattern, to try at single nodes. It is never freed, so it can be a static variable of a function.
/// `Graph::matches` searches a whole graph.
struct Pattern {
    tc_pattern raw;

    explicit Pattern(Text text) : raw(tc_compile_pattern(text.c_str)) {}

    /// Tries the pattern with this node as its root.
    std::optional<Match> match_at(Node root) const {
        Match match;
        return tc_match_at(raw, root, &match.raw) ? std::optional(match) : std::nullopt;
    }
};

} // namespace tc
