from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal

from ._batch import Batch, Request
from ._graph import EdgeType, Graph

class Sampler:
    def __init__(
        self,
        graph: Graph,
        sampler: Any = "neighbor",
        *,
        fanout: Sequence[int] | Mapping[EdgeType, Sequence[int]] | None = None,
        weight: str | None = None,
        time: str | None = None,
        columns: Sequence[str] = (),
        frontier: Literal["new", "all"] | None = None,
        disjoint: bool = False,
        direction: Literal["in", "out"] = "in",
        induced: bool | None = None,
        merge_seeds: bool = True,
        edge_types: Sequence[EdgeType] | None = None,
        threads: int | None = None,
        limits: Any = None,
        node_features: Mapping[str, Any] | None = None,
        edge_features: Mapping[Any, Any] | None = None,
        **options: bool | int | float | str,
    ) -> None:
        """`sampler` is a standard sampler's name or `plugin["name"]`.

        Features are `{name: array}`, or on a typed graph `{type: {name: array}}`, of any dtype that NumPy has.
        """

    def sample(self, seeds: Any, *, seed: int | None = None, exclude: Any = None, seed_time: Any = None) -> Batch:
        """On a typed graph, `seeds` and `seed_time` are dicts by node type, and `exclude` is one by edge type."""

    def batches(
        self,
        seeds: Any,
        batch_size: int = 1024,
        shuffle: bool = False,
        seed: int | None = None,
        drop_last: bool = False,
        seed_time: Any = None,
        exclude: Any = None,
    ) -> Batches:
        """One epoch. On a typed graph, `seeds` is a dict with one node type."""

    def prefetch(self, requests: Iterable[Request]) -> Iterator[Batch]:
        """Samples the requests a few ahead on the sampler's threads, and yields the batches in order."""

class Batches:
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Batch]: ...
