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
        """The index of the seed that each list is read for; `None` without a time column or disjoint sampling."""
        handle = sampler_arrays.entry_seeds(self._frontier())
        return Array(handle) if handle else None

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
    """The seeds, as given."""
    return Array(sampler_arrays.seeds())


def node_data(column: str, node_type: int = 0) -> Array:
    """A granted column with a row for each node, such as the features. It is not copied: index it with nodes."""
    return Array(sampler_arrays.node_data(column, integers([node_type])[0]))
