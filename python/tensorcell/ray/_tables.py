"""Arrays out of the Arrow tables that Ray hands to a stage, and into those that it takes back."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import ray
from ray.data.block import BlockAccessor
from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray

from .._arrays import Array
from .._errors import Error

# Rows are yielded once they hold this much, so a block of many large batches is never in memory all at once.
_FLUSH_BYTES = 8 << 20


def map_tables(dataset: Any, worker: type, arguments: tuple[Any, ...], options: Mapping[str, Any]) -> Any:
    """Runs `worker(threads, *arguments)` in a pool of actors, with a thread for each CPU that Ray gives one."""
    if not isinstance(dataset, ray.data.Dataset):
        raise Error(f"dataset must be a ray.data.Dataset, not {type(dataset).__name__}")
    threads = max(int(options.get("num_cpus") or 1), 1)
    return dataset.map_batches(worker, batch_format="pyarrow", fn_constructor_args=(threads, *arguments), **options)


def read(table: Any, name: str) -> Array:
    """A column. If its rows are lists, or tensors of several shapes, it is an array of arrays."""
    if name not in table.column_names:
        raise Error(f"the dataset has no column {name!r}; it has {table.column_names}")
    if table[name].null_count:
        raise Error(f"column {name!r} has missing values")
    values: Array = BlockAccessor.for_block(table).to_numpy(name)
    return values


def with_columns(table: Any, columns: Mapping[str, Array | list[Array]]) -> Any:
    """Adds columns, each an array with a row for each of the table's, or a list of rows whose shapes may differ."""
    for name, values in columns.items():
        if name in table.column_names:
            raise Error(f"the dataset already has a column {name!r}, which this stage writes; rename one of them")
        if isinstance(values, list) and values[0].ndim:
            # One type for all blocks, even those whose rows happen to agree in shape.
            column = ArrowVariableShapedTensorArray.from_numpy(values)
        else:
            stacked = np.asarray(values)
            column = ArrowTensorArray.from_numpy(stacked) if stacked.ndim > 1 else pa.array(stacked)
        table = table.append_column(name, column)
    return table


def with_rows(table: Any, rows: Iterable[Mapping[str, Any]]) -> Iterator[Any]:
    """The table in pieces, with more columns for each of its rows."""
    start = 0
    size = 0
    pending = list[dict[str, Array]]()
    for end, row in enumerate(rows, 1):
        pending.append({name: np.asarray(value) for name, value in row.items()})
        if pending[-1].keys() != pending[0].keys():
            raise Error(f"one row has the columns {list(pending[0])}, and another {list(pending[-1])}")
        size += sum(value.nbytes for value in pending[-1].values())
        if size >= _FLUSH_BYTES or end == table.num_rows:
            yield with_columns(table[start:end], {name: [each[name] for each in pending] for name in pending[0]})
            start = end
            size = 0
            pending = []
