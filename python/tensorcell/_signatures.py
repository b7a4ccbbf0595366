"""The annotations with which `tensorcell.ops` declares its operators, and what they say about each parameter."""

import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ._types import Type

# An input is whatever a target may take, so these say nothing to a type checker. Inputs with the same annotation form
# a group, in which Python's numbers and lists take the element type of an array or a variable.
T: TypeAlias = Any
T2: TypeAlias = Any
T3: TypeAlias = Any
T4: TypeAlias = Any
# Groups in which whole numbers become floats too.
Real: TypeAlias = Any
Real2: TypeAlias = Any
Real3: TypeAlias = Any
# Inputs with one element type, or of which each has its own.
Bool: TypeAlias = Any
Float32: TypeAlias = Any
Int32: TypeAlias = Any
Int64: TypeAlias = Any
UInt8: TypeAlias = Any
Index: TypeAlias = Any
Text: TypeAlias = Any
# A list of arrays as one value, and a value of any kind.
Items: TypeAlias = Any
Anything: TypeAlias = Any

Ints: TypeAlias = Sequence[int]
Floats: TypeAlias = Sequence[float]
Strings: TypeAlias = Sequence[str]
DType: TypeAlias = Any
Stored: TypeAlias = Any
TypeLike: TypeAlias = Type | str
Body: TypeAlias = Callable[..., Any]

_GROUPS = ("T", "T2", "T3", "T4", "Real", "Real2", "Real3")
FIXED = {"Bool": "bool", "Float32": "f32", "Int32": "i32", "Int64": "i64", "UInt8": "u8", "Text": "string"}
_INPUTS = {*_GROUPS, *FIXED, "Index", "Items", "Anything"}


class Parameter(NamedTuple):
    name: str
    spelling: str
    """An attribute's name in a node."""
    annotation: str
    """Without `| None` and `Sequence`."""
    role: int | str
    """The number of an input's group; "inputs" for a list of them; "outputs"; or else the annotation."""
    required: bool
    default: Any
    keyword_only: bool

    @property
    def is_input(self) -> bool:
        return self.annotation in _INPUTS


def parameters_of(declaration: Callable[..., Any], spellings: dict[str, str]) -> list[Parameter]:
    """Reads a declaration whose annotations are text."""
    found = []
    for at, (name, parameter) in enumerate(inspect.signature(declaration).parameters.items()):
        written = parameter.annotation.removesuffix(" | None")
        annotation = written.removeprefix("Sequence[").removesuffix("]")
        role: int | str = "outputs" if name == "outputs" else annotation if annotation == written else "inputs"
        if role in _GROUPS:
            role = _GROUPS.index(annotation)
        elif role in FIXED or role == "Index":
            role = len(_GROUPS) + at
        required, keyword_only = parameter.default is parameter.empty, parameter.kind is parameter.KEYWORD_ONLY
        default, spelling = None if required else parameter.default, spellings.get(name, name)
        found.append(Parameter(sys.intern(name), spelling, annotation, role, required, default, keyword_only))
    return found
