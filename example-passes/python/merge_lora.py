from tensorcell_sdk import graph_pass, load_arrays


@graph_pass(changes_results=True)
def merge_lora(graph, file: str, alpha: float):
    """Adds a LoRA adapter, as PEFT saves it, to the weights of the matmuls that are named after its layers"""
    if graph.is_main:
        graph.fold(graph)
        nodes = {node.name.strip("/").replace("/", "."): node for node in graph}
        adapter = load_arrays(file)
        for key, a in adapter.items():
            if "lora_A" in key:
                b = adapter[key.replace("lora_A", "lora_B")]
                weight = nodes[key.removeprefix("base_model.model.").replace("lora_A.weight", "MatMul")].inputs[1]
                weight.replace_with(weight.array() + alpha / len(a) * (a.T @ b.T))
