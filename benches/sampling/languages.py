"""The same pass and the same sampler in each language: size, load time and speed, with DGL's samplers beside them."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import tensorcell as tc

from .beside_dgl import as_dgl, neighbor_peers, use_threads
from .graphs import SHAPES, Arrays, load
from .ours import BATCH, FANOUT, as_graph, epoch
from .timing import Work, rate

EXAMPLES = Path(__file__).parents[2] / "example-passes"
LAYERS = 500
LOAD = """
import sys, time
from tensorcell import load_plugin
start = time.perf_counter()
load_plugin(sys.argv[1])
print(time.perf_counter() - start)
"""


def output(*command: str | Path, cache: Path) -> str:
    env = {**os.environ, "TENSORCELL_CACHE_DIR": str(cache)}
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, env=env).stdout


def build(binary: Path, language: str, name: str, folder: Path) -> Path:
    """In a copy, which a later run with the same folder builds again only if it has changed."""
    project = shutil.copytree(EXAMPLES / language / name, folder / language / name, dirs_exist_ok=True)
    return Path(json.loads(output(binary, "build", project, "--json", cache=folder / "cache"))["output"])


def loads(plugin: Path) -> tuple[float, float]:
    """The seconds of a first load and of the best later one, each in a new process."""
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (float(output(sys.executable, "-c", LOAD, plugin, cache=Path(cache))) for _ in range(4))
    return first, min(later)


def pass_seconds(binary: Path, plugin: Path, folder: Path) -> float:
    """For a chain of Conv and BatchNormalization. It includes the host's folding, but not its check of results."""
    weights = "w = f32[2,2,1]{0.5, 0.25, 0.25, 0.5}\n" + "".join(f"{name} = f32[2]{{1, 2}}\n" for name in "sbmv")
    layers = (f"c{i} = Conv(x{i}, w)\nx{i + 1} = BatchNormalization(c{i}, s, b, m, v)\n" for i in range(LAYERS))
    (folder / "chain.tcg").write_text(f"graph (x0: f32[1,2,4]) -> (x{LAYERS}) {{\n{weights}{''.join(layers)}}}")
    command: list[str | Path] = [binary, "optimize", folder / "chain.tcg", "-o", folder / "out.tcg", "--plugin", plugin]
    reports = [json.loads(output(*command, "--json", cache=folder / "cache")) for _ in range(3)]
    if "BatchNormalization" in (folder / "out.tcg").read_text():
        sys.exit(f"{plugin} left a BatchNormalization")
    return float(min(report["passes"][0]["seconds"] for report in reports))


def sampler_rates(plugins: dict[str, Path], arrays: Arrays, seconds: float) -> dict[str, float]:
    """Edges a second on one thread: the best of three turns, after a batch that builds indexes and buffers."""
    use_threads(1)
    graph = as_graph(arrays)
    offers: dict[str, str | tc.Offer] = {name: tc.load_plugin(path)["uniform"] for name, path in plugins.items()}
    if "python" in plugins:
        offers["python, with arrays"] = tc.load_plugin(EXAMPLES / "python/uniform.py")["uniform"]
    offers["standard"] = "neighbor"
    works: dict[str, Work] = {
        name: epoch(graph, arrays, BATCH, offer, fanout=FANOUT, threads=1) for name, offer in offers.items()
    }
    works |= neighbor_peers(as_dgl(arrays), arrays, BATCH, None)
    for work in works.values():
        next(iter(work()))
    turns = [{name: rate(work, seconds) for name, work in works.items()} for _ in range(3)]
    return {name: max(turn[name] for turn in turns) for name in works}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("graphs", type=Path, help="where the graphs are kept; a missing one is generated")
    parser.add_argument("--languages", nargs="+", required=True)
    parser.add_argument("--tables", nargs="+", choices=["plugins", "samplers"], default=["plugins", "samplers"])
    parser.add_argument("--graph", choices=SHAPES, default="large")
    parser.add_argument("--seconds", type=float, default=1.0, help="the length of a turn")
    parser.add_argument("--projects", type=Path, default=Path("target/languages"), help="where the plugins are built")
    args = parser.parse_args()

    if "plugins" in args.tables:
        print(f"| Language | File, KB | First load, ms | Cached load, ms | {LAYERS} folds, ms |\n{'|---' * 5}|")
        for language in args.languages:
            plugin = build(args.binary, language, "fold-batch-norm", args.projects)
            times = (*loads(plugin), pass_seconds(args.binary, plugin, args.projects))
            cells = " | ".join(f"{seconds * 1e3:,.1f}" for seconds in times)
            print(f"| {language} | {plugin.stat().st_size / 1e3:,.0f} | {cells} |", flush=True)
    if "samplers" in args.tables:
        plugins = {language: build(args.binary, language, "uniform", args.projects) for language in args.languages}
        rates = sampler_rates(plugins, load(args.graphs, args.graph), args.seconds)
        print(f"\n| Sampler | M edges/s | Ratio to `neighbor` | Ratio to DGL's faster |\n{'|---' * 4}|")
        peer = max(rates["DGL"], rates["DGL fused"])
        for name, edges in rates.items():
            print(f"| {name} | {edges / 1e6:.3g} | {edges / rates['standard']:.2f} | {edges / peer:.2f} |")


if __name__ == "__main__":
    main()
