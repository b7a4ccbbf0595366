"""DGL's loader, with seeds that are sharded across the ranks without repeats or gaps."""

from collections.abc import Iterator, Mapping
from typing import Any

import dgl
import numpy as np
import torch

from .._arguments import whole
from .._ranks import Ranks, Shard
from .._torch import draw_seed, numbers


class DataLoader(dgl.dataloading.DataLoader):
    """`dgl.dataloading.DataLoader`, with its arguments, for any sampler.

    With `use_ddp`, each seed comes exactly once in an epoch, and the shuffle moves seeds between ranks. All ranks must
    then begin each epoch together.
    """

    def __init__(
        self,
        graph: Any,
        indices: Any,
        graph_sampler: Any,
        device: Any = None,
        use_ddp: bool = False,
        ddp_seed: int = 0,
        batch_size: int = 1,
        drop_last: bool = False,
        shuffle: bool = False,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if use_ddp and not isinstance(indices, torch.utils.data.Dataset):
            indices = _Seeds(indices, whole(batch_size, "batch_size", 1), bool(shuffle), bool(drop_last))
            shuffle = False
        arguments = (device, use_ddp, ddp_seed, batch_size, drop_last, shuffle, *args)
        super().__init__(graph, indices, graph_sampler, *arguments, **kwargs)

    def __iter__(self) -> Any:
        if isinstance(self.dataset, _Seeds):
            self.dataset.begin((draw_seed(self.generator) + self.ddp_seed) % 2**64)
        return super().__iter__()


class _Seeds(torch.utils.data.IterableDataset):
    """This rank's batches of ids, or of ids by type."""

    def __init__(self, indices: Any, batch_size: int, shuffle: bool, drop_last: bool) -> None:
        self._typed = isinstance(indices, Mapping)
        # Sorted, so that ranks agree whatever the order of their dicts.
        given = sorted(indices.items(), key=lambda item: str(item[0])) if self._typed else [(None, indices)]
        self._ids = {key: torch.as_tensor(ids) for key, ids in given}
        self.device = next(iter(self._ids.values())).device
        joined = np.concatenate([numbers(ids) for ids in self._ids.values()])
        self._shard = Shard(Ranks.of_group(True, "use_ddp"), [joined], batch_size, shuffle, drop_last)
        # Persistent workers see each epoch's order here.
        self._order = torch.arange(len(joined)).share_memory_()

    def begin(self, seed: int) -> None:
        self._order.copy_(torch.from_numpy(self._shard.order(self._shard.begin(seed))))

    def __len__(self) -> int:
        return len(self._shard)

    def __iter__(self) -> Iterator[Any]:
        worker = torch.utils.data.get_worker_info()
        steps = range(len(self)) if worker is None else range(worker.id, len(self), worker.num_workers)
        return (self._batch(self._order[self._shard.span(step)]) for step in steps)

    def _batch(self, positions: Any) -> Any:
        batch = {}
        start = 0
        for key, ids in self._ids.items():
            batch[key] = ids[positions[(start <= positions) & (positions < start + len(ids))] - start]
            start += len(ids)
        if not self._typed:
            return batch[None]
        return {key: ids for key, ids in batch.items() if len(ids)} or batch
