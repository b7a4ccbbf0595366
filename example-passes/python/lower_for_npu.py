from math import pi, sqrt

from tensorcell_sdk import graph_pass, op


@graph_pass(opset=20, visits_functions=True)
def lower_for_npu(graph):
    """Decomposes LayerNormalization, Gelu and HardSwish into element-wise operators and means"""
    for found in graph.matches("HardSwish(x)"):
        found.replace_with(found["x"] * op("Clip", found["x"] / 6 + 0.5, 0.0, 1.0))
    for found in graph.matches("Gelu(x)"):
        x = found["x"]
        if found.root.attribute("approximate") == "tanh":
            step = op("Tanh", sqrt(2 / pi) * (x + 0.044715 * x * x * x))
        else:
            step = op("Erf", x / sqrt(2))
        found.replace_with(0.5 * x * (1 + step))
    for found in graph.matches("LayerNormalization(x, scale, bias?)"):
        x = found["x"]
        axis = found.root.attribute("axis", -1)
        axes = list(range(axis, 0 if axis < 0 else len(x.shape)))
        x -= op("ReduceMean", x, axes)
        y = x / (op("ReduceMean", x * x, axes) + found.root.attribute("epsilon", 1e-5)).sqrt() * found["scale"]
        found.replace_with(y + found["bias"] if found.get("bias") else y)
