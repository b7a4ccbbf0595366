"""Rates of work, measured in turns."""

import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

Work: TypeAlias = Callable[[], Iterable[float]]
"""Yields how much it has done, a step at a time."""

HEADER = (
    "| Graph | Work | Threads | Ours per s | Peer per s | Ratio | Peer | MiB kept: ours, peers |\n" + "|---" * 8 + "|"
)


@dataclass
class Comparison:
    """One workload, as we do it and as each peer does."""

    name: str
    threads: int
    ours: Work
    peers: dict[str, Work]
    turns: int = 2

    def run(self, seconds: float) -> str:
        """A row with the best turn of each, after a first step that builds indexes and buffers."""
        works = {"": self.ours} | self.peers
        kept = []
        # Peers first: one that forks workers would make our buffers copy-on-write.
        for side in (self.peers.values(), [self.ours]):
            before = resident()
            for work in side:
                next(iter(work()))
            kept.append(resident() - before)
        best = dict.fromkeys(works, 0.0)
        for _ in range(self.turns):
            for name, work in works.items():
                best[name] = max(best[name], rate(work, seconds))
        peer = max(self.peers, key=best.__getitem__)
        rates = f"{short(best[''])} | {short(best[peer])} | {best[''] / best[peer]:.1f}"
        return f"{self.name} | {self.threads} | {rates} | {peer} | {kept[1]}, {kept[0]}"


def rate(work: Work, seconds: float) -> float:
    """The work starts again if it ends too soon."""
    start = time.perf_counter()
    done = 0.0
    while True:
        for amount in work():
            done += amount
            if (elapsed := time.perf_counter() - start) > seconds:
                return done / elapsed


def short(rate: float) -> str:
    return f"{rate / 1e6:.3g}M" if rate >= 1e4 else f"{rate:.4g}"


def resident() -> int:
    """This process's memory in MiB, without mapped files."""
    return int(re.findall(r"RssAnon:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024
