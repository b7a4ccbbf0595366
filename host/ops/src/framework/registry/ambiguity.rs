//! Results that ONNX leaves open, or on which its reference, its shape inference and onnxruntime disagree.
//!
//! A kernel gives what onnxruntime gives there. A model that is optimised for any runtime must not depend on that
//! choice, so such sizes count as unknown and such values are not folded. Each operator says where it is ambiguous,
//! with [`Operator::ambiguous_axes`] and [`Operator::ambiguous_values`].

use tensorcell_ir::{Assumptions, Contents, DType, Dim, Facts, Shape, Site, Tensor, Type};

use crate::kernels::convert::convert;
use crate::kernels::number::integer_bounds;
use crate::{Call, Operator, Registry, Result, Slab};

/// Finds the axes of a node's results whose sizes may differ between runtimes.
pub(crate) type AxesTest = fn(&Call<'_>) -> Result<Shape>;
/// Tells whether the elements of a node's results may differ between runtimes, given those of its inputs.
pub(crate) type ValuesTest = fn(&Call<'_>) -> Result<bool>;

/// Where one operator is ambiguous.
#[derive(Clone, Copy, Default)]
pub(crate) struct Ambiguity {
    pub axes: Option<AxesTest>,
    pub values: Option<ValuesTest>,
}

/// Whether the site's model may run anywhere. Nothing is ambiguous in one that only our own runtime will run.
pub(crate) fn is_portable(site: &Site<'_>) -> bool {
    site.module.is_some_and(|module| matches!(module.assumptions(), Assumptions::AnyRuntime | Assumptions::OnnxChecker))
}

impl Ambiguity {
    /// A test fails only where the rule does too, or knows no shape.
    fn axes(self, site: &Site<'_>) -> Shape {
        self.axes.and_then(|test| test(&Call { site: *site, slab: &Slab::default() }).ok()).unwrap_or_default()
    }

    fn has_values(self, site: &Site<'_>) -> bool {
        self.values.is_some_and(|test| test(&Call { site: *site, slab: &Slab::default() }).unwrap_or(true))
    }
}

impl Registry {
    /// Whether folding this node would decide something that is up to the runtime, in a model that may run anywhere.
    pub fn is_ambiguous(&self, site: &Site<'_>) -> bool {
        let operator = self.get(site.op, site.version).filter(|_| is_portable(site));
        operator.is_some_and(|it| !it.ambiguity.axes(site).is_empty() || it.ambiguity.has_values(site))
    }
}

impl Operator {
    /// Takes out of a rule's facts what is up to the runtime.
    pub(crate) fn forget_ambiguous(&self, site: &Site<'_>, facts: &mut Facts) {
        let axes = self.ambiguity.axes(site);
        for fact in facts {
            if fact.contents != Contents::Unknown && (!axes.is_empty() || self.ambiguity.has_values(site)) {
                fact.contents = Contents::Unknown;
            }
            if !axes.is_empty() && matches!(fact.ty, Type::Tensor(_)) {
                fact.ty = fact.ty.map_dims(&|axis, dim| if axes.contains(&axis) { Dim::Unknown } else { dim.clone() });
            }
        }
    }
}

impl Call<'_> {
    /// An input's elements as doubles. Empty unless they are known.
    pub(crate) fn known_numbers(&self, index: usize) -> Vec<f64> {
        self.input(index).to_tensor().as_ref().and_then(Tensor::to_f64s).unwrap_or_default()
    }

    /// Whether an input is known to hold a number that passes `test`. A weight is read in tiles, and not copied.
    pub(crate) fn any_number(&self, index: usize, test: impl Fn(f64) -> bool) -> Result<bool> {
        const TILE: usize = 1024;
        let Some(tensor) = self.input(index).to_tensor() else { return Ok(false) };
        let dtype = tensor.dtype();
        let mut aligned = [0u128; TILE];
        let mut tile = [0f64; TILE];
        let mut left = tensor.len();
        let mut chunks = tensor.chunks();
        while let Some(chunk) = chunks.next_chunk() {
            for bytes in chunk.chunks((TILE * dtype.bits() / 8).max(1)) {
                let aligned = &mut bytemuck::cast_slice_mut(&mut aligned)[..bytes.len()];
                aligned.copy_from_slice(bytes);
                let numbers = &mut tile[..left.min(TILE)];
                left -= numbers.len();
                convert(dtype, aligned, DType::F64, bytemuck::cast_slice_mut(numbers))?;
                if numbers.iter().fold(false, |any, &number| any | test(number)) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn any_float(&self, test: impl Fn(f64) -> bool + Copy) -> Result<bool> {
        for index in (0..self.inputs.len()).filter(|&index| self.dtype(index).is_float()) {
            if self.any_number(index, test)? {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Whether an integer survives both its type and a runtime that computes it as a double.
pub(crate) fn is_exact(number: f64, dtype: DType) -> bool {
    let [lowest, highest] = integer_bounds(dtype);
    (lowest..=highest).contains(&number) && number.abs() < 2f64.powi(f64::MANTISSA_DIGITS as i32)
}

/// For operators that compare: ONNX does not say where NaN stands in an order.
pub(crate) fn reads_nan(call: &Call<'_>) -> Result<bool> {
    call.any_float(f64::is_nan)
}

/// For operators whose kernels treat infinities in different ways too.
pub(crate) fn reads_non_finite(call: &Call<'_>) -> Result<bool> {
    call.any_float(|x| !x.is_finite())
}
