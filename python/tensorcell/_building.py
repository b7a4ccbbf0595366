"""Builds a module from variables. Code may recurse over the nesting of subgraphs, but never along a graph."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from . import _native
from ._errors import Error
from ._variables import Node, Scope, Var

Outputs: TypeAlias = Var | Sequence[Var] | Mapping[str, Var]


def reads(node: Node) -> list[Var]:
    """Its inputs, and what its subgraphs read from outside."""
    captures = [each for scope in node.subgraphs.values() for each in scope.captures]
    return [each for each in node.inputs if each is not None] + captures


def reachable(outputs: Iterable[Var], scope: Scope | None, roots: Iterable[Node] = ()) -> tuple[list[Node], list[Var]]:
    """The nodes of `scope` that the outputs need, in order, and the variables they read that none of them computes."""
    nodes = set(roots)
    leaves = {}
    waiting = [*outputs, *(each for node in roots for each in reads(node))]
    while waiting:
        variable = waiting.pop()
        if variable._node is None or variable._scope is not scope:
            leaves[id(variable)] = variable
        elif variable._node not in nodes:
            nodes.add(variable._node)
            waiting += reads(variable._node)
    return sorted(nodes, key=lambda node: node.serial), list(leaves.values())


def check_scope(variable: Var) -> None:
    if variable._scope is not None and not variable._scope.is_open:
        raise Error(f"{variable!r} was made inside a branch or a body, and can leave it only as a result")


class Writer:
    """Fills one module."""

    def __init__(self) -> None:
        self.native = _native.Builder()
        self._numbers: dict[Node | int, int] = {}

    def bind(self, variable: Var, number: int) -> None:
        self._numbers[id(variable)] = number

    def number(self, variable: Var) -> int:
        """A constant is added when it is first read."""
        if variable._node in self._numbers:
            return self._numbers[variable._node] + variable._index
        if id(variable) not in self._numbers:
            self.bind(variable, self.native.constant(variable._fact))
        return self._numbers[id(variable)]

    def node(self, graph: int, node: Node) -> int:
        """Returns the number of its first result."""
        inputs = [None if each is None else self.number(each) for each in node.inputs]
        subgraphs = [(name, self._subgraph(scope)) for name, scope in node.subgraphs.items()]
        self._numbers[node] = self.native.node(graph, node.operation, node.opset, inputs, subgraphs)
        return self._numbers[node]

    def _subgraph(self, scope: Scope) -> int:
        graph = self.native.graph()
        for each in scope.inputs:
            self.bind(each, self.native.input(graph, "", each.type._native))
        for node in reachable(scope.outputs, scope, scope.effects)[0]:
            self.node(graph, node)
        for each in scope.outputs:
            self.native.output(graph, self.number(each), "")
        return graph


def is_constant(variable: Var) -> bool:
    return variable._node is None and variable._declared is None


def single_node_model(node: Node, outputs: int) -> _native.Model:
    """A model of one node, whose inputs are all that it reads but constants, each once and in order."""
    writer = Writer()
    for at, each in enumerate({id(each): each for each in reads(node) if not is_constant(each)}.values()):
        writer.bind(each, writer.native.input(0, f"input {at}", each.type._native))
    first = writer.node(0, node)
    for index in range(outputs):
        writer.native.output(0, first + index, f"result {index}")
    return writer.native.finish()


def _named(outputs: Any) -> list[tuple[str | None, Var]]:
    named: list[tuple[Any, Any]] = [(None, outputs)]
    if isinstance(outputs, Mapping):
        named = list(outputs.items())
        if not all(isinstance(name, str) and name for name in outputs):
            raise Error(f"the names of outputs must be text, and not empty; they are {list(outputs)}")
    elif isinstance(outputs, list | tuple):
        named = [(None, each) for each in outputs]
    wrong = [type(each).__name__ for _, each in named if not isinstance(each, Var)]
    if wrong or not named:
        found = wrong[0] if wrong else "nothing"
        raise Error(f"a model's outputs must be variables, not {found}; to read a model, call tensorcell.load")
    return named


def build(outputs: Outputs) -> _native.Model:
    """The model that computes the outputs. Its inputs are in the order in which they were made."""
    named = _named(outputs)
    nodes, leaves = reachable((each for _, each in named), None)
    writer = Writer()
    inputs: dict[str | None, Var] = {}
    for leaf in sorted(leaves, key=lambda leaf: leaf._index):
        if leaf._scope is not None:
            raise Error(f"{leaf!r} was made inside a branch or a body, and can leave it only as a result")
        if leaf.name is not None:
            first = inputs.setdefault(leaf.name, leaf)
            if first.type != leaf.type:
                raise Error(f"two variables are named {leaf.name!r}: one is {first.type}, and one {leaf.type}")
            number = writer.native.input(0, leaf.name, leaf.type._native) if first is leaf else writer.number(first)
            writer.bind(leaf, number)
    for node in nodes:
        writer.node(0, node)
    for at, (name, each) in enumerate(named):
        if name in inputs:
            raise Error(f"output {name!r} has the name of an input; give it another")
        name = name or ("output" if len(named) == 1 else f"output_{at}")
        while name in inputs:
            name += "_"
        writer.native.output(0, writer.number(each), name)
    return writer.native.finish()
