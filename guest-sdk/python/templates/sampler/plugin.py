"""A graph sampler: neighbours drawn uniformly from the end of each node's list."""

import random
from collections.abc import Iterator
from typing import Annotated

from tensorcell_sdk import Hop, sampler


@sampler
def recent(hops: Iterator[Hop], window: Annotated[int, "How many of the last neighbours can be drawn"] = 100) -> None:
    """Draws from each node's last neighbours"""
    if window < 1:
        raise ValueError(f"option `window` must be at least 1, not {window}")
    for hop in hops:
        # The answer is positions in each node's list. The host checks them and fetches the edges.
        windows = (range(degree)[-window:] for degree in hop.degrees)
        hop.pick(random.sample(positions, hop.take(len(positions))) for positions in windows)
