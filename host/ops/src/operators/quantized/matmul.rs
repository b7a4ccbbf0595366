//! Int8 matmuls: `MatMulInteger`, `QLinearMatMul`, onnxruntime's two, and the fused `QuantizedLinear`.

use tensorcell_ir::{DType, Dim, Fact, Facts, Shape, TensorType};

use super::int8_gemm::{Rows, Weights};
use super::quantize_linear::quantize_dynamically;
use super::signature::{Outcome, Signature, unsigned};
use crate::framework::broadcast::{broadcast_strides, strided_offset};
use crate::framework::call::one;
use crate::framework::error::ensure;
use crate::framework::memory::scratch;
use crate::operators::activation::Activation;
use crate::operators::matmul::{batch_axes, matmul_dims};
use crate::{Call, Error, Inputs, Kernel, Operator, Output, Result, Slab, Threads, Traits, View, cost};

const TO_FLOAT: Signature =
    Signature { weights: 1, zeros: [4, 5], result: Outcome::Floats { scales: [2, 3], bias: 6 } };

pub(super) fn operators() -> Vec<Operator> {
    let operator = |schema, signature| {
        Operator::define(schema, move |call| rule(call, signature), move |call| kernel(call, signature))
            .with(Traits::CONTRACTION)
            .with_cost(cost::matmul)
    };
    vec![
        operator(schemas::MATMUL_INTEGER, Signature::INTEGER),
        operator(schemas::QLINEAR_MATMUL, Signature::QLINEAR),
        operator(schemas::MATMUL_INTEGER_TO_FLOAT, TO_FLOAT),
        operator(schemas::QUANTIZED_LINEAR, Signature::FUSED),
        Operator::define(schemas::DYNAMIC_QUANTIZE_MATMUL, dynamic_rule, dynamic)
            .with(Traits::CONTRACTION)
            .with_cost(cost::matmul),
    ]
}

mod schemas {
    pub const MATMUL_INTEGER: &str = "MatMulInteger 10;
        (A: T1, B: T2, a_zero_point?: T1, b_zero_point?: T2) -> (Y: i32);
        T1 T2: i8 u8";
    pub const QLINEAR_MATMUL: &str = "QLinearMatMul 10 21;
        ..21 (a: T1, a_scale: f32, a_zero_point: T1, b: T2, b_scale: f32, b_zero_point: T2, y_scale: f32,
            y_zero_point: T3) -> (y: T3);
        21.. (a: T1, a_scale: TS, a_zero_point: T1, b: T2, b_scale: TS, b_zero_point: T2, y_scale: TS,
            y_zero_point: T3) -> (y: T3);
        T1 T2 T3: i8 u8; TS: f16 f32 bf16; 21.. T1 T2 T3: float8";
    pub const MATMUL_INTEGER_TO_FLOAT: &str = "com.microsoft.MatMulIntegerToFloat 1;
        (A: T1, B: T2, a_scale: T3, b_scale: T3, a_zero_point?: T1, b_zero_point?: T2, bias?: T3) -> (Y: T3);
        T1 T2: i8 u8; T3: f16 f32";
    pub const QUANTIZED_LINEAR: &str = "ai.tensorcell.QuantizedLinear 1;
        (a, b, bias?, residual?, a_scale?, a_zero?, b_scale?, b_zero?) -> (y);
        <activation = '' | 'relu' | 'relu6' | 'gelu' | 'gelu_tanh' | 'sigmoid' | 'silu' | 'quick_gelu' | 'tanh' | 'hard_swish'>";
    pub const DYNAMIC_QUANTIZE_MATMUL: &str = "com.microsoft.DynamicQuantizeMatMul 1;
        (A: f32, B: T2, b_scale: f32, b_zero_point?: T2, bias?: f32) -> (Y: f32);
        T2: i8 u8";
}

fn rule(call: &Call<'_>, signature: Signature) -> Result<Facts> {
    let dtype = signature.dtype(call)?;
    let (a, b) = match (call.dims(0), call.dims(signature.weights)) {
        (Err(Error::Unranked), _) | (_, Err(Error::Unranked)) => return one(TensorType::unranked(dtype)),
        (a, b) => (a?, b?),
    };
    let is_fused = matches!(signature.result, Outcome::Fused { .. });
    ensure!(!is_fused || b.len() == 2, "it needs a matrix, but has shape {b:?}");
    signature.fact(call, matmul_dims(a, b)?, b.last().unwrap_or(&Dim::Unknown))
}

/// Each matrix of the right operand, packed.
struct Stack {
    shape: Shape,
    dtype: DType,
    matrices: Vec<Weights>,
}

impl Stack {
    fn pack(b: View<'_>, slab: &Slab) -> Result<Self> {
        let [depth, columns] = matrix_shape(b.shape);
        // Matrices without elements are all the same, however many there are.
        let count = b.bytes.len().checked_div(depth.saturating_mul(columns)).unwrap_or(1);
        let pack = |index: usize| {
            Weights::pack((&b.bytes[index * depth * columns..], b.dtype), [1, depth], [columns, columns], slab)
        };
        Ok(Self { shape: b.shape.into(), dtype: b.dtype, matrices: (0..count).map(pack).collect::<Result<_>>()? })
    }
}

/// The rows and columns of the right operand. A vector is one column.
fn matrix_shape(shape: &[usize]) -> [usize; 2] {
    shape.last_chunk().copied().unwrap_or([shape.iter().product(), 1])
}

struct MatMul {
    signature: Signature,
    activation: Activation,
    kept: Option<Stack>,
}

impl MatMul {
    fn new(call: &Call<'_>, signature: Signature) -> Result<Self> {
        let constant = call.input(signature.weights).constant().filter(|b| !b.bytes().is_empty());
        let kept = constant.map(|b| Stack::pack(b.into(), call.slab)).transpose()?;
        Ok(Self { signature, activation: Activation::of(call)?, kept })
    }

    fn packed_input(&self) -> Option<usize> {
        self.kept.as_ref().map(|_| self.signature.weights)
    }

    fn run(&self, inputs: Inputs<'_>, out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
        let b = match &self.kept {
            Some(kept) => kept,
            None => &Stack::pack(inputs.get(self.signature.weights)?, &Slab::default())?,
        };
        let a = inputs.get(0)?;
        let [depth, columns] = matrix_shape(&b.shape);
        let copy = (a.dtype == DType::I8 || !depth.is_multiple_of(4)).then(|| unsigned(a)).transpose()?;
        let data = copy.as_deref().unwrap_or(a.bytes);
        let a_batch = batch_axes(a.shape);
        let b_batch = batch_axes(&b.shape);
        let outer = &a.shape[..a.shape.len() - 1];
        let rows = outer.last().copied().unwrap_or(1);
        let all_rows = outer.iter().product();
        let matrices: usize = b_batch.iter().product();
        let operands = [(a.dtype, [rows, all_rows]), (b.dtype, [columns, matrices * columns])];
        let shape = Shape::from_iter(outer.iter().copied().chain([columns]));
        let whole = out.shape;

        self.signature.run((inputs, self.activation), operands, &shape, out, threads, &|zeros, target| {
            if matrices == 1 {
                let a = Rows::dense(data, all_rows, depth, zeros.rows);
                return a.multiply(&b.matrices[0], zeros.columns, target, threads);
            }
            let batch = &whole[..a_batch.len().max(b_batch.len())];
            let strides = [a_batch, b_batch].map(|axes| broadcast_strides(axes, batch.len()));
            let multiply = |index: usize, threads: &dyn Threads| {
                let [i, j] = strides.each_ref().map(|strides| strided_offset(index, batch, strides));
                let row_zeros = if zeros.rows.len() == 1 { zeros.rows } else { &zeros.rows[i * rows..] };
                // SAFETY: each matmul writes its own matrix.
                let target = unsafe { target.part(index * rows * columns, [i * rows, j * columns]) };
                let a = Rows::dense(&data[i * rows * depth..], rows, depth, row_zeros);
                let b = &b.matrices;
                a.multiply(&b[j % b.len()], &zeros.columns[j * columns..], &target, threads)
            };
            threads.each(batch.iter().product(), rows * columns * (1 + depth / 32), &multiply)
        })
    }
}

fn kernel(call: &Call<'_>, signature: Signature) -> Result<Kernel> {
    rule(call, signature)?;
    let matmul = MatMul::new(call, signature)?;
    let packed = matmul.packed_input();
    Ok(Kernel::dense(move |inputs, outputs, threads| matmul.run(inputs, &mut outputs[0], threads))?.packing(packed))
}

fn dynamic_rule(call: &Call<'_>) -> Result<Facts> {
    [0, 2, 4].into_iter().try_for_each(|index| call.require(index, &[DType::F32]))?;
    call.require(1, &[DType::U8, DType::I8])?;
    call.common_dtype([1, 3])?;
    one(Fact::tensor(DType::F32, matmul_dims(call.dims(0)?, call.dims(1)?)?))
}

/// `DynamicQuantizeLinear`, and then `MatMulIntegerToFloat`.
fn dynamic(call: &Call<'_>) -> Result<Kernel> {
    call.require(1, &[DType::U8, DType::I8])?;
    let matmul = MatMul::new(call, TO_FLOAT)?;
    let packed = matmul.packed_input();
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let mut levels = scratch::<u8>(x.shape)?;
        let (scale, zero) = quantize_dynamically(x.values()?, &mut levels, threads)?;
        let scale = [scale];
        let zero = [zero];
        let [b, b_scale, b_zero, bias] = [1, 2, 3, 4].map(|i| inputs.optional(i));
        let [a, scale, zero] = [View::new(x.shape, &levels), View::new(&[], &scale), View::new(&[], &zero)].map(Some);
        matmul.run(Inputs(&[a, b, scale, b_scale, zero, b_zero, bias]), &mut outputs[0], threads)
    });
    Ok(kernel?.packing(packed))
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
