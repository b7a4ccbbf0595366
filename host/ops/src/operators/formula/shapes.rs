//! Operators that compute from sizes: window functions, sampling grids and centre crops.

use std::f64::consts::TAU;

use tensorcell_ir::DType;

use super::formula;
use super::term::{Term, Writer, op};
use crate::{Error, Operator, Result, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        formula(schemas::HANN_WINDOW, |f| window(f, &[0.5, -0.5])).with_cost(cost::linear),
        formula(schemas::HAMMING_WINDOW, hamming).with_cost(cost::linear),
        formula(schemas::BLACKMAN_WINDOW, |f| window(f, &[0.42, -0.5, 0.08])).with_cost(cost::linear),
        formula(schemas::AFFINE_GRID, affine_grid).with_cost(cost::linear),
        formula(schemas::CENTER_CROP_PAD, center_crop_pad).with_cost(cost::linear),
    ]
}

mod schemas {
    pub const HANN_WINDOW: &str = "HannWindow 17; (size: T1) -> (output: T2);
        <output_datatype = 1, periodic = 1>;
        T1: i32 i64; T2: numbers bf16";
    pub const HAMMING_WINDOW: &str = "HammingWindow 17 29; (size: T1) -> (output: T2);
        <output_datatype = 1, periodic = 1>; 29.. <alpha = 0.54, beta = 0.46>;
        T1: i32 i64; T2: numbers bf16";
    pub const BLACKMAN_WINDOW: &str = "BlackmanWindow 17; (size: T1) -> (output: T2);
        <output_datatype = 1, periodic = 1>;
        T1: i32 i64; T2: numbers bf16";
    pub const AFFINE_GRID: &str = "AffineGrid 20; (theta: T1, size: i64) -> (grid: T1);
        <align_corners = 0>;
        T1: floats bf16";
    pub const CENTER_CROP_PAD: &str = "CenterCropPad 18; (input_data: T, shape: Tind) -> (output_data: T);
        <axes?: ints>;
        T: basic bf16; Tind: i32 i64";
}

/// 0, 1, 2 and so on below `count`, as floats.
fn arange(count: Term<'_>) -> Term<'_> {
    op!(Range(count.literal(0), count, 1)).float()
}

fn hamming<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let [alpha, beta] = if f.version < 29 { [25.0 / 46.0, 21.0 / 46.0] } else { [0.54, 0.46] };
    window(f, &[f.float("alpha")?.map_or(alpha, f64::from), -f.float("beta")?.map_or(beta, f64::from)])
}

/// A sum of cosines, given the weight of each harmonic.
fn window<'w>(f: &'w Writer<'_>, weights: &[f64]) -> Result<Vec<Term<'w>>> {
    f.use_doubles();
    let size = f.term(0).cast(DType::I64);
    let period = size - i64::from(!f.flag("periodic", true)?);
    let turns = arange(size) / period.float();
    let harmonics = (1..).zip(&weights[1..]).map(|(k, &weight)| op!(Cos(turns * (TAU * f64::from(k)))) * weight);
    let sum = harmonics.fold(size.literal(weights[0]), |sum, harmonic| sum + harmonic);
    Ok(vec![sum.cast(f.dtype_attribute("output_datatype")?.unwrap_or(DType::F32))])
}

fn affine_grid<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let known = |input: usize, axis: usize| f.input(input).dims()?.get(axis)?.known();
    let Some(axes @ (2 | 3)) = known(0, 1).or(known(1, 0).map(|rank| rank - 2)) else {
        return Err(Error::Unsupported("a grid that is not known to have 2 or 3 axes".into()));
    };
    let theta = f.floats(0);
    let sizes = f.term(1);
    let ones = &[1; 3][..axes as usize];
    let column = |index: i64| op!(Gather(theta, index), axis = 2).reshape(&[&theta.size(0), &ones, &[axes]]);
    let mut grid = column(axes);
    for axis in 0..axes {
        let size = op!(Gather(sizes, 2 + axis));
        let span = if f.flag("align_corners", false)? { op!(Max(size - 1, 1)) } else { size };
        let places = (arange(size) * 2.0 - (size - 1).float()) / span.float();
        // The columns of theta are for x, y and z, which are the last axes first.
        let later = Vec::from_iter(1..=axes - axis);
        grid = grid + op!(Unsqueeze(places, later.as_slice())) * column(axes - 1 - axis);
    }
    Ok(vec![f.like(0, grid)?])
}

/// Negative padding crops, and division rounds towards zero, which puts an odd element at the end in both cases.
fn center_crop_pad<'w>(f: &'w Writer<'_>) -> Result<Vec<Term<'w>>> {
    let x = f.term(0);
    let axes = f.ints("axes")?;
    let sizes = axes.map_or(op!(Shape(x)), |axes| op!(Gather(op!(Shape(x)), axes)));
    let growth = f.term(1).cast(DType::I64) - sizes;
    let before = growth / 2;
    Ok(vec![op!(Pad(x, x.list(&[&before, &(growth - before)]), (), axes))])
}
