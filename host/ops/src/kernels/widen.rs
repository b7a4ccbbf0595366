//! Runs a kernel on element types that it does not support, by converting to a wider type and back: 16-bit floats
//! to float32, and sub-byte elements to bytes.

use smallvec::SmallVec;
use tensorcell_ir::packing::unpack;
use tensorcell_ir::{DType, Fact, Site, Tensor, TensorType};

use crate::framework::memory::scratch;
use crate::kernels::convert::{convert, read};
use crate::kernels::low_precision::pack_into;
use crate::{Body, Call, Inputs, Kernel, Operator, Output, Result, Slab, View, aligned};

/// A wide type, the types that it replaces, and the conversions to and from it.
struct Widening {
    dtype: DType,
    replaces: fn(DType) -> bool,
    widen: fn(View<'_>, &mut [u8]) -> Result<()>,
    restore: fn(&[u8], &mut Output<'_>) -> Result<()>,
}

const FLOAT32: Widening = Widening {
    dtype: DType::F32,
    replaces: |dtype| matches!(dtype, DType::F16 | DType::BF16),
    widen: |x, wide| convert(x.dtype, x.bytes, DType::F32, wide),
    restore: |wide, out| convert(DType::F32, wide, out.dtype, out.bytes),
};

const BYTES: Widening = Widening {
    dtype: DType::U8,
    replaces: |dtype| (1..8).contains(&dtype.bits()),
    widen: |x, wide| {
        wide.iter_mut().enumerate().for_each(|(index, to)| *to = unpack(x.dtype.bits(), x.bytes, index) as u8);
        Ok(())
    },
    restore: |wide, out| {
        pack_into(out.dtype.bits(), wide, |code| code, out.bytes);
        Ok(())
    },
};

fn widened(fact: &Fact) -> Result<Fact> {
    Ok(match fact.constant() {
        _ if !(FLOAT32.replaces)(fact.dtype()) => fact.clone(),
        Some(tensor) => Tensor::new(tensor.shape(), read::<f32>(View::from(&aligned(tensor)?))?.to_vec())?.into(),
        None => TensorType { dtype: DType::F32, dims: fact.dims().map(|dims| dims.iter().cloned().collect()) }.into(),
    })
}

/// Wraps the float32 kernel in conversions, if the site has 16-bit float inputs and such a kernel exists.
pub(crate) fn kernel(operator: &Operator, site: &Site<'_>, slab: &Slab) -> Option<Kernel> {
    site.inputs.iter().flatten().find(|fact| (FLOAT32.replaces)(fact.dtype()))?;
    let facts: Vec<_> = site.inputs.iter().map(|fact| fact.map(widened).transpose()).collect::<Result<_>>().ok()?;
    let inputs = &Vec::from_iter(facts.iter().map(Option::as_ref));
    FLOAT32.wrap(operator.kernel(&Site { inputs, ..*site }, slab).ok()?)
}

/// Lets a dense kernel that only moves the elements of input 0 handle sub-byte elements too.
pub(crate) fn unpacking(call: &Call<'_>, kernel: Kernel) -> Result<Kernel> {
    match call.dtype(0) {
        dtype if (BYTES.replaces)(dtype) => {
            BYTES.wrap(kernel).ok_or_else(|| crate::kernels::number::unsupported(dtype))
        }
        _ => Ok(kernel),
    }
}

impl Widening {
    fn wrap(self, kernel: Kernel) -> Option<Kernel> {
        let (Self { dtype, replaces, widen, restore }, Body::Dense(run)) = (self, kernel.body) else { return None };
        let buffer_for = move |own: DType, shape: &[usize]| {
            replaces(own).then(|| scratch::<u8>(&[shape.iter().product(), dtype.bits() / 8])).transpose()
        };
        let wrapped = Kernel::dense(move |Inputs(inputs), outputs, threads| {
            let copy = |input: &Option<View<'_>>| {
                let Some(input) = *input else { return Ok(None) };
                buffer_for(input.dtype, input.shape)?.map(|mut wide| widen(input, &mut wide).map(|()| wide)).transpose()
            };
            let copies = inputs.iter().map(copy).collect::<Result<SmallVec<[_; 4]>>>()?;
            let views = inputs.iter().zip(&copies).map(|(&input, copy)| match copy {
                Some(bytes) => input.map(|input| View { dtype, shape: input.shape, bytes }),
                None => input,
            });
            let results = outputs.iter().map(|out| buffer_for(out.dtype, out.shape));
            let mut results = results.collect::<Result<SmallVec<[_; 2]>>>()?;
            let targets = outputs.iter_mut().zip(&mut results).map(|(out, wide)| match wide {
                Some(bytes) => Output { dtype, shape: out.shape, bytes },
                None => Output { dtype: out.dtype, shape: out.shape, bytes: out.bytes },
            });
            run(Inputs(&SmallVec::<[_; 8]>::from_iter(views)), &mut SmallVec::<[_; 4]>::from_iter(targets), threads)?;
            outputs
                .iter_mut()
                .zip(&results)
                .try_for_each(|(out, wide)| wide.as_ref().map_or(Ok(()), |x| restore(x, out)))
        });
        Some(wrapped.ok()?.packing(kernel.packed))
    }
}

#[test]
fn cases() {
    crate::cases::check(
        "
        13 MatMul: bf16[1,2]{1,2}; bf16[2,1]{3,0.5} -> bf16[1,1]{4}
        21 Transpose: i4[3,3]{1,2,3,4,5,6,-7,-8,-1} -> i4[3,3]{1,4,-7,2,5,-8,3,6,-1}
        25 Pad: u2[2]{1,2}; i64[2]{1,2}; u2[]{3} -> u2[5]{3,1,2,3,3}
        ",
    );
}
