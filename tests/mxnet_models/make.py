"""Makes models with MXNet, in its environment. Each has random weights, its inputs, and MXNet's outputs.

make.py small FILE.zip          the operator cases and small networks; the tests hold the result
make.py large FOLDER [NAME...]  networks of real sizes
make.py run SYMBOL INPUTS OUT   loads a model as a checkpoint, and saves its outputs
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import mxnet as mx
import numpy as np
from networks import LARGE, SMALL

from operator_cases import CASES

rng = np.random.default_rng(0)


def bound(symbol, inputs, types=None):
    return symbol.simple_bind(mx.cpu(), "null", types, **{name: array.shape for name, array in inputs.items()})


def outputs_of(executor, inputs):
    return [output.asnumpy() for output in executor.forward(is_train=False, **inputs)]


def weights(name, shape):
    """At scales that keep a deep network's values near 1, and with statistics that matter."""
    if name.endswith(("gamma", "_var")):
        return rng.uniform(0.5, 1.5, shape)
    if len(shape) == 1 or "embedding" in name:
        return rng.normal(0, 0.3, shape)
    return rng.standard_normal(shape, np.float32) * np.prod(shape[1:]) ** -0.5


def save(prefix, symbol, inputs):
    executor = bound(symbol, inputs)
    arguments = {n: a for n, a in executor.arg_dict.items() if n not in inputs and not n.endswith("label")}
    for name, array in {**arguments, **executor.aux_dict}.items():
        array[:] = weights(name, array.shape)
    if arguments:
        mx.model.save_checkpoint(str(prefix), 0, symbol, arguments, executor.aux_dict)
    else:
        symbol.save(f"{prefix}-symbol.json")
    np.savez(f"{prefix}-inputs.npz", **inputs)
    if prefix.name.startswith("deconvolution"):
        # oneDNN refuses some forms. It leaves float64 to MXNet's own kernel.
        executor = bound(symbol, inputs, dict.fromkeys(inputs, np.float64))
        executor.copy_params_from(arguments)
        outputs = [output.astype(np.float32) for output in outputs_of(executor, inputs)]
    else:
        outputs = outputs_of(executor, inputs)
    np.savez(f"{prefix}-outputs.npz", **dict(zip(symbol.list_outputs(), outputs, strict=True)))


def extras(folder):
    """Files that are loaded and saved, and never run."""
    arrays = {
        name: mx.nd.array([[1, 0], [2, 3]], dtype=name) for name in ("float16", "float64", "uint8", "int8", "int64")
    }
    gaps, full = mx.nd.array([[0, 0], [1, 2]]), mx.nd.array([[5, 6], [7, 8]])
    arrays |= {"csr": gaps.tostype("csr"), "rows": gaps.tostype("row_sparse"), "all_rows": full.tostype("row_sparse")}
    mx.nd.save(str(folder / "kinds.params"), {f"arg:{name}": array for name, array in arrays.items()})
    with mx.np_shape():
        mx.nd.save(str(folder / "numpy_shapes.params"), {"arg:scalar": mx.nd.ones(()), "arg:w": full})
    total, _ = mx.sym.contrib.foreach(lambda row, state: (row + state, row), mx.sym.var("x"), mx.sym.var("state"))
    total.save(str(folder / "loop-symbol.json"))


def small(archive):
    with tempfile.TemporaryDirectory() as folder, zipfile.ZipFile(archive, "w") as out:
        for name, case in {**CASES, **{name: build() for name, build in SMALL.items()}}.items():
            save(Path(folder, name), *case)
        extras(Path(folder))
        for path in sorted(Path(folder).iterdir()):
            out.writestr(zipfile.ZipInfo(path.name), path.read_bytes(), zipfile.ZIP_DEFLATED)


def large(folder, *names):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name in names or LARGE:
        save(Path(folder, name), *LARGE[name]())


def run(symbol_file, inputs_file, out):
    symbol, arguments, states = mx.model.load_checkpoint(symbol_file.removesuffix("-symbol.json"), 0)
    inputs = dict(np.load(inputs_file))
    executor = bound(symbol, {**arguments, **inputs})
    executor.copy_params_from(arguments, states)
    np.savez(out, *outputs_of(executor, inputs))


if __name__ == "__main__":
    {"small": small, "large": large, "run": run}[sys.argv[1]](*sys.argv[2:])
