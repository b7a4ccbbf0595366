"""Times the example GELU in the sandbox, beside the same source compiled natively for 128-bit vectors.

    python benches/custom_operator.py

The sandbox's time is that of a whole `Session.run`, under the default limits, with the copies in and out. The native
code works in place, and is built by `rustc` for its default target: SSE2 on x86-64, NEON on arm64.
"""

import ctypes
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

import tensorcell as tc

EXAMPLES = Path(__file__).resolve().parent.parent / "example-passes"
MODEL = "graph (x: f32[N]) -> (y) { y = com.example.Gelu(x) }"
ENTRY = """
#[unsafe(no_mangle)]
pub unsafe extern "C" fn run(values: *mut f32, count: usize) {
    gelu(unsafe { std::slice::from_raw_parts_mut(values, count) })
}
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        source, library, model = (Path(name) / file for file in ("gelu.rs", "gelu.so", "gelu.tcg"))
        source.write_text((EXAMPLES / "rust/gelu_kernel.rs").read_text() + ENTRY)
        flags = ["--edition=2024", "--crate-type=cdylib", "-Copt-level=3"]
        subprocess.run(["rustc", *flags, source, "-o", library], check=True)
        native = ctypes.CDLL(str(library)).run
        native.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
        native.restype = None
        model.write_text(MODEL)
        session = tc.Session(model, plugins=[EXAMPLES / "gelu.wasm"], threads=1)

    print(f"{'Values':>10} {'Native, us':>12} {'Sandbox, us':>12} {'Ratio':>6}")
    for count, rounds in [(1_000, 2000), (1_000_000, 200), (10_000_000, 20)]:
        x = np.random.default_rng(0).normal(0, 2, count).astype(np.float32)
        buffer = x.copy()
        times = []
        address = buffer.ctypes.data
        for _ in range(rounds):
            buffer[:] = x
            start = time.perf_counter()
            native(address, count)
            middle = time.perf_counter()
            session.run(None, {"x": x})
            times.append((middle - start, time.perf_counter() - middle))
        np.testing.assert_array_equal(session.run(None, {"x": x})[0], buffer)
        outside, inside = np.median(times, axis=0) * 1e6
        print(f"{count:>10,} {outside:>12.1f} {inside:>12.1f} {inside / outside:>6.2f}")


if __name__ == "__main__":
    main()
