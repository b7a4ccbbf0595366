"""Runs another optimiser with its defaults: python benches/peer_optimizer.py TOOL MODEL OUT

The last line is the seconds from loading to saving, which leaves imports out.
"""

import importlib
import os
import sys
import time

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnx


def main(name: str, model: str, out: str) -> None:
    tool = importlib.import_module(name)
    start = time.perf_counter()
    match name:
        case "onnxruntime":
            options = tool.SessionOptions()
            # Higher levels write operators that only onnxruntime knows.
            options.graph_optimization_level = tool.GraphOptimizationLevel.ORT_ENABLE_BASIC
            options.optimized_model_filepath = out
            options.log_severity_level = 3
            tool.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        case "onnxslim":
            tool.slim(model, out)
        case "onnxsim":
            onnx.save(tool.simplify(onnx.load(model))[0], out)
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
