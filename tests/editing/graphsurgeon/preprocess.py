import numpy as np
import onnx
import onnx_graphsurgeon as gs

MEAN = [0.485, 0.456, 0.406]
DEVIATION = [0.229, 0.224, 0.225]


def preprocess(source, target, k=5):
    graph = gs.import_onnx(onnx.load(source))

    def op(name, *inputs, **attrs):
        return graph.layer(op=name, inputs=inputs, outputs=[name], attrs=attrs)[0]

    old = graph.inputs[0]
    n, c, h, w = old.shape
    graph.inputs[0] = gs.Variable(old.name, np.uint8, [n, h, w, c])
    old.name += "_normalized"
    image = op("Div", op("Sub", op("Div", op("Cast", graph.inputs[0], to=1), [255.0]), MEAN), DEVIATION)
    graph.layer(op="Transpose", inputs=[image], outputs=[old], attrs={"perm": [0, 3, 1, 2]})
    outputs = [gs.Variable("scores", np.float32, [n, k]), gs.Variable("classes", np.int64, [n, k])]
    graph.outputs = graph.layer(op="TopK", inputs=[op("Softmax", graph.outputs[0]), np.array([k])], outputs=outputs)
    onnx.save(gs.export_onnx(graph.cleanup().toposort()), target)
