"""Seeded random graphs, made of the runs of nodes that the standard passes look for and of their near misses."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

FAR = 2**63 - 1


class Builder:
    """Grows a graph. It knows each value's shape with `batch` as the dynamic dimension, which no other axis has."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.opset = self.pick(7, 9, 10, 11, 12, 13, 15, 17, 18, 20, 21, 23, 24)
        self.batch = self.pick(None, 7)
        self.nodes, self.weights, self.inputs, self.arrays, self.made = [], [], [], {}, []
        self.infos, self.depth = [], 0
        # Each graph numbers its nodes from zero, so names recur in subgraphs.
        self.names_nodes = self.chance()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, odds=0.5):
        return self.rng.random() < odds

    def shape(self, x):
        return list(self.arrays[x].shape)

    def is_dynamic(self, size):
        """Every size that comes from the batch is a multiple of it."""
        return self.batch is not None and size % self.batch == 0

    def name(self, array):
        name = f"v{len(self.arrays)}"
        self.arrays[name] = array
        return name

    def input(self, shape):
        name = self.name(self.rng.normal(0, 1, shape).astype(np.float32))
        dims = [f"N{size // self.batch}" if self.is_dynamic(size) else size for size in shape]
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, dims))
        return name

    def const(self, value, dtype=np.float32):
        name = self.name(np.array(value, dtype))
        self.weights.append(numpy_helper.from_array(self.arrays[name], name))
        return name

    def weight(self, *shape):
        return self.const(self.rng.uniform(0.5, 1.5, shape) * self.rng.choice([-1, 1], shape))

    def node(self, op, *inputs, outputs=1, like=None, **attributes):
        """`like` gives the result's shape, where running the node is not worth it."""
        names = [f"v{len(self.arrays) + index}" for index in range(outputs)]
        node = helper.make_node(op, inputs, names, f"n{len(self.nodes)}" if self.names_nodes else None, **attributes)
        if like is None:
            feeds = {name: self.arrays[name] for name in inputs if name}
            untyped = [[helper.make_empty_tensor_value_info(name) for name in side] for side in (feeds, names)]
            evaluator = ReferenceEvaluator(helper.make_graph([node], "one", *untyped), opsets={"": self.opset})
            results = evaluator.run(None, feeds)
        else:
            results = [np.ones(like, np.float32)] * outputs
        self.nodes.append(node)
        self.arrays.update(zip(names, map(np.asarray, results), strict=True))
        self.made += [name for name in names if self.arrays[name].dtype == np.float32]
        return names[0] if outputs == 1 else names

    def listed(self, op, x, since, lists, **rest):
        """A node whose lists are inputs from opset `since` on, and attributes before."""
        if self.opset < since:
            return self.node(op, x, **lists, **rest)
        return self.node(op, x, *(self.const(values, np.int64) for values in lists.values()), **rest)

    def axis(self, x, test=lambda size: True):
        return self.pick(*[axis for axis, size in enumerate(self.shape(x)) if test(size)] or [None])

    def fixed_axis(self, x):
        return self.axis(x, lambda size: size > 1 and not self.is_dynamic(size))

    def positive_or_negative(self, axis, x):
        return axis - len(self.shape(x)) if self.opset >= 11 and self.chance() else axis

    def broadcast_shape(self, x):
        shape = [1 if self.is_dynamic(size) or self.chance() else size for size in self.shape(x)]
        return self.pick(shape, shape[1:], [], [1, *shape][-5:])

    def either_way(self, op, a, b):
        return self.node(op, *self.pick((a, b), (b, a)))

    def subgraph(self, inputs, build):
        """The graph of the nodes that `build` adds. It returns the outputs, for which no shapes are declared."""
        outer = self.nodes, self.made, self.infos
        self.nodes, self.made, self.infos = [], [], []
        self.depth += 1
        first_weight = len(self.weights)
        names = [self.node("Identity", name) for name in build()]
        types = [helper.np_dtype_to_tensor_dtype(self.arrays[name].dtype) for name in names]
        outputs = [helper.make_tensor_value_info(name, kind, None) for name, kind in zip(names, types, strict=True)]
        graph = helper.make_graph(self.nodes, "inner", inputs, outputs, value_info=self.infos)
        if self.chance():
            graph.initializer.extend(self.weights[first_weight:])
            del self.weights[first_weight:]
        self.depth -= 1
        self.nodes, self.made, self.infos = outer
        return graph

    def internal(self, name):
        """Keeps a value whose shape varies, or is misdeclared, from becoming an output."""
        self.made.remove(name)
        return name

    def model(self, outputs):
        untyped = [helper.make_tensor_value_info(x, TensorProto.FLOAT, [None] * len(self.shape(x))) for x in outputs]
        graph = helper.make_graph(self.nodes, "random", self.inputs, untyped, self.weights, value_info=self.infos)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)


def transpose(g, x):
    rank = len(g.shape(x))
    return g.node("Transpose", x, **({"perm": g.rng.permutation(rank).tolist()} if rank and g.chance(0.9) else {}))


def view(g, x):
    shape = g.shape(x)
    match g.pick("Reshape", "Reshape", "Flatten", "Squeeze", "Unsqueeze"):
        case "Flatten" if shape:
            return g.node("Flatten", x, axis=g.axis(x))
        case "Squeeze" if 1 in shape:
            return g.listed("Squeeze", x, 13, {"axes": [g.positive_or_negative(g.axis(x, lambda size: size == 1), x)]})
        case "Unsqueeze" if len(shape) < 5:
            return g.listed("Unsqueeze", x, 13, {"axes": [g.pick(*range(len(shape) + 1))]})
    kept = g.pick(*range(len(shape) + 1))
    target = [0 if g.is_dynamic(size) or g.chance() else size for size in shape[:kept]]
    rest = [-1 if g.is_dynamic(size) else size for size in shape[kept:]]
    rest = g.pick([-1], [1, -1], rest[::-1] if rest.count(-1) == 1 else [-1])
    return g.node("Reshape", x, g.const((target + rest), np.int64)) if len(target + rest) < 6 else x


def cut(g, x, axis, start, end, step=1):
    steps = {"steps": [step]} if step != 1 else {}
    return g.listed(
        "Slice", x, 10, {"starts": [start], "ends": [end], "axes": [g.positive_or_negative(axis, x)], **steps}
    )


def slices(g, x):
    for _ in range(g.pick(1, 2, 3)):
        axis, step = g.fixed_axis(x), g.pick(1, 1, 2, -1) if g.opset >= 10 else 1
        start, end = (-1, -FAR) if step < 0 else (g.pick(0, 0, 1, -2), g.pick(FAR, -1, 2, 3))
        if axis is not None and range(g.shape(x)[axis])[start:end:step]:
            x = cut(g, x, axis, start, end, step)
    return x


def pieces(g, x):
    if (axis := g.fixed_axis(x)) is None:
        return x
    size = g.shape(x)[axis]
    at = g.pick(*range(1, size))
    match g.pick("Slice", "Gather", "Split"):
        case "Slice":
            parts = [cut(g, x, axis, 0, at), cut(g, x, axis, g.pick(at, at - size, at - 1), g.pick(size, FAR))]
        case "Gather":
            lists = [range(at), g.pick(range(at, size), range(at - size, 0), range(size - 1, at - 1, -1))]
            parts = [g.node("Gather", x, g.const(indices, np.int64), axis=axis) for indices in lists]
        case _:
            parts = g.listed("Split", x, 13, {"split": [at, size - at]}, axis=axis, outputs=2)
    parts = g.pick(parts, parts, parts[::-1], [g.node("Concat", *parts, axis=axis), parts[0]])
    if sum(g.shape(part)[axis] for part in parts) % 7 == 0:
        return x
    if g.chance(0.3):
        parts.insert(1, cut(g, x, axis, 0, 0))
    return g.node("Concat", *parts, axis=g.positive_or_negative(axis, x))


def casts(g, x):
    # Rounding to integers would turn a last bit of difference into a whole one, so they start from a comparison.
    y = g.node("Greater", x, g.const(0.123)) if g.chance() else x
    types = [TensorProto.FLOAT, TensorProto.DOUBLE]
    if y != x:
        y = g.node("Mul", g.node("Cast", y, to=TensorProto.INT32), g.const(g.pick(1, -3, 300), np.int32))
        types = [TensorProto.INT8, TensorProto.UINT8, TensorProto.INT64, TensorProto.UINT16, TensorProto.BOOL]
    for _ in range(g.pick(1, 2)):
        y = g.node("Cast", y, to=g.pick(*types))
    y = g.node("CastLike", y, x) if g.opset >= 15 and g.chance() else g.node("Cast", y, to=TensorProto.FLOAT)
    return g.node("Mul", y, g.const(1e-2))


def unary(g, x):
    op = g.pick("Relu", "Neg", "Abs", "Tanh", "Identity")
    return g.node(g.pick(op, op, "Relu"), g.node(op, x))


def arithmetic(g, x):
    shape, op = g.broadcast_shape(x), g.pick("Add", "Sub", "Mul", "Div")
    k = g.const(np.full(shape, g.pick(1, 1 if op == "Div" else 0))) if g.chance(0.3) else g.weight(*shape)
    return g.node(op, x, k) if op == "Div" else g.either_way(op, x, k)


def expand(g, x):
    size = g.node("Shape", x) if g.chance() else g.const(g.broadcast_shape(x) or [1], np.int64)
    if g.opset < 9:
        return x
    one = numpy_helper.from_array(np.array([g.pick(0, 1, 2)], np.float32))
    seed = g.input(g.broadcast_shape(x))
    k = g.node("ConstantOfShape", size, value=one) if g.chance() else g.node("Expand", seed, size)
    return g.either_way(g.pick("Add", "Sub", "Mul", "Max"), g.pick(x, x, seed), k)


def where(g, x):
    if g.opset < 9:
        return x
    condition = g.node("Less", x, g.const(0.123))
    constant = g.const(np.full(g.broadcast_shape(x), g.chance()), bool)
    condition = g.pick(
        lambda: constant,
        lambda: g.node("Not", condition),
        lambda: g.either_way(g.pick("And", "Or", "Xor"), condition, constant),
    )()
    return g.node("Where", condition, *g.pick((x, g.const(2)), (g.const(2), x), (x, x)))


def per_channel(g, y):
    """What follows a layer."""
    channels, trailing = g.shape(y)[1], [1] * (len(g.shape(y)) - 2)
    for _ in range(g.pick(0, 1, 2, 3)):
        if g.chance(0.3):
            stats = [g.weight(channels) for _ in range(3)] + [g.const(g.rng.uniform(0.5, 2, channels))]
            y = g.node("BatchNormalization", y, *stats, like=g.shape(y))
        else:
            op, k = g.pick("Add", "Sub", "Mul", "Div"), g.weight(*g.pick([channels, *trailing], [], [1]))
            y = g.node(op, y, k) if op == "Div" else g.either_way(op, y, k)
    return y


def convolution(g, x):
    shape = g.shape(x)
    if len(shape) not in (3, 4) or any(map(g.is_dynamic, shape[1:])):
        return x
    axes, groups = len(shape) - 2, g.pick(1, shape[1])
    if g.chance():
        margins = [[0, 0, *(g.pick(0, 1) for _ in range(axes))] for _ in range(2)]
        x = g.listed("Pad", x, 11, {"pads": margins[0] + margins[1]}, mode=g.pick("constant", "constant", "edge"))
    sizes, bias = g.shape(x)[2:], [g.weight(2 * groups)] if g.chance() else []
    if g.chance():
        pad = g.pick(0, 1) if min(sizes) > 1 else 1
        op, w, stride = "Conv", g.weight(2 * groups, shape[1] // groups, *[2] * axes), 1
        sizes = [size + 2 * pad - 1 for size in sizes]
    else:
        pad, stride = g.pick(0, 1, 2), g.pick(1, 2)
        op, w = "ConvTranspose", g.weight(shape[1], 2, *[5] * axes)
        sizes = [stride * (size - 1) + 5 - 2 * pad for size in sizes]
    if any(size % 7 == 0 for size in sizes):
        return x
    window = {"pads": [pad] * 2 * axes, "strides": [stride] * axes, "group": groups}
    return per_channel(g, g.node(op, x, w, *bias, like=[shape[0], 2 * groups, *sizes], **window))


def matmul(g, x):
    if g.chance() and g.shape(x):
        x = g.pick(lambda y: y, lambda y: transpose(g, y))(g.node("Flatten", x, axis=g.axis(x)))
    if len(g.shape(x)) < 2 or g.is_dynamic(depth := g.shape(x)[-1]):
        return x
    make = g.pick(g.weight, g.weight, lambda *shape: g.input(shape))
    if len(g.shape(x)) == 2 and g.chance():
        c = [g.weight(*g.pick([3], [1, 3], []))] if g.opset < 11 or g.chance() else []
        y = g.node("Gemm", x, make(3, depth), *c, transB=1, alpha=g.pick(1.0, 0.5), beta=g.pick(1.0, 2.0))
    else:
        y = g.node("MatMul", x, make(depth, 3) if g.chance() else g.node("Transpose", make(3, depth)))
    y = g.either_way("Add", y, g.input(g.broadcast_shape(y))) if g.chance(0.3) else y
    return arithmetic(g, y) if g.is_dynamic(g.shape(y)[1]) or g.chance() else per_channel(g, y)


def norm(g, x):
    if (axis := g.pick(g.fixed_axis(x), len(g.shape(x)) - 1)) is None or axis < 0 or g.is_dynamic(g.shape(x)[axis]):
        return x
    shape = [g.shape(x)[axis]] + [1] * (len(g.shape(x)) - 1 - axis)

    def mean(y):
        return g.listed("ReduceMean", y, 18, {"axes": [g.positive_or_negative(axis, y)]})

    d = g.node("Sub", x, mean(x)) if g.chance(0.7) else x
    square = g.node("Pow", d, g.const(2)) if g.chance() else g.node("Mul", d, d)
    root = g.node("Sqrt", g.either_way("Add", mean(square), g.const(0.1)))
    y = g.node("Div", d, root) if g.chance() else g.either_way("Mul", d, g.node("Reciprocal", root))
    y = g.either_way("Mul", y, g.weight(*g.pick(shape, shape, [1, *shape][-5:], [])))
    return g.either_way("Add", y, g.weight(*shape)) if g.chance() else y


def gelu(g, x):
    if g.opset >= 9 and g.chance():
        curve = g.node("Erf", g.node("Div", x, g.const(g.pick(2**0.5, 2**0.5, 1.5))))
    else:
        cube = g.either_way("Mul", g.node("Pow", x, g.const(3)), g.const(0.044715))
        curve = g.node("Tanh", g.either_way("Mul", g.either_way("Add", x, cube), g.const((2 / np.pi) ** 0.5)))
    factors = g.rng.permutation([x, g.either_way("Add", curve, g.const(1)), g.const(0.5)]).tolist()
    return g.either_way("Mul", g.node("Mul", *factors[:2]), factors[2])


def attention(g, x):
    if len(shape := g.shape(x)) != 4 or g.is_dynamic(shape[1]):
        return x
    keys = [shape[0], g.pick(1, 3), g.pick(shape[2], shape[2], 1), shape[3]]
    q, v = (g.node("Transpose", y, perm=[0, 2, 1, 3]) for y in (g.node("Tanh", x), g.input(keys)))
    k = g.node("Transpose", g.input(keys), perm=[0, 2, 3, 1])
    q = g.node("Mul", q, g.const(0.7)) if g.chance(0.3) else q
    scores = g.node(g.pick("Mul", "Div"), g.node("MatMul", q, k), g.const(g.pick(0.5, 2, -1)))
    if g.chance():
        scores = g.either_way("Add", scores, g.weight(g.pick(shape[1], 1), keys[1]))
    weights = g.node("Softmax", scores, axis=g.pick(3, 3, 2), like=g.shape(scores))
    return g.node("Transpose", g.node("MatMul", weights, v), perm=[0, 2, 1, 3])


def sandwich(g, x):
    rank = len(g.shape(x))
    if not rank:
        return x
    perm = g.rng.permutation(rank)
    y = g.pick(unary, arithmetic, norm, gelu, where)(g, g.node("Transpose", x, perm=perm.tolist()))
    return g.node("Transpose", y, perm=np.argsort(perm).tolist()) if len(g.shape(y)) == rank else y


def shaped_like(g, y, x):
    """`y` in the shape of `x`, by way of arithmetic that ONNX's checker does not follow and our passes remove."""
    return g.node("Reshape", y, g.node("Div", g.node("Shape", x), g.const(1, np.int64)), like=g.shape(x))


def rank_of(g, x):
    return g.node("Cast", g.node("Size", g.node("Shape", x)), to=TensorProto.FLOAT)


def same_shape_step(g, x):
    y = g.pick(unary, arithmetic, gelu, sandwich, misdeclared, branch, loop)(g, x)
    return y if g.shape(y) == g.shape(x) else x


def branch(g, x):
    """An If whose condition may be known, and whose branches may differ in rank."""
    if g.depth > 1 or len(g.shape(x)) > 4:
        return x
    condition = g.pick(
        lambda: g.const(g.chance(), bool),
        lambda: g.node("Greater", rank_of(g, x), g.const(2.5)),
        lambda: g.node("Greater", g.input([1]), g.const(0)),
    )()

    def arm():
        y = same_shape_step(g, x)
        if g.opset >= 11 and g.chance(0.3):
            y = g.listed("Unsqueeze", y, 13, {"axes": [0]})
        return [y]

    arms = {name: g.subgraph([], arm) for name in ("then_branch", "else_branch")}
    y = g.internal(g.node("If", condition, like=g.shape(x), **arms))
    return g.node("Add", shaped_like(g, y, x), rank_of(g, y))


def failing_branch(g, x):
    """An If with a branch that is never taken, and whose error shows only once its shapes are simplified."""
    if not g.shape(x) or g.is_dynamic(g.shape(x)[-1]):
        return x
    always = g.node("Greater", g.node("Abs", g.input([1])), g.const(-1))

    def mismatch():
        return [g.node("MatMul", shaped_like(g, x, x), g.weight(g.shape(x)[-1] + 1, 2), like=g.shape(x))]

    arms = {"then_branch": g.subgraph([], lambda: [unary(g, x)]), "else_branch": g.subgraph([], mismatch)}
    return shaped_like(g, g.internal(g.node("If", always, like=g.shape(x), **arms)), x)


def loop(g, x):
    """A sum that may start as a scalar and grow to the shape of `x`, as its body does not say."""
    if g.depth > 1:
        return x
    start = g.pick(g.const(0), x)
    trip, go = g.name(np.array(0)), g.name(np.array(True))
    carried, ranks = g.name(g.arrays[x]), g.name(np.array(0, np.float32))
    declared = [(trip, TensorProto.INT64, []), (go, TensorProto.BOOL, []), (ranks, TensorProto.FLOAT, [])]
    inputs = [helper.make_tensor_value_info(*info) for info in declared]
    inputs.append(helper.make_tensor_value_info(carried, TensorProto.FLOAT, [None] * len(g.shape(start))))

    def body():
        return [go, g.node("Add", ranks, rank_of(g, carried)), g.node("Add", carried, same_shape_step(g, x))]

    arguments = g.const(g.pick(1, 2, 3), np.int64), g.const(True, bool), g.const(0), start
    ranks, total = g.node("Loop", *arguments, outputs=2, like=g.shape(x), body=g.subgraph(inputs, body))
    g.arrays[g.internal(ranks)] = np.array(0, np.float32)
    return g.node("Add", total, ranks)


def misdeclared(g, x):
    """A `value_info` with wrong sizes, which ONNX's checker finds only if the shapes around it are simplified."""
    y = g.internal(g.node("Sin", shaped_like(g, x, x)))
    g.infos.append(helper.make_tensor_value_info(y, TensorProto.FLOAT, [len(g.arrays) + 100] * len(g.shape(x))))
    return shaped_like(g, y, x)


STEPS = [transpose, transpose, view, view, view, slices, pieces, casts, unary, arithmetic, expand, where]
STEPS += [convolution, convolution, matmul, matmul, norm, gelu, attention, attention, sandwich]
STEPS += [branch, branch, failing_branch, loop, loop, misdeclared]


def random_model(seed):
    """A model, and inputs for it with two batch sizes."""
    g = Builder(seed)
    x = g.input([g.batch or g.pick(1, 2), *(g.pick(1, 2, 3, 4) for _ in range(g.pick(1, 2, 3, 3, 3)))])
    for _ in range(g.pick(2, 4, 8)):
        if g.arrays[x].size < 5000:
            with np.errstate(all="ignore"):
                x = g.pick(*STEPS)(g, x)
    outputs = {g.node("Identity", x), *(g.pick(*g.made) for _ in range(g.pick(0, 0, 1, 2)))}
    model = g.model(sorted(outputs))
    if g.chance(0.3):
        model = onnx.shape_inference.infer_shapes(model)
    onnx.checker.check_model(model, full_check=True)

    def feeds(batch):
        shapes = {x.name: [n // 7 * batch if g.is_dynamic(n) else n for n in g.shape(x.name)] for x in g.inputs}
        return {name: g.rng.normal(0, 1, shape).astype(np.float32) for name, shape in shapes.items()}

    return model, [feeds(1), feeds(3)]
