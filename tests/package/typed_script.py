"""Never run: mypy checks that what the docs show passes a strict check, and that mistakes do not."""

import numpy as np

import tensorcell as tc


def as_in_the_docs() -> None:
    plugin = tc.load_plugin("fuse.wasm", limits=tc.Limits(fuel=1e9, memory=256 << 20, timeout=2))
    model = tc.load("net-symbol.json", "net-0007.params").optimize(plugin["my-pass"], options={"p": np.float32(3)})
    print(model.report.passes[0].check)
    tc.Session(model, None, ["CPUExecutionProvider"], threads=2).run(None, {"x": np.zeros(3)})

    graph = tc.Graph.from_edges([0], [1])
    tc.Sampler(graph, fanout={"writes": [10, 5]}, edge_types=["writes"])
    for batch in tc.Sampler(graph, fanout=np.array([10, 5]), replace=True).batches([0], shuffle=True):
        print(batch.node_features["x"])

    tc.backend.prepare(tc.Model(tc.ops.log(tc.var("a") + 1)))


def mistakes() -> None:
    tc.Sesion("model.onnx")  # type: ignore[attr-defined]
    tc.Session(3)  # type: ignore[arg-type]
    tc.ops.softmax(np.zeros(3), dim=0)  # type: ignore[call-arg]
