//! Arrays that take too much memory or work, and handles that are not valid.

use tensorcell_sdk::arrays::{apply, call, list_sample};
use tensorcell_sdk::{Array, ElementType, Graph, Result, log};

use crate::{Fault, say, wit};

pub const FAULTS: &[Fault] = &[
    ("keep-arrays", |_| hoard(|| zeros(1 << 18))),
    ("keep-tiny-arrays", |_| hoard(|| Ok(Array::new::<u8>(&[], &[0])?))),
    ("keep-numbers", |_| repeat(|| Ok(wit::arrays::from_integer(0)))),
    ("keep-views", |_| {
        let x = zeros(1)?;
        hoard(|| Ok(x.reshape(&[1; 64])?))
    }),
    // Each result is deferred, and so needs its operand after the plugin has dropped that.
    ("keep-through-results", |_| hoard(|| Ok((zeros(1 << 18)? + 1)?))),
    ("one-array-many-constants", |graph| {
        let x = zeros(1 << 18)?;
        repeat(|| Ok(graph.add_array(&x)))
    }),
    ("release-in-turn", release_in_turn),
    ("sum-a-vast-broadcast", |_| say(ones(&[1 << 20, 1 << 12])?.reduce_all("sum")?)),
    ("read-a-vast-broadcast", |_| say(ones(&[1 << 24, 1 << 24])?.read_bytes(0..4))),
    ("keep-a-vast-broadcast", |graph| say(graph.add_array(&ones(&[1 << 24, 1 << 24])?))),
    ("vast-matmul", |_| say(ones(&[2048, 2048])?.binary("matmul", ones(&[2048, 2048])?)?.read_bytes(0..1))),
    ("vast-outer-product", |_| say(ones(&[1 << 18, 1])?.binary("matmul", ones(&[1, 1 << 18])?)?.read_bytes(0..1))),
    ("vast-sort", |_| say(ones(&[1 << 32])?.unary("argsort")?)),
    ("vast-range", |_| say(call("arange", &[], &[0, 1 << 40, 1])?.unary("unique")?)),
    ("vast-repeat", |_| say(zeros(2)?.binary("repeat", 1i64 << 40)?.read_bytes(0..1))),
    ("vast-counts", |_| say(Array::new::<i64>(&[1], &[1 << 40])?.unary("bincount")?)),
    ("vast-draw", |_| say(list_sample(&Array::new::<i64>(&[1], &[1])?, 1i64 << 40, None, true)?)),
    ("vast-operator", |_| say(apply("Expand", &[&1.0, &Array::new::<i64>(&[1], &[1 << 40])?])?)),
    ("sort-forever", |_| {
        let x = call("random", &[], &[1 << 12])?;
        repeat(|| Ok(x.unary("argsort")?))
    }),
    ("multiply-forever", |_| {
        let x = ones(&[64, 64])?;
        repeat(|| Ok(x.binary("matmul", &x)?))
    }),
    ("fail-forever", |_| repeat(|| Ok(apply("Softmax<axis=7>", &[&1.0]).is_ok()))),
    ("deep-chain", |_| chain(|x| x + 1)),
    // As a tree, the result doubles at each step.
    ("doubling-chain", |_| chain(|x| x + x)),
    ("chain-of-gathers", |_| chain(|x| x.take(x, 0))),
    ("empty-but-vast", empty_but_vast),
    ("vast-sum-of-nothing", |_| say(ones(&[1 << 46, 0])?.reduce("sum", &[1], false)?.read_bytes(0..1))),
    ("array-shape-overflows", |_| say(Array::new::<f32>(&[0, 1 << 40, 1 << 40], &[])?)),
    ("array-with-many-axes", |_| say(zeros(1)?.reshape(&[1; 65])?)),
    ("released-array", |_| {
        let handle = wit::arrays::from_integer(1);
        wit::arrays::release(handle);
        wit::arrays::release(handle);
        say(wit::arrays::describe(handle))
    }),
    ("number-used-twice", |_| {
        let number = wit::arrays::from_integer(1);
        repeat(|| Ok(wit::arrays::call("negative", &[number], &[])))
    }),
    ("overwritten-array", |_| {
        let x = zeros(4)?;
        call("set_item", &[&x, &1], &[1, 0])?;
        say(x.shape())
    }),
    ("made-up-array", |_| say(wit::edit::add_array(0, u64::MAX))),
    ("missing-array", |_| say(call("add", &[&None::<i64>, &1], &[])?)),
];

/// A vector of bytes that is in memory.
fn zeros(len: usize) -> Result<Array> {
    Ok(Array::new::<u8>(&[len as u64], &vec![0; len])?)
}

/// An array of floats that takes no memory until it is needed.
fn ones(shape: &[i64]) -> Result<Array> {
    Ok(call("broadcast_to", &[&Array::new::<f32>(&[], &[1.0])?], shape)?)
}

fn repeat<T>(mut step: impl FnMut() -> Result<T>) -> Result {
    loop {
        step()?;
    }
}

fn hoard(mut make: impl FnMut() -> Result<Array>) -> Result {
    repeat(|| make().map(std::mem::forget))
}

/// Uses many times the limit of 8 MiB in turn, and fails only to say that it could.
fn release_in_turn(_: Graph) -> Result {
    for _ in 0..32 {
        (zeros(1 << 20)? + 1)?.read_bytes(0..1);
    }
    Err("all memory came back".into())
}

fn chain(link: impl Fn(&Array) -> tensorcell_sdk::arrays::Result) -> Result {
    let mut last = zeros(5000)?;
    loop {
        last = link(&last)?;
    }
}

/// No elements, and other sizes that no loop may run over. It fails only to say that it got to its end.
fn empty_but_vast(_: Graph) -> Result {
    let none = Array::new::<i64>(&[0], &[])?;
    for shape in [[1 << 46, 0, 2], [0, 1 << 46, 2], [1 << 46, 2, 0], [1 << 23, 1 << 23, 0]] {
        let x = ones(&shape)?;
        let results = [
            &x + &x,
            x.reduce_all("any"),
            x.astype(ElementType::I64),
            x.take(&none, 1),
            x.unary("argsort"),
            x.unary("unique"),
            x.binary("concat", &x),
            x.binary("matmul", ones(&[shape[2], 0])?),
            call("concat", &[&x, &x], &[-1]),
            call("repeat", &[&x, &1], &[2]),
            call("cumulative_sum", &[&x], &[1]),
            call("permute_dims", &[&x], &[2, 0, 1]),
            call("set_item", &[&x.reshape(&shape)?, &1], &[4]),
            apply("Softmax<axis=1>", &[&x]),
        ];
        results.into_iter().flatten().for_each(|result| log!("{:?}", result.read_bytes(0..1)));
    }
    Err("no function ran over the sizes".into())
}
