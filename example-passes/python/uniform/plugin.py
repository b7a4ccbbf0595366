"""A sampler: neighbours drawn uniformly, without replacement."""

from collections.abc import Iterable, Iterator
from random import random

from tensorcell_sdk import Hop, sampler

__version__ = "1.0.0"


def choose(degree: int, fanout: int | None) -> Iterable[int]:
    """Floyd's algorithm, which draws once for each position that it picks."""
    if fanout is None or degree <= fanout:
        return range(degree)
    chosen: set[int] = set()
    for bound in range(degree - fanout + 1, degree + 1):
        position = int(random() * bound)
        chosen.add(bound - 1 if position in chosen else position)
    return chosen


@sampler
def uniform(hops: Iterator[Hop]) -> None:
    """Distinct neighbours, each as likely as any other"""
    for hop in hops:
        hop.pick(choose(degree, hop.fanout) for degree in hop.degrees)
