//! Branch-free trigonometric and hyperbolic functions.

use std::f32::consts::{FRAC_PI_2, FRAC_PI_4, SQRT_2};
use std::f64::consts::{FRAC_1_PI, PI};

/// `atan2` for non-negative arguments.
#[inline(always)]
fn angle(rise: f32, run: f32) -> f32 {
    // Range reduction: rotating by π/2 or π/4 leaves a tangent of at most tan(π/8).
    let is_steep = rise > (SQRT_2 + 1.0) * run;
    let is_flat = rise <= (SQRT_2 - 1.0) * run;
    let pick = |steep: f32, flat: f32, between: f32| {
        if is_steep {
            steep
        } else if is_flat {
            flat
        } else {
            between
        }
    };
    let tangent = pick(-run, rise, rise - run) / pick(rise, run, rise + run);
    let square = tangent * tangent;
    let terms = [17f32, -15.0, 13.0, -11.0, 9.0, -7.0, 5.0, -3.0];
    let series = terms.iter().fold(0.0, |sum, term| (sum + term.recip()) * square);
    pick(FRAC_PI_2, 0.0, FRAC_PI_4) + (tangent + tangent * series)
}

#[inline(always)]
pub(super) fn atan(x: f32) -> f32 {
    angle(x.abs(), 1.0).copysign(x)
}

#[inline(always)]
pub(super) fn asin(x: f32) -> f32 {
    angle(x.abs(), ((1.0 - x) * (1.0 + x)).sqrt()).copysign(x)
}

#[inline(always)]
pub(super) fn acos(x: f32) -> f32 {
    let acute = angle(((1.0 - x) * (1.0 + x)).sqrt(), x.abs());
    if x < 0.0 { 2.0 * FRAC_PI_2 - acute } else { acute }
}

/// The sine of `x`, or its cosine with `COSINE`.
#[inline]
pub(super) fn sin_cos<const COSINE: bool>(x: f64) -> f64 {
    /// Adding this rounds to an integer, which is then in the low bits.
    const ROUNDING_SHIFT: f64 = (3u64 << 51) as f64;
    /// π in three parts (Cody-Waite). The first two have exact products with any multiple that is used below.
    const HIGH: f64 = f64::from_bits(PI.to_bits() >> 24 << 24);
    const PARTS: [f64; 3] = [HIGH, PI - HIGH, 1.224_646_799_147_353_2e-16];
    /// Taylor's series, from the last term to the second.
    const TERMS: [f64; 11] = {
        let mut terms = [0.0; 11];
        let mut term = 1.0;
        let mut index = 0;
        while index < 11 {
            term /= -(((2 * index + 2) * (2 * index + 3)) as f64);
            terms[10 - index] = term;
            index = index + 1;
        }
        terms
    };
    if !(1e-9..1e5).contains(&x.abs()) {
        // MinGW's library loses digits as the angle grows.
        return if COSINE { libm::cos(x) } else { libm::sin(x) };
    }
    let shift = if COSINE { 0.5 } else { 0.0 };
    let rounded = x * FRAC_1_PI + shift + ROUNDING_SHIFT;
    let rest = PARTS.iter().fold(x, |rest, part| rest - (rounded - ROUNDING_SHIFT - shift) * part);
    let series = TERMS.iter().fold(0.0, |sum, term| (sum + term) * (rest * rest));
    f64::from_bits((rest + rest * series).to_bits() ^ rounded.to_bits() << 63)
}

/// Near zero by Lambert's continued fraction, and elsewhere by the exponential.
#[inline]
pub(super) fn tanh(x: f64) -> f64 {
    let square = x * x;
    let above = ((square + 378.0) * square + 17325.0) * square + 135135.0;
    let below = ((28.0 * square + 3150.0) * square + 62370.0) * square + 135135.0;
    let far = (1.0 - 2.0 / ((2.0 * x.abs()).exp() + 1.0)).copysign(x);
    std::hint::select_unpredictable(square < 0.16, x * (above / below), far)
}

#[test]
fn results_agree_with_the_standard_library() {
    let steps = (-4000..=4000).map(|step| f64::from(step) / 4000.0);
    let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, -0.0, 1e-30, PI, PI / 2.0];
    for x in steps.flat_map(|x| [x, x * 1e-4, x * 7.0, x * 2e5]).chain(special) {
        let check = |got: f64, want: f64, epsilon: f64| {
            let same = (got - want).abs() <= 4.0 * epsilon * want.abs() && got.signum() == want.signum();
            assert!(same || got.is_nan() && want.is_nan(), "{x}: {got} for {want}");
        };
        check(sin_cos::<false>(x), libm::sin(x), f64::EPSILON);
        check(sin_cos::<true>(x), libm::cos(x), f64::EPSILON);
        check(tanh(x), x.tanh(), f64::EPSILON);
        let single = x as f32;
        let x = f64::from(x as f32);
        let epsilon = f32::EPSILON.into();
        check(atan(single).into(), x.atan(), epsilon);
        check(asin(single).into(), x.asin(), epsilon);
        check(acos(single).into(), x.acos(), epsilon);
    }
}
