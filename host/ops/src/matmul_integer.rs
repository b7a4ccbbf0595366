//! `MatMulInteger`: both sides are widened to 16 bits, less their zero points, and multiplied row by row.

use tensorcell_ir::{DType, Dim, Fact, Facts, Shape, Tensor, TensorType};

use crate::broadcast::{broadcast_dims, broadcast_strides, strided_offset};
use crate::call::one;
use crate::convert::read;
use crate::error::ensure;
use crate::lanes::{typed, typed_mut, vectorized};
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
        return Err(Error::Unsupported("a product with a vector".into()));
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

/// Writes the columns of each matrix of `b` as lines.
fn pack(b: View<'_>, zero: Option<View<'_>>, out: &mut [u8], threads: &dyn Threads) -> Result<()> {
    let Some((batch, &[depth, columns])) = b.shape.split_last_chunk() else {
        return Err(Error::Unsupported("a product with a vector".into()));
    };
    let shape = [batch.iter().product(), depth, columns];
    transpose(View::new(&shape, &read::<i16>(b)?), &[0, 2, 1], out, threads)?;
    centre(typed_mut(out), [columns, depth], zero)
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    rule(call)?;
    let zero: Option<Option<&Tensor>> = call.optional(3).map_or(Some(None), |zero| zero.constant().map(Some));
    let mut packed = None;
    if let (Some(b), Some(zero)) = (call.input(1).constant(), zero) {
        pack(b.into(), zero.map(View::from), packed.insert(call.slab.take(2 * b.len())?), &Serial)?;
    }
    let packed_shape = packed.as_ref().and_then(|_| call.input(1).shape());
    let packed_input = packed.as_ref().map(|_| 1);
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let (a, shape) = (inputs.get(0)?, outputs[0].shape);
        let b_shape = packed_shape.as_deref().map_or_else(|| inputs.get(1).map(|b| b.shape), Ok)?;
        let (batch, depth) = (&shape[..shape.len() - 2], a.shape[a.shape.len() - 1]);
        let (rows, columns) = (shape[batch.len()], shape[batch.len() + 1]);
        let mut left = scratch::<i16>(a.shape)?;
        crate::convert::convert(a.dtype, a.bytes, DType::I16, bytemuck::cast_slice_mut(&mut left))?;
        centre(&mut left, [rows, depth], inputs.optional(2))?;
        let mut fresh = scratch::<i16>(if packed.is_some() { &[0] } else { b_shape })?;
        if packed.is_none() {
            pack(inputs.get(1)?, inputs.optional(3), bytemuck::cast_slice_mut(&mut fresh), threads)?;
        }
        let (left, right) = (&left[..], packed.as_deref().map_or(&fresh[..], typed));
        let strides = [a.shape, b_shape].map(|shape| broadcast_strides(&shape[..shape.len() - 2], batch.len()));
        for (matrix, out) in outputs[0].values::<i32>()?.chunks_exact_mut(rows * columns).enumerate() {
            let [i, j] = strides.each_ref().map(|strides: &Shape| strided_offset(matrix, batch, strides));
            let (left, right) = (&left[i * rows * depth..], &right[j * columns * depth..]);
            threads.rows(out, columns, columns * depth / 16, |first, out| {
                vectorized!(f32, multiply(&left[first * depth..], right, [depth, columns], out));
                Ok(())
            })?;
        }
        Ok(())
    });
    Ok(kernel?.packing(packed_input))
}

/// Four columns at a time, so that each load of a row serves four products.
#[inline(always)]
fn multiply(left: &[i16], right: &[i16], [depth, columns]: [usize; 2], out: &mut [i32]) {
    for column in (0..columns).step_by(4) {
        let [p, q, r, s] = [0, 1, 2, 3].map(|next| &right[(column + next).min(columns - 1) * depth..][..depth]);
        for (row, out) in out.chunks_exact_mut(columns).enumerate() {
            let (row, mut sums) = (&left[row * depth..][..depth], [0i32; 4]);
            for at in 0..depth {
                for (sum, line) in sums.iter_mut().zip([p, q, r, s]) {
                    *sum = sum.wrapping_add(i32::from(row[at]) * i32::from(line[at]));
                }
            }
            out[column..].iter_mut().zip(sums).for_each(|(out, sum)| *out = sum);
        }
    }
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
