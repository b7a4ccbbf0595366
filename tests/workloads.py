"""The real models and their inputs, shared by the benchmarks and `make test-models`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Feeds = dict[str, NDArray[Any]]
Shape = tuple[int, ...]


def floats(name: str, shape: Shape) -> Feeds:
    return {name: np.random.default_rng(0).standard_normal(shape, dtype=np.float32)}


def tokens(shape: Shape) -> Feeds:
    batch, length = shape
    # Rows after the first are padded, as sentences of unequal length are.
    lengths = length - 5 * np.arange(batch)[:, None]
    return {
        "input_ids": np.random.default_rng(0).integers(1000, 20000, shape, dtype=np.int64),
        "attention_mask": (np.arange(length) < lengths).astype(np.int64),
    }


def typed_tokens(shape: Shape) -> Feeds:
    return tokens(shape) | {"token_type_ids": np.zeros(shape, np.int64)}


PAST = [f"past_key_values.{layer}.{part}" for layer in range(6) for part in ("key", "value")]
PRESENT = [name.replace("past_key_values", "present") for name in PAST]


def continuation(shape: Shape) -> Feeds:
    """Some new tokens for distilgpt2, after the keys and values of earlier ones."""
    batch, length, past = shape
    random = np.random.default_rng(0)
    return {
        "input_ids": tokens((batch, length))["input_ids"],
        "attention_mask": np.ones((batch, past + length), np.int64),
        "position_ids": np.tile(np.arange(past, past + length, dtype=np.int64), (batch, 1)),
    } | {name: random.standard_normal((batch, 12, past, 64), dtype=np.float32) for name in PAST}


def phonemes(shape: Shape) -> Feeds:
    return {
        "input": np.random.default_rng(0).integers(1, 100, shape, dtype=np.int64),
        "input_lengths": np.full(shape[0], shape[1], np.int64),
        "scales": np.array([0, 1, 0], np.float32),  # The zeros turn the noise off.
    }


IMAGES = ((1, 3, 224, 224), (3, 3, 224, 224))
SENTENCES = ((1, 128), (3, 21))
# For each model: what makes inputs of a shape, its usual shape, and another.
MODELS: dict[str, tuple[Callable[[Shape], Feeds], Shape, Shape]] = {
    "resnet18": (partial(floats, "x"), *IMAGES),
    "resnet50": (partial(floats, "x"), *IMAGES),
    "minilm": (typed_tokens, *SENTENCES),
    "minilm-int8": (typed_tokens, *SENTENCES),
    "minilm-q4": (typed_tokens, *SENTENCES),
    "minilm-fp16": (typed_tokens, *SENTENCES),
    "distilbert": (tokens, *SENTENCES),
    "distilgpt2": (tokens, *SENTENCES),
    "distilgpt2-past": (continuation, (1, 1, 64), (3, 21, 0)),
    "vit": (partial(floats, "pixel_values"), *IMAGES),
    "whisper-encoder": (partial(floats, "input_features"), (1, 80, 3000), (2, 80, 3000)),
    "piper": (phonemes, (1, 64), (2, 23)),
    "t5-encoder": (tokens, *SENTENCES),
    "dinov2": (partial(floats, "pixel_values"), *IMAGES),
    "wav2vec2": (partial(floats, "input_values"), (1, 16000), (2, 7001)),
    "detr": (partial(floats, "pixel_values"), *IMAGES),
    "smollm2": (tokens, *SENTENCES),
    "efficientnet": (partial(floats, "x"), *IMAGES),
}


@dataclass(frozen=True)
class Workload:
    """One model at one input size."""

    model: str
    shape: Shape

    def __str__(self) -> str:
        return f"{self.model} {'x'.join(map(str, self.shape))}"

    def feeds(self) -> Feeds:
        return MODELS[self.model][0](self.shape)


def sizes_of(model: str) -> list[Workload]:
    """The model at its usual size, and at another."""
    return [Workload(model, shape) for shape in MODELS[model][1:]]


# Models whose weights are narrower than float32.
NARROW = [name for name in MODELS if name.startswith("minilm-")]
# What `make bench` times. `benches/decoding.py` has the model with a cache.
WORKLOADS = [sizes_of(name)[0] for name in MODELS if not name.endswith("-past")]


def relative_error(got: NDArray[Any], want: NDArray[Any]) -> float:
    """The largest difference, as a share of the largest expected output."""
    if got.shape != want.shape:
        return float("inf")
    return float(np.abs(got - want).max() / np.abs(want).max())
