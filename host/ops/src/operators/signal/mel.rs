//! `MelWeightMatrix`.

use tensorcell_ir::{DType, Dim, Fact, Facts};

use super::length;
use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::kernels::convert::{read_scalar, write};
use crate::{Call, Inputs, Kernel, Operator, Result, cost};

pub(super) fn operator() -> Operator {
    Operator::define(schemas::MEL_WEIGHT_MATRIX, rule, |_| {
        Kernel::dense(|inputs, outputs, _| {
            let bands = outputs[0].shape[1];
            write(&mut outputs[0], |out| fill(inputs, bands, out))
        })
    })
    .with_cost(cost::linear)
}

mod schemas {
    pub const MEL_WEIGHT_MATRIX: &str = "MelWeightMatrix 17;
        (num_mel_bins: T1, dft_length: T1, sample_rate: T1, lower_edge_hertz: T2, upper_edge_hertz: T2)
            -> (output: T3);
        <output_datatype = 1>;
        T1: i32 i64; T2: floats bf16; T3: numbers bf16";
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let bands = length(call, 0, "num_mel_bins")?.unwrap_or(Dim::Unknown);
    let bins = &length(call, 1, "dft_length")?.unwrap_or(Dim::Unknown).div_floor(2) + 1;
    one(Fact::tensor(call.dtype_attribute("output_datatype")?.unwrap_or(DType::F32), [bins, bands]))
}

/// One triangle in each column, with corners that are evenly spaced in mels and rounded down to bins.
fn fill(inputs: Inputs<'_>, bands: usize, out: &mut [f64]) -> Result<()> {
    let number = |index, name| read_scalar::<f64>(inputs.get(index)?, name);
    let len = number(1, "dft_length")?;
    let rate = number(2, "sample_rate")?;
    let lower = number(3, "lower_edge_hertz")?;
    let upper = number(4, "upper_edge_hertz")?;
    let [low, high] = [lower, upper].map(|hertz| (hertz / 700.0).ln_1p());
    let corner = |index: usize| {
        let hertz = 700.0 * (low + (high - low) / (bands + 2) as f64 * index as f64).exp_m1();
        ((len + 1.0) * hertz / rate).floor() as usize
    };
    let bins = out.len() / bands;
    let fits = rate > 0.0 && 0.0 <= lower && lower <= upper && corner(bands) < bins && corner(bands + 1) <= bins;
    ensure!(fits, "its edges, {lower} and {upper} Hz, must rise from zero to half the sample rate of {rate}");
    out.fill(0.0);
    for band in 0..bands {
        let [left, peak, right] = [band, band + 1, band + 2].map(corner);
        (left..peak).for_each(|bin| out[bin * bands + band] = (bin - left) as f64 / (peak - left) as f64);
        (peak..right).for_each(|bin| out[bin * bands + band] = (right - bin) as f64 / (right - peak) as f64);
        out[peak * bands + band] = 1.0;
    }
    Ok(())
}

#[test]
fn cases() {
    crate::cases::check(
        "
        17 MelWeightMatrix: i64[]{1}; i64[]{8}; i64[]{800}; f32[]{0}; f32[]{400} -> f32[5,1]{0,1,0,0,0}
        17 MelWeightMatrix: i64[]{2}; i64[]{8}; i64[]{800}; f32[]{0}; f32[]{4000} -> error: half the sample rate
        ",
    );
}
