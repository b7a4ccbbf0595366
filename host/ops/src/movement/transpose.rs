//! `Transpose`.

use tensorcell_ir::{Fact, Facts, Shape};

use crate::call::one;
use crate::convert::width;
use crate::error::ensure;
use crate::strided::{Walk, strides, with_width};
use crate::symbolic::{axis_indices, follow, of_rank};
use crate::threads::Shared;
use crate::{Call, Kernel, Operator, Result, Threads, View};

pub(super) fn operators() -> Vec<Operator> {
    vec![Operator::new("Transpose", 1..=1, rule, |call| crate::widen::unpacking(call, kernel(call)?))]
}

fn permutation(perm: Option<&[i64]>, rank: usize) -> Result<Shape> {
    let Some(perm) = perm else { return Ok((0..rank).rev().collect()) };
    ensure!(perm.len() == rank, "its perm {perm:?} does not fit rank {rank}");
    axis_indices(perm, rank)
}

fn walk(shape: &[usize], perm: &[usize]) -> Walk<1> {
    let strides = strides(shape);
    Walk::new(perm.iter().map(|&axis| (shape[axis], [strides[axis] as isize])), [0])
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let (x, perm) = (call.input(0), call.ints("perm")?);
    if let (None, Some(perm)) = (x.dims(), perm) {
        return one(of_rank(x.dtype(), perm.len()));
    }
    let dims = call.dims(0)?;
    let perm = permutation(perm, dims.len())?;
    one(follow(Fact::tensor(x.dtype(), perm.iter().map(|&axis| dims[axis].clone())), |_| {
        let elements = x.elements()?;
        Some(walk(&x.shape()?, &perm).pick(&elements, elements.len()))
    }))
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    let perm = call.ints("perm")?.map(<[i64]>::to_vec);
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        transpose(x, &permutation(perm.as_deref(), x.shape.len())?, outputs[0].bytes, threads)
    })
}

/// The side of the squares that are transposed in registers.
const SIDE: usize = 4;
/// The rows of the result that one task writes: together they use whole cache lines of the source.
const BAND: usize = 16;
/// The columns of a band that are finished before the next are begun.
const REACH: usize = 64;

/// Writes `x` with axis `perm[i]` as axis `i`. Neither side needs to be aligned.
pub(crate) fn transpose(x: View<'_>, perm: &[usize], out: &mut [u8], threads: &dyn Threads) -> Result<()> {
    let walk = walk(x.shape, perm);
    match walk.outer.iter().position(|&(_, step)| step == [1]) {
        Some(axis) if !out.is_empty() && walk.inner.0 >= SIDE && walk.outer[axis].0 >= SIDE => {
            with_width!(width(x.dtype)?, W => {
                by_bands::<W>(&walk, axis, x.bytes.as_chunks().0, out.as_chunks_mut().0, threads)
            })
        }
        _ => walk.copy(x, out, threads),
    }
}

/// Transposes the planes of `axis`, along which the source is contiguous, and the last axis, along which the result is.
fn by_bands<const W: usize>(
    walk: &Walk<1>,
    axis: usize,
    x: &[[u8; W]],
    out: &mut [[u8; W]],
    threads: &dyn Threads,
) -> Result<()> {
    let (rows, columns, source_step) = (walk.outer[axis].0, walk.inner.0, walk.inner.1[0] as usize);
    let out_strides = strides(&walk.outer.iter().map(|&(size, _)| size).chain([columns]).collect::<Shape>());
    let (out_step, bands) = (out_strides[axis], rows.div_ceil(BAND));
    let others = walk.outer.iter().zip(&out_strides).enumerate().filter(|&(other, _)| other != axis);
    let planes = Walk::new(others.map(|(_, (&(size, [from]), &to))| (size, [from, to as isize])), [0, 0]);
    let (tasks, out) = (out.len() / (rows * columns) * bands, Shared::new(out));
    threads.ranges(tasks, 2 * BAND.min(rows) * columns, |tasks| {
        let first_plane = tasks.start / bands;
        planes.runs(first_plane..tasks.end.div_ceil(bands), |done, len, at| {
            for plane in 0..len {
                let [from, to] = [0, 1].map(|side| at[side] + plane * planes.inner.1[side] as usize);
                let first_task = (first_plane + done + plane) * bands;
                for band in tasks.start.saturating_sub(first_task)..bands.min(tasks.end - first_task) {
                    let (top, height) = (band * BAND, BAND.min(rows - band * BAND));
                    let source = &x[from + top..][..(columns - 1) * source_step + height];
                    let start = to + top * out_step;
                    let target = out.pointer(start..start + (height - 1) * out_step + columns);
                    // SAFETY: both ranges were just checked, and no other task has these rows of this plane.
                    unsafe { band_into(source.as_ptr(), source_step, target, out_step, height, columns) };
                }
            }
        });
        Ok(())
    })
}

/// Sets `out[row * columns + column]` to `x[column * step + row]`. There is at least one of each.
pub(crate) fn transpose_band(x: &[[u8; 4]], step: usize, out: &mut [[u8; 4]], rows: usize, columns: usize) {
    let (x, out) = (&x[..(columns - 1) * step + rows], &mut out[..rows * columns]);
    // SAFETY: both slices were just cut to those places.
    unsafe { band_into(x.as_ptr(), step, out.as_mut_ptr(), columns, rows, columns) }
}

/// Sets `out[row * out_step + column]` to `x[column * x_step + row]`.
///
/// # Safety
/// Those places must be valid for each row and column, and the caller's alone to write.
unsafe fn band_into<const W: usize>(
    x: *const [u8; W],
    x_step: usize,
    out: *mut [u8; W],
    out_step: usize,
    rows: usize,
    columns: usize,
) {
    let (whole_rows, whole_columns) = (rows - rows % SIDE, columns - columns % SIDE);
    let places =
        |row: usize, column: usize| (x.wrapping_add(column * x_step + row), out.wrapping_add(row * out_step + column));
    for left in (0..whole_columns).step_by(REACH) {
        for row in (0..whole_rows).step_by(SIDE) {
            for column in (left..whole_columns.min(left + REACH)).step_by(SIDE) {
                let (from, to) = places(row, column);
                // SAFETY: the square lies within the rows and columns.
                unsafe { square_into(from, x_step, to, out_step) };
            }
        }
    }
    for row in 0..rows {
        for column in if row < whole_rows { whole_columns } else { 0 }..columns {
            let (from, to) = places(row, column);
            // SAFETY: the element lies within the rows and columns.
            unsafe { *to = *from };
        }
    }
}

/// [`band_into`] for [`SIDE`] rows and columns.
#[inline(always)]
unsafe fn square_into<const W: usize>(x: *const [u8; W], x_step: usize, out: *mut [u8; W], out_step: usize) {
    #[cfg(target_arch = "x86_64")]
    if W == 4 {
        use std::arch::x86_64::{_MM_TRANSPOSE4_PS, _mm_loadu_ps, _mm_storeu_ps};
        // SAFETY: every x86-64 has SSE, these accesses need no alignment, and the caller vouches for the square.
        unsafe {
            let [mut a, mut b, mut c, mut d] = [0, 1, 2, 3].map(|column| _mm_loadu_ps(x.add(column * x_step).cast()));
            _MM_TRANSPOSE4_PS(&mut a, &mut b, &mut c, &mut d);
            for (row, values) in [a, b, c, d].into_iter().enumerate() {
                _mm_storeu_ps(out.add(row * out_step).cast(), values);
            }
        }
        return;
    }
    #[cfg(target_arch = "x86_64")]
    if W == 1 {
        use std::arch::x86_64::{_mm_cvtsi32_si128, _mm_unpacklo_epi8, _mm_unpacklo_epi16};
        // SAFETY: as above, with SSE2.
        unsafe {
            let load = |column: usize| _mm_cvtsi32_si128(x.add(column * x_step).cast::<i32>().read_unaligned());
            let square = _mm_unpacklo_epi16(_mm_unpacklo_epi8(load(0), load(1)), _mm_unpacklo_epi8(load(2), load(3)));
            for (row, values) in bytemuck::cast::<_, [i32; SIDE]>(square).into_iter().enumerate() {
                out.add(row * out_step).cast::<i32>().write_unaligned(values);
            }
        }
        return;
    }
    for row in 0..SIDE {
        for column in 0..SIDE {
            // SAFETY: the caller vouches for the square.
            unsafe { *out.add(row * out_step + column) = *x.add(column * x_step + row) };
        }
    }
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 Transpose: i64[2,3]{1,2,3,4,5,6} -> i64[3,2]{1,4,2,5,3,6}
        13 Transpose<perm=[1, 0, 2]>: u8[2,2,1]{1,2,3,4} -> u8[2,2,1]{1,3,2,4}
        13 Transpose<perm=[0]>: f32[2,3]{1,-2,3,4,5,-6} -> error: does not fit rank 2
        "#,
    );
}
