"""Checks on the arguments of the loaders."""

import inspect
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch_geometric.sampler import BaseSampler

from .._errors import Error
from .._plugin import Offer, Plugin
from .._times import as_seed_times
from .._torch import numbers
from ._backends import backend, is_same_data
from ._epochs import DATA_LOADER_KEYWORDS
from ._sampler import NeighborSampler

_Constructor = TypeVar("_Constructor", bound=Callable[..., None])


def records_passed(constructor: _Constructor) -> _Constructor:
    """Sets `_passed`, which tells a default that the caller wrote from one left out. The signature stays PyG's."""
    names = list(inspect.signature(constructor).parameters)[1:]

    @wraps(constructor)
    def record(self: Any, *args: Any, **kwargs: Any) -> None:
        self._passed = frozenset([*names[: len(args)], *kwargs])
        constructor(self, *args, **kwargs)

    return cast(_Constructor, record)


def choose_sampler(
    data: Any, given: Any, arguments: dict[str, Any], keywords: dict[str, Any], passed: frozenset[str]
) -> NeighborSampler:
    """The caller's `neighbor_sampler`, or a new one from the loader's arguments and the keywords not for PyTorch."""
    if isinstance(keywords.get("sampler"), BaseSampler):
        raise Error("write neighbor_sampler= for a sampler of graphs; `sampler` is PyTorch's sampler of indices")
    named = keywords.get("sampler")
    is_function = callable(named) and not isinstance(named, Iterable | Offer)
    if is_function or isinstance(named, str | Offer | Plugin):
        policy = "function" if is_function else repr(named) if isinstance(named, str) else 'plugin["name"]'
        raise Error(f"write policy={policy}; `sampler` is PyTorch's sampler of indices, which frameworks replace")
    arguments = arguments | {name: value for name, value in keywords.items() if name not in DATA_LOADER_KEYWORDS}
    if given is None:
        return NeighborSampler(data, **arguments)
    sampler = checked_sampler(given)
    arguments = {name: value for name, value in arguments.items() if name in passed}
    # As in PyG, `directed=False` overrides `subgraph_type`, and `directed=True` yields to it.
    if "directed" in arguments and "subgraph_type" in arguments:
        del arguments["directed" if arguments["directed"] else "subgraph_type"]
    for name, value in arguments.items():
        if not sampler._agrees(name, value):
            raise Error(f"`{name}` contradicts `neighbor_sampler`; give it to that instead")
    if not is_same_data(data, sampler.data) and not backend(data).has_graph_of(sampler._backend_of(sampler.data)):
        raise Error("`neighbor_sampler` was made for other nodes or edges than those of `data`; make one from `data`")
    return sampler


def checked_sampler(sampler: Any) -> NeighborSampler:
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
