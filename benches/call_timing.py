"""Timing short calls beside each other, and the small models that they run."""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper

from runtimes import opener
from workloads import Feeds

Call = Callable[[], list[NDArray[Any]]]


def fastest(calls: Sequence[Call], seconds: float, rounds: int = 2, rest: float = 0) -> list[float]:
    """Microseconds for each call, in its fastest batch. They take turns of `seconds`, with a `rest` before each."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            time.sleep(rest)
            batch = 1
            end = time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                for _ in range(batch):
                    call()
                took = time.perf_counter() - start
                best[index] = min(best[index], took / batch * 1e6)
                batch *= 2 if took < 2e-4 else 1
    return best


def model(nodes: Sequence[onnx.NodeProto], feeds: Feeds, constants: Feeds, outputs: Sequence[str], opset: int) -> bytes:
    """A model whose inputs have the types and shapes of `feeds`."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "timed", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], weights)
    opsets = [helper.make_opsetid(domain, 1 if domain else opset) for domain in {"", *(node.domain for node in nodes)}]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def opened(source: bytes, feeds: Feeds, runtimes: Sequence[str], threads: int) -> list[Call]:
    """For each runtime, a call that runs the model once."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "timed.onnx")
        path.write_bytes(source)
        return [partial(opener(runtime, threads)(path), feeds) for runtime in runtimes]


def agree(got: Sequence[NDArray[Any]], want: Sequence[NDArray[Any]]) -> bool:
    """Whether two runs did the same work. The tests hold the tight tolerances."""
    for a, b in zip(got, want, strict=True):
        tolerance = 1e-2 if b.dtype == np.float16 else 1e-3 if b.dtype.kind == "f" else 0
        if a.shape != b.shape or not (np.array_equal(a, b) or np.allclose(a, b, tolerance, tolerance, equal_nan=True)):
            return False
    return True
