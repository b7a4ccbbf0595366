"""`tc.ops`: its signatures beside ONNX's, and eager calls."""

import inspect
import keyword
import pickle
import pydoc
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import tensorcell as tc
from tensorcell import _native, ops
from tensorcell.ops._generate import make_operator
from tensorcell.ops._overrides import OVERRIDES

X = np.float32([[1, -2, 3], [-4, 5, 6]])
OPERATORS = {
    re.match(r"The operator (\S+)\.", each.__doc__)[1]: each
    for module in (ops, ops.fused, ops.microsoft)
    for each in vars(module).values()
    if isinstance(each, _native.Operator)
}
SCHEMAS = [
    onnx.defs.get_schema(name, domain=domain)
    for domain, _, name in (op.rpartition(".") for op in OPERATORS)
    if onnx.defs.has(name, domain)
]


def snake(name):
    name = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name.replace("NaN", "Nan")).lower()
    return name + "_" * keyword.iskeyword(name)


def test_every_operator_of_the_registry_is_there():
    assert sorted(OPERATORS) == sorted(_native.operator_schemas())


@pytest.mark.parametrize("op", OVERRIDES)
def test_an_override_names_only_what_its_schema_has(op):
    schema = _native.operator_schemas()[op]
    inputs = {snake(each["name"]) for each in schema["inputs"]}
    attributes = {snake(name) for name in schema["attributes"]}
    assert set(OVERRIDES[op].inputs) <= inputs
    assert OVERRIDES[op].last in {None, *inputs, *attributes}
    assert OVERRIDES[op].without in {None, *attributes}


def test_a_schema_is_all_that_a_new_operator_needs():
    def value(name, dtypes=None, variable=None, optional=False):
        return {"name": name, "dtypes": dtypes, "type_variable": variable, "optional": optional, "variadic": False}

    def attribute(kind, default=None, required=False, choices=()):
        return {"kind": kind, "default": default, "required": required, "choices": choices}

    schema = {
        "inputs": [value("X", "f32 f16", "T"), value("Rows", "i32 i64", "I"), value("B", "f32 f16", "T", True)],
        "outputs": [value("Y"), value("InvNorm", optional=True)],
        "attributes": {
            "mode": attribute("string", "up", choices=["up", "down"]),
            "lambda": attribute("float", float(np.float32(0.1))),
            "topK": attribute("int", required=True),
            "stash_type": attribute("int"),
        },
        "is_formula": False,
        "has_effects": False,
    }
    operator = make_operator("ai.tensorcell.RowLpNorm", schema)
    assert (operator.__module__, operator.__name__) == ("tensorcell.ops.fused", "row_lp_norm")
    assert str(inspect.signature(operator)).replace("'", "") == (
        "(x: Real, rows: Index, b: Real = None, *, top_k: int, lambda_: float = 0.1, mode: str = up, "
        "stash_type: DType = None, outputs: int = 1) -> Any"
    )
    assert operator.__doc__.endswith("Its results are y, inv_norm. `mode` is one of 'up', 'down'.")


@pytest.mark.parametrize("schema", SCHEMAS, ids=lambda schema: schema.name)
def test_names_and_defaults_are_onnxs(schema):
    parameters = dict(inspect.signature(getattr(ops, snake(schema.name))).parameters)
    assert ("outputs" in parameters) == any(each.option == each.option.Optional for each in schema.outputs)
    parameters.pop("outputs", None)
    attributes = {snake(name): each for name, each in schema.attributes.items() if name != "sparse_value"}
    order = sorted(attributes, key=lambda name: (not attributes[name].required, name))
    if schema.name == "If":
        order.reverse()
    assert list(parameters) == [snake(each.name) for each in schema.inputs] + order
    for each in schema.inputs:
        assert (parameters[snake(each.name)].default is None) == (each.option == each.option.Optional)
    for name, attribute in attributes.items():
        default = parameters[name].default
        if attribute.default_value.type:
            made = onnx.helper.make_attribute(attribute.name, default)
            assert onnx.helper.get_attribute_value(made) == onnx.helper.get_attribute_value(attribute.default_value)
        else:
            assert default is (inspect.Parameter.empty if attribute.required else None)


def test_operators_look_like_functions():
    assert "softmax(input: 'Real', axis: 'int' = -1)" in pydoc.plain(pydoc.render_doc(ops.softmax))
    assert "values, indices" in ops.top_k.__doc__
    assert pickle.loads(pickle.dumps(ops.add)) is ops.add
    assert pickle.loads(pickle.dumps(ops.fused.attention)) is ops.fused.attention
    assert pickle.loads(b"ctensorcell.ops._math\nadd\n.") is ops.add, "as version 0.1 pickled it"
    assert ops.matmul is ops.mat_mul


def test_importing_the_package_declares_no_operator_and_they_need_no_onnx():
    code = "import sys, tensorcell as tc; assert 'tensorcell.ops' not in sys.modules; tc.ops.add(1, 2)"
    code += "; assert 'onnx' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(tc.__file__).parents[1])


@pytest.mark.parametrize(
    ("call", "want"),
    [
        (lambda: ops.add(X, X[0]), X + X[0]),
        (lambda: ops.add(b=X.T, a=X.T.astype(">f4")), 2 * X.T),
        (lambda: ops.sub(1, X), 1 - X),
        (lambda: ops.mul(X.astype(float), 0.1), X.astype(float) * 0.1),
        (lambda: ops.mul(X.astype(np.float16), [2, 0.5, 1]), (X * [2, 0.5, 1]).astype(np.float16)),
        (lambda: ops.add(np.uint8([1]), 254), np.uint8([255])),
        (lambda: ops.add(np.uint64([0]), 2**64 - 1), np.uint64([2**64 - 1])),
        (lambda: ops.add(1, 2), np.int64(3)),
        (lambda: ops.add(1, 0.5), np.float32(1.5)),
        (lambda: ops.add(np.float64(1), 1), np.float64(2)),
        (lambda: ops.exp(0), np.float32(1)),
        (lambda: ops.pow(2, np.float32([-1])), np.float32([0.5])),
        (lambda: ops.where(X > 0, X, 0), np.where(X > 0, X, 0)),
        (lambda: ops.clip(X, max=2), X.clip(max=2)),
        (lambda: ops.cast(X, np.int8), X.astype(np.int8)),
        (lambda: ops.cast(X, onnx.TensorProto.DOUBLE), X.astype(float)),
        (lambda: ops.reshape(X, (3, -1)), X.reshape(3, -1)),
        (lambda: ops.reduce_sum(X, [1], keepdims=False), X.sum(1)),
        (lambda: ops.concat([X, [[0, 0, 0]]], 0), np.pad(X, [(0, 1), (0, 0)])),
        (lambda: ops.max((X, -X, 2)), np.maximum(abs(X), 2)),
        (lambda: ops.top_k(X, [1])[1], np.int64([[2], [2]])),
        (lambda: ops.split(X, [1, 2], axis=1)[1], X[:, 1:]),
        (lambda: ops.non_zero(X[0] > 0), np.int64([[0, 2]])),
        (lambda: ops.add(X[:0], X[:1]), X[:0]),
        (lambda: ops.string_concat(["a", "b"], "c"), np.array(["ac", "bc"], object)),
        (lambda: ops.sequence_at([X, X[0]], 1), X[0]),
        (lambda: ops.center_crop_pad(X, [2, 1]), X[:, 1:2]),
        (lambda: ops.fused.linear(X, X, activation="relu", transposed=1), (X @ X.T).clip(0)),
        (lambda: ops.if_(False, lambda: 1 / 0, lambda: X), X),
        (lambda: ops.loop(3, None, [X], body=lambda _, go, x: (go, x * 2)), X * 8),
    ],
)
def test_eager_calls(call, want):
    for _ in range(2):
        np.testing.assert_array_equal(call(), want, strict=True)


def test_cached_kernels_follow_shapes_types_and_attributes():
    random = np.random.default_rng(0)
    for _ in range(400):
        x = random.normal(size=random.integers(1, 4, 2)).astype(random.choice(["f4", "f8"]))
        axis = int(random.integers(2))
        np.testing.assert_array_equal(ops.arg_max(x, axis), x.argmax(axis, keepdims=True), strict=True)
    large = random.normal(size=(600, 600)).astype(np.float32)
    np.testing.assert_array_equal(ops.add(large, large[0]), large + large[0])


def test_results_are_writable_and_share_nothing():
    x = X.copy()
    for result in (ops.identity(x), ops.reshape(x, [6]), ops.sequence_at([x], 0), ops.constant(value=x), ops.abs(x)):
        result[...] = 0
    np.testing.assert_array_equal(x, X)


def test_a_seed_gives_the_same_draws_in_every_call():
    np.testing.assert_array_equal(ops.random_normal_like(X, seed=1), ops.random_normal_like(X, seed=1))
    assert (ops.random_normal_like(X) != ops.random_normal_like(X)).any()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.add(X), r"add\(a, b\): b is missing"),
        (lambda: ops.add(X, X, X), "at most 2 positional"),
        (lambda: ops.add(X, a=X), "a is given twice"),
        (lambda: ops.add(X, y=X), "no parameter y"),
        (lambda: ops.add(X, None), "input 1 is missing"),
        (lambda: ops.add(X, X.T), r"Add\(f32\[2,3\], f32\[3,2\]\): "),
        (lambda: ops.add(X, X.astype(float)), r"Add\(f32\[2,3\], f64\[2,3\]\): "),
        (lambda: ops.add(np.int64([1]), 0.5), "0.5, which int64 cannot hold"),
        (lambda: ops.add(np.int32([1]), 2**31), "int32 cannot hold"),
        (lambda: ops.add(np.uint8([1]), -1), "uint8 cannot hold"),
        (lambda: ops.add(X, object()), "add's b"),
        (lambda: ops.add(X, [1, [2]]), "add's b"),
        (lambda: ops.add(X, [1, None, 3]), "must be numbers"),
        (lambda: ops.if_(X, lambda: 1, lambda: 2), "cond must be one boolean"),
        (lambda: ops.softmax(X, axis=0.5), "axis must be an integer, not 0.5"),
        (lambda: ops.cast(X, "nothing"), "to must be an element type"),
        (lambda: ops.concat(X, 0), "must be a list of inputs"),
        (lambda: ops.gather(X, np.int64([9])), r"Gather\(f32\[2,3\], i64\[1\]\): "),
        (lambda: ops.split(X), "needs num_outputs"),
        (lambda: ops.split(X, num_outputs=2**40), "results"),
        (lambda: ops.unique(X, outputs=9), "9 outputs"),
        (lambda: ops.constant_of_shape([2**30, 2**20]), "too large"),
    ],
)
def test_bad_calls(call, message):
    with pytest.raises(tc.Error, match=message):
        call()
