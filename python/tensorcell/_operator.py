"""The slow path of `tensorcell.ops`: runs a call that no dispatch target matches, or records it as a node."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ParamSpec, Protocol, TypeAlias, cast
from weakref import WeakValueDictionary

from . import _native
from ._arguments import whole
from ._arrays import as_array
from ._building import check_scope, is_constant, reachable, single_node_model
from ._errors import CallError, Error
from ._operands import Input, Operand, inputs_of, operand
from ._signatures import Parameter
from ._types import Type
from ._variables import Node, Scope, Var, current_scope, declared

P = ParamSpec("P")

MAX_OUTPUTS = 1 << 20
"""More results of one node than this are a mistake."""

_constants: WeakValueDictionary[int, Var] = WeakValueDictionary()


class Operator(Protocol[P]):
    """An operator of `tensorcell.ops`, as its stubs describe it to type checkers."""

    __name__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Any: ...

    def unregister(self, target: Callable[..., Any], /) -> None:
        """Removes every signature of a target."""


def variable(value: Var | Operand) -> Var:
    """A value as a constant, with a copy of its elements. An array that is used again unchanged is stored once."""
    if isinstance(value, Var):
        check_scope(value)
        return value
    known = _constants.get(id(value.value))
    if known is None or not known._fact.holds(value):
        known = _constants[id(value.value)] = Var(_native.Fact.of(value, keep=True), None)
    return known


@dataclass(slots=True)
class Call:
    """One call, as the rules of a particular operator see it."""

    arguments: dict[str, Any]
    inputs: list[Input]
    subgraphs: dict[str, Scope]

    def type(self, index: int) -> Type:
        value = self.inputs[index] if index < len(self.inputs) else None
        if value is None:
            raise CallError(f"input {index} is missing")
        return value.type if isinstance(value, Var) else Type(_native.Fact.of(value, keep=False).text())

    def trace(self, name: str, types: Sequence[Type]) -> list[Var]:
        """Calls the argument of this name on variables of these types, and makes a subgraph of what it does."""
        if not callable(body := self.arguments[name]):
            raise CallError(f"{name} must be callable, not {type(body).__name__}")
        scope = self.subgraphs[name] = Scope()
        scope.inputs = [declared("", ty, scope) for ty in types]
        token = current_scope.set(scope)
        try:
            results = body(*scope.inputs)
            for at, result in enumerate(results if isinstance(results, tuple) else [results]):
                if (value := operand(result, f"result {at} of {name}")) is None:
                    raise CallError(f"result {at} of {name} is None")
                scope.outputs.append(variable(value))
        finally:
            scope.is_open = False
            current_scope.reset(token)
        scope.captures = [
            each for each in reachable(scope.outputs, scope, scope.effects)[1] if each._scope is not scope
        ]
        return scope.outputs


Count: TypeAlias = Callable[[Call], int]


@dataclass(slots=True)
class Default:
    """What an operator does with arguments in canonical order, unless a target matches or a kernel takes them."""

    op: str
    name: str
    parameters: list[Parameter]
    outputs: int | Count
    fits_opset_28: Callable[[Call], bool] | None
    has_effects: bool
    needs_session: bool
    """Whether it has no kernel that can run outside a model."""
    native: _native.Operator = field(init=False)

    def __call__(self, *arguments: Any) -> Any:
        named = {parameter.name: value for parameter, value in zip(self.parameters, arguments, strict=True)}
        call = Call(named, inputs_of(self.name, self.parameters, arguments), {})
        if self.op == "If" and callable(branch := _constant_branch(call)):
            return branch()
        count = whole(named["outputs"], "outputs") if "outputs" in named else self.outputs
        count = count if isinstance(count, int) else count(call)
        if not 1 <= count <= MAX_OUTPUTS:
            raise Error(f"{self.name} would have {count} results, but must have from 1 to {MAX_OUTPUTS}")
        operation = self.native._bind(arguments, count)
        results = self._apply(operation, call, count)
        return results[0] if count == 1 and self.op != "Split" else tuple(results)

    def _apply(self, operation: _native.Operation, call: Call, count: int) -> list[Any]:
        scope = current_scope.get()
        captures = [each for it in call.subgraphs.values() for each in it.captures]
        is_eager = not any(isinstance(each, Var) for each in call.inputs) and all(map(is_constant, captures))
        is_eager = is_eager and not (scope and self.has_effects)
        if is_eager and not (call.subgraphs or self.needs_session):
            return operation.run(cast(list[Operand | None], call.inputs))
        opset = 28 if self.fits_opset_28 and self.fits_opset_28(call) else None
        if is_eager:
            return _run_in_session(operation, call, count)
        inputs = [None if each is None else variable(each) for each in call.inputs]
        node = Node(operation, opset, inputs, call.subgraphs, scope)
        if call.subgraphs:
            facts = _native.Builder.facts(single_node_model(node, count))
        else:
            facts = operation.infer([None if each is None else each._fact for each in inputs])
        if scope and (self.has_effects or any(inner.effects for inner in call.subgraphs.values())):
            scope.effects.append(node)
        return [Var(fact, scope, node, index) for index, fact in enumerate(facts)]


def _constant_branch(call: Call) -> Any:
    """With a condition that is known, the other branch must not run: it might fail."""
    ty = call.type(0)
    if ty.dtype not in ("bool", None) or any(isinstance(size, int) and size != 1 for size in ty.shape or ()):
        raise Error(f"If: cond must be one boolean, but is {ty}")
    if isinstance(cond := call.inputs[0], Operand):
        return call.arguments["then_branch" if as_array(cond.value, cond.name).item() else "else_branch"]
    return None


def _run_in_session(operation: _native.Operation, call: Call, count: int) -> list[Any]:
    """Runs a node that needs the runtime. Tensors are its constants, since a formula's shapes may depend on them."""
    inputs: list[Var | None] = []
    given = []
    for index, each in enumerate(call.inputs):
        if isinstance(each, Operand) and call.type(index).kind != "tensor":
            inputs.append(declared("", call.type(index)))
            given.append(each)
        else:
            inputs.append(None if each is None else variable(each))
    return _native.Builder.evaluate(
        single_node_model(Node(operation, None, inputs, call.subgraphs, None), count), given
    )
