"""What the loaders of nodes and of links have in common: the way from inputs to finished batches."""

import copy
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData

from .._arguments import as_mapping
from .._arrays import Array
from .._errors import Error
from .._sampler import Sampler
from ._arguments import checked_sampler
from ._backend import Backend, Features
from ._backends import backend, is_same_data
from ._epochs import EpochLoader, is_method
from ._pickling import portable
from ._sampler import TIMES_ARE_CHECKED, NeighborSampler
from ._samples import Plan, Sample, Samples
from ._seeds import Seeds
from ._setup import Setup
from ._subgraph import Subgraph
from ._tables import TableSampler


class _Bound(NamedTuple):
    """A sampler that gathers features, and what it was made from."""

    sampler: Sampler | TableSampler
    features: Features
    setup: Setup
    threads: int


class Loader(EpochLoader):
    """A loader whose `NeighborSampler` samples and gathers features on the host's threads."""

    data: Any
    _LINKS: ClassVar[bool]
    _passed: frozenset[str]
    """The names of the constructor's parameters that the caller gave a value."""
    _other_backend: Backend | None = None
    """For data that is not the sampler's."""
    _caller_filters = False
    """Whether `collate_fn` leaves `filter_fn` to its caller."""

    def __setattr__(self, name: str, value: Any) -> None:
        # `ZipLoader` assigns this, and then calls `filter_fn` itself. The constructor's argument must not have that
        # effect, since Ray Train and Accelerate call only `collate_fn`.
        if name == "filter_per_worker" and "_bound" in vars(self):
            self._caller_filters = not value
        # A graph never changes, so new weights come as a new graph.
        if name == "data" and "_bound" in vars(self) and self._backend.graph is not None:
            self._sample_from(backend(value))
        super().__setattr__(name, value)

    def _sample_from(self, new: Backend) -> None:
        """Keeps the inputs. The edges may be others, since comparing them would take a pass for each new weight."""
        old = self._backend
        if (new.plain, new.node_counts, set(new.edge_types)) != (old.plain, old.node_counts, set(old.edge_types)):
            raise Error("the new `data` has other nodes or types than the loader's inputs were for; make a new loader")
        # Other loaders may share the sampler.
        shared = self._sampler
        own = copy.copy(shared)
        own.data = new.data
        own._prepare()
        self.__dict__.update({name: own for name, value in vars(self).items() if value is shared})

    @property
    def _sampler(self) -> Any:
        """The attribute in which PyG's loader keeps its `BaseSampler`."""
        raise NotImplementedError

    def _seeds(self, setup: Setup) -> Seeds:
        raise NotImplementedError

    def _dependencies(self, setup: Setup) -> tuple[Any, ...]:
        """What else `_seeds` depends on. It is called for each batch, and prefetched ones are dropped if it differs."""
        return ()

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
        data = self.data
        super()._initialize(base, keywords, distributed, inputs)
        # PyG's constructor was given a stand-in.
        self.data = data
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
    def options(self) -> Any:
        """The policy's options. A change holds from the next batch on."""
        return self._sampler.options

    @options.setter
    def options(self, value: Any) -> None:
        self._sampler.options = dict(as_mapping(value, "`options`"))

    @property
    def arrays(self) -> Any:
        """The tensors that the policy reads with `batch_array`. While there are any, nothing is prefetched."""
        return self._sampler.arrays

    @arrays.setter
    def arrays(self, value: Any) -> None:
        self._sampler.arrays = value

    @property
    def _backend(self) -> Backend:
        sampler = checked_sampler(self._sampler)
        if is_same_data(self.data, sampler.data):
            return sampler._backend_of(self.data)
        if self._other_backend is None or self._other_backend.data is not self.data:
            self._other_backend = sampler._backend_of(self.data)
        return self._other_backend

    @property
    def _has_arrays(self) -> bool:
        return bool(self._sampler.arrays)

    def _begin_epoch(self) -> None:
        checked_sampler(self._sampler)._prepare(thorough=True)

    @property
    def _calls_function(self) -> bool:
        return callable(getattr(self._sampler, "policy", None))

    def _bind(self) -> _Bound:
        """The host's sampler, which is made again if an argument or one of the data's attributes has changed."""
        setup = checked_sampler(self._sampler)._prepare()
        threads = max(self._threads, 1)
        data = self._backend
        # The data need not be the sampler's, and may have gained attributes.
        for argument, name in setup.source.named:
            data.check_shows_column(argument, name)
        # The host knows a graph's columns by name, and only those of the graph that it samples.
        gathers = self._gathers and data.graph in (None, setup.source.graph)
        nodes = data.features(on_edges=False) if gathers else {}
        edges = data.features(on_edges=True) if gathers and setup.keeps_edge_ids else {}
        features = nodes | edges
        old = self._bound
        if old is not None and old.setup is setup and old.threads == threads and _are_current(old.features, features):
            return old
        sampler = setup.bind(
            self._LINKS, threads, node_features=data.for_host(nodes), edge_features=data.for_host(edges)
        )
        self._bound = _Bound(sampler, features, setup, threads)
        return self._bound

    @property
    def _gathers(self) -> bool:
        """Whether features may be read before the caller asks for their batch."""
        return bool(self.filter_per_worker) and not self._needs_output()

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

        needs_output = self._needs_output()

        def finish(sample: Sample) -> Any:
            plan, batch, fetched = sample
            data = self._backend
            metadata = plan.seeds.metadata(batch)
            subgraph = plan.setup.subgraph(batch, self._LINKS)
            subgraph.fetched = None if fetched is None else fetched.result()
            if needs_output or not filtered:
                return filter_fn(subgraph.to_output(data.plain, metadata))
            return self._finish(data.filter(subgraph, plan.features, batch, self.custom_cls), metadata)

        # One draw decides the epoch, so it does not depend on how far the threads run ahead of the model's own draws.
        return finish, Samples(map(self._positions, indices), np.random.default_rng(seed), self._current_plan, ahead)

    def _current_plan(self, old: Plan | None) -> Plan:
        """`old`, unless an argument or an attribute that the policy reads has changed."""
        setup = checked_sampler(self._sampler)._prepare()
        dependencies = (self._has_arrays, *self._dependencies(setup))
        if old is not None and old.setup is setup and old.dependencies == dependencies:
            return old
        sampler, features, setup, _ = self._bind()
        arrays = self._sampler._arrays if self._has_arrays else None
        # The caller's code may use the store too, so another thread does only if the caller asks for workers.
        fetches_ahead = self._backend.fetches and self.num_workers > 0 and self._gathers
        store = self._backend if fetches_ahead and setup.subgraph_type != "bidirectional" else None
        return Plan(setup, dependencies, sampler, features, self._seeds(setup), arrays, store)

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
        for key, ids in subgraph.edge.items():
            if ids is None and self._sampler._prepare().declared.kind != "table":
                self._backend.check_needs_no_ids(key, "the sampler's output")
        return self._finish(self._backend.filter(subgraph, {}, None, self.custom_cls), out.metadata)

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
        state = vars(self) | {"_bound": None, "_other_backend": None}
        if self.data is self._sampler.data:
            del state["data"]
            return state
        return state | {"data": portable(self.data)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self.__dict__.setdefault("data", self._sampler.data)

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other.__dict__.update(vars(self))
        return other


def _are_current(old: Features, new: Features) -> bool:
    return old.keys() == new.keys() and all(
        old[key].keys() == named.keys() and all(old[key][name].matches(each.value) for name, each in named.items())
        for key, named in new.items()
    )
