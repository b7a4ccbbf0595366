"""The edges that would give away a link which is to be predicted."""

from typing import Any, Literal

import numpy as np

from .._arrays import Array
from .._errors import Error
from .._graph import Graph
from .._graph_types import EdgeType


def as_exclusion(value: Any) -> bool | Literal["directed"] | None:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if value is None or (isinstance(value, str) and value == "directed"):
        return None if value is None else "directed"
    raise Error(f"`exclude_links` must be True, False or 'directed', not {value!r}")


class Exclusion:
    """Finds the edges from a link's source to its target, parallel ones included, and unless `directed` those back.

    In both methods, row `i` of `targets` has the nodes that `sources[i]` is paired with.
    """

    def __init__(self, graph: Graph, edge_type: EdgeType, directed: bool, reverse: Any) -> None:
        self._graph = graph
        self._lookups = [(edge_type, False)] if edge_type in graph.edge_types else []
        if not directed:
            reverses = _reverse_types(graph.edge_types, edge_type, reverse)
            self._lookups += [(key, True) for key in reverses]
            # Among nodes of one type, these are the reverses of the edges from target to source.
            self._lookups += [(key, False) for key in reverses if key != edge_type and key[0] == key[2]]

    def _find(self, sources: Array, targets: Array) -> dict[EdgeType, tuple[Array, Array]]:
        """By edge type, the edges with the row that each belongs to."""
        width = targets.shape[1]
        ends = np.repeat(sources, width), targets.ravel()
        found: dict[EdgeType, tuple[Array, Array]] = {}
        for key, backward in self._lookups:
            pairs, edges = self._graph.edges_between(ends[backward], ends[not backward], key)
            rows, earlier = found.get(key, (pairs[:0], edges[:0]))
            found[key] = np.concatenate([rows, pairs // width]), np.concatenate([earlier, edges])
        return found

    def of_all(self, sources: Array, targets: Array) -> dict[EdgeType, Array]:
        return {key: edges for key, (_, edges) in self._find(sources, targets).items()}

    def by_row(self, sources: Array, targets: Array, copies: int) -> dict[EdgeType, Array]:
        """Each row's own edges, padded with -1. The table is repeated `copies` times, for ends that are seeds apart."""
        tables = {}
        for key, (rows, edges) in self._find(sources, targets).items():
            order = np.argsort(rows, kind="stable")
            rows = rows[order]
            places = np.arange(len(rows)) - np.searchsorted(rows, rows)
            table = np.full((len(sources), int(places.max(initial=0)) + 1), -1)
            table[rows, places] = edges[order]
            tables[key] = np.tile(table, (copies, 1))
        return tables


def _reverse_types(edge_types: list[EdgeType], edge_type: EdgeType, given: Any) -> list[EdgeType]:
    """The types in which a link may also be stored from its target to its source."""
    source, name, target = edge_type
    backward = [key for key in edge_types if key[::2] == (target, source)]
    own = [edge_type] if edge_type in backward else []
    if given is not None:
        if not isinstance(given, tuple | list) or tuple(given) not in backward:
            raise Error(f"`rev_edge_type` must be a type of edges back to the links' sources; the data has {backward}")
        return [key for key in backward if key in own or key == tuple(given)]
    others = [key for key in backward if key != edge_type]
    named = [key for key in others if key[1] in (name, f"rev_{name}", name.removeprefix("rev_"))]
    if others and not named:
        problem = f"`exclude_links` cannot tell which of {backward} has the reverses of {edge_type}"
        otherwise = "which may be the links' own type" if own else "or exclude_links='directed' if none does"
        raise Error(f"{problem}; give it as `rev_edge_type`, {otherwise}")
    return own + named
