//! `RNN`, `GRU` and `LSTM`.
//!
//! A [`Layer`] is the recurrence without its matmuls. The operators here supply float32 ones.

mod gates;
mod layer;

pub(crate) use gates::Cell;
pub(crate) use layer::{Layer, Weights};
use smallvec::SmallVec;
use tensorcell_ir::DType;

use crate::kernels::gemm::{Gemm, Matrix, PackedWeights, Rows};
use crate::{Call, InputRole, Kernel, Operator, Result, Traits, cost};

pub(crate) fn operators() -> Vec<Operator> {
    let operator = |(schema, cell): (&'static str, Cell)| {
        let rule = move |call: &Call<'_>| {
            call.common_dtype([0, 1, 2])?;
            Layer::of(call, cell)?.rule(call, false)
        };
        Operator::define(schema, rule, move |call| kernel(call, cell))
            .since(7)
            .with_role(4..5, InputRole::Length)
            .with(Traits::RECURRENT)
            .with_cost(cost::recurrent)
    };
    [(schemas::RNN, Cell::Plain), (schemas::GRU, Cell::Gru), (schemas::LSTM, Cell::Lstm)].map(operator).into()
}

mod schemas {
    pub const RNN: &str = "RNN 1 7 14 22;
        (X: T, W: T, R: T, B?: T, sequence_lens?: i32, initial_h?: T) -> (Y?: T, Y_h?: T);
        <activation_alpha?: floats, activation_beta?: floats, activations = ['Tanh', 'Tanh'], clip?: float,
            direction = 'forward' | 'reverse' | 'bidirectional', hidden_size?: int>;
        ..7 <output_sequence = 0>; 14.. <layout = 0>;
        T: floats; 22.. T: bf16";
    pub const GRU: &str = "GRU 1 3 7 14 22;
        ..3 (X: T, W: T, R: T, B?: T, sequence_lens?: i32, initial_h?: T) -> (Y?: T, Y_h: T);
        3.. (X: T, W: T, R: T, B?: T, sequence_lens?: i32, initial_h?: T) -> (Y?: T, Y_h?: T);
        <activation_alpha?: floats, activation_beta?: floats, activations?: strings, clip?: float,
            direction = 'forward' | 'reverse' | 'bidirectional', hidden_size?: int>;
        ..7 <output_sequence = 0>; 3.. <linear_before_reset = 0>; 14.. <layout = 0>;
        T: floats; 22.. T: bf16";
    pub const LSTM: &str = "LSTM 1 7 14 22;
        (X: T, W: T, R: T, B?: T, sequence_lens?: i32, initial_h?: T, initial_c?: T, P?: T) -> (Y?: T, Y_h?: T,
            Y_c?: T);
        <activation_alpha?: floats, activation_beta?: floats, activations?: strings, clip?: float,
            direction = 'forward' | 'reverse' | 'bidirectional', hidden_size?: int, input_forget = 0>;
        ..7 <output_sequence = 0>; 14.. <layout = 0>;
        T: floats; 22.. T: bf16";
}

/// The matrices in input 1 or 2, by direction. A GRU's candidate gate may need one of its own after each.
fn matrices<'a>(layer: &Layer, input: usize, shape: &[usize], bytes: &'a [u8]) -> SmallVec<[Matrix<'a>; 4]> {
    let rows = shape[1];
    let depth = shape[2];
    let cuts: &[usize] = if input == 2 && layer.resets_first() { &[0, 2 * depth, rows] } else { &[0, rows] };
    let matrix = |direction: usize, cut: &[usize]| {
        Matrix::new(&bytes[(direction * rows + cut[0]) * depth * size_of::<f32>()..], depth, cut[1] - cut[0], true)
    };
    (0..shape[0]).flat_map(|direction| cuts.windows(2).map(move |cut| matrix(direction, cut))).collect()
}

fn kernel(call: &Call<'_>, cell: Cell) -> Result<Kernel> {
    (0..3).try_for_each(|index| call.require(index, &[DType::F32]))?;
    let layer = Layer::of(call, cell)?;
    layer.rule(call, false)?;
    let keep = |input: usize| -> Result<Vec<PackedWeights>> {
        let Some(tensor) = call.input(input).constant().filter(|tensor| !tensor.is_empty()) else { return Ok(vec![]) };
        matrices(&layer, input, tensor.shape(), tensor.bytes())
            .iter()
            .map(|matrix| matrix.pack_weights(call.slab))
            .collect()
    };
    let kept = [keep(1)?, keep(2)?];
    let packed = Vec::from_iter((1..3).filter(|input| !kept[input - 1].is_empty()));
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let pack = |input: usize| -> Result<SmallVec<[_; 4]>> {
            let Some(view) = inputs.optional(input) else { return Ok(SmallVec::new()) };
            let bytes = bytemuck::cast_slice(view.values::<f32>()?);
            matrices(&layer, input, view.shape, bytes).iter().map(|matrix| matrix.pack()).collect()
        };
        let fresh = [pack(1)?, pack(2)?];
        let parts = 1 + usize::from(layer.resets_first());
        layer.run(inputs, outputs, threads, &|weights, direction, a, rows, out, threads| {
            let (side, index) = match weights {
                Weights::Input => (0, direction),
                Weights::Hidden => (1, direction * parts),
                Weights::Candidate => (1, direction * parts + 1),
            };
            let b = kept[side].get(index).map_or_else(|| fresh[side][index].get(), PackedWeights::get);
            Gemm::new(Rows::strided(a, rows, a.len() / rows, a.len() / rows), b).run(out, threads);
            Ok(())
        })
    });
    Ok(kernel?.packing(packed))
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        14 RNN<direction="reverse">: f32[2,2,1]{1,-2,0.5,3}; f32[1,1,1]{0.5}; f32[1,1,1]{-1}; _; i32[2]{2,1}
           -> f32[2,1,2,1]{0.2496892,-0.7615942,0.2449187,0}; f32[1,2,1]{0.2496892,-0.7615942}
        14 GRU: f32[2,1,1]{1,-2}; f32[1,3,1]{0.5,-1,0.25}; f32[1,3,1]{1,2,-1}
           -> f32[2,1,1,1]{0.09246676,-0.3474236}; f32[1,1,1]{-0.3474236}
        14 LSTM: f32[2,1,1]{1,-2}; f32[1,4,1]{0.5,-1,0.25,1}; f32[1,4,1]{1,2,-1,0.5}
           -> f32[2,1,1,1]{0.1187309,-0.1035627}; f32[1,1,1]{-0.1035627}; f32[1,1,1]{-0.1151218}
        14 RNN<layout=1>: f32[1,2,1]{1,2}; f32[1,1,1]{0}; f32[1,1,1]{1} -> f32[1,2,1,1]{0,0}
        14 RNN: f32[2,1,1]{1}; f32[1,1,1]{1}; f32[1,1,1]{1}; _; i32[1]{3} -> error: does not fit 2 steps
        14 LSTM: f32[2,1,1]{1}; f32[1,3,1]{1}; f32[1,4,1]{1} -> error: must have shape [1, 4, 1]
        14 RNN<activations=["Swish"]>: f32[1,1,1]{1}; f32[1,1,1]{1}; f32[1,1,1]{1} -> error: unknown activation
        "#,
    );
}
