import numpy as np
import onnx
import onnx_graphsurgeon as gs


def prune(source, target, sparsity=0.5):
    graph = gs.import_onnx(onnx.load(source))
    for weight in graph.tensors().values():
        if isinstance(weight, gs.Constant) and weight.dtype == np.float32 and len(weight.shape) == 2:
            w = weight.values
            weight.values = np.where(np.abs(w) < np.quantile(np.abs(w), sparsity), 0, w)
    onnx.save(gs.export_onnx(graph.cleanup().toposort()), target)
