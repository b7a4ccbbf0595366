from collections import defaultdict

from tensorcell_sdk import graph_pass, op, op_with_outputs


@graph_pass(opset=13)
def merge_qkv(graph):
    """Merges the three linear layers that read one value into one matmul"""
    # Some exporters leave a Transpose on each weight.
    graph.fold(graph)
    layers = defaultdict(list)
    for found in graph.matches("Add(MatMul(x, w:const), b:const)"):
        layers[found["x"]].append(found)
    for x, group in layers.items():
        if len(group) == 3:
            w, b = (op("Concat", *(it[name] for it in group), axis=-1) for name in "wb")
            parts = op_with_outputs(3, "Split", x @ w + b, [it["w"].shape[1] for it in group], axis=-1)
            for found, part in zip(group, parts, strict=True):
                found.replace_with(part)
