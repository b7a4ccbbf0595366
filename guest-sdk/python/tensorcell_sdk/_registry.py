"""What the host knows about operators."""

from typing import NamedTuple

from ._host import registry


class Cost(NamedTuple):
    """The estimated work of running a node once."""

    elements: int
    """How many elements it reads and writes."""
    operations: int
    """How many arithmetic operations it does."""


def operator_traits(operator: str) -> frozenset[str]:
    """The traits of an operator such as `Relu` or `com.acme.Gelu` at the model's opset.

    They are names such as `pure` and `element-wise`. An unknown operator has none.
    """
    domain, _, name = operator.rpartition(".")
    return frozenset(registry.operator_traits(domain, name))
