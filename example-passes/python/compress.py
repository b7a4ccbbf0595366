"""Two passes that compute on every weight matrix."""

from tensorcell_sdk import arrays as xp, graph_pass, op


def matrices(graph):
    return [it for it in graph.constants if it.element_type == xp.float32 and len(it.shape) == 2 and 0 not in it.shape]


@graph_pass(changes_results=True)
def quantize(graph):
    """Stores each matrix as int8, with a scale for each column. It needs opset 13."""
    for weight in matrices(graph):
        w = weight.array()
        scale = xp.maximum(xp.abs(w).max(axis=0) / 127, 1e-12)
        weight.replace_with(op("DequantizeLinear", xp.round(w / scale).astype(xp.int8), scale, axis=1))


@graph_pass(changes_results=True)
def prune(graph, sparsity: float = 0.5):
    """Sets the smallest elements of each matrix to zero"""
    for weight in matrices(graph):
        w = weight.array()
        weight.replace_with(xp.where(xp.abs(w) < xp.quantile(xp.abs(w), sparsity), 0, w))
