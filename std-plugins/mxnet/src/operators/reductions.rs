//! Sums, extremes and orders along axes.

use tensorcell_sdk::{ElementType, Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, at_least_1d, axis, cast, like, list, rank, reduce, size};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

pub const OPERATORS: &[Operator] = &[
    operator("sum sum_axis mean prod max max_axis min min_axis nansum nanprod norm", Rank::Rule(reduced), reduction),
    operator("argmax argmin", Rank::Rule(reduced), |call| {
        let x = call.x()?;
        let keep = call.flag("keepdims", false)?;
        let name = if call.name == "argmax" { "ArgMax" } else { "ArgMin" };
        let places = match call.maybe::<i64>("axis")? {
            Some(axis) => op(name, [x]).with("axis", axis).with("keepdims", i64::from(keep)).add(),
            None => add(name, [x.reshape(&[-1])]).reshape(&vec![1; if keep { rank(x)? } else { 1 }]),
        };
        Ok(cast(at_least_1d(places), x.element_type()))
    }),
    operator("argmax_channel", Rank::Rule(|call, ranks| ranks.follow(call, -1)), |call| {
        Ok(cast(op("ArgMax", [call.x()?]).with("axis", 1).with("keepdims", 0).add(), call.x()?.element_type()))
    }),
    operator("topk sort argsort", Rank::First, order),
];

/// Without the option `axis`, the result has one axis.
pub fn along_or_flat(call: &Call, ranks: &mut Ranks, difference: i64) -> Result {
    if call.ints("axis")?.is_empty() {
        ranks.fix_results(call, 1);
        return ranks.need_axes(call, 0);
    }
    ranks.follow(call, difference)
}

fn reduced(call: &Call, ranks: &mut Ranks) -> Result {
    let count = call.ints("axis")?.len() as i64;
    if call.flag("keepdims", false)? {
        return ranks.follow(call, 0);
    }
    if call.flag("exclude", false)? {
        ranks.fix_results(call, count.max(1));
        return ranks.need_axes(call, 0);
    }
    along_or_flat(call, ranks, -count)
}

fn reduction(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let rank = rank(call.x()?)?;
    let exclude = call.flag("exclude", false)?;
    let named = call.ints("axis")?.into_iter().map(|it| axis(it, rank)).collect::<Result<Vec<_>>>()?;
    let axes = (0..rank).filter(|axis| named.is_empty() || named.contains(axis) != exclude);
    let axes = Vec::from_iter(axes.map(|axis| axis as i64));
    let without_nan = |neutral| add("Where", [add("IsNaN", [x]), like(x, neutral), x]);
    let (operator, x) = match call.name.trim_end_matches("_axis") {
        _ if axes.is_empty() => return Ok(x),
        "sum" => ("ReduceSum", x),
        "mean" => ("ReduceMean", x),
        "prod" => ("ReduceProd", x),
        "max" => ("ReduceMax", x),
        "min" => ("ReduceMin", x),
        "nansum" => ("ReduceSum", without_nan(0.0)),
        "nanprod" => ("ReduceProd", without_nan(1.0)),
        _ => (if call.int("ord", 2)? == 1 { "ReduceL1" } else { "ReduceL2" }, x),
    };
    let y = at_least_1d(reduce(operator, x, &axes, call.flag("keepdims", false)?));
    Ok(call.dtype("out_dtype")?.map_or(y, |dtype| cast(y, dtype)))
}

fn order(call: &Call) -> Result<Value> {
    let is_flat = call.is_none("axis");
    let (x, axis) = if is_flat { (call.x()?.reshape(&[-1]), 0) } else { (call.x()?, call.axis(-1)?) };
    let is_top = call.name == "topk";
    let count = Some(call.int("k", 1)?).filter(|&k| is_top && k > 0).map_or_else(|| size(x, axis), |k| list(&[k]));
    let node = op("TopK", [x, count]).with("axis", axis as i64);
    let found = node.with("largest", i64::from(!call.flag("is_ascend", !is_top)?)).add_with_outputs(2);
    let places = cast(found[1], call.dtype("dtype")?.unwrap_or(ElementType::F32));
    match call.word("ret_typ", if call.name == "sort" { "value" } else { "indices" }).as_str() {
        "indices" => Ok(places),
        _ => call.give(vec![found[0], places]),
    }
}
