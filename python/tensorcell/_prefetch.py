"""Keeps a sampler's threads ahead of the loop that takes its batches."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from . import _native
from ._batch import Batch


def answers(sampler: _native.Sampler, jobs: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    """Takes jobs with a note each, and yields their answers with those notes. Dropping it stops the work."""
    jobs, waiting = iter(jobs), deque[tuple[Any, Any]]()
    queue, process, failure, more = sampler.queue(), os.getpid(), None, True
    try:
        while True:
            if process != os.getpid():
                # The threads did not survive a fork.
                queue, process = sampler.queue(), os.getpid()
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
                    failure, more = error, False
            if not waiting:
                break
            yield queue.pop(), waiting.popleft()[1]
    finally:
        # A traceback would keep the queue, and so its threads, at work.
        del queue
    if failure:
        raise failure


class Batches:
    """An epoch, from `Sampler.batches`. Another loop over it gives the same batches only if it has a `seed`."""

    def __init__(
        self, sampler: _native.Sampler, plan: Callable[[], _native.Epoch], make: Callable[[Any], Batch]
    ) -> None:
        self._sampler, self._plan, self._make = sampler, plan, make
        # The first is planned now, so that bad arguments are refused at once.
        self._planned = [plan()]
        self._len = len(self._planned[0])

    def __len__(self) -> int:
        return self._len

    def __iter__(self) -> Iterator[Batch]:
        epoch = self._planned.pop() if self._planned else self._plan()

        def make(answered: tuple[Any, int]) -> Batch:
            batch = self._make(answered[0])
            batch.positions = epoch.positions(answered[1])
            return batch

        jobs = (((epoch, index), index) for index in range(self._len))
        if self._len == 1:
            # Nothing can overlap, and waking a thread takes as long as a small batch does.
            return (make((self._sampler.sample(job), index)) for job, index in jobs)
        return map(make, answers(self._sampler, jobs))
