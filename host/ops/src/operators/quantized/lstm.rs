//! onnxruntime's `DynamicQuantizeLSTM`: an `LSTM` that quantises the left operand of each matmul.

use tensorcell_ir::{DType, Facts};

use super::int8_gemm::{Finish, Rows, SLACK, Scales, Target, Weights};
use super::quantize_linear::quantize_dynamically;
use super::signature::{per_line, zero_points};
use crate::framework::error::ensure;
use crate::framework::memory::scratch;
use crate::kernels::gemm::Epilogue;
use crate::operators::recurrent::{self, Cell, Layer};
use crate::{Call, Kernel, Operator, Result, Slab, Threads, Traits, View, cost};

/// The inputs with the quantised values, scales and zero points of `W` and of `R`.
const SIDES: [[usize; 3]; 2] = [[1, 8, 9], [2, 10, 11]];

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::DYNAMIC_QUANTIZE_LSTM, rule, kernel)
            .with(Traits::RECURRENT)
            .with_cost(cost::recurrent),
    ]
}

mod schemas {
    pub const DYNAMIC_QUANTIZE_LSTM: &str = "com.microsoft.DynamicQuantizeLSTM 1;
        (X: f32, W: T2, R: T2, B?: f32, sequence_lens?: i32, initial_h?: f32, initial_c?: f32, P?: f32, W_scale: f32,
            W_zero_point: T2, R_scale: f32, R_zero_point: T2) -> (Y?: f32, Y_h?: f32, Y_c?: f32);
        <activation_alpha?: floats, activation_beta?: floats, activations?: strings, clip?: float,
            direction = 'forward' | 'reverse' | 'bidirectional', hidden_size?: int, input_forget = 0>;
        T2: i8 u8";
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    call.require(0, &[DType::F32])?;
    for [levels, scales, zeros] in SIDES {
        ensure!(call.optional(scales).is_some(), "its input {scales} is missing");
        call.require(levels, &[DType::U8, DType::I8])?;
        call.require(scales, &[DType::F32])?;
        call.common_dtype([levels, zeros])?;
    }
    Layer::of(call, Cell::Lstm)?.rule(call, true)
}

/// `W` or `R`, with a matrix for each direction.
struct Side {
    dtype: DType,
    matrices: Vec<Weights>,
}

impl Side {
    fn pack(w: View<'_>, slab: &Slab) -> Result<Self> {
        let depth = w.shape[1];
        let columns = w.shape[2];
        let pack = |direction: usize| {
            Weights::pack((&w.bytes[direction * depth * columns..], w.dtype), [1, depth], [columns, columns], slab)
        };
        Ok(Self { dtype: w.dtype, matrices: (0..w.shape[0]).map(pack).collect::<Result<_>>()? })
    }

    /// One direction's part of the scales or zero points.
    fn part<'a>(&self, all: View<'a>, direction: usize, shape: &'a mut [usize; 1]) -> Result<View<'a>> {
        let count = self.matrices.len();
        ensure!(all.shape.first() == Some(&count), "shape {:?} does not fit {count} directions", all.shape);
        let len = all.bytes.len() / count;
        *shape = [all.shape[1..].iter().product()];
        Ok(View { dtype: all.dtype, shape, bytes: &all.bytes[direction * len..][..len] })
    }

    fn multiply(
        &self,
        [scales, zeros]: [Option<View<'_>>; 2],
        direction: usize,
        (a, rows): (&[f32], usize),
        out: &mut [f32],
        threads: &dyn Threads,
    ) -> Result<()> {
        let b = &self.matrices[direction];
        let [scales_shape, zeros_shape] = &mut [[0]; 2];
        let scales = self.part(scales.expect("the rule has seen the scales"), direction, scales_shape)?;
        let zeros = zeros.map(|zeros| self.part(zeros, direction, zeros_shape)).transpose()?;
        let scales = per_line(scales, [b.columns; 2], "scales")?;
        let zeros = zero_points(zeros, [b.columns; 2], self.dtype, DType::I8)?;
        let mut levels = scratch::<u8>(&[a.len() + SLACK])?;
        let (scale, zero) = quantize_dynamically(a, &mut levels[..a.len()], threads)?;
        let scale = [scale];
        let zero = [zero.into()];
        let finish = Finish::Floats(Scales { rows: &scale, columns: &scales }, Epilogue::default());
        let target = Target::new(bytemuck::cast_slice_mut(out), b.columns, finish);
        Rows::dense(&levels, rows, a.len() / rows, &zero).multiply(b, &zeros, &target, threads)
    }
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    rule(call)?;
    let layer = Layer::of(call, Cell::Lstm)?;
    let keep = |input: usize| call.input(input).constant().map(|w| Side::pack(w.into(), call.slab)).transpose();
    let kept = [keep(1)?, keep(2)?];
    let packed = Vec::from_iter((1..3).filter(|input| kept[input - 1].is_some()));
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let pack = |input: usize| inputs.optional(input).map(|w| Side::pack(w, &Slab::default())).transpose();
        let fresh = [pack(1)?, pack(2)?];
        layer.run(inputs, outputs, threads, &|weights, direction, a, rows, out, threads| {
            let index = usize::from(!matches!(weights, recurrent::Weights::Input));
            let side = kept[index].as_ref().or(fresh[index].as_ref()).expect("weights are kept or given");
            let steps = [1, 2].map(|part| inputs.optional(SIDES[index][part]));
            side.multiply(steps, direction, (a, rows), out, threads)
        })
    });
    Ok(kernel?.packing(packed))
}
