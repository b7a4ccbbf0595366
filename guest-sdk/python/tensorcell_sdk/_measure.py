"""What the model computes on the user's inputs, or on samples."""

from collections.abc import Iterable

from ._graph import Value
from ._host import measure


def model_runs() -> bool:
    """Whether the host could run the model, as it was when the pass began, from its inputs to its outputs."""
    return measure.model_runs()


def value_ranges(values: Iterable[Value]) -> list[tuple[float, float] | None]:
    """The least and the greatest finite element that each of these tensors of floats had when the host ran the model.

    Constants, and values that no run computed, give `None`.
    """
    return measure.value_ranges([value.id for value in values])
