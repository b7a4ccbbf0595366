//! `ai.tensorcell.Attention`, which computes exactly the decomposed formula that it replaces.
//!
//! Queries, keys, values and the result have the axes batch, rows, heads and width. The inputs that `heads_first`
//! lists have heads before rows, as a key-value cache does. With `zero_nans`, NaN weights count as zero.
//!
//! The scores are `Where(keep, scale · q·kᵀ, 0) + mask`, in which `mask` and the boolean `keep` are optional.

use tensorcell_ir::{AttributeValue, DType, Dim, Fact, Facts};

use super::heads::{Heads, Order, check_groups};
use super::kernel::{Attention, Undefined};
use super::mask::{Mask, PerScore};
use crate::framework::broadcast::broadcast_dims;
use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::framework::threads::SharedSlice;
use crate::{Call, Kernel, Operator, Result, Traits, cost};

const MASK: usize = 3;
const KEEP: usize = 4;

pub(super) fn operator() -> Operator {
    Operator::define(schemas::ATTENTION, rule, kernel).with(Traits::ATTENTION).with_cost(operations)
}

/// Each score takes a query's width to compute, and a value's width to apply.
fn operations(sizes: &cost::Sizes<'_>) -> f64 {
    let [batch, queries, heads, width] = *sizes.result else { return 0. };
    let listed = sizes.attributes.get("heads_first");
    let keys = sizes.axis(1, if matches!(listed, Some(AttributeValue::Ints(it)) if it.contains(&1)) { 2 } else { 1 });
    cost::size(&[batch, queries, heads]) * keys * (sizes.axis(0, -1) + width as f64)
}

mod schemas {
    pub const ATTENTION: &str = "ai.tensorcell.Attention 1; (q, k, v, mask?, keep?) -> (y);
        <grouped = 0, heads_first?: ints, scale = 1.0, zero_nans = 0>";
}

fn orders(call: &Call<'_>) -> Result<[Order; 3]> {
    let listed = call.ints("heads_first")?.unwrap_or_default();
    Ok([0, 1, 2].map(|input| if listed.contains(&input) { Order::HeadsFirst } else { Order::RowsFirst }))
}

/// Batch and head axes broadcast among all inputs. With `grouped`, adjacent heads of queries may also share one of keys
/// and values.
fn rule(call: &Call<'_>) -> Result<Facts> {
    let orders = orders(call)?;
    let [q, k, v] = [0, 1, 2].map(|input| orders[input].dims(call.dims(input)?));
    let mut shapes = [q?, k?, v?];
    if call.flag("grouped", false)? {
        for operand in 1..3 {
            check_groups(&shapes[0][1], &shapes[operand][1])?;
            shapes[operand][1] = shapes[0][1].clone();
        }
    }
    let [q @ [_, _, queries, depth], k @ [_, _, keys, k_depth], v @ [_, _, values, width]] = &shapes;
    ensure!(!depth.differs(k_depth) && !keys.differs(values), "shapes {shapes:?} do not fit each other");
    let mut outer = broadcast_dims(&broadcast_dims(&q[..2], &k[..2])?, &v[..2])?;
    ensure!(matches!(call.dtype(KEEP), DType::Bool | DType::Undefined), "its input {KEEP} must be boolean");
    for input in [MASK, KEEP].into_iter().filter(|&input| call.optional(input).is_some()) {
        let mask = call.dims(input)?;
        outer = broadcast_dims(&[&outer[0], &outer[1], queries, keys].map(Dim::clone), mask)?;
        let fits = outer.len() == 4 && !outer[2].differs(queries) && !outer[3].differs(keys);
        ensure!(fits, "its mask of shape {mask:?} does not broadcast to {queries} queries and {keys} keys");
    }
    one(Fact::tensor(call.common_dtype(0..=MASK)?, [&outer[0], queries, &outer[1], width].map(Dim::clone)))
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    call.require(0, &[DType::F32])?;
    let orders = orders(call)?;
    let scale = call.float("scale")?.unwrap_or(1.0);
    let undefined = if call.flag("zero_nans", false)? { Undefined::Zero } else { Undefined::Nan };
    let precision = call.slab.precision;
    Kernel::dense(move |inputs, outputs, threads| {
        let heads = |index: usize| -> Result<_> {
            let input = inputs.get(index)?;
            Ok(Heads { data: input.values()?, layout: orders[index].layout(input.shape) })
        };
        let mut mask = Mask::default();
        if let Some(bias) = inputs.optional(MASK) {
            mask.bias = PerScore::new(bias.values()?, bias.shape, 0.0);
        }
        if let Some(keep) = inputs.optional(KEEP) {
            mask.keep = PerScore::new(keep.bytes, keep.shape, 1);
        }
        let q = heads(0)?;
        let k = heads(1)?;
        let v = heads(2)?;
        let layout = Order::RowsFirst.layout(outputs[0].shape);
        let out = SharedSlice::new(outputs[0].values()?);
        Attention { q, k, v, mask, scale, softcap: 0.0, undefined, precision, layout, out, copy: None }.run(threads)
    })
}
