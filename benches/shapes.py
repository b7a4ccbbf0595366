"""Change the shapes of static exports, and judge each result against PyTorch: python benches/shapes.py DIR [NAME...]

DIR is what `static_exports.py` has written. It prints each refusal, and fails if a result is wrong.
"""

import sys
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

import tensorcell as tc

EXPORTED_LENGTH = 12


def requested(port: Any, batch: Any, length: Any) -> list[Any]:
    """The input's shape with another batch and length. An image has the length in both of its last axes."""
    shape = list(port.shape)
    shape[0] = shape[0] if batch is None else batch
    if length is not None:
        shape[1:] = [shape[1], f"{length}_h", f"{length}_w"] if len(shape) == 4 else [length, *shape[2:]]
    return shape


def judge(path: Path, batch: Any, length: Any) -> str:
    """What became of one request."""
    model = tc.load(path)
    try:
        changed = model.optimize(shapes={port.name: requested(port, batch, length) for port in model.inputs})
    except tc.Error as error:
        return f"refused: {str(error).rsplit(']: ', 1)[-1]}"
    onnx.checker.check_model(changed.to_bytes(), full_check=True)
    session = onnxruntime.InferenceSession(changed.to_bytes())
    arrays = np.load(path.with_name(path.name.split(".")[0] + ".npz"))
    compared = 0
    for key in arrays:
        items, size, name = key.split(",")
        fits_batch = batch in ("N", int(items)) or (batch is None and int(items) == model.inputs[0].shape[0])
        if name != "y" or not fits_batch or (length is None and int(size) != EXPORTED_LENGTH):
            continue
        feeds = {port.name: arrays[f"{items},{size},{port.name}"] for port in session.get_inputs()}
        try:
            result = session.run(None, feeds)[0]
        except Exception as error:
            return f"wrong: {error}"
        if result.shape != arrays[key].shape or not np.allclose(result, arrays[key], atol=1e-4, rtol=1e-4):
            return f"wrong: other results for {items} items of length {size}"
        compared += 1
    return "right" if compared else "wrong: PyTorch takes no such size"


def main() -> None:
    onnxruntime.set_default_logger_severity(4)
    totals: Counter[tuple[str, str]] = Counter()
    requests = {"batch": ("N", None), "batch of 5": (5, None), "length": (None, "L"), "both": ("N", "L")}
    for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
        for title, request in requests.items() if path.name.startswith(tuple(sys.argv[2:]) or "") else []:
            outcome = judge(path, *request)
            totals[title, outcome.split(":")[0]] += 1
            if outcome != "right":
                print(f"{path.stem}, {title}: {outcome}")
    for title in requests:
        print(title, {outcome: totals[title, outcome] for outcome in ["right", "refused", "wrong"]})
    sys.exit(any(outcome == "wrong" for _, outcome in totals))


if __name__ == "__main__":
    main()
