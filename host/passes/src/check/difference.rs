//! Whether two results differ by more than rounding.

use std::fmt;

use half::{bf16, f16};
use tensorcell_ir::{DType, Tensor};
use tensorcell_ops::Value;

use super::values::tensors_in;

/// A number of at least this magnitude may be what a mask uses for minus infinity, such as -1e4 or the lowest float.
pub(super) const MASK_MAGNITUDE: f64 = 5e3;

/// The fraction of a tensor's scale by which rounding in this type may move an element.
pub(super) fn tolerance(dtype: DType) -> Option<f64> {
    match dtype {
        DType::F64 | DType::F32 => Some(1e-4),
        DType::F16 => Some(1e-2),
        DType::BF16 => Some(5e-2),
        _ => None,
    }
}

/// Whether this is a float of 16 bits or more. Only those are compared with a tolerance.
pub(super) fn is_wide_float(dtype: DType) -> bool {
    tolerance(dtype).is_some()
}

/// Evaluates `$body` with `$floats` as a function from the bytes of a tensor of type `$dtype` to its elements. Each
/// type gets a loop of its own, and no tensor is copied.
macro_rules! with_floats {
    ($dtype:expr, |$floats:ident| $body:expr) => {
        match $dtype {
            DType::F64 => with_floats!(@ f64, $floats, $body),
            DType::F16 => with_floats!(@ f16, $floats, $body),
            DType::BF16 => with_floats!(@ bf16, $floats, $body),
            _ => with_floats!(@ f32, $floats, $body),
        }
    };
    (@ $type:ty, $floats:ident, $body:expr) => {{
        fn $floats(bytes: &[u8]) -> impl Iterator<Item = f64> {
            bytes.as_chunks().0.iter().map(|&element| f64::from(<$type>::from_le_bytes(element)))
        }
        $body
    }};
}

/// Folds the elements of a tensor of floats. Any other tensor counts as empty.
pub(super) fn fold_floats<T>(tensor: &Tensor, start: T, step: impl FnMut(T, f64) -> T) -> T {
    if !is_wide_float(tensor.dtype()) {
        return start;
    }
    with_floats!(tensor.dtype(), |floats| floats(tensor.bytes()).fold(start, step))
}

/// The bits of a float32 without its sign. They order numbers by size with NaN last, and loops over them vectorise.
fn magnitude(element: f64) -> i32 {
    (element as f32).to_bits() as i32 & i32::MAX
}

const INFINITY: i32 = f32::INFINITY.to_bits() as i32;

/// Which kinds of numbers a value holds.
#[derive(Clone, Copy, Default)]
pub(super) struct Finiteness {
    pub has_nan: bool,
    pub has_infinity: bool,
    /// Without a finite element, a comparison with the value proves nothing.
    pub has_finite: bool,
}

impl Finiteness {
    pub fn of(value: &Value) -> Self {
        match value {
            Value::Tensor(tensor) if is_wide_float(tensor.dtype()) => {
                let (least, greatest, infinities) = fold_floats(tensor, (i32::MAX, 0, 0), |so_far, element| {
                    let size = magnitude(element);
                    (so_far.0.min(size), so_far.1.max(size), so_far.2 | i32::from(size == INFINITY))
                });
                Self { has_nan: greatest > INFINITY, has_infinity: infinities != 0, has_finite: least < INFINITY }
            }
            Value::Tensor(tensor) => Self { has_finite: !tensor.is_empty(), ..Self::default() },
            _ => Self { has_finite: true, ..Self::default() },
        }
    }
}

/// How a value differs from the original's. It prints as the end of a sentence about the value.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Difference {
    Type {
        was: String,
        now: String,
    },
    /// Elements that are not numbers differ.
    Other,
    /// A node on the way to it refuses its inputs, for this reason.
    Refused(String),
    /// The element with the largest error, among `count` that are wrong.
    Element {
        index: usize,
        was: f64,
        now: f64,
        count: usize,
    },
}

impl Difference {
    /// Whether a number has become NaN or infinite, which is an error whatever the original computes elsewhere.
    pub fn is_no_longer_finite(&self) -> bool {
        matches!(self, Self::Element { was, now, .. } if was.is_finite() && !now.is_finite())
    }

    /// The largest absolute error. It is infinite for a difference that is not numeric.
    pub fn error(&self) -> f64 {
        match *self {
            Self::Element { was, now, .. } if (was - now).is_finite() => (was - now).abs(),
            _ => f64::INFINITY,
        }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Type { was, now } => write!(f, "was {was} and is now {now}"),
            Self::Refused(reason) => write!(f, "can no longer be computed ({reason})"),
            Self::Other => f.write_str("has other elements"),
            &Self::Element { index, was, now, .. } => {
                let [error, was, now] = [self.error(), was, now].map(|number| number as f32);
                write!(f, "has a largest error of {error:?} (element {index} was {was:?} and is now {now:?})")
            }
        }
    }
}

/// A result of the model before the pass.
pub(super) struct Expected {
    pub tensor: Tensor,
    /// `None` where elements must be equal.
    tolerance: Option<f64>,
    /// The largest magnitude, ignoring mask values. Errors are relative to it, because the error of a reordered sum
    /// scales with its terms and not with its total.
    scale: f64,
}

impl Expected {
    pub fn new(tensor: Tensor, least_tolerance: f64) -> Self {
        let huge = magnitude(MASK_MAGNITUDE);
        let sizes = fold_floats(&tensor, [0, INFINITY, 0], |[ordinary, least_huge, largest], element| {
            let size = magnitude(element);
            let below = |limit: i32| if size < limit { size } else { 0 };
            [
                ordinary.max(below(huge)),
                least_huge.min(if size < huge { INFINITY } else { size }),
                largest.max(below(INFINITY)),
            ]
        });
        let [ordinary, least_huge, largest] = sizes.map(|size| f64::from(f32::from_bits(size as u32)));
        let scale = if ordinary > 0. && least_huge > 50. * ordinary { ordinary } else { largest };
        Self { tolerance: tolerance(tensor.dtype()).map(|own| own.max(least_tolerance)), scale, tensor }
    }

    /// Whether the first few elements of `found` are right, which rules out most other tensors at little cost.
    pub fn starts_alike(&self, found: &Tensor) -> bool {
        let is_alike = (self.tensor.dtype(), self.tensor.shape()) == (found.dtype(), found.shape());
        is_alike && self.error_within(found, 256).is_ok()
    }

    fn error_within(&self, found: &Tensor, elements: usize) -> Result<f64, Difference> {
        let allowed = |was: f64| self.tolerance.unwrap_or(0.) * self.scale.max(was.abs());
        with_floats!(found.dtype(), |floats| {
            total_error(floats(self.tensor.bytes()).zip(floats(found.bytes())).take(elements), allowed)
        })
    }

    /// The summed error of `found`, or the difference if it exceeds the tolerance.
    pub fn distance(&self, found: &Tensor) -> Result<f64, Difference> {
        let expected = &self.tensor;
        if (expected.dtype(), expected.shape()) != (found.dtype(), found.shape()) {
            return Err(Difference::Type { was: expected.ty().to_string(), now: found.ty().to_string() });
        }
        if expected == found {
            return Ok(0.);
        }
        if self.tolerance.is_some() {
            return self.error_within(found, usize::MAX);
        }
        let (was, now) = expected.to_f64s().zip(found.to_f64s()).ok_or(Difference::Other)?;
        // Large integers may differ in digits that a float lacks.
        total_error(was.into_iter().zip(now), |_| 0.).and(Err(Difference::Other))
    }
}

fn total_error(pairs: impl Iterator<Item = (f64, f64)>, allowed: impl Fn(f64) -> f64) -> Result<f64, Difference> {
    let rank = |difference: &Difference| (difference.is_no_longer_finite(), difference.error());
    let mut total = 0.;
    let mut count = 0;
    let mut worst = None::<Difference>;
    for (index, (was, now)) in pairs.enumerate() {
        let error = (was - now).abs();
        if error.is_finite() && error <= allowed(was) {
            total += error;
        } else if was != now && !(was.is_nan() && now.is_nan()) {
            count += 1;
            let wrong = Difference::Element { index, was, now, count };
            if worst.as_ref().is_none_or(|worst| rank(&wrong) > rank(worst)) {
                worst = Some(wrong);
            }
        }
    }
    match worst {
        Some(Difference::Element { index, was, now, .. }) => Err(Difference::Element { index, was, now, count }),
        _ => Ok(total),
    }
}

/// The first difference between the tensors in two values of any kind.
pub(super) fn difference(expected: &Value, found: &Value, least_tolerance: f64) -> Option<Difference> {
    if std::mem::discriminant(expected) != std::mem::discriminant(found) {
        return Some(Difference::Type { was: expected.to_string(), now: found.to_string() });
    }
    first_difference(tensors_in(expected), &tensors_in(found), least_tolerance)
}

/// Where the lengths of the lists could differ, an earlier tensor holds the length.
pub(super) fn first_difference(expected: Vec<Tensor>, found: &[Tensor], least_tolerance: f64) -> Option<Difference> {
    let mut changed = expected.into_iter().zip(found).filter(|(expected, found)| expected != *found);
    changed.find_map(|(expected, found)| Expected::new(expected, least_tolerance).distance(found).err())
}

/// Whether an error is about as small as the one that random rounding caused in the same value. Noise in mask values
/// does not count.
pub(super) fn is_within_noise(found: &Difference, expected: &Value, noisy: &Value) -> bool {
    let pairs = tensors_in(expected).into_iter().zip(tensors_in(noisy));
    let size = if let Difference::Element { was, .. } = found { was.abs() } else { 0. };
    let largest = |(expected, noisy): (Tensor, Tensor)| {
        let pairs = expected.to_f64s()?.into_iter().zip(noisy.to_f64s()?);
        let scale =
            if is_wide_float(expected.dtype()) { Expected::new(expected, 0.).scale.max(size) } else { f64::INFINITY };
        // The scale is rounded to float32.
        let errors = pairs.filter(|(was, _)| was.abs() <= 2. * scale).map(|(was, now)| (was - now).abs());
        Some(errors.filter(|error| error.is_finite()).fold(0., f64::max))
    };
    found.error() <= 4. * pairs.filter_map(largest).fold(0., f64::max)
}

/// Whether two 8-bit tensors differ only in a few elements, and by 1, as the results of two correct quantisers may.
pub(super) fn differs_by_one_step(expected: &Value, found: &Value) -> bool {
    let is_bytes = |tensor: &Tensor| matches!(tensor.dtype(), DType::U8 | DType::I8) && tensor.len() >= 64;
    expected.tensor().is_ok_and(is_bytes)
        && difference(expected, found, 0.).is_some_and(|difference| match difference {
            Difference::Element { count, .. } => {
                difference.error() == 1. && count <= expected.tensor().map_or(0, Tensor::len).div_ceil(500)
            }
            _ => false,
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(expected: &[f32], found: &[f32]) -> Option<Difference> {
        difference(&Tensor::vector(expected.to_vec()).into(), &Tensor::vector(found.to_vec()).into(), 0.)
    }

    fn differs(expected: &[f32], found: &[f32]) -> bool {
        compare(expected, found).is_some()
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

    #[test]
    fn the_largest_error_is_reported_and_not_the_first() {
        let found = compare(&[1., 2., 3.], &[1.5, 4., 3.]).unwrap();
        assert_eq!(found, Difference::Element { index: 1, was: 2., now: 4., count: 2 });
        assert_eq!(found.to_string(), "has a largest error of 2.0 (element 1 was 2.0 and is now 4.0)");
    }
}
