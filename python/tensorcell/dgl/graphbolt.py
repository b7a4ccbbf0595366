"""A sampling stage for GraphBolt's pipelines. Importing this module gives them the method `sample_tensorcell`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from dgl import graphbolt as gb
from torch.utils.data import IterDataPipe, functional_datapipe

from .._arguments import as_flag, as_names, whole
from .._batch import Batch
from .._errors import Error
from .._functions import Function
from .._graph import Graph
from .._graph_types import EdgeType
from .._plugin import Offer
from .._policy import argument_names, check_options
from .._request import Request
from .._sampler import Sampler
from .._torch import Snapshot
from ._arguments import as_arrays, as_count, check_fanouts, find_policy, random_seed, try_policy, with_replace
from ._fused import Fused, edge_types
from ._layers import make_layers

__all__ = ["NeighborSampler"]

_NAMES = {"fanout": "fanouts", "weight": "prob_name"}
_MAX_THREADS = 4


@functional_datapipe("sample_tensorcell")
class NeighborSampler(gb.SubgraphSampler):
    """`dgl.graphbolt.NeighborSampler`, with its arguments and its minibatches. `deduplicate` must be true.

    Args:
        graph: A `FusedCSCSamplingGraph` on the CPU, or a `tensorcell.Graph`.
        policy: A standard sampler's name, `plugin["name"]` or a function. Further keywords are its options.
        num_layers: For a policy that gives an induced subgraph, how many layers get it. By default, `len(fanouts)`.
    """

    def __init__(
        self,
        datapipe: Any,
        graph: Any,
        fanouts: Sequence[Any] | None,
        replace: bool = False,
        prob_name: str | None = None,
        deduplicate: bool = True,
        *,
        policy: str | Offer | Function = "neighbor",
        num_layers: int | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(graph, Graph | gb.FusedCSCSamplingGraph):
            raise Error(f"`graph` must be a FusedCSCSamplingGraph or a tensorcell.Graph, not {type(graph).__name__}")
        if not as_flag(deduplicate, "deduplicate"):
            raise Error("`deduplicate` must be True: each node is in a layer once")
        if not isinstance(prob_name, str | None):
            raise Error("`prob_name` takes the name of an edge attribute")
        if "arrays" in options:
            raise Error("the stage does not take `arrays`; keep the scores in an attribute, and name it in `columns`")
        check_options(options, _NAMES)
        declared = find_policy(policy)
        check_fanouts(fanouts, declared)
        options = with_replace(declared, options, replace)
        with argument_names(_NAMES):
            try_policy(policy, fanouts, prob_name, options)
        induced = declared.kind != "neighbors" or declared.induced
        if num_layers is None:
            if fanouts is None:
                raise Error(f"sampler {declared.name} has no hops, so give `num_layers`, the depth of the model")
            num_layers = len(fanouts)
        elif not induced:
            raise Error(f"sampler {declared.name} gives a layer for each of `fanouts`; leave out `num_layers`")
        settings = {"weight": prob_name, "merge_seeds": False, **options}
        if fanouts is not None:
            settings["fanout"] = _fanout(fanouts, graph)
        if declared.kind == "neighbors":
            settings["frontier"] = "all"
        layers = whole(num_layers, "`num_layers`", 1)
        super().__init__(datapipe, _Sampling(graph, policy, settings, layers, induced))

    def sampling_stages(self, datapipe: Any, sampling: "_Sampling") -> Any:
        """The stage between GraphBolt's own, which finds the seeds' distinct nodes, and its cleanup."""
        return _Stage(datapipe, sampling)


class _Stage(IterDataPipe):
    def __init__(self, datapipe: Any, sampling: "_Sampling") -> None:
        self.datapipe = datapipe
        self.sampling = sampling

    def __iter__(self) -> Iterator[Any]:
        return self.sampling.run(iter(self.datapipe))

    def __len__(self) -> int:
        return len(self.datapipe)


class _Sampling:
    """A stage's arguments, and the sampler that has been made from them. Only the arguments are pickled."""

    def __init__(
        self, graph: Any, policy: str | Offer | Function, settings: dict[str, Any], layers: int, induced: bool
    ) -> None:
        self._graph = graph
        self._policy = policy
        self._settings = settings
        self._layers = layers
        self._induced = induced
        self._fused = None if isinstance(graph, Graph) else Fused(graph, isinstance(settings.get("fanout"), Mapping))
        weight = settings["weight"]
        self._names = [*([] if weight is None else [weight]), *as_names(settings.get("columns", ()), "columns")]
        self._snapshots: list[Snapshot] = []
        self._sampler: Sampler | None = None
        self._threads = 0
        # Forked workers then share what has been prepared.
        self._current(1)

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sampling, (self._graph, self._policy, self._settings, self._layers, self._induced)

    def _current(self, threads: int) -> Sampler:
        """The sampler, which is made again if an attribute that it reads has changed."""
        attributes = self._fused.attributes(self._names) if self._fused and self._names else []
        unchanged = threads == self._threads and all(map(Snapshot.matches, self._snapshots, attributes))
        if self._sampler is None or not unchanged:
            graph = self._fused.graph(self._names) if self._fused else self._graph
            weight = self._settings["weight"]
            if weight is not None and not any(weight in graph.edge_columns(key) for key in graph._edges.keys_or_none):
                raise Error(f"`prob_name` is {weight!r}, but the graph has no such edge attribute")
            with argument_names(_NAMES):
                self._sampler = Sampler(graph, self._policy, threads=threads, **self._settings)
            self._snapshots = [Snapshot(each) for each in attributes]
            self._threads = threads
        return self._sampler

    def run(self, minibatches: Iterator[Any]) -> Iterator[Any]:
        """Threads sample ahead, unless the training loop may change what the policy reads between two batches."""
        requests = map(self._request, minibatches)
        threads = min(torch.get_num_threads(), _MAX_THREADS)
        with argument_names(_NAMES):
            if threads == 1 or callable(self._policy) or (self._fused and self._names):
                for request in requests:
                    yield self._fill(request.tag, self._current(1).sample(request.seeds, seed=request.seed))
            else:
                for batch in self._current(threads).prefetch(requests):
                    yield self._fill(batch.tag, batch)

    def _request(self, minibatch: Any) -> Request:
        seeds = as_arrays(minibatch._seed_nodes)
        return Request(self._fused.seeds(seeds) if self._fused else seeds, random_seed(seeds), tag=minibatch)

    def _fill(self, minibatch: Any, batch: Batch) -> Any:
        if self._fused:
            batch = self._fused.restore(batch)
            dtypes = (self._graph.indices.dtype, self._graph.csc_indptr.dtype)
        else:
            dtypes = (torch.int64, torch.int64)
        minibatch.sampled_subgraphs = make_layers(batch, self._layers, self._induced, *dtypes)
        minibatch.input_nodes = minibatch.sampled_subgraphs[0].original_row_node_ids
        return minibatch


def _fanout(fanouts: Sequence[Any], graph: Any) -> list[int] | dict[EdgeType, list[int]]:
    """From the seeds outward. In GraphBolt, a single number counts a node's edges of all types together."""
    hops = [[as_count(count) for count in _numbers(layer)] for layer in fanouts][::-1]
    types = edge_types(graph)
    if all(len(hop) == 1 for hop in hops) and not (types and isinstance(graph, Graph)):
        return [hop[0] for hop in hops]
    targets = [key[2] for key in types]
    for hop in hops:
        if len(hop) not in (1, len(types)):
            raise Error(f"a layer of `fanouts` has {len(hop)} numbers, but the graph has {len(types) or 1} edge types")
        if len(hop) == 1 and hop[0] > 0 and len(set(targets)) < len(targets):
            problem = "one number for all edge types together needs a FusedCSCSamplingGraph, and one in every layer"
            raise Error(f"in `fanouts`, {problem}; give each layer a number for each of {types}")
    return {key: [hop[index % len(hop)] for hop in hops] for index, key in enumerate(types)}


def _numbers(layer: Any) -> Any:
    if isinstance(layer, Sequence):
        return layer
    return layer.reshape(-1).tolist() if hasattr(layer, "reshape") else [layer]
