"""Traces the callables that control-flow operators take for subgraphs. Each `trace_*` returns the number of results."""

from .._errors import CallError
from .._operator import Call
from .._types import Type


def _carried(ty: Type) -> Type:
    """A value may change its sizes from one iteration to the next."""
    if ty.kind == "array":
        return Type.array(Type.tensor(dtype) if (dtype := ty.parts[0].dtype) else "?")
    if ty.kind != "tensor" or ty.shape is None:
        return ty
    return Type.tensor(ty.dtype, [None] * len(ty.shape))


def trace_if(call: Call) -> int:
    yes = call.trace("then_branch", [])
    no = call.trace("else_branch", [])
    if len(yes) != len(no):
        raise CallError(f"If: then_branch gives {len(yes)} results, but else_branch {len(no)}")
    for at, (a, b) in enumerate(zip(yes, no, strict=True)):
        _same_elements(a.type, b.type, f"If: result {at} is {a.type} in then_branch, but {b.type} in else_branch")
    return len(yes)


def _same_elements(a: Type, b: Type, problem: str) -> None:
    a, b = (Type.tensor(it.dtype) if it.kind in ("tensor", "plain") and it.dtype else _carried(it) for it in (a, b))
    if not a.agrees(b):
        raise CallError(problem)


def _trace_iterated_body(call: Call, op: str, given: list[Type], carried: slice, results: slice) -> int:
    outputs = call.trace("body", given)
    for at, (a, b) in enumerate(zip(given[carried], (each.type for each in outputs[results]), strict=False)):
        _same_elements(a, b, f"{op}: result {at} of its body is {b}, but must be {a} for the next round")
    return len(outputs)


def trace_loop(call: Call) -> int:
    carried = [_carried(call.type(at)) for at in range(2, len(call.inputs))]
    call.inputs += [None] * (2 - len(call.inputs))
    return (
        _trace_iterated_body(call, "Loop", [Type("i64[]"), Type("bool[]"), *carried], slice(1, None), slice(None)) - 1
    )


def trace_scan(call: Call) -> int:
    types = [call.type(at) for at in range(len(call.inputs))]
    scanned = call.arguments["num_scan_inputs"]
    if scanned not in range(1, len(types) + 1):
        raise CallError(f"Scan: num_scan_inputs must be from 1 to {len(types)}, not {scanned!r}")
    carried = len(types) - scanned
    axes = call.arguments["scan_input_axes"]
    for at, axis in zip(range(carried, len(types)), [0] * scanned if axes is None else axes, strict=False):
        if (shape := types[at].shape) is not None:
            if axis not in range(-len(shape), len(shape)):
                raise CallError(f"Scan: input {at} is {types[at]}, which has no axis {axis!r}")
            del shape[axis]
            types[at] = Type.tensor(types[at].dtype, shape)
    return _trace_iterated_body(call, "Scan", types, slice(carried), slice(carried))


def trace_sequence_map(call: Call) -> int:
    types = [call.type(at) for at in range(len(call.inputs))]
    return len(call.trace("body", [ty.parts[0] if ty.kind == "array" else ty for ty in types]))


def trace_flex_attention(call: Call) -> int:
    default = "f64" if call.type(0).dtype == "float64" else "f32"
    for name in ("score_mod", "prob_mod"):
        if call.arguments[name] is not None:
            call.trace(name, [Type.tensor(call.arguments["softmax_precision"] or default, [None] * 4)])
    return 1
