//! `Det`, by Gaussian elimination with partial pivoting in float64.

use rten_simd::SimdOp;
use tensorcell_ir::{Fact, Facts};

use crate::framework::call::one;
use crate::framework::error::invalid;
use crate::framework::memory::scratch;
use crate::kernels::convert::{read, write};
use crate::kernels::number::FLOATS;
use crate::kernels::simd::Multiversioned;
use crate::{Call, Kernel, Operator, Result, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![Operator::define(schemas::DET, rule, kernel).with_cost(operations)]
}

mod schemas {
    pub const DET: &str = "Det 11 22; (X: T) -> (Y: T); T: floats; 22.. T: bf16";
}

/// Elimination takes n³ operations for each matrix.
fn operations(sizes: &cost::Sizes<'_>) -> f64 {
    cost::size(sizes.first()) * sizes.longest_axis()
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    match call.dims(0)? {
        [batch @ .., rows, columns] if !rows.differs(columns) => {
            one(Fact::tensor(call.dtype(0), batch.iter().cloned()))
        }
        dims => Err(invalid!("it needs square matrices, but has shape {dims:?}")),
    }
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    call.require(0, FLOATS)?;
    Kernel::dense(|inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let side = x.shape[x.shape.len() - 1];
        let x = &read::<f64>(x)?[..];
        write::<f64>(&mut outputs[0], |out| {
            threads.rows(out, 1, side * side * (1 + side / 8), |first, out| {
                let mut matrix = scratch::<[f64; LANES]>(&[side, side.div_ceil(LANES)])?;
                for (index, out) in (first..).zip(out) {
                    for (number, row) in matrix.chunks_exact_mut(side.div_ceil(LANES).max(1)).enumerate() {
                        row[row.len() - 1] = [0.0; LANES];
                        row.as_flattened_mut()[..side].copy_from_slice(&x[(index * side + number) * side..][..side]);
                    }
                    *out = Multiversioned::new(
                        #[inline(always)]
                        || eliminate(&mut matrix, side),
                    )
                    .dispatch();
                }
                Ok(())
            })
        })
    })
}

/// Rows are padded to whole vectors of this many.
const LANES: usize = 8;

#[inline(always)]
fn eliminate(matrix: &mut [[f64; LANES]], side: usize) -> f64 {
    let mut product = 1.0;
    let width = side.div_ceil(LANES);
    for column in 0..side {
        let vector = column / LANES;
        let lane = column % LANES;
        // Compared as bits, magnitudes are in order and NaN is the largest.
        let size = |&row: &usize| matrix[row * width + vector][lane].abs().to_bits();
        let best = (column..side).rev().max_by_key(size).unwrap_or(column);
        let (top, below) = matrix[column * width..].split_at_mut(width);
        if best != column {
            top.swap_with_slice(&mut below[(best - column - 1) * width..][..width]);
            product = -product;
        }
        let pivot = top[vector][lane];
        if pivot == 0.0 {
            return 0.0;
        }
        product *= pivot;
        if side > 64 {
            crate::progress(side * side);
        }
        for row in below.chunks_exact_mut(width) {
            let factor = row[vector][lane] / pivot;
            for (values, above) in row[vector..].iter_mut().zip(&top[vector..]) {
                let mut changed = *values;
                changed.iter_mut().zip(*above).for_each(|(value, above)| *value -= factor * above);
                *values = changed;
                // Keeps the compiler from vectorising across vectors.
                std::hint::black_box(());
            }
        }
    }
    product
}

#[test]
fn cases() {
    crate::cases::check(
        "
        11 Det: f32[2,2,2]{0,1,2,3,1,2,2,4} -> f32[2]{-2,0}
        22 Det: f64[3,3]{2,0,1,1,3,2,1,1,4} -> f64[]{18}
        11 Det: f32[0,0]{} -> f32[]{1}
        11 Det: f32[2,3]{1} -> error: square matrices
        ",
    );
}
