"""Every operator, under ONNX's names in snake case. They compute on arrays, and build graphs from variables.

Inputs come first, then attributes. An operator with optional results takes `outputs`, the number to return.

An input's annotation says which element type Python's numbers and lists take there:

    T, T2, ...          That of an array or a variable among the inputs with the same annotation
    Real, Real2, ...    The same, but without one even integers become floats
    Bool, Int64, ...    That type. `Index` is int64, and `Text` is strings.
    Items, Anything     A list of arrays is one sequence. `Anything` takes a value of any kind.
"""

import sys

from . import fused as fused, microsoft as microsoft
from ._generate import populate

# Pickles from version 0.1 name an operator by one of these modules.
for _former in ("_control", "_kinds", "_layers", "_math", "_sequences", "_tensors"):
    sys.modules[f"{__name__}.{_former}"] = sys.modules[__name__]

# The aliases are the names in NumPy and PyTorch.
populate(
    globals(),
    ["fused", "microsoft"],
    argmax="arg_max",
    argmin="arg_min",
    cumsum="cum_sum",
    matmul="mat_mul",
    topk="top_k",
)
