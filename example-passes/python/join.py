"""Two passes that join another model to this one. Outputs feed inputs in order."""

from tensorcell_sdk import graph_pass, load_model


@graph_pass(changes_results=True)
def prepend(graph, file: str):
    """Computes the model's inputs with another model, whose inputs take their place"""
    if graph.is_main:
        first = load_model(file)
        old = [it for it in graph.inputs if not it.has_default]
        graph.inputs = [it for it in graph.inputs if it.has_default]
        new = {it.name: graph.add_input(it.name, it.type) for it in first.inputs if not it.has_default}
        for value, result in zip(old, first.copy(**new), strict=True):
            value.replace_with(result)


@graph_pass(changes_results=True)
def append(graph, file: str):
    """Feeds the model's outputs to another model, whose outputs take their place"""
    if graph.is_main:
        second = load_model(file)
        graph.outputs = dict(zip([it.name for it in second.outputs], second.copy(*graph.outputs), strict=True))
