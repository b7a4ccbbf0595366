"""Readers and channels: order, ends, failures and cancelling."""

import runpy
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from samples import from_text
from test_processes import ctrl_c_after, posix

import tensorcell as tc

PRODUCER = """graph (r: reader(f32[?]), c: channel(f32[?])) -> (rounds: i64[?]) {
    any = tc.ReaderHasNext(r)
    rounds = Loop<body=graph (i: i64, go: bool) -> (more, i) {
        item = tc.ReaderRead(r)  x = tc.TupleGet<index=0>(item)  _ = tc.ChannelSend(c, x)  more = tc.ReaderHasNext(r)
    }>(_, any)
    _ = tc.ChannelClose(c) }"""
CONSUMER = """graph (c: channel(f32[?])) -> (sums: f32[?]) {
    first, ok = tc.ChannelReceive(c)
    _, sums = Loop<body=graph (i: i64, go: bool, x: f32[?]) -> (more, next, sum) {
        sum = ReduceSum<keepdims=0>(x)  next, more = tc.ChannelReceive(c) }>(_, ok, first) }"""
RECEIVE = "graph (c: channel(i64)) -> (y: i64, ok: bool) { y, ok = tc.ChannelReceive(c) }"
SEND = "graph (c: channel(i64), x: i64) -> () { _ = tc.ChannelSend(c, x) }"


def session(text):
    return tc.Session(from_text(text), threads=1)


@pytest.fixture
def threads():
    with ThreadPoolExecutor(6) as pool:
        yield pool


def reusing(count):
    """It writes each item over the one before."""
    buffer = np.zeros(5, np.float32)
    for number in range(count):
        buffer[:] = number
        yield buffer[: 1 + number % 5]


def sums(count):
    return [number * (1 + number % 5) for number in range(count)]


def test_the_example(capsys):
    path = Path(__file__).parents[2] / "examples" / "neighbor_pooling.py"
    runpy.run_path(str(path))
    assert capsys.readouterr().out.startswith("10 batches")
    model = tc.load(path.with_suffix(".tcg")).optimize(check=True)
    onnx.checker.check_model(model.to_bytes())


@pytest.mark.parametrize("count", [0, 1, 500])
def test_sessions_as_producer_and_consumer(threads, count):
    channel = tc.Channel("f32[?]", 2)
    consumer = threads.submit(session(CONSUMER).run, None, {"c": channel})
    [rounds] = session(PRODUCER).run(None, {"r": tc.Reader(reusing(count)), "c": channel})
    assert (len(rounds), consumer.result()[0].tolist()) == (count, sums(count))


def test_many_threads_share_a_reader_and_a_channel(threads):
    forward = session("""graph (r: reader(i64), c: channel(i64)) -> () {
        first, ok = tc.ReaderRead(r)
        _ = Loop<body=graph (i: i64, go: bool, item: tuple(i64)) -> (more, next) {
            x = tc.TupleGet<index=0>(item)  _ = tc.ChannelSend(c, x)
            next, more = tc.ReaderRead(r) }>(_, ok, first) }""")
    reader = tc.Reader(number for number in range(2000))
    with tc.Channel("i64", 3) as channel:
        consumers = [threads.submit(list, channel) for _ in range(3)]
        for producer in [threads.submit(forward.run, None, {"r": reader, "c": channel}) for _ in range(3)]:
            producer.result()
    assert sorted(number for each in consumers for number in each.result()) == list(range(2000))


def test_a_reader_goes_on_from_run_to_run():
    reads = session(
        """graph (r: reader(i64, f32[2])) -> (y, ok: bool, more: bool) {
            y, ok = tc.ReaderRead(r)  more = tc.ReaderHasNext(r) }"""
    )
    reader = tc.Reader([(number, [number, 0.5]) for number in range(3)])
    (number, row), ok, more = reads.run(None, {"r": reader})[0], *reads.run(None, {"r": reader})[1:]
    assert (number, row.tolist(), ok, more, [item[0] for item in reader]) == (0, [0, 0.5], True, True, [2])
    assert reads.run(None, {"r": reader}) == [None, False, False]
    with pytest.raises(tc.Error, match=r"item 0 of the reader must be tuple\(i64, f32\[2\]\), but is .*f32\[3\]"):
        reads.run(None, {"r": tc.Reader([(0, [1, 2, 3])])})
    with pytest.raises(tc.Error, match=r"a tensorcell\.Reader, but is list"):
        reads.run(None, {"r": [(0, [1, 2])]})


def test_an_exception_of_the_iterator_reaches_the_caller_and_wakes_the_consumer(threads):
    fault = OSError("no more disk")

    def items():
        yield from reusing(7)
        raise fault

    channel, received = tc.Channel("f32[?]", 2), []
    consumer = threads.submit(received.extend, channel)
    with pytest.raises(OSError, match="no more disk") as caught:
        session(PRODUCER).run(None, {"r": tc.Reader(items()), "c": channel})
    with pytest.raises(tc.Error, match=r"closed by a failure.*no more disk"):
        consumer.result()
    assert (caught.value is fault, [item.sum() for item in received]) == (True, sums(7))


@pytest.mark.parametrize("feeds", [{"x": "text"}, {"x": np.zeros(2)}, {}])
def test_a_refused_run_wakes_the_consumer(feeds):
    channel = tc.Channel("i64")
    with pytest.raises(tc.Error):
        session(SEND).run(None, feeds | {"c": channel})
    with pytest.raises(tc.Error, match="closed by a failure"):
        channel.receive()


def test_channels_carry_channels_and_a_failure_closes_the_current_one(threads):
    server = session("""graph (requests: channel(tuple(i64, channel(f32))), table: f32[2]) -> () {
        request = tc.ChannelReceive(requests)  at = tc.TupleGet<index=0>(request)  reply = tc.TupleGet<index=1>(request)
        x = Gather(table, at)  _ = tc.ChannelSend(reply, x) }""")
    requests, reply = tc.Channel("tuple(i64, channel(f32))"), tc.Channel("f32")
    feeds = {"requests": requests, "table": np.float32([3, 4])}
    threads.submit(server.run, None, feeds)
    requests.send((1, reply))
    assert reply.receive() == 4
    threads.submit(server.run, None, feeds)
    requests.send((2, reply))
    with pytest.raises(tc.Error, match="index 2 is out of range"):
        reply.receive()


def test_each_run_makes_a_channel_of_its_own():
    makes = session("""graph (x: f32[2]) -> (c) { k = f32[2]{1, 2}  c = tc.ChannelMake<type=type f32[2], capacity=2>()
        _ = tc.ChannelSend(c, x)  _ = tc.ChannelSend(c, k)  _ = tc.ChannelClose(c) }""")
    for _ in range(2):
        x = np.float32([5, 6])
        [channel] = makes.run(None, {"x": x})
        x[:] = 0
        items = list(channel)
        assert ([item.tolist() for item in items], channel.closed, channel.capacity) == ([[5, 6], [1, 2]], True, 2)
        items[1][:] = 0


def test_closing_wakes_everybody(threads):
    empty, full = tc.Channel("i64"), tc.Channel("i64")
    full.send(1)
    run, python = threads.submit(session(RECEIVE).run, None, {"c": empty}), threads.submit(empty.receive)
    senders = [threads.submit(session(SEND).run, None, {"c": full, "x": 2}), threads.submit(full.send, 3)]
    time.sleep(0.05)
    empty.close()
    full.close()
    assert (run.result(), type(python.exception()), list(full)) == ([None, False], tc.ChannelClosed, [1])
    assert all("the channel is closed" in str(each.exception()) for each in senders)


def test_a_cancelled_wait_takes_and_adds_nothing(threads):
    empty, full, cancel, receives = tc.Channel("i64"), tc.Channel("i64"), tc.Cancel(), session(RECEIVE)
    full.send(1)
    waits = [
        threads.submit(receives.run, None, {"c": empty}, cancel=cancel),
        threads.submit(session(SEND).run, None, {"c": full, "x": 2}, cancel=cancel),
        threads.submit(empty.receive, cancel=cancel),
        threads.submit(full.send, 3, cancel=cancel),
    ]
    time.sleep(0.05)
    cancel.cancel()
    assert [type(each.exception()) for each in waits] == [tc.Cancelled] * 4
    empty.send(9)
    with pytest.raises(tc.Cancelled):
        receives.run(None, {"c": empty}, cancel=cancel)
    assert (receives.run(None, {"c": empty}), full.receive(), full.queued) == ([9, True], 1, 0)


def test_cancelling_a_run_does_not_reach_the_runs_of_its_readers_iterator():
    cancel = tc.Cancel()
    negate = session("graph (x: i64) -> (y) { y = Neg(x) }")

    def items():
        cancel.cancel()
        yield from (negate.run(None, {"x": x})[0] for x in (1, 2))

    reader = tc.Reader(items())
    reads = session("graph (r: reader(i64)) -> (y) { item = tc.ReaderRead(r)  y = tc.TupleGet<index=0>(item) }")
    with pytest.raises(tc.Cancelled):
        reads.run(None, {"r": reader}, cancel=cancel)
    assert reads.run(None, {"r": reader}) == [-2]


@posix
@pytest.mark.parametrize("in_graph", [False, True])
def test_ctrl_c_ends_a_wait(in_graph):
    channel, receives = tc.Channel("i64"), session(RECEIVE)
    with pytest.raises(KeyboardInterrupt), ctrl_c_after(0.1):
        receives.run(None, {"c": channel}) if in_graph else channel.receive()
    assert not channel.closed


def test_a_channel_is_typed_and_bounded():
    channel = tc.Channel("f32[?]")
    with pytest.raises(tc.Error, match=r"a channel of f32\[\?\] cannot carry f64\[1\]"):
        channel.send(np.zeros(1))
    with pytest.raises(TimeoutError):
        channel.receive(timeout=0)
    channel.send([1, 2])
    with pytest.raises(tc.TimedOut):
        channel.send([3], timeout=0.02)
    stricter = session("graph (c: channel(f32[3])) -> (y) { y = tc.ChannelReceive(c) }")
    with pytest.raises(tc.Error, match=r"expects f32\[3\], but the channel holds f32\[2\]"):
        stricter.run(None, {"c": channel})
    assert channel.receive().tolist() == [1, 2]


@pytest.mark.parametrize("direction", ["in", "out"])
@pytest.mark.parametrize("disjoint", [False, True])
def test_a_batch_lists_the_neighbours_of_each_seed(direction, disjoint):
    src, dst = np.random.default_rng(0).integers(30, size=(2, 60))
    sampler = tc.Sampler(tc.Graph.from_edges(src, dst, 31), fanout=[-1, 2], direction=direction, disjoint=disjoint)
    seeds, (own, other) = [4, 30, 9, 4, 0], (dst, src) if direction == "in" else (src, dst)
    batch = sampler.sample(seeds)
    assert [sorted(batch.node[ids]) for ids in batch.neighbors()] == [sorted(other[own == seed]) for seed in seeds]


def test_a_pipeline_from_variables():
    ops, reader, out = tc.ops, tc.var("r", "reader(ragged(f32[?,?]))"), tc.var("c", "channel(f32[?])")

    def body(_, __, channel):
        x = ops.tuple_get(ops.reader_read(reader)[0], 0)
        channel = ops.channel_send(channel, ops.ragged_pool(x * 2, "max"))
        return ops.reader_has_next(reader), channel

    model = tc.Model(ops.channel_close(ops.loop(None, ops.reader_has_next(reader), [out], body=body)))
    items, channel = [tc.Ragged(np.float32([1, 2, at]), [0, 1, 3]) for at in (0, 5)], ops.channel_make("f32[?]", 2)
    assert tc.Session(model.to_bytes()).run(None, {"r": tc.Reader(items), "c": channel}) == [channel]
    assert [ops.channel_receive(channel)[0].tolist(), *(item.tolist() for item in channel)] == [[2, 4], [2, 10]]
