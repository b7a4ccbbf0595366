//! onnxruntime's `FusedMatMul`: `MatMul` of operands that may be transposed, times a number.

use std::sync::Arc;

use tensorcell_ir::{DType, Fact, Facts, Op, Shape, Site};

use crate::framework::error::ensure;
use crate::framework::memory::scratch;
use crate::operators::movement::transpose;
use crate::{Body, Call, Inputs, Kernel, NEWEST_OPSET, Operator, Registry, Result, Traits, View, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![Operator::define(schemas::FUSED_MATMUL, rule, kernel).with(Traits::CONTRACTION).with_cost(cost::matmul)]
}

mod schemas {
    pub const FUSED_MATMUL: &str = "com.microsoft.FusedMatMul 1; (A: T, B: T) -> (Y: T);
        <alpha = 1.0, transA = 0, transB = 0, transBatchA = 0, transBatchB = 0>;
        T: floats bf16";
}

/// How an operand is transposed.
#[derive(Clone, Copy)]
struct Transposition {
    /// The first axis goes before the last.
    batch: bool,
    /// Then the last two change places.
    matrix: bool,
}

impl Transposition {
    fn both(call: &Call<'_>) -> Result<[Self; 2]> {
        let transposition = |batch, matrix| {
            Ok::<_, crate::Error>(Self { batch: call.flag(batch, false)?, matrix: call.flag(matrix, false)? })
        };
        Ok([transposition("transBatchA", "transA")?, transposition("transBatchB", "transB")?])
    }

    fn moves(self) -> bool {
        self.batch || self.matrix
    }

    fn perm(self, rank: usize) -> Shape {
        let mut perm = Shape::from_iter(0..rank);
        if rank >= 2 {
            perm[..rank - 1].rotate_left(self.batch.into());
            perm[rank - 2..].rotate_left(self.matrix.into());
        }
        perm
    }
}

/// Presents the operands to `MatMul` as they are after their transposes.
fn as_matmul<T>(call: &Call<'_>, ask: impl FnOnce(&Arc<Operator>, &Site<'_>) -> Result<T>) -> Result<T> {
    let transpositions = Transposition::both(call)?;
    let [a, b] = [0, 1].map(|index| match call.input(index).dims().filter(|_| transpositions[index].moves()) {
        Some(dims) => Fact::tensor(
            call.dtype(index),
            transpositions[index].perm(dims.len()).into_iter().map(|axis| dims[axis].clone()),
        ),
        None => call.input(index).clone(),
    });
    let matmul = Registry::standard().get(&Op::from("MatMul"), NEWEST_OPSET).expect("MatMul is a standard operator");
    ask(matmul, &Site { op: &matmul.op, version: NEWEST_OPSET, inputs: &[Some(&a), Some(&b)], ..call.site })
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let a = call.dims(0)?;
    let b = call.dims(1)?;
    let has_batches = a.len() >= 3 && a.len() == b.len();
    let turns_batch = Transposition::both(call)?.iter().any(|transposition| transposition.batch);
    ensure!(has_batches || !turns_batch, "it cannot transpose the batches of shapes {a:?} and {b:?}");
    as_matmul(call, |matmul, site| matmul.infer(site))
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    call.require(0, &[DType::F32])?;
    let transpositions = Transposition::both(call)?;
    let alpha = call.float("alpha")?.unwrap_or(1.0);
    let Kernel { body: Body::Dense(multiply), packed, .. } =
        as_matmul(call, |matmul, site| matmul.kernel(site, call.slab))?
    else {
        unreachable!("MatMul is dense");
    };
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let turned = |index: usize| -> Result<_> {
            let Some(x) = inputs.optional(index).filter(|_| transpositions[index].moves()) else { return Ok(None) };
            let perm = transpositions[index].perm(x.shape.len());
            let mut values = scratch::<f32>(x.shape)?;
            if !values.is_empty() {
                transpose(x, &perm, bytemuck::cast_slice_mut(&mut values), threads)?;
            }
            Ok(Some((Shape::from_iter(perm.iter().map(|&axis| x.shape[axis])), values)))
        };
        let copies = [turned(0)?, turned(1)?];
        let operands = [0, 1].map(|index| {
            copies[index].as_ref().map(|(shape, values)| View::new::<f32>(shape, values)).or(inputs.optional(index))
        });
        multiply(Inputs(&operands), outputs, threads)?;
        if alpha != 1.0 {
            outputs[0].values::<f32>()?.iter_mut().for_each(|y| *y *= alpha);
        }
        Ok(())
    });
    Ok(kernel?.packing(packed))
}
