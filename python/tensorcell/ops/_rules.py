"""What a few of ONNX's operators need beyond their parameters."""

from .._arguments import whole
from .._errors import CallError
from .._operator import Call


def parts(call: Call) -> int:
    """How many results a `Split` has."""
    if call.arguments["num_outputs"] is not None:
        return whole(call.arguments["num_outputs"], "num_outputs")
    match call.type(1).shape if len(call.inputs) > 1 else None:
        case [int(count)]:
            return count
    raise CallError("split needs num_outputs, or a split whose length is known")


# Whether a call of an operator that opset 29 revised means the same under opset 28.


def on_matrices(call: Call) -> bool:
    return all(len(call.type(at).shape or ()) == 2 for at in (0, 1))


def by_int64(call: Call) -> bool:
    return call.type(1).dtype == "int64"


def without_mean(call: Call) -> bool:
    return bool(call.arguments["reduction"] != "mean")
