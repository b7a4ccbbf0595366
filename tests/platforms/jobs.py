"""Commands that must give the same on every platform. `python jobs.py FOLDER` records their inputs and results."""

import shutil
import sys
from pathlib import Path

import numpy as np

from driver import ROOT, Tensorcell
from small_networks import NETWORKS

PLUGINS = ["fold-batch-norm.wasm", "top-p.wasm"]
SAMPLERS = {
    "uniform": "--sampler neighbor --fanout 5,3",
    "weighted": "--sampler neighbor:weight=w --fanout 5,3",
    "temporal": "--sampler neighbor:time=t,replace=true --fanout 4,4",
    "labor": "--sampler labor:weight=w --fanout 5,3",
    "saint": "--sampler saint:mode=edge,budget=100",
    "saint-walk": "--sampler saint:mode=walk,budget=50",
    "ladies": "--sampler ladies --fanout 200,20",
    "fastgcn": "--sampler fastgcn --fanout 100,100",
    "hgt": "--sampler hgt:max_neighbors=10 --fanout 30,30",
    "ppr": "--sampler ppr:eps=0.001",
    "negative": "--sampler negative:amount=3,distribution=degree",
    "node2vec": "--sampler walk:p=0.5,q=2,weight=w",
    "pinsage": "--sampler pinsage",
    "top-p": "--plugin top-p.wasm --sampler top-p:weight=w --fanout 5,3",
}
# Each job is the name of its result, and the command that writes it.
SAMPLES = {
    f"{name}.npz": f"sample graph.npz --seeds {'timed' if 'time=' in flags else 'seeds'}.npz --seed 7 {flags}"
    for name, flags in SAMPLERS.items()
}
GRAPHS = {f"{name}-cpu.onnx": f"optimize {name}.onnx --pass cpu" for name in NETWORKS}
GRAPHS["plugin.onnx"] = "optimize convolutions.onnx --plugin fold-batch-norm.wasm"


def write_inputs(tc):
    for name, make in NETWORKS.items():
        model, feeds = make()
        tc.write(f"{name}.onnx", model)
        tc.write(f"{name}.npz", feeds)
    rng, nodes, edges = np.random.default_rng(0), 500, 9000
    ends = {"src": rng.integers(0, nodes, edges), "dst": (rng.random(edges) ** 2 * nodes).astype(np.int64)}
    tc.write("graph.npz", ends | {"w": rng.random(edges, np.float32), "t": rng.integers(0, 100, edges)})
    seeds = {"seeds": rng.permutation(nodes)[:40]}
    tc.write("seeds.npz", seeds)
    tc.write("timed.npz", seeds | {"seed_time": rng.integers(30, 100, 40)})
    for name in PLUGINS:
        shutil.copy(ROOT / "example-passes" / name, tc.folder)


def record(folder):
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "results").mkdir(parents=True)
    tc = Tensorcell(folder / "inputs")
    write_inputs(tc)
    for result, command in (SAMPLES | GRAPHS).items():
        tc.ok(*command.split(), "-o", folder / "results" / result)
    tc.ok("new", folder / "results/project", "--kind", "pass", "--lang", "c")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
