from math import pi, sqrt

import numpy as np
import onnx
import onnx_graphsurgeon as gs


def lower_for_npu(source, target):
    graph = gs.import_onnx(onnx.load(source))

    def op(name, *inputs, **attrs):
        inputs = [np.array(it, np.float32) if isinstance(it, float) else it for it in inputs]
        return graph.layer(op=name, inputs=inputs, outputs=[name], attrs=attrs)[0]

    def mean(x, axes):
        return op("ReduceMean", x, np.array(axes)) if graph.opset >= 18 else op("ReduceMean", x, axes=axes)

    for node in [it for it in graph.nodes if it.op in ("HardSwish", "Gelu", "LayerNormalization")]:
        x = node.inputs[0]
        if node.op == "HardSwish":
            y = op("Mul", x, op("Clip", op("Add", op("Div", x, 6.0), 0.5), 0.0, 1.0))
        elif node.op == "Gelu":
            if node.attrs.get("approximate") == "tanh":
                step = op("Tanh", op("Mul", sqrt(2 / pi), op("Add", x, op("Mul", 0.044715, op("Pow", x, 3.0)))))
            else:
                step = op("Erf", op("Div", x, sqrt(2)))
            y = op("Mul", op("Mul", 0.5, x), op("Add", 1.0, step))
        else:
            axis = node.attrs.get("axis", -1)
            axes = list(range(axis, 0 if axis < 0 else len(x.shape)))
            x = op("Sub", x, mean(x, axes))
            variance = op("Add", mean(op("Mul", x, x), axes), node.attrs.get("epsilon", 1e-5))
            y = op("Mul", op("Div", x, op("Sqrt", variance)), node.inputs[1])
            y = op("Add", y, node.inputs[2]) if len(node.inputs) > 2 else y
        y.inputs[0].outputs = [node.outputs.pop()]
    onnx.save(gs.export_onnx(graph.cleanup().toposort()), target)
