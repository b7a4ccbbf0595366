"""The operators on ragged tensors, selected rows, tuples, readers and channels. A model with them runs only here."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._operator import Call, operator
from .._signatures import Anything, Index, Int64, T, TypeLike


def _with_levels(call: Call) -> int:
    return 1 + max(1, call.type(0).levels)


@operator("ai.tensorcell.RaggedFromOffsets")
def ragged_from_offsets(values: T, offsets: Sequence[Index]) -> Any:
    """`offsets` has a vector for each level, the outermost first."""


@operator("ai.tensorcell.RaggedToOffsets", "the values, then each level's offsets", outputs=_with_levels)
def ragged_to_offsets(x: T) -> Any: ...


@operator("ai.tensorcell.RaggedFromPadded")
def ragged_from_padded(padded: T, lengths: Sequence[Index]) -> Any:
    """`lengths` has a vector for each level, the outermost first."""


@operator("ai.tensorcell.RaggedToPadded", "the padded tensor, then each level's lengths", outputs=_with_levels)
def ragged_to_padded(x: T, pad: T = None) -> Any: ...


@operator("ai.tensorcell.RaggedPool")
def ragged_pool(x: T, mode: str = "sum") -> Any:
    """The modes are sum, mean, max, min, sqrt, first and last. An empty sequence gives zeros."""


@operator("ai.tensorcell.RaggedSoftmax")
def ragged_softmax(x: T, log: int = 0) -> Any: ...
@operator("ai.tensorcell.RaggedGather")
def ragged_gather(table: T, indices: Index) -> Any: ...
@operator("ai.tensorcell.SelectedRowsMake")
def selected_rows_make(indices: Index, values: T, height: Int64) -> Any: ...
@operator("ai.tensorcell.SelectedRowsLookup")
def selected_rows_lookup(table: T, ids: Index) -> Any: ...
@operator("ai.tensorcell.SelectedRowsParts", "the indices and the values", outputs=2)
def selected_rows_parts(rows: T) -> Any: ...
@operator("ai.tensorcell.SelectedRowsMerge")
def selected_rows_merge(rows: T) -> Any: ...
@operator("ai.tensorcell.SelectedRowsToDense")
def selected_rows_to_dense(rows: T) -> Any: ...
@operator("ai.tensorcell.SelectedRowsAdd")
def selected_rows_add(dense: T, rows: T) -> Any: ...
@operator("ai.tensorcell.TupleMake")
def tuple_make(fields: Sequence[Anything]) -> Any: ...
@operator("ai.tensorcell.TupleGet")
def tuple_get(tuple: Anything, index: int) -> Any: ...
@operator("ai.tensorcell.ReaderRead", "the tuple, and whether there was one", outputs=2, has_effects=True)
def reader_read(reader: Anything) -> Any: ...
@operator("ai.tensorcell.ReaderHasNext", has_effects=True)
def reader_has_next(reader: Anything) -> Any: ...
@operator("ai.tensorcell.ChannelMake", has_effects=True)
def channel_make(type: TypeLike, capacity: int = 1) -> Any: ...


@operator("ai.tensorcell.ChannelSend", has_effects=True)
def channel_send(channel: Anything, item: Anything) -> Any:
    """It gives the channel. Outside a body, a model has the node only if one of its outputs needs that result."""


@operator("ai.tensorcell.ChannelReceive", "the item, and whether there was one", outputs=2, has_effects=True)
def channel_receive(channel: Anything) -> Any: ...


@operator("ai.tensorcell.ChannelClose", has_effects=True)
def channel_close(channel: Anything) -> Any:
    """It gives the channel, as `channel_send` does."""
