"""The main job through the installed package, in a folder that holds the test's files."""

from importlib import metadata, resources

import numpy as np

import tensorcell as tc
import tensorcell_sdk

assert tc.__version__ == metadata.version("tensorcell")
assert all(resources.files(tc).joinpath(name).is_file() for name in ["py.typed", "_native.pyi"])

model = tc.load("net.onnx").optimize(tc.load_plugin("fold-batch-norm.wasm"))
assert model.optimize(lambda graph: tensorcell_sdk.log(len(list(graph)))).report.passes[0].log == ["2"]
model.save("folded.onnx")
(y,) = tc.Session(model).run(None, dict(np.load("in.npz")))
np.savez("out.npz", y=y)

sampler = tc.Sampler(tc.Graph.load("edges.csv"), "neighbor", fanout=[2])
batch = sampler.sample(np.array([0]))
np.savez("batch.npz", node=batch.node)
