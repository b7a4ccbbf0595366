import onnx
import onnx_graphsurgeon as gs
from safetensors.numpy import load_file


def merge_lora(source, target, file, alpha):
    graph = gs.import_onnx(onnx.load(source))
    graph.fold_constants().cleanup()
    nodes = {node.name.strip("/").replace("/", "."): node for node in graph.nodes}
    adapter = load_file(file)
    for key, a in adapter.items():
        if "lora_A" in key:
            b = adapter[key.replace("lora_A", "lora_B")]
            weight = nodes[key.removeprefix("base_model.model.").replace("lora_A.weight", "MatMul")].inputs[1]
            weight.values = weight.values + alpha / len(a) * (a.T @ b.T)
    onnx.save(gs.export_onnx(graph.cleanup().toposort()), target)
