"""What a sampler reads as arrays. Nodes and indices are int64, with -1 for none."""

from collections.abc import Callable
from functools import cached_property

from ._host import call_state, sampler_arrays, topology
from ._tensor import integers
from .arrays import Array, Lists, asarray
from .arrays._array import ArrayLike


def optional(array: ArrayLike) -> Array | None:
    return None if array is None else asarray(array)


def handle_of(array: Array | None) -> int:
    return 0 if array is None else array.handle


def _array_or_none(handle: int) -> Array | None:
    return Array(handle) if handle else None


def opened(which: topology.Frontier) -> object:
    """Records that a frontier was opened, and returns what identifies it until the next one is."""
    call_state()[id(which)] = token = object()
    return token


def is_open(which: topology.Frontier, token: object) -> bool:
    return call_state().get(id(which)) is token


class NeighborLists(Lists):
    """A frontier's neighbour lists. An array with an element for each *edge* has them concatenated, list by list.

    The lists leave out excluded edges, and edges later than the entry's seed. With a time column, oldest is first.
    """

    def __init__(self, which: topology.Frontier, token: object, reopen: Callable[[], object]) -> None:
        self._which = which
        self._token = token
        self._reopen = reopen
        self.lengths = Array(sampler_arrays.degrees(self._frontier()))

    def _frontier(self) -> topology.Frontier:
        if not is_open(self._which, self._token):
            self._token = self._reopen()
        return self._which

    @cached_property
    def degrees(self) -> Array:
        """The length of each list."""
        return self.lengths.copy()

    @cached_property
    def nodes(self) -> Array:
        """The node that each list belongs to."""
        return Array(sampler_arrays.nodes(self._frontier()))

    @cached_property
    def seeds(self) -> Array | None:
        """The index of the seed or group that each list is read for; `None` unless sampling is disjoint."""
        return _array_or_none(sampler_arrays.entry_seeds(self._frontier()))

    @cached_property
    def seed_times(self) -> Array:
        """The time of each list's seed."""
        return seed_times()[self.seeds]

    @cached_property
    def edge_ids(self) -> Array:
        """The id of each edge, which is its number in the caller's order."""
        return Array(sampler_arrays.edge_ids(self._frontier()))

    @cached_property
    def neighbors(self) -> Array:
        """The neighbour of each edge."""
        return Array(sampler_arrays.neighbors(self._frontier(), 0))

    def neighbors_at(self, edges: ArrayLike) -> Array:
        """Like `neighbors[edges]`, but it reads only those edges, and -1 gives -1."""
        indices = asarray(edges)
        return Array(sampler_arrays.neighbors(self._frontier(), indices.handle))

    def values(self, column: str) -> Array:
        """Each edge's value in a granted column, as int64 or float64. The weight and time columns are granted."""
        if column is None:
            raise ValueError("the column is None, as `time_column()` or `weight_column()` is if the caller named none")
        return Array(sampler_arrays.edge_values(self._frontier(), column))


def lists_of(edge_type: int, direction: topology.Direction, nodes: ArrayLike, seeds: ArrayLike) -> NeighborLists:
    # Copies, so that the lists stay the same if the sampler changes its arrays.
    nodes = asarray(nodes).copy()
    seeds = None if seeds is None else asarray(seeds, copy=True)

    def look() -> object:
        sampler_arrays.look(edge_type, direction, nodes.handle, handle_of(seeds))
        return opened(topology.Frontier.OWN)

    return NeighborLists(topology.Frontier.OWN, look(), look)


def seed_nodes() -> Array:
    """The seeds, as given. Groups, such as pairs, are rows."""
    return Array(sampler_arrays.seeds())


def seed_times() -> Array:
    """The time of each seed or group: int64 if the caller gave integers or dates, and otherwise float64."""
    if (times := _array_or_none(sampler_arrays.seed_times())) is None:
        raise ValueError("the seeds have no times, because the caller named no column as `time`")
    return times


def batch_array(name: str, default: ArrayLike = None) -> Array:
    """An array that the caller gave for this batch, in `arrays`. It is not copied."""
    if (array := _array_or_none(sampler_arrays.batch_array(name))) is not None:
        return array
    if default is None:
        raise ValueError(f"this batch has no array {name!r}; the caller can give it as arrays={{{name!r}: ...}}")
    return asarray(default)


def node_seeds(node_type: int = 0) -> Array | None:
    """The seed or group that each of the batch's nodes belongs to; `None` unless sampling is disjoint."""
    return _array_or_none(sampler_arrays.node_seeds(integers([node_type])[0]))


def node_data(column: str, node_type: int = 0) -> Array:
    """A granted column with a row for each node, such as the features. It is not copied: index it with nodes."""
    return Array(sampler_arrays.node_data(column, integers([node_type])[0]))
