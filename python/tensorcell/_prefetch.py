"""Keeps a sampler's threads ahead of the loop that takes its batches."""

import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from time import perf_counter
from typing import Any, NamedTuple, Self

import numpy as np

from . import _native
from ._arrays import Array
from ._batch import Batch
from ._ranks import Shard

# In seconds. Handing the batches of a shorter epoch to other threads and back costs more than it saves.
_SHORT_EPOCH = 1e-3


def prefetched(sampler: _native.Sampler, jobs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Takes `(job, tag)` pairs, and yields `(result, tag)` in order. Dropping it stops the work."""
    jobs = iter(jobs)
    waiting = deque[tuple[Any, Any]]()
    queue = sampler.queue()
    failure = None
    more = True
    try:
        while True:
            if queue.is_inherited():
                # The threads did not survive a fork.
                queue = sampler.queue()
                for job, _ in waiting:
                    queue.push(job)
            while more and queue.has_room():
                try:
                    waiting.append(next(jobs))
                    queue.push(waiting[-1][0])
                except StopIteration:
                    more = False
                except Exception as error:
                    # The batches before a bad request come first.
                    failure = error
                    more = False
            if not waiting:
                break
            yield queue.pop(), waiting.popleft()[1]
    finally:
        # A traceback would keep the queue, and so its threads, at work.
        del queue
    if failure:
        raise failure


def on_demand(sampler: _native.Sampler, jobs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Like `prefetched`, but each job is done on the calling thread, when its result is asked for."""
    return ((sampler.sample(job), tag) for job, tag in jobs)


class Scheduler:
    """Decides for each of a sampler's epochs whether its threads sample it, or the calling thread."""

    def __init__(self, sampler: _native.Sampler, prefetches: bool, is_function: bool) -> None:
        self._sampler = sampler
        self._prefetches = prefetches
        # A function can tell which thread runs it, so that must not depend on timing.
        self._short_epoch = 0.0 if is_function else _SHORT_EPOCH
        self._first_batch_seconds = math.inf

    def run(self, jobs: Iterator[tuple[Any, Any]], steps: int) -> Iterator[tuple[Any, Any]]:
        """Like `prefetched`, for this many jobs. The last epoch's first batch predicts how long they take."""
        # With one step nothing can overlap.
        if not self._prefetches or steps <= 1:
            yield from on_demand(self._sampler, jobs)
            return
        seemed_short = self._is_short(steps)
        results = (on_demand if seemed_short else prefetched)(self._sampler, jobs)
        yield self._timed(results)
        yield from prefetched(self._sampler, jobs) if seemed_short and not self._is_short(steps) else results

    def _is_short(self, steps: int) -> bool:
        return steps * self._first_batch_seconds < self._short_epoch

    def _timed(self, results: Iterator[tuple[Any, Any]]) -> tuple[Any, Any]:
        start = perf_counter()
        first = next(results)
        self._first_batch_seconds = perf_counter() - start
        return first


class Plan(NamedTuple):
    """The batches of one epoch."""

    steps: int
    job: Callable[[int], Any]
    positions: Callable[[int], Array]

    @classmethod
    def whole(cls, epoch: _native.Epoch) -> Self:
        return cls(len(epoch), lambda index: (epoch, index), epoch.positions)

    @classmethod
    def sharded(cls, epoch: _native.Epoch, seed: int, size: int, shard: Shard) -> Self:
        """One rank's part of the epoch with this random seed, in batches of `size`."""

        def positions(step: int) -> Array:
            span = shard.span(step)
            first, skipped = divmod(span.start, size)
            return np.concatenate([epoch.positions(first), epoch.positions(first + 1)])[skipped:][: _length(span)]

        def job(step: int) -> Any:
            span = shard.span(step)
            index, skipped = divmod(span.start, size)
            if not skipped and 0 < _length(span) == len(epoch.positions(index)):
                return epoch, index
            own = np.random.SeedSequence([seed, span.start]).generate_state(1, np.uint64)
            return epoch, positions(step).tolist(), int(own[0])

        return cls(len(shard), job, positions)


def _length(span: slice) -> int:
    return int(span.stop - span.start)


class Batches:
    """An epoch, from `Sampler.batches`. Another loop over it gives the same batches only if it has a `seed`."""

    def __init__(self, scheduler: Scheduler, plan: Callable[[], Plan], make: Callable[[Any], Batch]) -> None:
        self._scheduler = scheduler
        self._plan = plan
        self._make = make
        # The first is planned now, so that bad arguments are refused at once.
        self._planned = [plan()]
        self._len = self._planned[0].steps

    def __len__(self) -> int:
        return self._len

    def __repr__(self) -> str:
        return f"<tensorcell.Batches: an epoch of {self._len}>"

    def __iter__(self) -> Iterator[Batch]:
        return self._run(self._planned.pop() if self._planned else self._plan(), range(self._len))

    def _select(self, steps: Sequence[int]) -> Iterator[Batch]:
        """These batches of the first epoch, for a caller that never loops over it."""
        return self._run(self._planned[0], steps)

    def _run(self, plan: Plan, steps: Sequence[int]) -> Iterator[Batch]:
        def make(result: tuple[Any, int]) -> Batch:
            batch = self._make(result[0])
            batch.positions = plan.positions(result[1])
            return batch

        jobs = ((plan.job(step), step) for step in steps)
        return map(make, self._scheduler.run(jobs, len(steps)))
