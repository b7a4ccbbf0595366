"""Graphs to sample from."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import numpy as np

from . import _native
from ._arguments import PathLike, as_flag, as_mapping, as_names, as_path, whole
from ._arrays import Array, as_id_list, as_ids, as_input
from ._errors import Error
from ._graph_types import EdgeType, Types
from ._mapped import by_reference
from ._times import NUMBERS, Kind, as_times

Columns: TypeAlias = Mapping[str, Any]
Ids: TypeAlias = Literal["auto", "numbers", "labels", "text"]
_Named: TypeAlias = list[tuple[str, Array]]
_ColumnKey: TypeAlias = tuple[str, int, str]
_Stamp: TypeAlias = tuple[int, int] | None

_SCALARS = (int, np.integer)


class Graph:
    """A directed graph that never changes. Parallel edges and self-loops are kept, and edges keep the caller's numbers.

    `edge_data` and `node_data` are columns that samplers can read, such as weights and times, with a number for each
    edge or node. Dates and durations become int64 nanoseconds. The graph may borrow the columns, so do not write to
    them while it lives.

    A graph from a file pickles as its path and the columns added since, and any other as its arrays. Node columns
    and added columns that are memory-mapped pickle as their files' paths.
    """

    def __init__(self, native: _native.Graph, *_: object, **__: object) -> None:
        """Use `from_edges`, `from_csc`, `from_scipy`, `from_typed_edges` or `load`."""
        if not isinstance(native, _native.Graph):
            raise Error("to make a graph, call Graph.from_edges, Graph.load or another of its class methods")
        plain, nodes, edges = native.schema()
        self._native = native
        self._nodes = Types("node", nodes, plain)
        self._edges = Types("edge", edges, plain)
        self._file: tuple[Path, _Stamp, dict[str, Any]] | None = None
        self._kinds: dict[str, set[Kind]] = {column: {kind} for column, kind in native.kinds()}
        # The columns that a graph from a file has been given since, by "node" or "edge", type and name.
        self._added: dict[_ColumnKey, Array] = {}

    @classmethod
    def _build(cls, nodes: list[Any], edges: list[Any], columns: "_ColumnReader") -> Self:
        graph = cls(_native.Graph(nodes, edges))
        graph._kinds = columns.kinds
        return graph

    @classmethod
    def from_edges(
        cls,
        src: Any,
        dst: Any,
        num_nodes: int | None = None,
        edge_data: Columns | None = None,
        node_data: Columns | None = None,
    ) -> Self:
        """Edge `i` runs from `src[i]` to `dst[i]`.

        `num_nodes` defaults to the length of `node_data`'s columns, or else to the largest id plus one.
        """
        columns = _ColumnReader()
        edges = (0, "", 0, (as_id_list(src, "src"), as_id_list(dst, "dst")), columns.read(edge_data, "edge_data"))
        return cls._build([_node_type("", num_nodes, columns.read(node_data, "node_data"))], [edges], columns)

    @classmethod
    def from_csc(
        cls, indptr: Any, indices: Any, edge_data: Columns | None = None, node_data: Columns | None = None
    ) -> Self:
        """The in-neighbours of `v` are `indices[indptr[v]:indptr[v + 1]]`, and an edge's number is its place there.

        Contiguous arrays of 32- or 64-bit integers are borrowed, so do not write to them while the graph lives.
        """
        csc = (as_id_list(indptr, "indptr"), as_id_list(indices, "indices"), None)
        columns = _ColumnReader()
        nodes = _node_type("", max(len(csc[0]) - 1, 0), columns.read(node_data, "node_data"))
        return cls._build([nodes], [(0, "", 0, csc, columns.read(edge_data, "edge_data"))], columns)

    @classmethod
    def from_scipy(cls, matrix: Any, node_data: Columns | None = None) -> Self:
        """Each stored entry `(u, v)` of a sparse matrix is an edge from `u` to `v`, numbered as in `matrix.tocoo()`.

        Their values become the edge column "weight".
        """
        if not hasattr(matrix, "tocoo"):
            raise Error(f"matrix must be a sparse matrix of SciPy's, not {type(matrix).__name__}")
        if len(matrix.shape) != 2 or matrix.shape[0] != matrix.shape[1]:
            raise Error(f"matrix must be square, but its shape is {matrix.shape}; for two types, use from_typed_edges")
        # A CSC matrix is not borrowed either, because SciPy sorts one in place without notice.
        entries = matrix.tocoo()
        return cls.from_edges(entries.row, entries.col, matrix.shape[0], {"weight": entries.data}, node_data)

    @classmethod
    def from_typed_edges(
        cls,
        edges: Mapping[EdgeType, Any],
        num_nodes: Mapping[str, int] | None = None,
        edge_data: Mapping[EdgeType, Columns] | None = None,
        node_data: Mapping[str, Columns] | None = None,
    ) -> Self:
        """`edges` maps (source type, name, target type) to `(src, dst)` or to a [2, edges] array.

        The nodes of each type, and the edges of each type, are numbered from 0.
        """
        edges = as_mapping(edges, "edges")
        num_nodes = as_mapping(num_nodes, "num_nodes")
        edge_data = as_mapping(edge_data, "edge_data")
        node_data = as_mapping(node_data, "node_data")
        for key in edges:
            if not (isinstance(key, tuple) and len(key) == 3 and all(isinstance(part, str) and part for part in key)):
                raise Error(f"an edge type is (source type, name, target type), not {key!r}")
        if unknown := [key for key in edge_data if key not in edges]:
            raise Error(f"edge_data has the type {unknown[0]!r}, which edges lacks")
        names = list(dict.fromkeys([*num_nodes, *(end for key in edges for end in key[::2]), *node_data]))
        if not all(isinstance(name, str) for name in names):
            raise Error(f"node types must be text, not {names}")
        reader = _ColumnReader()
        node_types = [
            _node_type(name, num_nodes.get(name), reader.read(node_data.get(name), "node_data")) for name in names
        ]
        places = {name: place for place, name in enumerate(names)}
        edge_types = []
        for key, pair in edges.items():
            columns = reader.read(edge_data.get(key), f"edge_data[{key}]")
            edge_types.append((places[key[0]], key[1], places[key[2]], _pair(pair, f"edges[{key}]"), columns))
        return cls._build(node_types, edge_types, reader)

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        ids: Ids = "auto",
        header: bool | None = None,
        ends: Sequence[str] | None = None,
    ) -> Self:
        """Reads an edge list, a Parquet or NumPy file or a folder of them, or maps a `.tcgraph` file to share it.

        The keywords resolve what is ambiguous in an edge list: whether its `ids` are the nodes' numbers, integer labels
        or text; whether its first row is a `header`; and the names of its source and target columns, the `ends`,
        which are their titles or else "column1", "column2" and so on. A warning names each column that is left out.
        """
        _, header, ends = read_arguments(ids, header, ends)
        file = Path(as_path(path)).absolute()
        stamp = _stamp(file)
        graph = cls(_native.Graph.load(as_path(path), str(ids), header, ends))
        graph._file = (file, stamp, {"ids": ids, "header": header, "ends": ends})
        for note in graph._native.notes():
            warnings.warn(note, stacklevel=2)
        return graph

    def with_columns(self, edge_data: Mapping[Any, Any] | None = None, node_data: Columns | None = None) -> Self:
        """The same graph with more columns, which replace those of the same name. On a typed graph, give them by type.

        It shares this graph's edges and indexes, and borrows the arrays, so its cost does not grow with the graph.
        New weights are checked and summed only for the lists that batches read. After changing an array in place,
        call this again: an index may keep its old values.
        """
        reader = _ColumnReader()

        def by_type(data: Any, types: Types, name: str) -> list[tuple[int, _Named]]:
            data = as_mapping(data, name)
            if types.plain or (len(types.keys) == 1 and not any(isinstance(it, Mapping) for it in data.values())):
                return [(0, reader.read(data, name))]
            return [(types.index(key), reader.read(each, f"{name}[{key!r}]")) for key, each in data.items()]

        nodes = by_type(node_data, self._nodes, "node_data")
        edges = by_type(edge_data, self._edges, "edge_data")
        graph = type(self)(self._native.with_columns(nodes, edges))
        if self._file:
            graph._file = self._file
            graph._added = self._added | _keyed("node", nodes) | _keyed("edge", edges)
        given = Counter(name for _, columns in nodes + edges for name, _ in columns)
        held = Counter(name for key in graph._nodes.keys_or_none for name in graph.node_columns(key))
        held.update(name for key in graph._edges.keys_or_none for name in graph.edge_columns(key))
        kept = {name: kinds for name, kinds in self._kinds.items() if held[name] > given[name]}
        graph._kinds = {name: kept.get(name, set()) | reader.kinds.get(name, set()) for name in kept | reader.kinds}
        return graph

    def save(self, path: PathLike, indexes: Sequence[str] = ()) -> None:
        """Replaces a `.tcgraph` file atomically.

        Processes that load it share the `indexes` that it stores, and need not build them. Each is "out",
        "weight=COLUMN", "time=COLUMN" or "edge-ids", or those of one sampler joined by commas, as in "out,time=t".
        """
        times = [(name, min(kinds)) for name, kinds in self._kinds.items() if len(kinds) == 1 and NUMBERS not in kinds]
        self._native.save(as_path(path), as_names(indexes, "indexes"), times)

    def verify(self) -> None:
        """Raises an error if any part of its `.tcgraph` file is damaged. Otherwise each is checked when first read."""
        self._native.verify()

    @property
    def node_types(self) -> list[str]:
        """Empty on a plain graph."""
        return list(self._nodes.keys)

    @property
    def edge_types(self) -> list[EdgeType]:
        """Empty on a plain graph."""
        return list(self._edges.keys)

    def num_nodes(self, node_type: str | None = None) -> int:
        """Of one type, or of all."""
        return self._nodes.count(node_type)

    def num_edges(self, edge_type: EdgeType | str | None = None) -> int:
        """Of one type, or of all."""
        return self._edges.count(edge_type)

    def node_labels(self, node_type: str | None = None) -> Array | None:
        """What each node was called in the graph's file, or `None` if that is its number."""
        return self._native.labels(self._nodes.index(node_type))

    def node_columns(self, node_type: str | None = None) -> list[str]:
        """The names of the nodes' columns."""
        return self._native.node_columns(self._nodes.index(node_type))

    def edge_columns(self, edge_type: EdgeType | str | None = None) -> list[str]:
        """The names of the edges' columns."""
        return self._native.edge_columns(self._edges.index(edge_type))

    def node_data(self, name: str, node_type: str | None = None, nodes: Any = None) -> Array:
        """A column of the nodes, verified whole, as a read-only view. Or a copy of some `nodes`' rows."""
        ids = None if nodes is None else as_id_list(nodes, "nodes")
        return self._native.node_data(self._nodes.index(node_type), _column_name(name), ids)

    def edge_data(self, name: str, edge_type: EdgeType | str | None = None, edges: Any = None) -> Array:
        """A column of the edges, read-only and in the order of their numbers. Or a copy of some `edges`' rows."""
        ids = None if edges is None else as_id_list(edges, "edges")
        return self._native.edge_data(self._edges.index(edge_type), _column_name(name), ids)

    def edges(self, edge_type: EdgeType | str | None = None) -> Array:
        """The source and the target of each edge, as a new int64 array of shape [2, edges]."""
        return self._native.edge_pairs(self._edges.index(edge_type))

    def edges_between(self, u: Any, v: Any, edge_type: EdgeType | str | None = None) -> tuple[Array, Array]:
        """All edges between the pairs, as `(pair, edge)`: `edge[i]` runs from `u[pair[i]]` to `v[pair[i]]`."""
        pair, edge = self._native.edges_between(self._edges.index(edge_type), as_id_list(u, "u"), as_id_list(v, "v"))
        return pair, edge

    def has_edges_between(self, u: Any, v: Any, edge_type: EdgeType | str | None = None) -> Any:
        """Whether an edge runs from `u` to `v`: a bool for scalars, and an array for arrays, which broadcast."""
        index = self._edges.index(edge_type)
        if isinstance(u, _SCALARS) and isinstance(v, _SCALARS):
            answer = self._native.has_edge(index, u, v)
            if answer is not None:
                return answer
        u = as_ids(u, "u")
        v = as_ids(v, "v")
        if u.shape != v.shape:
            try:
                u, v = np.broadcast_arrays(u, v)
            except ValueError:
                raise Error(f"u and v must have the same shape, not {u.shape} and {v.shape}") from None
        return _shaped(self._native.has_edges(index, u.ravel(), v.ravel()), u.shape)

    def in_degrees(self, v: Any = None, edge_type: EdgeType | str | None = None) -> Any:
        """How many edges end at `v`: an int for a scalar, and an array for an array or, by default, for all nodes."""
        return self._degrees(self._edges.index(edge_type), False, v, "v")

    def out_degrees(self, u: Any = None, edge_type: EdgeType | str | None = None) -> Any:
        """How many edges start at `u`: an int for a scalar, and an array for an array or, by default, for all nodes."""
        return self._degrees(self._edges.index(edge_type), True, u, "u")

    def _degrees(self, index: int, outward: bool, nodes: Any, name: str) -> Any:
        if isinstance(nodes, _SCALARS) and (answer := self._native.degree(index, outward, nodes)) is not None:
            return answer
        if nodes is None:
            return self._native.degrees(index, outward, None)
        nodes = as_ids(nodes, name)
        return _shaped(self._native.degrees(index, outward, nodes.ravel()), nodes.shape)

    def __reduce__(self) -> tuple[Any, ...]:
        if self._file and self._file[1] and _stamp(self._file[0]) == self._file[1]:
            added = {key: by_reference(column) for key, column in self._added.items()}
            return _reopen, (*self._file, added), {"_kinds": self._kinds}
        nodes, edges = self._native.parts()
        by_file = [(name, count, _by_reference(columns), labels) for name, count, columns, labels in nodes]
        return _rebuild, (by_file, edges), {"_kinds": self._kinds}

    def __repr__(self) -> str:
        types = f" of types {self.edge_types}" if self.edge_types else ""
        return f"<tensorcell.Graph: {self.num_nodes()} nodes, {self.num_edges()} edges{types}>"


class _ColumnReader:
    """Turns columns into numbers, and notes by name whether they were numbers, dates or durations."""

    def __init__(self) -> None:
        self.kinds: dict[str, set[Kind]] = {}

    def read(self, data: Columns | None, name: str) -> _Named:
        columns = []
        for key, value in as_mapping(data, name).items():
            values, kind = as_times(value, f"{name}[{key!r}]")
            self.kinds.setdefault(str(key), set()).add(kind)
            columns.append((str(key), values))
        return columns


def read_arguments(ids: Ids, header: Any, ends: Any) -> tuple[str, bool | None, list[str] | None]:
    """Checks the keywords that say how to read an edge list."""
    if ends is not None and len(ends := as_names(ends, "ends")) != 2:
        raise Error(f"ends must be the names of two columns, not {ends!r}")
    return str(ids), None if header is None else as_flag(header, "header"), ends


def _column_name(name: Any) -> str:
    if not isinstance(name, str):
        raise Error(f"a column's name must be text, not {type(name).__name__}")
    return name


def _node_type(name: str, count: Any, columns: _Named) -> tuple[str, int | None, _Named, None]:
    lengths = (len(column) for _, column in columns if column.ndim)
    return name, next(lengths, None) if count is None else whole(count, "num_nodes"), columns, None


def _pair(pair: Any, name: str) -> tuple[Array, Array]:
    rows = pair if isinstance(pair, tuple | list) else np.atleast_1d(as_ids(pair, name))
    if len(rows) != 2:
        raise Error(f"{name} must be (src, dst) or a [2, edges] array, but has {len(rows)} rows")
    return as_id_list(rows[0], f"{name}[0]"), as_id_list(rows[1], f"{name}[1]")


def _shaped(answers: Array, shape: tuple[int, ...]) -> Any:
    return answers.reshape(shape) if shape else answers.item()


def _stamp(file: Path) -> _Stamp:
    """The size and modification time of a regular file."""
    try:
        status = file.stat()
    except (OSError, ValueError):
        return None
    return (status.st_size, status.st_mtime_ns) if file.is_file() else None


def _keyed(kind: str, by_type: list[tuple[int, _Named]]) -> dict[_ColumnKey, Array]:
    return {(kind, index, name): column for index, columns in by_type for name, column in columns}


def _by_reference(columns: Sequence[tuple[str, Array]]) -> list[tuple[str, Any]]:
    return [(name, by_reference(column)) for name, column in columns]


def _reopen(file: Path, stamp: _Stamp, hints: dict[str, Any], added: dict[_ColumnKey, Array] | None = None) -> Graph:
    graph = Graph.load(file, **hints)
    if graph._file != (file, stamp, hints):
        raise Error(f"{str(file)!r} has changed since the graph was pickled")
    if added:
        columns = [(kind, (index, [(name, column)])) for (kind, index, name), column in added.items()]
        nodes, edges = ([column for kind, column in columns if kind == wanted] for wanted in ("node", "edge"))
        graph._native = graph._native.with_columns(nodes, edges)
        graph._added = added
    return graph


def _rebuild(nodes: list[Any], edges: list[Any]) -> Graph:
    nodes = [(*rest, None if labels is None else as_input(labels, "labels", None)) for *rest, labels in nodes]
    return Graph(_native.Graph(nodes, edges))
