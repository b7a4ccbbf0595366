import numpy as np
import onnx
import onnx_graphsurgeon as gs


def merge_qkv(source, target):
    graph = gs.import_onnx(onnx.load(source))
    graph.fold_constants().cleanup()
    for x in graph.tensors().values():
        group = [it for it in x.outputs if it.op == "MatMul" and isinstance(it.inputs[1], gs.Constant)]
        if len(group) == 3 and all(len(it.outputs[0].outputs) == 1 and it.o().op == "Add" for it in group):
            sums = [it.o() for it in group]
            w = np.concatenate([it.inputs[1].values for it in group], -1)
            b = np.concatenate([next(v.values for v in it.inputs if isinstance(v, gs.Constant)) for it in sums], -1)
            (y,) = graph.layer(op="MatMul", inputs=[x, w], outputs=["qkv"])
            inputs = graph.layer(op="Add", inputs=[y, b], outputs=["qkv"])
            attrs = {"axis": -1, "split": [it.inputs[1].shape[1] for it in group]}
            if graph.opset >= 13:
                inputs = [*inputs, np.array(attrs.pop("split"))]
            graph.layer(op="Split", inputs=inputs, outputs=[it.outputs.pop() for it in sums], attrs=attrs)
    onnx.save(gs.export_onnx(graph.cleanup().toposort()), target)
