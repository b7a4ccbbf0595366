"""Write Tensorcell passes, samplers and operators in Python.

Decorate functions with `graph_pass`, `sampler` or `operator`, and run `tensorcell build`. `print` reaches the log, and
an exception fails the call. What this layer lacks is in the generated bindings, `wit_world.imports`.
"""

from ._files import read_file, write_file
from ._graph import Graph, Match, Node, Value, constant, import_opset, op, op_with_outputs, opset
from ._measure import model_runs, value_ranges
from ._operators import TensorType, operator
from ._plugin import graph_pass, sampler
from ._sampling import (
    NONE,
    EdgeType,
    Frontier,
    Hop,
    add_column,
    add_nodes,
    add_rows,
    edge_types,
    holds_integers,
    node_count,
    node_integers,
    node_values,
    time_column,
    weight_column,
)
from ._tensor import Attribute, Dim, ElementType, Tensor

__all__ = [
    "NONE",
    "Attribute",
    "Dim",
    "EdgeType",
    "ElementType",
    "Frontier",
    "Graph",
    "Hop",
    "Match",
    "Node",
    "Tensor",
    "TensorType",
    "Value",
    "add_column",
    "add_nodes",
    "add_rows",
    "constant",
    "edge_types",
    "graph_pass",
    "holds_integers",
    "import_opset",
    "model_runs",
    "node_count",
    "node_integers",
    "node_values",
    "op",
    "op_with_outputs",
    "operator",
    "opset",
    "read_file",
    "sampler",
    "time_column",
    "value_ranges",
    "weight_column",
    "write_file",
]
