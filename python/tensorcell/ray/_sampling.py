"""The stages that sample."""

import hashlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

import numpy as np
import ray

from .._arrays import as_array, as_id_list
from .._batch import Batch
from .._errors import Error
from .._request import Request, random_seed
from ._store import fetch_sampler, store_sampler
from ._tables import map_tables, read, with_rows

Transform: TypeAlias = Callable[[Batch], Mapping[str, Any]]
Column: TypeAlias = str | Mapping[Any, str]

# `row` and `col` are the rows of `edge_index`.
_FIELDS = ("node", "edge", "edge_index", "seeds", "batch", "num_sampled_nodes", "num_sampled_edges", "nodes")
_FIELDS_BY_NAME = ("columns", "node_columns", "node_features", "edge_features")
# A block is what a worker takes at once, and what is recomputed when it dies.
_SEEDS_PER_BLOCK = 16384
_MIN_BLOCKS = 16


def batches(
    sampler: Any,
    seeds: Any,
    batch_size: int = 1024,
    shuffle: bool = False,
    seed: int | None = None,
    drop_last: bool = False,
    seed_time: Any = None,
    exclude: Any = None,
    *,
    transform: Transform | None = None,
    **options: Any,
) -> Any:
    """`sampler.batches` as a `ray.data.Dataset`, with a row for each batch. Its place in the epoch is in `step`.

    `sampler` is a `Sampler`, or comes from `put`. A row has the fields of its `Batch`, or what `transform` makes of
    that on the worker. Further keywords, such as `compute` and `num_cpus`, go to `Dataset.map_batches`.
    """
    if isinstance(seeds, ray.data.Dataset):
        raise Error("seeds must be ids; for those in a dataset, call tensorcell.ray.sample")
    local = fetch_sampler(sampler)
    seeds, seed_time, exclude = map(_copied, (seeds, seed_time, exclude))
    epoch = (seeds, batch_size, shuffle, random_seed(seed), drop_last, seed_time, exclude)
    steps = len(local.batches(*epoch))
    blocks = min(steps, max(steps * int(batch_size) // _SEEDS_PER_BLOCK, _MIN_BLOCKS))
    # `range` would need tasks, for which a pool that takes every CPU leaves no room.
    dataset = ray.data.from_items([{"step": step} for step in range(steps)], override_num_blocks=max(blocks, 1))
    return map_tables(dataset, SampleEpoch, (store_sampler(sampler, exclude), epoch, transform), options)


def sample(
    dataset: Any,
    sampler: Any,
    seeds: Column = "id",
    *,
    seed: int | None = None,
    key: str | None = None,
    seed_time: Column | None = None,
    exclude: Column | None = None,
    transform: Transform | None = None,
    **options: Any,
) -> Any:
    """Calls `sampler.sample` for each row of a dataset, and adds the batch to the row. See also `batches`.

    `seeds`, `seed_time` and `exclude` name columns, each with a number or a list in a row; on a typed graph they are
    dicts of such names. A row's randomness follows from `seed`, its seeds and its value in the column `key`, so rows
    with the same seeds need a `key` to differ. The column `random_seed` has what `sampler.sample` was given.
    """
    columns = {"seeds": seeds, "seed_time": seed_time, "exclude": exclude}
    for argument, names in columns.items():
        if not isinstance(names, str | Mapping) and (names is not None or argument == "seeds"):
            raise Error(f"{argument} must be the name of a column, not {type(names).__name__}")
    return map_tables(
        dataset, SampleRows, (store_sampler(sampler, exclude), columns, random_seed(seed), key, transform), options
    )


class SampleEpoch:
    """Every worker plans the same epoch, and draws the steps that Ray hands it."""

    def __init__(self, threads: int, sampler: Any, epoch: tuple[Any, ...], transform: Transform | None) -> None:
        self._batches = fetch_sampler(sampler, threads).batches(*epoch)
        self._transform = transform or _fields

    def __call__(self, table: Any) -> Iterator[Any]:
        yield from with_rows(table, map(self._transform, self._batches._select(table["step"].to_pylist())))


class SampleRows:
    def __init__(
        self,
        threads: int,
        sampler: Any,
        columns: dict[str, Column | None],
        seed: int,
        key: str | None,
        transform: Transform | None,
    ) -> None:
        self._sampler = fetch_sampler(sampler, threads)
        self._transform = transform or _fields
        self._columns = columns
        self._seed = seed
        self._key = key

    def __call__(self, table: Any) -> Iterator[Any]:
        drawn = self._sampler.prefetch(self._requests(table))
        yield from with_rows(table, ({"random_seed": batch.tag, **self._transform(batch)} for batch in drawn))

    def _requests(self, table: Any) -> Iterator[Request]:
        columns = {name: _each(given, lambda own: read(table, own)) for name, given in self._columns.items()}
        keys = np.zeros(table.num_rows, np.int64) if self._key is None else read(table, self._key)
        for row, key in enumerate(keys):
            cells = {name: _each(values, lambda own: own[row]) for name, values in columns.items()}  # noqa: B023
            seeds = cells["seeds"]
            digest = hashlib.blake2b(repr((self._seed, np.asarray(key).tolist())).encode(), digest_size=8)
            for ids in seeds.values() if isinstance(seeds, dict) else [seeds]:
                digest.update(as_id_list(ids, "seeds").astype("<i8").tobytes())
            own = int.from_bytes(digest.digest()) >> 1
            yield Request(**cells, seed=own, tag=own)


def _each(value: Any, function: Callable[[Any], Any]) -> Any:
    """Applies a function to an optional argument, which may be a dict by type."""
    if isinstance(value, Mapping):
        return {key: _each(each, function) for key, each in value.items()}
    return None if value is None else function(value)


def _copied(value: Any) -> Any:
    """The dataset runs later, and on workers that may lack the library of the caller's arrays."""
    return _each(value, lambda each: as_array(each, "seeds, seed_time or exclude").copy())


def _fields(batch: Batch) -> dict[str, Any]:
    """Nested fields get dotted names, such as `node_features.paper.x`."""

    def flat(name: str, value: Any) -> Iterator[tuple[str, Any]]:
        if isinstance(value, dict):
            for key, each in value.items():
                yield from flat(".".join([name, *key] if isinstance(key, tuple) else [name, key]), each)
        elif value is not None:
            yield name, np.array(value, np.int64) if isinstance(value, list) else value

    names = (*_FIELDS, *_FIELDS_BY_NAME, "positions")
    return dict(pair for name in names for pair in flat(name, getattr(batch, name)))
