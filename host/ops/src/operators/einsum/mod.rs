//! `Einsum`, and the matmuls that use its kernel: `MatMul` and `Gemm` of float64 and of integers.

mod batched_matmul;
mod contract;
mod wide;

use std::collections::BTreeMap;

pub(crate) use batched_matmul::Sizes;
use contract::{Labels, contract};
use smallvec::SmallVec;
use tensorcell_ir::{AttributeValue, Dim, Fact, Facts};
pub(crate) use wide::{gemm, is_wide, matmul};

use crate::framework::broadcast::broadcast_dims;
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::{Call, Kernel, Operator, Result, Traits, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![Operator::define(schemas::EINSUM, rule, kernel).with(Traits::CONTRACTION).with_cost(operations)]
}

mod schemas {
    pub const EINSUM: &str = "Einsum 12 28; (Inputs...: T) -> (Output: T);
        <equation: string>;
        T: numbers; 28.. T: bf16";
}

/// A multiply-add for each combination of the labels that remain once each operand is summed over those that only it
/// has. That is exact for two operands. More are multiplied in pairs, each of which costs at most that.
fn operations(sizes: &cost::Sizes<'_>) -> f64 {
    let Some(AttributeValue::String(text)) = sizes.attributes.get("equation") else { return 0. };
    let ranks = Vec::from_iter(sizes.inputs.iter().map(|shape| shape.len()));
    let equation = Equation::parse(&String::from_utf8_lossy(text), ranks.len());
    let Ok((operands, result)) = equation.and_then(|equation| equation.labels(&ranks)) else { return 0. };
    // By label: its size, the last operand that has it, and whether an earlier one does too.
    let mut axes = BTreeMap::new();
    for (operand, (shape, labels)) in sizes.inputs.iter().zip(&operands).enumerate() {
        for (&size, label) in shape.iter().zip(labels).filter(|(size, _)| **size != 1) {
            let is_shared = axes.get(label).is_some_and(|&(_, last, is_shared)| is_shared || last != operand);
            axes.insert(label, (size, operand, is_shared));
        }
    }
    let remaining = axes.into_iter().filter(|&(label, (.., is_shared))| is_shared || result.contains(label));
    remaining.map(|(_, (size, ..))| size as f64).product::<f64>() * ranks.len().saturating_sub(1) as f64
}

/// Letters, with a single `.` for an ellipsis.
struct Equation {
    operands: Vec<Vec<u8>>,
    result: Vec<u8>,
    /// The letters that occur, in order. Each one's label is its position here, and an ellipsis's labels follow.
    letters: Vec<u8>,
}

impl Equation {
    fn of(call: &Call<'_>) -> Result<Self> {
        let text = call.string("equation")?.ok_or_else(|| invalid!("it needs the attribute equation"))?;
        Self::parse(text, call.inputs.len())
    }

    fn parse(text: &str, inputs: usize) -> Result<Self> {
        let term = |term: &str| {
            let letters = term.replacen("...", "", 1).bytes().all(|byte| byte.is_ascii_alphabetic());
            ensure!(letters, "its equation {text:?} may have only letters and one ellipsis in each term");
            Ok(term.replace("...", ".").into_bytes())
        };
        let compact = text.replace(' ', "");
        let (left, right) = compact.split_once("->").map_or((&compact[..], None), |(left, right)| (left, Some(right)));
        let operands = left.split(',').map(term).collect::<Result<Vec<_>>>()?;
        ensure!(operands.len() == inputs, "its equation {text:?} does not have a term for each input");
        let mut letters = Vec::from_iter(left.bytes().filter(u8::is_ascii_alphabetic));
        letters.sort_unstable();
        let once = letters.chunk_by(|a, b| a == b).filter(|run| run.len() == 1).map(|run| run[0]);
        let result = right.map_or_else(|| Ok([b'.'].into_iter().chain(once).collect()), term)?;
        letters.dedup();
        for (index, letter) in result.iter().enumerate().filter(|(_, letter)| **letter != b'.') {
            let fits = letters.contains(letter) && !result[..index].contains(letter);
            ensure!(fits, "the result in its equation {text:?} repeats a letter, or has one that no input has");
        }
        Ok(Self { operands, result, letters })
    }

    /// The labels of the operands, which have these ranks, and of the result.
    fn labels(&self, ranks: &[usize]) -> Result<(SmallVec<[Labels; 3]>, Labels)> {
        let mut spans = Labels::new();
        for (index, (term, &rank)) in self.operands.iter().zip(ranks).enumerate() {
            let open = term.contains(&b'.');
            let span = rank.checked_sub(term.len() - usize::from(open)).filter(|&span| open || span == 0);
            spans.push(span.ok_or_else(|| invalid!("its equation does not fit the rank {rank} of input {index}"))?);
        }
        let widest = spans.iter().copied().max().unwrap_or(0);
        let end = self.letters.len() + widest;
        let labels = |term: &[u8], span: usize| {
            let label = |letter| self.letters.binary_search(letter).map_or(end - span..end, |at| at..at + 1);
            term.iter().flat_map(label).collect()
        };
        let operands = self.operands.iter().zip(spans).map(|(term, span)| labels(term, span));
        Ok((operands.collect(), labels(&self.result, widest)))
    }
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let equation = Equation::of(call)?;
    let dtype = call.common_dtype(0..call.inputs.len())?;
    let shapes = (0..call.inputs.len()).map(|index| call.dims(index)).collect::<Result<Vec<_>>>()?;
    let (operands, result) = equation.labels(&Vec::from_iter(shapes.iter().map(|dims| dims.len())))?;
    let mut sizes = Vec::new();
    for (dims, labels) in shapes.iter().zip(&operands) {
        for (dim, &label) in dims.iter().zip(labels) {
            sizes.resize(sizes.len().max(label + 1), Dim::Known(1));
            let diagonal = dims.iter().zip(labels).all(|(other, &own)| own != label || !other.differs(dim));
            let merged = broadcast_dims(&sizes[label..=label], std::slice::from_ref(dim)).ok().filter(|_| diagonal);
            sizes[label] = merged.ok_or_else(|| invalid!("shapes {shapes:?} do not fit its equation"))?.remove(0);
        }
    }
    one(Fact::tensor(dtype, result.iter().map(|&label| sizes[label].clone())))
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    let equation = Equation::of(call)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let views = (0..inputs.0.len()).map(|index| inputs.get(index)).collect::<Result<SmallVec<[_; 3]>>>()?;
        let (labels, result) = equation.labels(&Labels::from_iter(views.iter().map(|view| view.shape.len())))?;
        let operands: SmallVec<[_; 3]> = views.into_iter().zip(&labels).collect();
        contract(&operands, &result, &mut outputs[0], threads)
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        12 Einsum<equation="ij,kj->ki">: f32[2,2]{1,2,3,4}; f32[3,2]{1,0,0,1,1,-1} -> f32[3,2]{1,3,2,4,-1,-1}
        12 Einsum<equation="ii">: i64[2,2]{1,2,3,4} -> i64[]{5}
        12 Einsum<equation="bA">: u8[1,2]{1,2} -> u8[2,1]{1,2}
        12 Einsum<equation="...i, ...i">: f64[2,2]{1,2,3,4}; f64[1,2]{10,1} -> f64[2]{12,34}
        12 Einsum<equation="i,ij,j">: f16[2]{1,2}; f16[2,2]{1,2,3,4}; f16[2]{1,-1} -> f16[]{-3}
        12 Einsum<equation="ij,jk">: f32[1,0]{}; f32[0,2]{} -> f32[1,2]{0,0}
        12 Einsum<equation="ij,jk">: f32[1,2]{1}; f32[3,2]{1} -> error: do not fit its equation
        12 Einsum<equation="i->ii">: f32[2]{1} -> error: repeats a letter
        12 Einsum<equation="i..">: f32[2]{1} -> error: only letters
        "#,
    );
}
