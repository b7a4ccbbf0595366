"""An operator's parameters in Python, derived from its schema.

An input's annotation says which element type Python's numbers and lists take there. `help(tensorcell.ops)` lists them.
"""

import inspect
import keyword
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

Schema: TypeAlias = Mapping[str, Any]
"""An entry of `_native.operator_schemas()`."""

FIXED = {"Bool": "bool", "Float32": "f32", "Int32": "i32", "Int64": "i64", "UInt8": "u8", "Text": "string"}
"""The annotations of inputs that have one element type, with that type."""

_INPUTS_BY_DTYPES = {"i32 i64": "Index"} | {dtype: annotation for annotation, dtype in FIXED.items()}

# By the name of an attribute's kind. An attribute of another kind, which is a sparse tensor, has no parameter.
_ATTRIBUTES = {
    "int": "int",
    "float": "float",
    "string": "str",
    "ints": "Ints",
    "floats": "Floats",
    "strings": "Strings",
    "tensor": "Stored",
    "type_proto": "TypeLike",
    "graph": "Body",
}
_WORD_BOUNDARY = re.compile("(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])")


class Parameter(NamedTuple):
    """A parameter of an operator. The extension reads these fields by name."""

    name: str
    schema_name: str
    """Its name in the schema, and so in a node."""
    annotation: str
    """Without `| None` and `Sequence`."""
    role: int | str
    """The number of an input's group; "inputs" for a list of them; "outputs"; or else the annotation."""
    is_input: bool
    required: bool
    default: Any
    keyword_only: bool = False

    @property
    def full_annotation(self) -> str:
        if self.role == "inputs":
            return f"Sequence[{self.annotation}]"
        accepts_anything = self.is_input or self.annotation in ("DType", "Stored")
        if self.required or self.default is not None or accepts_anything:
            return self.annotation
        return f"{self.annotation} | None"


@cache
def python_name(name: str) -> str:
    """A name from a schema in snake case: `mat_mul` for `MatMul`, and `and_` for `And`."""
    snake = name if name.islower() else _WORD_BOUNDARY.sub("_", name.replace("NaN", "Nan")).lower()
    return sys.intern(f"{snake}_" if keyword.iskeyword(snake) else snake)


@cache
def _are_floats(dtypes: str) -> bool:
    return all(dtype.startswith(("f", "bf")) for dtype in dtypes.split())


def _input_annotations(inputs: Sequence[Schema], untyped: str) -> Iterator[str]:
    """Inputs that share a type variable get the same annotation, and those with another variable a numbered one."""
    variables = [each["type_variable"] for each in inputs]
    groups: dict[str, list[str]] = {"T": [], "Real": []}
    for each, variable in zip(inputs, variables, strict=True):
        dtypes = each["dtypes"]
        is_shared = variable is not None and variables.count(variable) > 1
        if dtypes is None:
            yield "Items" if each["name"] == "input_sequence" else untyped
        elif dtypes in _INPUTS_BY_DTYPES and not is_shared:
            yield _INPUTS_BY_DTYPES[dtypes]
        else:
            prefix = "Real" if _are_floats(dtypes) else "T"
            group = variable or each["name"]
            if group not in groups[prefix]:
                groups[prefix].append(group)
            number = groups[prefix].index(group) + 1
            yield prefix if number == 1 else f"{prefix}{number}"


def input_parameters(schema: Schema, untyped: str, overrides: Mapping[str, str]) -> Iterator[Parameter]:
    """`untyped` annotates the inputs for which neither the schema nor `overrides` has a type."""
    inputs = schema["inputs"]
    groups: dict[str, int] = {}
    for position, (each, annotation) in enumerate(zip(inputs, _input_annotations(inputs, untyped), strict=True)):
        name = python_name(each["name"])
        annotation = overrides.get(name, annotation)
        role: int | str
        if each["variadic"]:
            role = "inputs"
        elif annotation in ("Items", "Anything"):
            role = annotation
        elif annotation in FIXED or annotation == "Index":
            role = position
        else:
            role = groups.setdefault(annotation, position)
        # A list that is the only input is passed even if it is empty.
        required = not each["optional"] or (each["variadic"] and position == 0)
        default = () if each["variadic"] and not required else None
        yield Parameter(name, each["name"], annotation, role, True, required, default)


def _python_default(value: Any) -> Any:
    if isinstance(value, float):
        # The shortest decimal that rounds to the same float32, so that `help` shows 0.01 and not 0.009999999776482582.
        return float(np.format_float_scientific(np.float32(value)))
    return tuple(value) if isinstance(value, list) else value


def attribute_parameters(schema: Schema) -> list[Parameter]:
    """The required attributes and then the others, each in alphabetical order."""
    parameters = []
    for name, attribute in schema["attributes"].items():
        annotation = _ATTRIBUTES.get(attribute["kind"])
        if annotation is None:
            continue
        # ONNX stores an element type as an integer, so only the attribute's name tells that it is one.
        if annotation == "int" and (name == "to" or name.endswith(("type", "precision"))):
            annotation = "DType"
        default = _python_default(attribute["default"])
        parameters.append(
            Parameter(python_name(name), name, annotation, annotation, False, attribute["required"], default)
        )
    return sorted(parameters, key=lambda parameter: (not parameter.required, parameter.name))


def outputs_parameter(default: int) -> Parameter:
    """The parameter with which a caller asks for optional results."""
    return Parameter("outputs", "outputs", "int", "outputs", False, False, default, keyword_only=True)


def with_keyword_only(parameters: Sequence[Parameter]) -> list[Parameter]:
    """Python allows a required parameter after an optional one only by keyword, and so all that follow it."""
    for position in range(1, len(parameters)):
        if parameters[position].required and not parameters[position - 1].required:
            return [*parameters[:position], *(each._replace(keyword_only=True) for each in parameters[position:])]
    return list(parameters)


def signature(parameters: Sequence[Parameter]) -> inspect.Signature:
    """What `inspect.signature` and `help` show."""
    shown = [
        inspect.Parameter(
            each.name,
            inspect.Parameter.KEYWORD_ONLY if each.keyword_only else inspect.Parameter.POSITIONAL_OR_KEYWORD,
            default=inspect.Parameter.empty if each.required else each.default,
            annotation=each.full_annotation,
        )
        for each in parameters
    ]
    return inspect.Signature(shown, return_annotation="Any")
