"""A sampler feeds a reader, a graph pools each seed's neighbours as a ragged tensor, and the results leave through a
channel. They are compared with NumPy's."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import tensorcell as tc

NODES, EDGES = 5_000, 20_000

random = np.random.default_rng(0)
features = random.standard_normal((NODES, 16), dtype=np.float32)
graph = tc.Graph.from_edges(random.integers(NODES, size=EDGES), random.integers(NODES, size=EDGES), num_nodes=NODES)
sampler = tc.Sampler(graph, "neighbor", fanout=[5], node_features={"x": features})
batches = sampler.batches(np.arange(NODES), batch_size=512, shuffle=True, seed=0)

session = tc.Session(Path(__file__).with_suffix(".tcg"))
reader = tc.Reader.from_batches(batches, lambda batch: batch.node[batch.seeds], "x", "neighbors")
pooled = np.full_like(features, np.nan)
with ThreadPoolExecutor(1) as threads, tc.Channel("tuple(i64[?], f32[?,16])", capacity=2) as results:
    producer = threads.submit(session.run, None, {"batches": reader, "results": results})
    for seeds, means in results:
        pooled[seeds] = means
    [rounds] = producer.result()

sums, counts = np.zeros_like(features), np.zeros((NODES, 1))
for batch in batches:
    np.add.at(sums, batch.node[batch.col], features[batch.node[batch.row]])
    np.add.at(counts, batch.node[batch.col], 1)
np.testing.assert_allclose(pooled, sums / np.maximum(counts, 1), atol=1e-6)
print(f"{rounds} batches, {int(counts.sum())} neighbours: equal to NumPy's")
