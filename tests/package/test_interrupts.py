"""Ctrl-C in the middle of one kernel, of a compilation and of the command."""

import signal
import subprocess
import time

import numpy as np
import onnxruntime
import pytest
from samples import model
from test_processes import ctrl_c_after, posix

import components
import tensorcell as tc
from driver import BINARY

pytestmark = posix


def check_interrupted(call):
    start = time.monotonic()
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.2):
        while True:
            call()
    assert time.monotonic() - start < 3


def signed(*shape, dtype=np.float32):
    return np.random.default_rng(0).standard_normal(shape, np.float32).astype(dtype, copy=False)


def byte_matrix(n):
    return np.random.default_rng(0).integers(0, 100, (n, n), np.uint8)


# A graph, its inputs at a size, and a size at which its one node takes long.
KERNELS = {
    "MatMul": ("(float[n,n] a) => (float[n,n] y) { y = MatMul(a, a) }", lambda n: [signed(n, n)], 4096),
    "MatMul of doubles": (
        "(double[n,n] a) => (double[n,n] y) { y = MatMul(a, a) }",
        lambda n: [signed(n, n, dtype=np.float64)],
        2048,
    ),
    "MatMulInteger": ("(uint8[n,n] a) => (int32[n,n] y) { y = MatMulInteger(a, a) }", lambda n: [byte_matrix(n)], 1536),
    "Conv": (
        "(float[1,16,n,n] a, float[64,16,k,k] b) => (float[1,64,m,m] y) { y = Conv(a, b) }",
        lambda n: [signed(1, 16, n, n), signed(64, 16, n // 8, n // 8)],
        320,
    ),
    "Einsum": (
        '(float[n,n] a) => (float[n,n] y) { y = Einsum<equation="ij,jk,kl->il">(a, a, a) }',
        lambda n: [signed(n, n)],
        3072,
    ),
    "TopK": (
        "(float[n] a) => (float[n] y, int64[n] i) { k = Shape(a)  y, i = TopK(a, k) }",
        lambda n: [signed(n)],
        1 << 23,
    ),
    "MaxPool": (
        "(float[1,1,n,n] a) => (float[1,1,m,m] y, int64[1,1,m,m] i) { y, i = MaxPool<kernel_shape=[30,30]>(a) }",
        lambda n: [signed(1, 1, n, n)],
        1500,
    ),
    "Unique": ("(float[n] a) => (float[m] y) { y = Unique(a) }", lambda n: [signed(n)], 1 << 22),
}


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize(("graph", "make", "size"), KERNELS.values(), ids=KERNELS)
def test_one_long_kernel_is_interrupted_and_the_session_stays_right(graph, make, size, threads):
    net = model(f"g {graph}")
    session = tc.Session(net, threads=threads)
    large, small = (dict(zip("ab", make(n), strict=False)) for n in (size, 40))
    check_interrupted(lambda: session.run(None, large))
    expected = onnxruntime.InferenceSession(net.SerializeToString()).run(None, small)
    for ours, theirs in zip(session.run(None, small), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-3, atol=1e-3)


def test_an_eager_operator_is_interrupted():
    large, small = signed(4096, 4096), signed(300, 300)
    for operand in large, large.T:
        check_interrupted(lambda operand=operand: tc.ops.mat_mul(operand, large))
    np.testing.assert_allclose(tc.ops.mat_mul(small, small), small @ small, atol=1e-3)


def test_a_query_is_interrupted_on_all_its_threads():
    u, v = np.random.default_rng(0).integers(0, 1 << 20, (2, 1 << 22), np.int32)
    graph = tc.Graph.from_edges(u, v)
    check_interrupted(lambda: graph.has_edges_between(u, v))
    assert graph.has_edges_between(u[:100], v[:100]).all() and not graph.has_edges_between(u[0], v[1])


def slow_to_compile():
    return components.plugin(components.functions((components.get(0) + b"\x10\0") * 100, count=20_000))


def test_a_compilation_is_interrupted_and_its_threads_stop(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORCELL_CACHE_DIR", str(tmp_path))
    code = slow_to_compile()
    check_interrupted(lambda: tc.load_plugin(code))
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.2)
        if time.process_time() - before < 0.01:
            break
    else:
        pytest.fail("the compiler is still at work")
    assert not list(tmp_path.glob("compiled/*"))
    assert tc.load_plugin(components.plugin()).name == "made"


def test_the_command_is_interrupted_while_it_compiles(tmp_path, monkeypatch):
    monkeypatch.setenv("TENSORCELL_CACHE_DIR", str(tmp_path))
    (tmp_path / "slow.wasm").write_bytes(slow_to_compile())
    command = subprocess.Popen(
        [BINARY, "inspect", tmp_path / "slow.wasm"], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    time.sleep(0.3)
    command.send_signal(signal.SIGINT)
    assert command.wait(3) == -signal.SIGINT and not list(tmp_path.glob("compiled/*"))
