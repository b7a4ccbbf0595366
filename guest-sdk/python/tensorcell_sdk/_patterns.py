"""Patterns, and the places where they match."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from . import _graph
from ._handle import Scoped
from ._host import call_state, graph as wit

if TYPE_CHECKING:
    from ._graph import Node, Value
    from .arrays import Array


class Pattern(Scoped):
    """A compiled pattern, to try at single nodes. Make it inside a pass. `Graph.matches` searches a whole graph."""

    def __init__(self, text: str) -> None:
        super().__init__(wit.compile_pattern(text))
        self.names: list[str] = wit.pattern_names(self.id)
        """The names in it, in order of first appearance."""

    def match_at(self, root: Node) -> Match | None:
        """Tries the pattern with this node as its root."""
        found = wit.match_at(self.id, root.id)
        return None if found is None else _match(self, found)


def _compile(text: str) -> Pattern:
    compiled = call_state().setdefault(Pattern, {})
    if text not in compiled:
        compiled[text] = Pattern(text)
    return compiled[text]


def search(graph: int, pattern: str) -> Iterator[Match]:
    compiled = _compile(pattern)
    matches = wit.search(graph, compiled.id)
    while found := wit.next_match(matches):
        yield _match(compiled, found)


def _match(pattern: Pattern, found: wit.Found) -> Match:
    return Match(_graph.Node(found.root), dict(zip(pattern.names, _graph.lift_values(found.values), strict=True)))


class Match:
    """One place where a pattern matches. Index it with a name from the pattern: `found["x"]`."""

    def __init__(self, root: Node, values: dict[str, Value | None]) -> None:
        self.root = root
        """The node that the outermost operator matched."""
        self._values = values

    def __repr__(self) -> str:
        return f"<match at {self.root!r}: {self._values}>"

    def get(self, name: str) -> Value | None:
        """The value of a name; `None` if it is an omitted operand, or in an alternative not taken."""
        if name not in self._values:
            raise KeyError(f"the pattern has no `{name}`")
        return self._values[name]

    def __getitem__(self, name: str) -> Value:
        if (value := self.get(name)) is None:
            raise KeyError(f"`{name}` is absent from this match; use `get`")
        return value

    def node(self, name: str) -> Node:
        """The node that `name = Op(...)` matched."""
        if (node := self[name].producer) is None:
            raise KeyError(f"`{name}` is not the result of a node")
        return node

    def replace_with(self, new: Value | Array) -> None:
        """Replaces the root's result, and removes the matched nodes that are then unused."""
        self.root.output.replace_with(new)
