"""Shards the batches of an epoch across the processes of a distributed training run."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from ._arguments import whole
from ._arrays import Array
from ._errors import Error


@dataclass(frozen=True, slots=True)
class Ranks:
    """This process's rank among those that share an epoch."""

    rank: int
    count: int
    group: Any = None
    """A process group, `True` for the default one, or `None` if the ranks cannot communicate."""

    @classmethod
    def chosen(cls, distributed: Any, rank: Any, world_size: Any) -> Self | None:
        """`None` for a process that is to have the whole epoch."""
        if rank is None and world_size is None:
            return None if distributed in (None, False) else cls.of_group(distributed)
        if distributed not in (None, False):
            raise Error("`distributed` finds `rank` and `world_size` itself; give one or the other")
        count = whole(world_size, "world_size", 1)
        return cls(whole(rank, "rank", 0, count - 1), count)

    @classmethod
    def of_group(cls, group: Any, argument: str = "distributed") -> Self:
        try:
            from torch import distributed
        except ImportError:
            raise Error(f"`{argument}` needs PyTorch; without it, give `rank` and `world_size`") from None
        if not (distributed.is_available() and distributed.is_initialized()):
            raise Error(f"`{argument}` needs a process group; call torch.distributed.init_process_group first")
        if group is not True and not isinstance(group, distributed.ProcessGroup):
            raise Error(f"`{argument}` must be True or a process group that this process is in, not {group!r}")
        own = None if group is True else group
        return cls(distributed.get_rank(own), distributed.get_world_size(own), group)

    def agree_on_seed(self, seed: int, settings: dict[str, Any]) -> int:
        """The first rank's seed, once all have shown that they were given the same `settings`.

        The ranks synchronise at every epoch. Counting epochs instead would silently diverge once one rank looped alone.
        """
        if self.group is None:
            return seed
        from torch import distributed

        gathered: list[Any] = [None] * self.count
        distributed.all_gather_object(gathered, (seed, settings), None if self.group is True else self.group)
        for rank, (_, theirs) in enumerate(gathered):
            for name, value in gathered[0][1].items():
                if theirs.get(name) != value:
                    raise Error(f"ranks 0 and {rank} differ in {name}; give all the same, and each takes its share")
        return int(gathered[0][0])


class Shard:
    """One rank's batches, as slices of an order of the seeds that all ranks know.

    At each step the ranks take the next batches in turn. What is left for the last step is cut evenly, together with
    the step before it if some rank would otherwise get nothing.
    """

    def __init__(self, ranks: Ranks, seeds: Iterable[Array], batch_size: int, shuffle: bool, drop_last: bool) -> None:
        """`seeds` are the arrays, of one length, that identify the inputs to shard."""
        arrays = [np.ascontiguousarray(each, np.int64) for each in seeds]
        self.ranks = ranks
        self._total = len(arrays[0])
        self._size = batch_size
        self._shuffle = shuffle
        self._settings = {"their seeds": [zlib.crc32(each.data) for each in arrays], "the number of seeds": self._total}
        self._settings |= {"`batch_size`": batch_size, "`shuffle`": shuffle, "`drop_last`": drop_last}
        self._full, left = divmod(self._total, batch_size * ranks.count)
        self._steps = self._full + bool(left and not drop_last)
        if self._steps > self._full > 0 and left < ranks.count:
            self._full -= 1

    def __len__(self) -> int:
        return self._steps

    def begin(self, seed: int) -> int:
        """Synchronises with the other ranks, and returns the epoch's seed."""
        return self.ranks.agree_on_seed(seed, self._settings)

    def order(self, seed: int) -> Array:
        return np.random.default_rng(seed).permutation(self._total) if self._shuffle else np.arange(self._total)

    def span(self, step: int) -> slice:
        count = self.ranks.count
        index = (step - self._full) * count + self.ranks.rank
        start = self._full * count * self._size
        size = self._size
        longer = 0
        if index >= 0:
            size, longer = divmod(self._total - start, (self._steps - self._full) * count)
        start += index * size + min(max(index, 0), longer)
        return slice(start, start + size + (0 <= index < longer))
