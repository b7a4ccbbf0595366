//! Dense layers, softmax and the layers that end a network.

use tensorcell_sdk::{ElementType, Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, along, arange, cast, like, rank, size, unsqueeze};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

pub const OPERATORS: &[Operator] = &[
    operator("FullyConnected", Rank::Rule(dense_ranks), dense),
    operator("softmax log_softmax softmin", Rank::Rule(keeps_rank), softmax),
    operator("SoftmaxOutput Softmax", Rank::Rule(keeps_rank), |call| match () {
        _ if call.flag("multi_output", false)? => Ok(along_axis("Softmax", call.x()?, 1)),
        _ if call.flag("preserve_shape", false)? => Ok(along_axis("Softmax", call.x()?, -1)),
        _ => Ok(softmax_of_items(call.x()?)),
    }),
    operator("SoftmaxActivation", Rank::Same, |call| {
        Ok(along_axis("Softmax", call.x()?, if call.is("mode", "channel") { 1 } else { -1 }))
    }),
    operator("LinearRegressionOutput MAERegressionOutput SVMOutput", Rank::Same, Call::x),
    operator("LogisticRegressionOutput", Rank::Same, |call| Ok(add("Sigmoid", [call.x()?]))),
];

fn keeps_rank(call: &Call, ranks: &mut Ranks) -> Result {
    let has_axis = call.inputs.len() > 1 || call.int("axis", -1)? != -1;
    ranks.note(call, if has_axis { Rank::First } else { Rank::Same })
}

fn dense_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    call.inputs.iter().skip(1).zip([2, 1]).for_each(|(&weights, rank)| ranks.fix(weights, rank));
    let x = call.x()?;
    // A vector will do only as a batch of single features.
    let has_one_feature = call.input(1)?.fixed_shape().is_some_and(|shape| shape.last() == Some(&1));
    ranks.prefer(x, if has_one_feature { 1 } else { 2 });
    if call.flag("flatten", true)? {
        ranks.fix_results(call, 2);
    } else {
        call.outputs.iter().flatten().for_each(|&output| ranks.relate(output, x, 0));
    }
    Ok(())
}

pub fn flatten(x: Value) -> Value {
    if x.rank() == Some(2) { x } else { add("Flatten", [x]) }
}

fn dense(call: &Call) -> Result<Value> {
    let x = if call.flag("flatten", true)? { flatten(call.x()?) } else { call.x()? };
    let weights = call.input(1)?;
    let bias = call.inputs.get(2).copied();
    if x.rank() == Some(2) {
        return Ok(op("Gemm", [Some(x), Some(weights), bias]).with("transB", 1).add());
    }
    let product = add("MatMul", [x, weights.transpose(&[1, 0])]);
    Ok(bias.map_or(product, |bias| product + bias))
}

fn along_axis(operator: &str, x: Value, axis: i64) -> Value {
    op(operator, [x]).with("axis", axis).add()
}

/// Over all axes but the first.
fn softmax_of_items(x: Value) -> Value {
    let y = along_axis("Softmax", flatten(x), 1);
    if x.rank() == Some(2) { y } else { add("Reshape", [y, add("Shape", [x])]) }
}

fn softmax(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let axis = call.int("axis", -1)?;
    let x = call.dtype("dtype")?.map_or(x, |dtype| cast(x, dtype));
    let x = call.maybe("temperature")?.filter(|&it| it != 1.0).map_or(x, |temperature| x / like(x, temperature));
    let x = if call.name == "softmin" { -x } else { x };
    let operator = if call.name == "log_softmax" { "LogSoftmax" } else { "Softmax" };
    let Some(&lengths) = call.inputs.get(1) else { return Ok(along_axis(operator, x, axis)) };
    let index = call.axis(-1)?;
    let lengths = unsqueeze(cast(lengths, ElementType::I64), &[index as i64]);
    let counts = add("Less", [along(arange(size(x, index)), index, rank(x)?), lengths]);
    let y = along_axis(operator, add("Where", [counts, x, like(x, f64::NEG_INFINITY)]), axis);
    Ok(add("Where", [counts, y, like(x, 0.0)]))
}
