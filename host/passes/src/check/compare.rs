//! Whether two results differ by more than rounding.

use tensorcell_ir::{DType, Tensor};

/// Whether a comparison with this result could show anything.
pub(super) fn is_telling(tensor: &Tensor) -> bool {
    tensor.to_f64s().map_or(!tensor.is_empty(), |values| values.into_iter().any(f64::is_finite))
}

/// Completes a sentence about the output, if `found` is not `expected`.
pub(super) fn difference(expected: &Tensor, found: &Tensor) -> Option<String> {
    if expected.ty() != found.ty() {
        return Some(format!("was {} and is now {}", expected.ty(), found.ty()));
    }
    // A share of the largest element, since reordered sums lose digits of their terms and not of their total.
    let share = match expected.dtype() {
        DType::F64 | DType::F32 => 1e-4,
        DType::F16 => 1e-2,
        DType::BF16 => 5e-2,
        _ => return (expected != found).then(|| "has other elements".into()),
    };
    let (expected, found) = (expected.to_f64s()?, found.to_f64s()?);
    let largest = expected.iter().filter(|value| value.is_finite()).fold(0., |most, value| value.abs().max(most));
    let agree = |a: f64, b: f64| a == b || (a.is_nan() && b.is_nan()) || (a - b).abs() <= share * largest;
    let index = expected.iter().zip(&found).position(|(&a, &b)| !agree(a, b))?;
    Some(format!("was {:?} at element {index} and is now {:?}", expected[index] as f32, found[index] as f32))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_passes_and_nothing_else_does() {
        let expected = Tensor::vector(vec![100., 0., f32::NAN, f32::INFINITY]);
        let differs = |found: [f32; 4]| difference(&expected, &Tensor::vector(found.to_vec())).is_some();
        assert!(!differs([100.001, 0.001, f32::NAN, f32::INFINITY]));
        assert!(differs([100., 0.1, f32::NAN, f32::INFINITY]));
        assert!(differs([100., f32::NAN, f32::NAN, f32::INFINITY]));
        assert!(differs([100., 0., 0., f32::INFINITY]));
        assert!(differs([100., 0., f32::NAN, f32::NEG_INFINITY]));
        assert!(difference(&expected, &expected.reshaped(&[2, 2]).unwrap()).is_some());
    }
}
