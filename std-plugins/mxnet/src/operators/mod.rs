//! The table of operators, by family.

mod arithmetic;
mod boxes;
mod convolution;
mod images;
mod indexing;
mod layers;
mod normalization;
mod pooling;
mod products;
mod recurrent;
mod reductions;
mod regions;
mod resampling;
mod reshape;
mod sequences;
mod shapes;
mod sources;
mod suppression;
mod unary;

use tensorcell_sdk::{Result, Value};

use crate::call::Call;
use crate::ranks::Rank;

pub struct Operator {
    /// MXNet's names for it, with spaces between them.
    names: &'static str,
    pub rank: Rank,
    pub lower: fn(&Call) -> Result<Value>,
}

const fn operator(names: &'static str, rank: Rank, lower: fn(&Call) -> Result<Value>) -> Operator {
    Operator { names, rank, lower }
}

const FAMILIES: &[&[Operator]] = &[
    convolution::OPERATORS,
    pooling::OPERATORS,
    resampling::OPERATORS,
    layers::OPERATORS,
    normalization::OPERATORS,
    shapes::OPERATORS,
    reshape::OPERATORS,
    indexing::OPERATORS,
    products::OPERATORS,
    recurrent::OPERATORS,
    reductions::OPERATORS,
    sequences::OPERATORS,
    sources::OPERATORS,
    unary::OPERATORS,
    images::OPERATORS,
    boxes::OPERATORS,
    regions::OPERATORS,
    suppression::OPERATORS,
];

pub fn find(name: &str) -> Option<&'static Operator> {
    let mut all = FAMILIES.iter().copied().flatten();
    arithmetic::find(name).or_else(|| all.find(|operator| operator.names.split(' ').any(|own| own == name)))
}

/// The option that keeps a node from being lowered, so that it is named together with the unknown operators.
pub fn refused_form(call: &Call) -> Option<String> {
    let unless = |key, lowered: &[&str]| {
        call.text(key).filter(|text| !lowered.contains(&text.as_str())).map(|text| format!("{key}={text}"))
    };
    let off = ["False", "false", "0"];
    match call.name.as_str() {
        "Dropout" => unless("mode", &["training"]),
        "Activation" => unless("act_type", &["relu", "sigmoid", "tanh", "softrelu", "softsign"]),
        "BatchNorm" | "LayerNorm" | "GroupNorm" => unless("output_mean_var", &off),
        "RNN" => unless("lstm_state_clip_min", &[]).or_else(|| unless("use_sequence_length", &off)),
        "topk" => unless("ret_typ", &["value", "indices", "both"]),
        "_arange" => unless("infer_range", &off),
        "_image_resize" => unless("interp", &["0", "1", "2"]),
        "Custom" => unless("op_type", &[]),
        _ => None,
    }
}
