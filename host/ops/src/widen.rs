//! Float16 for the operators whose kernels know only float32, such as `MatMul` and `Conv`.

use smallvec::SmallVec;
use tensorcell_ir::{DType, Fact, Site, Tensor, TensorType};

use crate::convert::{convert, read};
use crate::memory::scratch;
use crate::{Body, Inputs, Kernel, Operator, Output, Result, Slab, View, aligned};

fn is_half(fact: &Fact) -> bool {
    fact.dtype() == DType::F16
}

fn widened(fact: &Fact) -> Result<Fact> {
    Ok(match fact.constant() {
        _ if !is_half(fact) => fact.clone(),
        Some(tensor) => Tensor::new(tensor.shape(), read::<f32>(View::from(&aligned(tensor)?))?.to_vec())?.into(),
        None => TensorType { dtype: DType::F32, dims: fact.dims().map(|dims| dims.iter().cloned().collect()) }.into(),
    })
}

/// The float32 kernel between conversions, if the site has float16 inputs and there is such a kernel.
pub(crate) fn kernel(operator: &Operator, site: &Site<'_>, slab: &Slab) -> Option<Kernel> {
    site.inputs.iter().flatten().find(|fact| is_half(fact))?;
    let facts: Vec<_> = site.inputs.iter().map(|fact| fact.map(widened).transpose()).collect::<Result<_>>().ok()?;
    let inputs = &Vec::from_iter(facts.iter().map(Option::as_ref));
    let Kernel { body: Body::Dense(run), packed } = operator.kernel(&Site { inputs, ..*site }, slab).ok()? else {
        return None;
    };
    let kernel = Kernel::dense(move |Inputs(inputs), outputs, threads| {
        let copy = |input: &Option<View<'_>>| {
            let Some(input) = input.filter(|input| input.dtype == DType::F16) else { return Ok(None) };
            let mut wide = scratch::<f32>(input.shape)?;
            convert(DType::F16, input.bytes, DType::F32, bytemuck::cast_slice_mut(&mut wide)).map(|()| Some(wide))
        };
        let copies = inputs.iter().map(copy).collect::<Result<SmallVec<[_; 4]>>>()?;
        let views = inputs.iter().zip(&copies).map(|(&input, copy)| match copy {
            Some(wide) => input.map(|input| View::new::<f32>(input.shape, wide)),
            None => input,
        });
        let room = |out: &Output<'_>| (out.dtype == DType::F16).then(|| scratch::<f32>(out.shape)).transpose();
        let mut results = outputs.iter().map(room).collect::<Result<SmallVec<[_; 2]>>>()?;
        let targets = outputs.iter_mut().zip(&mut results).map(|(out, wide)| match wide {
            Some(wide) => Output { dtype: DType::F32, shape: out.shape, bytes: bytemuck::cast_slice_mut(wide) },
            None => Output { dtype: out.dtype, shape: out.shape, bytes: out.bytes },
        });
        run(Inputs(&SmallVec::<[_; 6]>::from_iter(views)), &mut SmallVec::<[_; 2]>::from_iter(targets), threads)?;
        let mut narrowed = outputs.iter_mut().zip(&results).filter_map(|(out, wide)| Some((out, wide.as_ref()?)));
        narrowed.try_for_each(|(out, wide)| convert(DType::F32, bytemuck::cast_slice(wide), DType::F16, out.bytes))
    });
    Some(kernel.ok()?.packing(packed))
}
