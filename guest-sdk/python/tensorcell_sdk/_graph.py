"""Graphs, nodes and values. Each is a number that the host checks; the model stays there."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from ._handle import Handle
from ._host import Err, call_state, edit, graph as wit, registry, signature, structure, types, variables
from ._new_nodes import Arithmetic, Operand, as_value, constant, lower_attributes, lower_operands
from ._parameters import Parameter, references
from ._patterns import Match, search
from ._registry import Cost, operator_traits
from ._tensor import (
    Attribute,
    Dim,
    ElementType,
    Size,
    Tensor,
    integers,
    lift_attribute,
    lift_dims,
    lift_tensor,
    lower_attribute,
    lower_dim,
    lower_element_type,
    lower_tensor,
)
from ._types import Type, lower_type
from .arrays import Array


class _CurrentGraph:
    def __get__(self, instance: object, owner: object) -> Graph:
        if Graph not in call_state():
            raise RuntimeError("there is a current graph only while a pass or a partitioner runs")
        return call_state()[Graph]


class _Described(Handle):
    __slots__ = ()

    def _subject(self) -> signature.Subject:
        raise NotImplementedError

    @property
    def description(self) -> str:
        """What ONNX calls `doc_string`."""
        return signature.description(self._subject())

    @description.setter
    def description(self, text: str) -> None:
        signature.set_description(self._subject(), str(text))


class Graph(_Described):
    """The main graph or a nested one. Iterating gives its nodes in topological order, without those removed since."""

    __slots__ = ()
    current = _CurrentGraph()
    """The graph that gets the new nodes: the one being built, or else the one that the pass was called for."""

    @staticmethod
    @contextmanager
    def new() -> Iterator[Graph]:
        """Builds a subgraph for a new node of the current graph, whose values it may read. Use it with `with`."""
        yield from _building(Graph.current.id)

    @staticmethod
    @contextmanager
    def function(operator: str, /, **defaults: Attribute) -> Iterator[Graph]:
        """Builds the body of a function, such as `com.acme.Block`, for `op` to call. Use it with `with`."""
        body = yield from _building(None)
        structure.define_function(operator, body.id, lower_attributes(defaults))

    def _subject(self) -> signature.Subject:
        return signature.Subject_Graph(self.id)

    def __iter__(self) -> Iterator[Node]:
        return map(Node, filter(wit.node_exists, wit.nodes(self.id)))

    @property
    def is_main(self) -> bool:
        return self.id == 0

    @property
    def function_name(self) -> str | None:
        """The function whose body is this graph, or holds it."""
        return structure.function_of(self.id)

    @property
    def inputs(self) -> list[Value]:
        """A copy of the list. Assign another to reorder the model's inputs, or to remove some."""
        return list(map(Value, wit.graph_inputs(self.id)))

    @inputs.setter
    def inputs(self, inputs: Iterable[Value]) -> None:
        if not self.is_main:
            raise ValueError("only the inputs of the main graph can be reordered or removed")
        signature.set_inputs([value.id for value in inputs])

    @property
    def outputs(self) -> list[Value]:
        """A copy of the list. Assign another to the main graph or a new one, or a dict to name the values too."""
        return list(map(Value, wit.graph_outputs(self.id)))

    @outputs.setter
    def outputs(self, outputs: Iterable[Value] | Mapping[str, Value]) -> None:
        if not isinstance(outputs, Mapping):
            signature.set_outputs(self.id, [as_value(value).id for value in outputs])
            return
        signature.set_outputs(self.id, [])
        for name, value in outputs.items():
            self.add_output(value, name)

    def add_output(self, value: Value, name: str | None = None) -> None:
        """Appends an output, under its own name or this one. An input, or another output, keeps its name."""
        if name is not None and name != value.name and self.is_main and value in (*self.inputs, *self.outputs):
            value = Value(edit.add_node(self.id, "Identity", [value.id], [], 1)[0])
        self.outputs += [value]
        if name is not None:
            self.outputs[-1].name = name

    @property
    def constants(self) -> list[Value]:
        """An input with a default is not one."""
        return list(map(Value, wit.graph_constants(self.id)))

    @property
    def unused_values(self) -> list[Value]:
        """The results and constants that nothing reads."""
        return list(map(Value, wit.unused_values(self.id)))

    @property
    def function_calls(self) -> list[Node]:
        """The nodes that call a function of the model."""
        return list(map(Node, wit.function_calls(self.id)))

    def matches(self, pattern: str) -> Iterator[Match]:
        """The matches of a pattern such as `Relu(Conv(x, w, b?))`. The loop may edit the graph."""
        return search(self.id, pattern)

    def copy(self, *inputs: Operand, **named: Operand) -> list[Value]:
        """Copies the nodes that compute this graph's outputs into the current graph, and returns the outputs' copies.

        They read the given values in place of this graph's inputs, by position or by name. Weights are shared.
        """
        names = [value.name for value in self.inputs]
        if unknown := named.keys() - set(names[len(inputs) :]):
            raise ValueError(f"{min(unknown)!r} is not among the inputs left to give: {names[len(inputs) :]}")
        given = [*inputs, *map(named.get, names[len(inputs) :])]
        return list(map(Value, structure.copy_graph(self.id, Graph.current.id, lower_operands("", given))))

    def add_input(
        self,
        name: str,
        element_type: ElementType | Type = ElementType.UNKNOWN,
        shape: Sequence[Size] | None = None,
        default: Tensor | None = None,
    ) -> Value:
        """Appends an input to a graph that is being built, or else to the main graph.

        It has an element type and a shape, or the `type` of another value. With a default, callers may leave it out.
        """
        target = self.id if self.id in call_state().get(_building, ()) else 0
        if default is None:
            if target or isinstance(element_type, Type) or shape is None:
                return Value(signature.append_input(target, name, lower_type(element_type, shape)))
        elif target or isinstance(element_type, Type) or shape is None:
            raise ValueError("an input with a default belongs to the main graph, and needs an element type and a shape")
        data = None if default is None else lower_tensor(default)
        return Value(edit.add_input(name, lower_element_type(element_type), list(map(lower_dim, shape)), data))

    def replace_input(self, old: Value, element_type: ElementType | Type, shape: Sequence[Size] | None = None) -> Value:
        """Gives the name and the place of an input of the model to a new one, which it returns.

        Nothing may read `old` when the pass ends, so `old.replace_with` a value that is computed from the new one.
        """
        return Value(signature.replace_input(old.id, lower_type(element_type, shape)))

    def set_output(self, index: int, value: Value) -> None:
        """Returns another value under the same output name."""
        edit.set_output(self.id, integers([index])[0], value.id)

    def add_parameter(self, name: str, data: Tensor) -> Value:
        """Adds a named constant to the main graph, which an MXNet model saves as `arg:NAME`."""
        return Value(variables.add_variable(name, False, lower_tensor(data)))

    def add_auxiliary(self, name: str, data: Tensor) -> Value:
        """Adds a named constant to the main graph, which an MXNet model saves as `aux:NAME`."""
        return Value(variables.add_variable(name, True, lower_tensor(data)))

    def remove_input(self, value: Value) -> None:
        """Removes an input of the main graph that nothing reads. The pass must declare `changes_results`."""
        variables.remove_input(value.id)

    def prune(self, values: Iterable[Value]) -> None:
        """Removes those of `values` that nothing reads, with whatever only they needed."""
        edit.prune([value.id for value in values])

    def fold(self, nodes: Iterable[Node]) -> int:
        """Computes those of `nodes` that read only constants, unless the model would grow. Returns how many."""
        return edit.fold([node.id for node in nodes])

    def inline(self) -> None:
        """Replaces the node that holds this subgraph by its nodes and constants, whose handles stay valid."""
        edit.inline_subgraph(self.id)


def _building(outer: int | None) -> Generator[Graph, None, Graph]:
    """Makes a new graph the current one, until it is resumed."""
    state = call_state()
    previous = Graph.current
    graph = state[Graph] = Graph(structure.new_graph(outer))
    state.setdefault(_building, set()).add(graph.id)
    try:
        yield graph
    finally:
        state[Graph] = previous
    return graph


class Node(_Described):
    """One application of an operator. Any use of a removed one, except `exists`, stops the pass."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<{self.operator} node {self.name!r}>" if self.exists else "<removed node>"

    @property
    def exists(self) -> bool:
        return wit.node_exists(self.id)

    @property
    def name(self) -> str:
        """When the pass ends, a node that was given a name is the only one to have it."""
        return wit.node_name(self.id)

    @name.setter
    def name(self, name: str) -> None:
        signature.set_node_name(self.id, str(name))

    def _subject(self) -> signature.Subject:
        return signature.Subject_Node(self.id)

    @property
    def operator(self) -> str:
        """Such as `Relu` or `com.acme.Gelu`."""
        return wit.describe_nodes([self.id])[0].operator

    @property
    def inputs(self) -> list[Value | None]:
        """`None` is an omitted one."""
        return lift_values(wit.describe_nodes([self.id])[0].inputs)

    @property
    def outputs(self) -> list[Value | None]:
        return lift_values(wit.describe_nodes([self.id])[0].outputs)

    @property
    def output(self) -> Value:
        """Its first result."""
        return next(filter(None, self.outputs))

    @property
    def graph(self) -> Graph:
        """The graph that holds it."""
        return Graph(wit.node_graph(self.id))

    @property
    def subgraphs(self) -> list[Graph]:
        """The graphs among its attributes."""
        return list(map(Graph, wit.subgraphs(self.id)))

    def subgraph(self, name: str) -> Graph | None:
        """The graph in the attribute of this name."""
        found = wit.get_subgraph(self.id, name)
        return None if found is None else Graph(found)

    @property
    def traits(self) -> frozenset[str]:
        """Those of its operator, such as `pure` and `element-wise`."""
        return operator_traits(self.operator)

    @property
    def cost(self) -> Cost | None:
        """Its estimated work; `None` if its operator or its shapes are unknown."""
        cost = registry.node_cost(self.id)
        return None if cost is None else Cost(*cost)

    @property
    def fingerprint(self) -> int | None:
        """A hash that is equal for interchangeable nodes; `None` if it is interchangeable with no other."""
        return wit.fingerprint(self.id)

    def interchangeable(self, other: Node) -> bool:
        """Whether both nodes always compute the same results, so that one can replace the other."""
        return wit.interchangeable(self.id, other.id)

    @property
    def attributes(self) -> dict[str, Any]:
        """A copy of those that are plain data or `references`. The operator's defaults are not filled in."""
        return {it.name: lift_attribute(it.value) for it in wit.attributes(self.id)} | self.references

    @property
    def references(self) -> dict[str, Parameter]:
        """Those of its attributes that refer to its function's. `attribute` cannot read them."""
        return references(self.id)

    def attribute(self, name: str, default: Any = None) -> Any:
        """One attribute, or `default` if the node lacks it."""
        value = wit.get_attribute(self.id, name)
        return default if value is None else lift_attribute(value)

    def attribute_type(self, name: str) -> Type | None:
        """The type that an attribute names, or else that of its number, tensor or list of numbers."""
        found = types.of_attribute(self.id, name)
        return None if found is None else Type(found)

    def set_attribute(self, name: str, value: Attribute | None) -> None:
        """Sets an attribute, or removes it."""
        edit.set_attribute(self.id, name, None if value is None else lower_attribute(value))

    def set_input(self, index: int, value: Operand) -> None:
        """Sets or omits one input. The index after the last one appends."""
        edit.set_input(self.id, integers([index])[0], lower_operands(self.operator, [value], like=self.inputs)[0])

    def remove(self) -> None:
        """Removes the node, whose results nothing may read."""
        edit.remove_node(self.id)

    def inline_call(self) -> list[Node]:
        """Replaces this call by the body of its function, and returns the calls among the new nodes.

        Raises `ValueError` if the model does not allow it, as when the function is recursive.
        """
        try:
            return list(map(Node, edit.inline_call(self.id)))
        except Err as error:
            raise ValueError(error.value) from None


class Value(_Described, Arithmetic):
    """An input, a constant or a node's result. `+`, `-`, `*`, `/`, `**` and `@` add nodes."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"<value {self.name!r}: {self.element_type.name} {self.shape}>" if self.exists else "<removed value>"

    @property
    def exists(self) -> bool:
        return wit.value_exists(self.id)

    @property
    def name(self) -> str:
        """When the pass ends, a value that was given a name is the only one to have it."""
        return wit.value_name(self.id)

    @name.setter
    def name(self, name: str) -> None:
        signature.set_value_name(self.id, str(name))

    def _subject(self) -> signature.Subject:
        return signature.Subject_Value(self.id)

    @property
    def producer(self) -> Node | None:
        """`None` for an input or a constant."""
        node = wit.producer(self.id)
        return None if node is None else Node(node)

    @property
    def consumers(self) -> list[Node]:
        """The nodes that read it, in nested graphs too, once for each input at which they do."""
        return list(map(Node, wit.consumers(self.id)))

    @property
    def use_count(self) -> int:
        """How many node inputs and graph outputs read it."""
        return wit.use_count(self.id)

    @property
    def is_output(self) -> bool:
        return wit.is_output(self.id)

    @property
    def is_constant(self) -> bool:
        return wit.is_constant(self.id)

    @property
    def has_default(self) -> bool:
        """Whether it is an input that callers may leave out."""
        return wit.has_default(self.id)

    @property
    def is_auxiliary(self) -> bool:
        """Whether it is an auxiliary state of an MXNet model. Other inputs and constants are arguments."""
        return variables.is_auxiliary(self.id)

    @property
    def variable_options(self) -> dict[str, str]:
        """The settings that an MXNet variable carries, such as `__lr_mult__`."""
        return dict(variables.variable_options(self.id))

    @property
    def type(self) -> Type:
        """What is known of its whole type now."""
        return Type(types.of_value(self.id))

    @property
    def element_type(self) -> ElementType:
        return ElementType(wit.element_type(self.id))

    @property
    def shape(self) -> tuple[int | Dim, ...] | None:
        """`None` if the rank is unknown."""
        return lift_dims(wit.shape(self.id))

    def elements(self) -> tuple[int | Dim, ...] | None:
        """The elements of a small tensor of integers or booleans, as far as they follow from constants and shapes."""
        return lift_dims(wit.elements(self.id))

    def range(self) -> tuple[float, float] | None:
        """The least and the greatest element of a constant of numbers, ignoring NaN. The constant is not copied."""
        return wit.constant_range(self.id)

    def array(self) -> Array:
        """A constant's elements, which stay in the host. Writing to the array does not change the constant."""
        if not (handle := wit.constant_array(self.id)):
            raise ValueError(f"{self!r} is not a constant of numbers")
        return Array(handle)

    def tensor(self) -> Tensor | None:
        """A copy of a constant in the plugin's memory. To compute on weights, use `array` instead."""
        tensor = wit.constant(self.id)
        return None if tensor is None else lift_tensor(tensor)

    def ints(self) -> list[int] | None:
        """The elements of a constant of integers or booleans."""
        return wit.constant_integers(self.id)

    def floats(self) -> list[float] | None:
        """The elements of a constant of numbers."""
        return wit.constant_reals(self.id)

    def scalar(self) -> float | None:
        """The element of a constant that has just one."""
        elements = self.floats() if all(size == 1 for size in self.shape or ()) else None
        return elements[0] if elements else None

    def replace_with(self, new: Value | Array) -> None:
        """Makes everything that reads this value read `new`, and removes it with whatever only it needed."""
        edit.replace(self.id, (new if isinstance(new, Value) else constant(new)).id)

    def insert_after(self, new: Value) -> None:
        """Makes everything that reads this value read `new`, except the nodes that `new` is computed from."""
        edit.insert_after(self.id, new.id)

    def retype(self, element_type: ElementType) -> None:
        """Changes the declared element type of a result or a model input. The pass must declare `changes_results`."""
        edit.retype(self.id, lower_element_type(element_type))

    def declare(self, element_type: ElementType, shape: Sequence[Size] | None = None) -> None:
        """Declares the type of an input or an output. The pass must declare `changes_results`.

        Without a shape, it may have any rank.
        """
        variables.declare(
            self.id, lower_element_type(element_type), None if shape is None else list(map(lower_dim, shape))
        )


def lift_values(ids: list[int | None]) -> list[Value | None]:
    return [None if id is None else Value(id) for id in ids]


def opset(domain: str = "") -> int | None:
    """The version at which the model imports a domain."""
    return wit.opset(domain)


def import_opset(domain: str, version: int) -> None:
    """Imports a domain, so that its operators can be added."""
    edit.import_opset(domain, version)
