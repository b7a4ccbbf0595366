"""The time and memory that a command takes."""

import contextlib
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Footprint:
    printed: str
    seconds: float
    peak_bytes: int
    """Mapped files aside, sampled each millisecond. It is 0 without Linux's /proc."""


def measure_command(
    command: Sequence[str | Path], timeout: float = 600, env: Mapping[str, str] | None = None
) -> Footprint:
    """Raises `subprocess.CalledProcessError` if the command fails, and `TimeoutError` if it had to be stopped."""
    peak = 0

    def sample() -> None:
        nonlocal peak
        while process.returncode is None:
            with contextlib.suppress(OSError):
                found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = max(peak, int(found[1]) << 10 if found else 0)
            if time.perf_counter() - start > timeout:
                process.kill()
            time.sleep(0.001)

    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=output, env={**os.environ, **(env or {})})
        # Sampling has a thread of its own, since a wait that polls would blur short times.
        sampler = threading.Thread(target=sample)
        sampler.start()
        process.wait()
        seconds = time.perf_counter() - start
        sampler.join()
        if seconds > timeout:
            raise TimeoutError(f"{command[0]} ran for more than {timeout} s")
        if process.returncode:
            raise subprocess.CalledProcessError(process.returncode, command)
        output.seek(0)
        return Footprint(output.read(), seconds, peak)
