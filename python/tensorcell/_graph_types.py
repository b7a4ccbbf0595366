"""The names of a graph's types. The extension knows types only by index."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from ._errors import ArgumentError, Error

EdgeType: TypeAlias = tuple[str, str, str]
"""The type of the sources, a name, and the type of the targets."""


class Types:
    """A graph's node types or its edge types."""

    def __init__(self, kind: str, counts: Sequence[tuple[Any, int]], plain: bool) -> None:
        self.kind = kind
        self.plain = plain
        self.keys = [] if plain else [key for key, _ in counts]
        self.counts = [count for _, count in counts]
        self._indices: dict[Any, int] = {key: index for index, key in enumerate(self.keys)}
        if kind == "edge":
            names = [name for _, name, _ in self.keys]
            uses = Counter(names)
            self._indices |= {name: index for index, name in enumerate(names) if uses[name] == 1}
        if len(counts) == 1:
            self._indices[None] = 0

    @property
    def keys_or_none(self) -> list[Any]:
        """A key for each type, in order. That of a plain graph's only type is `None`."""
        return [None] if self.plain else self.keys

    def index(self, key: Any) -> int:
        """An edge type may go by its name alone if that is unique, and the only type by `None`."""
        try:
            return self._indices[key]
        except (KeyError, TypeError):
            if self.plain:
                raise Error(f"the graph has no types, so there is no {self.kind} type {key!r}") from None
            problem = f"{self.kind}_type must be given" if key is None else f"unknown {self.kind} type {key!r}"
            raise Error(f"{problem}; the graph has {self.keys}") from None

    def count(self, key: Any) -> int:
        return sum(self.counts) if key is None else self.counts[self.index(key)]

    def by_index(self, value: Any, name: str, default: int | None = None) -> dict[int, Any]:
        """A dict by type as one by index. A bare value is for the `default` type, or for the only one."""
        if value is None:
            return {}
        if isinstance(value, Mapping):
            return {self.index(key): each for key, each in value.items() if each is not None}
        if default is None and len(self.counts) != 1:
            raise ArgumentError("", name, f" must be a dict by {self.kind} type; the graph has {self.keys}")
        return {default or 0: value}

    def by_key(self, values: Sequence[Any]) -> Any:
        """A value for each type as callers see it: a dict, or on a plain graph the value itself."""
        return values[0] if self.plain else dict(zip(self.keys, values, strict=True))

    def fields_by_key(self, records: Sequence[Sequence[Any]], fields: int) -> Sequence[Any]:
        """Like `by_key`, for each field of a record for each type."""
        if self.plain:
            return records[0]
        return [self.by_key([record[field] for record in records]) for field in range(fields)]
