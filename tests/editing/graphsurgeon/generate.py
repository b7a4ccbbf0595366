import numpy as np
import onnx
import onnx_graphsurgeon as gs


def generate(source, target, end=50256):
    graph = gs.import_onnx(onnx.load(source))
    body = graph.copy()
    graph.nodes.clear()

    def op(name, *inputs, on=body, **attrs):
        return on.layer(op=name, inputs=inputs, outputs=[f"{name}_{id(on)}"], attrs=attrs)[0]

    for value in body.inputs:
        value.name += "_carried"
    _, mask, positions, *_ = body.inputs
    logits, *cache = body.outputs
    token = op("ArgMax", op("Gather", logits, [-1], axis=1), axis=2, keepdims=0)
    running = op("Cast", op("ReduceMax", op("Abs", op("Sub", token, np.array(end))), keepdims=0), to=9)
    positions = op("Add", op("Gather", positions, [-1], axis=1), np.array(1))
    results = [token, op("Pad", mask, [0, 0, 0, 1], np.array(1)), positions, op("Identity", token)]
    *carried, record = (it.to_variable(np.int64, [None, None]) for it in results)
    body.inputs = [gs.Variable("step", np.int64, []), gs.Variable("running", np.bool_, []), *body.inputs]
    body.outputs = [running.to_variable(np.bool_, []), *carried, *cache, record]
    state = list(graph.inputs)
    graph.inputs.append(gs.Variable("steps", np.int64, []))
    inputs = [graph.inputs[-1], np.array(True), *state]
    *_, tokens = graph.layer(op="Loop", inputs=inputs, outputs=["loop"] * (len(state) + 1), attrs={"body": body})
    graph.outputs = [op("Transpose", op("Squeeze", tokens, [2], on=graph), on=graph, perm=[1, 0])]
    graph.outputs[0].to_variable(np.int64, ["batch", "steps"]).name = "tokens"
    onnx.save(gs.export_onnx(graph.cleanup().toposort()), target)
