"""The real models and their inputs, shared by `make bench` and `make test-models`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Workload:
    """One model at one input size. Image models have no token count."""

    model: str
    batch: int
    tokens: int | None = None

    def __str__(self) -> str:
        return f"{self.model} {self.batch}x{self.tokens or '3x224x224'}"

    def feeds(self) -> Feeds:
        rng = np.random.default_rng(0)
        if self.tokens is None:
            return {"x": rng.standard_normal((self.batch, 3, 224, 224), dtype=np.float32)}
        shape = (self.batch, self.tokens)
        # Rows after the first are padded, as sentences of unequal length are.
        lengths = self.tokens - 5 * np.arange(self.batch)[:, None]
        return {
            "input_ids": rng.integers(1000, 20000, shape, dtype=np.int64),
            "attention_mask": (np.arange(self.tokens) < lengths).astype(np.int64),
            "token_type_ids": np.zeros(shape, np.int64),
        }


WORKLOADS = [
    Workload("minilm", 1, 16),
    Workload("minilm", 1, 128),
    Workload("minilm", 8, 128),
    Workload("resnet18", 1),
    Workload("resnet50", 1),
]


def relative_error(got: NDArray[Any], want: NDArray[Any]) -> float:
    """The largest difference, as a share of the largest expected output."""
    if got.shape != want.shape:
        return float("inf")
    return float(np.abs(got - want).max() / np.abs(want).max())
