"""What the loaders of nodes and of links have in common: their arguments, and the loop over an epoch."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial, wraps
from typing import Any, ClassVar, NamedTuple, TypeVar, cast

import numpy as np
import torch
from torch_geometric.data import Data, HeteroData
from torch_geometric.sampler import BaseSampler

from .._arguments import whole
from .._arrays import Array, as_id_list
from .._batch import Batch
from .._errors import Error
from .._native import default_threads
from .._plugin import Offer, Plugin
from .._ranks import Ranks, Shard
from .._sampler import Sampler
from .._times import as_seed_times
from .._torch import draw_seed, numbers
from ._filter import Features, filter_data, find_features
from ._sampler import TIMES_ARE_CHECKED, NeighborSampler, Setup, batch_seed, sample_now
from ._seeds import Seeds
from ._source import have_same_graph, stores
from ._sparse import check_needs_no_ids
from ._subgraph import Subgraph

# Each thread holds a batch with its features, so a large machine does not get one for each core.
_DEFAULT_THREADS = 4
# Read now, since Lightning wraps the constructor while it calls a module's hooks.
_DATA_LOADER_KEYWORDS = {*inspect.signature(torch.utils.data.DataLoader.__init__).parameters, "custom_cls"} - {"self"}
# PyTorch refuses these where there are no workers.
_WORKER_KEYWORDS = ("multiprocessing_context", "persistent_workers", "prefetch_factor")
_Constructor = TypeVar("_Constructor", bound=Callable[..., None])


class _Bound(NamedTuple):
    """A sampler that gathers features, and what it was made from."""

    sampler: Sampler
    features: Features
    setup: Setup
    threads: int


class _Epoch(map):  # type: ignore[type-arg]
    """An iterator with a length, as PyTorch's are."""

    length: Callable[[], int]

    def __len__(self) -> int:
        return self.length()


class Loader(torch.utils.data.DataLoader):
    """PyTorch splits the inputs into batches, and the host's threads sample them and gather their features.

    Frameworks rebuild a loader in two ways. Ray Train and Accelerate give `dataset` and `collate_fn` to a loader
    of their own. Lightning calls the constructor with those instance attributes that are named like its parameters.
    """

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

    def _initialize(
        self, base: Callable[..., None], keywords: dict[str, Any], distributed: Any, inputs: list[Array]
    ) -> None:
        """Calls `base`, the constructor of PyG's loader, with the keywords that are PyTorch's."""
        keywords = {name: value for name, value in keywords.items() if name in _DATA_LOADER_KEYWORDS}
        collate = keywords.pop("collate_fn", None)
        # Lightning passes those of the loader that it rebuilds.
        if collate is not None and not isinstance(getattr(collate, "__self__", None), Loader):
            raise Error("`collate_fn` is the loader's own; to change each batch, give a `transform`")
        if not isinstance(keywords.pop("dataset", None), range | None):
            raise Error("`dataset` is the loader's own; leave it out")
        workers = keywords.pop("num_workers", None)
        # Unless the caller asks for workers, a framework that reads `num_workers` must start no processes.
        self._default_threads = (
            min(torch.get_num_threads(), default_threads(), _DEFAULT_THREADS) if workers is None else 0
        )
        workers = 0 if workers is None else whole(workers, "num_workers", 0, 1024)
        keywords = {name: value for name, value in keywords.items() if workers or name not in _WORKER_KEYWORDS}
        try:
            base(num_workers=workers, **keywords)
        except (TypeError, ValueError) as error:
            raise Error(str(error)) from None
        if self.batch_sampler is None:
            raise Error("`batch_size` cannot be None")

        self.distributed = distributed
        self._shard = None
        if distributed not in (None, False):
            if keywords.get("sampler") is not None or keywords.get("batch_sampler") is not None:
                raise Error("`distributed` shards the inputs itself, so it takes no `sampler` of indices or batches")
            shuffle = bool(keywords.get("shuffle"))
            drop_last = bool(self.drop_last)
            self._shard = Shard(Ranks.of_group(distributed), inputs, self.batch_size, shuffle, drop_last)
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
    def _threads(self) -> int:
        # A function may read the model, so it must not run beside a training step unless the caller asks for that.
        is_function = callable(getattr(self._sampler, "policy", None))
        return int(self.num_workers or (0 if is_function else self._default_threads))

    def _bind(self) -> _Bound:
        """The host's sampler, which is made again if an argument or one of the data's attributes has changed."""
        setup = _checked_sampler(self._sampler)._prepare()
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
        return self.transform_sampler_output is not None or not _is_method(self.filter_fn, Loader.filter_fn)

    def _load(
        self, indices: Iterable[Any], seed: int | list[int], ahead: bool, filtered: bool = True
    ) -> tuple[Callable[..., Any], Any]:
        """Samples for these batches of positions, and the function that makes a batch, or else an output, of each."""
        filter_fn = self.filter_fn if filtered else lambda out: out
        methods = ("sample_from_nodes", "sample_from_edges")
        if not all(_is_method(getattr(self._sampler, name), getattr(NeighborSampler, name)) for name in methods):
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
            out = filter_data(self.data, subgraph, features, batch)
            self._label(out, metadata)
            return out if self.transform is None else self.transform(out)

        return finish, sampler.prefetch(requests) if ahead else map(partial(sample_now, sampler), requests)

    def _sample_checked(self, inputs: Any) -> Any:
        token = TIMES_ARE_CHECKED.set(True)
        try:
            return self._sample(inputs)
        finally:
            TIMES_ARE_CHECKED.reset(token)

    def _positions(self, index: Any) -> Array:
        positions = as_id_list(numbers(index), "a batch's indices").astype(np.int64)
        if len(positions) and not -len(self.dataset) <= positions.min() <= positions.max() < len(self.dataset):
            raise Error(f"a batch's indices must be below {len(self.dataset)}, the number of inputs")
        return positions

    def _plan(self) -> tuple[Iterable[Any], int | list[int]]:
        """This process's batches of positions for an epoch, and the seed of their randomness."""
        shard = self._shard
        seed = draw_seed(self.generator)
        # Ranks often share a torch seed. NumPy ignores a last word of 0, so they are counted from 1.
        if shard is None:
            indices = getattr(self.batch_sampler, "sampler", None)
            is_shard = isinstance(indices, torch.utils.data.DistributedSampler)
            return self.batch_sampler, [seed, vars(indices)["rank"] + 1] if is_shard else seed
        seed = shard.begin(seed)
        order = shard.order(seed)
        return (order[shard.span(step)] for step in range(len(shard))), [seed, shard.ranks.rank + 1]

    def __iter__(self) -> Iterator[Any]:
        indices, seed = self._plan()
        if _is_method(self.collate_fn, Loader.collate_fn):
            epoch = _Epoch(*self._load(indices, seed, ahead=self._threads > 0))
        else:
            epoch = _Epoch(self._batch, indices)
        if self.pin_memory and torch.cuda.is_available():
            epoch = _Epoch(torch.utils.data._utils.pin_memory.pin_memory, epoch)
        epoch.length = self.__len__
        return epoch

    def __len__(self) -> int:
        return len(self.batch_sampler if self._shard is None else self._shard)

    def __call__(self, index: Any) -> Any:
        """The batch for the inputs at these positions."""
        return self._batch(index)

    def _batch(self, index: Any) -> Any:
        out = self.collate_fn(index)
        return self.filter_fn(out) if self._caller_filters else out

    def collate_fn(self, index: Any) -> Any:
        """The finished batch for the inputs at these positions, sampled on the calling thread.

        Once `filter_per_worker` has been assigned `False`, it is the sampler's output, for `filter_fn`.
        """
        # Each worker process has a copy of the loader's generator, but a seed of its own for the global one.
        generator = self.generator if torch.utils.data.get_worker_info() is None else None
        positions = self._positions(index)
        finish, samples = self._load(
            [positions], batch_seed(positions, generator), ahead=False, filtered=not self._caller_filters
        )
        return finish(next(samples))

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
        data = filter_data(self.data, subgraph, {}, None)
        self._label(data, out.metadata)
        return data if self.transform is None else self.transform(data)

    def enable_cpu_affinity(self, loader_cores: Any = None) -> AbstractContextManager[None]:
        """Does nothing, since there are no worker processes to pin."""
        return nullcontext()

    def enable_multithreading(self, worker_threads: int | None = None) -> AbstractContextManager[None]:
        """Does nothing, since the workers are threads already."""
        return nullcontext()

    def check_worker_number_rationality(self) -> None:
        """PyTorch's warning is about processes."""

    def __getstate__(self) -> dict[str, Any]:
        # The sampler would carry a second copy of the features.
        return vars(self) | {"_bound": None}


def records_passed(constructor: _Constructor) -> _Constructor:
    """Sets `_passed`, which tells a default that the caller wrote from one left out. The signature stays PyG's."""
    names = list(inspect.signature(constructor).parameters)[1:]

    @wraps(constructor)
    def record(self: Loader, *args: Any, **kwargs: Any) -> None:
        self._passed = frozenset([*names[: len(args)], *kwargs])
        constructor(self, *args, **kwargs)

    return cast(_Constructor, record)


def choose_sampler(
    data: Any, given: Any, arguments: dict[str, Any], keywords: dict[str, Any], passed: frozenset[str]
) -> NeighborSampler:
    """The caller's `neighbor_sampler`, or a new one from the loader's arguments and the keywords not for PyTorch."""
    if isinstance(keywords.get("sampler"), BaseSampler):
        raise Error("write neighbor_sampler= for a sampler of graphs; `sampler` is PyTorch's sampler of indices")
    if isinstance(named := keywords.get("sampler"), str | Offer | Plugin):
        policy = repr(named) if isinstance(named, str) else 'plugin["name"]'
        raise Error(f"write policy={policy}; `sampler` is PyTorch's sampler of indices, which frameworks replace")
    arguments = arguments | {name: value for name, value in keywords.items() if name not in _DATA_LOADER_KEYWORDS}
    if given is None:
        return NeighborSampler(data, **arguments)
    sampler = _checked_sampler(given)
    arguments = {name: value for name, value in arguments.items() if name in passed}
    # As in PyG, `directed=False` overrides `subgraph_type`, and `directed=True` yields to it.
    if "directed" in arguments and "subgraph_type" in arguments:
        del arguments["directed" if arguments["directed"] else "subgraph_type"]
    for name, value in arguments.items():
        if not sampler._agrees(name, value):
            raise Error(f"`{name}` contradicts `neighbor_sampler`; give it to that instead")
    if data is not sampler.data and not have_same_graph(data, sampler.data):
        raise Error("`neighbor_sampler` was made for other nodes or edges than those of `data`; make one from `data`")
    return sampler


def _checked_sampler(sampler: Any) -> NeighborSampler:
    if not isinstance(sampler, NeighborSampler):
        problem = f"`neighbor_sampler` must be a tensorcell.pyg.NeighborSampler, not {type(sampler).__name__}"
        raise Error(f"{problem}; PyG's NodeLoader and LinkLoader take any other")
    return sampler


def per_input(values: Any, name: str, inputs: int) -> Any:
    """An optional argument that has a value for each input, as a tensor."""
    try:
        values = None if values is None else torch.as_tensor(values).cpu()
    except (TypeError, ValueError, RuntimeError) as error:
        raise Error(f"`{name}` cannot be read as a tensor: {error}") from None
    if values is not None and values.shape[:1] != (inputs,):
        raise Error(f"`{name}` has shape {list(values.shape)}, but there are {inputs} inputs")
    return values


def input_times(given: Any, name: str, inputs: int, sampler: NeighborSampler) -> Any:
    """Times as a tensor. They pass through NumPy, since PyTorch would round a list of floats to float32."""
    if given is None:
        return None
    if not sampler.is_temporal:
        raise Error(f"`{name}` needs a `time_attr`")
    times = as_seed_times(numbers(given), f"`{name}`", sampler._prepare().source.time_kind)
    if times.ndim != 1:
        raise Error(f"`{name}` must have one axis, but its shape is {list(times.shape)}")
    if np.isnan(times).any():
        raise Error(f"`{name}` has NaN, which is no time")
    if times.dtype.kind == "u":
        if int(times.max(initial=0)) >= 2**63:
            raise Error(f"`{name}` must be below 2^63")
        # PyTorch cannot index most unsigned types.
        return per_input(times.astype(np.int64), name, inputs)
    return per_input(given if isinstance(given, torch.Tensor) else times.copy(), name, inputs)


def _is_method(bound: Any, function: Any) -> bool:
    """False once a subclass, or an assignment, has replaced it."""
    return getattr(bound, "__func__", None) is function


def _rows(features: Features) -> dict[Any, dict[str, Any]]:
    return {key: {name: feature.rows() for name, feature in named.items()} for key, named in features.items()}


def _are_current(old: Features, new: Features) -> bool:
    return old.keys() == new.keys() and all(
        old[key].keys() == named.keys() and all(old[key][name].matches(each.value) for name, each in named.items())
        for key, named in new.items()
    )
