"""Which languages the tests build plugins in. `make` puts their toolchains on the PATH."""

import os
import shutil

from driver import Tensorcell

LANGUAGES = os.environ.get("TENSORCELL_LANGUAGES", "").split()


def build(project, folder, *flags):
    """Builds a copy of a project in `folder`, and returns the plugin's path."""
    shutil.copytree(project, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".tensorcell", "target"))
    Tensorcell(folder).ok("build", ".", "-o", "built.wasm", *flags)
    return folder / "built.wasm"
