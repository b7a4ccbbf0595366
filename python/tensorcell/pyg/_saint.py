"""Random subgraphs, as in GraphSAINT."""

import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from torch_geometric.data import Data

from .._arguments import PathLike, as_flag, as_path, whole
from .._errors import Error
from .._functions import Function
from .._plugin import Offer
from .._policy import Policy, sampler_name
from .._torch import draw_seed
from ._backend import Backend
from ._backends import backend
from ._ids import EDGE, NODE
from ._norms import Norms, estimate_norms, load_norms, save_norms
from ._preset import SubgraphLoader, rebuilt_loader
from ._sparse import matrix_name

# The most that a standard sampler takes for an option that is a count.
_LARGEST_COUNT = 100_000_000
# PyG's batches have no norms unless they were counted, and each of its draws of an edge gives one.
_AS_IN_PYG = {"norms": False, "redraw": True}


class _NotTheDefault(int):
    """Lightning leaves out an argument that is PyTorch's default, but these loaders require a `batch_size`."""


class GraphSAINTSampler(SubgraphLoader):
    """What the three loaders share. Each step is an input of its own, and has no seeds."""

    def _draw(
        self,
        data: Any,
        options: dict[str, Any],
        num_steps: int,
        sample_coverage: int,
        save_dir: PathLike | None,
        log: bool,
        policy: str | Offer | Function,
        transform: Callable[[Any], Any] | None,
        keywords: dict[str, Any],
    ) -> None:
        self._check_plain(data)
        graph = backend(data)
        self.N = graph.node_counts[NODE]
        if not self.N:
            raise Error("`data` has no nodes")
        # To predict with a loader that a hook made, Lightning adds this and replaces `batch_size` with 1.
        if keywords.get("batch_sampler") is not None and rebuilt_loader(keywords) is None:
            raise Error(f"{type(self).__name__} does not take `batch_sampler`; in Lightning, make it outside of hooks")
        self.num_steps = whole(num_steps, "`num_steps`")
        self.sample_coverage = whole(sample_coverage, "`sample_coverage`")
        self.save_dir = save_dir
        self.log = as_flag(log, "`log`")
        if self.sample_coverage and isinstance(data, Data):
            _check_can_have_norms(data)
        declared = Policy.find(policy).options
        keywords = {name: value for name, value in _AS_IN_PYG.items() if name in declared} | keywords
        self._seeded = np.zeros(self.num_steps, bool)
        steps = np.zeros(self.num_steps, np.int64)
        self._construct(data, steps, options | {"policy": policy}, transform, keywords)
        self.policy = policy
        self.E = self._bind().setup.source.graph.num_edges()
        self.__dict__["batch_size"] = _NotTheDefault(1)
        if self.sample_coverage:
            rebuilt = rebuilt_loader(keywords)
            self.node_norm, self.edge_norm = (
                self._norms() if rebuilt is None else (rebuilt.node_norm, rebuilt.edge_norm)
            )

    def _sample_from(self, new: Backend) -> None:
        if self.sample_coverage and not new.has_graph_of(self._backend):
            raise Error("the new `data` has other edges than those that the norms were counted on; make a new loader")
        super()._sample_from(new)
        self.E = self._sampler._prepare().source.graph.num_edges()

    def _norms(self) -> Norms:
        file = None if self.save_dir is None else Path(as_path(self.save_dir, "`save_dir`")) / self._filename
        if file is not None and file.exists():
            return load_norms(file, self.N, self.E)
        sampler: Any = self._bind().setup.bind(links=False, threads=max(self._threads, 1))
        sources = self._backend.all_edges()[EDGE][0]
        seed = draw_seed(self.generator)
        norms = estimate_norms(sampler, sources, self.sample_coverage, seed, self._threads > 0, self.log)
        if file is not None:
            save_norms(norms, file)
        return norms

    @property
    def _filename(self) -> str:
        """Unlike PyG's, it depends on all that the loader knows to change the norms."""
        options = sorted((name, str(value)) for name, value in self._sampler.options.items() if name != "limits")
        digest = zlib.crc32(repr((sampler_name(self.policy), options, self.N, self.E)).encode())
        return f"{type(self).__name__.lower()}_{self.sample_coverage}_{digest:08x}.pt"

    def _label(self, out: Any, metadata: tuple[Any, ...]) -> None:
        super()._label(out, metadata)
        nodes, edges = metadata
        out["num_nodes"] = len(nodes)
        if self.sample_coverage:
            out["node_norm"] = self.node_norm.index_select(0, nodes)
            out["edge_norm"] = self.edge_norm.index_select(0, edges)


class _NodeOrEdgeSampler(GraphSAINTSampler):
    _MODE: ClassVar[str]

    def __init__(
        self,
        data: Any,
        batch_size: int,
        num_steps: int = 1,
        sample_coverage: int = 0,
        save_dir: PathLike | None = None,
        log: bool = True,
        *,
        policy: str | Offer | Function = "saint",
        transform: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        options = {"mode": self._MODE, "budget": _budget(batch_size)}
        self._draw(data, options, num_steps, sample_coverage, save_dir, log, policy, transform, kwargs)


class GraphSAINTNodeSampler(_NodeOrEdgeSampler):
    """`torch_geometric.loader.GraphSAINTNodeSampler`, with its arguments and its batches."""

    _MODE = "node"


class GraphSAINTEdgeSampler(_NodeOrEdgeSampler):
    """`torch_geometric.loader.GraphSAINTEdgeSampler`, with its arguments and its batches.

    As in the paper, it draws `u -> v` in proportion to `1/out(u) + 1/in(v)`. PyG 2.7 uses `in(u) + out(v)`.
    """

    _MODE = "edge"


class GraphSAINTRandomWalkSampler(GraphSAINTSampler):
    """`torch_geometric.loader.GraphSAINTRandomWalkSampler`, with its arguments and its batches."""

    def __init__(
        self,
        data: Any,
        batch_size: int,
        walk_length: int,
        num_steps: int = 1,
        sample_coverage: int = 0,
        save_dir: PathLike | None = None,
        log: bool = True,
        *,
        policy: str | Offer | Function = "saint",
        transform: Callable[[Any], Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self.walk_length = whole(walk_length, "`walk_length`", 0, _LARGEST_COUNT)
        options = {"mode": "walk", "budget": _budget(batch_size), "length": self.walk_length}
        self._draw(data, options, num_steps, sample_coverage, save_dir, log, policy, transform, kwargs)


def _budget(batch_size: Any) -> int:
    return whole(batch_size, "`batch_size`", 1, _LARGEST_COUNT)


def _check_can_have_norms(data: Any) -> None:
    if matrix := matrix_name(data):
        raise Error(f"`sample_coverage` needs the edges as `edge_index`, not as `{matrix}`")
    for name in ("node_norm", "edge_norm"):
        if name in data:
            raise Error(f"`data` has an attribute {name!r} already, which `sample_coverage` would replace")
