"""The type stubs of `tc.ops` are generated from the operators. `make generated` rewrites them."""

import inspect
import os
import textwrap

import pytest

from driver import ROOT
from tensorcell import ops

MODULES = {"__init__.pyi": ops, "fused.pyi": ops.fused, "microsoft.pyi": ops.microsoft}
HEADER = """\
# Generated from the operator registry by `make generated`. Do not edit.

from collections.abc import Callable, Sequence
from typing import Any

from .._operator import Operator, P
from .._types import Type
"""
# Any other annotation is that of an input, which may be whatever a dispatch target takes, or of a dtype or a tensor.
TYPES = {
    "int": "int",
    "float": "float",
    "str": "str",
    "Ints": "Sequence[int]",
    "Floats": "Sequence[float]",
    "Strings": "Sequence[str]",
    "TypeLike": "Type | str",
    "Body": "Callable[..., Any]",
}


class Unquoted(str):
    __repr__ = str.__str__


def declaration(operator):
    signature = inspect.signature(operator)
    parameters = []
    for shown, parameter in zip(signature.parameters.values(), operator._parameters, strict=True):
        annotation = parameter.full_annotation.replace(parameter.annotation, TYPES.get(parameter.annotation, "Any"))
        parameters.append(shown.replace(annotation=Unquoted(annotation)))
    signature = signature.replace(parameters=parameters, return_annotation=Unquoted("Any"))
    docstring = textwrap.fill(f'"""{operator.__doc__}"""', 120, initial_indent="    ", subsequent_indent="    ")
    return f"@_operator\ndef {operator.__name__}{signature}:\n{docstring}"


def stub(module):
    imports, declarations, aliases = [], [], []
    for name in module.__all__:
        member = getattr(module, name)
        if inspect.ismodule(member):
            imports.append(f"from . import {name} as {name}\n")
        elif name == member.__name__:
            declarations.append(declaration(member))
        else:
            aliases.append(f"{name} = {member.__name__}")
    decorator = "def _operator(declaration: Callable[P, Any]) -> Operator[P]: ..."
    return "\n".join([f'"""{module.__doc__}"""\n', HEADER + "".join(imports), decorator, *declarations, *aliases, ""])


@pytest.mark.parametrize("name", MODULES)
def test_the_stub_is_current(name):
    path = ROOT / "python/tensorcell/ops" / name
    expected = stub(MODULES[name])
    if os.environ.get("TENSORCELL_BLESS"):
        path.write_text(expected, encoding="utf-8")
    is_current = path.read_text(encoding="utf-8") == expected
    assert is_current, f"{path.relative_to(ROOT)} is stale; run `make generated`"
