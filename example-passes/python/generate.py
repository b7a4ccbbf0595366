from tensorcell_sdk import Graph, arrays as xp, graph_pass, op, op_with_outputs


@graph_pass(changes_results=True, opset=13)
def generate(graph, end: int = 50256):
    """Wraps a decoder step in a Loop that picks the likeliest token, `steps` times or until every row has `end`

    The step takes token ids, a mask, positions and the cache, and returns logits and the new cache.
    """
    if graph.is_main:
        state = graph.inputs
        with Graph.new() as body:
            body.add_input("step")
            body.add_input("running")
            _, mask, positions, *_ = carried = [body.add_input(it.name, it.type) for it in state]
            logits, *cache = graph.copy(*carried)
            token = op("ArgMax", op("Gather", logits, [-1], axis=1), axis=2, keepdims=0)
            running = op("Cast", op("ReduceMax", op("Abs", token - end), keepdims=0), to=xp.bool)
            positions = op("Gather", positions, [-1], axis=1) + 1
            body.outputs = [running, token, op("Pad", mask, [0, 0, 0, 1], 1), positions, *cache, token]
        steps = graph.add_input("steps", xp.int64, [])
        *_, tokens = op_with_outputs(len(state) + 1, "Loop", steps, True, *state, body=body)
        graph.outputs = {"tokens": op("Squeeze", tokens, [2]).transpose([1, 0])}
