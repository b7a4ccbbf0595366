"""`tc.ops` on the values that are not dense tensors, eagerly and in graphs."""

import threading

import numpy as np
import pytest

import tensorcell as tc
from tensorcell import ops

TABLE = np.arange(10, dtype=np.float32).reshape(5, 2)
IDS, OFFSETS = np.int64([4, 0, 4, 1]), np.int64([0, 3, 3, 4])
PARTS = np.split(TABLE[IDS], OFFSETS[1:-1])


def eagerly(function, **feeds):
    return function(**feeds)


def in_a_graph(function, **feeds):
    types = {name: getattr(it, "type", None) or tc.Type.tensor(it.dtype, it.shape) for name, it in feeds.items()}
    model = tc.Model(function(**{name: tc.var(name, ty) for name, ty in types.items()}))
    return tc.Session(model.to_bytes()).run(None, feeds)


@pytest.fixture(params=[eagerly, in_a_graph])
def run(request):
    return request.param


def test_ragged(run):
    def function(ids):
        rows = ops.mul(ops.gather(TABLE, ids), 2)
        padded, lengths = ops.ragged_to_padded(rows, -1)
        return ops.ragged_pool(rows), padded, *ops.ragged_to_offsets(ops.ragged_from_padded(padded, [lengths]))

    sums, padded, values, offsets = run(function, ids=tc.Ragged(IDS, OFFSETS))
    np.testing.assert_array_equal(sums, [2 * part.sum(0) for part in PARTS])
    np.testing.assert_array_equal(padded[2], [2 * TABLE[1], [-1, -1], [-1, -1]])
    np.testing.assert_array_equal(values, 2 * TABLE[IDS])
    np.testing.assert_array_equal(offsets, OFFSETS)


def test_selected_rows_and_tuples(run):
    def function(table):
        rows = ops.selected_rows_make(IDS, ops.gather(table, IDS), 5)
        pair = ops.tuple_make([rows, table])
        return ops.add(ops.tuple_get(pair, 0), ops.tuple_get(pair, 1)), ops.selected_rows_merge(rows)

    total, merged = run(function, table=TABLE)
    np.testing.assert_array_equal(total, TABLE * (1 + np.bincount(IDS))[:, None])
    assert sorted(merged.indices) == [0, 1, 4]


def test_a_reader_feeds_a_channel(run):
    def function(reader, channel):
        def body(_, going):
            ops.channel_send(channel, ops.tuple_get(ops.reader_read(reader)[0], 0) * 2)
            return ops.reader_has_next(reader), 0

        if isinstance(reader, tc.Var):
            rounds = ops.loop(None, ops.reader_has_next(reader), body=body)
        else:
            rounds = [body(0, True) for _ in TABLE]
        return rounds, ops.channel_close(ops.channel_send(channel, [7, 7]))

    channel = tc.Channel("f32[2]", 8)
    run(function, reader=tc.Reader(((row,) for row in TABLE), ["f32[2]"]), channel=channel)
    np.testing.assert_array_equal(list(channel), [*(2 * TABLE), [7, 7]])


def test_an_eager_call_waits_for_a_channel():
    channel = ops.channel_make("i64[]")
    threading.Timer(0.05, channel.send, [np.int64(3)]).start()
    assert ops.channel_receive(channel) == (3, True)


def test_a_mismatch_names_both_types():
    with pytest.raises(tc.Error, match=r"MatMul\(selected_rows\(f32\[5,2\]\), f32\[2,5\]\): "):
        tc.var("rows", "selected_rows(f32[5,2])") @ TABLE.T
