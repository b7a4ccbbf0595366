"""A small file that demands a lot of memory or time is refused with one line, under caps on both."""

import gzip
import io
import subprocess
import sys
import zipfile

import bombs
import numpy as np
import pytest

from driver import BINARY

resource = pytest.importorskip("resource")
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it uses Linux's limits")


def capped(tc, *arguments):
    """The one line of a refusal, or `None` after success."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    done = subprocess.run([BINARY, *arguments], cwd=tc.folder, capture_output=True, text=True, preexec_fn=cap)
    assert (done.returncode, done.stderr.count("\n")) in ((0, 0), (1, 1)) and len(done.stderr) < 300, done.stderr
    return done.stderr or None


def stored(tc, bomb):
    contents = getattr(bombs, bomb)()
    return tc.write("m.tcg" if isinstance(contents, str) else "m.onnx", contents)


def cases(**by_cause):
    return [(bomb, cause.replace("_", " ")) for cause, names in by_cause.items() for bomb in names.split()]


@pytest.mark.parametrize(
    ("bomb", "cause"),
    cases(
        deep="nested_graphs nested_types nested_groups nested_text_graphs nested_text_types",
        expected="nested_text_lists",
        most_are_empty="empty_nodes empty_attributes empty_subgraphs empty_functions empty_inputs empty_axes",
        cannot_be_made="declared_weight declared_strings",
        at_most="declared_text_weight many_text_weights",
    ),
)
def test_refused_on_loading(tc, bomb, cause):
    assert cause in capped(tc, "inspect", stored(tc, bomb))


@pytest.mark.parametrize(
    ("bomb", "cause"),
    cases(
        calls_itself="endless_function endless_pair_of_functions",
        expands_to_over="doubling_functions widening_functions",
        inline="heavy_functions",
        axes="doubling_rank",
        too_large="""filled_constant expanded_constant range_constant doubling_constant doubling_shape declared_rank
            many_constants long_strings sparse_weight many_sparse_weights large_run large_run_of_unknown_shape
            growing_loop""",
    ),
)
def test_optimized_as_it_is_and_refused_on_running(tc, bomb, cause):
    name = stored(tc, bomb)
    refusal = capped(tc, "optimize", name, "-o", "out.onnx")
    assert cause in refusal if refusal else (tc.folder / "out.onnx").stat().st_size < 2**21
    assert cause in capped(tc, "run", name, "--threads", "1", "--input", "x=" + tc.write("x.npy", np.ones(1, "f4")))


def test_a_long_chain_of_functions_runs(tc):
    want = np.float32(np.sin(1))
    assert tc.run(stored(tc, "deep_functions"), {"x": np.ones(1, "f4")})["y"] == pytest.approx(want)


def test_nested_json(tc):
    symbol = '{"nodes": [], "heads": [], "attrs": {"a": ' + "[" * 100_000
    assert "recursion limit" in capped(tc, "inspect", tc.write("m-symbol.json", symbol))


def archive(descr, count, names):
    """Arrays of zeros. The archive says how large they are, and ends soon after each header."""
    header, file = io.BytesIO(), io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": descr, "fortran_order": False, "shape": (count,)})
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as arrays:
        for name in names:
            arrays.writestr(f"{name}.npy", header.getvalue() + bytes(2**17))
            arrays.getinfo(f"{name}.npy").file_size = header.tell() + count * np.dtype(descr).itemsize
    return file.getvalue()


@pytest.mark.parametrize("arrays", [("<f4", 2**38, "x"), ("<f4", 2**27, "xyz"), ("|S1", 2**29, "x")], ids=str)
def test_inputs_that_inflate(tc, arrays):
    echo = tc.write("echo.tcg", "graph (x) -> (x) {}")
    assert "would inflate" in capped(tc, "run", echo, "--inputs", tc.write("x.npz", archive(*arrays)))


@pytest.mark.parametrize(
    "contents",
    [archive("|i1", 2**28, ["src", "dst"]), gzip.compress(b"#" + b" " * 2**20 + b"\n") * 4000],
    ids=["npz", "gzip"],
)
def test_graphs_and_seeds_that_inflate(tc, contents):
    bomb, graph = tc.write("bomb", contents), tc.write("g.csv", "0,1\n")
    assert "inflate" in capped(tc, "sample", graph, "--seeds", bomb, "--fanout", "1", "-o", "out.npz")
    edges = gzip.compress(b"0,1\n" * 2**18) if contents.startswith(b"\x1f") else b""
    assert "inflate" in capped(tc, "convert", tc.write("bomb", edges + contents), "-o", "g.tcgraph")
