"""A table of nodes, such as PPR's, as a subgraph with an edge from each node of a row to the row's seed."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .._arrays import Array
from .._batch import Batch
from .._request import Request
from .._sampler import Sampler

_FIELDS = ("batch", "seeds", "num_sampled_nodes", "edge_index", "edge", "num_sampled_edges", "columns")


def column_types(table: Batch) -> Array:
    """The node type of each of a table's columns."""
    return np.resize(table.node_types or [], table.nodes.shape[1])


class TableSampler:
    """Has the methods of a `Sampler` that the loaders call. `gatherer` has no hops, and only gathers features."""

    def __init__(self, sampler: Sampler, gatherer: Sampler, relation: str, disjoint: bool, merge_seeds: bool) -> None:
        self._sampler = sampler
        self._gatherer = gatherer
        self._relation = relation
        self._disjoint = disjoint
        self._merge_seeds = merge_seeds and not disjoint

    def sample(self, seeds: Any, **arguments: Any) -> Batch:
        request = self._nodes(self._sampler.sample(seeds, **arguments), Request(seeds))
        return _subgraph(self._gatherer.sample(request.seeds, seed=0), request.tag)

    def prefetch(self, requests: Iterable[Request]) -> Iterator[Batch]:
        tables = self._sampler.prefetch(replace(request, tag=request) for request in requests)
        batches = self._gatherer.prefetch(self._nodes(table, table.tag) for table in tables)
        return (_subgraph(batch, batch.tag) for batch in batches)

    def _nodes(self, table: Batch, request: Request) -> Request:
        """The request for the features of a table's nodes. Its tag has the other fields of the batch."""
        [(seed_type, seeds)] = request.seeds.items()
        types = column_types(table)
        fields: dict[str, dict[Any, Any]] = {name: {} for name in _FIELDS}
        nodes = {}
        present = table.nodes >= 0
        if self._merge_seeds:
            # A seed that was given twice becomes one node, which must not get two rows.
            present &= np.isin(np.arange(len(seeds)), _numbered(seeds, 0)[0])[:, None]
        for key in dict.fromkeys([seed_type, *types.tolist()]):
            cells = np.flatnonzero(present & (types == key))
            rows = cells // max(len(types), 1)
            own = seeds if key == seed_type else seeds[:0]
            ids = np.concatenate([own, table.nodes.ravel()[cells]])
            owners = np.concatenate([np.arange(len(own)), rows])
            keys = owners << 32 | ids if self._disjoint else ids
            firsts, local = _numbered(keys, 0 if self._merge_seeds else len(own))
            nodes[key] = ids[firsts]
            count = int(local[: len(own)].max(initial=-1)) + 1
            fields["batch"][key] = owners[firsts]
            fields["seeds"][key] = local[: len(own)]
            fields["num_sampled_nodes"][key] = [count, len(firsts) - count]
            if key in types:
                edge_type = (key, self._relation, seed_type)
                fields["edge_index"][edge_type] = np.stack([local[len(own) :], fields["seeds"][seed_type][rows]])
                fields["edge"][edge_type] = None
                fields["num_sampled_edges"][edge_type] = [len(cells)]
                fields["columns"][edge_type] = {name: each.ravel()[cells] for name, each in table.columns.items()}
        return Request(nodes, seed=0, tag=(fields, self._disjoint, request.tag))


def _numbered(keys: Array, kept: int) -> tuple[Array, Array]:
    """Where each distinct key first occurs, in order, and each key's index there. The first `kept` all stay apart."""
    # With its position in the low bits, a plain sort is stable, and several times as fast as `argsort`.
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)).bit_length() + bits < 64:
        order = np.sort(keys << bits | np.arange(len(keys))) & ((1 << bits) - 1)
    else:
        order = np.argsort(keys, kind="stable")
    starts = np.diff(keys[order], prepend=-1) != 0
    first = np.empty_like(order)
    first[order] = order[starts][np.cumsum(starts) - 1]
    first[:kept] = np.arange(kept)
    is_first = first == np.arange(len(keys))
    return np.flatnonzero(is_first), (np.cumsum(is_first) - 1)[first]


def _subgraph(batch: Batch, tag: tuple[dict[str, dict[Any, Any]], bool, Any]) -> Batch:
    """Adds a table's edges to the batch of its nodes."""
    fields, disjoint, batch.tag = tag
    batch.batch = {key: ids[:0] for key, ids in batch.node.items()}
    batch.num_sampled_nodes = {key: [0, 0] for key in batch.node}
    batch.num_sampled_edges = {key: [0] for key in batch.edge}
    for name, values in fields.items():
        getattr(batch, name).update(values)
    if not disjoint:
        batch.batch = None
    return batch
