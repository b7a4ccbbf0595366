"""The versions of operators, for a pass that converts between them. Others declare `@graph_pass(opset=...)`."""

from typing import Any

from ._graph import Graph, Node
from ._host import Err, opsets
from ._tensor import lift_attribute


def newest_opset(domain: str = "") -> int | None:
    """The newest version of a domain whose operators the host knows in full."""
    newest: int | None = opsets.newest_version(domain)
    return newest


def operator_versions(operator: str) -> list[int]:
    """The versions that added or revised an operator, in ascending order. An unknown operator has none."""
    return list(opsets.operator_versions(operator))


def attribute_default(operator: str, version: int, name: str) -> Any:
    """The value of an attribute that a node leaves out, at this version of the operator's domain, or `None`."""
    value = opsets.attribute_default(operator, version, name)
    return None if value is None else lift_attribute(value)


def function_bodies() -> list[Graph]:
    """The bodies of the model's functions. Only a pass that visits functions may read them."""
    return [Graph(body) for body in opsets.function_bodies()]


def set_opset(domain: str, version: int) -> None:
    """Changes the version at which the model and its functions import a domain, and no node.

    There must be no `opset_violations()` when the pass ends. Values keep their types until the next edit of an existing
    node, so add all new nodes first. Raises `ValueError` if a function imports another version than the model does.
    """
    try:
        opsets.set_version(domain, version)
    except Err as error:
        raise ValueError(error.value) from None


def opset_violations() -> list[tuple[Node, str]]:
    """The nodes that are not valid at the versions from `set_opset`, each with the reason."""
    return [(Node(node), reason) for node, reason in opsets.violations()]
