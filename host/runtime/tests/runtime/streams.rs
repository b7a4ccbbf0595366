//! Readers and channels between threads, through the Rust interface.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use tensorcell_ir::{Tensor, text::parse_type};
use tensorcell_ops::{Channel, Reader, Value};
use tensorcell_runtime::Error;

use crate::open;

const PUMP: &str = "graph (r: reader(i64), c: channel(i64)) -> () {
    any = ai.tensorcell.ReaderHasNext(r)
    _ = Loop<body=graph (i: i64, go: bool) -> (more, i) {
        item = ai.tensorcell.ReaderRead(r)  n = ai.tensorcell.TupleGet<index=0>(item)
        _ = ai.tensorcell.ChannelSend(c, n)  more = ai.tensorcell.ReaderHasNext(r) }>(_, any)
    _ = ai.tensorcell.ChannelClose(c) }";

fn number(n: i64) -> Value {
    Tensor::scalar(n).into()
}

/// What a consumer gets from numbers that fail at `fault`, and how it ends.
fn pumped(fault: i64) -> (Vec<Value>, Result<(), String>) {
    let ty = parse_type("i64").unwrap();
    let session = open(PUMP).unwrap();
    let source = (0..100).map(move |n| if n == fault { Err("no more disk") } else { Ok(vec![number(n)]) });
    let reader = Reader::new([ty.clone()], source);
    let channel = Channel::new(ty, 2).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| session.run_with([("r", reader.into()), ("c", channel.clone().into())], Default::default()));
        let mut items = Vec::new();
        loop {
            match channel.receive() {
                Ok(Some(item)) => items.push(item),
                end => return (items, end.map(drop).map_err(|error| error.to_string())),
            }
        }
    })
}

#[test]
fn a_consumer_gets_every_item_and_then_the_end_or_the_failure() {
    assert_eq!(pumped(-1), (Vec::from_iter((0..100).map(number)), Ok(())));
    let (items, end) = pumped(7);
    assert_eq!(items, Vec::from_iter((0..7).map(number)));
    assert!(end.unwrap_err().contains("no more disk"));
}

#[test]
fn a_run_that_is_stopped_while_it_waits_takes_nothing() {
    let session = open("graph (c: channel(i64)) -> (y) { y = ai.tensorcell.ChannelReceive(c) }").unwrap();
    let channel = Channel::new(parse_type("i64").unwrap(), 1).unwrap();
    let waits = AtomicBool::new(false);
    let stop = AtomicBool::new(false);
    let inputs = || [("c", channel.clone().into())];
    std::thread::scope(|scope| {
        let should_stop = || waits.swap(true, SeqCst) && stop.load(SeqCst);
        let run = || session.run_with(inputs(), Default::default());
        let run = scope.spawn(move || tensorcell_base::cancel::when(should_stop, run));
        while !waits.load(SeqCst) {
            std::thread::yield_now();
        }
        stop.store(true, SeqCst);
        assert_eq!(run.join().unwrap(), Err(Error::Stopped));
    });
    channel.send(&number(5)).unwrap();
    assert_eq!(session.run_with(inputs(), Default::default()), Ok(vec![number(5)]));
}
