"""The request for a batch, and the form in which the extension takes it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ._arguments import Option, as_mapping, option_texts, whole
from ._arrays import Array, as_ids, one_axis
from ._errors import ArgumentError, Error
from ._graph import Graph
from ._graph_types import Types
from ._times import Kind, as_seed_times, as_times


@dataclass(frozen=True, slots=True, init=False)
class Request:
    """One batch to sample, for `Sampler.prefetch`. It takes the arguments of `Sampler.sample`."""

    seeds: Any
    seed: int | None
    exclude: Any
    seed_time: Any
    tag: Any
    """Anything. It comes back as `Batch.tag`."""
    arrays: Mapping[str, Any] | None
    options: Mapping[str, Option] | None

    def __init__(
        self,
        seeds: Any,
        seed: int | None = None,
        exclude: Any = None,
        seed_time: Any = None,
        tag: Any = None,
        arrays: Mapping[str, Any] | None = None,
        options: Mapping[str, Option] | None = None,
        **more_options: Option,
    ) -> None:
        values = (seeds, seed, exclude, seed_time, tag, arrays, all_options(options, more_options))
        for name, value in zip(self.__dataclass_fields__, values, strict=True):
            object.__setattr__(self, name, value)


class NativeRequest(NamedTuple):
    """Types are indices, and options are texts."""

    seeds: list[tuple[int, Array, Array | None]]
    seed: int
    excluded: list[tuple[int, Array]]
    arrays: list[tuple[str, Array]]
    options: list[tuple[str, str]]

    def with_copied_arrays(self) -> "NativeRequest":
        """For threads that read them after the caller has got control back."""
        return self._replace(arrays=[(name, array.copy()) for name, array in self.arrays]) if self.arrays else self


def all_options(options: Any, keywords: Mapping[str, Option]) -> Mapping[str, Option] | None:
    """The options from `options=` and from further keywords."""
    if not isinstance(options, Mapping | None):
        # A sampler may have an option of this very name.
        options = {"options": options}
    return {**(options or {}), **keywords} if keywords else options


def random_seed(seed: int | None) -> int:
    """Without one it is drawn from the OS, so that forked workers differ too."""
    return int.from_bytes(os.urandom(8)) if seed is None else whole(seed, "seed", -(2**63), 2**64 - 1) % 2**64


class RequestReader:
    """Checks and converts the requests to one sampler. Ids and times are copied, and `arrays` are borrowed."""

    def __init__(self, graph: Graph, seed_type: int | None, time_kind: Kind) -> None:
        self._nodes = graph._nodes
        self._edges = graph._edges
        self._seed_type = seed_type
        self._time_kind = time_kind

    def read(
        self, seeds: Any, seed: int | None, exclude: Any, seed_time: Any, arrays: Any, options: Any
    ) -> NativeRequest:
        excluded = self._edges.by_index(exclude, "exclude")
        return NativeRequest(
            self._seeds(seeds, seed_time),
            random_seed(seed),
            [(index, _ids(ids, "exclude")) for index, ids in excluded.items()] if excluded else [],
            [] if arrays is None else _named_arrays(arrays),
            [] if options is None else option_texts(options),
        )

    def _seeds(self, seeds: Any, seed_time: Any) -> list[tuple[int, Array, Array | None]]:
        if seeds is None:
            raise Error("seeds must be ids of nodes, not None")
        if isinstance(seeds, dict) and any(isinstance(key, tuple) for key in seeds):
            by_type = _split_groups(seeds, self._nodes)
            is_one_series = True
        else:
            given = self._nodes.by_index(seeds, "seeds", self._seed_type)
            by_type = {index: _ids(ids, "seeds") for index, ids in given.items()}
            is_one_series = len(by_type) == 1
            if not is_one_series and any(ids.ndim > 1 for ids in by_type.values()):
                raise Error('seeds of several types must have one axis; for groups, write {("user", "item"): pairs}')
        if seed_time is None:
            return [(index, ids, None) for index, ids in by_type.items()]
        times = self._nodes.by_index(seed_time, "seed_time", next(iter(by_type)) if is_one_series else None)
        if not times.keys() <= by_type.keys():
            raise Error("seed_time has a node type that seeds lacks")
        times = {
            index: one_axis(as_seed_times(each, "seed_time", self._time_kind), "seed_time").copy()
            for index, each in times.items()
        }
        return [(index, ids, times.get(index)) for index, ids in by_type.items()]


def _ids(value: Any, name: str) -> Array:
    ids = as_ids(value, name)
    if ids.ndim > 2:
        raise ArgumentError("", name, f" must have one axis or two, but its shape is {ids.shape}")
    return ids.copy() if ids.ndim else ids.reshape(1).copy()


def _split_groups(seeds: dict[Any, Any], types: Types) -> dict[int, Array]:
    """Groups under a key that has the node type of each column, as the columns of each type."""
    if len(seeds) != 1:
        raise Error(f"seeds that are groups must have one key, the types of their columns, not {list(seeds)}")
    [(key, groups)] = seeds.items()
    indices = [types.index(name) for name in key]
    groups = as_ids(groups, "seeds")
    if groups.shape[1:] != (len(key),):
        raise Error(f"seeds[{key}] must have the shape [batch, {len(key)}], not {groups.shape}")
    return {index: np.ascontiguousarray(groups[:, np.equal(indices, index)]) for index in indices}


def _named_arrays(arrays: Any) -> list[tuple[str, Array]]:
    """A tensor that requires a gradient, such as a model's parameter, gives its values."""
    given = {name: it.detach() if hasattr(it, "detach") else it for name, it in as_mapping(arrays, "arrays").items()}
    return [(str(name), as_times(value, f"arrays[{name!r}]")[0]) for name, value in given.items()]
