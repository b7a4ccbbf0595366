"""Ragged tensors, selected rows and channels beside NumPy and `queue.Queue`: python benches/ragged.py"""

import queue
import tempfile
import threading
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tensorcell as tc

random = np.random.default_rng(0)


def prepared(node: str, **inputs: Any) -> Callable[[], Any]:
    types = {name: getattr(x, "type", None) or tc.Type.tensor(x.dtype, x.shape) for name, x in inputs.items()}
    ports = ", ".join(f"{name}: {ty}" for name, ty in types.items())
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.tcg")
        path.write_text(f"graph ({ports}) -> (y) {{ y = {node.replace('tc.', 'ai.tensorcell.')} }}")
        session = tc.Session(path)
    return lambda: session.run(None, inputs)


def report(name: str, ours: Callable[[], Any], theirs: Callable[[], Any]) -> None:
    own, peer = (min(timeit.repeat(call, number=1, repeat=4)) for call in (ours, theirs))
    print(f"{name:34} {own * 1e3:9.3f} ms {peer * 1e3:9.3f} ms {peer / own:6.1f}x")


def compare(sequences: int, width: int) -> None:
    lengths = random.integers(1, 20, sequences)
    values, table = (random.random((rows, width), np.float32) for rows in (lengths.sum(), 50_000))
    x = tc.Ragged.from_lengths(values, lengths)
    ids = random.integers(len(table), size=len(values))
    starts = x.offsets[0][:-1]
    rows = tc.SelectedRows(ids, values, len(table))

    def softmax() -> Any:
        powers = np.exp(values - np.repeat(np.maximum.reduceat(values, starts), lengths, 0))
        return powers / np.repeat(np.add.reduceat(powers, starts), lengths, 0)

    def pad() -> None:
        np.zeros((sequences, lengths.max(), width), np.float32)[np.arange(lengths.max()) < lengths[:, None]] = values

    def merge() -> None:
        distinct, places = np.unique(ids, return_inverse=True)
        np.add.at(np.zeros((len(distinct), width), np.float32), places, values)

    for name, ours, theirs in [
        ("sum", prepared("tc.RaggedPool(x)", x=x), lambda: np.add.reduceat(values, starts)),
        ("max", prepared('tc.RaggedPool<mode="max">(x)', x=x), lambda: np.maximum.reduceat(values, starts)),
        ("softmax", prepared("tc.RaggedSoftmax(x)", x=x), softmax),
        ("pad", prepared("tc.RaggedToPadded(x)", x=x), pad),
        (
            "gather",
            prepared("Gather(t, i)", t=table, i=tc.Ragged(ids, x.offsets)),
            lambda: table.take(ids, 0),
        ),
        ("add rows", prepared("Add(t, r)", t=table, r=rows), lambda: np.add.at(table.copy(), ids, values)),
        ("merge rows", prepared("tc.SelectedRowsMerge(r)", r=rows), merge),
    ]:
        report(f"{name}, {sequences} x ~10 x {width}", ours, theirs)


def pass_on(put: Callable[[Any], None], get: Callable[[], Any]) -> None:
    item = np.zeros(16, np.float32)
    threading.Thread(target=lambda: list(map(put, [item] * 2000))).start()
    for _ in range(2000):
        get()


if __name__ == "__main__":
    for size in [(1_000, 64), (10_000, 64), (100_000, 1)]:
        compare(*size)
    channel = tc.Channel("f32[?]", 16)
    peer = queue.Queue[Any](16)
    report(
        "2,000 items between threads",
        lambda: pass_on(channel.send, channel.receive),
        lambda: pass_on(peer.put, peer.get),
    )
