"""A graph pass: `x * a * b` becomes `x * (a * b)`."""

from tensorcell_sdk import Graph, graph_pass


@graph_pass(operators=["Mul"])
def fuse_mul(graph: Graph) -> None:
    """Merges two multiplications by scalars into one"""
    merged = 0
    for found in graph.matches("Mul(Mul(x, a:scalar), b:scalar)"):
        # Arithmetic on values adds nodes. The host computes `a * b`, since both are constant.
        found.replace_with(found["x"] * (found["a"] * found["b"]))
        merged += 1
    print(f"merged {merged}")
