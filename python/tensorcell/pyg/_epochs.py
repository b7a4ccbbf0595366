"""A PyTorch loader whose epochs run on the host's threads."""

import inspect
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from .._arguments import whole
from .._arrays import Array, as_id_list
from .._errors import Error
from .._native import default_threads
from .._ranks import Ranks, Shard
from .._torch import draw_seed, numbers
from ._sampler import batch_seed

# Each thread holds a batch with its features, so a large machine does not get one for each core.
_DEFAULT_THREADS = 4
# Read now, since Lightning wraps the constructor while it calls a module's hooks.
DATA_LOADER_KEYWORDS = {*inspect.signature(torch.utils.data.DataLoader.__init__).parameters, "custom_cls"} - {"self"}
# PyTorch refuses these where there are no workers.
_WORKER_KEYWORDS = ("multiprocessing_context", "persistent_workers", "prefetch_factor")


class _Epoch(map):  # type: ignore[type-arg]
    """An iterator with a length, as PyTorch's are."""

    length: Callable[[], int]

    def __len__(self) -> int:
        return self.length()


class EpochLoader(torch.utils.data.DataLoader):
    """PyTorch splits the inputs into batches, and the host's threads sample them.

    Frameworks rebuild a loader in two ways. Ray Train and Accelerate give `dataset` and `collate_fn` to a loader
    of their own. Lightning calls the constructor with those instance attributes that are named like its parameters.
    """

    def _load(self, indices: Iterable[Any], seed: int | list[int], ahead: bool) -> tuple[Callable[..., Any], Any]:
        """The function that makes a batch of a sample, and a sample for each of these batches of positions."""
        raise NotImplementedError

    @property
    def _calls_function(self) -> bool:
        """Whether sampling runs a function of the caller's."""
        raise NotImplementedError

    def _begin_epoch(self) -> None:
        """Called before each epoch is planned."""

    def _initialize(
        self, base: Callable[..., None], keywords: dict[str, Any], distributed: Any, inputs: list[Array]
    ) -> None:
        """Calls `base`, the constructor of PyG's loader, with the keywords that are PyTorch's."""
        keywords = {name: value for name, value in keywords.items() if name in DATA_LOADER_KEYWORDS}
        collate = keywords.pop("collate_fn", None)
        # Lightning passes those of the loader that it rebuilds.
        if collate is not None and not isinstance(getattr(collate, "__self__", None), EpochLoader):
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

    @property
    def _threads(self) -> int:
        # A function may read the model, so it must not run beside a training step unless the caller asks for that.
        return int(self.num_workers or (0 if self._calls_function else self._default_threads))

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
        self._begin_epoch()
        indices, seed = self._plan()
        if is_method(self.collate_fn, EpochLoader.collate_fn):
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
        return self.collate_fn(index)

    def collate_fn(self, index: Any) -> Any:
        """The finished batch for the inputs at these positions, sampled on the calling thread."""
        # Each worker process has a copy of the loader's generator, but a seed of its own for the global one.
        generator = self.generator if torch.utils.data.get_worker_info() is None else None
        positions = self._positions(index)
        finish, samples = self._load_one(positions, batch_seed(positions, generator))
        return finish(next(samples))

    def _load_one(self, positions: Array, seed: list[int]) -> tuple[Callable[..., Any], Any]:
        return self._load([positions], seed, ahead=False)

    def check_worker_number_rationality(self) -> None:
        """PyTorch's warning is about processes."""


def is_method(bound: Any, function: Any) -> bool:
    """False once a subclass, or an assignment, has replaced it."""
    return getattr(bound, "__func__", None) is function
