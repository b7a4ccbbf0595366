"""The rows of operators.py: one node each, on odd, strided, broadcast, tiny and huge shapes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto


@dataclass(frozen=True)
class Feed:
    """An input that is given with each run, drawn evenly from `low` up to `high`."""

    shape: tuple[int, ...]
    dtype: str
    low: float
    high: float

    def draw(self, rng: np.random.Generator) -> NDArray[Any]:
        values = rng.random(self.shape, np.float32) * (self.high - self.low) + self.low
        return np.asarray(values if "float" in self.dtype else np.floor(values)).astype(self.dtype)


class Case:
    """A node. Among its inputs, an array is a constant and `None` is omitted."""

    def __init__(self, op: str, *inputs: Feed | NDArray[Any] | None, outputs: int = 1, opset: int = 21, **named: Any):
        self.op = op
        self.inputs = inputs
        self.outputs = outputs
        self.opset = opset
        self.attributes = named

    def __str__(self) -> str:
        def show(value: Feed | NDArray[Any]) -> str:
            if isinstance(value, np.ndarray) and value.size <= 8:
                return str(value.tolist())
            return f"{str(value.dtype).replace('float', 'f').replace('int', 'i').replace('ui', 'u')}{list(value.shape)}"

        words = [show(value) for value in self.inputs if value is not None]
        words += [f"{name}={value}" for name, value in self.attributes.items()]
        return " ".join([self.op, *(word.replace(" ", "") for word in words)])


def x(*shape: int, dtype: str = "float32", low: float = -3, high: float = 3) -> Feed:
    return Feed(shape, dtype, low, high)


def positive(*shape: int, dtype: str = "float32") -> Feed:
    return Feed(shape, dtype, 1, 9)


def mask(*shape: int) -> Feed:
    return Feed(shape, "bool", 0, 2)


def indices(*shape: int, below: int) -> Feed:
    return Feed(shape, "int64", 0, below - 0.5)


def weights(*shape: int) -> NDArray[np.float32]:
    return (np.random.default_rng(1).random(shape, np.float32) + 0.1) / shape[-1]


def ints(*values: int) -> NDArray[np.int64]:
    return np.array(values, np.int64)


def floats(*values: float) -> NDArray[np.float32]:
    return np.array(values, np.float32)


N = 200_003
HUGE = 8_000_009
IMAGE = (1, 19, 101, 103)
PICTURE = (1, 3, 301, 403)
BOXES = np.sort(x(101, 2, 2, low=0, high=50).draw(np.random.default_rng(0)), axis=1).reshape(-1, 4)
ANY_REAL = "Abs Neg Relu Sign Ceil Round Exp Erf Sin Cos Tan Tanh Atan Sinh Cosh Asinh Sigmoid Softplus Softsign"
ACTIVATIONS = "Mish HardSwish HardSigmoid LeakyRelu Elu Selu Celu Gelu Shrink IsNaN IsInf"
BROADCASTS = [
    ((3, 2), (3, 2)),
    ((N,), (N,)),
    ((N,), ()),
    ((70_001, 3), (3,)),
    ((70_001, 3), (70_001, 1)),
    ((12_001, 17), (12_001, 1)),
    ((449, 1), (1, 451)),
    ((101, 67, 2, 13), (101, 1, 2, 1)),
    ((2_001, 33, 3), (2_001, 1, 3)),
    (IMAGE, (19, 1, 1)),
    ((HUGE,), (HUGE,)),
]
AXES: list[tuple[tuple[int, ...], int]] = [
    ((70_001, 3), 1),
    ((20_001, 10), 1),
    ((5_001, 37), 1),
    ((3, 70_001), 0),
    ((70_001, 3), 0),
    ((3, 70_001), 1),
]
AXES += [((449, 451), 0), (IMAGE, 1), ((4_001, 17, 3), 1)]
PERMUTATIONS = [
    ((449, 451), (1, 0)),
    ((2_048, 2_048), (1, 0)),
    ((301, 403, 3), (2, 0, 1)),
    ((3, 301, 403), (1, 2, 0)),
    ((50_001, 2, 2), (0, 2, 1)),
    ((211, 199, 5), (1, 0, 2)),
    ((7, 11, 13, 17, 9), (4, 2, 0, 3, 1)),
]
INTEGERS = ("int32", "int64", "uint8")

FAMILIES: dict[str, list[Case]] = {
    "unary": [
        *(Case(op, x(N)) for op in f"{ANY_REAL} {ACTIVATIONS}".split()),
        *(Case(op, positive(N)) for op in ("Log", "Sqrt", "Reciprocal", "Acosh")),
        *(Case(op, x(N, low=-1, high=1)) for op in ("Asin", "Acos", "Atanh")),
        *(
            Case(op, positive(N, dtype=t))
            for op in ("Exp", "Log", "Sqrt", "Tanh", "Sin")
            for t in ("float64", "float16")
        ),
        Case("Sigmoid", x(N, dtype="float64")),
        *(Case(op, x(N, dtype=t)) for op in ("Abs", "Neg") for t in ("int8", "int32", "int64", "float16")),
        Case("Clip", x(N), np.array(-1, np.float32), np.array(1, np.float32)),
        Case("Clip", x(N, dtype="int8"), np.array(-1, np.int8), np.array(1, np.int8)),
        Case("Relu", x(HUGE)),
        Case("Exp", x(3)),
        Case("Not", mask(N)),
    ],
    "binary": [
        *(Case("Add", x(*a), x(*b)) for a, b in BROADCASTS),
        *(Case(op, x(N), positive(N)) for op in ("Div", "Max", "PRelu", "Less", "Equal")),
        *(
            Case(op, positive(N, dtype=t), positive(N, dtype=t))
            for op in ("Add", "Mul", "Div", "Min", "Greater")
            for t in (*INTEGERS, "float16", "float64")
        ),
        *(Case(op, positive(N, dtype=t), np.array(7, t)) for op in ("Div", "Mod") for t in INTEGERS),
        *(Case("BitwiseAnd", positive(N, dtype=t), positive(N, dtype=t)) for t in (*INTEGERS, "int16")),
        Case("BitShift", positive(N, dtype="uint8"), np.array(2, np.uint8), direction="RIGHT"),
        Case("Mod", x(N), positive(N), fmod=1),
        Case("And", mask(449, 451), mask(451)),
        *(Case("Pow", positive(N), floats(power)) for power in (2, 1.5, 4)),
        *(Case("Pow", positive(N, dtype=t), np.array(2, t)) for t in ("float64", "int64")),
        Case("Pow", positive(N), x(N)),
        *(Case(op, x(N), x(N), x(N), x(N)) for op in ("Sum", "Mean")),
        Case("Where", mask(N), x(N), x(N)),
        Case("Where", mask(N), x(N), floats(0)),
        Case("Where", mask(449, 1), x(449, 451, dtype="int64"), x(451, dtype="int64")),
        Case("Where", mask(70_001, 1), x(70_001, 3), floats(0)),
    ],
    "cast": [
        *(Case("Cast", positive(N, dtype=t), to=TensorProto.FLOAT) for t in (*INTEGERS, "float16", "float64", "bool")),
        *(Case("Cast", positive(N), to=to) for to in (2, 3, 5, 6, 7, 9, 10, 11)),
        *(Case("Cast", positive(N, dtype="int64"), to=to) for to in (6, 9, 10, 11)),
        *(Case("Cast", positive(N, dtype=t), to=TensorProto.INT64) for t in ("bool", "int32", "float64")),
    ],
    "reduce": [
        *(Case(op, x(*shape), ints(axis)) for op in ("ReduceSum", "ReduceMax") for shape, axis in AXES),
        *(Case(f"Reduce{how}", x(5_001, 37), ints(1)) for how in ("Mean", "Prod", "L1", "L2", "LogSumExp")),
        *(
            Case(op, x(*IMAGE, dtype=t), ints(3))
            for op in ("ReduceSum", "ReduceMin")
            for t in ("int32", "int64", "float64")
        ),
        Case("ReduceMax", positive(449, 451, dtype="uint8"), ints(1)),
        Case("ReduceMean", x(31, 19, 17, 23), ints(0, 2)),
        *(Case(op, x(size)) for op in ("ReduceMean", "ReduceMax") for size in (5, HUGE)),
        *(Case("CumSum", x(*shape), np.array(axis)) for shape, axis in AXES),
    ],
    "rank": [
        *(Case("ArgMax", x(*shape), axis=axis) for shape, axis in AXES),
        Case("ArgMin", x(449, 451, dtype="int32", high=999), axis=1),
        Case("Hardmax", x(5_001, 37)),
        *(Case("TopK", x(3, 70_001), ints(k), outputs=2) for k in (1, 5, 50, 1_000, 70_001)),
        *(Case("TopK", x(5_001, 37), ints(k), outputs=2) for k in (1, 2, 8, 37)),
        Case("TopK", x(449, 451), ints(5), axis=0, outputs=2),
        Case("TopK", x(449, 451, dtype="int64", high=1e6), ints(30), largest=0, outputs=2),
    ],
    "normalize": [
        *(Case(op, x(*shape), axis=axis) for op in ("Softmax", "LogSoftmax") for shape, axis in AXES),
        Case("Softmax", x(100_001, 2)),
        Case("Softmax", x(449, 451, dtype="float64")),
        *(Case("LayerNormalization", x(N // n, n), weights(n), weights(n)) for n in (3, 37, 70_001)),
        *(Case("BatchNormalization", x(*shape), *[weights(19)] * 4) for shape in (IMAGE, (10_001, 19), (3_001, 19, 3))),
        *(Case("InstanceNormalization", x(*shape), *[weights(19)] * 2) for shape in (IMAGE, (1_001, 19, 7))),
        Case("GroupNormalization", x(3, 18, 61, 63), weights(18), weights(18), num_groups=3),
        *(Case("LpNormalization", x(449, 451), axis=axis) for axis in (0, 1)),
        Case("LpNormalization", x(70_001, 3)),
        Case("MeanVarianceNormalization", x(*IMAGE)),
        Case("LRN", x(*IMAGE), size=5),
    ],
    "transpose": [
        *(Case("Transpose", positive(*s, dtype=t), perm=p) for s, p in PERMUTATIONS for t in ("float32", "uint8")),
        *(Case("Transpose", x(449, 451, dtype=t)) for t in ("float16", "int64")),
        *(Case("DepthToSpace", x(1, 12, 131, 133), blocksize=2, mode=mode) for mode in ("DCR", "CRD")),
        Case("SpaceToDepth", x(1, 3, 302, 402), blocksize=2),
    ],
    "copy": [
        *(Case("Concat", x(N // n, n), x(N // n, n), axis=1) for n in (1, 3, 451)),
        *(Case("Split", x(N // n, 3 * n), axis=1, num_outputs=3, outputs=3) for n in (1, 5, 451)),
        *(Case("Slice", x(*PICTURE), ints(1), ints(400), ints(3), ints(step)) for step in (1, 2)),
        Case("Slice", x(*PICTURE), ints(-1), ints(-999), ints(3), ints(-1)),
        Case("Slice", x(70_001, 5), ints(1), ints(3), ints(1)),
        Case("Slice", positive(301, 403, 3, dtype="uint8"), ints(-1), ints(-9), ints(2), ints(-1)),
        *(
            Case("Pad", x(*PICTURE), ints(0, 0, 3, 3, 0, 0, 3, 3), mode=m)
            for m in ("constant", "reflect", "edge", "wrap")
        ),
        *(Case("Pad", x(70_001, 3), ints(0, 1, 0, 1), mode=mode) for mode in ("constant", "edge")),
        *(
            Case("Expand", x(*a), ints(*b))
            for a, b in [((70_001, 1), (1, 3)), ((3,), (70_001, 1)), ((449, 1), (1, 451))]
        ),
        *(Case("Tile", x(*a), ints(*b)) for a, b in [((20_001, 3), (1, 3)), ((7, 5), (99, 61)), ((449, 151), (3, 1))]),
        Case("Trilu", x(449, 451)),
        Case("Trilu", x(20_001, 3, 3), upper=0),
    ],
    "index": [
        *(Case("Gather", x(9_001, n), indices(N // n, below=9_001)) for n in (1, 3, 451)),
        Case("Gather", x(449, 451), indices(301, below=451), axis=1),
        Case("Gather", x(70_001, 3), np.array(1), axis=1),
        Case("Gather", x(70_001, 3), ints(2, 1, 0), axis=1),
        *(Case("GatherElements", x(449, 451), indices(449, 451, below=449), axis=axis) for axis in (0, 1)),
        Case("GatherElements", x(70_001, 3), indices(70_001, 1, below=3), axis=1),
        Case("GatherND", x(449, 451), indices(70_001, 2, below=449)),
        Case("GatherND", x(31, 449, 17), indices(31, 301, 1, below=449), batch_dims=1),
        *(
            Case("ScatterElements", x(449, 451), indices(449, 451, below=449), x(449, 451), axis=axis, reduction="add")
            for axis in (0, 1)
        ),
        Case("ScatterElements", x(70_001, 3), indices(70_001, 1, below=3), x(70_001, 1), axis=1),
        Case("ScatterND", x(449, 451), indices(70_001, 2, below=449), x(70_001), reduction="max"),
        Case("ScatterND", x(9_001, 17), indices(9_001, 1, below=9_001), x(9_001, 17), reduction="add"),
        Case("OneHot", indices(20_001, below=10), np.array(10), floats(0, 1)),
        Case("NonZero", mask(449, 451)),
        Case("Compress", x(70_001, 3), mask(70_001), axis=0),
    ],
    "resize": [
        *(
            Case("Resize", x(*shape), None, floats(1, 1, scale, scale), mode=mode)
            for mode in ("nearest", "linear", "cubic")
            for shape, scale in [((1, 3, 131, 133), 2), ((1, 3, 131, 133), 1.75), (PICTURE, 0.375), ((1, 999, 5, 5), 2)]
        ),
        Case("Resize", x(*PICTURE), None, floats(1, 1, 0.375, 0.375), mode="linear", antialias=1),
        Case("Resize", x(1, 131, 133, 3), None, floats(1, 2, 2, 1), mode="linear"),
        Case("Resize", positive(1, 131, 133, 3, dtype="uint8"), None, floats(1, 2, 2, 1)),
        Case("Resize", x(1, 3, 21, 23, 25), None, floats(1, 1, 2, 2, 2), mode="linear"),
    ],
    "pool": [
        *(
            Case(op, x(*shape), kernel_shape=[size] * (len(shape) - 2), strides=[step] * (len(shape) - 2))
            for op in ("MaxPool", "AveragePool")
            for shape, size, step in [
                (IMAGE, 3, 1),
                (PICTURE, 2, 2),
                (IMAGE, 13, 1),
                ((1, 3, 70_001), 5, 3),
                ((1, 5, 31, 33, 35), 2, 2),
            ]
        ),
        Case("MaxPool", x(*IMAGE), kernel_shape=[2, 2], strides=[2, 2], outputs=2),
        Case("MaxPool", positive(*IMAGE, dtype="uint8"), kernel_shape=[3, 3]),
        *(Case(op, x(*shape)) for op in ("GlobalAveragePool", "GlobalMaxPool") for shape in (IMAGE, (9, 2_001, 3, 3))),
    ],
    "product": [
        *(
            Case("MatMul", x(*a), b)
            for a, shape in [
                ((3, 3), (3, 3)),
                ((1, 1_001), (1_001, 999)),
                ((70_001, 3), (3, 3)),
                ((131, 257), (257, 67)),
                ((1_001, 999), (999, 1)),
                ((3, 70_001), (70_001, 3)),
            ]
            for b in (x(*shape), weights(*shape))
        ),
        *(Case("MatMul", x(N // n**2, n, n), x(N // n**2, n, n)) for n in (3, 4, 17)),
        *(Case("MatMul", x(131, 257, dtype=t), x(257, 67, dtype=t)) for t in ("float64", "int32")),
        Case("Gemm", x(257, 131), x(67, 257), x(67), transA=1, transB=1),
    ],
    "conv": [
        *(Case("Conv", x(*PICTURE), weights(out, 3, size, size)) for out, size in [(1, 3), (5, 1), (7, 5)]),
        Case("Conv", x(*IMAGE), weights(19, 1, 5, 5), group=19),
        Case("Conv", x(*IMAGE), weights(23, 19, 3, 3), dilations=[2, 2]),
        Case("Conv", x(*IMAGE), weights(23, 19, 1, 7), strides=[3, 3]),
        Case("Conv", x(1, 18, 61, 63), weights(12, 6, 3, 3), group=3),
        Case("Conv", x(1, 1, 70_001), weights(5, 1, 31)),
        Case("Conv", x(1, 5, 21, 23, 25), weights(7, 5, 3, 3, 3)),
        Case("Conv", x(501, 5, 5, 5), weights(7, 5, 3, 3)),
        Case("ConvTranspose", x(*IMAGE), weights(19, 3, 4, 4), strides=[2, 2]),
        Case("ConvTranspose", x(*IMAGE), weights(19, 1, 3, 3), group=19),
        Case("ConvTranspose", x(1, 19, 5_001), weights(19, 7, 16), strides=[8]),
    ],
    "recurrent": [
        Case(op, x(steps, batch, size), *(weights(count, gates * size, size) for _ in "WR"), hidden_size=size, **named)
        for op, gates, count, named in [
            ("RNN", 1, 1, dict[str, Any]()),
            ("GRU", 3, 1, {}),
            ("GRU", 3, 1, {"linear_before_reset": 1}),
            ("LSTM", 4, 1, {}),
            ("LSTM", 4, 2, {"direction": "bidirectional"}),
        ]
        for steps, batch, size in [(128, 1, 256), (128, 16, 256), (301, 1, 37)]
    ],
    "contractions": [
        Case("Einsum", x(2, 8, 131, 64), x(2, 8, 131, 64), equation="bhid,bhjd->bhij"),
        Case("Einsum", x(2, 131, 8, 64), x(2, 131, 8, 64), equation="bihd,bjhd->bhij"),
        Case("Einsum", x(131, 257), x(257, 301), x(301, 17), equation="ij,jk,kl->il"),
        *(Case("Einsum", x(5_001, 37), x(5_001, 37), equation=f"bi,bi->{result}") for result in ("b", "bi", "i")),
        Case("Einsum", x(20_001, 3, 3), x(20_001, 3, 3), equation="bij,bjk->bik"),
        Case("MatMul", x(501, 503, dtype="float64"), x(503, 499, dtype="float64")),
        Case("MatMul", x(1, 1_001, dtype="float64"), x(1_001, 999, dtype="float64")),
        *(Case("Det", x(count, side, side, low=-0.25, high=0.25)) for count, side in [(20_001, 3), (1, 131)]),
    ],
    "spectra": [
        *(Case("DFT", x(count, size, 2)) for count, size in [(301, 512), (301, 97), (1, 65_536)]),
        *(Case("STFT", x(1, 48_000, 1), np.array(160), weights(size)) for size in (400, 512)),
    ],
    "regions": [
        *(
            Case("GridSample", x(*shape), x(1, 101, 103, 2, low=-1.1, high=1.1), mode=mode)
            for shape in (IMAGE, PICTURE)
            for mode in ("nearest", "linear", "cubic")
        ),
        Case("RoiAlign", x(1, 64, 51, 67), BOXES, np.zeros(101, np.int64), output_height=7, output_width=7),
        Case("MaxRoiPool", x(1, 64, 51, 67), np.pad(BOXES, [(0, 0), (1, 0)]), pooled_shape=[7, 7]),
        Case("NonMaxSuppression", x(1, 8_400, 4), x(1, 80, 8_400), ints(100), floats(0.5), floats(2.9)),
        Case("NonMaxSuppression", x(1, 8_400, 4), x(1, 1, 8_400), ints(1_000), floats(0.5)),
        Case("DeformConv", x(1, 64, 41, 43), weights(64, 64, 3, 3), x(1, 18, 39, 41), opset=22),
        Case("Col2Im", x(1, 19 * 9, 99 * 101), ints(101, 103), ints(3, 3)),
        Case("MaxPool", x(*IMAGE), outputs=2, kernel_shape=[2, 2], strides=[2, 2]),
        Case("MaxPool", x(*IMAGE, dtype="int8"), kernel_shape=[3, 3], strides=[2, 2]),
        Case("MaxUnpool", x(1, 19, 50, 51), indices(1, 19, 50, 51, below=1_000), kernel_shape=[2, 2], strides=[2, 2]),
        Case("LpPool", x(*IMAGE), kernel_shape=[3, 3]),
        Case("Unique", indices(N, below=1_000), outputs=4),
        Case("ReverseSequence", x(301, 17, 37), indices(17, below=301)),
        Case("TensorScatter", x(2, 8, 501, 64), x(2, 8, 1, 64), indices(2, below=500), opset=24),
    ],
}
