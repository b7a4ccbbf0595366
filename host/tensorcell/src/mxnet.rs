//! Lowering MXNet models to ONNX.

use std::borrow::Cow;
use std::collections::HashMap;

use tensorcell_formats::MXNET_DOMAIN as DOMAIN;
use tensorcell_ir::{Dim, Module, TensorType, ValueId};
use tensorcell_ops::Registry;

use crate::{Model, Result, Tensor};

#[cfg(feature = "sandbox")]
pub(crate) static LOWERING: tensorcell_passes::Lowering =
    tensorcell_passes::Lowering { dialect: "MXNet", domain: DOMAIN, pass: "lower-mxnet", plugin };

/// A component of its own, so that other models do not wait for it to load.
#[cfg(feature = "sandbox")]
fn plugin() -> Result<crate::Plugin, crate::PassError> {
    static PLUGIN: std::sync::OnceLock<crate::Plugin> = std::sync::OnceLock::new();
    Ok(crate::Plugin::embedded(&PLUGIN, include_bytes!("../mxnet.wasm"))?)
}

impl Model {
    /// Whether its operators are MXNet's. The standard passes, sessions and saving as ONNX lower them first.
    pub fn is_mxnet(&self) -> bool {
        self.module.imports(DOMAIN)
    }

    /// Infers from example inputs what an MXNet symbol does not declare: their ranks, and whether they are integers.
    /// Dimensions stay dynamic. Other models are not changed.
    pub fn with_inputs_like(mut self, inputs: &[(impl AsRef<str>, Tensor)]) -> Self {
        if !self.is_mxnet() {
            return self;
        }
        let inputs: HashMap<_, _> = inputs.iter().map(|(name, tensor)| (name.as_ref(), tensor)).collect();
        for input in self.module[Module::MAIN].inputs.clone() {
            let value = &self.module[input];
            let given = inputs.get(value.name.as_str());
            let declared = value.fact.ty.tensor().filter(|_| value.weight.is_none());
            let (Some(tensor), Some(declared)) = (given, declared) else { continue };
            let mut options = value.variable.iter().flat_map(|variable| &variable.options);
            let infers_dtype = !options.any(|(key, _)| key == "__dtype__") && tensor.dtype().is_integer();
            let dtype = if infers_dtype { tensor.dtype() } else { declared.dtype };
            let stated = value.declared.as_ref().and_then(|ty| ty.tensor()?.dims.clone());
            let dims = stated.unwrap_or_else(|| vec![Dim::Unknown; tensor.shape().len()].into());
            self.module.declare(input, Some(TensorType::new(dtype, dims).into()));
        }
        self
    }

    /// The model in ONNX's operators.
    pub(crate) fn lowered(&self) -> Result<Cow<'_, Self>> {
        #[cfg(feature = "sandbox")]
        if self.is_mxnet() {
            let passes = crate::Passes::default().select(crate::PassSpec::new(LOWERING.pass));
            return Ok(Cow::Owned(self.clone().optimize_with(&passes)?.0));
        }
        Ok(Cow::Borrowed(self))
    }

    /// The lowered model with a rank for every input, which ONNX's checker requires. An input whose rank is still
    /// unknown gets two axes, as the lowering's log says.
    pub(crate) fn for_onnx_file(&self) -> Result<Cow<'_, Self>> {
        let mut model = self.lowered()?;
        let module = &model.module;
        let unranked_type = |&input: &ValueId| {
            let ty = module[input].declared.as_ref()?.tensor().filter(|ty| ty.dims.is_none())?;
            Some((input, ty.dtype))
        };
        let unranked = Vec::from_iter(module[Module::MAIN].inputs.iter().filter_map(unranked_type));
        if unranked.is_empty() || !self.origin.is_mxnet() {
            return Ok(model);
        }
        let module = &mut model.to_mut().module;
        for (input, dtype) in unranked {
            let dims = [0, 1].map(|axis| Dim::named(format!("{}_dim{axis}", module[input].name)));
            module.declare(input, Some(TensorType::new(dtype, dims).into()));
        }
        self.backing().reading(|| module.infer(Registry::standard()))?;
        for output in module[Module::MAIN].outputs.clone() {
            if module[output].fact.dims().is_some() {
                module.declare(output, Some(module[output].fact.ty.declarable()));
            }
        }
        Ok(model)
    }
}
