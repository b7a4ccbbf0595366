"""What Python needs to know about a few operators beyond their schemas. Most operators have no entry."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from .._arguments import whole
from .._errors import CallError
from .._operator import Call, Count
from . import _subgraphs


class Override(NamedTuple):
    """Parameters go by their names in Python."""

    inputs: Mapping[str, str] = {}
    """Annotations for inputs that are not plain tensors, or whose element types the schema leaves to the type rule."""
    outputs: int | Count | None = None
    """The number of results, which the caller then does not choose."""
    fits_opset_28: Callable[[Call], bool] | None = None
    """For an operator that opset 29 revised: whether a call means the same under 28, which more runtimes load."""
    last: str | None = None
    """A parameter that goes after all others."""
    without: str | None = None
    """An attribute that has no parameter."""
    results: str | None = None
    """The results in words, if the schema's names do not explain them."""
    note: str | None = None
    """The end of the docstring."""


def _split_outputs(call: Call) -> int:
    if call.arguments["num_outputs"] is not None:
        return whole(call.arguments["num_outputs"], "num_outputs")
    match call.type(1).shape if len(call.inputs) > 1 else None:
        case [int(count)]:
            return count
    raise CallError("split needs num_outputs, or a split whose length is known")


def _values_and_levels(call: Call) -> int:
    return 1 + max(1, call.type(0).levels)


def _has_matrices(call: Call) -> bool:
    return all(len(call.type(at).shape or ()) == 2 for at in (0, 1))


def _has_int64_indices(call: Call) -> bool:
    return call.type(1).dtype == "int64"


def _is_not_mean(call: Call) -> bool:
    return bool(call.arguments["reduction"] != "mean")


_QUANTIZED = Override(
    {"a": "T", "a_zero": "T", "b": "T2", "b_zero": "T2"}
    | dict.fromkeys(("bias", "residual", "a_scale", "b_scale"), "Float32")
)

OVERRIDES = {
    # Control flow.
    "If": Override(outputs=_subgraphs.trace_if, last="else_branch", note="The branches take no arguments."),
    "Loop": Override(
        {"v_initial": "Anything"},
        outputs=_subgraphs.trace_loop,
        results="the carried values, then the stacked ones",
        note="`body(iteration, cond, *carried)` returns `(cond, *carried, *stacked)`.",
    ),
    "Scan": Override(
        {"initial_state_and_scan_inputs": "Anything"},
        outputs=_subgraphs.trace_scan,
        results="the states, then the stacked values",
        note="`body(*states, *items)` returns `(*states, *stacked)`.",
    ),
    "SequenceMap": Override(
        {"additional_inputs": "Anything"},
        outputs=_subgraphs.trace_sequence_map,
        note="`body(item, *others)` returns an item for each resulting sequence.",
    ),
    "ai.onnx.preview.FlexAttention": Override(
        outputs=_subgraphs.trace_flex_attention, note="Each modifier takes and returns a tensor of all scores."
    ),
    # ONNX's other operators.
    "GatherND": Override(fits_opset_28=_has_int64_indices),
    "Gemm": Override(fits_opset_28=_has_matrices),
    "Identity": Override({"input": "Anything"}),
    "Optional": Override({"input": "Anything"}),
    "OptionalGetElement": Override({"input": "Anything"}),
    "OptionalHasElement": Override({"input": "Anything"}),
    # The exponent may have another type than the base, but in `pow(2, x)` the number must follow `x`.
    "Pow": Override({"y": "T"}),
    "ScatterElements": Override(fits_opset_28=_is_not_mean),
    "ScatterND": Override(fits_opset_28=_is_not_mean),
    "Split": Override(outputs=_split_outputs),
    # Fused operators.
    "ai.tensorcell.Attention": Override({"mask": "T", "keep": "Bool"}, last="keep"),
    "ai.tensorcell.BlockLinear": Override({"b": "T", "zeros": "T2"}, without="weight_prepacked"),
    "ai.tensorcell.NhwcMaxPool": Override({"x": "T"}, without="storage_order"),
    "ai.tensorcell.NhwcQuantizedConv": _QUANTIZED,
    "ai.tensorcell.QuantizedLinear": _QUANTIZED,
    # Ragged tensors and selected rows.
    "ai.tensorcell.RaggedFromOffsets": Override(
        {"offsets": "Index"}, note="`offsets` has a vector for each level, the outermost first."
    ),
    "ai.tensorcell.RaggedFromPadded": Override(
        {"lengths": "Index"}, note="`lengths` has a vector for each level, the outermost first."
    ),
    "ai.tensorcell.RaggedGather": Override({"indices": "Index"}),
    "ai.tensorcell.RaggedPool": Override(note="An empty sequence gives zeros."),
    "ai.tensorcell.RaggedToOffsets": Override(
        outputs=_values_and_levels, results="the values, then each level's offsets"
    ),
    "ai.tensorcell.RaggedToPadded": Override(
        outputs=_values_and_levels, results="the padded tensor, then each level's lengths"
    ),
    "ai.tensorcell.SelectedRowsLookup": Override({"ids": "Index"}),
    "ai.tensorcell.SelectedRowsMake": Override({"indices": "Index", "height": "Int64"}),
    "ai.tensorcell.SelectedRowsParts": Override(outputs=2),
    # Tuples, readers and channels.
    "ai.tensorcell.TupleGet": Override({"tuple": "Anything"}),
    "ai.tensorcell.TupleMake": Override({"fields": "Anything"}),
    "ai.tensorcell.ReaderHasNext": Override({"reader": "Anything"}),
    "ai.tensorcell.ReaderRead": Override(
        {"reader": "Anything"}, outputs=2, results="the tuple, and whether there was one"
    ),
    "ai.tensorcell.ChannelClose": Override(
        {"channel": "Anything"}, note="It returns the channel, as `channel_send` does."
    ),
    "ai.tensorcell.ChannelReceive": Override(
        {"channel": "Anything"}, outputs=2, results="the item, and whether there was one"
    ),
    "ai.tensorcell.ChannelSend": Override(
        {"channel": "Anything", "item": "Anything"},
        note="It returns the channel. Outside a body, a model has the node only if an output needs that result.",
    ),
}
