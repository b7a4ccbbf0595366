//! Which nodes on constants can be computed later, because no elements make their kernels fail, and in what pieces.

use tensorcell_ir::{DType, Fact, Shape, Site};

use crate::operators::movement::transpose::permutation;
use crate::{Body, Call, InputRole, Instance, Slab, Traits};

/// The pieces in which a kernel can compute its result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pieces {
    /// Any range of elements, from the same range of the broadcast inputs.
    Elements,
    /// Any range along the first axis, from the same range along this axis of the first input and all of the others.
    Rows(usize),
    /// Like [`Rows`](Self::Rows) of the first entry. Axis `i` of the result is the input's axis in entry `i`.
    Permuted(Shape),
    /// Only all of it.
    Whole,
}

impl Instance {
    /// How the kernel for `site` can compute its one `result` later, or `None` if it might then fail.
    pub fn pieces(&self, site: &Site<'_>, result: &Fact) -> Option<Pieces> {
        let inputs = || site.inputs.iter().flatten();
        let is_plain = |fact: &Fact| matches!(fact.dtype().bits(), 8 | 16 | 32 | 64) && fact.dtype() != DType::C64;
        let is_dense = matches!(self.kernel.body, Body::Dense(_)) && site.op.domain.is_empty() && site.outputs == 1;
        if !(is_dense && is_plain(result) && inputs().all(|input| is_plain(input))) {
            return None;
        }
        if self.operator.traits.contains(Traits::ELEMENT_WISE) {
            // Arithmetic on integers fails on a division by zero.
            let may_fail = result.dtype().is_integer() && inputs().count() > 1;
            let reads_all = self.operator.input_role(1) != InputRole::TypeOnly;
            return (reads_all && !may_fail).then_some(Pieces::Elements);
        }
        let ranks = Shape::from_iter(inputs().map(|input| input.dims().map_or(0, <[_]>::len)));
        match &*site.op.name {
            "Transpose" => {
                let call = Call { site: *site, slab: &Slab::default() };
                permutation(call.ints("perm").ok()?, ranks[0]).ok().map(Pieces::Permuted)
            }
            "MatMul" if result.dtype().is_float() && ranks[..] == [2, 2] => Some(Pieces::Rows(0)),
            "MatMul" | "Gemm" if result.dtype().is_float() => Some(Pieces::Whole),
            "Concat" | "Slice" => Some(Pieces::Whole),
            _ => None,
        }
    }
}
