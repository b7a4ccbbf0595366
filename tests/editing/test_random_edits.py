"""Random sequences of edits: each is refused with a message, or leaves a model that ONNX accepts and that runs."""

import os
import random

import numpy as np
import onnx
import pytest
from edited import checked, run

import tensorcell as tc
from oracle import assert_same_outputs, model_from
from tensorcell_sdk import ElementType, Graph, graph_pass, op, op_with_outputs

SEEDS = int(os.environ.get("TENSORCELL_RANDOM_GRAPHS", "150"))
NAMES = ["a", "b", "t", "y", "z", "w", "p", "new", "other"]
MODEL = """g (float[2,3] a, float[2,3] b, bool c) => (float[2,3] y, float[2,3] z) {
    t = Mul(a, w) z = Neg(b)
    y = If<then_branch = one () => (float[2,3] p) { p = Add(t, z) },
        else_branch = two () => (float[2,3] q) { q = Abs(a) }>(c)
}"""


class Edits:
    """Every value in `values` is float32 [2, 3] and visible, so that most edits are valid."""

    def __init__(self, seed, graph):
        self.random = random.Random(seed)
        self.main = graph
        self.values = [*graph.inputs[:2], *(node.output for node in graph)]
        self.functions = []

    def value(self):
        return self.random.choice([it for it in self.values if it.exists])

    def name(self):
        return self.random.choice(NAMES) + self.random.choice(["", "1", "2", "3"])

    def fill(self, graph, *inputs):
        """Returns a value of the graph that is being built."""
        outer = list(self.values)
        self.values += inputs
        for _ in range(self.random.randrange(3)):
            self.random.choice([self.node, self.node, self.branch, self.loop, self.call, self.rename])()
        result = self.value()
        self.values = outer
        return result

    def node(self):
        self.values.append(self.value() * 0.5 + self.value())

    def branch(self):
        branches = {}
        for name in ("then_branch", "else_branch"):
            with Graph.new() as branches[name]:
                branches[name].outputs = [self.fill(branches[name])]
        self.values.append(op("If", op("Greater", op("ReduceSum", self.value(), keepdims=0), 0.0), **branches))

    def loop(self):
        with Graph.new() as body:
            body.add_input(self.name(), ElementType.I64, [])
            running = body.add_input(self.name(), ElementType.BOOL, [])
            body.outputs = [running, self.fill(body, body.add_input(self.name(), ElementType.F32, [2, 3]))]
        self.values += op_with_outputs(1, "Loop", 2, None, self.value(), body=body)

    def call(self):
        if not self.functions or self.random.random() < 0.5:
            name = f"acme.F{self.random.getrandbits(30)}"
            outer, self.values = self.values, []
            with Graph.function(name) as body:
                body.outputs = [self.fill(body, body.add_input(self.name(), ElementType.F32, [2, 3]))]
            self.values = outer
            self.functions.append(name)
        self.values.append(op(self.random.choice(self.functions), self.value()))

    def rename(self):
        value = self.value()
        (self.random.choice([value, value.producer]) or value).name = self.name()

    def copy(self):
        given = [self.value() if it.element_type == ElementType.F32 else None for it in self.main.inputs]
        self.values += self.main.copy(*given)

    def replace(self):
        self.value().replace_with(self.value())

    def insert(self):
        value = self.value()
        value.insert_after(-value)

    def output(self):
        value = self.value()
        self.main.add_output(value, self.name())
        self.main.outputs[-1].declare(ElementType.F32, [2, 3])

    def shuffle(self):
        self.main.inputs = self.random.sample(self.main.inputs, len(self.main.inputs))
        self.main.outputs = self.random.sample(self.main.outputs, self.random.randint(1, len(self.main.outputs)))

    def replace_input(self):
        old = self.random.choice([it for it in self.main.inputs if it.element_type == ElementType.F32])
        self.values.remove(old)
        self.values.append(new := self.main.replace_input(old, old.type))
        old.replace_with(new + 1)

    def make(self):
        kinds = "node branch loop call rename copy replace insert output output shuffle replace_input"
        for _ in range(self.random.randint(1, 6)):
            getattr(self, self.random.choice(kinds.split()))()


def edited_or_refused(seed):
    @graph_pass(changes_results=True)
    def edit(graph):
        if graph.is_main:
            Edits(seed, graph).make()

    try:
        return tc.load(model_from(MODEL, w=(3,)).SerializeToString()).optimize(edit)
    except tc.Error as error:
        assert any(it in str(error) for it in ("cycle", "already has an input", "listed twice", "an output")), seed
        return None


@pytest.mark.parametrize("first", range(0, SEEDS, 50))
def test_random_edits_leave_a_valid_model(first):
    edited = {seed: model for seed in range(first, first + 50) if (model := edited_or_refused(seed))}
    assert len(edited) > 25
    for seed, model in edited.items():
        print("seed", seed)
        saved = checked(model)
        draw = np.random.default_rng(seed).normal
        is_flag = {it.name: it.type.tensor_type.elem_type == onnx.TensorProto.BOOL for it in saved.graph.input}
        feeds = {
            name: np.array(seed % 2 == 0) if flag else np.float32(draw(size=(2, 3))) for name, flag in is_flag.items()
        }
        expected = run(saved, **feeds)
        assert_same_outputs(dict(zip(expected, tc.Session(model).run(None, feeds), strict=True)), expected)
