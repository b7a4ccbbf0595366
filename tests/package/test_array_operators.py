"""A kernel's inputs, which are arrays and tensors at once, and its results."""

import copy
import dataclasses

import numpy as np
import pytest

import tensorcell as tc
from tensorcell_sdk import Tensor, TensorType, arrays as xp, operator

X = np.float32([[1, 2, 3], [4, 5, 6]])


@pytest.fixture
def session(load):
    model = load("graph (x: f32[2,3]) -> (y) { y = com.example.Probe(x) }")
    return lambda kernel, **keywords: tc.Session(model, plugins=[operator("com.example.Probe", **keywords)(kernel)])


def run(session, x=X):
    return session.run(None, {"x": x})[0]


def test_an_input_is_still_a_tensor(session):
    def kernel(x):
        values = [0.0]
        values += x
        assert isinstance(x, Tensor) and values == [0, 1, 2, 3, 4, 5, 6]
        assert copy.copy(x).tolist() == copy.deepcopy(x).tolist() == list(x) == values[1:]
        return dataclasses.replace(x, data=(-X).tobytes())

    np.testing.assert_array_equal(run(session(kernel)), -X)


def test_an_input_that_is_annotated_as_an_array_iterates_over_rows(session):
    def kernel(x: xp.Array):
        return xp.stack([row / row.sum() for row in x])

    np.testing.assert_array_equal(run(session(kernel)), X / X.sum(1, keepdims=True))


def test_an_input_may_be_kept_for_later_calls(session):
    kept = []

    def kernel(x):
        kept.append(x)
        return x - kept[0]

    differences = session(kernel)
    for factor in (1, 3, 7):
        np.testing.assert_array_equal(run(differences, factor * X), (factor - 1) * X)


def test_numpy_reduces_arrays_and_knows_their_types(session):
    def kernel(x: xp.Array):
        assert x.dtype == np.float32 and x.dtype == "float32" and x.dtype == X.dtype and x.dtype != np.float64
        return x * np.mean(x) + np.sum(x, axis=0) + np.max(x) + np.std(x)

    np.testing.assert_allclose(run(session(kernel)), X * X.mean() + X.sum(0) + X.max() + X.std(), rtol=1e-6)


def test_several_element_types_may_be_allowed(session):
    np.testing.assert_array_equal(run(session(lambda x: -x, element_type=[np.float64, xp.float32])), -X)
    with pytest.raises(tc.Error, match="must hold F16 or F64, not F32"):
        session(lambda x: -x, element_type=[xp.float16, xp.float64])


def as_int8(x):
    return TensorType(xp.int8, x.shape)


@pytest.mark.parametrize(
    ("kernel", "rule", "error", "message"),
    [
        (lambda x: None, None, TypeError, "returned nothing"),
        (lambda x: (x, x), None, TypeError, "outputs=2"),
        (lambda x: x, lambda x: x.shape, TypeError, "must return a TensorType"),
        (lambda x: x.astype(int) * 100, as_int8, OverflowError, "out of range for I8"),
        (lambda x: x * 1, as_int8, tc.PluginError, r"gave f32\[2,3\] for output 0"),
    ],
)
def test_usual_mistakes_are_named(session, kernel, rule, error, message):
    with pytest.raises(error, match=message):
        run(session(kernel, rule=rule))
