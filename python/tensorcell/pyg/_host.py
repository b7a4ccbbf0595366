"""Calls of a `tensorcell.Sampler` with PyTorch's values, and PyG's names for its arguments."""

from collections.abc import Mapping
from typing import Any

from .._arrays import Array
from .._batch import Batch
from .._request import Request
from .._sampler import Sampler
from ._tables import TableSampler

NAMES = {"fanout": "num_neighbors", "weight": "weight_attr", "time": "time_attr", "direction": "sample_direction"}
NODE_NAMES = {"seeds": "input_nodes", "seed_time": "input_time"}
LINK_NAMES = {"seeds": "edge_label_index", "seed_time": "edge_label_time"}


def sample_now(sampler: Sampler | TableSampler, request: Request, arrays: dict[str, Array] | None = None) -> Batch:
    batch = sampler.sample(
        request.seeds, seed=request.seed, seed_time=request.seed_time, exclude=request.exclude, arrays=arrays
    )
    batch.tag = request.tag
    return batch


def are_same(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    return old.keys() == new.keys() and all(old[name] is value for name, value in new.items())
