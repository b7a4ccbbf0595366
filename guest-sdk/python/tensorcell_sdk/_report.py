"""A pass's structured report: totals, and tables with named columns."""

import dataclasses
from collections.abc import Iterator, Mapping, ValuesView
from enum import Enum
from typing import Any

from ._graph import Node, Value
from ._host import report as wit
from ._log import _encodable, log

_ROWS = (list, tuple, Iterator, ValuesView)


def report_total(name: str, value: object) -> None:
    """Adds a number to the report's total of this name, which starts at 0. A bool or a text replaces the total."""
    wit.add_total(_text(name), _cell(value))


def report_row(table: str, /, **cells: object) -> None:
    """Appends a row to the report's table of this name. Columns that it leaves out are empty."""
    _add_row(table, cells)


def discard_edits() -> None:
    """Has the host undo all of this pass's edits when it ends, and keep its report."""
    wit.discard_edits()


def add_returned(returned: object) -> None:
    """Reports what a pass returned: a list of dicts, or a dict of totals and tables. Anything else is no report."""
    if (named := _fields(returned)) is not None:
        for name, value in named.items():
            _add_named(name, value)
    elif isinstance(returned, _ROWS):
        items = list(returned)
        # A comprehension that only edits gives a list of `None`.
        if not _add_table("rows", items) and (kinds := {type(item).__name__ for item in items} - {"NoneType"}):
            log(f"the pass returned a list of {min(kinds)}, which is ignored; a report is a dict, or a list of dicts")


def _add_named(name: object, value: object) -> None:
    if (pairs := _fields(value)) is not None:
        # Such as a `Counter`, or a row for each name.
        _add_table(name, [{"name": key, **(_fields(each) or {"value": each})} for key, each in pairs.items()])
    elif not isinstance(value, _ROWS):
        report_total(_text(name), value)
    elif not _add_table(name, items := list(value)):
        _add_table(name, [{"value": item} for item in items])


def _add_table(name: object, items: list[Any]) -> bool:
    """Adds nothing, and returns false, if none of the items is a row. `None` among rows is skipped."""
    rows = [_fields(item) for item in items]
    if items and all(row is None for row in rows):
        return False
    _add_row(name, {})
    for item, row in zip(items, rows, strict=True):
        if row is not None:
            _add_row(name, row)
        elif item is not None:
            raise TypeError(f"each row of the table {name!r} must be a dict, not {type(item).__name__}")
    return True


def _add_row(table: object, cells: Mapping[Any, object]) -> None:
    wit.add_row(_text(table), [wit.Field(_text(name), _cell(value)) for name, value in cells.items()])


def _fields(row: Any) -> Mapping[Any, Any] | None:
    """Those of a mapping, a named tuple or a dataclass of the plugin's own."""
    if isinstance(row, Mapping):
        return row
    if type(row).__module__.startswith(f"{__package__}."):
        return None
    if isinstance(row, tuple) and hasattr(row, "_asdict"):
        return dict(row._asdict())
    if dataclasses.is_dataclass(row) and not isinstance(row, type):
        return {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    return None


def _cell(value: Any) -> Any:
    # An array or a number of the host, NumPy or torch.
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None:
        return wit.Cell_Empty()
    if isinstance(value, bool):
        return wit.Cell_Flag(value)
    if isinstance(value, Enum) or not isinstance(value, int | float):
        return wit.Cell_Text(_text(value))
    if isinstance(value, int) and -(2**63) <= value < 2**63:
        return wit.Cell_Integer(int(value))
    return wit.Cell_Real(float(value))


def _text(value: object) -> str:
    return _encodable(value.name if isinstance(value, Node | Value | Enum) else value)
