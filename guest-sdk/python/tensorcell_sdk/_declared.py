"""A decorated function, and how the host calls it, in the sandbox and in the caller's process alike."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from ._frontier_arrays import seed_nodes
from ._graph import Graph, Node, Value
from ._host import call_state, options, topology
from ._report import add_returned
from ._sampling import hops
from ._tensor import is_array

_GETTERS = {"bool": options.get_bool, "int": options.get_int, "float": options.get_float, "string": options.get_string}


@dataclass(frozen=True)
class Group:
    """Nodes that the host offers to turn into one call of a function."""

    nodes: list[Node]
    """In topological order."""
    inputs: list[Value]
    """What the nodes read from outside the group, constants included."""
    outputs: list[Value]
    """What the rest of the model reads from them."""


@dataclass
class Declared:
    """A function with its entry in the manifest. Its methods are named after the WIT's exports."""

    kind: ClassVar[str]
    function: Callable[..., Any]
    entry: dict[str, Any]

    def options(self) -> dict[str, Any]:
        return {it["name"]: _GETTERS[it["type"]](it["name"]) for it in self.entry["options"]}

    def _call_on_graph(self, graph: int) -> Any:
        call_state()[Graph] = Graph(graph)
        return self.function(Graph.current, **self.options())


class Pass(Declared):
    kind = "pass"

    def run(self, graph: int) -> None:
        add_returned(self._call_on_graph(graph))


@dataclass
class Sampler(Declared):
    kind = "sampler"
    takes_array: bool = False
    """Whether it wants the seeds as an array, and not as a list."""

    def sample(self, seed: int) -> None:
        """The caller has seeded the module `random`."""
        first = hops if self.entry["kind"] == "neighbors" else seed_nodes if self.takes_array else topology.seeds
        returned = self.function(first(), **self.options())
        # `add_nodes` returns an array itself.
        if is_array(returned) and self.entry["kind"] != "subgraph":
            raise TypeError("the sampler returned an array; it must answer with `hop.pick`, `add_rows` or `add_nodes`")


@dataclass
class Partitioner(Declared):
    kind = "partitioner"
    accepts: Callable[..., bool] | None = None

    def supported(self, graph: int) -> list[int]:
        ids = []
        for node in self._call_on_graph(graph):
            if not isinstance(node, Node):
                raise TypeError(f"a partitioner must return nodes, not {type(node).__name__}")
            ids.append(node.id)
        return ids

    def accept(self, nodes: list[int], inputs: list[int], outputs: list[int]) -> bool:
        if self.accepts is None:
            return True
        group = Group(list(map(Node, nodes)), list(map(Value, inputs)), list(map(Value, outputs)))
        return bool(self.accepts(group, **self.options()))
