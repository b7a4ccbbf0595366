//! The table of operators, by family.

mod arithmetic;
mod indexing;
mod layers;
mod normalization;
mod products;
mod recurrent;
mod reductions;
mod reshape;
mod sequences;
mod shapes;
mod sources;
mod unary;
mod windows;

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
    windows::OPERATORS,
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
        "Pooling" => unless("pooling_convention", &["valid", "full"]),
        "topk" => unless("ret_typ", &["value", "indices", "both"]),
        "_arange" | "_contrib_arange_like" => unless("repeat", &["1"]).or_else(|| unless("infer_range", &off)),
        "_contrib_BilinearResize2D" => unless("mode", &["size", "like"]),
        "Custom" => unless("op_type", &[]),
        _ => None,
    }
}
