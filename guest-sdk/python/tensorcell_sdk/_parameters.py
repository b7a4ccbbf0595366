"""The attributes of a function, as the nodes of its body refer to them."""

from dataclasses import dataclass
from typing import Any

from ._host import structure
from ._tensor import Tensor

# ONNX's number for each type of attribute, and the attribute in which `Constant` takes it.
_KINDS: dict[Any, tuple[int, str]] = {
    float: (1, "value_float"),
    int: (2, "value_int"),
    str: (3, "value_string"),
    Tensor: (4, "value"),
    list[float]: (6, "value_floats"),
    list[int]: (7, "value_ints"),
    list[str]: (8, "value_strings"),
}


@dataclass(frozen=True)
class Parameter:
    """An attribute of a function, whose value each call supplies. It serves as an attribute or an operand."""

    name: str
    type: Any = float
    """`float`, `int`, `str`, a `list` of one of them, or `Tensor`."""


def _kind(parameter: Parameter) -> tuple[int, str]:
    if parameter.type not in _KINDS:
        raise TypeError(f"parameter `{parameter.name}` must be a float, an int, a str, a list of one, or a Tensor")
    return _KINDS[parameter.type]


def constant_attribute(parameter: Parameter) -> str:
    return _kind(parameter)[1]


def lower_reference(name: str, parameter: Parameter) -> structure.Reference:
    return structure.Reference(name, parameter.name, _kind(parameter)[0])


def references(node: int) -> dict[str, Parameter]:
    types = {number: type for type, (number, _) in _KINDS.items()}
    return {it.name: Parameter(it.parameter, types.get(it.kind, object)) for it in structure.references(node)}
