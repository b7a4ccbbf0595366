"""A progress indicator for slow calls, on a terminal or in a notebook."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_DELAY_SECONDS = 1.0
_REFRESH_SECONDS = 0.5


@contextmanager
def show_elapsed(task: str | Callable[[], str]) -> Iterator[None]:
    """Shows `task` and the seconds so far on standard error, if someone watches that and the block takes long."""
    stream = sys.stderr
    done = threading.Event()
    started = time.monotonic()
    is_notebook = type(stream).__module__.startswith("ipykernel.")
    if not (is_notebook or (hasattr(stream, "isatty") and stream.isatty())):
        yield
        return

    def show() -> None:
        line = ""
        while not done.wait(_REFRESH_SECONDS if line else _DELAY_SECONDS):
            line = f"{task() if callable(task) else task}: {time.monotonic() - started:.0f} s".ljust(len(line))
            print(f"\r{line}", end="", file=stream, flush=True)
        if line:
            print(f"\r{' ' * len(line)}\r", end="", file=stream, flush=True)

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
