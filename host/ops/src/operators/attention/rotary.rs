//! `RotaryEmbedding`: rotates pairs of each head's elements by angles that depend on the row's position.

use tensorcell_ir::{DType, Dim, Facts};

use super::heads::Order;
use crate::framework::broadcast::{broadcast_strides, check_broadcasts_to};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::kernels::simd::vectorized;
use crate::{Call, Inputs, Kernel, Operator, Output, Result, Threads, cost};

const POSITIONS: usize = 3;

pub(super) fn operator() -> Operator {
    let kernel = |call: &Call<'_>| {
        call.require(0, &[DType::F32])?;
        let heads = call.int("num_heads")?;
        let interleaved = call.flag("interleaved", false)?;
        Kernel::dense(move |inputs, outputs, threads| rotate(inputs, heads, interleaved, &mut outputs[0], threads))
    };
    Operator::define(schemas::ROTARY_EMBEDDING, rule, kernel).with_cost(cost::linear)
}

mod schemas {
    pub const ROTARY_EMBEDDING: &str = "RotaryEmbedding 23;
        (X: T, cos_cache: T, sin_cache: T, position_ids?: i64) -> (Y: T);
        <interleaved = 0, num_heads?: int, rotary_embedding_dim = 0>;
        T: f16 f32 bf16";
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let x = call.dims(0)?;
    let cos = call.dims(1)?;
    let sin = call.dims(2)?;
    let [batch, _, rows, width] = Order::of_rank(x.len(), call.int("num_heads")?, "num_heads")?.dims(x)?;
    let turned = call.int("rotary_embedding_dim")?.filter(|&size| size != 0).map_or(width.clone(), Dim::Known);
    let is_possible =
        turned.known().is_none_or(|size| size >= 0 && size % 2 == 0 && width.known().is_none_or(|all| size <= all));
    ensure!(is_possible, "it cannot turn {turned} of {width} elements in pairs");
    let rank = if call.optional(POSITIONS).is_some() { 2 } else { 3 };
    let alike = cos.len() == rank && sin.len() == rank && !cos.iter().zip(sin).any(|(cos, sin)| cos.differs(sin));
    let fits = alike && !(&cos[rank - 1] * 2).differs(&turned);
    ensure!(fits, "its caches have shapes {cos:?} and {sin:?}, but need {rank} axes, the last half of {turned}");
    check_broadcasts_to(if rank == 2 { call.dims(POSITIONS)? } else { &cos[..2] }, &[batch, rows])?;
    call.common_dtype(0..3)?;
    one(call.input(0).ty.clone())
}

fn rotate(
    inputs: Inputs<'_>,
    heads: Option<i64>,
    interleaved: bool,
    out: &mut Output<'_>,
    threads: &dyn Threads,
) -> Result<()> {
    let x = inputs.get(0)?;
    let cache = inputs.get(1)?.shape;
    let positions = inputs.optional(POSITIONS);
    let order = Order::of_rank(x.shape.len(), heads, "num_heads")?;
    let layout = order.layout(x.shape);
    let half = cache[cache.len() - 1];
    let strides = broadcast_strides(positions.map_or(&cache[..2], |positions| positions.shape), 2);
    let positions = inputs.optional_values::<i64>(POSITIONS)?;
    let count = cache[0] as i64;
    if let Some(wrong) = positions.unwrap_or_default().iter().find(|position| !(-count..count).contains(position)) {
        return Err(invalid!("position {wrong} is out of range for caches of {count} positions"));
    }
    let x = x.values::<f32>()?;
    let cos = inputs.get(1)?.values::<f32>()?;
    let sin = inputs.get(2)?.values::<f32>()?;
    let width = layout.width;
    let together = if order == Order::HeadsFirst { 1 } else { layout.heads };
    threads.rows(out.values::<f32>()?, width, 3 * width, |first, out| {
        vectorized!(f32, {
            for (index, out) in (first..).zip(out.chunks_exact_mut(width)) {
                let at =
                    index / (layout.heads * layout.rows) * strides[0] + index / together % layout.rows * strides[1];
                let at = positions.map_or(at, |positions| positions[at].rem_euclid(count) as usize) * half;
                let x = &x[index * width..][..width];
                let cos = &cos[at..][..half];
                let sin = &sin[at..][..half];
                let (turned, rest) = out.split_at_mut(2 * half);
                rest.copy_from_slice(&x[2 * half..]);
                let turn = |i: usize, a: f32, b: f32| [cos[i] * a - sin[i] * b, sin[i] * a + cos[i] * b];
                if interleaved {
                    for (i, (out, &[a, b])) in turned.as_chunks_mut().0.iter_mut().zip(x.as_chunks().0).enumerate() {
                        *out = turn(i, a, b);
                    }
                } else {
                    let (low, high) = turned.split_at_mut(half);
                    let (a, b) = x.split_at(half);
                    for (i, ((low, high), (&a, &b))) in low.iter_mut().zip(high).zip(a.iter().zip(b)).enumerate() {
                        [*low, *high] = turn(i, a, b);
                    }
                }
            }
        });
        Ok(())
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        23 RotaryEmbedding: f32[1,1,1,2]{1,2}; f32[2,1]{1,0}; f32[2,1]{0,1}; i64[1,1]{1} -> f32[1,1,1,2]{-2,1}
        23 RotaryEmbedding: f32[1,1,1,2]{1,2}; f32[2,1]{1,0}; f32[2,1]{0,1}; i64[1,1]{2} -> error: position 2 is out
        23 RotaryEmbedding: f32[1,1,1,4]{1}; f32[1,1,1]{1}; f32[1,1,1]{1} -> error: half of 4
        "#,
    );
}
