"""The samples of an epoch, each drawn with the weights and options that hold when it is asked for."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, Self

import numpy as np

from .._arrays import Array
from .._batch import Batch
from .._policy import argument_names
from .._request import Request
from .._sampler import Sampler
from ._backend import Backend, Features
from ._host import NAMES, sample_now
from ._seeds import Seeds
from ._setup import Setup
from ._tables import TableSampler


class Plan(NamedTuple):
    """How batches are drawn, for as long as `setup` and `dependencies` stay the same."""

    setup: Setup
    dependencies: tuple[Any, ...]
    sampler: Sampler | TableSampler
    features: Features
    seeds: Seeds
    arrays: Callable[[], dict[str, Array] | None] | None
    """Gives the arrays for one batch, if any policy has some. Then nothing may be sampled ahead."""
    store: Backend | None
    """The data, if its features are to be fetched ahead."""

    def sample(self, request: Request) -> "Sample":
        return Sample(self, sample_now(self.sampler, request, None if self.arrays is None else self.arrays()))

    def prefetch(self, requests: Iterator[Request]) -> Iterator["Sample"]:
        batches = self.sampler.prefetch(requests)
        if self.store is None:
            yield from (Sample(self, batch) for batch in batches)
            return
        waiting = deque[Sample]()
        # One thread, since a store's client need not be safe for several.
        with ThreadPoolExecutor(1, "tensorcell-fetch") as pool:
            for batch in batches:
                waiting.append(Sample(self, batch, pool.submit(self.store.fetch, batch.node | batch.edge)))
                if len(waiting) > 1:
                    yield waiting.popleft()
            yield from waiting


class Sample(NamedTuple):
    plan: Plan
    batch: Batch
    fetched: Future[dict[Any, dict[str, Any]]] | None = None


class _Steps:
    """The batches of positions, with one stream of randomness. Those that are begun and not finished can be redone."""

    def __init__(self, positions: Iterator[Array], rng: np.random.Generator) -> None:
        self._positions = positions
        self._rng = rng
        self._again = deque[Array]()
        self._begun = deque[tuple[Array, Any]]()

    def requests(self, seeds: Seeds) -> Iterator[Request]:
        while (index := self._again.popleft() if self._again else next(self._positions, None)) is not None:
            self._begun.append((index, self._rng.bit_generator.state))
            yield seeds.request(index, self._rng)

    def finish_one(self) -> None:
        if self._begun:
            self._begun.popleft()

    def rewind(self) -> None:
        while self._begun:
            index, self._rng.bit_generator.state = self._begun.pop()
            self._again.appendleft(index)


class Samples:
    """After a change, what was prefetched is dropped. Prefetching resumes at the first batch without a change."""

    def __init__(
        self, positions: Iterator[Array], rng: np.random.Generator, current: Callable[[Plan | None], Plan], ahead: bool
    ) -> None:
        self._steps = _Steps(positions, rng)
        self._current = current
        self._may_prefetch = ahead
        self._start(current(None), ahead)

    def _start(self, plan: Plan, ahead: bool) -> None:
        # This waits for a fetch that is under way.
        self._samples: Iterator[Sample] = iter(())
        self._steps.rewind()
        self._plan = plan
        self._ahead = ahead and plan.arrays is None
        requests = self._steps.requests(plan.seeds)
        self._samples = plan.prefetch(requests) if self._ahead else map(plan.sample, requests)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Sample:
        plan = self._current(self._plan)
        if plan is not self._plan:
            self._start(plan, ahead=False)
        elif self._may_prefetch and not self._ahead and plan.arrays is None:
            self._start(plan, ahead=True)
        try:
            with argument_names(NAMES):
                return next(self._samples)
        finally:
            self._steps.finish_one()
