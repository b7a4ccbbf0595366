"""Variables, and the nodes that compute them. A node knows its inputs, and nothing knows a node's users."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NoReturn

import numpy as np

from . import _native
from ._errors import Error
from ._types import Shape, Type

_serials = count()


@dataclass(eq=False, slots=True)
class Scope:
    """The subgraph that a callable builds."""

    inputs: list["Var"] = field(default_factory=list)
    outputs: list["Var"] = field(default_factory=list)
    effects: list["Node"] = field(default_factory=list)
    """Its nodes that run whether or not an output needs them."""
    captures: list["Var"] = field(default_factory=list)
    is_open: bool = True


current_scope: ContextVar[Scope | None] = ContextVar("current_scope", default=None)


@dataclass(eq=False, slots=True, repr=False)
class Node:
    operation: _native.Operation
    opset: int | None
    """A version of ONNX's domain that defines it as it was called, if it does not need the newest."""
    inputs: list["Var | None"]
    subgraphs: dict[str, Scope]
    scope: Scope | None
    serial: int = field(default_factory=_serials.__next__)
    """Grows with each node, so it orders a node after those that it reads."""


def _operator_method(name: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        from . import ops

        return getattr(ops, name)(*(reversed(operands) if reflected else operands))

    return method


def _logical_method(logical: str, bitwise: str, *, reflected: bool = False) -> Callable[..., Any]:
    def method(self: "Var", *others: Any) -> Any:
        return _operator_method(logical if self.dtype == "bool" else bitwise, reflected=reflected)(self, *others)

    return method


class Var:
    """A value in a graph that is being built: an input from `var`, or a result of `tensorcell.ops`.

    Python's operators stand for ONNX's, so `/` on integers rounds towards zero. `==` builds a node too.
    """

    __slots__ = ("__weakref__", "_declared", "_fact", "_index", "_node", "_scope", "name")
    __module__ = "tensorcell"
    # With this, an array on the left leaves the operation to us.
    __array_ufunc__ = None

    def __init__(self, fact: _native.Fact, scope: Scope | None, node: Node | None = None, index: int = 0) -> None:
        self._fact = fact
        self._scope = scope
        self._node = node
        self._index = index if node else next(_serials)
        self._declared: Type | None = None
        self.name: str | None = None
        """An input's name. Other variables have none."""

    @property
    def type(self) -> Type:
        """What is known of its type."""
        return self._declared or Type(self._fact.text())

    @property
    def dtype(self) -> str | None:
        """NumPy's name for its elements, if that is known."""
        return self.type.dtype

    @property
    def shape(self) -> list[int | str | None] | None:
        """For each axis a size, the name of a dynamic dimension, or `None`; or `None` if the rank is unknown."""
        return self.type.shape

    def __repr__(self) -> str:
        return f"<tensorcell.Var {self.name!r}: {self.type}>" if self.name else f"<tensorcell.Var: {self.type}>"

    def __bool__(self) -> NoReturn:
        raise Error("a variable is neither true nor false until a model runs; use tensorcell.ops.if_ or where")

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise Error("a variable has no elements until a model runs")

    __hash__ = object.__hash__
    __add__ = _operator_method("add")
    __radd__ = _operator_method("add", reflected=True)
    __sub__ = _operator_method("sub")
    __rsub__ = _operator_method("sub", reflected=True)
    __mul__ = _operator_method("mul")
    __rmul__ = _operator_method("mul", reflected=True)
    __truediv__ = _operator_method("div")
    __rtruediv__ = _operator_method("div", reflected=True)
    __mod__ = _operator_method("mod")
    __rmod__ = _operator_method("mod", reflected=True)
    __pow__ = _operator_method("pow")
    __rpow__ = _operator_method("pow", reflected=True)
    __matmul__ = _operator_method("mat_mul")
    __rmatmul__ = _operator_method("mat_mul", reflected=True)
    __and__ = _logical_method("and_", "bitwise_and")
    __rand__ = _logical_method("and_", "bitwise_and", reflected=True)
    __or__ = _logical_method("or_", "bitwise_or")
    __ror__ = _logical_method("or_", "bitwise_or", reflected=True)
    __xor__ = _logical_method("xor", "bitwise_xor")
    __rxor__ = _logical_method("xor", "bitwise_xor", reflected=True)
    __neg__ = _operator_method("neg")
    __abs__ = _operator_method("abs")
    __invert__ = _logical_method("not_", "bitwise_not")
    __lt__ = _operator_method("less")
    __le__ = _operator_method("less_or_equal")
    __gt__ = _operator_method("greater")
    __ge__ = _operator_method("greater_or_equal")
    __eq__ = _operator_method("equal")

    def __ne__(self, other: object) -> Any:
        return ~(self == other)


def declared(name: str, ty: Type, scope: Scope | None = None) -> Var:
    variable = Var(_native.Fact(ty._native), scope)
    variable.name = name
    variable._declared = ty
    return variable


def var(name: str, dtype: Any = np.float32, shape: Shape | None = None) -> Var:
    """An input of a model.

    Without a `shape`, its rank is unknown. Within one, a dynamic dimension is a name, -1 or `None`.
    In place of `dtype` and `shape` it takes any `Type`, or the text form of one such as "ragged(f32[N,?,16])".
    """
    if not isinstance(name, str) or not name:
        raise Error(f"a variable's name must be text, and not empty; it is {name!r}")
    if isinstance(dtype, list | tuple):
        raise Error(f"the second argument is the element type; write var({name!r}, shape={dtype!r})")
    if not (isinstance(dtype, Type) or (isinstance(dtype, str) and dtype.endswith((")", "]")))):
        return declared(name, Type.tensor(dtype, shape))
    if shape is not None:
        raise Error(f"variable {name!r} has a whole type, {dtype}, so it takes no shape")
    return declared(name, Type(dtype))
