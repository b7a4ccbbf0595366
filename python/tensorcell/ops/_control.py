"""The operators whose attributes are graphs, which callables build from variables. Several results are a tuple."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._errors import CallError
from .._operator import Call, operator
from .._signatures import Anything, Body, Bool, DType, Int64, Ints, Items, Real
from .._types import Type

__all__ = ["flex_attention", "if_", "loop", "scan", "sequence_map"]


def _carried(ty: Type) -> Type:
    """A value may change its sizes from round to round."""
    if ty.kind == "array":
        return Type.array(Type.tensor(dtype) if (dtype := ty.parts[0].dtype) else "?")
    if ty.kind != "tensor" or ty.shape is None:
        return ty
    return Type.tensor(ty.dtype, [None] * len(ty.shape))


def _branches(call: Call) -> int:
    yes, no = call.trace("then_branch", []), call.trace("else_branch", [])
    if len(yes) != len(no):
        raise CallError(f"If: then_branch gives {len(yes)} results, but else_branch {len(no)}")
    for at, (a, b) in enumerate(zip(yes, no, strict=True)):
        _same_elements(a.type, b.type, f"If: result {at} is {a.type} in then_branch, but {b.type} in else_branch")
    return len(yes)


def _same_elements(a: Type, b: Type, problem: str) -> None:
    a, b = (Type.tensor(it.dtype) if it.kind in ("tensor", "plain") and it.dtype else _carried(it) for it in (a, b))
    if not a.agrees(b):
        raise CallError(problem)


def _rounds(call: Call, op: str, given: list[Type], carried: slice, results: slice) -> int:
    outputs = call.trace("body", given)
    for at, (a, b) in enumerate(zip(given[carried], (each.type for each in outputs[results]), strict=False)):
        _same_elements(a, b, f"{op}: result {at} of its body is {b}, but must be {a} for the next round")
    return len(outputs)


def _loop(call: Call) -> int:
    carried = [_carried(call.type(at)) for at in range(2, len(call.inputs))]
    call.inputs += [None] * (2 - len(call.inputs))
    return _rounds(call, "Loop", [Type("i64[]"), Type("bool[]"), *carried], slice(1, None), slice(None)) - 1


def _scan(call: Call) -> int:
    types, scanned = [call.type(at) for at in range(len(call.inputs))], call.arguments["num_scan_inputs"]
    if scanned not in range(1, len(types) + 1):
        raise CallError(f"Scan: num_scan_inputs must be from 1 to {len(types)}, not {scanned!r}")
    carried, axes = len(types) - scanned, call.arguments["scan_input_axes"]
    for at, axis in zip(range(carried, len(types)), [0] * scanned if axes is None else axes, strict=False):
        if (shape := types[at].shape) is not None:
            if axis not in range(-len(shape), len(shape)):
                raise CallError(f"Scan: input {at} is {types[at]}, which has no axis {axis!r}")
            del shape[axis]
            types[at] = Type.tensor(types[at].dtype, shape)
    return _rounds(call, "Scan", types, slice(carried), slice(carried))


def _map(call: Call) -> int:
    types = [call.type(at) for at in range(len(call.inputs))]
    return len(call.trace("body", [ty.parts[0] if ty.kind == "array" else ty for ty in types]))


def _modifiers(call: Call) -> int:
    default = "f64" if call.type(0).dtype == "float64" else "f32"
    for name in ("score_mod", "prob_mod"):
        if call.arguments[name] is not None:
            call.trace(name, [Type.tensor(call.arguments["softmax_precision"] or default, [None] * 4)])
    return 1


@operator("If", outputs=_branches)
def if_(cond: Bool, then_branch: Body, else_branch: Body) -> Any:
    """The branches take no arguments."""


@operator("Loop", "the carried values, then the stacked ones", outputs=_loop)
def loop(m: Int64 = None, cond: Bool = None, v_initial: Sequence[Anything] = (), *, body: Body) -> Any:
    """`body(round, cond, *carried)` returns `(cond, *carried, *stacked)`."""


@operator("Scan", "the states, then the stacked values", outputs=_scan)
def scan(
    initial_state_and_scan_inputs: Sequence[Anything],
    body: Body,
    num_scan_inputs: int,
    scan_input_axes: Ints | None = None,
    scan_input_directions: Ints | None = None,
    scan_output_axes: Ints | None = None,
    scan_output_directions: Ints | None = None,
) -> Any:
    """`body(*states, *items)` returns `(*states, *stacked)`."""


@operator("SequenceMap", outputs=_map)
def sequence_map(input_sequence: Items, additional_inputs: Sequence[Anything] = (), *, body: Body) -> Any:
    """`body(item, *others)` returns an item for each resulting sequence."""


@operator("ai.onnx.preview.FlexAttention", outputs=_modifiers)
def flex_attention(
    q: Real,
    k: Real,
    v: Real,
    prob_mod: Body | None = None,
    scale: float | None = None,
    score_mod: Body | None = None,
    softmax_precision: DType = None,
) -> Any:
    """Each modifier takes and returns a tensor of all scores."""
