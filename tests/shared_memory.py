"""How much memory the processes that hold one sampler take, by Linux's proportional set size (PSS)."""

import re
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import ray

import tensorcell as tc


class Held(NamedTuple):
    """In bytes."""

    mapped: float
    """The shared memory that each worker reads."""
    shared: float
    """The workers' parts of it, summed. It is below `mapped` if there is one copy, as the store has a part too."""
    private: float
    """Of each worker."""


def _sizes() -> Any:
    text = Path("/proc/self/status").read_text() + Path("/proc/self/smaps_rollup").read_text()
    return np.array(
        [int(re.findall(rf"{key}:\s*(\d+)", text)[0]) << 10 for key in ("RssShmem", "Pss_Shmem", "Pss_Anon")]
    )


class Holder:
    """A worker that samples, and reads every byte that its sampler holds."""

    def __init__(self) -> None:
        # Code and buffers that any graph needs are not counted.
        tc.Sampler(tc.Graph.from_edges([0], [0]), fanout=[1]).sample([0])
        import_module("tensorcell.ray")
        self._before = _sizes()

    def hold(self, sampler: Any, request: dict[str, Any]) -> None:
        self._sampler, native = sampler, sampler.graph._native
        sampler.sample(**request)
        _read([native.parts(), native.indexes(), sampler._node_features.for_host()])

    def grown(self) -> Any:
        return _sizes() - self._before


def _read(value: Any) -> None:
    if isinstance(value, list | tuple):
        for each in value:
            _read(each)
    elif getattr(value, "size", 0):
        value.max()


def held(stored: Any, request: dict[str, Any], workers: int, **placement: Any) -> Held:
    holders = [ray.remote(Holder).options(num_cpus=0, **placement).remote() for _ in range(workers)]
    ray.get([holder.hold.remote(stored, request) for holder in holders])
    mapped, shared, private = np.sum(ray.get([holder.grown.remote() for holder in holders]), 0)
    return Held(mapped / workers, shared, private / workers)
