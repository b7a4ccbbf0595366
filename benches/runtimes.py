"""Opens a model in Tensorcell or a peer. As a program, it times one from a fresh process, and prints JSON:

python benches/runtimes.py RUNTIME THREADS MODEL.onnx INPUTS.npz OUTPUT.npy
"""

import importlib
import json
import os
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "CI": "true"}  # CI turns OpenVINO's telemetry off

import numpy as np
from numpy.typing import NDArray

from workloads import Feeds

Run = Callable[[Feeds], list[NDArray[Any]]]
PEERS = ("onnxruntime", "openvino")
SECONDS = 0.5


def opener(runtime: str, threads: int, share_outputs: bool = True) -> Callable[[Path], Run]:
    """Imports the runtime, so that opening a model can be timed alone. Its name may end in `-bf16`."""
    name, _, precision = runtime.partition("-")
    module = importlib.import_module(name)
    precision = precision or "f32"
    # Our package imports its names when the first is asked for.
    getattr(module, "Session", None)

    def open_model(model: Path) -> Run:
        if name == "openvino":
            settings = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": precision}
            # Or it would round the activations of a 4-bit model to bytes, which the others do not.
            settings["DYNAMIC_QUANTIZATION_GROUP_SIZE"] = 0
            request = module.Core().compile_model(model, "CPU", settings).create_infer_request()
            return lambda feeds: list(request.infer(feeds, share_inputs=True, share_outputs=share_outputs).values())
        if name == "onnxruntime":
            options = module.SessionOptions()
            options.intra_op_num_threads = threads
            options.log_severity_level = 3
            session = module.InferenceSession(model, options)
        else:
            session = module.Session(model, threads=threads, precision=precision)
        return lambda feeds: session.run(None, feeds)

    return open_model


def resident(field: str) -> int:
    """Bytes, mapped files included."""
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) << 10 if found else 0


def main(runtime: str, threads: str, model: str, inputs: str, output: str) -> None:
    open_model = opener(runtime, int(threads))
    feeds = dict(np.load(inputs))
    imported = resident("VmRSS")
    start = time.perf_counter()
    run = open_model(Path(model))
    first_output = run(feeds)[0]
    first = time.perf_counter() - start
    times = list[float]()
    np.save(output, first_output)
    del first_output
    while len(times) < 3 or sum(times) < SECONDS:
        start = time.perf_counter()
        run(feeds)
        times.append(time.perf_counter() - start)
    print(json.dumps({"run": min(times), "start": first - min(times), "memory": resident("VmHWM") - imported}))


if __name__ == "__main__":
    main(*sys.argv[1:])
