"""A sampler in Ray's object store, whose arrays all workers of a machine borrow."""

import contextlib
from typing import Any

import numpy as np
import ray

from .. import _native
from .._errors import Error
from .._graph import Graph
from .._sampler import Sampler
from .._times import NUMBERS

_PROBES = 64


def put(sampler: Sampler, *, excludes: bool = False) -> Any:
    """Stores a sampler with its graph, indexes, features and plugin, and returns the `ray.ObjectRef`.

    The stages take it in place of the sampler, so that several epochs share one copy. `ray.get` gives a sampler that
    borrows the store's memory, and so needs no file. Its graph has no `node_labels`. With `excludes`, it also holds the
    index that excluding edges takes, which each worker would otherwise build.
    """
    if not isinstance(sampler, Sampler):
        raise Error(f"sampler must be a tensorcell.Sampler, not {type(sampler).__name__}")
    # Weights that are yet to be verified would be summed list by list, and give no index.
    sampler.graph.verify()
    _build_indexes(sampler, excludes)
    native = sampler.graph._native
    nodes, edges = native.parts()
    graph = _Call(_borrow_graph, [(*rest, None) for *rest, _ in nodes], edges, native.indexes())
    state = sampler.__getstate__()
    features = {name: state[name].pickled_whole() for name in ("_node_features", "_edge_features")}
    return ray.put(_Call(_unpickle_sampler, state | features | {"graph": graph}))


def store_sampler(sampler: Any, exclude: Any) -> Any:
    return sampler if isinstance(sampler, ray.ObjectRef) else put(sampler, excludes=exclude is not None)


def fetch_sampler(sampler: Any, threads: int | None = None) -> Sampler:
    """The sampler itself, from it or its reference. Only a worker, whose copy is its own, sets the `threads`."""
    sampler = ray.get(sampler) if isinstance(sampler, ray.ObjectRef) else sampler
    if not isinstance(sampler, Sampler):
        raise Error(f"sampler must be a tensorcell.Sampler, or come from `put`, not {type(sampler).__name__}")
    if threads is not None:
        sampler._bind(sampler._sampler, sampler._settings | {"threads": threads})
    return sampler


class _Call:
    """Unpickles as the result of a call."""

    def __init__(self, function: Any, *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


def _borrow_graph(nodes: list[Any], edges: list[Any], indexes: list[Any]) -> Graph:
    native = _native.Graph(nodes, edges)
    native.adopt(indexes)
    return Graph(native)


def _unpickle_sampler(state: dict[str, Any]) -> Sampler:
    sampler = Sampler.__new__(Sampler)
    sampler.__setstate__(state)
    return sampler


def _build_indexes(sampler: Sampler, excludes: bool) -> None:
    """Only a plugin knows which indexes it reads, so it draws a small batch from each type of node.

    The seeds include the highest-degree nodes, since a sampler may scan short lists and use an index for long ones.
    """
    graph = sampler.graph
    only = sampler._native.seed_type
    exclude = {key: [0] for key in graph._edges.keys_or_none if excludes and graph.num_edges(key)}
    for index, key in enumerate(graph._nodes.keys_or_none):
        if only not in (None, index) or not (count := graph.num_nodes(key)):
            continue
        into = [of for of in graph._edges.keys_or_none if of is None or of[2] == key]
        busiest = np.array([graph.in_degrees(None, of).argmax() for of in into], np.int64)
        seeds = np.union1d(np.linspace(0, count - 1, _PROBES, dtype=np.int64), busiest)
        latest = np.full(len(seeds), 2**63 - 1)
        if sampler._time_kind != NUMBERS:
            latest = latest.view(f"{sampler._time_kind}[ns]")
        times = None if sampler._settings["time"] is None else {key: latest}
        # These may be seeds that the sampler cannot serve, and that the caller would never give it.
        with contextlib.suppress(Error):
            sampler.sample({key: seeds}, seed=0, seed_time=times, exclude=exclude)
