"""Models of any number of nodes, in several kinds: python benches/long_graphs.py KIND NODES OUT

Each kind repeats one block. The block is encoded once and renumbered as bytes, so a million nodes take a second.
"""

import struct
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

# Placeholders for the numbers of a block and of the next one, and for a float that differs from block to block.
THIS = "#######"
NEXT = "@@@@@@@"
VARYING = 1234.5678
WIDTH = 8
SHAPE: list[str | int] = ["batch", "sequence", WIDTH]


class Block:
    """Nodes from the value `vTHIS` to the value `vNEXT`."""

    def __init__(self, *, exported: bool = False) -> None:
        self.graph = onnx.GraphProto()
        self.exported = exported
        self.input = f"v{THIS}"

    def add(self, operator: str, *inputs: str, shape: list[str | int] | None = None, **attributes: Any) -> str:
        """An exported block names its nodes as PyTorch does, and declares the values that have a `shape`."""
        index = len(self.graph.node)
        name = f"/model/encoder/layers.{THIS}/self_attn/{operator}_{index}" if self.exported else None
        output = f"{name}_output_0" if self.exported else f"t{index}_{THIS}"
        self.graph.node.append(helper.make_node(operator, inputs, [output], name, **attributes))
        if self.exported and shape:
            self.graph.value_info.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, shape))
        return output

    def constant(self, value: Any, dtype: type[np.generic] = np.float32) -> str:
        return self.add("Constant", value=numpy_helper.from_array(np.array(value, dtype)))

    def weight(self, *shape: int) -> str:
        index = len(self.graph.initializer)
        name = f"model.encoder.layers.{THIS}.weight_{index}" if self.exported else f"w{index}_{THIS}"
        elements = np.random.default_rng(index).standard_normal(shape, np.float32)
        elements.flat[0] = VARYING
        self.graph.initializer.append(numpy_helper.from_array(elements, name))
        return name

    def end(self, operator: str, *inputs: str) -> onnx.GraphProto:
        self.add(operator, *inputs)
        self.graph.node[-1].output[0] = f"v{NEXT}"
        return self.graph


def removed() -> onnx.GraphProto:
    """A chain in which every other node is an `Identity`, so that there is work all along it."""
    block = Block()
    return block.end("Tanh", block.add("Identity", block.add("Sin", block.add("Identity", block.input))))


def kept() -> onnx.GraphProto:
    """A chain that no pass changes."""
    block = Block()
    return block.end("Tanh", block.add("Sin", block.input))


def wide() -> onnx.GraphProto:
    """Branches that all read the model's input, and are summed. Half of them are duplicates."""
    block = Block()
    twins = [block.add("LeakyRelu", f"v{0:07}", alpha=VARYING) for _ in range(2)]
    return block.end("Sum", block.input, *(block.add("Sin", twin) for twin in twins))


def constants() -> onnx.GraphProto:
    """Small constants that all differ: an initializer, a `Constant` node and a node to fold, for each two that stay."""
    block = Block()
    factor = block.add("Neg", block.constant(VARYING))
    return block.end("Add", block.add("Mul", block.input, factor), block.weight(WIDTH))


def transformer() -> onnx.GraphProto:
    """An encoder layer as PyTorch exports it, with long names, declared types and arithmetic on shapes."""
    block = Block(exported=True)
    add = block.add

    def linear(x: str) -> str:
        return add("Add", add("MatMul", x, block.weight(WIDTH, WIDTH), shape=SHAPE), block.weight(WIDTH), shape=SHAPE)

    def view(x: str, *tail: int) -> str:
        sizes = [add("Gather", add("Shape", x), block.constant(axis, np.int64), axis=0) for axis in range(2)]
        pieces = [add("Unsqueeze", size, block.constant([0], np.int64)) for size in sizes]
        target = add("Concat", *pieces, block.constant(tail, np.int64), axis=0)
        return add("Reshape", x, target, shape=[*SHAPE[:2], *tail])

    def norm(x: str) -> str:
        centred = add("Sub", x, add("ReduceMean", x, axes=[-1], shape=[*SHAPE[:2], 1]), shape=SHAPE)
        squares = add("Pow", centred, block.constant(2), shape=SHAPE)
        variance = add("ReduceMean", squares, axes=[-1], shape=[*SHAPE[:2], 1])
        deviation = add("Sqrt", add("Add", variance, block.constant(1e-5)), shape=[*SHAPE[:2], 1])
        scaled = add("Mul", add("Div", centred, deviation, shape=SHAPE), block.weight(WIDTH), shape=SHAPE)
        return add("Add", scaled, block.weight(WIDTH), shape=SHAPE)

    x = norm(block.input)
    orders = [[0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3]]
    q, k, v = (add("Transpose", view(linear(x), 2, WIDTH // 2), perm=order) for order in orders)
    square: list[str | int] = ["batch", 2, "sequence", "sequence"]
    scores = add("Div", add("MatMul", q, k, shape=square), block.constant(2), shape=square)
    heads = add("Transpose", add("MatMul", add("Softmax", scores, axis=-1, shape=square), v), perm=[0, 2, 1, 3])
    x = add("Add", block.input, linear(view(heads, WIDTH)), shape=SHAPE)
    return block.end("Add", x, linear(add("Relu", linear(norm(x)), shape=SHAPE)))


KINDS: dict[str, Callable[[], onnx.GraphProto]] = {
    kind.__name__: kind for kind in [removed, kept, wide, constants, transformer]
}


def write(kind: str, nodes: int, path: Path) -> Path:
    """Saves a model of about that many nodes."""
    block = KINDS[kind]()
    count = max(1, round(nodes / len(block.node)))
    ports = [helper.make_tensor_value_info(f"v{end:07}", TensorProto.FLOAT, SHAPE) for end in (0, count)]
    graph = helper.make_graph([], kind, ports[:1], ports[1:])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    template: bytes = block.SerializeToString()

    def numbered(index: int) -> bytes:
        named = template.replace(THIS.encode(), b"%07d" % index).replace(NEXT.encode(), b"%07d" % (index + 1))
        return named.replace(struct.pack("<f", VARYING), struct.pack("<f", 0.5 + index / 2**21))

    # In protobuf, messages that follow one another merge.
    model.graph.MergeFromString(b"".join(map(numbered, range(count))))
    onnx.save(model, path)
    return path


if __name__ == "__main__":
    write(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
