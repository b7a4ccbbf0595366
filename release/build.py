"""Builds this platform's release into dist/: an archive of the command, the wheel and the source distribution.

It needs the dependency group `release` on the PATH. The source distribution holds the files that Git tracks.
"""

import os
import platform
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

from notices import notices

ROOT = Path(__file__).resolve().parent.parent
DIST = ROOT / "dist"
NOTICES = ROOT / "LICENSE-THIRD-PARTY"
LINUX = sys.platform == "linux"
WINDOWS = sys.platform == "win32"
# Only the last step links differently, so that everything else is shared with `cargo build --release`.
RUSTC_FLAGS = ["-Cstrip=symbols", *([f"-Clinker={ROOT / 'release/zig-cc'}"] if LINUX else [])]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def build_command() -> None:
    run("cargo", "rustc", "--release", "--locked", "-p", "tensorcell-cli", "--bin", "tensorcell", "--", *RUSTC_FLAGS)
    target = Path(os.environ.get("CARGO_TARGET_DIR", "target"))
    binary = target / "release" / ("tensorcell.exe" if WINDOWS else "tensorcell")
    version = tomllib.loads(Path("Cargo.toml").read_text(encoding="utf-8"))["workspace"]["package"]["version"]
    name = f"tensorcell-{version}-{platform.system()}-{platform.machine()}".lower()
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(scratch, name)).mkdir()
        for path in [binary, ROOT / "LICENSE", NOTICES]:
            shutil.copy(path, folder)
        shutil.make_archive(str(DIST / name), "zip" if WINDOWS else "gztar", scratch, name)


def build_packages() -> None:
    compatibility = ["--compatibility", "manylinux2014"] if LINUX else []
    run("maturin", "build", "--release", "--out", DIST, *compatibility, "--", *RUSTC_FLAGS)
    run("maturin", "sdist", "--out", DIST)


if __name__ == "__main__":
    os.chdir(ROOT)
    shutil.rmtree(DIST, ignore_errors=True)
    NOTICES.write_text(notices(), encoding="utf-8")
    build_command()
    build_packages()
