"""Graphs, nodes, values and matches. Each is a number that the host checks; the model stays there."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from ._handle import Handle, Scoped
from ._host import Err, call_state, edit, graph as wit, registry, signature, structure, types, variables
from ._parameters import Parameter, constant_attribute, lower_reference, references
from ._registry import Cost, operator_traits
from ._tensor import (
    Attribute,
    Dim,
    ElementType,
    Size,
    Tensor,
    integers,
    is_array,
    lift_attribute,
    lift_dims,
    lift_tensor,
    lower_attribute,
    lower_dim,
    lower_tensor,
)
from ._types import Type, lower_type
from .arrays import Array, asarray
from .arrays._array import ArrayLike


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
        structure.define_function(operator, body.id, _lower_attributes(defaults))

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
            signature.set_outputs(self.id, [_as_value(value).id for value in outputs])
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
        compiled = _compile(pattern)
        search = wit.search(self.id, compiled.id)
        while found := wit.next_match(search):
            yield _match(compiled, found)

    def copy(self, *inputs: Operand, **named: Operand) -> list[Value]:
        """Copies the nodes that compute this graph's outputs into the current graph, and returns the outputs' copies.

        They read the given values in place of this graph's inputs, by position or by name. Weights are shared.
        """
        names = [value.name for value in self.inputs]
        if unknown := named.keys() - set(names[len(inputs) :]):
            raise ValueError(f"{min(unknown)!r} is not among the inputs left to give: {names[len(inputs) :]}")
        given = [*inputs, *map(named.get, names[len(inputs) :])]
        return list(map(Value, structure.copy_graph(self.id, Graph.current.id, _ids(given))))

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
        return Value(edit.add_input(name, int(element_type), list(map(lower_dim, shape)), data))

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


class Pattern(Scoped):
    """A compiled pattern, to try at single nodes. Make it inside a pass. `Graph.matches` searches a whole graph."""

    def __init__(self, text: str) -> None:
        super().__init__(wit.compile_pattern(text))
        self.names: list[str] = wit.pattern_names(self.id)
        """The names in it, in order of first appearance."""

    def match_at(self, root: Node) -> Match | None:
        """Tries the pattern with this node as its root."""
        found = wit.match_at(self.id, root.id)
        return None if found is None else _match(self, found)


def _compile(text: str) -> Pattern:
    compiled = call_state().setdefault(Pattern, {})
    if text not in compiled:
        compiled[text] = Pattern(text)
    return compiled[text]


def _match(pattern: Pattern, found: wit.Found) -> Match:
    return Match(Node(found.root), dict(zip(pattern.names, _values(found.values), strict=True)))


class Match:
    """One place where a pattern matches. Index it with a name from the pattern: `found["x"]`."""

    def __init__(self, root: Node, values: dict[str, Value | None]) -> None:
        self.root = root
        """The node that the outermost operator matched."""
        self._values = values

    def __repr__(self) -> str:
        return f"<match at {self.root!r}: {self._values}>"

    def get(self, name: str) -> Value | None:
        """The value of a name; `None` if it is an omitted operand, or in an alternative not taken."""
        if name not in self._values:
            raise KeyError(f"the pattern has no `{name}`")
        return self._values[name]

    def __getitem__(self, name: str) -> Value:
        if (value := self.get(name)) is None:
            raise KeyError(f"`{name}` is absent from this match; use `get`")
        return value

    def node(self, name: str) -> Node:
        """The node that `name = Op(...)` matched."""
        if (node := self[name].producer) is None:
            raise KeyError(f"`{name}` is not the result of a node")
        return node

    def replace_with(self, new: Value | Array) -> None:
        """Replaces the root's result, and removes the matched nodes that are then unused."""
        self.root.output.replace_with(new)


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
        return _values(wit.describe_nodes([self.id])[0].inputs)

    @property
    def outputs(self) -> list[Value | None]:
        return _values(wit.describe_nodes([self.id])[0].outputs)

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
        edit.set_input(self.id, integers([index])[0], _ids([value], like=self.inputs)[0])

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


class Value(_Described):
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
        edit.retype(self.id, int(element_type))

    def declare(self, element_type: ElementType, shape: Sequence[Size] | None = None) -> None:
        """Declares the type of an input or an output. The pass must declare `changes_results`.

        Without a shape, it may have any rank.
        """
        variables.declare(self.id, int(element_type), None if shape is None else list(map(lower_dim, shape)))

    def sqrt(self) -> Value:
        return op("Sqrt", self)

    def reshape(self, shape: Iterable[int]) -> Value:
        """One size may be -1."""
        return op("Reshape", self, constant(Tensor.of(shape, ElementType.I64)))

    def transpose(self, permutation: Sequence[int]) -> Value:
        return op("Transpose", self, perm=permutation)

    def _operand(self, other: Operand) -> Value:
        """As a value of this one's element type, unless it is a value already."""
        if isinstance(other, Value):
            return other
        if isinstance(other, Parameter) or not self.element_type:
            return op("CastLike", other, self)
        if is_array(other) or isinstance(other, Sequence):
            return constant(asarray(other, self.element_type))
        return Value(edit.add_reals(Graph.current.id, wit.element_type(self.id), [], [float(other)]))

    def __neg__(self) -> Value:
        return op("Neg", self)

    def __add__(self, other: Operand) -> Value:
        return op("Add", self, self._operand(other))

    def __radd__(self, other: Operand) -> Value:
        return self._operand(other) + self

    def __sub__(self, other: Operand) -> Value:
        return op("Sub", self, self._operand(other))

    def __rsub__(self, other: Operand) -> Value:
        return self._operand(other) - self

    def __mul__(self, other: Operand) -> Value:
        return op("Mul", self, self._operand(other))

    def __rmul__(self, other: Operand) -> Value:
        return self._operand(other) * self

    def __truediv__(self, other: Operand) -> Value:
        return op("Div", self, self._operand(other))

    def __rtruediv__(self, other: Operand) -> Value:
        return self._operand(other) / self

    def __pow__(self, other: Operand) -> Value:
        return op("Pow", self, self._operand(other))

    def __matmul__(self, other: Value | Array) -> Value:
        return op("MatMul", self, self._operand(other))

    def __rmatmul__(self, other: Array) -> Value:
        return self._operand(other) @ self

    # NumPy then leaves `array * value` to the value.
    __array_ufunc__ = None


def _values(ids: list[int | None]) -> list[Value | None]:
    return [None if id is None else Value(id) for id in ids]


Operand: TypeAlias = Value | Parameter | Tensor | ArrayLike | None
"""An input of a new node. What is not a `Value` becomes a constant, and `None` omits the input."""

_FLOATS = (ElementType.F32, ElementType.F16, ElementType.F64, ElementType.BF16)


def _as_value(operand: Operand) -> Value:
    return operand if isinstance(operand, Value) else constant(operand)


def _ids(operands: Sequence[Operand], like: Sequence[Operand] = ()) -> list[int | None]:
    """Python's integers become int64. Its floats take the type of the first value of floats, or else float32."""
    ids: list[int | None] = []
    for operand in operands:
        if isinstance(operand, float | list | tuple) and (array := asarray(operand)).dtype == ElementType.F64:
            known = (it.element_type for it in (*like, *operands) if isinstance(it, Value))
            operand = array.astype(next((it for it in known if it in _FLOATS), ElementType.F32))
        elif not (is_array(operand) or isinstance(operand, Value | Parameter | Tensor | int | list | tuple | None)):
            raise TypeError(f"an input must be a Value, an array, numbers or None, not {type(operand).__name__}")
        ids.append(None if operand is None else _as_value(operand).id)
    return ids


def _lower_attributes(attributes: Mapping[str, Attribute]) -> list[wit.Attribute]:
    return [wit.Attribute(name, lower_attribute(value)) for name, value in attributes.items()]


def op(operator: str, /, *inputs: Operand, **attributes: Attribute | Graph | Parameter) -> Value:
    """Adds a node, as in `op("Softmax", x, axis=-1)`. If all inputs are constant, the host computes it at the end."""
    return op_with_outputs(1, operator, *inputs, **attributes)[0]


def op_with_outputs(
    count: int, operator: str, /, *inputs: Operand, **attributes: Attribute | Graph | Parameter
) -> list[Value]:
    """Adds a node with several results."""
    plain = {name: it for name, it in attributes.items() if not isinstance(it, Graph | Parameter)}
    node = Graph.current.id, operator, _ids(inputs), _lower_attributes(plain)
    if len(plain) == len(attributes):
        return list(map(Value, edit.add_node(*node, count)))
    subgraphs = [structure.Subgraph(name, it.id) for name, it in attributes.items() if isinstance(it, Graph)]
    referring = [lower_reference(name, it) for name, it in attributes.items() if isinstance(it, Parameter)]
    return list(map(Value, structure.add_nested_node(*node, subgraphs, referring, count)))


def constant(tensor: Tensor | ArrayLike | Parameter) -> Value:
    """Adds a constant from a `Tensor`, an array, or whatever `arrays.asarray` takes, as in `constant([0, -1])`."""
    if isinstance(tensor, Parameter):
        return op("Constant", **{constant_attribute(tensor): tensor})
    if isinstance(tensor, Tensor):
        return Value(edit.add_constant(Graph.current.id, lower_tensor(tensor)))
    array = asarray(tensor)
    return Value(edit.add_array(Graph.current.id, array.handle))


def opset(domain: str = "") -> int | None:
    """The version at which the model imports a domain."""
    return wit.opset(domain)


def import_opset(domain: str, version: int) -> None:
    """Imports a domain, so that its operators can be added."""
    edit.import_opset(domain, version)
