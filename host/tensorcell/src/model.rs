//! A model in memory, and its way to and from files.

use std::path::{Path, PathBuf};

use tensorcell_formats::{self as formats, Origin, SaveOptions, onnx};
use tensorcell_ir::{Bytes, Dim, Module, TensorType, Type, text};
use tensorcell_ops::Registry;

use crate::{Error, Result};

/// A verified model. Cloning copies the graph and shares the weights.
#[derive(Debug, Clone)]
pub struct Model {
    pub(crate) module: Module,
    origin: Origin,
}

impl Model {
    /// Reads an ONNX file, or a `.tcg` file in the text form. Weights are mapped, not copied.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (module, origin) = formats::load(path.as_ref())?;
        Ok(Self { module, origin })
    }

    /// Reads an ONNX model from memory. It cannot have external data.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        Ok(Self { module: onnx::from_bytes(&bytes.into())?, origin: Origin::default() })
    }

    /// Reads the text form.
    pub fn from_text(source: &str) -> Result<Self> {
        let module = text::parse(source).map_err(|error| formats::Error { path: None, problem: error.into() })?;
        Ok(Self { module, origin: Origin::default() })
    }

    /// Verifies a module that was built by hand.
    pub fn from_module(module: Module) -> Result<Self> {
        module.verify()?;
        Ok(Self { module, origin: Origin::default() })
    }

    /// The graphs, for reading.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// Replaces `path` atomically, in the format that its extension names. It may be the file that was loaded.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path, &SaveOptions::default()).map(drop)
    }

    /// Like [`save`](Self::save), and returns the file of external data if one was written.
    pub fn save_with(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<Option<PathBuf>> {
        Ok(formats::save(&self.module, &self.origin, path.as_ref(), options)?)
    }

    /// The model as one ONNX message, which cannot exceed 2 GB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        Ok(onnx::to_bytes(&self.module)?)
    }

    /// The text form for people: with inferred types, and without the elements of large weights.
    pub fn outline(&self) -> String {
        let mut module = self.module.clone();
        module.infer(Registry::standard());
        text::print_with(&module, text::Style { max_elements: Some(16), inferred_types: true })
    }

    /// Fixes the free sizes of inputs, and those of outputs that follow from them.
    pub fn with_shapes(mut self, shapes: &[(String, Vec<usize>)]) -> Result<Self> {
        if shapes.is_empty() {
            return Ok(self);
        }
        let module = &mut self.module;
        for (name, shape) in shapes {
            let inputs = module[Module::MAIN].inputs.iter().copied();
            let Some(input) = inputs.clone().find(|&input| module[input].name == name) else {
                let known = inputs.map(|input| module[input].name.to_string()).collect();
                return Err(Error::UnknownInput { name: name.clone(), known });
            };
            let declared = module[input].declared.as_deref().cloned().unwrap_or_default();
            let dims = shape.iter().map(|&size| Dim::from(size));
            let fixed = declared.tensor().map(|tensor| Type::from(TensorType::new(tensor.dtype, dims)));
            match fixed.filter(|fixed| fixed.agrees(&declared)) {
                Some(fixed) => module.declare(input, Some(fixed)),
                None => {
                    return Err(Error::Shape { name: name.clone(), declared: declared.into(), shape: shape.clone() });
                }
            }
        }
        module.infer(Registry::standard());
        if let Some((node, fault)) = module.nodes(Module::MAIN).find_map(|id| Some((id, module[id].fault.as_ref()?))) {
            let message = format!("with the given shapes, {fault}");
            return Err(tensorcell_ir::Error::Type { node: module.describe_node(node), message }.into());
        }
        for output in module[Module::MAIN].outputs.clone() {
            let (declared, inferred) = (module[output].declared.as_deref(), &module[output].fact.ty);
            let sizes = inferred.tensor().and_then(|tensor| tensor.dims.as_ref());
            if let Some((declared, sizes)) = declared.filter(|declared| declared.agrees(inferred)).zip(sizes) {
                let fixed = declared.map_dims(&|axis, free| sizes[axis].known().map_or(free.clone(), Dim::Known));
                module.declare(output, Some(fixed));
            }
        }
        Ok(self)
    }
}
