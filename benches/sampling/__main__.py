"""Times Tensorcell and its peers in one process, taking turns. Run a suite in the environment of its peers."""

import argparse
from importlib import import_module
from pathlib import Path

from .graphs import SHAPES, load
from .timing import HEADER

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "suite", choices=["dgl", "dgl_adapters", "pyg", "epochs", "cold", "papers", "pyg_data", "pyg_loaders"]
)
parser.add_argument("folder", type=Path, help="where the graphs are kept; missing ones are generated")
parser.add_argument("--graphs", nargs="+", choices=SHAPES, default=list(SHAPES))
parser.add_argument("--works", nargs="+", default=[""], help="only the works whose names start so")
parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
parser.add_argument("--seconds", type=float, default=1.0, help="the length of a turn")
args = parser.parse_args()

suite = import_module(f".beside_{args.suite}" if args.suite in ("dgl", "pyg") else f".{args.suite}", __package__)
print(HEADER)
for shape in args.graphs:
    for comparison in suite.comparisons(load(args.folder, shape), args.threads):
        if comparison.name.startswith(tuple(args.works)):
            print(f"| {shape} | {comparison.run(args.seconds)} |", flush=True)
