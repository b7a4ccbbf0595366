"""What the loaders of nodes and of links have in common: the way from inputs to finished batches."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from .._arrays import Array
from .._batch import Batch
from .._sampler import Sampler
from ._arguments import checked_sampler
from ._epochs import EpochLoader, is_method
from ._filter import Features, filter_data, find_features
from ._sampler import TIMES_ARE_CHECKED, NeighborSampler, Setup, sample_now
from ._seeds import Seeds
from ._source import stores
from ._sparse import check_needs_no_ids
from ._subgraph import Subgraph


class _Bound(NamedTuple):
    """A sampler that gathers features, and what it was made from."""

    sampler: Sampler
    features: Features
    setup: Setup
    threads: int


class Loader(EpochLoader):
    """A loader whose `NeighborSampler` samples and gathers features on the host's threads."""

    _LINKS: ClassVar[bool]
    _passed: frozenset[str]
    """The names of the constructor's parameters that the caller gave a value."""
    _caller_filters = False
    """Whether `collate_fn` leaves `filter_fn` to its caller."""

    def __setattr__(self, name: str, value: Any) -> None:
        # `ZipLoader` assigns this, and then calls `filter_fn` itself. The constructor's argument must not have that
        # effect, since Ray Train and Accelerate call only `collate_fn`.
        if name == "filter_per_worker" and "_bound" in vars(self):
            self._caller_filters = not value
        super().__setattr__(name, value)

    @property
    def _sampler(self) -> Any:
        """The attribute in which PyG's loader keeps its `BaseSampler`."""
        raise NotImplementedError

    def _seeds(self, setup: Setup) -> Seeds:
        raise NotImplementedError

    def _sample(self, inputs: Any) -> Any:
        """Calls the sampler as PyG's loader does."""
        raise NotImplementedError

    def _label(self, out: Any, metadata: tuple[Any, ...]) -> None:
        """Adds the attributes that say where the inputs are in the subgraph."""
        raise NotImplementedError

    def _complete(self, out: Any) -> Any:
        """The batch that `transform` gets, for a subgraph that has its labels."""
        return out

    def _initialize(
        self, base: Callable[..., None], keywords: dict[str, Any], distributed: Any, inputs: list[Array]
    ) -> None:
        super()._initialize(base, keywords, distributed, inputs)
        # So Lightning passes on the sampler, with its policy and options, and nothing that could contradict it.
        self.__dict__.update(neighbor_sampler=self._sampler, num_neighbors=None)
        self._bound: _Bound | None = None
        self._seeds(self._bind().setup)

    @property
    def num_neighbors(self) -> Any:
        """The sampler's."""
        return self._sampler.num_neighbors

    @num_neighbors.setter
    def num_neighbors(self, value: Any) -> None:
        self._sampler.num_neighbors = value

    @property
    def _calls_function(self) -> bool:
        return callable(getattr(self._sampler, "policy", None))

    def _bind(self) -> _Bound:
        """The host's sampler, which is made again if an argument or one of the data's attributes has changed."""
        setup = checked_sampler(self._sampler)._prepare()
        threads = max(self._threads, 1)
        gathers = self.filter_per_worker and not self._needs_output()
        nodes = find_features(self.data, on_edges=False) if gathers else {}
        edges = find_features(self.data, on_edges=True) if gathers and setup.subgraph_type != "bidirectional" else {}
        features = nodes | edges
        old = self._bound
        if old is not None and old.setup is setup and old.threads == threads and _are_current(old.features, features):
            return old
        sampler = setup.bind(self._LINKS, threads, node_features=_rows(nodes), edge_features=_rows(edges))
        self._bound = _Bound(sampler, features, setup, threads)
        return self._bound

    def _needs_output(self) -> bool:
        """Whether the caller's code wants to see each sampler output, and may change it."""
        return self.transform_sampler_output is not None or not is_method(self.filter_fn, Loader.filter_fn)

    def _load(
        self, indices: Iterable[Any], seed: int | list[int], ahead: bool, filtered: bool = True
    ) -> tuple[Callable[..., Any], Any]:
        """Samples for these batches of positions, and the function that makes a batch, or else an output, of each."""
        filter_fn = self.filter_fn if filtered else lambda out: out
        methods = ("sample_from_nodes", "sample_from_edges")
        if not all(is_method(getattr(self._sampler, name), getattr(NeighborSampler, name)) for name in methods):
            inputs = (self.input_data[torch.from_numpy(self._positions(index))] for index in indices)
            return filter_fn, map(self._sample_checked, inputs)

        sampler, features, setup, _ = self._bind()
        seeds = self._seeds(setup)
        plain = isinstance(self.data, Data)
        needs_output = self._needs_output()
        # One draw decides the epoch, so it does not depend on how far the threads run ahead of the model's own draws.
        rng = np.random.default_rng(seed)
        requests = (seeds.request(self._positions(index), rng) for index in indices)

        def finish(batch: Batch) -> Any:
            metadata = seeds.metadata(batch)
            subgraph = Subgraph.from_batch(batch, setup.subgraph_type, plain)
            if needs_output or not filtered:
                return filter_fn(subgraph.to_output(plain, metadata))
            return self._finish(filter_data(self.data, subgraph, features, batch), metadata)

        return finish, sampler.prefetch(requests) if ahead else map(partial(sample_now, sampler), requests)

    def _sample_checked(self, inputs: Any) -> Any:
        token = TIMES_ARE_CHECKED.set(True)
        try:
            return self._sample(inputs)
        finally:
            TIMES_ARE_CHECKED.reset(token)

    def _batch(self, index: Any) -> Any:
        out = self.collate_fn(index)
        return self.filter_fn(out) if self._caller_filters else out

    def _load_one(self, positions: Array, seed: list[int]) -> tuple[Callable[..., Any], Any]:
        """Once `filter_per_worker` has been assigned `False`, `collate_fn` gives the output, for `filter_fn`."""
        return self._load([positions], seed, ahead=False, filtered=not self._caller_filters)

    def filter_fn(self, out: Any) -> Any:
        """The batch for a sampler's output. One that `collate_fn` has finished already comes back as it is."""
        if isinstance(out, Data | HeteroData):
            return out
        if self.transform_sampler_output is not None:
            out = self.transform_sampler_output(out)
        subgraph = Subgraph.from_output(out)
        for key, store in stores(self.data)[1].items():
            if key in subgraph.edge and subgraph.edge[key] is None:
                check_needs_no_ids(store, "the sampler's output")
        return self._finish(filter_data(self.data, subgraph, {}, None), out.metadata)

    def _finish(self, out: Any, metadata: tuple[Any, ...]) -> Any:
        self._label(out, metadata)
        out = self._complete(out)
        return out if self.transform is None else self.transform(out)

    def enable_cpu_affinity(self, loader_cores: Any = None) -> AbstractContextManager[None]:
        """Does nothing, since there are no worker processes to pin."""
        return nullcontext()

    def enable_multithreading(self, worker_threads: int | None = None) -> AbstractContextManager[None]:
        """Does nothing, since the workers are threads already."""
        return nullcontext()

    def __getstate__(self) -> dict[str, Any]:
        # The sampler would carry a second copy of the features.
        return vars(self) | {"_bound": None}


def _rows(features: Features) -> dict[Any, dict[str, Any]]:
    return {key: {name: feature.rows() for name, feature in named.items()} for key, named in features.items()}


def _are_current(old: Features, new: Features) -> bool:
    return old.keys() == new.keys() and all(
        old[key].keys() == named.keys() and all(old[key][name].matches(each.value) for name, each in named.items())
        for key, named in new.items()
    )
