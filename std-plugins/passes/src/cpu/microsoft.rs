//! The fused operators that onnxruntime's optimiser leaves in a file, decomposed so that our own fusions find them.

use tensorcell_sdk::{Graph, Match, Value, op};

use super::{activations, fused};
use crate::operands::is_f32;
use crate::permutation;
use crate::rules::{require, rewrite};
use crate::traits::{CONTRACTION, has};

pub const OPERATORS: &[&str] = &[
    "com.microsoft.Gelu",
    "com.microsoft.BiasGelu",
    "com.microsoft.FastGelu",
    "com.microsoft.QuickGelu",
    "com.microsoft.FusedMatMul",
    "com.microsoft.SkipLayerNormalization",
    "com.microsoft.SkipSimplifiedLayerNormalization",
];

pub fn lower(graph: Graph) {
    rewrite(graph, "com.microsoft.Gelu|com.microsoft.BiasGelu(x, bias?)", |found| activation(found, "gelu"));
    rewrite(graph, "com.microsoft.FastGelu(x, bias?)", |found| activation(found, "gelu_tanh"));
    rewrite(graph, "com.microsoft.QuickGelu(x, bias?)", |found| match found.root().attribute("alpha") {
        None | Some(1.702f32) => activation(found, "quick_gelu"),
        Some(1.) => activation(found, "silu"),
        Some(_) => None,
    });
    rewrite(graph, "com.microsoft.FusedMatMul(a, b)", product);
    for found in graph.matches("com.microsoft.SkipLayerNormalization(x, skip, scale, shift?, bias?)") {
        normalize_sum(&found, "LayerNorm", found.get("shift"));
    }
    for found in graph.matches("com.microsoft.SkipSimplifiedLayerNormalization(x, skip, scale, bias?)") {
        normalize_sum(&found, "RmsNorm", None);
    }
}

fn biased(x: Value, found: &Match) -> Value {
    found.get("bias").map_or(x, |bias| x + bias)
}

fn activation(found: &Match, name: &str) -> Option<Value> {
    is_f32(found["x"]).then(|| activations::write(biased(found["x"], found), name))
}

fn product(found: &Match) -> Option<Value> {
    let node = found.root();
    let is_set = |name: String| usize::from(node.attribute(&name).unwrap_or(0) != 0);
    let perm = |operand: Value, name: &str| {
        let rank = operand.rank().filter(|&rank| rank >= 2)?;
        let mut perm = Vec::from_iter(0..rank as i64);
        perm[..rank - 1].rotate_left(is_set(format!("transBatch{name}")));
        perm[rank - 2..].rotate_left(is_set(format!("trans{name}")));
        Some((operand, perm))
    };
    let operands = [perm(found["a"], "A")?, perm(found["b"], "B")?];
    require(is_f32(found["a"]))?;
    let y = op("MatMul", operands.map(|(operand, perm)| permutation::apply(operand, &perm))).add();
    Some(node.attribute("alpha").filter(|&alpha: &f32| alpha != 1.).map_or(y, |alpha| y * alpha))
}

fn normalize_sum(found: &Match, operator: &str, shift: Option<Value>) -> Option<()> {
    let node = found.root();
    let mut terms = [found["x"], found["skip"]];
    let outputs = node.wiring().outputs;
    let read = |index: usize| outputs.get(index).copied().flatten().filter(|output| output.use_count() > 0);
    require(is_f32(terms[0]) && read(1).or(read(2)).is_none())?;
    // The bias came from whichever term is a matmul, and goes back to it.
    if terms[1].producer().is_some_and(|node| has(&node.operator(), CONTRACTION)) {
        terms.reverse();
    }
    let y = read(0)?;
    let kept = read(3);
    let sum = biased(terms[0], found) + terms[1];
    let norm = fused(operator, &[Some(sum), Some(found["scale"]), shift]);
    y.replace_with(norm.with("epsilon", node.attribute("epsilon").unwrap_or(1e-12f32)).add());
    kept?.replace_with(sum);
    Some(())
}
