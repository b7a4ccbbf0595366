"""Gives Python's numbers and lists their element types, and flattens an operator's inputs into one list."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from . import _native
from ._arrays import as_array, as_input
from ._dispatch import is_dispatchable
from ._errors import CallError, Error
from ._signatures import FIXED, Parameter
from ._streams import Channel, Reader
from ._types import Type, _element
from ._values import Ragged, SelectedRows
from ._variables import Var

element_name = _element


class Operand(NamedTuple):
    """A value, with a name for messages and the type that the extension is to read it as."""

    name: str
    value: Any
    type: _native.Type


Input: TypeAlias = Var | Operand | None

_VALUES = (np.ndarray, Ragged, SelectedRows, Reader, Channel)
_MAX_RANK = 64
_ANY = _native.Type("?")


def native_type(ty: Type | str) -> _native.Type:
    return Type(ty)._native


def stored(value: Any) -> Any:
    """A tensor for an attribute."""
    return as_input(_typed(value, "value", None, np.dtype("float32")), "value", None)


@cache
def _numpy_type(name: str) -> np.dtype[Any] | None:
    """NumPy's type for one of the text form, if it has one."""
    numpy_name = Type.tensor(name).dtype if name not in ("undefined", "string") else None
    if numpy_name is not None and numpy_name not in np.sctypeDict:
        try:
            __import__("ml_dtypes")
        except ImportError:
            raise Error(f"NumPy has no type for {name}; install ml_dtypes") from None
    return None if numpy_name is None else np.dtype(numpy_name)


def _is_untyped(value: Any) -> bool:
    """Whether it is one of Python's own numbers, or nested lists of them."""
    for _ in range(_MAX_RANK):
        if not isinstance(value, list | tuple | range):
            return isinstance(value, int | float | complex) and not isinstance(value, np.generic)
        value = value[0] if value else 0
    return True


def _dtype(value: Any) -> np.dtype[Any] | None:
    if isinstance(value, Var):
        return _numpy_type(value._fact.dtype())
    if isinstance(value, Ragged | SelectedRows):
        return value.values.dtype
    found = as_array(value, "an input").dtype if hasattr(value, "__dlpack__") or isinstance(value, np.generic) else None
    return found if found is not None and found.kind not in "OSUT" else None


def _carried_dtype(value: Any) -> np.dtype[Any] | None:
    """The dtype of the tensors or plain values in a channel."""
    is_channel = isinstance(value, Var | Channel) and value.type.kind == "channel"
    return _numpy_type(_element(dtype)) if is_channel and (dtype := value.type.parts[0].dtype) else None


def _typed(value: Any, name: str, wanted: np.dtype[Any] | None, real: np.dtype[Any]) -> Any:
    """Untyped numbers as `wanted`, which must hold them. Without one, floats become `real`."""
    if not _is_untyped(value):
        return value
    array = as_array(value, name)
    is_large = array.dtype.kind == "O" and all(isinstance(each, int | float) for each in array.flat)
    if array.dtype.kind in "SUO" and not (is_large and wanted):
        raise Error(f"{name} must be numbers of at most 64 bits, not {value!r}")
    wanted = wanted or (real if array.dtype.kind == "f" else array.dtype)
    try:
        with np.errstate(all="ignore"):
            converted = (array.real if array.dtype.kind == "c" and wanted.kind != "c" else array).astype(wanted)
        exact = "int" in wanted.name or wanted.kind == "b" or (array.dtype.kind == "c" and wanted.kind != "c")
        if not exact or converted.tolist() == array.tolist():
            return converted
    except (TypeError, ValueError, OverflowError):
        pass
    raise Error(f"{name} is {value!r}, which {wanted} cannot hold; cast the other inputs, or pass an array")


def operand(value: Any, name: str, kind: str = "T") -> Input:
    """One input. A list is the rows of a tensor, unless `kind` allows other values and it holds arrays."""
    if value is None or isinstance(value, Var):
        return value
    if not isinstance(value, _VALUES) and is_dispatchable(type(value)):
        raise CallError(f"no target matches, and {name} is a {type(value).__name__}; see tensorcell.dispatch_for")
    if isinstance(value, list | tuple):
        if any(isinstance(item, Var) for item in value):
            raise CallError(f"{name} is a list with variables; join them with concat, sequence_construct or tuple_make")
        if kind == "Items" or (kind == "Anything" and not _is_untyped(value)):
            return Operand(name, value, _kind_of(value, kind))
    return Operand(name, _typed(value, name, None, np.dtype("float32")), _ANY)


def _kind_of(value: Any, kind: str) -> _native.Type:
    if isinstance(value, tuple) and kind != "Items":
        fields = (_kind_of(field, kind).text() if isinstance(field, list | tuple) else "?" for field in value)
        return _native.Type(f"tuple({', '.join(fields)})")
    return _native.Type("sequence(?)")


def inputs_of(operator: str, parameters: Sequence[Parameter], arguments: Sequence[Any]) -> list[Input]:
    """A node's inputs from a call's arguments in canonical order."""
    given: list[tuple[str, Parameter, Any]] = []
    for parameter, value in zip(parameters, arguments, strict=True):
        name = f"{operator}'s {parameter.name}"
        if parameter.role == "inputs" and not isinstance(value, list | tuple):
            raise CallError(f"{name} must be a list of inputs, not {type(value).__name__}")
        if parameter.role == "inputs":
            given += [(f"{name}[{at}]", parameter, item) for at, item in enumerate(value)]
        elif parameter.is_input:
            given.append((name, parameter, value))
    dtypes = [(parameter.annotation, dtype) for _, parameter, value in given if (dtype := _dtype(value)) is not None]
    real = np.dtype("float64" if any(dtype == np.float64 for _, dtype in dtypes) else "float32")

    def wanted(group: str) -> np.dtype[Any] | None:
        if group in FIXED or group == "Index":
            return _numpy_type(FIXED.get(group, "i64"))
        if group in ("Items", "Anything"):
            return _carried_dtype(given[0][2])
        if shared := [dtype for own, dtype in dtypes if own == group]:
            return shared[0]
        untyped = (as_array(value, name) for name, it, value in given if it.annotation == group and _is_untyped(value))
        return real if group.startswith("Real") or any(array.dtype.kind == "f" for array in untyped) else None

    inputs = []
    for name, parameter, value in given:
        if parameter.annotation != "Items" and _is_untyped(value):
            value = _typed(value, name, wanted(parameter.annotation), real)
        inputs.append(operand(value, name, parameter.annotation))
    while inputs and inputs[-1] is None:
        inputs.pop()
    return inputs
