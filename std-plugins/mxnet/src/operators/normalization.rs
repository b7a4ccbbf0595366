//! Normalisation, with the stored statistics where there are any.

use tensorcell_sdk::{Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, along, cast, like, rank, reduce, swap};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

const WITH_VECTORS: Rank = Rank::Rule(with_vectors);

pub const OPERATORS: &[Operator] = &[
    operator("BatchNorm BatchNorm_v1 CuDNNBatchNorm _contrib_SyncBatchNorm", WITH_VECTORS, batch),
    operator("_contrib_BatchNormWithReLU", WITH_VECTORS, |call| Ok(add("Relu", [batch(call)?]))),
    operator("LayerNorm", WITH_VECTORS, |call| {
        let axis = call.axis(-1)?;
        let last = rank(call.x()?)? - 1;
        let norm = op("LayerNormalization", [swap(call.x()?, axis, last)?, call.input(1)?, call.input(2)?]);
        swap(norm.with("epsilon", call.real("eps", 1e-5)? as f32).add(), axis, last)
    }),
    operator("InstanceNorm", WITH_VECTORS, |call| instance(call, call.x()?, 1e-3)),
    // MXNet 1 has a scale and a shift for each group, not for each channel.
    operator("GroupNorm", WITH_VECTORS, |call| {
        let groups = call.x()?.reshape(&[0, call.int("num_groups", 1)?, -1]);
        Ok(add("Reshape", [instance(call, groups, 1e-5)?, add("Shape", [call.x()?])]))
    }),
    operator("LRN", Rank::Fixed(4), |call| {
        let mut node = op("LRN", [call.x()?]).with("size", call.count("nsize")?);
        for (theirs, ours, default) in [("alpha", "alpha", 1e-4), ("beta", "beta", 0.75), ("knorm", "bias", 2.0)] {
            node = node.with(ours, call.real(theirs, default)? as f32);
        }
        Ok(node.add())
    }),
    operator("L2Normalization", Rank::First, |call| {
        let x = call.x()?;
        let rank = rank(call.x()?)? as i64;
        let axes = match call.word("mode", "instance").as_str() {
            "instance" => 1..rank,
            "channel" => 1..2,
            "spatial" => 2..rank,
            _ => return Err(call.bad("mode")),
        };
        // ONNX takes an empty list for all axes.
        let squares = if axes.is_empty() { x * x } else { reduce("ReduceSum", x * x, &Vec::from_iter(axes), true) };
        Ok(x / (squares + like(x, call.real("eps", 1e-10)?)).sqrt())
    }),
];

fn with_vectors(call: &Call, ranks: &mut Ranks) -> Result {
    call.inputs.iter().skip(1).for_each(|&vector| ranks.fix(vector, 1));
    // A batch and channels at least.
    ranks.need(call.x()?, if matches!(call.name.as_str(), "InstanceNorm" | "GroupNorm") { 3 } else { 2 });
    ranks.follow(call, 0)
}

fn instance(call: &Call, x: Value, epsilon: f64) -> Result<Value> {
    let norm = op("InstanceNormalization", [x, call.input(1)?, call.input(2)?]);
    Ok(norm.with("epsilon", call.real("eps", epsilon)? as f32).add())
}

fn batch(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let gamma = call.input(1)?;
    let beta = call.input(2)?;
    let mean = call.input(3)?;
    let variance = call.input(4)?;
    // Whatever is stored then counts as 1.
    let gamma = if call.flag("fix_gamma", true)? { add("Pow", [gamma, like(gamma, 0.0)]) } else { gamma };
    let axis = call.axis(1)?;
    let rank = rank(x)?;
    let epsilon = call.real("eps", 1e-3)?;
    if axis == 1 && gamma.element_type() == x.element_type() {
        return Ok(op("BatchNormalization", [x, gamma, beta, mean, variance]).with("epsilon", epsilon as f32).add());
    }
    // A float16 network keeps its statistics in float32.
    let factor = gamma / (variance + like(variance, epsilon)).sqrt();
    let y = cast(x, factor.element_type()) * along(factor, axis, rank) + along(beta - mean * factor, axis, rank);
    Ok(cast(y, x.element_type()))
}
