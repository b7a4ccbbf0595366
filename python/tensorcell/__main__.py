"""The `tensorcell` command, which `python -m tensorcell` runs too."""

import os
import sys

# `python -m` puts the current folder first on the module path, and the files there may be a stranger's plugins.
# Python has imported the two modules above already, but not `pathlib`.
if __name__ == "__main__" and os.path.isdir(sys.path[0]) and os.path.samefile(sys.path[0], os.curdir):  # noqa: PTH112, PTH121
    del sys.path[0]

import signal

from . import _native


def main() -> int:
    """Runs the command line in `sys.argv`, and returns its exit code."""
    # Python's handler would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["tensorcell", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
