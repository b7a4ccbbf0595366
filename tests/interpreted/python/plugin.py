"""Every part of the SDK. ../js/plugin.js does the same."""

import itertools
import json
import random
from typing import Annotated

import tensorcell_sdk as sdk
from tensorcell_sdk import ElementType, Tensor, TensorType, graph_pass, op, operator, sampler


@graph_pass
def walk(graph, size: Annotated[int, "Some size"] = 3, rate=0.5, loud=False, label="a"):
    print(json.dumps([size, rate, loud, label]))
    for node in graph:
        shape = [size if isinstance(size, int) else str(size) for size in node.output.shape]
        print(json.dumps([node.operator, node.attributes, [value.ints() for value in node.inputs], shape]))


@graph_pass(changes_results=True)
def add_nodes(graph):
    y = graph.outputs[0]
    scaled = op("Elu", y * 2 + sdk.constant(Tensor.of([1, 2, 3])), alpha=2.0)
    graph.set_output(0, op("Concat", *sdk.op_with_outputs(3, "Split", scaled, axis=1, num_outputs=3)[::-1], axis=1))


@graph_pass
def runaway(graph):
    while True:
        pass


def dig(path):
    return sdk.read_file(path)  # digging


@graph_pass
def fail(graph):
    print("before")
    dig("absent.txt")


@graph_pass(changes_results=True)
def stop(graph):
    sdk.panic("no luck")  # panicking


def add_alone(value):
    return op("Add", value)  # refused


@graph_pass(changes_results=True)
def refused(graph, how="edit"):
    try:
        if how == "edit":
            add_alone(graph.inputs[0])  # calling
        sdk.node_count()  # misplaced
    except BaseException:
        print("caught")


def words(**flags):
    return [word for word, is_set in flags.items() if is_set]


@graph_pass(operators=["If"])
def query(graph):
    if not graph.is_main:
        return
    for value in graph.inputs:
        ty = value.type
        flags = words(ragged=ty.kind is sdk.Kind.RAGGED, pod=ty.is_pod, tensor=ty.is_tensor)
        flags += words(composite=ty.is_composite, default=value.has_default)
        print(ty, *flags, int(ty.element_type), len(ty.shape or ()), ty.levels, len(ty.parts))
    for copy, original in sdk.duplicate_constants():
        least, greatest = copy.range()
        print(f"{copy.name} repeats {original.name}, from {least:g} to {greatest:g}")
    for value in graph.unused_values:
        print(value.name, "is unused")
    print("s holds", *sdk.find_value("s").elements())

    a, b, m, y = (sdk.find_value(name).producer for name in "abmy")
    assert a.interchangeable(b) and not a.interchangeable(m)
    assert a.fingerprint is not None and a.fingerprint == b.fingerprint
    assert m.attribute_type("absent") is None and y.subgraph("absent") is None and sdk.find_value("absent") is None
    print("alpha is", m.attribute_type("alpha"))
    (inner,) = branch = y.subgraph("else_branch")
    assert inner.graph == branch
    print("else runs", inner.operator)
    pattern = sdk.Pattern("LeakyRelu(Add(_, bias:const))")
    assert pattern.match_at(a) is None
    sdk.log(pattern.match_at(m)["bias"].name)


@graph_pass
def estimate(graph):
    for node in graph:
        print(node.operator, *(trait for trait in ("pure", "element-wise") if trait in node.traits), *node.cost or ())


@graph_pass(changes_results=True)
def restructure(graph):
    if not graph.is_main:
        return
    calls = graph.function_calls
    while calls:
        calls += calls.pop().inline_call()
    sdk.prune_functions()
    sdk.remove_opset("unused")
    sdk.find_value("u").producer.subgraph("then_branch").inline()
    sdk.freeze_inputs([sdk.find_value("k")])
    print("folded", graph.fold(graph))
    graph.prune(graph.unused_values)
    graph.remove_input(sdk.find_value("spare"))
    sdk.find_value("x").declare(ElementType.F32, [2])
    graph.set_output(0, graph.outputs[0] + graph.add_input("bias", ElementType.F32, [2], Tensor.of([10, 20])))


@graph_pass(changes_results=True)
def cut(graph, start="a"):
    sdk.extract([sdk.find_value(start)], [sdk.find_value("b")])


@graph_pass(changes_results=True)
def widen(graph):
    graph.inputs[0].retype(ElementType.F64)
    graph.inputs[1].declare(ElementType.F64)


@graph_pass(changes_results=True)
def rename_variables(graph):
    for old in graph.constants:
        for name, value in old.variable_options.items():
            print(old.name, f"{name}={value}")
        add = graph.add_auxiliary if old.is_auxiliary else graph.add_parameter
        old.replace_with(add(f"new_{old.name}", old.tensor()))


def is_large(group, least):
    print(len(group.nodes), "from", group.inputs[0].name, "to", group.outputs[0].name)
    return len(group.nodes) >= least


@sdk.partitioner(domain="com.example.npu", accept=is_large)
def offload(graph, least=2):
    if least < 0:
        raise ValueError("least is negative")
    return [found.root for found in graph.matches("Relu|Neg(_)")]


@sampler(kind="table")
def ends(seeds):
    """Takes each seed as the number of an edge."""
    sdk.add_rows(2, zip(*sdk.edge_types()[0].endpoints(seeds), strict=True))


@sampler(kind="table")
def dice(seeds):
    sdk.add_rows(4, ([random.randrange(sdk.node_count()) for _ in range(4)] for _ in seeds))


@sampler(kind="table")
def step(seeds):
    frontier = sdk.edge_types()[0].look(seeds, outgoing=True)
    first = [0 if degree else sdk.NONE for degree in frontier.degrees]
    reached = frontier.neighbors_at(range(len(seeds)), first)
    assert sdk.edge_types()[0].step(seeds, [1e-9] * len(seeds), outgoing=True) == reached
    sdk.add_rows(1, zip(reached))


@sampler(kind="subgraph")
def with_zero(seeds):
    print("seeds", len(seeds))
    sdk.add_nodes([0])


@sampler(weighted=True)
def heavy_even(hops):
    for hop in hops:
        lists = zip(hop.neighbors(), hop.edge_values(sdk.weight_column()), strict=True)
        hop.pick([at for at, node in enumerate(nodes) if node % 2 == 0 and w[at] > 0.5] for nodes, w in lists)


@sampler
def same_parity(hops):
    if not sdk.holds_integers(sdk.time_column()):
        raise ValueError("its times must be integers")
    for hop in hops:
        lists = zip(hop.edge_integers(sdk.time_column()), sdk.node_integers("born", hop.nodes), strict=True)
        hop.pick([at for at, time in enumerate(times) if time % 2 == born % 2] for times, born in lists)


@sampler
def fraction(hops):
    for hop in hops:
        hop.pick([degree / 7] for degree in hop.degrees)


def pair_types(x, y, *, scale):
    assert (sdk.domain_version(), sdk.input_count(), sdk.output_count()) == (1, 1, 2)
    return TensorType(x.element_type, x.shape[:-1]), TensorType(ElementType.I64, [x.shape[0] * 2])


@operator("com.acme.Pair", rule=pair_types, element_type=ElementType.F32, outputs=2)
def pair(x, y=None, *, scale=1.0):
    return [scale * max(row) for row in itertools.batched(x, x.shape[-1])], range(2 * x.shape[0])
