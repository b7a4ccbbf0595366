"""What the PyG and DGL adapters share. Importing it needs PyTorch."""

from typing import Any

import numpy as np
import torch

from ._arguments import as_mapping
from ._arrays import Array

_INTEGERS = {1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}

COLUMN_PREFIX = "sampler_"
"""Goes before the name of a sampler's column, so that a plugin cannot replace a feature or a label."""


class Snapshot:
    """A tensor or an array as it was at one time."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._stamp = _stamp(value)

    def matches(self, value: Any) -> bool:
        return value is self.value and _stamp(value) == self._stamp


class Feature(Snapshot):
    """A tensor whose rows the host gathers. It is passed as integers, since NumPy lacks types such as bfloat16."""

    @staticmethod
    def fits(value: Any) -> bool:
        """Others, such as those that need a gradient, are left to PyTorch."""
        if isinstance(value, np.ndarray):
            return value.dtype.kind in "biuf" and value.dtype.isnative
        if type(value) is not torch.Tensor or value.layout != torch.strided or not value.is_cpu:
            return False
        return value.element_size() in _INTEGERS and not (value.requires_grad or value.is_quantized)

    def rows(self) -> Any:
        if isinstance(self.value, np.ndarray):
            return self.value
        return self.value.resolve_conj().resolve_neg().view(_INTEGERS[self.value.element_size()]).numpy()

    def restore(self, rows: Array) -> Any:
        tensor = torch.from_numpy(rows)
        return tensor if isinstance(self.value, np.ndarray) else tensor.view(self.value.dtype)


def _stamp(value: Any) -> Any:
    """A value that changes when a tensor is written to or moved."""
    if not isinstance(value, torch.Tensor):
        return None
    return value.data_ptr(), value.requires_grad, None if value.is_inference() else value._version


def numbers(value: Any) -> Array:
    """Ids, times or weights as an array, which may share their memory."""
    if not isinstance(value, torch.Tensor):
        return np.asarray(value)
    value = value.detach().cpu()
    return np.asarray((value.float() if value.is_floating_point() and value.element_size() < 4 else value).numpy())


def draw_seed(generator: Any = None) -> int:
    """From PyTorch's generator, so that `torch.manual_seed` repeats it."""
    return int(torch.empty((), dtype=torch.int64).random_(generator=generator))


def batch_arrays(arrays: Any) -> dict[str, Array] | None:
    """A caller's `arrays` as they are now. They may be on a GPU, or need a gradient."""
    return {name: numbers(value) for name, value in as_mapping(arrays, "`arrays`").items()} or None
