"""What a sampler reads, and how it answers. The graph stays in the host, and is read in bulk."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeVar, overload

from ._frontier_arrays import NeighborLists, handle_of, is_open, lists_of, opened, optional
from ._handle import Scoped
from ._host import answer, sampler_arrays, topology
from ._tensor import integers, is_array, plain
from .arrays import Array, asarray
from .arrays._array import ArrayLike

T = TypeVar("T")

NONE = 0xFFFFFFFF
"""No node, or no position. The host passes it through."""

# About how many numbers are exchanged with the host in one call.
_PAGE = 8192


class Frontier(Scoped):
    """A row of entries, each a node with its list of neighbours.

    The lists leave out excluded edges, and edges later than the entry's seed. With a time column, oldest is first.
    """

    def __init__(self, which: topology.Frontier, size: int) -> None:
        super().__init__(which)
        self._size = size

    def __len__(self) -> int:
        return self._size

    @cached_property
    def nodes(self) -> list[int]:
        """The node of each entry."""
        return topology.nodes(self.id, 0, self._size)

    @cached_property
    def seeds(self) -> list[int]:
        """The index of the seed or group that each entry belongs to. It is empty unless sampling is disjoint."""
        return topology.entry_seeds(self.id, 0, self._size)

    @cached_property
    def degrees(self) -> list[int]:
        """The length of each entry's list."""
        return topology.degrees(self.id, 0, self._size)

    def neighbors(self) -> Iterator[list[int]]:
        """Each entry's list."""
        return self._lists(topology.neighbors)

    def edge_values(self, column: str) -> Iterator[list[float]]:
        """Each entry's values in a granted edge column. The weight and time columns are granted."""
        return self._lists(partial(topology.edge_values, column))

    def edge_integers(self, column: str) -> Iterator[list[int]]:
        """Like `edge_values` for a column of integers, such as times in nanoseconds, but exact."""
        return self._lists(partial(topology.edge_integers, column))

    def neighbors_at(self, entries: Iterable[int], positions: Iterable[int]) -> list[int]:
        """The neighbour at each position, in the list of the entry beside it."""
        return topology.neighbors_at(self.id, integers(entries), integers(positions))

    def locate(self, entries: Iterable[int], fractions: Iterable[float]) -> list[int]:
        """Where each fraction falls in the summed weights of the entry beside it; `NONE` if it has no weight.

        So `random.random()` draws a position in proportion to its weight.
        """
        return topology.locate(self.id, integers(entries), list(map(float, plain(fractions))))

    def _lists(self, read: Callable[[topology.Page], list[T]]) -> Iterator[list[T]]:
        page: list[T] = []
        start = 0
        for entry, degree in enumerate(self.degrees):
            if start + degree > len(page):
                page = read(topology.Page(self.id, entry, 0, max(degree, _PAGE)))
                start = 0
            yield page[start : start + degree]
            start += degree


class Hop(Frontier):
    """One edge type's part of one hop: a frontier to pick edges for. It is valid until the loop moves on."""

    def __init__(self, hop: topology.Hop) -> None:
        super().__init__(topology.Frontier.HOP, hop.size)
        self._token = opened(topology.Frontier.HOP)
        self.index: int = hop.index
        """0 for the hop next to the seeds."""
        self.edge_type: int = hop.edge_type
        """An index into `edge_types()`."""
        self.outgoing: bool = hop.direction == topology.Direction.OUTGOING
        """Whether a node's list has the edges that start at it, and not those that end at it."""
        self.fanout: int | None = hop.fanout
        """How many neighbours the caller wants for each entry; `None` for all. It is never 0."""

    def __repr__(self) -> str:
        return f"<hop {self.index} of edge type {self.edge_type}: {len(self)} entries, fanout {self.fanout}>"

    @cached_property
    def lists(self) -> NeighborLists:
        """The frontier as arrays."""
        return NeighborLists(self.id, self._token, _hop_has_ended)

    def take(self, available: int) -> int:
        """How many to pick where this many are available: the fanout, or all if there are fewer."""
        return self.fanout if self.fanout and self.fanout < available else available

    def pick(self, positions: Iterable[Iterable[int]] | ArrayLike, **columns: ArrayLike) -> None:
        """Picks the hop's edges, by an array of one axis: of edge indices, or with a boolean for each edge.

        Each of `columns` has a number for each picked edge, and becomes a column of the batch.

        Given lists in place of the array, it picks those positions in the list of each of the next entries in turn.
        Entries that are not reached get no edge.
        """
        self._require_open()
        if is_array(positions) and positions.ndim == 1:  # type: ignore[union-attr]
            edges, *values = map(asarray, [positions, *columns.values()])
            sampler_arrays.pick(edges.handle, list(columns), [it.handle for it in values])
            return
        if isinstance(positions, Array):
            raise ValueError(f"the edges must be an array of one axis, not of shape {positions.shape}")
        self._pick_by_entry(positions)
        for name, column in columns.items():
            add_column(name, column)

    def next_frontier(self, nodes: ArrayLike, *, node_type: int | None = None, seeds: ArrayLike = None) -> None:
        """Makes the next hop expand only these nodes, which must be in the batch by now. Calls within one hop add up.

        Unless the sampler's frontier is "all", they must be nodes that this hop added. They are of the neighbours' type
        by default. `seeds` is as for `EdgeType`.
        """
        self._require_open()
        if node_type is None:
            edge_type = topology.edge_types()[self.edge_type]
            node_type = edge_type.target if self.outgoing else edge_type.source
        nodes, seeds = asarray(nodes), optional(seeds)
        sampler_arrays.next_frontier(integers([node_type])[0], nodes.handle, handle_of(seeds))

    def _require_open(self) -> None:
        if not is_open(self.id, self._token):
            _hop_has_ended()

    def _pick_by_entry(self, positions: Iterable[Iterable[int]]) -> None:
        counts: list[int] = []
        flat: list[int] = []
        for chosen in plain(positions):
            before = len(flat)
            try:
                flat += plain(chosen)
            except TypeError:
                if not hasattr(chosen, "__index__"):
                    raise
                raise TypeError("`pick` takes an array, or a list for each entry, not one list of numbers") from None
            counts.append(len(flat) - before)
            if before > _PAGE:
                answer.pick(counts, integers(flat))
                counts = []
                flat = []
        answer.pick(counts, integers(flat))


def _hop_has_ended() -> object:
    raise RuntimeError("this hop has ended: a hop is valid only until the loop moves on")


class _Hops(Scoped):
    def __getattr__(self, name: str) -> object:
        raise AttributeError(f"the hops have no `{name}`; loop over them, as in `for hop in hops:`")

    def __iter__(self) -> Iterator[Hop]:
        return self

    def __next__(self) -> Hop:
        self.require_live()
        if (hop := topology.next_hop()) is None:
            raise StopIteration
        return Hop(hop)


def hops() -> Iterator[Hop]:
    return _Hops(None)


@dataclass(frozen=True)
class EdgeType:
    """A kind of edge. A plain graph has one, between nodes of type 0.

    `seeds` gives the index of the seed that each node is read for, and is needed only if sampling is disjoint: with a
    time column, with groups of seeds, or on request.
    """

    index: int
    source: int
    target: int
    edges: int

    def look(self, nodes: Iterable[int], *, outgoing: bool = False, seeds: Iterable[int] = ()) -> Frontier:
        """Opens a frontier of these nodes, in place of the one opened before."""
        degrees = topology.look(self.index, _direction(outgoing), integers(nodes), integers(seeds))
        opened(topology.Frontier.OWN)
        frontier = Frontier(topology.Frontier.OWN, len(degrees))
        frontier.degrees = degrees
        return frontier

    def step(
        self, nodes: Iterable[int], fractions: Iterable[float], *, outgoing: bool = False, seeds: Iterable[int] = ()
    ) -> list[int]:
        """The neighbour of each node on which its fraction, at least 0 and below 1, falls.

        That is in its list, or in its summed weights if the caller gave any, so `random.random()` gives a step of a
        random walk. A dead end gives `NONE`.
        """
        checked = list(map(float, plain(fractions)))
        if not all(0 <= fraction < 1 for fraction in checked):
            raise ValueError("a fraction is not from 0 to below 1")
        draws = [int(fraction * 2**64) for fraction in checked]
        return topology.step(self.index, _direction(outgoing), integers(nodes), integers(seeds), draws)

    def lists(self, nodes: ArrayLike, *, outgoing: bool = False, seeds: ArrayLike = None) -> NeighborLists:
        """The neighbour lists of any nodes, as arrays. The node -1 has an empty one."""
        return lists_of(self.index, _direction(outgoing), nodes, seeds)

    @overload
    def has_edges(self, sources: Array, targets: ArrayLike, seeds: ArrayLike = None) -> Array: ...
    @overload
    def has_edges(self, sources: Iterable[int], targets: Iterable[int], seeds: Iterable[int] = ()) -> list[bool]: ...
    def has_edges(self, sources: ArrayLike, targets: ArrayLike, seeds: ArrayLike = None) -> Array | list[bool]:
        """Whether an edge runs from each source to the target beside it. Arrays give an array."""
        if not (is_array(sources) or is_array(targets)):
            return topology.has_edges(self.index, integers(sources), integers(targets), integers(plain(seeds) or ()))
        sources, targets, seeds = asarray(sources), asarray(targets), optional(seeds)
        return Array(sampler_arrays.has_edges(self.index, sources.handle, targets.handle, handle_of(seeds)))

    @overload
    def endpoints(self, edges: Array) -> tuple[Array, Array]: ...
    @overload
    def endpoints(self, edges: Iterable[int]) -> tuple[list[int], list[int]]: ...
    def endpoints(self, edges: ArrayLike) -> tuple[ArrayLike, ArrayLike]:
        """The sources and the targets of the edges with these numbers. An array gives arrays.

        An excluded edge has `NONE` at both ends, or -1 in arrays.
        """
        if not is_array(edges):
            return topology.endpoints(self.index, integers(edges, "Q"))
        edges = asarray(edges)
        sources, targets = sampler_arrays.endpoints(self.index, edges.handle)
        return Array(sources), Array(targets)

    def sources(self, edges: Iterable[int]) -> list[int]:
        """Like `endpoints` for the sources alone."""
        return topology.sources(self.index, integers(edges, "Q"))

    def fanouts(self) -> list[int | None]:
        """The caller's fanout for this type at each hop, with `None` for all."""
        return [None if fanout == NONE else fanout for fanout in topology.fanouts(self.index)]

    def induce_at(self, counts: Iterable[int], positions: Iterable[int]) -> None:
        """Limits the subgraph's edges of this type to `counts[i]` of `positions` in the lists of its next nodes.

        Those are the incoming lists. An edge whose source is not in the subgraph is left out. Afterwards no node can be
        added.
        """
        answer.induce_at(self.index, integers(counts), integers(positions))

    def induce(self) -> tuple[Array, Array]:
        """For a subgraph sampler: the ends of the edges among its nodes, as indices into them, in order of target.

        Afterwards no node can be added, and `add_column` adds to these edges.
        """
        sources, targets = sampler_arrays.induce(self.index)
        return Array(sources), Array(targets)


def _direction(outgoing: bool) -> topology.Direction:
    return topology.Direction.OUTGOING if outgoing else topology.Direction.INCOMING


def edge_types() -> list[EdgeType]:
    """The edge types that the caller chose; by default all."""
    return [EdgeType(index, it.source, it.target, it.edges) for index, it in enumerate(topology.edge_types())]


def node_count(node_type: int = 0) -> int:
    """How many nodes a type has."""
    return topology.node_count(node_type)


def group_size() -> int:
    """How many nodes each group of seeds has; 1 if they are single."""
    return topology.group_size()


def granted_columns() -> list[str]:
    """The names that the caller listed in `columns`."""
    return topology.granted_columns()


def nodes_with(column: str, values: ArrayLike, node_type: int = 0) -> Array:
    """For each value in turn, the nodes that have it in a granted column of integers, in ascending order."""
    values = asarray(values)
    return Array(sampler_arrays.nodes_with(column, integers([node_type])[0], values.handle))


def weight_column() -> str | None:
    """The name of the edge column that the caller gave as weights. They are finite and not negative."""
    return topology.weight_column()


def time_column() -> str | None:
    """The name of the edge or node column that the caller gave as times."""
    return topology.time_column()


def node_values(column: str, nodes: Iterable[int], node_type: int = 0) -> list[float]:
    """The values of a granted node column; NaN for `NONE`."""
    return topology.node_values(column, node_type, integers(nodes))


def node_integers(column: str, nodes: Iterable[int], node_type: int = 0) -> list[int]:
    """Like `node_values` for a column of integers, but exact; -2**63 for `NONE`."""
    return topology.node_integers(column, node_type, integers(nodes))


def holds_integers(column: str) -> bool:
    """Whether a granted column holds integers, in every type of nodes or edges that has it."""
    return topology.holds_integers(column)


def add_rows(width: int, rows: Iterable[Iterable[int]] | ArrayLike, node_types: Sequence[int] = (0,)) -> None:
    """Answers for a table sampler, with a row for each seed. The columns take `node_types` in turn.

    An array is cut into rows of this width, and has -1 for no node.
    """
    if not is_array(rows):
        answer.table(width, integers(node_types), integers(node for row in rows for node in plain(row)))
        return
    table = asarray(rows)
    if table.ndim > 1 and table.shape[1:] != (width,):
        raise ValueError(f"rows of width {width} cannot have the shape {table.shape}")
    table = table.reshape(-1, width) if table.ndim < 2 else table
    sampler_arrays.table(integers(node_types), table.handle)


@overload
def add_nodes(nodes: Array, node_type: int = 0, seeds: ArrayLike = None) -> Array: ...
@overload
def add_nodes(nodes: Iterable[int], node_type: int = 0, seeds: Iterable[int] = ()) -> list[int]: ...
def add_nodes(nodes: ArrayLike, node_type: int = 0, seeds: ArrayLike = None) -> Array | list[int]:
    """Answers for a subgraph sampler. Returns all nodes of that type that the subgraph has now, seeds first."""
    if not is_array(nodes):
        return answer.add_nodes(node_type, integers(nodes), integers(plain(seeds) or ()))
    nodes, seeds = asarray(nodes), optional(seeds)
    return Array(sampler_arrays.add_nodes(node_type, nodes.handle, handle_of(seeds)))


def add_column(name: str, values: Iterable[float] | ArrayLike, node_type: int | None = None) -> None:
    """Adds a value for each edge or node of the table; or, with `node_type`, for each node of the subgraph."""
    if is_array(values):
        array = asarray(values)
        if node_type is None:
            sampler_arrays.column(name, array.handle)
        else:
            sampler_arrays.node_column(name, node_type, array.handle)
    elif node_type is None:
        answer.column(name, list(map(float, values)))
    else:
        answer.node_column(name, node_type, list(map(float, values)))
