"""The batches that a sampler returns."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from ._errors import Error
from ._values import Ragged


@dataclass(slots=True, eq=False, repr=False)
class Batch:
    """A sampled subgraph, or a table of nodes.

    Ids are int64. Arrays are writable and belong to the caller: no later batch overwrites them.

    On a typed graph each field of a subgraph is a dict, keyed by node type or by edge type. So a feature is
    `batch.node_features["x"]` on a plain graph, and `batch.node_features["paper"]["x"]` on a typed one.
    Fields that a sampler does not give are `None`.
    """

    node: Any = None
    """The graph's id of each node, in hop order, seeds first. A node's index here is its local id."""
    edge: Any = None
    """The caller's number of each edge, in hop order."""
    edge_index: Any = None
    """`row` and `col` as one contiguous [2, edges] array, which shares their memory."""
    row: Any = None
    """The local id of each edge's source, whatever the direction of sampling."""
    col: Any = None
    """The local id of each edge's target."""
    seeds: Any = None
    """The local id of each seed. For groups it has a row for each."""
    batch: Any = None
    """In a disjoint batch: the index of the seed or group that each node belongs to."""
    num_sampled_nodes: Any = None
    """A list: the number of seed nodes, then of the nodes that each hop added. If sorted by seed, of each seed's."""
    num_sampled_edges: Any = None
    """A list: the number of edges that each hop added. If sorted by seed, of each seed's."""
    nodes: Any = None
    """The result of a table sampler, such as "walk": one array with a row for each seed, and -1 for no node."""
    columns: dict[Any, Any] = field(default_factory=dict)
    """The sampler's float32 columns by name, with a value for each edge or for each element of `nodes`."""
    node_columns: dict[Any, Any] = field(default_factory=dict)
    """The sampler's float32 columns by name, with a value for each node."""
    node_features: dict[Any, Any] = field(default_factory=dict)
    """The rows of the sampler's `node_features` at `node`, by name."""
    edge_features: dict[Any, Any] = field(default_factory=dict)
    """The rows of the sampler's `edge_features` at `edge`, by name."""
    positions: Any = None
    """From `Sampler.batches`: the positions of this batch's seeds among those that were given."""
    tag: Any = None
    """From `Sampler.prefetch`: the request's tag."""
    log: list[str] = field(default_factory=list, repr=False)
    """The lines that the sampler logged, or printed in the sandbox."""
    node_types: list[str] | None = None
    """For a table on a typed graph: the types of its columns, which repeat across its width."""
    _outward: bool = field(default=False, repr=False)
    _by_seed: bool = field(default=False, repr=False)

    def __repr__(self) -> str:
        """The fields that it has, with the type and shape of each array."""
        values = {each.name: getattr(self, each.name) for each in fields(self) if each.repr}
        held = {name: it for name, it in values.items() if it is not None and not (isinstance(it, dict) and not it)}
        return f"Batch({', '.join(f'{name}={_outline(value)}' for name, value in held.items())})"

    def neighbors(self, edge_type: tuple[str, str, str] | None = None) -> Ragged:
        """For each seed, the local ids of the neighbours that the first hop sampled, in the order of the edges.

        A typed graph needs an `edge_type`, and the seeds are those at the end from which it is followed.
        """
        if self.row is None or self._by_seed or not len(self.num_sampled_edges):
            raise Error("this batch has no hops, and so no neighbours")
        row = self.row
        col = self.col
        hops = self.num_sampled_edges
        seeds = self.seeds
        if isinstance(row, dict):
            if edge_type is None or edge_type not in row:
                raise Error(f"edge_type must be one of {list(row)}, not {edge_type!r}")
            row = row[edge_type]
            col = col[edge_type]
            hops = hops[edge_type]
            seeds = seeds.get(edge_type[0 if self._outward else 2], row[:0])
        seeds = seeds.ravel()
        owners, others = (ends[: hops[0]] for ends in ((row, col) if self._outward else (col, row)))
        # A seed that was given twice may have one local id.
        counts = np.bincount(owners, minlength=seeds.max(initial=-1) + 1)
        lengths = counts[seeds]
        starts = (np.cumsum(counts) - counts)[seeds]
        places = np.arange(lengths.sum()) + np.repeat(starts - (np.cumsum(lengths) - lengths), lengths)
        return Ragged.from_lengths(others[np.argsort(owners, kind="stable")[places]], lengths)


def _outline(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key!r}: {_outline(each)}" for key, each in value.items()) + "}"
    return f"{value.dtype}{list(value.shape)}" if isinstance(value, np.ndarray) else repr(value)
