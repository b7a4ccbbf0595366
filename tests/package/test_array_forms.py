"""Each way into the package takes arrays in any layout, and ids of 32 bits, with the same result as from plain ones."""

import numpy as np
import pytest
from samples import LAYOUTS, log_exp_add, random_edges

import tensorcell as tc

SRC, DST = random_edges(20, 60)
IDS, TABLE = np.array([3, 1, 7]), np.arange(60, dtype=np.float32).reshape(20, 3) / 8
COLUMN, TIMES = np.arange(60) % 7 / 2, np.arange(60) % 9
LINK = ("a", "to", "b")


def queries(form):
    graph = tc.Graph.from_edges(SRC, DST)
    return (
        graph.has_edges_between(form(SRC), form(DST[::-1])),
        graph.in_degrees(form(IDS)),
        graph.out_degrees(form(IDS)),
    )


def columns_and_features(form):
    graph = tc.Graph.from_edges(SRC, DST, edge_data={"w": form(COLUMN)}, node_data={"t": form(TIMES[:20])})
    features = {"node_features": {"x": form(TABLE)}, "edge_features": {"e": form(COLUMN)}}
    batch = tc.Sampler(graph, fanout=[2, 2], weight="w", time="t", threads=1, **features).sample(IDS, seed=1)
    return batch.edge, batch.node_features["x"], batch.edge_features["e"]


def requests(form):
    sampler = tc.Sampler(tc.Graph.from_edges(SRC, DST, edge_data={"t": form(TIMES)}), fanout=[2], time="t", threads=1)
    one = sampler.sample(form(IDS), seed=1, exclude=form(np.arange(0, 60, 2)), seed_time=form(IDS + 2))
    return one.edge, [it.edge for it in sampler.batches(form(IDS), 2, seed=1, seed_time=form(IDS + 2))]


def typed_edges(form):
    return tc.Graph.from_typed_edges({LINK: form(np.stack([SRC, DST]))}).in_degrees()


def operators(form):
    rows = tc.ops.gather(form(TABLE), form(IDS))
    return rows, tc.ops.add(form(TABLE), form(TABLE)), tc.ops.concat([form(TABLE), form(rows)], axis=0)


def constants(form):
    return tc.Session(tc.Model(tc.ops.mul(tc.var("a"), form(TABLE)))).run(None, {"a": form(TABLE)})


def check_inputs(form):
    return tc.load(log_exp_add()).optimize(check={name: form(TABLE[:3, :2]) for name in "ab"}).to_bytes()


def values(form):
    ragged, rows = tc.Ragged.from_lengths(form(TABLE[:11]), form(IDS)), tc.SelectedRows(form(IDS), form(TABLE[:3]), 9)
    return ragged.tolist(), rows.indices, rows.values


def streams(form):
    channel = tc.Channel("f32[20,3]")
    channel.send(form(TABLE))
    return channel.receive(), list(tc.Reader([(form(TABLE),)], ["f32[20,3]"]))


@pytest.mark.parametrize("layout", ["strided", "reversed", "fortran", "big-endian", "read-only", "unaligned"])
@pytest.mark.parametrize(
    "entry", [queries, columns_and_features, requests, typed_edges, operators, constants, check_inputs, values, streams]
)
def test_any_layout_and_width(entry, layout):
    for width in np.int64, np.int32:

        def form(array, width=width):
            return LAYOUTS[layout](array.astype(width if array.dtype.kind == "i" else array.dtype))

        np.testing.assert_equal(entry(form), entry(np.ascontiguousarray))
