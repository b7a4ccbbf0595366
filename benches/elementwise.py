"""Graphs of element-wise operators beside onnxruntime and OpenVINO, through Python.

The runtimes take turns in one process. A speed above 1 means that Tensorcell is faster than the faster peer.
"""

import argparse
from statistics import geometric_mean

import numpy as np
import onnx

from call_timing import agree, fastest, model, opened
from runtimes import PEERS
from workloads import Feeds

M = (1000, 1000)
# The inputs' shapes, the outputs, and the nodes. A name such as `c0_5` is the constant 0.5.
GRAPHS: dict[str, tuple[dict[str, tuple[int, ...]], str, str]] = {
    "log(exp(a + b))": ({"a": M, "b": M}, "y", "s = Add(a, b) e = Exp(s) y = Log(e)"),
    "relu(a * b + c)": ({"a": M, "b": M, "c": M}, "y", "p = Mul(a, b) s = Add(p, c) y = Relu(s)"),
    "polynomial of degree 4": (
        {"x": M},
        "y",
        "a = Mul(x, c0_3) b = Add(a, c1_5) c = Mul(b, x) d = Sub(c, c0_7) e = Mul(d, x) f = Add(e, c2) "
        "g = Mul(f, x) y = Add(g, c0_1)",
    ),
    "gates of an LSTM": (
        dict.fromkeys("ifgoc", M),
        "h n",
        "si = Sigmoid(i) sf = Sigmoid(f) so = Sigmoid(o) tg = Tanh(g) k = Mul(sf, c) w = Mul(si, tg) n = Add(k, w) "
        "t = Tanh(n) h = Mul(so, t)",
    ),
    "Huber loss": (
        {"a": M, "b": M},
        "y",
        "d = Sub(a, b) m = Abs(d) s = Mul(d, d) q = Mul(s, c0_5) l = Sub(m, c0_5) n = Less(m, c1) y = Where(n, q, l)",
    ),
    "rows and columns broadcast": (
        {"x": M, "mean": (1000, 1), "scale": (1000, 1), "gain": (1000,), "bias": (1000,)},
        "y",
        "d = Sub(x, mean) n = Mul(d, scale) g = Mul(n, gain) b = Add(g, bias) y = Tanh(b)",
    ),
    "three channels, last": (
        {"x": (577, 578, 3), "mean": (3,), "scale": (3,)},
        "y",
        "d = Sub(x, mean) n = Mul(d, scale) y = Clip(n, c0, c1)",
    ),
    "a step of Adam": (
        dict.fromkeys("wgmv", M),
        "w1 m1 v1",
        "a = Mul(m, c0_9) b = Mul(g, c0_1) m1 = Add(a, b) s = Mul(g, g) p = Abs(v) c = Mul(p, c0_99) "
        "d = Mul(s, c0_01) v1 = Add(c, d) r = Sqrt(v1) e = Add(r, c0_001) q = Div(m1, e) u = Mul(q, c0_01) "
        "w1 = Sub(w, u)",
    ),
    "log(exp(a + b)) on 3x2": ({"a": (3, 2), "b": (3, 2)}, "y", "s = Add(a, b) e = Exp(s) y = Log(e)"),
}


def build(shapes: dict[str, tuple[int, ...]], outputs: str, text: str) -> tuple[bytes, Feeds]:
    rng = np.random.default_rng(0)
    feeds = {name: rng.standard_normal(shape, np.float32) for name, shape in shapes.items()}
    nodes = onnx.parser.parse_graph(f"timed () => () {{ {text} }}").node
    free = {name for node in nodes for name in node.input} - {node.output[0] for node in nodes} - feeds.keys()
    constants = {name: np.array(name[1:].replace("_", "."), np.float32) for name in sorted(free)}
    return model(nodes, feeds, constants, outputs.split(), 21), feeds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="time only the graphs whose name holds this text")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--seconds", type=float, default=0.05, help="the length of a turn")
    args = parser.parse_args()
    print("| Graph | Threads | Tensorcell µs | onnxruntime | OpenVINO | Speed |\n|---|--:|--:|--:|--:|--:|")
    for threads in args.threads:
        large = []
        for name in (name for name in GRAPHS if args.only in name):
            source, feeds = build(*GRAPHS[name])
            calls = opened(source, feeds, ["tensorcell", *PEERS], threads)
            want = calls[1]()
            if not agree(calls[0](), want):
                raise SystemExit(f"{name}: the results differ")
            # The rest lets the last runtime's threads stop spinning.
            ours, *peers = fastest(calls, args.seconds, rounds=3, rest=0.05 * (threads > 1))
            large += [min(peers) / ours] * (want[0].size > 1000)
            times = " | ".join(f"{time:.1f}" for time in (ours, *peers))
            print(f"| {name} | {threads} | {times} | {min(peers) / ours:.2f} |", flush=True)
        if large:
            print(f"| Geometric mean, a million values | {threads} | | | | {geometric_mean(large):.2f} |")


if __name__ == "__main__":
    main()
