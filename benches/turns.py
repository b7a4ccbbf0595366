"""Timing short calls beside each other, and the small models that they run."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime as ort
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Arrays = Mapping[str, NDArray[Any]]


def fastest(calls: Sequence[Callable[[], object]], seconds: float, rounds: int = 2, rest: float = 0) -> list[float]:
    """Microseconds for each call, in its fastest batch. They take turns of `seconds`, with a `rest` before each."""
    best = [float("inf")] * len(calls)
    for _ in range(rounds):
        for index, call in enumerate(calls):
            time.sleep(rest)
            batch, end = 1, time.perf_counter() + seconds
            while (start := time.perf_counter()) < end:
                for _ in range(batch):
                    call()
                took = time.perf_counter() - start
                best[index] = min(best[index], took / batch * 1e6)
                batch *= 2 if took < 2e-4 else 1
    return best


def model(
    nodes: Sequence[onnx.NodeProto], feeds: Arrays, constants: Arrays, outputs: Sequence[str], opset: int
) -> bytes:
    """A model whose inputs have the types and shapes of `feeds`."""
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape)
        for name, array in feeds.items()
    ]
    weights = [numpy_helper.from_array(array, name) for name, array in constants.items()]
    graph = helper.make_graph(nodes, "timed", inputs, [onnx.ValueInfoProto(name=name) for name in outputs], weights)
    opsets = [helper.make_opsetid(domain, 1 if domain else opset) for domain in {"", *(node.domain for node in nodes)}]
    return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString())


def onnxruntime_session(source: bytes, threads: int) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    return ort.InferenceSession(source, options, providers=["CPUExecutionProvider"])


def agree(got: Sequence[NDArray[Any]], want: Sequence[NDArray[Any]]) -> bool:
    """Whether two runs did the same work. The tests hold the tight tolerances."""
    for a, b in zip(got, want, strict=True):
        tolerance = 1e-2 if b.dtype == np.float16 else 1e-3 if b.dtype.kind == "f" else 0
        if a.shape != b.shape or not (np.array_equal(a, b) or np.allclose(a, b, tolerance, tolerance, equal_nan=True)):
            return False
    return True
