"""Fills the modules of `tensorcell.ops` from the registry's schemas, when they are imported."""

from collections.abc import Sequence
from functools import cache
from typing import Any, NoReturn

from .. import _native, _signatures
from .._operator import Count, Default
from .._signatures import Parameter, Schema, python_name
from ._overrides import OVERRIDES, Override

_NO_OVERRIDE = Override()
_FUSED = f"{__package__}.fused"
# The operators of our own domain that are not fused ones.
_VALUE_OPERATORS = tuple(f"ai.tensorcell.{kind}" for kind in ("Ragged", "SelectedRows", "Tuple", "Reader", "Channel"))


def _module_of(op: str) -> str:
    if op.startswith("com.microsoft."):
        return f"{__package__}.microsoft"
    if op.startswith("ai.tensorcell.") and not op.startswith(_VALUE_OPERATORS):
        return _FUSED
    return __package__


@cache
def _schemas_by_module() -> dict[str, dict[str, Schema]]:
    modules: dict[str, dict[str, Schema]] = {}
    for op, schema in _native.operator_schemas().items():
        modules.setdefault(_module_of(op), {})[op] = schema
    return modules


def _default_output_count(outputs: Sequence[Schema]) -> int:
    """The required results, or all of them if none is required, as with the recurrent operators."""
    return sum(not each["optional"] for each in outputs) or len(outputs)


def _parameters(schema: Schema, override: Override, untyped: str) -> list[Parameter]:
    derived = [
        *_signatures.input_parameters(schema, untyped, override.inputs),
        *_signatures.attribute_parameters(schema),
    ]
    parameters = [each for each in derived if each.name != override.without]
    if override.last:
        parameters.sort(key=lambda each: each.name == override.last)
    parameters = _signatures.with_keyword_only(parameters)
    if override.outputs is None and any(each["optional"] or each["variadic"] for each in schema["outputs"]):
        parameters.append(_signatures.outputs_parameter(_default_output_count(schema["outputs"])))
    return parameters


def _docstring(op: str, schema: Schema, override: Override, parameters: Sequence[Parameter]) -> str:
    sentences = [f"The operator {op}."]
    if override.results or len(schema["outputs"]) > 1:
        results = override.results or ", ".join(python_name(each["name"]) for each in schema["outputs"])
        sentences.append(f"Its results are {results}.")
    for each in parameters:
        if each.annotation == "str" and (choices := schema["attributes"][each.schema_name]["choices"]):
            sentences.append(f"`{each.name}` is one of {', '.join(map(repr, choices))}.")
    if override.note:
        sentences.append(override.note)
    return " ".join(sentences)


def make_operator(op: str, schema: Schema) -> _native.Operator:
    """The registry's operator `op` as a callable that looks like a function."""
    name = python_name(op.rpartition(".")[2])
    module = _module_of(op)
    override = OVERRIDES.get(op, _NO_OVERRIDE)
    parameters = _parameters(schema, override, untyped="Real" if module == _FUSED else "T")
    outputs: int | Count = override.outputs or _default_output_count(schema["outputs"])
    needs_session = schema["is_formula"] or schema["has_effects"]
    default = Default(op, name, parameters, outputs, override.fits_opset_28, schema["has_effects"], needs_session)
    direct_outputs = outputs if isinstance(outputs, int) and not needs_session else None
    default.native = _native.Operator(name, op, parameters, direct_outputs, default)
    vars(default.native).update(
        __module__=module,
        __name__=name,
        __qualname__=name,
        __doc__=_docstring(op, schema, override, parameters),
        _parameters=parameters,
    )
    return default.native


def populate(namespace: dict[str, Any], submodules: Sequence[str] = (), **aliases: str) -> None:
    """Puts a module's operators in its globals. `dir` then lists only those, their aliases and the submodules."""
    module = namespace["__name__"]
    made = (make_operator(op, schema) for op, schema in _schemas_by_module()[module].items())
    operators = {vars(operator)["__name__"]: operator for operator in made}
    operators |= {alias: operators[name] for alias, name in aliases.items()}
    names = sorted([*submodules, *operators])

    def missing(name: str) -> NoReturn:
        alike = [each for each in names if each.replace("_", "") == name.replace("_", "").lower()]
        hint = f"; use {alike[0]}" if alike else ""
        raise AttributeError(f"module {module!r} has no attribute {name!r}{hint}")

    namespace.update(operators, __all__=names, __dir__=names.copy, __getattr__=missing)
