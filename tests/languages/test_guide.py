"""Follows docs/guide.md, with the command that the Python package carries."""

import os
import re
import subprocess
import sys

import pytest

from driver import ROOT
from toolchains import LANGUAGES


@pytest.mark.skipif("rust" not in LANGUAGES, reason="needs Rust for WebAssembly")
def test_the_guide_works(tmp_path):
    guide, done = (ROOT / "docs/guide.md").read_text(), []
    command = f'tensorcell() {{ "{sys.executable}" -m tensorcell "$@"; }}\n'
    runners = {"sh": lambda code: ["sh", "-ec", command + code], "python": lambda code: [sys.executable, "-c", code]}
    for path, language, code in re.findall(r"(?:`([^`\n]+)`:\n\n)?^```(\w*)\n(.*?)^```$", guide, re.M | re.S):
        if path:
            (tmp_path / path).write_text(code)
        elif language != "console":
            env = os.environ | {"PYTHONPATH": str(ROOT / "python")}
            ran = subprocess.run(runners[language](code), cwd=tmp_path, env=env, capture_output=True, text=True)
            assert ran.returncode == 0, code + ran.stdout + ran.stderr
            done.append(ran.stdout)
    assert "Sub(x, y)" in (tmp_path / "tidy/tests/swapped.tcg").read_text()
    assert "accuracy" in done[-1]
