"""Gathers the licences of the crates that a release holds, as most of them require."""

import json
import re
import subprocess
from collections import defaultdict
from pathlib import Path
from typing import Any

# The extension holds all of the command, and both carry the standard plugins.
HOST = ["-p", "tensorcell-python"]
GUESTS = [
    "--target",
    "wasm32-unknown-unknown",
    *(f"-ptensorcell-std-{name}" for name in ["passes", "mxnet", "samplers"]),
]
LICENCE_FILE = re.compile(r"licen[cs]e|copying|copyright|notice|unlicense", re.IGNORECASE)
RULE = f"\n\n{'=' * 100}\n"
HEAD = """\
Tensorcell's programs hold the Rust standard library (MIT OR Apache-2.0) and the crates below, all unchanged. The source
of each crate is at https://crates.io/crates/NAME/VERSION. Where a choice includes Apache-2.0 we take that, and its text
is in the file LICENSE. The licence files that the crates come with follow the list. A crate that comes with none is
under the same terms as the others that name its licence.
"""


def cargo(*arguments: str) -> str:
    return subprocess.check_output(["cargo", "--locked", *arguments], encoding="utf-8")


def linked_crates() -> list[dict[str, Any]]:
    """Cargo's description of each third-party crate that is linked on this platform."""
    tree = ["tree", "--edges", "normal,no-proc-macro", "--prefix", "none"]
    lines = (cargo(*tree, *HOST) + cargo(*tree, *GUESTS)).splitlines()
    linked = {tuple(line.split()[:2]) for line in lines}
    crates = json.loads(cargo("metadata", "--format-version", "1"))["packages"]
    return [crate for crate in crates if crate["source"] and (crate["name"], f"v{crate['version']}") in linked]


def notices() -> str:
    listing = []
    holders = defaultdict(list)
    for crate in linked_crates():
        name = f"{crate['name']} {crate['version']}"
        listing.append(f"{name}: {crate['license']}")
        folder = Path(crate["manifest_path"]).parent
        files = sorted(path for path in folder.iterdir() if LICENCE_FILE.match(path.name) and path.is_file())
        for path in files:
            holders[path.read_text(encoding="utf-8").strip("\n")].append(name)
        if not files and crate["authors"]:
            listing[-1] += f", by {', '.join(crate['authors'])}"
    texts = (f"{', '.join(names)}\n\n{text}" for text, names in holders.items())
    return RULE.join(["\n".join([HEAD, *listing]), *texts]) + "\n"
