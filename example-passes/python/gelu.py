from tensorcell_sdk import arrays as xp, operator


@operator("com.example.Gelu", pure=True)
def gelu(x):
    """GELU, by its approximation with tanh"""
    return 0.5 * x * (1 + xp.tanh(0.7978845608 * (x + 0.044715 * x * x * x)))
