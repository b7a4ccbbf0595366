from tensorcell_sdk import arrays as xp, op, operator


def formula(x, tanh):
    return 0.5 * x * (1 + tanh(0.7978845608 * (x + 0.044715 * x * x * x)))


@operator("com.example.Gelu", pure=True, fallback=lambda x: formula(x, lambda t: op("Tanh", t)))
def gelu(x):
    """GELU, by its approximation with tanh"""
    return formula(x, xp.tanh)
