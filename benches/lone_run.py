"""Runs a command, and prints its seconds and its peak resident bytes: python -S benches/lone_run.py TIMEOUT COMMAND...

A child's peak starts at its parent's size, so the benchmark, which holds models, measures through this small process.
"""

import os
import signal
import sys
import time


def main(timeout: str, *command: str) -> int:
    start = time.perf_counter()
    child = os.posix_spawn(command[0], command, os.environ)
    signal.signal(signal.SIGALRM, lambda *_: os.kill(child, signal.SIGKILL))
    signal.setitimer(signal.ITIMER_REAL, float(timeout))
    _, status, usage = os.wait4(child, 0)
    seconds = time.perf_counter() - start
    print(seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024))
    return 1 if status else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
