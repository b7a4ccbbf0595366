from tensorcell_sdk import arrays as xp, graph_pass, op, op_with_outputs

MEAN = [0.485, 0.456, 0.406]
DEVIATION = [0.229, 0.224, 0.225]


@graph_pass(changes_results=True, opset=13)
def preprocess(graph, k: int = 5):
    """Makes an ImageNet classifier take uint8 NHWC images, and return the k likeliest classes of each"""
    if graph.is_main:
        old = graph.inputs[0]
        n, c, h, w = old.shape
        image = op("Cast", graph.replace_input(old, xp.uint8, [n, h, w, c]), to=xp.float32)
        old.replace_with(((image / 255 - MEAN) / DEVIATION).transpose([0, 3, 1, 2]))
        scores, classes = op_with_outputs(2, "TopK", op("Softmax", graph.outputs[0]), [k])
        graph.outputs = {"scores": scores, "classes": classes}
