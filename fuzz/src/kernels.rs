//! A model is refused, fails with an error, or returns results of the inferred shapes.

use std::num::NonZero;

use tensorcell_ir::{DType, Module, Op, Tensor, TensorType, element_count, split_mix};
use tensorcell_ops::{Registry, Value};
use tensorcell_runtime::{Options, Session};

use crate::small_module;

/// The input is a module in the text form. Its inputs get seeded elements.
pub fn kernels(data: &[u8]) -> bool {
    small_module(data).and_then(|module| run(module, 1 + data.len() % 2)).is_some()
}

fn run(mut module: Module, threads: usize) -> Option<()> {
    let options = Options { threads: NonZero::new(threads), max_bytes: Some(1 << 20), ..Options::default() };
    let session = Session::new(&module, Registry::standard(), options).ok()?;
    let run_with_dynamic_dim = |dynamic_dim| {
        let required = session.inputs().iter().filter(|port| port.default.is_none());
        let inputs = required
            .map(|port| Some((port.name.as_str(), Value::from(seeded_tensor(port.ty.tensor()?, dynamic_dim)?))));
        // A valid model may loop forever.
        let mut steps = 0..500;
        let inputs = inputs.collect::<Option<Vec<_>>>()?;
        tensorcell_base::cancel::when(|| steps.next().is_none(), || session.run_with(inputs, Default::default())).ok()
    };
    let results = run_with_dynamic_dim(2)?;
    // Plans and buffers are reused, and must not leak state from the previous run.
    let version = |op: &Op| module.header.opsets.version(&op.domain).unwrap_or(0);
    if module.op_counts().iter().all(|(op, _)| Registry::standard().is_pure(op, version(op))) {
        run_with_dynamic_dim(5);
        for (again, first) in run_with_dynamic_dim(2).iter().flatten().zip(&results) {
            assert_eq!(again.tensor().ok(), first.tensor().ok());
        }
    }
    module.infer(Registry::standard());
    for (&output, result) in module[Module::MAIN].outputs.iter().zip(&results) {
        let inferred = &module[output].fact;
        if let (Some(shape), Value::Tensor(tensor), None) = (inferred.shape(), result, &module[output].declared) {
            assert_eq!(tensor.shape(), &shape[..], "output {}", module[output].name);
        }
    }
    Some(())
}

fn seeded_tensor(ty: &TensorType, dynamic_dim: i64) -> Option<Tensor> {
    let sizes = ty.dims.as_ref()?.iter().map(|dim| usize::try_from(dim.known().unwrap_or(dynamic_dim)).ok());
    let shape = sizes.collect::<Option<Vec<_>>>()?;
    let count = element_count(&shape).filter(|&count| count < 1 << 16)?;
    let numbers = |count: usize| (0..count as u64).map(|index| split_mix(0, index) % 256);
    let tensor = match ty.dtype {
        DType::F32 => Tensor::new(&shape, numbers(count).map(|number| number as f32 / 64. - 2.).collect()),
        DType::I64 => Tensor::new(&shape, numbers(count).map(|number| number as i64 % 3).collect()),
        DType::Bool => Tensor::from_bytes(ty.dtype, &shape, numbers(count).map(|number| number as u8 % 2).collect()),
        DType::String => Tensor::from_strings(&shape, numbers(count).map(|it| it.to_string().into()).collect()),
        dtype => Tensor::from_bytes(dtype, &shape, numbers(dtype.bytes_for(count)?).map(|it| it as u8).collect()),
    };
    tensor.ok()
}
