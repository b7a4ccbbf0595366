from tensorcell_sdk import graph_pass, op


@graph_pass(changes_results=True, opset=13)
def nms(graph, iou: float = 0.5, threshold: float = 0.25, limit: int = 100):
    """Makes a detector return a row for each detection that survives non-maximum suppression

    The detector returns boxes [image, box, 4], as centres and sizes, and scores [image, box, class].
    """
    if graph.is_main:
        boxes, scores = graph.outputs
        scores = scores.transpose([0, 2, 1])
        kept = op("NonMaxSuppression", boxes, scores, [limit], [iou], [threshold], center_point_box=1)
        graph.outputs = {
            "images": op("Gather", kept, 0, axis=1),
            "classes": op("Gather", kept, 1, axis=1),
            "boxes": op("GatherND", boxes, op("Gather", kept, [0, 2], axis=1)),
            "scores": op("GatherND", scores, kept),
        }
