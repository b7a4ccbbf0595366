import os
from collections.abc import Mapping
from typing import Any, Self, TypeAlias

EdgeType: TypeAlias = tuple[str, str, str]
Columns: TypeAlias = Mapping[str, Any]

class Graph:
    """A directed graph. Parallel edges and self-loops are kept, and edges keep the caller's numbering."""

    @classmethod
    def from_edges(
        cls,
        src: Any,
        dst: Any,
        num_nodes: int | None = None,
        edge_data: Columns | None = None,
        node_data: Columns | None = None,
    ) -> Self:
        """Edge `i` runs from `src[i]` to `dst[i]`. A column has one number for each edge or node."""

    @classmethod
    def from_csc(
        cls, indptr: Any, indices: Any, edge_data: Columns | None = None, node_data: Columns | None = None
    ) -> Self:
        """The in-neighbours of `v` are `indices[indptr[v]:indptr[v + 1]]`. The arrays are borrowed."""

    @classmethod
    def from_scipy(cls, matrix: Any, node_data: Columns | None = None) -> Self:
        """Entry `(u, v)` is an edge from `u` to `v`, and its value is in the edge column "weight"."""

    @classmethod
    def from_typed_edges(
        cls,
        edges: Mapping[EdgeType, Any],
        num_nodes: Mapping[str, int] | None = None,
        edge_data: Mapping[EdgeType, Columns] | None = None,
        node_data: Mapping[str, Columns] | None = None,
    ) -> Self:
        """`edges` maps (source type, name, target type) to `(src, dst)` or to a [2, edges] array."""

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self: ...
    def save(self, path: str | os.PathLike[str]) -> None: ...
    @property
    def node_types(self) -> list[str]:
        """Empty on a plain graph."""

    @property
    def edge_types(self) -> list[EdgeType]:
        """Empty on a plain graph."""

    def num_nodes(self, node_type: str | None = None) -> int: ...
    def num_edges(self, edge_type: EdgeType | None = None) -> int: ...
    def has_edges_between(self, u: Any, v: Any, edge_type: EdgeType | None = None) -> Any: ...
    def in_degrees(self, v: Any = None, edge_type: EdgeType | None = None) -> Any: ...
    def out_degrees(self, u: Any = None, edge_type: EdgeType | None = None) -> Any: ...
