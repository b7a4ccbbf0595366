//! Batched dense matmuls, in each of the types that contractions are computed in.

use rten_simd::SimdOp;
use tensorcell_ir::DType;

use crate::framework::memory::scratch;
use crate::kernels::gemm::{Gemm, Matrix, Rows};
use crate::kernels::number::{Number, unsupported};
use crate::kernels::simd::{Multiversioned, typed, typed_mut};
use crate::{Result, Serial, Threads};

/// The type that products of `dtype` are summed in. Integers wrap alike at every width and of either sign.
pub(crate) fn accumulator_dtype(dtype: DType) -> Result<DType> {
    match dtype {
        DType::F16 | DType::BF16 | DType::F32 => Ok(DType::F32),
        DType::F64 => Ok(dtype),
        _ if dtype.is_integer() && dtype.bits() >= 8 => Ok(DType::I64),
        _ => Err(unsupported(dtype)),
    }
}

/// Evaluates `$body` with `$T` as a result of [`accumulator_dtype`].
macro_rules! with_accumulator_type {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::kernels::number::with_compute_type!($dtype, [f32, f64, i64], $T => $body)
    };
}

pub(super) use with_accumulator_type;

/// The sizes of each matmul in a batch. None is zero.
#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Whether the right operand is stored as `[columns, depth]`.
    pub transposed: bool,
}

impl Sizes {
    /// Multiplies as many pairs of matrices as `out` has room for.
    pub fn multiply(self, dtype: DType, a: &[u8], b: &[u8], out: &mut [u8], threads: &dyn Threads) -> Result<()> {
        let Self { rows, depth, columns, transposed } = self;
        if depth == 1 || columns == 1 || depth * columns <= 16 || rows == 1 {
            return with_accumulator_type!(dtype, T => self.unpacked::<T>(typed(a), typed(b), typed_mut(out), threads));
        }
        let width = dtype.bits() / 8;
        let size = rows * columns * width;
        let products = |first: usize, part: &mut [u8], threads: &dyn Threads| {
            for (index, out) in (first..).zip(part.chunks_exact_mut(size)) {
                let a = &a[index * rows * depth * width..];
                let b = &b[index * depth * columns * width..];
                match dtype {
                    DType::F32 => {
                        let b = Matrix::new(b, depth, columns, transposed).pack()?;
                        Gemm::new(Rows::strided(typed(a), rows, depth, depth), b.get()).run(typed_mut(out), threads);
                    }
                    DType::F64 => self.tiled::<f64>(typed(a), typed(b), typed_mut(out), threads)?,
                    _ => self.tiled::<i64>(typed(a), typed(b), typed_mut(out), threads)?,
                }
            }
            Ok(())
        };
        if out.len() / size < 2 * threads.count() {
            return products(0, out, threads);
        }
        threads.rows(out, size, (rows / 8 + 1) * columns * depth, |first, part| products(first, part, &Serial))
    }

    /// Matmuls with a vector or a tiny matrix, for which packing would cost more than it saves.
    fn unpacked<T: Number>(self, a: &[T], b: &[T], out: &mut [T], threads: &dyn Threads) -> Result<()> {
        let Self { rows, depth, columns, transposed } = self;
        threads.rows(out, columns, depth * columns, |first, out| {
            Multiversioned::new(
                #[inline(always)]
                || {
                    if rows * depth * columns == 1 {
                        for ((out, &a), &b) in out.iter_mut().zip(&a[first..]).zip(&b[first..]) {
                            *out = a.times(b);
                        }
                        return;
                    }
                    let mut at = first / rows * depth * columns;
                    let mut row = first % rows;
                    for (out, a) in out.chunks_exact_mut(columns).zip(a[first * depth..].chunks_exact(depth)) {
                        let b = &b[at..][..depth * columns];
                        if depth > 1 && (transposed || columns == 1) {
                            for (column, out) in out.iter_mut().enumerate() {
                                *out = dot(a, &b[column * depth..][..depth]);
                            }
                        } else {
                            crate::kernels::simd::map_into(b, out, |b| a[0].times(b));
                            for (step, &a) in a.iter().enumerate().skip(1) {
                                for (out, &b) in out.iter_mut().zip(&b[step * columns..]) {
                                    *out = out.plus(a.times(b));
                                }
                            }
                        }
                        (at, row) = if row + 1 == rows { (at + b.len(), 0) } else { (at, row + 1) };
                    }
                },
            )
            .dispatch();
            Ok(())
        })
    }

    /// One matmul, in tiles that stay in registers.
    fn tiled<T: Number>(self, a: &[T], b: &[T], out: &mut [T], threads: &dyn Threads) -> Result<()> {
        let Self { depth, columns, transposed, .. } = self;
        let (row_step, column_step) = if transposed { (1, depth) } else { (columns, 1) };
        let mut panels = scratch::<[T; PANEL]>(&[columns.div_ceil(PANEL), depth])?;
        for (panel, left) in panels.chunks_exact_mut(depth).zip((0..).step_by(PANEL)) {
            for (row, packed) in panel.iter_mut().enumerate() {
                let from = &b[row * row_step + left * column_step..];
                *packed = match from.first_chunk() {
                    Some(&whole) if !transposed => whole,
                    _ => std::array::from_fn(
                        |lane| if left + lane < columns { from[lane * column_step] } else { T::ZERO },
                    ),
                };
            }
        }
        let panels = &panels[..];
        threads.rows(out, columns, depth * columns / 4, |first, out| {
            for (out, a) in out.chunks_mut(BAND * columns).zip(a[first * depth..].chunks(BAND * depth)) {
                for (panel, left) in panels.chunks_exact(depth).zip((0..).step_by(PANEL)) {
                    crate::progress(a.len() * PANEL / 2);
                    for (out, a) in out.chunks_mut(TILE * columns).zip(a.chunks(TILE * depth)) {
                        let last = out.len() / columns - 1;
                        let rows = std::array::from_fn(|row| &a[row.min(last) * depth..][..depth]);
                        let sums = Multiversioned::new(
                            #[inline(always)]
                            || tile(rows, panel),
                        );
                        for (out, sums) in out.chunks_exact_mut(columns).zip(sums.dispatch()) {
                            out[left..].iter_mut().zip(sums).for_each(|(out, sum)| *out = sum);
                        }
                    }
                }
            }
            Ok(())
        })
    }
}

/// The columns of a packed panel, the rows of a tile, and the rows that stay in cache across all panels.
const PANEL: usize = 16;
const TILE: usize = 4;
const BAND: usize = 64;

#[inline(always)]
fn tile<T: Number>([a, b, c, d]: [&[T]; TILE], panel: &[[T; PANEL]]) -> [[T; PANEL]; TILE] {
    let mut sums = [[T::ZERO; PANEL]; TILE];
    for ((((weights, &a), &b), &c), &d) in panel.iter().zip(a).zip(b).zip(c).zip(d) {
        add_scaled(&mut sums[0], a, weights);
        add_scaled(&mut sums[1], b, weights);
        add_scaled(&mut sums[2], c, weights);
        add_scaled(&mut sums[3], d, weights);
    }
    sums
}

#[inline(always)]
fn add_scaled<T: Number>(sums: &mut [T; PANEL], factor: T, weights: &[T; PANEL]) {
    for lane in 0..PANEL {
        sums[lane] = sums[lane].plus(factor.times(weights[lane]));
    }
}

#[inline(always)]
fn dot<T: Number>(a: &[T], b: &[T]) -> T {
    let (a, a_rest) = a.as_chunks::<PANEL>();
    let (b, b_rest) = b.as_chunks::<PANEL>();
    let mut total = a_rest.iter().zip(b_rest).fold(T::ZERO, |sum, (&a, &b)| sum.plus(a.times(b)));
    if !a.is_empty() {
        let mut sums = [T::ZERO; PANEL];
        for (a, b) in a.iter().zip(b) {
            for lane in 0..PANEL {
                sums[lane] = sums[lane].plus(a[lane].times(b[lane]));
            }
        }
        total = sums.into_iter().fold(total, T::plus);
    }
    total
}
