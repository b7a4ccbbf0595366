"""Edits and queries of the model as a whole: its functions, weights, inputs and outputs."""

from collections.abc import Iterable

from ._graph import Value
from ._host import Err, edit, graph, variables


def find_value(name: str) -> Value | None:
    """The input, constant or result of the main graph that has this name."""
    found = graph.find_value(name)
    return None if found is None else Value(found)


def duplicate_constants() -> list[tuple[Value, Value]]:
    """Each constant that repeats an earlier one which its graph can read, paired with that earlier one."""
    return [(Value(copy), Value(original)) for copy, original in graph.duplicate_constants()]


def prune_functions() -> None:
    """Removes the functions that nothing calls."""
    edit.prune_functions()


def remove_opset(domain: str) -> None:
    """Removes the import of a domain, none of whose operators may be left in the model."""
    variables.remove_opset(domain)


def freeze_inputs(inputs: Iterable[Value]) -> None:
    """Turns inputs into constants that hold their defaults. The pass must declare `changes_results`."""
    edit.freeze_inputs([value.id for value in inputs])


def extract(inputs: Iterable[Value], outputs: Iterable[Value]) -> None:
    """Reduces the model to what computes `outputs` from `inputs`, and from those former inputs that it still needs.

    The pass must declare `changes_results`. Raises `ValueError` for a value that cannot be an input or an output.
    """
    try:
        edit.extract([value.id for value in inputs], [value.id for value in outputs])
    except Err as error:
        raise ValueError(error.value) from None
