"""Each way to install runs the main job, in an empty folder and with no toolchain for WebAssembly.

It installs from dist/ and from the last commit. TENSORCELL_PYTHONS lists the interpreters that try the wheel.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import onnx
import pytest

from driver import ROOT
from oracle import assert_same_outputs, model_from, onnxruntime_outputs, operators, signed

PYTHONS = os.environ.get("TENSORCELL_PYTHONS", sys.executable).split(os.pathsep)
(WHEEL,) = ROOT.glob("dist/*.whl")
(SDIST,) = [path for path in ROOT.glob("dist/*.tar.gz") if path.name.count("-") == 1]
(ARCHIVE,) = set(ROOT.glob("dist/*")) - {WHEEL, SDIST}
NETWORK = """net (float[1,2,5,5] x) => (float[1,3,4,4] y) {
    a = Conv(x, w)  b = BatchNormalization(a, scale, shift, shift, scale)  y = Relu(b) }"""
MODEL, FEEDS = model_from(NETWORK, w=(3, 2, 2, 2), scale=(3,), shift=(3,)), {"x": signed(1, 2, 5, 5)}


class User:
    """Somebody in an empty folder."""

    def __init__(self, tc):
        self.tc, self.folder = tc, tc.folder

    def types(self, *command):
        subprocess.run(command, cwd=self.folder, check=True)

    def runs(self, *command):
        """What is installed finds no other program, and no code that an earlier run has compiled."""
        environment = os.environ | {"PATH": "", "PYTHONPATH": "", "TENSORCELL_CACHE_DIR": str(self.folder / "cache")}
        subprocess.run(command, cwd=self.folder, env=environment, check=True)

    def checks_results(self):
        assert operators(onnx.load(self.folder / "folded.onnx")) == ["Conv", "Relu"]
        assert_same_outputs(self.tc.arrays("out.npz"), onnxruntime_outputs(MODEL, FEEDS))
        seed, *neighbours = self.tc.arrays("batch.npz")["node"]
        assert seed == 0 and len(set(neighbours) & {1, 2, 3}) == len(neighbours) == 2
        for name in ["folded.onnx", "out.npz", "batch.npz"]:
            (self.folder / name).unlink()

    def uses_command(self, folder):
        command = shutil.which("tensorcell", path=folder)
        for line in [
            "optimize net.onnx -o folded.onnx --plugin fold-batch-norm.wasm",
            "run folded.onnx --inputs in.npz -o out.npz",
            "sample edges.csv --seeds seeds.txt --fanout 2 -o batch.npz",
            "new tidy --kind pass --lang rust",
        ]:
            self.runs(command, *line.split())
        self.checks_results()
        for carried, source in [("wit", "wit"), ("sdk/rust/src", "guest-sdk/rust/src")]:
            assert names(self.folder / "tidy/.tensorcell" / carried) == names(ROOT / source)
        assert (self.folder / "tidy/Cargo.toml").is_file()

    def installs_package(self, python, *what):
        self.types(python, "-m", "venv", "venv")
        scripts = self.folder / "venv" / ("Scripts" if os.name == "nt" else "bin")
        self.types(scripts / "python", "-m", "pip", "install", "-q", "--no-cache-dir", *what)
        self.uses_command(scripts)
        self.runs(scripts / "python", shutil.copy(Path(__file__).with_name("main_job.py"), self.folder))
        self.checks_results()


def names(top):
    return {path.relative_to(top) for path in top.rglob("*")}


@pytest.fixture
def user(tc):
    tc.write("net.onnx", MODEL)
    tc.write("in.npz", FEEDS)
    tc.write("edges.csv", "source,target\n1,0\n2,0\n3,0\n0,4\n")
    tc.write("seeds.txt", "0\n")
    shutil.copy(ROOT / "example-passes/fold-batch-norm.wasm", tc.folder)
    return User(tc)


@pytest.fixture
def builder(user):
    """Cargo would take our crates from an earlier build in CARGO_TARGET_DIR for those of any folder."""
    if "CARGO_TARGET_DIR" in os.environ:
        subprocess.run(["cargo", "clean", "-q", "--release", "--workspace"], cwd=ROOT, check=True)
    return user


def test_the_archive(user):
    shutil.unpack_archive(ARCHIVE, user.folder / "unpacked")
    (folder,) = (user.folder / "unpacked").iterdir()
    assert {path.stem for path in folder.iterdir()} == {"tensorcell", "LICENSE", "LICENSE-THIRD-PARTY"}
    user.uses_command(folder)


@pytest.mark.parametrize("python", PYTHONS)
def test_the_wheel(user, python):
    user.installs_package(python, "--only-binary=:all:", WHEEL)


def test_the_wheel_holds_one_extension_and_its_notices():
    with zipfile.ZipFile(WHEEL) as wheel:
        files = {Path(name).name: name for name in wheel.namelist()}
        assert "-cp311-abi3-" in WHEEL.name and sum(name.endswith((".so", ".pyd")) for name in files) == 1
        assert "LICENSE" in files and b"\nwasmtime " in wheel.read(files["LICENSE-THIRD-PARTY"])


def test_building_the_source_distribution(builder):
    with tarfile.open(SDIST) as archive:
        assert any(name.endswith("/Cargo.lock") for name in archive.getnames())
    builder.installs_package(sys.executable, SDIST)


def test_building_with_pip_from_git(builder):
    builder.installs_package(sys.executable, f"git+{ROOT.as_uri()}")


def test_building_with_cargo_from_git(builder):
    builder.types("cargo", "install", "--locked", "--git", ROOT.as_uri(), "tensorcell-cli", "--root", "cargo")
    builder.uses_command(builder.folder / "cargo/bin")
