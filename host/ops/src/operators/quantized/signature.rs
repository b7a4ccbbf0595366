//! Describes the int8 operators, which differ in the order of their inputs and in their epilogues.

use tensorcell_ir::{DType, Dim, Dims, Element, Fact, Facts};

use super::int8_gemm::{Finish, SLACK, Scales, Target};
use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::framework::memory::{Scratch, scratch};
use crate::kernels::convert::{read, read_scalar, write};
use crate::kernels::gemm::Epilogue;
use crate::kernels::number::integer_bounds;
use crate::operators::activation::Activation;
use crate::operators::residual::with_residual;
use crate::{Call, Inputs, Output, Result, Threads, View};

const BYTES: &[DType] = &[DType::U8, DType::I8];
const FLOATS: &[DType] = &[DType::F32, DType::F16, DType::BF16];

/// The input index of each operand. The left operand is input 0, and each pair is for the left and the right.
#[derive(Clone, Copy)]
pub(crate) struct Signature {
    pub weights: usize,
    pub zeros: [usize; 2],
    pub result: Outcome,
}

#[derive(Clone, Copy)]
pub(crate) enum Outcome {
    Integers,
    /// Inputs 6 and 7 are the result's scale and zero point, and input 8 is a bias of integers.
    Levels {
        scales: [usize; 2],
    },
    Floats {
        scales: [usize; 2],
        bias: usize,
    },
    /// Float32, with the bias, residual and activation of our fused operators.
    Fused {
        scales: [usize; 2],
    },
}

/// How many rows or columns one matrix has, and how many all matrices of the operand have together.
pub(crate) type Lines = [usize; 2];

/// The zero points of an operand's lines, as the matmul takes them.
pub(crate) struct Zeros<'a> {
    pub rows: &'a [i32],
    pub columns: &'a [i32],
}

impl Signature {
    pub const INTEGER: Self = Self { weights: 1, zeros: [2, 3], result: Outcome::Integers };
    pub const QLINEAR: Self = Self { weights: 3, zeros: [2, 5], result: Outcome::Levels { scales: [1, 4] } };
    pub const FUSED: Self = Self { weights: 1, zeros: [5, 7], result: Outcome::Fused { scales: [4, 6] } };

    /// Checks the element types, and returns the result's.
    pub fn dtype(self, call: &Call<'_>) -> Result<DType> {
        for (operand, zero) in [0, self.weights].into_iter().zip(self.zeros) {
            call.require(operand, BYTES)?;
            call.common_dtype([operand, zero])?;
        }
        let (scales, dtype) = match self.result {
            Outcome::Integers => return Ok(DType::I32),
            Outcome::Levels { scales } => {
                call.require(7, BYTES)?;
                call.require(8, &[DType::I32])?;
                (scales, call.dtype(7))
            }
            Outcome::Floats { scales, bias } => (scales, call.common_dtype([scales[0], scales[1], bias])?),
            Outcome::Fused { scales } => {
                (2..4).try_for_each(|index| call.require(index, &[DType::F32]))?;
                (scales, DType::F32)
            }
        };
        for scale in scales {
            ensure!(call.optional(scale).is_some(), "its input {scale} is missing");
            call.require(scale, FLOATS)?;
        }
        Ok(dtype)
    }

    /// The type of a result of `dims`, which has `columns` channels.
    pub fn fact(self, call: &Call<'_>, dims: Dims, columns: &Dim) -> Result<Facts> {
        match self.result {
            Outcome::Fused { .. } => crate::operators::residual::rule(call, self.dtype(call)?, dims, columns),
            _ => one(Fact::tensor(self.dtype(call)?, dims)),
        }
    }

    /// Calls `compute` with the zero points and the target for sums of `shape`, whose last axis is the columns.
    pub fn run(
        self,
        (inputs, activation): (Inputs<'_>, Activation),
        [(a, rows), (b, columns)]: [(DType, Lines); 2],
        shape: &[usize],
        out: &mut Output<'_>,
        threads: &dyn Threads,
        compute: &dyn Fn(&Zeros<'_>, &Target<'_>) -> Result<()>,
    ) -> Result<()> {
        let rows_of = |index| if inputs.optional(index).is_none_or(is_single) { [1, 1] } else { rows };
        let row_zeros = zero_points(inputs.optional(self.zeros[0]), rows_of(self.zeros[0]), a, DType::U8)?;
        let column_zeros = zero_points(inputs.optional(self.zeros[1]), columns, b, DType::I8)?;
        let zeros = Zeros { rows: &row_zeros[..rows_of(self.zeros[0])[1]], columns: &column_zeros };
        let compute = |out: &mut [u8], finish: Finish<'_>| compute(&zeros, &Target::new(out, columns[0], finish));
        let [left, right] = match self.result {
            Outcome::Integers => return compute(out.bytes, Finish::Integers),
            Outcome::Levels { scales } | Outcome::Floats { scales, .. } | Outcome::Fused { scales } => scales,
        };
        let row_scales = per_line(inputs.get(left)?, rows_of(left), "scales")?;
        let column_scales = per_line(inputs.get(right)?, columns, "scales")?;
        let scales = Scales { rows: &row_scales[..rows_of(left)[1]], columns: &column_scales };
        let floats = |epilogue: Epilogue<'_>, out: &mut [f32]| {
            compute(bytemuck::cast_slice_mut(out), Finish::Floats(scales, epilogue))
        };
        match self.result {
            Outcome::Fused { .. } => with_residual(inputs, activation, shape, out, threads, floats),
            Outcome::Floats { bias, .. } => {
                let bias = inputs.optional(bias).map(|bias| per_line(bias, columns, "biases")).transpose()?;
                write(out, |out| floats(Epilogue { bias: bias.as_deref(), ..Epilogue::default() }, out))
            }
            _ => {
                let bias = inputs.optional(8).map(|bias| per_line(bias, columns, "biases")).transpose()?;
                let scale = read_scalar(inputs.get(6)?, "result's scale")?;
                let zero = read_scalar(inputs.get(7)?, "result's zero point")?;
                let bounds = integer_bounds(out.dtype).map(|bound| bound as f32);
                compute(out.bytes, Finish::Levels { scales, bias: bias.as_deref(), scale, zero, bounds })
            }
        }
    }
}

fn is_single(values: View<'_>) -> bool {
    values.shape.iter().all(|&size| size == 1)
}

/// A value for each line, and then [`SLACK`]. There may be one for all, one for each line of a matrix, or one each.
pub(super) fn per_line<T: Element>(given: View<'_>, [lines, all]: Lines, what: &str) -> Result<Scratch<T>> {
    let mut each = scratch::<T>(&[all + SLACK])?;
    let given = read::<T>(given)?;
    ensure!([1, lines, all].contains(&given.len()), "{} {what} do not fit {lines} rows or columns", given.len());
    match given[..] {
        [] => {}
        [one] => each.fill(one),
        _ => each[..all].chunks_exact_mut(given.len()).for_each(|each| each.copy_from_slice(&given)),
    }
    Ok(each)
}

/// [`per_line`] for the zero points of an operand of type `from` that is multiplied as `to`.
pub(super) fn zero_points(given: Option<View<'_>>, lines: Lines, from: DType, to: DType) -> Result<Scratch<i32>> {
    let mut zeros = per_line::<i32>(given.unwrap_or(View::new(&[], &[0])), lines, "zero points")?;
    if from != to {
        let shift = if to == DType::U8 { 128 } else { -128 };
        zeros[..lines[1]].iter_mut().for_each(|zero| *zero += shift);
    }
    Ok(zeros)
}

/// A copy of the left operand as unsigned bytes, followed by [`SLACK`].
pub(crate) fn unsigned(x: View<'_>) -> Result<Scratch<u8>> {
    let mut copy = scratch::<u8>(&[x.bytes.len() + SLACK])?;
    let flip = if x.dtype == DType::I8 { 0x80 } else { 0 };
    copy.iter_mut().zip(x.bytes).for_each(|(to, from)| *to = from ^ flip);
    Ok(copy)
}
