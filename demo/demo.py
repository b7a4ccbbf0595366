"""Rewrites a small network with a .wasm pass, runs it, and stops a runaway plugin: python demo/demo.py BINARY

An emulator and its arguments may stand before BINARY.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parent.parent
FILES = ["demo/net.tcg", "example-passes/fold-batch-norm.wasm", "example-passes/runaway.wasm"]


def demo(program: list[str], folder: Path) -> None:
    def show(command: str, exit_code: int = 0) -> None:
        print(f"\n$ tensorcell {command}", flush=True)
        if subprocess.run([*program, *command.split()], cwd=folder).returncode != exit_code:
            sys.exit(f"The demo expected exit code {exit_code}.")

    for name in FILES:
        shutil.copy(ROOT / name, folder)
    np.save(folder / "image.npy", np.random.default_rng(0).standard_normal((2, 1, 6, 6), dtype=np.float32))

    print("1. A small network, before and after a pass that is loaded from a .wasm file")
    show("inspect net.tcg --text")
    show("optimize net.tcg -o folded.onnx --plugin fold-batch-norm.wasm")
    show("inspect folded.onnx --text")

    print("\n2. Both run. The original goes without any rewrite, so that it is a fair witness")
    show("run net.tcg --input image=image.npy -o before.npz --skip cpu")
    show("run folded.onnx --input image=image.npy -o after.npz")
    with np.load(folder / "before.npz") as before, np.load(folder / "after.npz") as after:
        np.testing.assert_allclose(after["scores"], before["scores"], rtol=1e-5)
        print(
            f"\nThe outputs are equal: they differ by {np.abs(after['scores'] - before['scores']).max():.0e} at most."
        )

    print("\n3. A plugin that damages the graph and then loops for ever")
    show("optimize net.tcg -o damaged.onnx --plugin runaway.wasm", exit_code=1)
    if (folder / "damaged.onnx").exists():
        sys.exit("The demo expected no output file.")
    print("\nIt was stopped, and no file was written.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        demo([*sys.argv[1:-1], str(Path(sys.argv[-1]).resolve())], Path(scratch))
