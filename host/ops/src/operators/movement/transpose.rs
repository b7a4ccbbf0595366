//! `Transpose`.

use tensorcell_ir::{Fact, Facts, Shape};

use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::framework::symbolic::{axis_indices, of_rank, propagate_values};
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::width;
use crate::kernels::strided::{StridedLayout, strides, with_width};
use crate::operators::strings;
use crate::{Call, Kernel, Operator, Result, Threads, Traits, View};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::TRANSPOSE, rule, |call| crate::kernels::widen::unpacking(call, kernel(call)?))
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .on_strings(strings::moving),
    ]
}

mod schemas {
    pub const TRANSPOSE: &str = "Transpose 1 13 21 23 24 25; (data: T) -> (transposed: T);
        <perm?: ints>;
        T: basic; 13.. T: bf16; 21.. T: float8 i4 u4; 23.. T: f4e2m1; 24.. T: f8e8m0; 25.. T: i2 u2";
}

pub(crate) fn permutation(perm: Option<&[i64]>, rank: usize) -> Result<Shape> {
    let Some(perm) = perm else { return Ok((0..rank).rev().collect()) };
    ensure!(perm.len() == rank, "its perm {perm:?} does not fit rank {rank}");
    axis_indices(perm, rank)
}

fn walk(shape: &[usize], perm: &[usize]) -> StridedLayout<1> {
    let strides = strides(shape);
    StridedLayout::new(perm.iter().map(|&axis| (shape[axis], [strides[axis] as isize])), [0])
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let x = call.input(0);
    let perm = call.ints("perm")?;
    if let (None, Some(perm)) = (x.dims(), perm) {
        return one(of_rank(x.dtype(), perm.len()));
    }
    let dims = call.dims(0)?;
    let perm = permutation(perm, dims.len())?;
    one(propagate_values(Fact::tensor(x.dtype(), perm.iter().map(|&axis| dims[axis].clone())), |_| {
        let elements = x.elements()?;
        Some(walk(&x.shape()?, &perm).gather(&elements, elements.len()))
    }))
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    let perm = call.ints("perm")?.map(<[i64]>::to_vec);
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        transpose(x, &permutation(perm.as_deref(), x.shape.len())?, outputs[0].bytes, threads)
    })
}

/// The side of the squares that are transposed in registers, for elements of four bytes or more.
const SIDE: usize = 4;
/// The same for narrower elements.
const NARROW_SIDE: usize = 8;
/// The rows of the result that one task writes: together they use whole cache lines of the source.
const BAND: usize = 16;
/// The columns of a band that are finished before the next are begun.
const COLUMN_BLOCK: usize = 64;

/// Writes `x` with axis `perm[i]` as axis `i`. Neither side needs to be aligned.
pub(crate) fn transpose(x: View<'_>, perm: &[usize], out: &mut [u8], threads: &dyn Threads) -> Result<()> {
    let walk = walk(x.shape, perm);
    match walk.outer.iter().position(|&(_, step)| step == [1]) {
        Some(axis) if !out.is_empty() && walk.inner.0 >= SIDE && walk.outer[axis].0 >= SIDE => {
            with_width!(width(x.dtype)?, W => {
                by_bands::<W>(&walk, axis, x.bytes.as_chunks().0, out.as_chunks_mut().0, threads)
            })
        }
        Some(axis) if axis + 1 == walk.outer.len() && matches!(walk.inner.0, 2 | 3) && walk.outer[axis].0 > 8 => {
            with_width!(width(x.dtype)?, W => match (x.bytes.as_chunks::<W>().0, out.as_chunks_mut().0) {
                (x, out) if walk.inner.0 == 2 => interleave::<W, 2>(&walk, x, out, threads),
                (x, out) => interleave::<W, 3>(&walk, x, out, threads),
            })
        }
        _ => walk.copy(x, out, threads),
    }
}

/// For a last axis of a few elements, such as colours, each of which comes from its own plane.
fn interleave<const W: usize, const PLANES: usize>(
    walk: &StridedLayout<1>,
    x: &[[u8; W]],
    out: &mut [[u8; W]],
    threads: &dyn Threads,
) -> Result<()> {
    let pixels = StridedLayout::new(walk.outer.iter().copied(), [0]);
    let step = walk.inner.1[0] as usize;
    threads.rows(out.as_chunks_mut::<PLANES>().0, 1, PLANES, |first, out| {
        pixels.runs(first..first + out.len(), |done, len, [at]| {
            let planes: [_; PLANES] = std::array::from_fn(|plane| &x[at + plane * step..][..len]);
            for (pixel, out) in out[done..][..len].iter_mut().enumerate() {
                out.iter_mut().zip(planes).for_each(|(out, plane)| *out = plane[pixel]);
            }
        });
        Ok(())
    })
}

/// Transposes the planes of `axis`, along which the source is contiguous, and the last axis, along which the result is.
fn by_bands<const W: usize>(
    walk: &StridedLayout<1>,
    axis: usize,
    x: &[[u8; W]],
    out: &mut [[u8; W]],
    threads: &dyn Threads,
) -> Result<()> {
    let rows = walk.outer[axis].0;
    let columns = walk.inner.0;
    let source_step = walk.inner.1[0] as usize;
    let out_strides = strides(&walk.outer.iter().map(|&(size, _)| size).chain([columns]).collect::<Shape>());
    let out_step = out_strides[axis];
    let bands = rows.div_ceil(BAND);
    let others = walk.outer.iter().zip(&out_strides).enumerate().filter(|&(other, _)| other != axis);
    let planes = StridedLayout::new(others.map(|(_, (&(size, [from]), &to))| (size, [from, to as isize])), [0, 0]);
    let tasks = out.len() / (rows * columns) * bands;
    let out = SharedSlice::new(out);
    threads.ranges(tasks, 2 * BAND.min(rows) * columns, |tasks| {
        let first_plane = tasks.start / bands;
        planes.runs(first_plane..tasks.end.div_ceil(bands), |done, len, at| {
            for plane in 0..len {
                let [from, to] = [0, 1].map(|side| at[side] + plane * planes.inner.1[side] as usize);
                let first_task = (first_plane + done + plane) * bands;
                for band in tasks.start.saturating_sub(first_task)..bands.min(tasks.end - first_task) {
                    let top = band * BAND;
                    let height = BAND.min(rows - band * BAND);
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
    let x = &x[..(columns - 1) * step + rows];
    let out = &mut out[..rows * columns];
    // SAFETY: both slices were just checked to hold those positions.
    unsafe { band_into(x.as_ptr(), step, out.as_mut_ptr(), columns, rows, columns) }
}

/// Sets `out[row * out_step + column]` to `x[column * x_step + row]`.
///
/// # Safety
/// Those positions must be valid for each row and column, and the caller's alone to write.
unsafe fn band_into<const W: usize>(
    x: *const [u8; W],
    x_step: usize,
    out: *mut [u8; W],
    out_step: usize,
    rows: usize,
    columns: usize,
) {
    let side = if W < 4 { NARROW_SIDE } else { SIDE };
    let whole_rows = rows - rows % side;
    let whole_columns = columns - columns % side;
    let places =
        |row: usize, column: usize| (x.wrapping_add(column * x_step + row), out.wrapping_add(row * out_step + column));
    for left in (0..whole_columns).step_by(COLUMN_BLOCK) {
        for row in (0..whole_rows).step_by(side) {
            for column in (left..whole_columns.min(left + COLUMN_BLOCK)).step_by(side) {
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

/// [`band_into`] for [`SIDE`] or [`NARROW_SIDE`] rows and columns.
#[inline(always)]
unsafe fn square_into<const W: usize>(x: *const [u8; W], x_step: usize, out: *mut [u8; W], out_step: usize) {
    #[cfg(target_arch = "x86_64")]
    if W == 4 {
        use std::arch::x86_64::{_MM_TRANSPOSE4_PS, _mm_loadu_ps, _mm_storeu_ps};
        // SAFETY: every x86-64 has SSE, these accesses need no alignment, and the caller guarantees that the square is
        // valid.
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
    if W < 4 {
        use std::arch::x86_64::*;
        use std::array::from_fn;
        // SAFETY: as above, with SSE2.
        unsafe {
            let mut lines: [__m128i; 8] = from_fn(|column| match x.add(column * x_step).cast() {
                from if W == 1 => _mm_loadl_epi64(from),
                from => _mm_loadu_si128(from),
            });
            // Three perfect shuffles transpose eight lines. Bytes fill only half as many from the first on.
            for round in 0..3 {
                let half = if W == 1 && round > 0 { 2 } else { 4 };
                lines = from_fn(|line| match (W, round, line % 2, lines[line / 2], lines[line / 2 + half]) {
                    (1, 0, ..) => _mm_unpacklo_epi8(lines[line % 4], lines[line % 4 + 4]),
                    (1, _, 0, a, b) => _mm_unpacklo_epi8(a, b),
                    (1, _, _, a, b) => _mm_unpackhi_epi8(a, b),
                    (_, _, 0, a, b) => _mm_unpacklo_epi16(a, b),
                    (_, _, _, a, b) => _mm_unpackhi_epi16(a, b),
                });
            }
            for row in 0..8 {
                match (W, row % 2, out.add(row * out_step).cast()) {
                    (1, 0, to) => _mm_storel_epi64(to, lines[row / 2]),
                    (1, _, to) => _mm_storel_epi64(to, _mm_srli_si128::<8>(lines[row / 2])),
                    (_, _, to) => _mm_storeu_si128(to, lines[row]),
                }
            }
        }
        return;
    }
    let side = if W < 4 { NARROW_SIDE } else { SIDE };
    for row in 0..side {
        for column in 0..side {
            // SAFETY: the caller guarantees that the square is valid.
            unsafe { *out.add(row * out_step + column) = *x.add(column * x_step + row) };
        }
    }
}

#[test]
fn every_width_and_remainder() {
    use tensorcell_ir::DType;
    for dtype in [DType::U8, DType::U16, DType::U32, DType::U64] {
        for (rows, columns) in [2, 3, 5, 8, 19, 70].into_iter().flat_map(|rows| [2, 3, 7, 16, 37].map(|it| (rows, it)))
        {
            let width = dtype.bits() / 8;
            let count = 2 * rows * columns;
            let bytes = &Vec::from_iter((0..count * width).map(|at| tensorcell_ir::split_mix(0, at as u64) as u8));
            let mut got = vec![0; bytes.len()];
            transpose(View { dtype, shape: &[2, rows, columns], bytes }, &[0, 2, 1], &mut got, &crate::Serial).unwrap();
            let source = |at: usize| (at / (rows * columns) * rows + at % rows) * columns + at / rows % columns;
            let want = (0..count).flat_map(|at| &bytes[source(at) * width..][..width]);
            assert!(got.iter().eq(want), "{dtype}[{rows},{columns}]");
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
