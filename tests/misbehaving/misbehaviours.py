"""The cases of tests/plugins/cases.txt and of unloadable.py, and how Python and the command each trigger one."""

import json
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import unloadable

import tensorcell as tc
from driver import BINARY, ROOT

PLUGINS = ROOT / "tests/plugins"
MODEL = PLUGINS / "model.tcg"
MIB = 1 << 20
LIMITS = {
    "default": {},
    "slow": {},
    "fuel": {"fuel": 5_000_000},
    "memory": {"memory": 8 * MIB},
    "time": {"fuel": 10**18, "timeout": 0.1},
}
SPENT = {"OutOfFuel": "out of fuel", "OutOfMemory": "MiB of memory", "Timeout": "still running"}
CAUSES = SPENT | {
    "Spent": "|".join(SPENT.values()),
    "StackOverflow": "overflowed its stack",
    "Trapped": "crashed: ",
    "Panicked": "panicked: ",
    "Failed": "failed: ",
    "ResultsDiffer": "changes results without declaring it",
    "Misuse": "",
}
CENTRES = np.arange(100)
STARS = np.arange(100, 400), CENTRES.repeat(3)
GOOD, BAD = np.array([1, 2, 3], np.float32), np.array([-1, 2, 3], np.float32)
# The most that a call may take by default, in a debug build, and as much again for a busy machine.
SECONDS = 30


@dataclass(frozen=True)
class Case:
    kind: str
    name: str
    limits: str
    cause: str
    words: str

    def __str__(self):
        return f"{self.kind}-{self.name}-{self.limits}"

    @property
    def plugin(self):
        if self.kind == "load":
            return made(self.name)
        if self.kind == "pass" or self.name.startswith("hoard"):
            return PLUGINS / "misbehaving.wasm"
        others = {"sampler": "misbehaving-samplers", "rule": "test-operators", "kernel": "test-operators"}
        return PLUGINS / f"{others.get(self.kind, 'misbehaving-partitioners')}.wasm"

    @property
    def model(self):
        faulty = f'graph (x: f32[N]) -> (y) {{ y = test.Faulty<fault="{self.name}">(x) @culprit }}'
        return faulty if self.kind in ("rule", "kernel") else MODEL.read_text()

    @property
    def has_hops(self):
        (info,) = (it for it in manifest(self.plugin)["samplers"] if it["name"] == self.name)
        return info["kind"] == "neighbors"

    @property
    def most_bytes(self):
        """What docs/security.md promises, with room for the host's own code and threads."""
        return 3 * LIMITS[self.limits].get("memory", 257 * MIB) + 40 * MIB

    def check(self, message):
        culprit = {"load": "", "pipeline": "", "rule": '"culprit"', "kernel": '"culprit"'}.get(
            self.kind, f"{self.kind} {self.name}"
        )
        assert self.plugin.name in message and culprit in message and self.words in message, message
        assert re.search(CAUSES[self.cause], message) and message.isprintable() and len(message) < 6000, message


def read_cases():
    lines = (PLUGINS / "cases.txt").read_text().splitlines()
    return [Case(*map(str.strip, line.split("|"))) for line in lines if line and not line.startswith("#")]


def loading_cases():
    """Their words say what the cause is."""
    return [Case("load", name, "default", "Misuse", words) for name, (_, words) in unloadable.CASES.items()]


MADE = tempfile.TemporaryDirectory()


@cache
def made(name):
    path = Path(MADE.name, f"{name}.wasm")
    path.write_bytes(unloadable.CASES[name][0]())
    return path


@cache
def manifest(path):
    return json.loads(subprocess.check_output([BINARY, "inspect", path, "--json"]))["manifest"]


@cache
def load_plugin(path, limits="default"):
    return tc.load_plugin(path, limits=tc.Limits(**LIMITS[limits]))


def in_python(case, folder):
    """Returns a call that misbehaves, and a well-behaved one on the same objects whose result can be compared."""
    if case.kind == "load":
        path, well_behaved = case.plugin, unloadable.plugin()
        return lambda: tc.load_plugin(path), lambda: tc.load_plugin(well_behaved).name
    plugin = load_plugin(case.plugin, case.limits)
    if case.kind == "sampler":
        graph = tc.Graph.from_edges(*STARS, edge_data={"secret": np.ones(300)}, node_data={"secret": np.ones(400)})
        sampler = tc.Sampler(graph, plugin[case.name], **({"fanout": [2]} if case.has_hops else {}))
        well_behaved = tc.Sampler(graph, fanout=[-1])
        return lambda: sampler.sample(CENTRES), lambda: well_behaved.sample(CENTRES).edge_index.tolist()
    (folder / "model.tcg").write_text(case.model)
    model = tc.load(folder / "model.tcg")
    if case.kind == "kernel":
        session = tc.Session(model, plugins=[plugin])
        # These fail on any input, and a busy machine may take a short timeout for any run.
        again = case.name.endswith("-output") or case.limits == "time"
        return lambda: session.run(None, {"x": BAD}), lambda: again or session.run(None, {"x": GOOD})[0].tolist()
    offer = "standard" if case.kind == "rule" else plugin[case.name]
    return lambda: model.optimize(offer, plugins=[plugin], allow_unchecked=True), lambda: (
        str(model),
        str(model.optimize("remove-no-ops")),
    )


def on_the_command_line(case, command):
    """Writes the inputs, and returns the arguments."""
    flags = {"fuel": "--fuel={}", "memory": "--max-memory={}", "timeout": "--timeout={}s"}
    limits = [flags[key].format(value) for key, value in LIMITS[case.limits].items()]
    if case.kind == "sampler":
        edges = "source,target,secret\n" + "".join(
            f"{source},{target},1\n" for source, target in zip(*STARS, strict=True)
        )
        task = ["sample", command.write("stars.csv", edges), "--seeds", command.write("seeds.npy", CENTRES)]
        task += ["-o", "out.npz", "--sampler", case.name, *(["--fanout", "2"] if case.has_hops else [])]
    elif case.kind == "kernel":
        task = ["run", command.write("model.tcg", case.model), "--inputs", command.write("in.npz", {"x": BAD})]
        task += ["-o", "out.npz"]
    else:
        task = ["optimize", command.write("model.tcg", case.model), "-o", "model.tcg", "--allow-unchecked"]
        task += [] if case.kind in ("load", "rule") else ["--pass", case.name]
    return [*task, "--plugin", case.plugin, *limits]


def peak_bytes(usage):
    return usage * (1 if sys.platform == "darwin" else 1024)


# A child's peak starts at its parent's size, so the parent must be small.
MEASURE = """import os, sys
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(usage.ru_maxrss, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))"""


def measured(folder, *arguments):
    """Runs the command. Returns how it ended, its seconds and its peak of memory."""
    start = time.monotonic()
    launch = [sys.executable, "-ISc", MEASURE, BINARY, *map(str, arguments)]
    done = subprocess.run(launch, cwd=folder, capture_output=True, text=True, timeout=120)
    return done, time.monotonic() - start, peak_bytes(int(done.stderr.split()[-1]))
