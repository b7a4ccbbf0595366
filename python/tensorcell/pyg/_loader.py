"""What the loaders of nodes and of links have in common: their arguments, and the course of an epoch."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch
from torch_geometric.data import Data
from torch_geometric.sampler import NumNeighbors

from .._arguments import as_names, whole
from .._arrays import Array, as_id_list
from .._batch import Batch, Request
from .._errors import Error
from .._plugin import Offer
from .._ranks import Ranks, Share
from .._sampler import Sampler
from .._torch import check_options, draw_seed, numbers
from ._source import build_graph
from ._subgraph import Features, find_features, make_subgraph

# Each thread holds a batch with its features, so a large machine does not get one for each core.
_DEFAULT_THREADS = 4
# These concern worker processes or PyG's own samplers. Their defaults pass.
_UNSUPPORTED = {
    "collate_fn": None,
    "custom_cls": None,
    "in_order": True,
    "multiprocessing_context": None,
    "neighbor_sampler": None,
    "pin_memory_device": "",
    "prefetch_factor": None,
    "timeout": 0,
    "transform_sampler_output": None,
    "worker_init_fn": None,
}
_FOR_DATA_LOADER = ("batch_size", "shuffle", "batch_sampler", "drop_last", "generator", "pin_memory")


class Loader(torch.utils.data.DataLoader):
    """PyTorch cuts the inputs into batches, and the host's threads sample them and gather their features."""

    def __init__(
        self,
        data: Any,
        inputs: list[Array],
        *,
        num_neighbors: Any,
        replace: bool,
        subgraph_type: Any,
        directed: bool,
        disjoint: bool,
        temporal_strategy: str,
        time_attr: str | None,
        weight_attr: str | None,
        transform: Callable[[Any], Any] | None,
        filter_per_worker: bool | None,
        merge_seeds: bool,
        keywords: dict[str, Any],
    ) -> None:
        options = {k: v for k, v in keywords.items() if k not in _UNSUPPORTED or v != _UNSUPPORTED[k]}
        check_options(options, _UNSUPPORTED)
        order = {name: options.pop(name) for name in _FOR_DATA_LOADER if name in options}
        self._policy = options.pop("sampler", None)
        if not isinstance(self._policy, str | Offer):
            order["sampler"], self._policy = self._policy, "neighbor"
        threads = options.pop("num_workers", None)
        self._threads = (
            min(torch.get_num_threads(), _DEFAULT_THREADS) if threads is None else whole(threads, "num_workers")
        )
        # The graph and the buffers always outlast an epoch.
        options.pop("persistent_workers", None)
        group = options.pop("distributed", None)
        try:
            super().__init__(range(len(inputs[0])), **order)
        except ValueError as error:
            raise Error(str(error)) from None
        if self.batch_sampler is None:
            raise Error("`batch_size` cannot be None")
        self.num_workers, self._share = self._threads, None
        if group not in (None, False):
            if order.get("sampler") is not None or order.get("batch_sampler") is not None:
                raise Error("`distributed` deals the inputs out itself, so it takes no `sampler` of indices or batches")
            shuffle, drop_last = bool(order.get("shuffle")), bool(self.drop_last)
            self._share = Share(Ranks.of_group(group), inputs, self.batch_size, shuffle, drop_last)

        self._subgraph_type = getattr(subgraph_type, "value", subgraph_type) if directed else "induced"
        if self._subgraph_type not in ("directional", "bidirectional", "induced"):
            raise Error(f"`subgraph_type` must be 'directional', 'bidirectional' or 'induced', not {subgraph_type!r}")
        if temporal_strategy not in ("uniform", "last"):
            raise Error(f"`temporal_strategy` must be 'uniform' or 'last', not {temporal_strategy!r}")
        if temporal_strategy == "last":
            if time_attr is None:
                raise Error("`temporal_strategy` 'last' needs a `time_attr`")
            options["strategy"] = "last"
        if replace:
            options["replace"] = True
        if self._subgraph_type == "induced":
            options["induced"] = True
        if num_neighbors is not None:
            # All hops end up in one graph, where a node that is expanded twice would have some edges twice.
            options |= {"fanout": _fanout(data, num_neighbors), "frontier": "new"}

        self.data, self.transform, self._gathers = data, transform, filter_per_worker is not False
        self._graph = build_graph(data, weight_attr, time_attr, as_names(options.get("columns", ()), "columns"))
        self._settings: dict[str, Any] = options | {"weight": weight_attr, "time": time_attr, "disjoint": disjoint}
        self._settings |= {"merge_seeds": merge_seeds, "threads": max(self._threads, 1)}
        self._bound: tuple[Sampler, Features] | None = None
        self._bind()

    def _request(self, index: Array, rng: np.random.Generator) -> Request:
        """What to sample for these inputs."""
        raise NotImplementedError

    def _label(self, out: Any, batch: Batch) -> None:
        """Adds the attributes that say where the inputs are in the subgraph."""
        raise NotImplementedError

    def _bind(self) -> tuple[Sampler, Features]:
        """The sampler, which is made again if the data's attributes have changed."""
        nodes = find_features(self.data, on_edges=False) if self._gathers else {}
        edges = find_features(self.data, True) if self._gathers and self._subgraph_type != "bidirectional" else {}
        features = nodes | edges
        if self._bound is None or not _are_current(self._bound[1], features):
            node_rows, edge_rows = (
                {key: {name: feature.rows() for name, feature in named.items()} for key, named in side.items()}
                for side in (nodes, edges)
            )
            sampler = Sampler(
                self._graph, self._policy, node_features=node_rows, edge_features=edge_rows, **self._settings
            )
            self._bound = sampler, features
        return self._bound

    def _load(self, indices: Iterable[Any], seed: int | list[int], ahead: bool) -> Iterator[Any]:
        # One draw decides the epoch, so it does not depend on how far the threads run ahead of the model's own draws.
        (sampler, features), rng = self._bind(), np.random.default_rng(seed)
        requests = (self._request(self._positions(index), rng) for index in indices)

        def sample(request: Request) -> Batch:
            batch = sampler.sample(request.seeds, seed=request.seed, seed_time=request.seed_time)
            batch.tag = request.tag
            return batch

        def finish(batch: Batch) -> Any:
            out = make_subgraph(self.data, batch, features, self._subgraph_type)
            self._label(out, batch)
            out = out if self.transform is None else self.transform(out)
            return torch.utils.data._utils.pin_memory.pin_memory(out) if pin else out

        pin = self.pin_memory and torch.cuda.is_available()
        return map(finish, sampler.prefetch(requests) if ahead else map(sample, requests))

    def _positions(self, index: Any) -> Array:
        positions = as_id_list(numbers(index), "a batch's indices").astype(np.int64)
        if len(positions) and not -len(self.dataset) <= positions.min() <= positions.max() < len(self.dataset):
            raise Error(f"a batch's indices must be below {len(self.dataset)}, the number of inputs")
        return positions

    def __iter__(self) -> Iterator[Any]:
        share, seed, ahead = self._share, draw_seed(self.generator), self._threads > 0
        if share is None:
            return self._load(self.batch_sampler, seed, ahead)
        order = share.order(seed := share.begin(seed))
        # NumPy ignores a last word of 0, which would give one rank the stream of the shuffle.
        return self._load((order[share.span(step)] for step in range(len(share))), [seed, share.ranks.rank + 1], ahead)

    def __len__(self) -> int:
        return len(self.batch_sampler if self._share is None else self._share)

    def __call__(self, index: Any) -> Any:
        """The batch for the inputs at these positions."""
        return next(self._load([index], draw_seed(self.generator), ahead=False))

    def __getstate__(self) -> dict[str, Any]:
        # The sampler would carry a second copy of the features.
        return vars(self) | {"_bound": None}

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


def beside(values: Any, name: str, inputs: int) -> Any:
    """An optional argument that has a value for each input, as a tensor."""
    values = None if values is None else torch.as_tensor(values).cpu()
    if values is not None and values.shape[:1] != (inputs,):
        raise Error(f"`{name}` has shape {list(values.shape)}, but there are {inputs} inputs")
    return values


def checked_ids(ids: Any, name: str, count: int) -> Array:
    """A copy, checked now and not in the middle of an epoch."""
    array = as_id_list(numbers(ids), name).astype(np.int64)
    if (wrong := np.flatnonzero((array < 0) | (array >= count))).size:
        raise Error(f"`{name}` has the id {array[wrong[0]]}, which is out of range; there are {count} nodes")
    return array


def _fanout(data: Any, num_neighbors: Any) -> Any:
    try:
        counts = num_neighbors if isinstance(num_neighbors, NumNeighbors) else NumNeighbors(num_neighbors)
        if isinstance(data, Data) or not isinstance(counts.values, dict):
            return counts.values
        # It keeps its first answer, whatever the graph.
        return NumNeighbors(counts.values, counts.default).get_values(data.edge_types)
    except ValueError as error:
        raise Error(f"`num_neighbors`: {error}") from None


def _are_current(old: Features, new: Features) -> bool:
    return old.keys() == new.keys() and all(
        old[key].keys() == named.keys() and all(old[key][name].matches(each.value) for name, each in named.items())
        for key, named in new.items()
    )
