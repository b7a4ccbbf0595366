"""GraphSAINT's norms as PyG defines them, estimated by counting how often batches have each node and each edge."""

import itertools
import os
import pickle
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from .._arrays import Array
from .._errors import Error
from .._request import Request
from .._sampler import Sampler
from ._host import sample_now
from ._ids import EDGE, NODE

# PyG's values for what no batch had: a node's count, an edge's norm, and its norm if no batch had its source either.
_UNSEEN_NODE_COUNT = 0.1
_LARGEST_EDGE_NORM = 1e4
_UNSEEN_SOURCE_NORM = 0.1
# Empty batches in a row, after which the sampler is taken to give no others.
_PATIENCE = 1000


class Norms(NamedTuple):
    node: Any
    """1 / (nodes * P(node))"""
    edge: Any
    """P(source) / P(edge)"""


def estimate_norms(sampler: Sampler, sources: Array, coverage: int, seed: int, ahead: bool, log: bool) -> Norms:
    """Samples until the batches have `coverage` times as many nodes as the graph. `sources` has one for each edge."""
    nodes = np.zeros(sampler.graph.num_nodes(), np.float32)
    edges = np.zeros(len(sources), np.float32)
    rng = np.random.default_rng(seed)
    requests = (Request({NODE: np.empty(0, np.int64)}, seed=int(rng.integers(2**63))) for _ in itertools.count())
    wanted = len(nodes) * coverage
    batches = 0
    sampled = 0
    with tqdm(total=wanted, desc="Estimating GraphSAINT's norms", disable=not log) as progress:
        for batch in sampler.prefetch(requests) if ahead else map(partial(sample_now, sampler), requests):
            nodes[batch.node[NODE]] += 1
            edges[batch.edge[EDGE]] += 1
            batches += 1
            progress.update(min(len(batch.node[NODE]), wanted - sampled))
            sampled += len(batch.node[NODE])
            if sampled >= wanted:
                break
            if not sampled and batches == _PATIENCE:
                raise Error(f"`sample_coverage` cannot be reached: the first {_PATIENCE} batches have no nodes")
    with np.errstate(divide="ignore", invalid="ignore"):
        np.divide(nodes[sources], edges, out=edges)
    edge_norm = torch.from_numpy(edges).nan_to_num_(_UNSEEN_SOURCE_NORM).clamp_(max=_LARGEST_EDGE_NORM)
    nodes[nodes == 0] = _UNSEEN_NODE_COUNT
    return Norms(torch.from_numpy(batches / len(nodes) / nodes), edge_norm)


def save_norms(norms: Norms, file: Path) -> None:
    """Atomically, since other ranks may be reading the file."""
    unfinished = file.with_suffix(f".{os.getpid()}.tmp")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with unfinished.open("wb") as stream:
            torch.save(tuple(norms), stream)
        unfinished.replace(file)
    except OSError as error:
        raise Error(f"`save_dir`: cannot write {str(file)!r}: {error.strerror}") from None


def load_norms(file: Path, nodes: int, edges: int) -> Norms:
    try:
        norms = Norms(*torch.load(file, weights_only=True))
        fits = [each.shape for each in norms] == [(nodes,), (edges,)]
    except (OSError, EOFError, RuntimeError, TypeError, AttributeError, LookupError, pickle.UnpicklingError):
        fits = False
    if not fits:
        raise Error(f"`save_dir`: {str(file)!r} does not hold this graph's norms; delete it")
    return norms
