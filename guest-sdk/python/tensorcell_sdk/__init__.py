"""Write Tensorcell passes, samplers, operators and partitioners in Python.

Decorate functions with `graph_pass`, `sampler`, `operator` or `partitioner`, and compute with `arrays`. Give
Tensorcell the function to run it in your process, or its file to run it in the sandbox. An exception fails the call.
"""

from . import arrays
from ._declared import Group
from ._files import read_file, write_file
from ._frontier_arrays import NeighborLists, batch_array, node_data, node_seeds, seed_nodes, seed_times
from ._graph import Graph, Node, Value, import_opset, opset
from ._log import log, panic
from ._measure import model_runs, value_ranges
from ._model import load_arrays, load_model, model
from ._new_nodes import constant, op, op_with_outputs
from ._operators import TensorType, domain_version, input_count, operator, output_count
from ._opsets import attribute_default, function_bodies, newest_opset, operator_versions, opset_violations, set_opset
from ._parameters import Parameter
from ._patterns import Match, Pattern
from ._plugin import graph_pass, partitioner, sampler
from ._registry import Cost, operator_traits
from ._report import discard_edits, report_row, report_total
from ._sampling import (
    NONE,
    EdgeType,
    Frontier,
    Hop,
    add_column,
    add_nodes,
    add_rows,
    edge_types,
    granted_columns,
    group_size,
    holds_integers,
    node_count,
    node_integers,
    node_values,
    nodes_with,
    time_column,
    weight_column,
)
from ._structure import duplicate_constants, extract, find_value, freeze_inputs, prune_functions, remove_opset
from ._tensor import Attribute, Dim, ElementType, Tensor
from ._types import Kind, Type

__all__ = [
    "NONE",
    "Attribute",
    "Cost",
    "Dim",
    "EdgeType",
    "ElementType",
    "Frontier",
    "Graph",
    "Group",
    "Hop",
    "Kind",
    "Match",
    "NeighborLists",
    "Node",
    "Parameter",
    "Pattern",
    "Tensor",
    "TensorType",
    "Type",
    "Value",
    "add_column",
    "add_nodes",
    "add_rows",
    "arrays",
    "attribute_default",
    "batch_array",
    "constant",
    "discard_edits",
    "domain_version",
    "duplicate_constants",
    "edge_types",
    "extract",
    "find_value",
    "freeze_inputs",
    "function_bodies",
    "granted_columns",
    "graph_pass",
    "group_size",
    "holds_integers",
    "import_opset",
    "input_count",
    "load_arrays",
    "load_model",
    "log",
    "model",
    "model_runs",
    "newest_opset",
    "node_count",
    "node_data",
    "node_integers",
    "node_seeds",
    "node_values",
    "nodes_with",
    "op",
    "op_with_outputs",
    "operator",
    "operator_traits",
    "operator_versions",
    "opset",
    "opset_violations",
    "output_count",
    "panic",
    "partitioner",
    "prune_functions",
    "read_file",
    "remove_opset",
    "report_row",
    "report_total",
    "sampler",
    "seed_nodes",
    "seed_times",
    "set_opset",
    "time_column",
    "value_ranges",
    "weight_column",
    "write_file",
]
