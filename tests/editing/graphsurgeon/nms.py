import numpy as np
import onnx
import onnx_graphsurgeon as gs


def nms(source, target, iou=0.5, threshold=0.25, limit=100):
    graph = gs.import_onnx(onnx.load(source))

    def op(name, *inputs, **attrs):
        return graph.layer(op=name, inputs=inputs, outputs=[name], attrs=attrs)[0]

    boxes, scores = graph.outputs
    boxes.name += "_all"
    scores.name += "_all"
    scores = op("Transpose", scores, perm=[0, 2, 1])
    kept = op("NonMaxSuppression", boxes, scores, np.array([limit]), [iou], [threshold], center_point_box=1)
    outputs = {
        "images": op("Gather", kept, np.array(0), axis=1).to_variable(np.int64, ["kept"]),
        "classes": op("Gather", kept, np.array(1), axis=1).to_variable(np.int64, ["kept"]),
        "boxes": op("GatherND", boxes, op("Gather", kept, [0, 2], axis=1)).to_variable(np.float32, ["kept", 4]),
        "scores": op("GatherND", scores, kept).to_variable(np.float32, ["kept"]),
    }
    for name, value in outputs.items():
        value.name = name
    graph.outputs = list(outputs.values())
    onnx.save(gs.export_onnx(graph.cleanup().toposort()), target)
