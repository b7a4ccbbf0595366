"""The runtime-only example beside the full command, on models saved by `optimize --pass cpu`.

The two take turns, and each one's time is its fastest run.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np

TURNS = 3


def output(*command: object, folder: str | None = None) -> str:
    return subprocess.check_output(list(map(str, command)), cwd=folder, text=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ["command", "example", "folder"]:
        parser.add_argument(name, type=lambda path: Path(path).resolve())
    parser.add_argument("--models", nargs="+", help="by default, all in the folder")
    parser.add_argument("--runs", type=int, default=20, help="in each turn")
    args = parser.parse_args()

    print("| Model | Full, ms | Runtime only, ms | Ratio |\n|---|--:|--:|--:|")
    for name in args.models or sorted(path.stem for path in args.folder.glob("*.onnx")):
        model = args.folder / f"{name}.onnx"
        inputs = args.folder / f"{name}.npz"
        with tempfile.TemporaryDirectory() as scratch:
            saved = Path(scratch, "cpu.onnx")
            arrays = np.load(inputs)
            output(args.command, "optimize", model, "--pass", "cpu", "-o", saved)
            files: list[Path] = []
            for port in json.loads(output(args.command, "inspect", saved, "--json"))["inputs"]:
                files.append(Path(scratch, f"input-{len(files)}.npy"))
                np.save(files[-1], arrays[port["name"]])
            full = lean = float("inf")
            for _ in range(TURNS):
                report = output(args.command, "run", model, "--inputs", inputs, "--repeat", args.runs, "--json")
                full = min(full, json.loads(report)["repeat"]["fastest_seconds"])
                seconds, _ = output(args.example, saved, args.runs + 1, *files, folder=scratch).split()
                lean = min(lean, float(seconds))
        print(f"| {name} | {full * 1e3:.2f} | {lean * 1e3:.2f} | {lean / full:.2f} |", flush=True)


if __name__ == "__main__":
    main()
