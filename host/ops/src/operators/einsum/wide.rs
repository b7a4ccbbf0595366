//! `MatMul` and `Gemm` of the types that cannot be computed in float32.

use smallvec::smallvec;
use tensorcell_ir::DType;

use super::contract::{Labels, contract};
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Number, unsupported};
use crate::kernels::strided::StridedLayout;
use crate::{Call, Inputs, Kernel, Output, Result, Threads};

/// Whether a matmul is of float64 or of integers.
pub(crate) fn is_wide(call: &Call<'_>) -> bool {
    (0..2).map(|index| call.dtype(index)).any(|dtype| dtype == DType::F64 || dtype.is_integer())
}

/// NumPy's `matmul` of inputs 0 and 1, either of which may be stored transposed.
fn multiply(inputs: Inputs<'_>, transposed: [bool; 2], out: &mut Output<'_>, threads: &dyn Threads) -> Result<()> {
    let [row, depth, column] = [0, 1, 2];
    let a = inputs.get(0)?;
    let b = inputs.get(1)?;
    let end = 3 + a.shape.len().max(b.shape.len()).saturating_sub(2);
    let labels = |rank: usize, [first, second]: [usize; 2], transposed: bool| -> Labels {
        let matrix = if transposed { [second, first] } else { [first, second] };
        if rank == 1 { smallvec![depth] } else { (end + 2 - rank..end).chain(matrix).collect() }
    };
    let left = labels(a.shape.len(), [row, depth], transposed[0]);
    let right = labels(b.shape.len(), [depth, column], transposed[1]);
    let result = (3..end).chain((left.len() > 1).then_some(row)).chain((right.len() > 1).then_some(column));
    contract(&[(a, &left), (b, &right)], &result.collect(), out, threads)
}

pub(crate) fn matmul() -> Result<Kernel> {
    Kernel::dense(|inputs, outputs, threads| multiply(inputs, [false; 2], &mut outputs[0], threads))
}

pub(crate) fn gemm(call: &Call<'_>) -> Result<Kernel> {
    let transposed = [call.flag("transA", false)?, call.flag("transB", false)?];
    let factors = [call.float("alpha")?.unwrap_or(1.0), call.float("beta")?.unwrap_or(1.0)];
    Kernel::dense(move |inputs, outputs, threads| {
        let out = &mut outputs[0];
        multiply(inputs, transposed, out, threads)?;
        match out.dtype {
            DType::F64 => scale_and_add::<f64>(inputs, factors, out),
            // Integer factors keep large integers exact.
            dtype if dtype.is_integer() && factors.iter().all(|factor| factor.fract() == 0.0) => {
                scale_and_add::<i64>(inputs, factors, out)
            }
            dtype if dtype.is_integer() => scale_and_add::<f64>(inputs, factors, out),
            dtype => Err(unsupported(dtype)),
        }
    })
}

fn scale_and_add<T: Number>(inputs: Inputs<'_>, factors: [f32; 2], out: &mut Output<'_>) -> Result<()> {
    let [alpha, beta] = factors.map(|factor| T::from_f64(factor.into()));
    let shape = out.shape;
    let mut sums = crate::framework::memory::scratch::<T>(shape)?;
    crate::kernels::convert::convert(out.dtype, out.bytes, T::DTYPE, bytemuck::cast_slice_mut(&mut sums))?;
    write::<T>(out, |out| {
        crate::kernels::simd::map_into(&sums, out, |sum| sum.times(alpha));
        if let Some(c) = inputs.optional(2).filter(|_| beta != T::ZERO) {
            let walk = StridedLayout::broadcast([c.shape], shape);
            let c = read::<T>(c)?;
            let step = walk.inner.1[0] as usize;
            walk.runs(0..out.len(), |done, len, [at]| {
                (0..)
                    .zip(&mut out[done..done + len])
                    .for_each(|(i, out)| *out = out.plus(beta.times(c[at + i * step])));
            });
        }
        Ok(())
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 MatMul: i64[1,2]{4294967297,1}; i64[2,2]{4194305,0,1,-1} -> i64[1,2]{18014402808643586,-1}
        13 MatMul: u32[2]{1,2}; u32[2,2,1]{1,2,3,4} -> u32[2,1]{5,11}
        13 MatMul: f64[2,2]{1,1e-10,0,1}; f64[2]{1,1} -> f64[2]{1.0000000001,1}
        13 Gemm<transA=1, alpha=2.0, beta=0.5>: f64[2,1]{1,2}; f64[2,2]{1,2,3,4}; f64[2]{2,4} -> f64[1,2]{15,22}
        13 Gemm<transB=1>: i32[1,2]{1,2}; i32[2,2]{1,2,3,4}; i32[]{-1} -> i32[1,2]{4,10}
        "#,
    );
}
