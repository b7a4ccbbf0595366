//! `MatMul`, `Gemm` and the fused `Linear`.

use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, Shape};

use crate::framework::broadcast::{broadcast_dims, broadcast_strides, strided_offset};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::kernels::gemm::{Epilogue, Gemm, Matrix, Packed, PackedWeights, Rows, gemv};
use crate::operators::activation::Activation;
use crate::operators::residual::with_residual;
use crate::{Call, Inputs, Kernel, Operator, Result, Serial, Threads, Traits, View, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::MATMUL, matmul_rule, matmul)
            .with(Traits::CONTRACTION | Traits::FLOAT16_SAFE)
            .with_cost(cost::matmul),
        Operator::define(schemas::GEMM, gemm_rule, gemm)
            .since(7)
            .with(Traits::CONTRACTION | Traits::FLOAT16_SAFE)
            .with_cost(cost::matmul),
        Operator::define(schemas::LINEAR, linear_rule, linear).with(Traits::CONTRACTION).with_cost(cost::matmul),
    ]
}

mod schemas {
    pub const MATMUL: &str = "MatMul 1 9 13; (A: T, B: T) -> (Y: T); T: floats; 9.. T: i32 i64 u32 u64; 13.. T: bf16";
    pub const GEMM: &str = "Gemm 1 6 7 9 11 13 29;
        ..11 (A: T, B: T, C: T) -> (Y: T);
        11.. (A: T, B: T, C?: T) -> (Y: T);
        <alpha = 1.0, beta = 1.0, transA = 0, transB = 0>; ..7 <broadcast = 0>;
        T: floats; 9.. T: i32 i64 u32 u64; 13.. T: bf16";
    pub const LINEAR: &str = "ai.tensorcell.Linear 1; (a, b, bias?, residual?) -> (y);
        <transposed = 0>;
        <activation = '' | 'relu' | 'relu6' | 'gelu' | 'gelu_tanh' | 'sigmoid' | 'silu' | 'quick_gelu' | 'tanh' | 'hard_swish'>";
}

fn check_depth(a: &[Dim], b: &[Dim], depths: (&Dim, &Dim)) -> Result<()> {
    ensure!(!depths.0.differs(depths.1), "shapes {a:?} and {b:?} cannot be multiplied");
    Ok(())
}

/// Rows and columns of a matrix that may be stored transposed.
fn oriented(dims: &[Dim], transposed: bool) -> Result<(&Dim, &Dim)> {
    let [rows, columns] = dims else { return Err(invalid!("it needs a matrix, but has shape {dims:?}")) };
    Ok(if transposed { (columns, rows) } else { (rows, columns) })
}

/// A matrix or vector as input 1, packed once if it is constant and on each run if not.
struct Weights {
    packed: Option<PackedWeights>,
    transposed: bool,
    scale: f32,
}

impl Weights {
    fn new(call: &Call<'_>, transposed: bool, scale: f32) -> Result<Self> {
        call.require(0, &[DType::F32])?;
        call.require(1, &[DType::F32])?;
        let mut weights = Self { packed: None, transposed, scale };
        if let Some(tensor) = call.input(1).constant().filter(|tensor| matches!(tensor.shape().len(), 1 | 2)) {
            weights.packed = Some(weights.matrix(tensor.shape(), tensor.bytes()).pack_weights(call.slab)?);
        }
        Ok(weights)
    }

    fn packed_input(&self) -> Option<usize> {
        self.packed.as_ref().map(|_| 1)
    }

    fn matrix<'a>(&self, shape: &[usize], bytes: &'a [u8]) -> Matrix<'a> {
        let (depth, columns) = match *shape {
            [.., columns, depth] if self.transposed => (depth, columns),
            [.., depth, columns] => (depth, columns),
            _ => (shape[0], 1),
        };
        Matrix::new(bytes, depth, columns, self.transposed).scaled(self.scale)
    }

    fn with(&self, inputs: Inputs<'_>, work: impl FnOnce(Packed<'_>) -> Result<()>) -> Result<()> {
        match &self.packed {
            Some(packed) => work(packed.get()),
            None => {
                let b = inputs.get(1)?;
                work(self.matrix(b.shape, bytemuck::cast_slice(b.values::<f32>()?)).pack()?.get())
            }
        }
    }
}

/// Multiplies each row along the last axis of `a`.
fn multiply(a: View<'_>, b: Packed<'_>, epilogue: Epilogue<'_>, out: &mut [f32], threads: &dyn Threads) -> Result<()> {
    let (&depth, outer) = a.shape.split_last().expect("the rule refuses scalars");
    let rows = Rows::strided(a.values()?, outer.iter().product(), depth, depth);
    Gemm { epilogue, ..Gemm::new(rows, b) }.run(out, threads);
    Ok(())
}

/// The axes before a matrix's two. A vector has none.
pub(crate) fn batch_axes<T>(dims: &[T]) -> &[T] {
    &dims[..dims.len().saturating_sub(2)]
}

fn matmul_rule(call: &Call<'_>) -> Result<Facts> {
    one(Fact::tensor(call.common_dtype(0..2)?, matmul_dims(call.dims(0)?, call.dims(1)?)?))
}

/// The dimensions of the result of NumPy's `matmul`.
pub(crate) fn matmul_dims(a: &[Dim], b: &[Dim]) -> Result<Dims> {
    ensure!(!a.is_empty() && !b.is_empty(), "it cannot multiply scalars");
    let a_batch = batch_axes(a);
    let b_batch = batch_axes(b);
    check_depth(a, b, (&a[a.len() - 1], &b[b_batch.len()]))?;
    let matrix = a[a_batch.len()..a.len() - 1].iter().chain(&b[b_batch.len() + 1..]).cloned();
    Ok(broadcast_dims(a_batch, b_batch)?.into_iter().chain(matrix).collect())
}

fn matmul(call: &Call<'_>) -> Result<Kernel> {
    if crate::operators::einsum::is_wide(call) {
        return crate::operators::einsum::matmul();
    }
    let weights = Weights::new(call, false, 1.0)?;
    let packed = weights.packed_input();
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let a = inputs.get(0)?;
        let shape = outputs[0].shape;
        let out = outputs[0].values()?;
        match inputs.optional(1).filter(|b| batch_axes(b.shape).iter().any(|&size| size != 1)) {
            Some(b) => batched(a, b, shape, out, threads),
            None if let Some(b) = inputs.optional(1)
                && gemv::multiply(a.values()?, b.values()?, a.shape[a.shape.len() - 1], out, threads)? =>
            {
                Ok(())
            }
            None => weights.with(inputs, |b| multiply(a, b, Epilogue::default(), out, threads)),
        }
    });
    Ok(kernel?.packing(packed))
}

/// One matmul for each of several right operands.
fn batched(a: View<'_>, b: View<'_>, shape: &[usize], out: &mut [f32], threads: &dyn Threads) -> Result<()> {
    let a_batch = batch_axes(a.shape);
    let b_batch = batch_axes(b.shape);
    let batch = &shape[..a_batch.len().max(b_batch.len())];
    let a_strides = broadcast_strides(a_batch, batch.len());
    let b_strides = broadcast_strides(b_batch, batch.len());
    let depth = b.shape[b_batch.len()];
    let columns = b.shape[b_batch.len() + 1];
    let count = if a.shape.len() > 1 { a.shape[a_batch.len()] } else { 1 };
    let a = a.values::<f32>()?;
    let b = b.values::<f32>()?;
    let size = count * columns;
    let products = |first: usize, part: &mut [f32], threads: &dyn Threads| {
        for (index, out) in (first..).zip(part.chunks_exact_mut(size)) {
            let a = &a[strided_offset(index, batch, &a_strides) * count * depth..];
            let b = &b[strided_offset(index, batch, &b_strides) * depth * columns..];
            if gemv::multiply(&a[..count * depth], &b[..depth * columns], depth, out, threads)? {
                continue;
            }
            let b = Matrix::new(bytemuck::cast_slice(b), depth, columns, false).pack()?;
            Gemm::new(Rows::strided(a, count, depth, depth), b.get()).run(out, threads);
        }
        Ok(())
    };
    if out.len() / size < 2 * threads.count() {
        return products(0, out, threads);
    }
    threads.rows(out, size, (size / 8 + columns) * depth, |first, part| products(first, part, &Serial))
}

fn gemm_rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.common_dtype(0..3)?;
    let a = call.dims(0)?;
    let b = call.dims(1)?;
    // From opset 29, the first input is any stack of rows.
    ensure!(a.len() == 2 || call.version >= 29 && !a.is_empty(), "it needs a matrix, but has shape {a:?}");
    let mut dims = a.to_vec();
    let last = a.len() - 1;
    if call.flag("transA", false)? {
        dims.swap(last.saturating_sub(1), last);
    }
    let (b_depth, columns) = oriented(b, call.flag("transB", false)?)?;
    check_depth(a, b, (&dims[last], b_depth))?;
    dims[last] = columns.clone();
    if let Some(c) = call.input(2).dims() {
        let grows = |(own, result): (&Dim, &Dim)| own.known().is_some_and(|size| size != 1) && own.differs(result);
        let fits = c.len() <= dims.len() && !c.iter().rev().zip(dims.iter().rev()).any(grows);
        ensure!(fits, "its third input, of shape {c:?}, does not broadcast to {dims:?}");
    }
    one(Fact::tensor(dtype, dims))
}

fn gemm(call: &Call<'_>) -> Result<Kernel> {
    if crate::operators::einsum::is_wide(call) {
        return crate::operators::einsum::gemm(call);
    }
    let weights = Weights::new(call, call.flag("transB", false)?, call.float("alpha")?.unwrap_or(1.0))?;
    let transposed = call.flag("transA", false)?;
    let beta = call.float("beta")?.unwrap_or(1.0);
    let packed = weights.packed_input();
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let mut a = inputs.get(0)?;
        let shape = outputs[0].shape;
        let mut flipped_shape = Shape::from_slice(a.shape);
        let mut flipped = None;
        let mut addend = None;
        let last = shape.len() - 1;
        if transposed && last > 0 {
            let order = Shape::from_iter((0..last - 1).chain([last, last - 1]));
            let flipped = flipped.insert(scratch::<f32>(a.shape)?);
            crate::operators::movement::transpose(a, &order, bytemuck::cast_slice_mut(flipped), threads)?;
            flipped_shape.swap(last - 1, last);
            a = View::new(&flipped_shape, flipped);
        }
        let mut epilogue = Epilogue::default();
        if let Some(c) = inputs.optional(2).filter(|_| beta != 0.0) {
            let strides = broadcast_strides(c.shape, shape.len());
            let values = c.values::<f32>()?;
            let per_column = strides[..last].iter().all(|&stride| stride == 0);
            let addend = addend.insert(scratch::<f32>(&shape[if per_column { last } else { 0 }..])?);
            for (row, addend) in addend.chunks_exact_mut(shape[last]).enumerate() {
                let start = strided_offset(row, &shape[..last], &strides[..last]);
                (0..).zip(addend).for_each(|(column, to)| *to = beta * values[start + column * strides[last]]);
            }
            *(if per_column { &mut epilogue.bias } else { &mut epilogue.residual }) = Some(addend);
        }
        let out = outputs[0].values()?;
        weights.with(inputs, |b| multiply(a, b, epilogue, out, threads))
    });
    Ok(kernel?.packing(packed))
}

fn linear_rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.common_dtype(0..4)?;
    let a = call.dims(0)?;
    let b = call.dims(1)?;
    let (depth, outer) = a.split_last().ok_or_else(|| invalid!("it cannot multiply a scalar"))?;
    let (b_depth, columns) = oriented(b, call.flag("transposed", false)?)?;
    check_depth(a, b, (depth, b_depth))?;
    crate::operators::residual::rule(call, dtype, outer.iter().chain([columns]).cloned().collect(), columns)
}

fn linear(call: &Call<'_>) -> Result<Kernel> {
    let weights = Weights::new(call, call.flag("transposed", false)?, 1.0)?;
    let activation = Activation::of(call)?;
    let packed = weights.packed_input();
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let a = inputs.get(0)?;
        weights.with(inputs, |b| {
            let mut shape = Shape::from_slice(a.shape);
            shape[a.shape.len() - 1] = b.columns;
            with_residual(inputs, activation, &shape, &mut outputs[0], threads, |epilogue, out| {
                multiply(a, b, epilogue, out, threads)
            })
        })
    });
    Ok(kernel?.packing(packed))
}
