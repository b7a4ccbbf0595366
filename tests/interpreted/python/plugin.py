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


@sampler(kind="table")
def dice(seeds):
    sdk.add_rows(4, ([random.randrange(sdk.node_count()) for _ in range(4)] for _ in seeds))


@sampler(kind="table")
def step(seeds):
    frontier = sdk.edge_types()[0].look(seeds, outgoing=True)
    first = [0 if degree else sdk.NONE for degree in frontier.degrees]
    sdk.add_rows(1, zip(frontier.neighbors_at(range(len(seeds)), first)))


@sampler(kind="subgraph")
def with_zero(seeds):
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
    return TensorType(x.element_type, x.shape[:-1]), TensorType(ElementType.I64, [x.shape[0] * 2])


@operator("com.acme.Pair", rule=pair_types, element_type=ElementType.F32, outputs=2)
def pair(x, y=None, *, scale=1.0):
    return [scale * max(row) for row in itertools.batched(x, x.shape[-1])], range(2 * x.shape[0])
