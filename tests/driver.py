"""Drives the built command as a user does."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import onnx

ROOT = Path(__file__).parent.parent
BINARY = Path(os.environ.get("TENSORCELL", ROOT / "target/debug/tensorcell")).resolve()
# An emulator and its arguments, for a binary of another platform.
RUNNER = os.environ.get("TENSORCELL_RUNNER", "").split()


class Tensorcell:
    def __init__(self, folder):
        self.folder = folder

    def __call__(self, *args):
        command, timeout = [*RUNNER, BINARY, *map(str, args)], 1800 if RUNNER else 120
        return subprocess.run(command, cwd=self.folder, capture_output=True, encoding="utf-8", timeout=timeout)

    def ok(self, *args):
        done = self(*args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def json(self, *args):
        return json.loads(self.ok(*args, "--json"))

    def refuses(self, *args):
        """Checks for exit code 1, one line, and no file made or changed. Returns the line."""
        before = self.files()
        done = self(*args)
        assert done.returncode == 1, done.stdout + done.stderr
        assert done.stderr.startswith("error: ") and done.stderr.count("\n") == 1, done.stderr
        assert self.files() == before
        return done.stderr

    def files(self):
        return {path: path.read_bytes() for path in self.folder.rglob("*") if path.is_file()}

    def write(self, name, content):
        """Stores a model, arrays by name, one array, text or bytes. Returns the name."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        match content:
            case onnx.ModelProto():
                path.write_bytes(content.SerializeToString())
            case dict():
                np.savez(path, **content)
            case np.ndarray():
                np.save(path, content)
            case str():
                path.write_text(content)
            case _:
                path.write_bytes(content)
        return name

    def arrays(self, name):
        with np.load(self.folder / name) as arrays:
            return dict(arrays)

    def run(self, model, feeds, *flags):
        """The outputs of a model file, by name."""
        self.ok("run", model, "--inputs", self.write("in.npz", feeds), "-o", "out.npz", *flags)
        return self.arrays("out.npz")

    def optimize(self, model, *flags):
        """Takes and returns an `onnx.ModelProto`."""
        self.ok("optimize", self.write("before.onnx", model), "-o", "after.onnx", *flags)
        return onnx.load(self.folder / "after.onnx")
