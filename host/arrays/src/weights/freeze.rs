//! Turns an array into a tensor without evaluating it.

use std::sync::Arc;

use tensorcell_ir::{Bytes, DType, Fact, Site, Tensor};
use tensorcell_ops::Registry;

use super::Deferral;
use super::computation::{Computation, Method};
use crate::array::{Data, Storage};
use crate::expression::Operation;
use crate::{Array, Context, Result};

/// A deferred tensor saves memory only if it is this many times as large as the arrays that it keeps alive.
const MIN_SAVING: usize = 8;

/// A tensor with an array's elements.
#[derive(Clone)]
pub(crate) struct Frozen {
    pub tensor: Tensor,
    /// The bytes of the plugin's own arrays that it keeps in memory. They stay charged.
    pub held: usize,
}

impl Frozen {
    pub(super) fn is_light(&self, bytes: usize) -> bool {
        self.held <= bytes / MIN_SAVING
    }

    fn of_storage(storage: &Storage, dtype: DType, shape: &[usize]) -> Option<Self> {
        let (bytes, held) = match storage {
            Storage::Lent(weight) => (weight.0.bytes().clone(), 0),
            Storage::Shared(bytes, None) => (bytes.clone(), 0),
            _ => (Bytes::from_owner(storage.clone()), storage.as_ref().len()),
        };
        Some(Self { tensor: Tensor::from_bytes(dtype, shape, bytes).ok()?, held })
    }
}

/// `None` if the array depends on a gather.
pub(super) fn freeze(array: &Array) -> Option<Frozen> {
    let Array { dtype, shape, .. } = array;
    let data = array.data().clone();
    let expression = match data {
        Data::Stored(storage) => return Frozen::of_storage(&storage, *dtype, shape),
        Data::Deferred(expression) => expression,
    };
    let (method, fuel, inputs) = match &expression.operation {
        Operation::Load(Frozen { tensor, held }) if tensor.dtype() == *dtype => {
            return Some(Frozen { tensor: tensor.reshaped(shape).ok()?, held: *held });
        }
        Operation::Map { kernel, fuel, operands } => {
            (Method::Map(kernel.clone()), *fuel, operands.iter().map(freeze).collect::<Option<Vec<_>>>()?)
        }
        Operation::Broadcast { source, layout } => {
            let source = Frozen::of_storage(source, *dtype, &[source.as_ref().len() / array.width()])?;
            (Method::Broadcast(Arc::clone(layout)), 1, vec![source])
        }
        Operation::Load(_) | Operation::Gather { .. } => return None,
    };
    let held = inputs.iter().map(|input| input.held).sum();
    let inputs = inputs.into_iter().map(|input| Some(input.tensor)).collect();
    let computation = Computation { dtype: *dtype, shape: shape.clone(), inputs, method };
    Some(Frozen { tensor: computation.into_tensor(fuel.saturating_mul(array.size() as u64)), held })
}

impl Context<'_> {
    /// The result of the operator of `site` on `inputs`, to be computed when it is needed, if that is possible.
    pub(crate) fn defer_operator(&mut self, site: &Site<'_>, inputs: &[Option<Array>]) -> Result<Option<Array>> {
        let frozen = inputs.iter().map(|input| input.as_ref().map_or(Some(None), |input| freeze(input).map(Some)));
        let Some(frozen) = frozen.collect::<Option<Vec<_>>>() else { return Ok(None) };
        let held = frozen.iter().flatten().map(|input| input.held).sum();
        let facts = Vec::from_iter(frozen.into_iter().map(|input| Some(Fact::from(input?.tensor))));
        let site = Site { inputs: &Vec::from_iter(facts.iter().map(Option::as_ref)), ..*site };
        let Some(deferral) = Deferral::of(Registry::standard(), &site) else { return Ok(None) };
        let Ok(tensor) = deferral.finish(|_, input| Ok::<_, std::convert::Infallible>(input));
        let frozen = Frozen { tensor, held };
        frozen.is_light(frozen.tensor.byte_size()).then(|| self.defer_load(frozen)).transpose()
    }
}
