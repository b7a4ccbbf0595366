//! `MatMulInteger`: both sides are widened to 16 bits, less their zero points, and multiplied two steps at a time.

use tensorcell_ir::{DType, Dim, Fact, Facts, Shape, Tensor, TensorType};

use crate::broadcast::{broadcast_dims, broadcast_strides, strided_offset};
use crate::call::one;
use crate::convert::{convert, read};
use crate::error::ensure;
use crate::lanes::{typed, typed_mut};
use crate::memory::scratch;
use crate::movement::transpose;
use crate::{Call, Error, Kernel, Operator, Result, Serial, Threads, View};

pub(crate) fn operators() -> Vec<Operator> {
    vec![Operator::new("MatMulInteger", 2..=4, rule, kernel)]
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    (0..4).try_for_each(|index| call.require(index, &[DType::U8, DType::I8]))?;
    let (Some(a), Some(b)) = (call.input(0).dims(), call.input(1).dims()) else {
        return one(TensorType::unranked(DType::I32));
    };
    let (Some((a_batch, [rows, depth])), Some((b_batch, [b_depth, columns]))) =
        (a.split_last_chunk(), b.split_last_chunk())
    else {
        return Err(vector_unsupported());
    };
    ensure!(!depth.differs(b_depth), "shapes {a:?} and {b:?} cannot be multiplied");
    let batch = broadcast_dims(a_batch, b_batch)?;
    one(Fact::tensor(DType::I32, batch.into_iter().chain([rows, columns].map(Dim::clone))))
}

/// Subtracts from each line of `depth` values its zero point: one for all, one for each of a matrix's `lines`,
/// or one for each line of every matrix.
fn centre(values: &mut [i16], [lines, depth]: [usize; 2], zero: Option<View<'_>>) -> Result<()> {
    let Some(zero) = zero.filter(|_| !values.is_empty()).map(read::<i16>).transpose()? else { return Ok(()) };
    ensure!(
        [1, lines, values.len() / depth].contains(&zero.len()),
        "{} zero points do not fit {lines} lines",
        zero.len()
    );
    for (line, &zero) in values.chunks_exact_mut(depth).zip(zero.iter().cycle()) {
        line.iter_mut().for_each(|value| *value -= zero);
    }
    Ok(())
}

/// Columns in a panel, and rows that are multiplied with it together.
const PANEL: usize = 16;
const ROWS: usize = 4;

/// Two neighbouring rows of a panel, column by column.
type Pairs = [[i16; 2]; PANEL];

/// How many matrices there are, how many panels each has, and how many [`Pairs`] each of those has.
fn packed_shape(shape: &[usize]) -> Result<[usize; 3]> {
    let (batch, [depth, columns]) = shape.split_last_chunk().ok_or_else(vector_unsupported)?;
    Ok([batch.iter().product(), columns.div_ceil(PANEL), depth.div_ceil(2)])
}

fn vector_unsupported() -> Error {
    Error::Unsupported("a product with a vector".into())
}

/// Writes each matrix of `b` as panels, padded with zeros.
fn pack(b: View<'_>, zero: Option<View<'_>>, out: &mut [Pairs], threads: &dyn Threads) -> Result<()> {
    let ([matrices, panels, steps], mut lines) = (packed_shape(b.shape)?, scratch::<i16>(b.shape)?);
    let [depth, columns] = [2, 1].map(|back| b.shape[b.shape.len() - back]);
    let (shape, values) = ([matrices, depth, columns], read::<i16>(b)?);
    transpose(View::new(&shape, &values), &[0, 2, 1], bytemuck::cast_slice_mut(&mut lines), threads)?;
    centre(&mut lines, [columns, depth], zero)?;
    out.fill([[0; 2]; PANEL]);
    for (number, line) in lines.chunks_exact(depth.max(1)).enumerate() {
        let (matrix, column) = (number / columns, number % columns);
        for (pairs, pair) in out[(matrix * panels + column / PANEL) * steps..].iter_mut().zip(line.chunks(2)) {
            pairs[column % PANEL] = [pair[0], pair.get(1).copied().unwrap_or(0)];
        }
    }
    Ok(())
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    rule(call)?;
    let zero: Option<Option<&Tensor>> = call.optional(3).map_or(Some(None), |zero| zero.constant().map(Some));
    let mut packed = None;
    if let (Some(b), Some(zero)) = (call.input(1).constant(), zero) {
        let bytes = packed_shape(b.shape())?.iter().product::<usize>() * size_of::<Pairs>();
        pack(b.into(), zero.map(View::from), typed_mut(packed.insert(call.slab.take(bytes)?)), &Serial)?;
    }
    let known_shape = packed.as_ref().and_then(|_| call.input(1).shape());
    let packed_input = packed.as_ref().map(|_| 1);
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let (a, shape) = (inputs.get(0)?, outputs[0].shape);
        let b_shape = known_shape.as_deref().map_or_else(|| inputs.get(1).map(|b| b.shape), Ok)?;
        let (batch, depth) = (&shape[..shape.len() - 2], a.shape[a.shape.len() - 1]);
        let (rows, columns) = (shape[batch.len()], shape[batch.len() + 1]);
        // At an odd depth, the last pair of a row reaches one element further, where it meets a zero.
        let (count, panels) = (a.bytes.len(), packed_shape(b_shape)?);
        let mut left = scratch::<i16>(&[count + 1])?;
        convert(a.dtype, a.bytes, DType::I16, bytemuck::cast_slice_mut(&mut left[..count]))?;
        centre(&mut left[..count], [rows, depth], inputs.optional(2))?;
        let mut fresh = scratch::<Pairs>(if packed.is_some() { &[0] } else { &panels })?;
        if packed.is_none() {
            pack(inputs.get(1)?, inputs.optional(3), &mut fresh, threads)?;
        }
        let (left, right) = (&left[..], packed.as_deref().map_or(&fresh[..], typed));
        let strides = [a.shape, b_shape].map(|shape| broadcast_strides(&shape[..shape.len() - 2], batch.len()));
        for (matrix, out) in outputs[0].values::<i32>()?.chunks_exact_mut(rows * columns).enumerate() {
            let [i, j] = strides.each_ref().map(|strides: &Shape| strided_offset(matrix, batch, strides));
            let (left, right) = (&left[i * rows * depth..], &right[j * panels[1] * panels[2]..]);
            threads.rows(out, columns, columns * depth / 16, |first, out| {
                multiply(&left[first * depth..], right, [depth, columns], out);
                Ok(())
            })?;
        }
        Ok(())
    });
    Ok(kernel?.packing(packed_input))
}

fn multiply(left: &[i16], right: &[Pairs], [depth, columns]: [usize; 2], out: &mut [i32]) {
    let (rows, steps) = (out.len() / columns, depth.div_ceil(2));
    for column in (0..columns).step_by(PANEL) {
        let (panel, len) = (&right[column / PANEL * steps..][..steps], PANEL.min(columns - column));
        for (group, out) in out.chunks_mut(ROWS * columns).enumerate() {
            let row = |row: usize| left[(group * ROWS + row).min(rows - 1) * depth..][..2 * steps].as_chunks().0;
            for (out, sums) in out.chunks_exact_mut(columns).zip(tile(std::array::from_fn(row), panel)) {
                out[column..column + len].copy_from_slice(&sums[..len]);
            }
        }
    }
}

fn tile(rows: [&[[i16; 2]]; ROWS], panel: &[Pairs]) -> [[i32; PANEL]; ROWS] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") {
        // SAFETY: the CPU has AVX2.
        return unsafe { tile_avx2(rows, panel) };
    }
    rows.map(|row| {
        let mut sums = [0i32; PANEL];
        for (&[a, b], pairs) in row.iter().zip(panel) {
            for (sum, &[c, d]) in sums.iter_mut().zip(pairs) {
                *sum = sum.wrapping_add(i32::from(a) * i32::from(c) + i32::from(b) * i32::from(d));
            }
        }
        sums
    })
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
fn tile_avx2(rows: [&[[i16; 2]]; ROWS], panel: &[Pairs]) -> [[i32; PANEL]; ROWS] {
    use std::arch::x86_64::{__m256i, _mm256_add_epi32, _mm256_madd_epi16, _mm256_set1_epi32, _mm256_setzero_si256};
    let mut sums = [[_mm256_setzero_si256(); 2]; ROWS];
    assert!(rows.iter().all(|row| row.len() == panel.len()));
    for (step, &pairs) in panel.iter().enumerate() {
        let halves: [__m256i; 2] = bytemuck::cast(pairs);
        for (sums, row) in sums.iter_mut().zip(rows) {
            let pair = _mm256_set1_epi32(bytemuck::cast(row[step]));
            for (sum, half) in sums.iter_mut().zip(halves) {
                *sum = _mm256_add_epi32(*sum, _mm256_madd_epi16(pair, half));
            }
        }
    }
    bytemuck::cast(sums)
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        10 MatMulInteger: u8[2,2]{0,255,3,4}; u8[2,3]{255,0,1,2,3,4}; u8[]{12}; u8[3]{1,2,3}
           -> i32[2,3]{-2805,267,267,-2294,10,10}
        10 MatMulInteger: u8[2,1,2]{1,2,3,4}; i8[2,5]{-128,127,1,2,3,4,5,6,7,8}
           -> i32[2,1,5]{-120,137,13,16,19,-368,401,27,34,41}
        "#,
    );
}
