"""The command line of the examples that train one model on Tensorcell's batches and on another library's."""

import argparse
from collections.abc import Callable
from pathlib import Path
from statistics import mean
from typing import Any

import torch

import cora


def main(about: str | None, score: Callable[[Any, Any], float], loaders: dict[str, Any], seeds: int = 5) -> None:
    """`score(data, loader)` trains a model and tests it, in percent. Tensorcell's is the first of the two `loaders`."""
    parser = argparse.ArgumentParser(description=about)
    parser.add_argument("folder", nargs="?", type=Path, help=cora.FOLDER_HELP)
    parser.add_argument("--compare", action="store_true", help="fail if the two differ by more than 2 points")
    args = parser.parse_args()
    data = cora.for_pyg(args.folder)
    means = []
    for name, loader in list(loaders.items())[: 2 if args.compare else 1]:
        scores = []
        for seed in range(seeds):
            torch.manual_seed(seed)
            scores.append(score(data, loader))
        means.append(mean(scores))
        print(f"{name}: {means[-1]:.1f}% over {seeds} seeds")
    raise SystemExit(max(means) - min(means) > 2)


def accuracy(scores: Any, data: Any) -> float:
    """On the test nodes, in percent."""
    return 100 * float((scores.argmax(1) == data.y)[data.test_mask].float().mean())
