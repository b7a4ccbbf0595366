"""Times the plugins in example-passes/python, in the sandbox under the default limits, beside NumPy."""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from runpy import run_path
from statistics import geometric_mean, median
from typing import Any

import numpy as np
import onnx

import tensorcell as tc
from sampling.graphs import SHAPES, load

from .numpy_samplers import NumpySamplers

EXAMPLES = Path(__file__).parents[2] / "example-passes/python"
# The number of seeds in a batch, and the options.
SAMPLERS: dict[str, tuple[int, dict[str, Any]]] = {
    "ladies": (512, {"fanout": [512] * 3}),
    "fastgcn": (512, {"fanout": [8192] * 3}),
    "ppr": (64, {}),
    "hard": (1024, {}),
    "similar": (128, {"fanout": [10, 10]}),
    "recency": (256, {"fanout": [10, 10], "tau": 0.1}),
    "seal": (64, {}),
}
RELU = "graph (x: f32[2]) -> (y) { y = Relu(x) }"
EDITED = "from tensorcell_sdk import graph_pass\n\n@graph_pass\ndef edited(graph):\n    print({})\n"
EMPTY = "from tensorcell_sdk import sampler\n\n@sampler\ndef empty(hops):\n    pass\n"


def header(*columns: str) -> None:
    print(f"\n| {' | '.join(columns)} |\n|---|{'--:|' * (len(columns) - 1)}")


def row(name: str, *figures: float) -> None:
    print(
        f"| {name} | {' | '.join(f'{figure:.3g}' if figure < 100 else f'{figure:,.0f}' for figure in figures)} |",
        flush=True,
    )


def milliseconds(works: list[Callable[[Any], object]], make_input: Callable[[], Any], rounds: int) -> list[float]:
    """The median time of each work, after a first round. Each gets its own inputs, so none warms another's cache."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds):
        for work, own in zip(works, times, strict=True):
            given = make_input()
            start = time.perf_counter()
            work(given)
            own.append(time.perf_counter() - start)
    return [1e3 * median(own[1:]) for own in times]


def process(*command: str | Path, cache: Path | None = None) -> tuple[float, float, float]:
    """The seconds of a command, and its peak MiB with and without mapped files. Memory is read every 2 ms."""
    env = os.environ | ({"TENSORCELL_CACHE_DIR": str(cache)} if cache else {})
    resident = private = 0
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=env) as child:
        while child.poll() is None:
            status = Path(f"/proc/{child.pid}/status").read_text()
            kibibytes = Counter({name: int(size) for name, size in re.findall(r"(\w+):\s*(\d+) kB", status)})
            resident = max(resident, kibibytes["VmHWM"])
            private = max(private, kibibytes["RssAnon"] + kibibytes["RssShmem"])
            time.sleep(0.002)
    if child.returncode:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - start, resident / 1024, private / 1024


def editing(args: argparse.Namespace, folder: Path) -> None:
    header("Step", "Seconds")
    (folder / "relu.tcg").write_text(RELU)
    project = folder / "edited"
    process(args.binary, "new", project, "--lang", "python", "--kind", "pass")
    source = project / "plugin.py"

    def run(plugin: Path) -> float:
        command = "optimize", folder / "relu.tcg", "-o", folder / "out.tcg", "--plugin", plugin
        return process(args.binary, *command, cache=folder / "cache")[0]

    def edit(builds: bool) -> float:
        source.write_text(EDITED.format(time.time()))
        if not builds:
            return run(source)
        return process(args.binary, "build", project, cache=folder / "cache")[0] + run(next(project.glob("*.wasm")))

    row("The first Python plugin on a machine", edit(False))
    row("From an edit to the result", median(edit(False) for _ in range(5)))
    row("The same through `build`", median(edit(True) for _ in range(5)))


def samplers(args: argparse.Namespace, folder: Path) -> None:
    arrays = load(args.graphs, args.graph)
    x = np.random.default_rng(0).random((arrays.nodes, 100), np.float32)
    graph = tc.Graph.from_csc(arrays.indptr, arrays.indices, edge_data={"t": arrays.weights}, node_data={"x": x})
    peer = NumpySamplers(arrays.indptr, arrays.indices)
    rng = np.random.default_rng(0)
    linked = arrays.seeds[peer.degrees[arrays.seeds] > 0]

    def draw(size: int, are_pairs: bool) -> Any:
        """A pair is a node with its first neighbour."""
        nodes = rng.choice(linked if are_pairs else arrays.seeds, size, replace=False)
        return np.stack([nodes, arrays.indices[arrays.indptr[nodes]]], 1) if are_pairs else nodes

    header("Sampler", "NumPy, ms", "In process, ms", "Sandbox, ms", "Ratio")
    granted: dict[str, dict[str, Any]] = {"similar": {"columns": ["x"]}, "recency": {"time": "t"}}
    ratios = []
    for name, (size, options) in SAMPLERS.items():
        path = EXAMPLES / f"{name}.py"
        settings = granted.get(name, {})
        columns = {"similar": {"x": x}, "recency": {"times": arrays.weights}}.get(name, {})
        request: dict[str, Any] = {"seed_time": np.full(size, 0.8, np.float32)} if name == "recency" else {}
        works = [partial(getattr(peer, name), **options, **columns, **request)]
        for plugin in (run_path(str(path))[name], tc.load_plugin(path)[name]):
            works.append(partial(tc.Sampler(graph, plugin, **options, **settings).sample, **request))
        times = milliseconds([*works], partial(draw, size, name == "seal"), args.rounds)
        ratios.append(times[0] / times[2])
        row(f"`{name}.py`", *times, ratios[-1])
    print(f"\nThe geometric mean of the ratios is {geometric_mean(ratios):.2f}.")
    (folder / "empty.py").write_text(EMPTY)
    empty = tc.Sampler(graph, tc.load_plugin(folder / "empty.py")["empty"], fanout=[1])
    print(f"A batch of a sampler that does nothing takes {milliseconds([empty.sample], lambda: [0], 500)[0]:.3f} ms.")


def passes(args: argparse.Namespace, folder: Path) -> None:
    """Each side also runs on a model without weights, which gives the time that it takes to start."""
    model, empty, output = folder / "model.onnx", folder / "empty.onnx", folder / "out.onnx"
    # A scale for each column needs opset 13.
    onnx.save(onnx.version_converter.convert_version(onnx.load(args.model), 13), model)
    (folder / "relu.tcg").write_text(RELU)
    tc.load(folder / "relu.tcg").save(empty)

    def peer(name: str, path: Path) -> tuple[float, float, float]:
        output.unlink(missing_ok=True)
        return process(sys.executable, Path(__file__).with_name("numpy_passes.py"), name, path, output)

    def ours(name: str, path: Path) -> tuple[float, float, float]:
        output.unlink(missing_ok=True)
        return process(
            args.binary, "optimize", path, "-o", output, "--plugin", EXAMPLES / "compress.py", "--pass", name
        )

    header("Pass", "Seconds", "Of those, start-up", "Peak MiB", "Without mapped files")
    for name in ("quantize", "prune"):
        for side, run in {"NumPy and onnx": peer, "sandbox": ours}.items():
            seconds, *memory = map(median, zip(*(run(name, model) for _ in range(5)), strict=True))
            row(f"`{name}`, {side}", seconds, median(run(name, empty)[0] for _ in range(5)), *memory)


def operator(args: argparse.Namespace, folder: Path) -> None:
    (folder / "gelu.tcg").write_text("graph (x: f32[N]) -> (y) { y = com.example.Gelu(x) }")
    plugins = run_path(str(EXAMPLES / "gelu.py"))["gelu"], EXAMPLES / "gelu.py"
    sessions = [tc.Session(folder / "gelu.tcg", plugins=[plugin], threads=1) for plugin in plugins]

    def gelu(x: Any) -> Any:
        return 0.5 * x * (1 + np.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))

    header("GELU on", "NumPy, ms", "In process, ms", "Sandbox, ms", "Ratio")
    for count, rounds in [(1_000, 500), (1_000_000, 100), (10_000_000, 10)]:
        feeds = {"x": np.random.default_rng(0).normal(0, 2, count).astype(np.float32)}
        np.testing.assert_allclose(sessions[1].run(None, feeds)[0], gelu(feeds["x"]), atol=1e-5)
        works: list[Callable[[Any], object]] = [lambda feeds: gelu(feeds["x"])]
        # Each has all its turns together, so that none disturbs the allocator of another.
        times = [
            milliseconds([work], feeds.copy, rounds)[0] for work in works + [partial(it.run, None) for it in sessions]
        ]
        row(f"{count:,} values", *times, times[0] / times[2])


def main() -> None:
    tables = {table.__name__: table for table in (editing, samplers, passes, operator)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("graphs", type=Path, help="where the graphs are kept; a missing one is generated")
    parser.add_argument("model", type=Path, help="the model for the passes")
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--graph", choices=SHAPES, default="large")
    parser.add_argument("--rounds", type=int, default=40, help="how many batches each sampler draws")
    args = parser.parse_args()
    for name in args.tables:
        with tempfile.TemporaryDirectory() as folder:
            tables[name](args, Path(folder))


if __name__ == "__main__":
    main()
