//! Matmuls of matrices, with the Transposes before them and the Add after them.

use tensorcell_sdk::{Graph, Match, Value, op};

use crate::operands::{broadcasts_into, is_f32};
use crate::permutation;
use crate::rules::{Rule, require, since, sweep};

const RULES: &[Rule<'_>] =
    &[("MatMul|Gemm(a, b, c?)", absorb_transposes), ("Add(MatMul|Gemm(_, _), _)", absorb_addend)];

pub fn make(graph: Graph) {
    sweep(graph, RULES);
}

/// Runtimes have `Gemm` for fewer types than `MatMul`.
fn are_matrices(a: Value, b: Value) -> bool {
    a.rank() == Some(2) && b.rank() == Some(2) && is_f32(a)
}

fn absorb_transposes(found: &Match) -> Option<Value> {
    let node = found.root();
    let a = found["a"];
    let b = found["b"];
    let c = found.get("c");
    require(are_matrices(a, b) && (c.is_some() || since(11)))?;
    let sources = [a, b].map(|operand| Some(permutation::behind(operand).filter(|(_, perm)| perm[..] == [1, 0])?.0));
    require(sources != [None, None])?;
    let mut gemm = op("Gemm", [sources[0].or(Some(a)), sources[1].or(Some(b)), c]).like(node);
    for (name, _) in ["transA", "transB"].into_iter().zip(sources).filter(|(_, source)| source.is_some()) {
        gemm = gemm.with(name, i64::from(node.attribute(name).unwrap_or(0) == 0));
    }
    Some(gemm.add())
}

fn absorb_addend(found: &Match) -> Option<Value> {
    let [Some(left), Some(right)] = found.root().wiring().inputs[..] else { return None };
    [(left, right), (right, left)].into_iter().find_map(|(product, c)| {
        let node = product.producer().filter(|node| product.use_count() == 1 && node.graph() == Graph::current())?;
        let wiring = node.wiring();
        let a = wiring.input(0)?;
        let b = wiring.input(1)?;
        require(matches!(wiring.operator.as_str(), "MatMul" | "Gemm") && wiring.input(2).is_none())?;
        require(are_matrices(a, b) && broadcasts_into(&c.shape()?, &product.shape()?))?;
        let gemm = op("Gemm", [a, b, c]).like(node);
        Some(if node.attribute::<f32>("beta").is_some() { gemm.with("beta", 1f32) } else { gemm }.add())
    })
}
