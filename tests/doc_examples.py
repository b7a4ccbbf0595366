"""Runs the examples on a page of the manual: `python tests/doc_examples.py PAGE [REQUIREMENT...]`.

Every `sh` and `python` block runs, in order, in an empty folder that has links to the repository's `FOLDERS`. The
Python blocks of a page share their variables. Words after a block's language, which readers do not see, change that:

    no-run      The block is a fragment, or installs something.
    needs=NAME  It runs only in the suite that has this one of the `REQUIREMENTS`.
    fails       The shell block must end with exit code 1.
    file=PATH   The block, in any language, is written to this file.
    saved=PATH  The Python block runs, and is also written to this file.
    output      The block shows lines that the block before it prints, in their order. Lines may be left out, `...`
                stands for any text, and the amount of space does not matter.

The PyG, DGL and Ray suites import this module, so it uses only the standard library.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FOLDERS = ["demo", "example-passes", "examples", "tests/mxnet_models"]
# Frameworks, and the toolchains that build plugins.
REQUIREMENTS = {"pyg", "dgl", "ray", "rust", "c", "cpp", "python", "js"}
MARKS = {"no-run", "needs", "fails", "file", "saved", "output"}
# A block with one of these would change the machine that runs the tests.
INSTALL_COMMAND = re.compile(r"\b(pip3?|npm|cargo|rustup|apt|apt-get|conda|micromamba) .*\b(install|add|create)\b")


@dataclass
class Block:
    line: int
    language: str
    marks: dict[str, str]
    text: str

    @property
    def runs(self) -> bool:
        return self.language in ("sh", "python") and not self.marks.keys() & {"no-run", "file", "output"}


def blocks(page: Path) -> list[Block]:
    source = page.read_text(encoding="utf-8")
    found = []
    for match in re.finditer(r"^```(\S*)([^\n]*)\n(.*?)^```$", source, re.MULTILINE | re.DOTALL):
        line = source.count("\n", 0, match.start()) + 1
        marks = dict(word.partition("=")[::2] for word in match[2].split())
        assert marks.keys() <= MARKS, f"{page}:{line}: unknown mark"
        assert "needs" not in marks or marks["needs"] in REQUIREMENTS, f"{page}:{line}: unknown requirement"
        found.append(Block(line, match[1], marks, match[3]))
    return found


def pages_that_need(requirement: str | None) -> list[Path]:
    """The pages with an example that needs this, or with one that needs nothing."""
    return [page for page in PAGES if any(b.runs and b.marks.get("needs") == requirement for b in blocks(page))]


def page_name(page: Path) -> str:
    return page.relative_to(ROOT).as_posix()


def run_page(page: Path, folder: Path, available: Collection[str] = ()) -> None:
    """Runs the examples that need nothing beyond `available`, and compares what they print with what the page shows."""
    for name in FOLDERS:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to(ROOT / name)
    variables: dict[str, object] = {"__name__": "__main__"}
    printed = None
    with contextlib.chdir(folder):
        for block in blocks(page):
            if "output" in block.marks:
                assert printed is None or shows(block.text, printed), f"{page}:{block.line}: it printed\n{printed}"
            elif "needs" in block.marks and block.marks["needs"] not in available:
                printed = None
            elif "file" in block.marks:
                write(folder / block.marks["file"], block.text)
            elif not block.runs:
                printed = None
            elif block.language == "sh":
                printed = run_shell(page, block)
            else:
                if "saved" in block.marks:
                    write(folder / block.marks["saved"], block.text)
                printed = run_python(page, block, variables)


def write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def run_shell(page: Path, block: Block) -> str:
    """`tensorcell` is the command that the Python package carries."""
    assert not INSTALL_COMMAND.search(block.text), f"{page}:{block.line}: a block that installs must be marked no-run"
    commands = f'python() {{ "{sys.executable}" "$@"; }}\ntensorcell() {{ python -m tensorcell "$@"; }}\n'
    done = subprocess.run(
        ["sh", "-ec", commands + block.text],
        env=os.environ | {"PYTHONPATH": str(ROOT / "python")},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    expected = 1 if "fails" in block.marks else 0
    assert done.returncode == expected, f"{page}:{block.line}: exit code {done.returncode}\n{done.stdout}"
    return done.stdout


def run_python(page: Path, block: Block, variables: dict[str, object]) -> str:
    # The blank lines give a traceback the page's line numbers.
    code = compile("\n" * block.line + block.text, str(page), "exec")
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(code, variables)
    return printed.getvalue()


def shows(shown: str, printed: str) -> bool:
    remaining = (" ".join(line.split()) for line in printed.splitlines())
    for line in filter(str.strip, shown.splitlines()):
        if line.strip() == "...":
            continue
        pattern = ".*".join(map(re.escape, " ".join(line.split()).split("...")))
        if not any(re.fullmatch(pattern, candidate) for candidate in remaining):
            return False
    return True


if __name__ == "__main__":
    sys.path.insert(0, str(ROOT / "python"))
    with tempfile.TemporaryDirectory() as scratch:
        run_page(Path(sys.argv[1]).resolve(), Path(scratch), sys.argv[2:])
