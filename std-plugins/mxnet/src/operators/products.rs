//! Matrix multiplications.

use tensorcell_sdk::{Result, Value};

use super::{Operator, operator};
use crate::build::{add, at_least_1d, cast, join, like, list, rank, size, sizes, swap};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

pub const OPERATORS: &[Operator] = &[
    operator("dot", Rank::Rule(dot_ranks), dot),
    operator("batch_dot", Rank::Rule(|call, ranks| batched_ranks(call, ranks, 3)), batched),
    operator("_linalg_gemm2 linalg_gemm2", Rank::Rule(|call, ranks| batched_ranks(call, ranks, 2)), |call| {
        if call.int("axis", -2)? != -2 {
            return Err(call.bad("axis"));
        }
        let product = batched(call)?;
        Ok(product * like(product, call.real("alpha", 1.0)?))
    }),
    operator("_contrib_div_sqrt_dim", Rank::First, |call| Ok(over_root_of_width(call.x()?, rank(call.x()?)? - 1))),
    operator("_contrib_interleaved_matmul_selfatt_qk", Rank::Fixed(3), |call| {
        let queries = projection(call, 0)?;
        let keys = projection(call, 1)?;
        Ok(add("MatMul", [over_root_of_width(queries, 2), keys.transpose(&[0, 2, 1])]))
    }),
    operator(
        "_contrib_interleaved_matmul_selfatt_valatt",
        Rank::Rule(|call, ranks| batched_ranks(call, ranks, 3)),
        |call| {
            let mixed = add("MatMul", [call.input(1)?, projection(call, 2)?]).transpose(&[1, 0, 2]);
            Ok(add("Reshape", [mixed, join(&[sizes(call.x()?, 0, 2), list(&[-1])])]))
        },
    ),
];

fn over_root_of_width(x: Value, axis: usize) -> Value {
    x / cast(size(x, axis), x.element_type()).sqrt()
}

/// The queries, keys or values among `[steps, batch, heads * 3 * width]`, as `[batch * heads, steps, width]`.
fn projection(call: &Call, which: i64) -> Result<Value> {
    let x = call.x()?;
    let heads = call.count("heads")?;
    let shape = join(&[list(&[0, -1, 3]), size(x, 2) / list(&[3 * heads])]);
    let parts = add("Reshape", [x, shape]);
    let part = tensorcell_sdk::op("Gather", [parts, like(shape, which as f64)]).with("axis", 2).add();
    Ok(part.transpose(&[1, 0, 2]))
}

fn dot_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let other = call.input(1)?;
    ranks.need(other, 1);
    let rank = ranks.of(other).unwrap_or(2);
    ranks.follow(call, rank as i64 - 2)
}

fn batched_ranks(call: &Call, ranks: &mut Ranks, least: i64) -> Result {
    ranks.need(call.x()?, least);
    ranks.note(call, Rank::Same)
}

fn batched(call: &Call) -> Result<Value> {
    let operand = |index, key| {
        let x = call.input(index)?;
        let rank = Some(rank(x)?).filter(|&rank| rank >= 2).ok_or("its inputs must be matrices")?;
        if call.flag(key, false)? { swap(x, rank - 2, rank - 1) } else { Ok(x) }
    };
    Ok(add("MatMul", [operand(0, "transpose_a")?, operand(1, "transpose_b")?]))
}

/// Sums over the last axis of the first operand and the first of the second. Transposed, it is the other end.
fn dot(call: &Call) -> Result<Value> {
    let mut a = call.x()?;
    let mut b = call.input(1)?;
    let left = rank(a)?;
    let right = rank(b)?;
    if call.flag("transpose_a", false)? {
        a = a.transpose(&Vec::from_iter((1..left as i64).chain([0])));
    }
    if call.flag("transpose_b", false)? {
        b = b.transpose(&Vec::from_iter([right as i64 - 1].into_iter().chain(0..right as i64 - 1)));
    }
    if right <= 2 {
        return Ok(at_least_1d(add("MatMul", [a, b])));
    }
    let shape = join(&[sizes(a, 0, left.saturating_sub(1)), sizes(b, 1, right)]);
    Ok(add("Reshape", [add("MatMul", [a, b.reshape(&[0, -1])]), shape]))
}
