"""The `tensorcell` command, which `python -m tensorcell` runs too."""

import signal
import sys

from . import _native


def main() -> int:
    """Runs the command line in `sys.argv`, and returns its exit code."""
    # Python's handler would wait for the command to return.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.command(["tensorcell", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
