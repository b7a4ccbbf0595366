//! Turns an operator on tensors into a deferred tensor.

use std::sync::Arc;

use tensorcell_ir::{DType, Fact, Site, Tensor};
use tensorcell_ops::{Broadcast, Cost, Instance, Output, Pieces, Registry, Slab, Traits, View, dense_size};

use super::computation::{Computation, Method, is_repeatable};
use crate::expression::run;

/// A float32 matmul does many more multiply-adds in a nanosecond than this.
const MULTIPLY_ADDS_PER_UNIT: u64 = 8;

/// The fuel for a site of this cost.
pub fn fuel_for(registry: &Registry, site: &Site<'_>, cost: Cost) -> u64 {
    let is_fast = site.op.domain.is_empty()
        && registry.traits(site.op, site.version).contains(Traits::CONTRACTION)
        && site.inputs.len() > 1
        && site.inputs.iter().flatten().all(|input| matches!(input.dtype(), DType::F32 | DType::F16 | DType::BF16));
    cost.elements.saturating_add(cost.operations / if is_fast { MULTIPLY_ADDS_PER_UNIT } else { 1 })
}

/// An operator whose result can be computed later.
pub struct Deferral {
    computation: Computation,
    work: u64,
}

impl Deferral {
    /// For a site whose inputs are all constants. `None` if its result is small or expensive, or if computing it
    /// might fail.
    pub fn of(registry: &Registry, site: &Site<'_>) -> Option<Self> {
        // A kernel would pack a copy of any constant that it is shown.
        let outline = |fact: &Fact| match fact.constant() {
            Some(tensor) if tensor.len() > Fact::MAX_SYMBOLIC => tensor.ty().into(),
            _ => fact.clone(),
        };
        let facts = Vec::from_iter(site.inputs.iter().map(|input| input.map(outline)));
        let outlined = Site { inputs: &Vec::from_iter(facts.iter().map(Option::as_ref)), ..*site };
        let [result] = &registry.facts(&outlined).ok().filter(|_| site.op.domain.is_empty())?[..] else { return None };
        let (shape, _) = dense_size(result).ok()?.filter(|&(_, bytes)| bytes >= Tensor::LARGE_BYTES)?;
        let instance = Instance::new(registry, &outlined, &Slab::default()).ok()?;
        let pieces = instance.pieces(&outlined, result)?;
        let work = fuel_for(registry, site, registry.cost(&outlined, [result])?);

        let kernel = Arc::new(instance.kernel);
        let mut inputs = Vec::new();
        for (index, input) in site.inputs.iter().enumerate() {
            inputs.push(input.filter(|_| !kernel.packed.contains(&index)).and_then(|fact| fact.constant().cloned()));
        }
        let method = match pieces {
            Pieces::Elements => Method::Map(kernel),
            Pieces::Rows(axis) => Method::Blocks { kernel, axis: Some(axis), permutation: None },
            Pieces::Permuted(axes) => Method::Blocks { kernel, axis: Some(axes[0]), permutation: Some(axes) },
            Pieces::Whole => Method::Blocks { kernel, axis: None, permutation: None },
        };
        let computation = Computation { dtype: result.dtype(), shape, inputs, method };
        let len = computation.shape.iter().product();
        (is_repeatable(computation.effort(work), len) && takes_its_types(&computation))
            .then_some(Self { computation, work })
    }

    /// The memory that reading the result takes.
    pub fn memory(&self) -> usize {
        self.computation.effort(self.work).memory
    }

    /// The result, once `keep` has given an equal tensor for the input at each position.
    pub fn finish<E>(self, mut keep: impl FnMut(usize, Tensor) -> Result<Tensor, E>) -> Result<Tensor, E> {
        let Self { mut computation, work } = self;
        let Computation { shape, inputs, method, .. } = &mut computation;
        for (index, input) in inputs.iter_mut().enumerate() {
            let Some(tensor) = input else { continue };
            *tensor = keep(index, tensor.clone())?;
            if matches!(method, Method::Map(_)) && tensor.len() != 1 && tensor.len() != shape.iter().product::<usize>()
            {
                let method = Method::Broadcast(Arc::new(Broadcast::new(tensor.shape(), shape)));
                let inputs = vec![Some(tensor.clone())];
                *tensor = Computation { dtype: tensor.dtype(), shape: shape.clone(), inputs, method }.into_tensor(0);
            }
        }
        Ok(computation.into_tensor(work))
    }
}

/// An element-wise kernel may refuse a type only when it runs, so it gets a zero to try.
fn takes_its_types(computation: &Computation) -> bool {
    let Method::Map(kernel) = &computation.method else { return true };
    let zero = [0u64];
    let views = Vec::from_iter(computation.inputs.iter().map(|input| {
        let dtype = input.as_ref()?.dtype();
        Some(View { dtype, shape: &[], bytes: &bytemuck::cast_slice(&zero)[..dtype.bits() / 8] })
    }));
    let dtype = computation.dtype;
    let mut result = [0u64];
    let bytes = &mut bytemuck::cast_slice_mut(&mut result)[..dtype.bits() / 8];
    run(kernel, &views, Output { dtype, shape: &[], bytes }).is_ok()
}
