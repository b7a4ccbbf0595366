"""The batches of skip-gram models: windows on random walks, and on rows of random nodes."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch

from .._arguments import whole
from .._arrays import Array
from .._batch import Batch
from .._errors import Error
from .._functions import Function
from .._graph import Graph
from .._plugin import Offer
from .._request import Request
from .._sampler import Sampler
from ._epochs import DATA_LOADER_KEYWORDS, EpochLoader
from ._host import sample_now
from ._ids import checked_ids
from ._sampler import batch_seed


class WalkModel(torch.nn.Module):
    """The sampling half of `Node2Vec` and `MetaPath2Vec`. As in PyG, the attributes are read at each use."""

    _SAMPLING_METHODS: ClassVar[tuple[str, str, str]]
    """PyG's names for the methods that give both halves of a batch, the positive half, and the negative half."""
    walk_length: int
    """The number of steps."""

    def _initialize(
        self,
        graph: Graph,
        policy: str | Offer | Function,
        options: Mapping[str, Any],
        embeddings: int,
        sparse: bool,
        **counts: Any,
    ) -> None:
        """Takes the place of PyG's constructor, which sorts a copy of the edges and needs a compiled extension."""
        for name, count in counts.items():
            setattr(self, name, whole(count, f"`{name}`", 0 if name == "num_negative_samples" else 1))
        if self.context_size > self.walk_length + 1:
            raise Error(f"`context_size` is {self.context_size}, but a walk has only {self.walk_length + 1} nodes")
        for name in sorted(options.keys() & {"length", "edge_types", "threads", "time"}):
            raise Error(f"{type(self).__name__} does not take `{name}`; leave it out")
        self.graph = graph
        self.policy = policy
        self.options = dict(options)
        self._bound: tuple[Any, Sampler] | None = None
        self._bind()
        self.embedding = torch.nn.Embedding(embeddings, self.embedding_dim, sparse=sparse)
        self.reset_parameters()

    def _settings(self) -> dict[str, Any]:
        """The model's own arguments for the sampler."""
        raise NotImplementedError

    def _ranges(self) -> list[range]:
        """The embeddings of the node type where a walk starts, then of the type that each step of a cycle reaches."""
        raise NotImplementedError

    def _embedding_ids(self, walks: Array) -> Array:
        """For the sampler's rows, which have -1 after a dead end and may be overwritten."""
        raise NotImplementedError

    def _bind(self, threads: int | None = None) -> Sampler:
        """The host's sampler, which is made again if an argument has changed. With `None`, any threads will do."""
        settings = {"length": self.walk_length, **self._settings(), **self.options}
        if threads is None:
            threads = 1 if self._bound is None else self._bound[0][0]
        key = (threads, self.policy, settings)
        if self._bound is None or self._bound[0] != key:
            self._bound = key, Sampler(self.graph, self.policy, threads=threads, **settings)
        return self._bound[1]

    def _request(self, nodes: Array, rng: np.random.Generator) -> Request:
        return Request(np.tile(nodes, self.walks_per_node), seed=int(rng.integers(2**63)), tag=nodes)

    def _positive(self, batch: Batch) -> Any:
        if batch.nodes is None or batch.nodes.shape[1] != self.walk_length + 1:
            raise Error(f"`policy` must give a table with {self.walk_length + 1} nodes for each seed")
        return _windows(self._embedding_ids(batch.nodes), self.context_size)

    def _negative(self, nodes: Array, rng: np.random.Generator) -> Any:
        first, *cycle = self._ranges()
        starts = np.tile(nodes + first.start, self.walks_per_node * self.num_negative_samples)
        rows = np.empty((len(starts), self.walk_length + 1), np.int64)
        rows[:, 0] = starts
        for step, reached in enumerate(cycle, 1):
            columns = rows[:, step :: len(cycle)]
            if columns.size and not reached:
                raise Error(f"step {step} of `metapath` reaches a type without nodes, so there are no negatives")
            columns[:] = rng.integers(reached.start, reached.stop, columns.shape)
        return _windows(rows, self.context_size)

    def _start_nodes(self, batch: Any) -> tuple[Array, np.random.Generator]:
        """The nodes that the caller gave, and the randomness of their batch."""
        nodes = checked_ids(batch, "batch", len(self._ranges()[0]))
        return nodes, np.random.default_rng(batch_seed(nodes))

    def _sample_positive(self, batch: Any) -> Any:
        return self._positive(sample_now(self._bind(), self._request(*self._start_nodes(batch))))

    def _sample_negative(self, batch: Any) -> Any:
        return self._negative(*self._start_nodes(batch))

    def _samples_itself(self) -> bool:
        """Whether a subclass, or an assignment, has replaced one of the methods that sample."""
        modules = (getattr(getattr(self, name), "__module__", None) or "" for name in self._SAMPLING_METHODS)
        return not all(module.startswith(("tensorcell.pyg.", "torch_geometric.")) for module in modules)

    def loader(self, **kwargs: Any) -> "WalkLoader":
        """Batches of positive and negative windows. It takes PyTorch's keywords, and `distributed`."""
        return WalkLoader(self, **kwargs)

    def __getstate__(self) -> dict[str, Any]:
        return dict(super().__getstate__(), _bound=None)


class WalkLoader(EpochLoader):
    """An epoch over the nodes where walks start. `num_workers` counts the threads that walk ahead."""

    def __init__(self, model: WalkModel, distributed: Any = False, **kwargs: Any) -> None:
        for name in sorted(kwargs.keys() - DATA_LOADER_KEYWORDS):
            raise Error(f"`{name}` is not an argument of the loader; a policy's options go to the model")
        self.model = model
        count = len(model._ranges()[0])
        base = partial(torch.utils.data.DataLoader.__init__, self, range(count), collate_fn=self.collate_fn)
        self._initialize(base, kwargs, distributed, [np.arange(count)])

    @property
    def _calls_function(self) -> bool:
        return callable(self.model.policy)

    def _load(self, indices: Iterable[Any], seed: int | list[int], ahead: bool) -> tuple[Callable[..., Any], Any]:
        model = self.model
        # As for any list, a negative index counts from the end.
        batches = (self._positions(index) % max(len(self.dataset), 1) for index in indices)
        if model._samples_itself():
            return getattr(model, model._SAMPLING_METHODS[0]), map(torch.from_numpy, batches)
        sampler = model._bind(self._threads if ahead else None)
        # Two streams, so that the negatives do not depend on how far the walks run ahead.
        for_walks, for_negatives = np.random.default_rng(seed).spawn(2)
        requests = (model._request(nodes, for_walks) for nodes in batches)

        def finish(batch: Batch) -> tuple[Any, Any]:
            return model._positive(batch), model._negative(batch.tag, for_negatives)

        return finish, sampler.prefetch(requests) if ahead else map(partial(sample_now, sampler), requests)


def _windows(rows: Array, size: int) -> Any:
    """Every run of `size` nodes, in PyG's order: the first of each row, then the second of each row, and so on."""
    rows = np.ascontiguousarray(rows)
    count = rows.shape[1] - size + 1
    if not len(rows):
        return torch.empty((0, size), dtype=torch.int64)
    # With a window as one element, NumPy copies it at once, instead of running its inner loop over a few numbers.
    window = np.dtype((np.void, size * rows.itemsize))
    windows = np.ndarray((count, len(rows)), window, rows, strides=rows.strides[::-1])
    return torch.from_numpy(windows.copy().view(np.int64).reshape(-1, size))
