//! Whether two results differ by more than rounding.

use half::{bf16, f16};
use tensorcell_ir::{DType, Module, Tensor};

/// From here on a number may be a mask's stand-in for minus infinity, such as -1e4 or the lowest float.
const HUGE: f64 = 5e3;

/// The share of a tensor's scale by which rounding in this type may move an element.
pub(super) fn share(dtype: DType) -> Option<f64> {
    match dtype {
        DType::F64 | DType::F32 => Some(1e-4),
        DType::F16 => Some(1e-2),
        DType::BF16 => Some(5e-2),
        _ => None,
    }
}

/// The share of the coarsest type that the module computes in, since its rounding reaches outputs of any type.
pub(super) fn share_in(module: &Module) -> f64 {
    let nodes = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph));
    let results = nodes.flat_map(|node| module[node].outputs.iter().flatten());
    let computed = results.filter(|&&value| module.constant(value).is_none());
    computed.filter_map(|&value| share(module[value].fact.dtype())).fold(0., f64::max)
}

/// The elements of a float tensor, widened one at a time so that a large result is not copied.
fn floats(tensor: &Tensor) -> Box<dyn Iterator<Item = f64> + '_> {
    let bytes = tensor.bytes();
    match tensor.dtype() {
        DType::F64 => Box::new(bytes.as_chunks().0.iter().map(|&it| f64::from_le_bytes(it))),
        DType::F32 => Box::new(bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it).into())),
        DType::F16 => Box::new(bytes.as_chunks().0.iter().map(|&it| f16::from_le_bytes(it).into())),
        DType::BF16 => Box::new(bytes.as_chunks().0.iter().map(|&it| bf16::from_le_bytes(it).into())),
        _ => Box::new(std::iter::empty()),
    }
}

/// Whether a comparison with this result could show anything.
pub(super) fn is_telling(tensor: &Tensor) -> bool {
    if share(tensor.dtype()).is_some() { floats(tensor).any(f64::is_finite) } else { !tensor.is_empty() }
}

/// A result of the model before the pass.
pub(super) struct Expected {
    pub tensor: Tensor,
    /// `None` where elements must be equal.
    share: Option<f64>,
    /// The largest element, masks aside. Reordered sums lose digits of their terms, and not of their total.
    scale: f64,
}

impl Expected {
    pub fn new(tensor: Tensor, least_share: f64) -> Self {
        let (mut ordinary, mut least_huge, mut largest) = (0f64, f64::INFINITY, 0f64);
        for size in floats(&tensor).map(f64::abs).filter(|size| size.is_finite()) {
            largest = largest.max(size);
            if size < HUGE { ordinary = ordinary.max(size) } else { least_huge = least_huge.min(size) }
        }
        let scale = if ordinary > 0. && least_huge > 50. * ordinary { ordinary } else { largest };
        Self { share: share(tensor.dtype()).map(|share| share.max(least_share)), scale, tensor }
    }

    /// The summed error of `found`, or a sentence's end that says how it is more than rounding.
    pub fn distance(&self, found: &Tensor) -> Result<f64, String> {
        let expected = &self.tensor;
        if (expected.dtype(), expected.shape()) != (found.dtype(), found.shape()) {
            return Err(format!("was {} and is now {}", expected.ty(), found.ty()));
        }
        if expected == found {
            return Ok(0.);
        }
        let share = self.share.ok_or("has other elements")?;
        floats(expected).zip(floats(found)).enumerate().try_fold(0., |total, (index, (a, b))| match (a - b).abs() {
            _ if a == b || (a.is_nan() && b.is_nan()) => Ok(total),
            error if error.is_finite() && error <= share * self.scale.max(a.abs()) => Ok(total + error),
            _ => Err(format!("was {:?} at element {index} and is now {:?}", a as f32, b as f32)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn differs(expected: &[f32], found: &[f32]) -> bool {
        Expected::new(Tensor::vector(expected.to_vec()), 0.).distance(&Tensor::vector(found.to_vec())).is_err()
    }

    #[test]
    fn rounding_passes_and_nothing_else_does() {
        let expected = [100., 0., f32::NAN, f32::INFINITY];
        assert!(!differs(&expected, &[100.001, 0.001, f32::NAN, f32::INFINITY]));
        assert!(differs(&expected, &[100., 0.1, f32::NAN, f32::INFINITY]));
        assert!(differs(&expected, &[100., f32::NAN, f32::NAN, f32::INFINITY]));
        assert!(differs(&expected, &[100., 0., 0., f32::INFINITY]));
        assert!(differs(&expected, &[100., 0., f32::NAN, f32::NEG_INFINITY]));
        assert!(differs(&expected, &[100., 0., f32::NAN, 1.]));
        assert!(differs(&expected, &expected[..3]));
    }

    #[test]
    fn a_masked_element_hides_no_error_in_the_others() {
        for mask in [-1e4, -1e9, f32::MIN] {
            assert!(differs(&[2., mask], &[2.01, mask]), "{mask}");
            assert!(!differs(&[2., mask], &[2.00001, mask * 0.99999]), "{mask}");
        }
        assert!(!differs(&[2., 3e3, 9e4], &[2.01, 3e3, 9e4]));
    }
}
