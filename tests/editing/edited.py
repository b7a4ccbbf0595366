"""Runs a pass that is a Python function, and judges what is saved with ONNX's checker and onnxruntime."""

import onnx

import tensorcell as tc
from oracle import onnxruntime_outputs
from tensorcell_sdk import graph_pass


def edit(model, function, **declared):
    """The checked ONNX model after `function` has run on the main graph, and the pass's report."""

    def on_main(graph):
        if graph.is_main or declared.get("visits_functions"):
            function(graph)

    edited = tc.load(model.SerializeToString()).optimize(graph_pass(name="edit", **declared)(on_main))
    return checked(edited), edited.report.passes[-1]


def change(model, function):
    return edit(model, function, changes_results=True)


def checked(model):
    saved = onnx.load_from_string(model.to_bytes())
    onnx.checker.check_model(saved, full_check=True)
    return saved


def run(model, **feeds):
    return onnxruntime_outputs(model, feeds)


def ports(values):
    """Each name with its element type and shape."""

    def size(dim):
        return dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None

    return [(it.name, it.type.tensor_type.elem_type, [*map(size, it.type.tensor_type.shape.dim)]) for it in values]
