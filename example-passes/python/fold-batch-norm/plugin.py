"""Folds a BatchNormalization into the Conv before it. The host does the arithmetic on the weights."""

from tensorcell_sdk import ElementType, Graph, graph_pass

__version__ = "1.0.0"

PATTERN = "BatchNormalization(conv = Conv(x, w:const, b:const?), scale:const, shift:const, mean:const, var:const)"


@graph_pass(operators=["BatchNormalization"])
def fold_batch_norm(graph: Graph) -> None:
    """Folds BatchNormalization into Conv"""
    for found in graph.matches(PATTERN):
        w, scale, shift, mean, var = (found[name] for name in ("w", "scale", "shift", "mean", "var"))
        is_training = len(found.root.outputs) > 1
        if is_training or any(value.element_type != ElementType.F32 for value in (w, scale, mean)):
            continue
        factor = scale / (var + found.root.attribute("epsilon", 1e-5)).sqrt()
        per_filter = [-1] + [1] * (len(w.shape or ()) - 1)

        conv, b = found.node("conv"), found.get("b")
        conv.set_input(1, w * factor.reshape(per_filter))
        conv.set_input(2, (b - mean if b else -mean) * factor + shift)
        found.replace_with(found["conv"])
