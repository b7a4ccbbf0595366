//! GELU without branches or calls, so that the compiler turns the loop into 128-bit vector instructions.

/// `x * sigmoid(2u)`, which is `x * (1 + tanh(u)) / 2`, where `u = sqrt(2 / pi) * (x + 0.044715 * x^3)`.
#[cfg_attr(target_arch = "wasm32", target_feature(enable = "simd128"))]
pub fn gelu(values: &mut [f32]) {
    const SCALE: f32 = -2.0 * 0.797_884_6 * std::f32::consts::LOG2_E;
    for x in values {
        *x /= 1.0 + exp2(*x * (SCALE + SCALE * 0.044715 * *x * *x));
    }
}

/// Two to a power, within 4e-6 of its value. It is infinite from 128 on.
#[inline(always)]
fn exp2(power: f32) -> f32 {
    // Adding this leaves the nearest integer, as a biased exponent, in the low bits.
    const ROUND: f32 = 12_582_912.0 + 127.0;
    let power = if power < -126.0 { -126.0 } else { power };
    let power = if 128.0 < power { 128.0 } else { power };
    let rounded = power + ROUND;
    let t = (power - (rounded - ROUND)) * std::f32::consts::LN_2;
    let series = 1.0 + t * (1.0 + t * (1.0 / 2.0 + t * (1.0 / 6.0 + t * (1.0 / 24.0 + t * (1.0 / 120.0)))));
    series * f32::from_bits(rounded.to_bits() << 23)
}
