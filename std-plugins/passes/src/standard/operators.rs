//! Decomposed formulas as ONNX's own operators, where the model's opset has them.

use tensorcell_sdk::{Graph, Value, op};

use crate::formulas::attention::{self, Attention, KEYS_AS_ROWS, Mask};
use crate::formulas::gelu::{self, Curve};
use crate::formulas::norm::{self, Norm};
use crate::operands::element_count;
use crate::permutation;
use crate::rules::{require, since};

pub fn make_norms(graph: Graph) {
    if since(17) {
        norm::replace_layer(graph, |norm| write_norm("LayerNormalization", norm));
    }
    if since(23) {
        norm::replace_rms(graph, |norm| write_norm("RMSNormalization", norm));
    }
}

fn write_norm(operator: &str, norm: &Norm) -> Option<Value> {
    require(norm.axes.iter().copied().eq(norm.rank.checked_sub(norm.axes.len())?..norm.rank))?;
    let [scale, bias] = norm.weights();
    let axis = -(norm.axes.len() as i64);
    Some(op(operator, [Some(norm.x), scale, bias]).with("axis", axis).with("epsilon", norm.epsilon).add())
}

pub fn make_gelu(graph: Graph) {
    if since(20) {
        gelu::replace(graph, |x, curve| match curve {
            Curve::Erf => op("Gelu", [x]).add(),
            Curve::Tanh => op("Gelu", [x]).with("approximate", "tanh".to_owned()).add(),
        });
    }
}

pub fn make_attention(graph: Graph) {
    if since(23) {
        attention::replace(graph, write_attention);
    }
}

fn write_attention(&Attention { q, keys, v, ref masks, scale, zero_nans }: &Attention) -> Option<Value> {
    let mask = match masks[..] {
        [] if !zero_nans => None,
        [Mask::Added(mask)] if !zero_nans => Some(mask),
        _ => return None,
    };
    // onnxruntime refuses any empty axis in the operator, and none in the formula.
    require([q, keys, v].into_iter().all(|operand| element_count(operand) > Some(0)))?;
    let mut k = keys.shape()?;
    k.swap(2, 3);
    // The operator takes the scale's root.
    require(scale > 0. && attention::is_free_to_transpose(keys, &KEYS_AS_ROWS))?;
    require(attention::is_plain(&q.shape()?, &k, &v.shape()?, mask))?;
    let k = permutation::apply(keys, &KEYS_AS_ROWS);
    Some(op("Attention", [Some(q), Some(k), Some(v), mask]).with("scale", scale).add())
}
