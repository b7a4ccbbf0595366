//! The operators, one module for each family.

pub(crate) mod activation;
pub(crate) mod attention;
pub(crate) mod control;
pub(crate) mod conv;
pub(crate) mod cumulative;
pub(crate) mod determinant;
pub(crate) mod einsum;
pub(crate) mod elementwise;
pub(crate) mod formula;
pub(crate) mod fused_matmul;
pub(crate) mod matmul;
pub(crate) mod movement;
pub(crate) mod normalize;
pub(crate) mod optional;
pub(crate) mod pack;
pub(crate) mod quantized;
pub(crate) mod ragged;
pub(crate) mod random;
pub(crate) mod recurrent;
pub(crate) mod reduce;
pub(crate) mod regions;
pub(crate) mod residual;
pub(crate) mod resize;
pub(crate) mod selected_rows;
pub(crate) mod sequence;
pub(crate) mod shape;
pub(crate) mod signal;
pub(crate) mod softmax;
pub(crate) mod streams;
pub(crate) mod strings;
pub(crate) mod top_k;
pub(crate) mod tuple;

use crate::Operator;

/// Every operator that we ship, family by family.
pub(crate) fn standard_operators() -> Vec<Operator> {
    let families: &[fn() -> Vec<Operator>] = &[
        activation::operators,
        attention::operators,
        control::operators,
        conv::operators,
        cumulative::operators,
        determinant::operators,
        einsum::operators,
        elementwise::operators,
        formula::operators,
        fused_matmul::operators,
        matmul::operators,
        movement::operators,
        normalize::operators,
        optional::operators,
        pack::operators,
        quantized::operators,
        ragged::operators,
        random::operators,
        recurrent::operators,
        reduce::operators,
        regions::operators,
        resize::operators,
        selected_rows::operators,
        sequence::operators,
        shape::operators,
        signal::operators,
        softmax::operators,
        streams::operators,
        strings::operators,
        top_k::operators,
        tuple::operators,
    ];
    let mut operators = Vec::from_iter(families.iter().flat_map(|family| family()));
    operators.extend(ragged::targets(&operators));
    operators
}
