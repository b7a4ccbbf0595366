"""A graph sampler: neighbours drawn uniformly from the end of each node's list."""

from collections.abc import Iterator
from typing import Annotated

from tensorcell_sdk import Hop, arrays as xp, sampler


@sampler
def recent(hops: Iterator[Hop], window: Annotated[int, "How many of the last neighbours can be drawn"] = 100) -> None:
    """Draws from each node's last neighbours"""
    if window < 1:
        raise ValueError(f"option `window` must be at least 1, not {window}")
    for hop in hops:
        skipped = xp.maximum(hop.lists.degrees - window, 0)
        windows = xp.Lists(hop.lists.degrees - skipped)
        drawn = windows.sample(hop.fanout)
        # The answer is indices into the concatenated neighbour lists, which count the skipped neighbours too.
        hop.pick(drawn + skipped.cumsum()[windows.entries[drawn]])
