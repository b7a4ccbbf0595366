"""Greedy decoding with distilgpt2 and its key-value cache, through Python, beside onnxruntime and OpenVINO.

The runtimes take turns for several rounds, each time in a session that has seen none of the shapes, and must choose the
same tokens. A figure is the fastest round. A ratio above 1 means that Tensorcell is faster than the faster peer.
"""

import argparse
import time
from pathlib import Path

import numpy as np

from runtimes import PEERS, Run, opener
from workloads import PAST, continuation

PROMPT = 8


def decode(run: Run, prompt: int, count: int) -> list[int]:
    feeds = continuation((1, prompt, 0))
    tokens = []
    for position in range(prompt, prompt + count):
        logits, *present = run(feeds)
        tokens.append(int(logits[0, -1].argmax()))
        feeds = {
            "input_ids": np.array([tokens[-1:]], np.int64),
            "attention_mask": np.ones((1, position + 1), np.int64),
            "position_ids": np.array([[position]], np.int64),
        } | dict(zip(PAST, present, strict=True))
    return tokens


def measure(runtime: str, threads: int, model: Path, count: int) -> tuple[float, list[int]]:
    """Milliseconds per token, and the tokens."""
    # OpenVINO would overwrite the results that the next step reads, were they shared.
    run = opener(runtime, threads, share_outputs=False)(model)
    decode(run, 1, 2)
    start = time.perf_counter()
    tokens = decode(run, PROMPT, count)
    return (time.perf_counter() - start) / count * 1e3, tokens


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="the folder that benches/models.py filled")
    parser.add_argument("--tokens", type=int, default=128)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| Threads | ms per token | onnxruntime | OpenVINO | Speed |\n|--:|--:|--:|--:|--:|")
    for threads in args.threads:
        best = dict.fromkeys(("tensorcell", *PEERS), float("inf"))
        chosen = {}
        for runtime in [*best] * args.rounds:
            took, chosen[runtime] = measure(runtime, threads, args.models / "distilgpt2-past.onnx", args.tokens)
            best[runtime] = min(best[runtime], took)
        if any(tokens != chosen["onnxruntime"] for tokens in chosen.values()):
            raise SystemExit(f"the runtimes chose different tokens: {chosen}")
        cells = [*best.values(), min(best[peer] for peer in PEERS) / best["tensorcell"]]
        print(f"| {threads} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
