//! Decomposed layer and RMS normalisation over one axis.

use tensorcell_sdk::{Graph, Value};

use super::fused;
use crate::formulas::norm::{self, Norm};
use crate::permutation;

pub fn fuse(graph: Graph) {
    norm::replace_layer(graph, |norm| write("LayerNorm", norm));
    norm::replace_rms(graph, |norm| write("RmsNorm", norm));
}

/// Any axis but the last is moved there and back. Between convolutions, those Transposes cancel with theirs.
fn write(operator: &str, norm: &Norm) -> Option<Value> {
    let [axis] = norm.axes[..] else { return None };
    let perm = Vec::from_iter((0..norm.rank).filter(|&other| other != axis).chain([axis]).map(|axis| axis as i64));
    let x = permutation::apply(norm.x, &perm);
    let [scale, bias] = norm.weights();
    let y = fused(operator, &[Some(x), scale, bias]).with("epsilon", norm.epsilon).add();
    Some(permutation::apply(y, &permutation::inverse(&perm)))
}
