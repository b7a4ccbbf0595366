"""Every case of tests/plugins/cases.txt: from the command, on a thread with a small stack, and in a forked worker."""

import json
import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from misbehaviours import (
    MODEL,
    SECONDS,
    SPENT,
    in_python,
    loading_cases,
    measured,
    on_the_command_line,
    peak_bytes,
    read_cases,
)

import tensorcell

resource = pytest.importorskip("resource", reason="needs fork, and the peak of a process")
pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
CASES = [case for case in read_cases() if case.limits != "slow"]
# A flood may reach another limit first, once all are at their defaults.
BY_DEFAULT = [
    replace(case, limits="default", cause="Spent", words="") if case.cause in SPENT else case
    for case in read_cases()
    if case.limits != "default" or case.cause in (*SPENT, "Spent")
    if case.name != "vast-answer" or case.kind == "pass"
]


@pytest.fixture(scope="module")
def baseline_bytes(tmp_path_factory):
    """The peak of the command on a well-behaved plugin, once the plugins are compiled."""
    folder = tmp_path_factory.mktemp("baseline")
    for plugin in {case.plugin for case in CASES}:
        measured(folder, "inspect", plugin)
    measured(folder, "inspect")
    return measured(folder, "optimize", MODEL, "-o", "out.tcg", "--check")[2]


def check_the_command(case, tc, baseline_bytes):
    arguments = on_the_command_line(case, tc)
    before = tc.files()
    done, seconds, peak = measured(tc.folder, *arguments, "--json")
    assert done.returncode == 1, done.stdout + done.stderr
    error = json.loads(done.stdout)["error"]
    case.check(error["message"])
    assert error["kind"] == "plugin" and tc.files() == before
    assert seconds < SECONDS and peak < baseline_bytes + case.most_bytes


def check_python(case, misbehave, work, expected):
    start = time.monotonic()
    with pytest.raises(tensorcell.PluginError) as caught:
        misbehave()
    assert time.monotonic() - start < SECONDS
    case.check(str(caught.value))
    assert work() == expected


def check_a_worker(case, *calls):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    check_python(case, *calls)
    assert peak_bytes(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) < case.most_bytes + (64 << 20)


@pytest.mark.parametrize("case", CASES + loading_cases(), ids=str)
def test_a_typed_error_within_bounds_and_no_trace(case, tc, tmp_path_factory, baseline_bytes):
    misbehave, work = in_python(case, tmp_path_factory.mktemp("python"))
    calls = misbehave, work, work()
    # By now this process has used the plugin, its compiler's threads and the runtime's.
    worker = multiprocessing.get_context("fork").Process(target=check_a_worker, args=(case, *calls), daemon=True)
    worker.start()
    with ThreadPoolExecutor(1) as small:
        usual = threading.stack_size(64 << 10)
        try:
            on_a_small_stack = small.submit(check_python, case, *calls)
        finally:
            threading.stack_size(usual)
        check_the_command(case, tc, baseline_bytes)
        on_a_small_stack.result()
    worker.join(120)
    assert worker.exitcode == 0


@pytest.mark.runaways
@pytest.mark.parametrize("case", dict.fromkeys(BY_DEFAULT), ids=str)
def test_the_default_limits_are_enough(case, tc, baseline_bytes):
    check_the_command(case, tc, baseline_bytes)
