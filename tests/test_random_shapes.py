"""A random dynamic graph is fixed and folded, and then made dynamic again. It gives the same results, or is refused."""

import math
import os
import random

import numpy as np
import onnx
from onnx import TensorProto, helper

import tensorcell as tc
from oracle import assert_same_outputs, onnxruntime_outputs, signed

SEEDS = range(int(os.environ.get("TENSORCELL_RANDOM_GRAPHS", "40")))


class Builder:
    """A chain of nodes that keeps the items of a batch apart. An axis is a list of factors: "B", "L" or numbers."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.nodes, self.weights = [], []
        self.value, self.axes = "x", [["B"], ["L"], [2, 3]]
        shape = self.add("Shape", "x")
        self.sizes = {name: self.add("Gather", shape, self.constant([axis])) for axis, name in enumerate("BL")}

    def add(self, operator, *inputs, **attributes):
        self.nodes.append(helper.make_node(operator, inputs, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, array):
        self.weights.append(onnx.numpy_helper.from_array(np.asarray(array), f"c{len(self.weights)}"))
        return self.weights[-1].name

    def size(self, axis):
        size = self.constant([math.prod(factor for factor in axis if factor not in self.sizes)])
        for factor in axis:
            size = self.add("Mul", size, self.sizes[factor]) if factor in self.sizes else size
        return size

    def shape(self, axes):
        return self.add("Concat", *map(self.size, axes), axis=0)

    def apply(self, operator, *inputs, **attributes):
        self.value = self.add(operator, self.value, *inputs, **attributes)

    def pick(self, accepts):
        return self.random.choice([index for index, axis in enumerate(self.axes) if accepts(axis)] or [None])

    def regroup(self, axes):
        self.axes = axes
        self.apply("Reshape", self.shape(axes))

    def permute(self, order):
        self.axes = [self.axes[index] for index in order]
        self.apply("Transpose", perm=order)

    def reshape(self):
        factors = [factor for axis in self.axes for factor in axis]
        cuts = sorted(self.random.choices(range(len(factors) + 1), k=self.random.randint(1, 3)))
        self.regroup([factors[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)])

    def transpose(self):
        self.permute(self.random.sample(range(len(self.axes)), len(self.axes)))

    def softmax(self):
        if (axis := self.pick(lambda axis: "B" not in axis)) is not None:
            self.apply("Softmax", axis=axis)

    def center(self):
        if (axis := self.pick(lambda axis: "B" not in axis)) is not None:
            mean = self.add("ReduceMean", self.value, axes=[axis])
            self.apply("Sub", self.add("Mul", self.add("Expand", mean, self.shape(self.axes)), self.constant(signed())))

    def linear(self):
        if not set(self.axes[-1]) & set("BL"):
            self.apply("MatMul", self.constant(signed(math.prod(self.axes[-1]), 4)))
            self.axes[-1] = [2, 2]

    def attend(self):
        if len(self.axes) > 1 and "B" not in self.axes[-1] + self.axes[-2]:
            rank = len(self.axes)
            keys = self.add("Transpose", self.value, perm=[*range(rank - 2), rank - 1, rank - 2])
            scores = self.add("Trilu", self.add("Tanh", self.add("MatMul", self.value, keys)))
            self.value = self.add("MatMul", scores, self.value)

    def prepend(self):
        if (axis := self.pick(lambda axis: not set(axis) & set("BL"))) is not None:
            token = self.add(
                "Expand", self.constant(signed()), self.shape([*self.axes[:axis], [], *self.axes[axis + 1 :]])
            )
            self.value = self.add("Concat", token, self.value, axis=axis)
            self.axes[axis] = [math.prod(self.axes[axis]) + 1]

    def add_positions(self):
        if (axis := self.pick(lambda axis: axis == ["L"])) is not None:
            end = self.add("Squeeze", self.sizes["L"])
            positions = self.add(
                "Cast", self.add("Range", self.constant(0), end, self.constant(1)), to=TensorProto.FLOAT
            )
            self.apply("Add", self.add("Reshape", positions, self.shape([["L"]] + [[]] * (len(self.axes) - axis - 1))))

    def slice_all(self):
        axis = self.pick(lambda _: True)
        self.apply("Slice", self.constant([0]), self.size(self.axes[axis]), self.constant([axis]))

    def model(self):
        steps = [self.reshape] * 4 + [self.transpose] * 2 + [self.softmax, self.center, self.linear, self.attend]
        for step in self.random.choices([*steps, self.prepend, self.add_positions, self.slice_all], k=12):
            step()
        # With a batch of 1, an output would not show which of its axes was meant to have it. So that is the first.
        self.regroup([[factor] for axis in self.axes for factor in axis])
        self.permute(sorted(range(len(self.axes)), key=lambda index: self.axes[index] != ["B"]))
        self.regroup([["B"], [factor for axis in self.axes[1:] for factor in axis]])
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["B", "L", 6])
        y = helper.make_tensor_value_info(self.value, TensorProto.FLOAT, [None, None])
        graph = helper.make_graph(self.nodes, "g", [x], [y], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def test_a_folded_graph_becomes_dynamic_again():
    refused = []
    for seed in SEEDS:
        dynamic = Builder(seed).model()
        batch, length = [1, 1, 2, 3][seed % 4], [4, 5, 6][seed % 3]
        fixed = tc.load(dynamic).optimize(shapes={"x": [batch, length, 6]})
        assert "Shape(" not in str(fixed)
        follows_length = seed % 5 > 1
        try:
            again = fixed.optimize(shapes={"x": ["N", "M" if follows_length else length, 6]}).to_bytes()
        except tc.Error as error:
            assert "cannot become" in str(error), seed
            refused.append(f"{seed}: {error}")
            continue
        onnx.checker.check_model(again, full_check=True)
        for sizes in [(5, 7), (1, 3)]:
            feeds = {"x": signed(sizes[0], sizes[1] if follows_length else length, 6) / 4}
            try:
                assert_same_outputs(onnxruntime_outputs(again, feeds), onnxruntime_outputs(dynamic, feeds), least=0.1)
            except Exception as error:
                raise AssertionError(f"seed {seed}") from error
    assert len(refused) <= len(SEEDS) / 4, "\n".join(refused)
