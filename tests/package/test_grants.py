"""What a plugin can reach of the machine, from the command and from Python."""

import json
import os
import sys

import numpy as np
import onnxruntime
import pytest
from samples import EXAMPLES, ROOT, log_exp_add, model

import tensorcell

REACHING, CALIBRATE = ROOT / "tests/plugins/reaching.wasm", EXAMPLES / "calibrate.wasm"
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs links, pipes and terminals")


@pytest.fixture(params=["command", "python"])
def reach(request, tc):
    """Runs a pass with `granted` for reading or writing. Returns its log, or its error as text."""
    tc.write("m.onnx", log_exp_add())
    tc.write("secret", "kept")
    tc.write("granted/sub/table", "granted text")

    def by_command(name, grant=None, **options):
        spec = name + "".join(f":{key}={value}" for key, value in options.items())
        flags = [f"--allow-{grant}", "granted"] if grant else []
        done = tc("optimize", "m.onnx", "-o", "o.onnx", "--plugin", REACHING, "--pass", spec, *flags, "--json")
        assert done.returncode in (0, 1), done.stderr
        return done.stderr if done.returncode else json.loads(done.stdout)["passes"][0]["log"]

    def by_python(name, grant=None, **options):
        plugin = tensorcell.load_plugin(REACHING, **({f"allow_{grant}": tc.folder / "granted"} if grant else {}))
        try:
            return tensorcell.load(log_exp_add()).optimize(plugin[name], options=options).report.passes[0].log
        except tensorcell.PluginError as error:
            return str(error)

    return by_command if request.param == "command" else by_python


@pytest.mark.parametrize("grant", [None, "read", "write"])
def test_there_is_no_clock_environment_or_network(reach, grant):
    assert reach("look", grant) == ["variables [], arguments []", "second 0, folders 0", "socket false"]


def test_each_grant_allows_one_thing(reach, tc):
    for grant in None, "write":
        assert "no folder is granted" in reach("read", grant, path="sub/table")
    for grant in None, "read":
        assert "no folder is granted" in reach("write", grant, path="sub/table")
    assert reach("read", "read", path="sub/../sub/./table") == ["granted text"]
    for path in "sub/table", "new ファイル":
        assert reach("write", "write", path=path) == []
        assert (tc.folder / "granted" / path).read_text() == "written"


@posix
def test_no_path_leads_out(reach, tc):
    granted, secret = tc.folder / "granted", tc.folder / "secret"
    links = {"up": "..", "relative": "../secret", "absolute": secret, "dangling": "../made", "loop": "loop"}
    for name, target in (links | {"chain": "relative", "slash": "relative/", "inner": "sub/table"}).items():
        (granted / name).symlink_to(target)
    paths = ["../secret", "sub/../../secret", "../granted/sub/table", secret, granted / "sub/table", "../made"]
    paths += [*links, "up/secret", "up/made", "chain", "slash", "relative/", "relative/.", "sub/table/", "sub", "."]
    for path in paths:
        for action in "read", "write":
            assert f"cannot {action}" in reach(action, action, path=str(path)), path
    assert secret.read_text() == "kept" and not (tc.folder / "made").exists()
    assert reach("read", "read", path="inner") == ["granted text"]


@posix
def test_a_file_with_another_name_or_without_the_right_is_not_overwritten(reach, tc):
    (tc.folder / "granted/twin").hardlink_to(tc.folder / "secret")
    (tc.folder / "granted/sub/table").chmod(0o400)
    for path, content in ("twin", "kept"), ("sub/table", "granted text"):
        assert "cannot write" in reach("write", "write", path=path)
        assert (tc.folder / "granted" / path).read_text() == content


@posix
def test_a_pipe_is_not_opened(reach, tc):
    os.mkfifo(tc.folder / "granted/pipe")
    for action in "read", "write":
        assert "not a regular file" in reach(action, action, path="pipe")


@posix
def test_a_device_is_not_opened():
    ends = os.openpty()
    folder, name = os.path.split(os.ttyname(ends[1]))
    plugin = tensorcell.load_plugin(REACHING, allow_read=folder, allow_write=folder)
    for action in "read", "write":
        with pytest.raises(tensorcell.PluginError, match="not a regular file"):
            tensorcell.load(log_exp_add()).optimize(plugin[action], options={"path": name})
    for end in ends:
        os.close(end)


@pytest.mark.parametrize("size", [0, 1 << 20])
def test_a_flood_of_files_ends_at_the_memory_limit(tmp_path, size):
    plugin = tensorcell.load_plugin(REACHING, limits=tensorcell.Limits(memory=8 << 20), allow_write=tmp_path)
    with pytest.raises(tensorcell.PluginError, match="memory"):
        tensorcell.load(log_exp_add()).optimize(plugin["flood"], options={"bytes": size})
    assert 0 < sum(4096 + path.stat().st_size for path in tmp_path.iterdir()) <= 8 << 20


NET = "g (float[64] x) => (float[64] y) { t = Tanh(x)  y = Mul(t, t) }"
CALIBRATING = (
    "optimize",
    "m.onnx",
    "-o",
    "out.onnx",
    "--plugin",
    CALIBRATE,
    "--pass",
    "calibrate",
    "--allow-read",
    "t",
)


def test_the_calibration_example_rounds_to_the_tables_levels(tc):
    def rounded(values, low, high):
        step = np.float32((high - low) / 255)
        zero = np.round(-low / step)
        return (np.clip(np.round(values / step) + zero, 0, 255) - zero) * step

    tc.write("m.onnx", model(NET))
    tc.write("t/calibration.txt", "\ufeff# name min max\r\nx -1 3\r\n\r\nt\t0.25\t0.9\r\n".encode())
    tc.ok(*CALIBRATING)
    x = np.random.default_rng(0).uniform(-2, 4, 64).astype(np.float32)
    expected = rounded(np.tanh(rounded(x, -1, 3)), 0, 0.9) ** 2
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (theirs,) = onnxruntime.InferenceSession(tc.folder / "out.onnx", options).run(None, {"x": x})
    for got in theirs, tc.run("out.onnx", {"x": x})["y"]:
        np.testing.assert_allclose(got, expected, atol=1e-6)


@pytest.mark.parametrize(("line", "word"), [("t 1", "NAME MIN MAX"), ("u 0 1", "`u`"), ("t 1 nan", "finite")])
def test_the_calibration_example_names_a_bad_line(tc, line, word):
    tc.write("m.onnx", model(NET))
    tc.write("t/calibration.txt", f"x 0 1\n{line}\n")
    refusal = tc.refuses(*CALIBRATING)
    assert "line 2" in refusal and word in refusal
