"""Small files that demand a lot of memory or time. Each function returns a model, in the text form or as ONNX."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def field(tag, contents):
    """A protobuf field that holds bytes or a message."""
    head = bytearray()
    for number in tag << 3 | 2, len(contents):
        while number > 127:
            head.append(number & 127 | 128)
            number >>= 7
        head.append(number)
    return bytes(head) + contents


def of_graph(graph, rest=b""):
    return b"\x08\x08" + field(7, graph) + field(8, b"\x10\x11") + rest


def model(nodes, weights=(), functions=(), sparse=()):
    """From `x`, which is one float, to `y`."""
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in [("x", [1]), ("y", None)])
    weights = [numpy_helper.from_array(np.asarray(value), name) for name, value in dict(weights).items()]
    graph = helper.make_graph(nodes, "g", [x], [y], weights, sparse_initializer=sparse)
    return helper.make_model(graph, opset_imports=OPSETS, functions=functions, ir_version=10)


OPSETS = [helper.make_opsetid("", 17), helper.make_opsetid("local", 1)]


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], **attributes)


def summed(nodes, value, **weights):
    """A model that reads all of `value` at run time."""
    return model([*nodes, node("Add", f"x {value}", "all"), node("ReduceSum", "all", "y")], weights)


def nested_graphs():
    graph = b""
    for _ in range(3000):
        graph = field(1, field(5, field(6, graph)))
    return of_graph(graph)


def nested_types():
    ty = b""
    for _ in range(3000):
        ty = field(4, field(1, ty))
    return of_graph(field(11, field(1, b"x") + field(2, ty)))


def nested_groups():
    return of_graph(b"\xa3\x06" * 1_000_000)


def nested_text_graphs():
    return "graph () -> () {" + "y = If<then_branch=graph () -> () {" * 100_000


def nested_text_types():
    return "graph (x: " + "sequence(" * 100_000


def nested_text_lists():
    return "graph () -> () { y = A<a=" + "[" * 100_000


def empty_nodes():
    return of_graph(field(1, b"") * 10_000_000)


def empty_attributes():
    return of_graph(field(1, field(5, b"") * 1000) * 10_000)


def empty_subgraphs():
    return of_graph(field(1, field(5, field(1, b"a") + field(11, b"") * 10_000_000)))


def empty_functions():
    return of_graph(b"", field(25, b"") * 10_000_000)


def empty_inputs():
    return of_graph(field(1, field(1, b"") * 10_000_000))


def empty_axes():
    return of_graph(field(11, field(1, b"x") + field(2, field(1, field(2, field(1, b"") * 10_000_000)))))


def declared_weight():
    bomb = summed([], "w")
    bomb.graph.initializer.add(name="w", dims=[2**40], data_type=TensorProto.FLOAT, raw_data=b"1234")
    return bomb


def declared_strings():
    bomb = summed([], "w")
    bomb.graph.initializer.add(name="w", dims=[2**40], data_type=TensorProto.STRING, string_data=[b"a"])
    return bomb


def declared_text_weight():
    return "graph () -> (w) { w = f32[1000000,1000000]{1} }"


def many_text_weights():
    return "graph () -> () {" + "".join(f"w{at} = f32[4000000]{{1}}\n" for at in range(10_000)) + "}"


def calls(bodies):
    """Function i calls those in `bodies[i]` one after the other, or else computes something."""

    def function(at, callees):
        steps = [node(f"F{callee}", f"v{i}", f"v{i + 1}", domain="local") for i, callee in enumerate(callees)]
        steps = steps or [node("Sin", "v0", "v1")]
        return helper.make_function("local", f"F{at}", ["v0"], [f"v{len(steps)}"], steps, OPSETS)

    return model([node("F0", "x", "y", domain="local")], functions=[function(*each) for each in enumerate(bodies)])


def endless_function():
    return calls([[0]])


def endless_pair_of_functions():
    return calls([[1, 1], [0, 0]])


def doubling_functions():
    return calls([[at + 1] * 2 for at in range(28)] + [[]])


def widening_functions():
    return calls([[at + 1] * 1000 for at in range(3)] + [[]])


def deep_functions():
    return calls([[at + 1] for at in range(20_000)] + [[]])


def heavy_functions():
    """Few calls in all, of a function with a large attribute."""
    bomb = calls([[at + 1] * 2 for at in range(15)] + [[]])
    bomb.functions[-1].node[0].CopyFrom(node("Add", "v0 c", "v1"))
    bomb.functions[-1].node.insert(0, node("Constant", "", "c", value_floats=[1.5] * 200_000))
    return bomb


def filled_constant():
    return summed([node("ConstantOfShape", "shape", "w")], "w", shape=[2**40])


def expanded_constant():
    return summed([node("Expand", "one shape", "w")], "w", one=np.float32(1), shape=[2**20, 2**20])


def range_constant():
    nodes = [node("Range", "zero end one", "r"), node("Cast", "r", "w", to=TensorProto.FLOAT)]
    return summed(nodes, "w", zero=0, end=2**40, one=1)


def doubling_constant():
    nodes = [node("Concat", f"w{at} w{at}", f"w{at + 1}", axis=0) for at in range(40)]
    return summed(nodes, "w40", w0=np.ones(1, np.float32))


def doubling_shape():
    """Inference follows the values of shapes."""
    nodes = [node("Concat", f"s{at} s{at}", f"s{at + 1}", axis=0) for at in range(40)]
    return summed([node("Shape", "x", "s0"), *nodes, node("Reshape", "x s40", "w")], "w")


def doubling_rank():
    nodes = [node("Gather", f"s{at} s{at}", f"s{at + 1}") for at in range(40)]
    return summed([*nodes, node("Cast", "s40", "w", to=TensorProto.FLOAT)], "w", s0=np.zeros((1, 1), np.int64))


def declared_rank():
    return summed(
        [
            node("ConstantOfShape", "length", "s", value=numpy_helper.from_array(np.ones(1, np.int64))),
            node("Reshape", "x s", "w"),
        ],
        "w",
        length=[2**36],
    )


def many_constants():
    """Each is small enough to fold."""
    nodes = [node("ConstantOfShape", f"s{at}", f"w{at}") for at in range(2000)]
    nodes += [node("Add", f"x w{at}", f"a{at}") for at in range(2000)]
    nodes += [node("Concat", " ".join(f"a{at}" for at in range(2000)), "w", axis=0), node("Tile", "w often", "y")]
    return model(nodes, {f"s{at}": [250_000 + at] for at in range(2000)} | {"often": [2**20]})


def long_strings():
    text = helper.make_tensor("text", TensorProto.STRING, [1], [b"1" * 100_000])
    nodes = [node("Constant", "", "t", value=text), node("Expand", "t shape", "e"), node("Cast", "e", "w", to=1)]
    return summed(nodes, "w", shape=[2**24])


def sparse_weights(count, size):
    def weight(name):
        values, at = numpy_helper.from_array(np.ones(1, np.float32), name), numpy_helper.from_array(np.array([0]))
        return helper.make_sparse_tensor(values, at, [size])

    names = [f"w{at}" for at in range(count)]
    return model([node("Sum", " ".join(["x", *names]), "y")], sparse=map(weight, names))


def sparse_weight():
    return sparse_weights(1, 2**40)


def many_sparse_weights():
    return sparse_weights(100, 10**9)


def large_run():
    return summed([node("Expand", "x shape", "w")], "w", shape=[2**40])


def large_run_of_unknown_shape():
    nodes = [node("Cast", "x", "one", to=TensorProto.INT64), node("Mul", "one size", "shape")]
    return summed([*nodes, node("Expand", "x shape", "w")], "w", size=[2**40])


def growing_loop():
    body = onnx.parser.parse_graph(
        "body (int64 i, bool go, float[?] v) => (bool on, float[?] w) { on = Identity(go) w = Concat<axis=0>(v, v) }"
    )
    return model([helper.make_node("Loop", ["rounds", "", "x"], ["y"], body=body)], {"rounds": 60})
