//! Classification losses.

use tensorcell_ir::DType;

use super::formula;
use super::term::{Term, Writer, op};
use crate::framework::error::invalid;
use crate::{Operator, Result, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        formula(schemas::NEGATIVE_LOG_LIKELIHOOD_LOSS, |f| Ok(vec![loss(f, f.floats(0))?])).with_cost(cost::linear),
        formula(schemas::SOFTMAX_CROSS_ENTROPY_LOSS, cross_entropy).with_cost(cost::linear),
    ]
}

mod schemas {
    pub const NEGATIVE_LOG_LIKELIHOOD_LOSS: &str = "NegativeLogLikelihoodLoss 12 13 22;
        (input: T, target: Tind, weight?: T) -> (loss: T);
        <ignore_index?: int, reduction = 'mean' | 'none' | 'sum'>;
        T: floats; Tind: i32 i64; 22.. T: bf16";
    pub const SOFTMAX_CROSS_ENTROPY_LOSS: &str = "SoftmaxCrossEntropyLoss 12 13;
        (scores: T, labels: Tind, weights?: T) -> (output: T, log_prob?: T);
        <ignore_index?: int, reduction = 'mean' | 'none' | 'sum'>;
        T: floats; Tind: i32 i64; 13.. T: bf16";
}

fn cross_entropy<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let logs = op!(LogSoftmax(f.floats(0)), axis = 1);
    Ok(vec![loss(f, logs)?, f.like(0, logs)?])
}

/// `logs` holds the logarithm of each class's probability along axis 1.
fn loss<'w>(f: &'w Writer<'_>, logs: Term<'w>) -> Result<Term<'w>> {
    let labels = f.term(1).cast(DType::I64);
    let ignored = f.int("ignore_index")?.map(|label| op!(Equal(labels, label)));
    let labels = ignored.map_or(labels, |ignored| op!(Where(ignored, 0, labels)));
    let counted = |term: Term<'w>| ignored.map_or(term, |ignored| op!(Where(ignored, 0.0, term)));

    let picked = op!(Squeeze(op!(GatherElements(logs, op!(Unsqueeze(labels, [1]))), axis = 1), [1]));
    let weights = match f.optional_floats(2) {
        Some(by_class) => op!(Gather(by_class, labels)),
        None => op!(Expand(labels.literal(1.0), op!(Shape(labels)))),
    };
    let losses = counted(op!(Neg(picked)) * weights);
    let sum = |term: Term<'w>| op!(ReduceSum(term), keepdims = 0);
    let result = match f.string("reduction")?.unwrap_or("mean") {
        "none" => losses,
        "sum" => sum(losses),
        "mean" => sum(losses) / sum(counted(weights)),
        other => return Err(invalid!("its reduction must be none, sum or mean, not {other:?}")),
    };
    f.like(0, result)
}
