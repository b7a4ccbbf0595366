"""The editing jobs of `example-passes/python` beside the same jobs in onnx-graphsurgeon, from file to file.

Ours is the whole command with the plugin in the sandbox, and includes the numeric check of a pass that keeps results.
onnx-graphsurgeon's leaves out start-up and imports. Each time is the median of several runs.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from runpy import run_path

import numpy as np
from safetensors.numpy import save_file

ROOT = Path(__file__).parent.parent
# The pass, its file and the model.
JOBS = [
    ("preprocess", "preprocess", "resnet50"),
    ("merge_qkv", "merge_qkv", "minilm"),
    ("lower_for_npu", "lower_for_npu", "distilbert"),
    ("merge_lora", "merge_lora", "minilm"),
    ("prune", "compress", "minilm"),
    ("generate", "generate", "distilgpt2-past"),
]


def write_adapter(path: Path) -> None:
    """Of rank 8, for MiniLM's queries and values."""
    normal = np.random.default_rng(0).standard_normal
    layers = [f"encoder.layer.{index}.attention.self.{kind}" for index in range(6) for kind in ("query", "value")]
    shapes = {"A": (8, 384), "B": (384, 8)}
    names = {f"base_model.model.{layer}.lora_{part}.weight": shapes[part] for layer in layers for part in shapes}
    save_file({name: normal(shape, np.float32) for name, shape in names.items()}, path)


def seconds(job: Callable[[], object], target: Path, rounds: int) -> float:
    """After one run that fills the caches."""
    times = []
    for _ in range(rounds + 1):
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
        target.unlink()
    return statistics.median(times[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path, help="a release build of tensorcell")
    parser.add_argument("models", type=Path, help="the folder that benches/models.py filled")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| Job | Model | Seconds | onnx-graphsurgeon | Ratio |\n|---|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        target = Path(scratch, "edited.onnx")
        write_adapter(adapter := Path(scratch, "adapter.safetensors"))
        for name, file, model in JOBS:
            source = args.models / f"{model}.onnx"
            has_adapter = name == "merge_lora"
            selected = name.replace("_", "-") + f":file={adapter.name},alpha=16" * has_adapter
            plugin = ROOT / "example-passes/python" / f"{file}.py"
            command = [args.binary, "optimize", source, "-o", target, "--plugin", plugin, "--pass", selected]
            command += ["--allow-read", scratch]
            ours = seconds(partial(subprocess.run, command, check=True, stdout=subprocess.DEVNULL), target, args.rounds)
            twin = run_path(str(ROOT / "tests/editing/graphsurgeon" / f"{name}.py"))[name]
            options = (adapter, 16) if has_adapter else ()
            theirs = seconds(partial(twin, source, target, *options), target, args.rounds)
            print(f"| `{name}` | {model} | {ours:.2f} | {theirs:.2f} | {theirs / ours:.1f} |", flush=True)


if __name__ == "__main__":
    main()
