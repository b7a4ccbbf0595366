//! A model in memory: loading and saving.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use tensorcell_base::Message;
use tensorcell_formats::{self as formats, Format, Origin, SaveOptions, onnx};
use tensorcell_ir::{Backing, Bytes, Module, memory, text};
use tensorcell_ops::Registry;

use crate::Result;

/// A verified model. Cloning copies the graph and shares the weights.
#[derive(Debug, Clone)]
pub struct Model {
    pub(crate) module: Module,
    pub(crate) origin: Origin,
}

impl Model {
    /// Reads an ONNX file, an MXNet `-symbol.json` with the latest parameters beside it, or a `.tcg` file in the text
    /// form. Weights are mapped, not copied.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let (module, origin) = formats::load(path.as_ref())?;
        Ok(Self { module, origin })
    }

    /// Reads an MXNet symbol with the parameters in this file.
    pub fn load_mxnet(symbol: impl AsRef<Path>, params: impl AsRef<Path>) -> Result<Self> {
        let (module, origin) = formats::load_mxnet(symbol.as_ref(), Some(params.as_ref()))?;
        Ok(Self { module, origin })
    }

    /// Like [`load_mxnet`](Self::load_mxnet) if `params` is given, and like [`load`](Self::load) if not.
    pub fn load_with_params(path: impl AsRef<Path>, params: Option<impl AsRef<Path>>) -> Result<Self> {
        match params {
            Some(params) => Self::load_mxnet(path, params),
            None => Self::load(path),
        }
    }

    /// The real path of every file that was read: the model's, and then its [`data_files`](Self::data_files).
    pub fn files(&self) -> Vec<PathBuf> {
        self.origin.files()
    }

    /// The real paths of the model's external data, or of its MXNet parameters. The model chose these names, so escape
    /// them for a terminal.
    pub fn data_files(&self) -> impl Iterator<Item = &Path> {
        self.origin.data_files()
    }

    /// The parameter file that an MXNet model was read with.
    pub fn params(&self) -> Option<&Path> {
        self.origin.params()
    }

    /// Warnings for the user about choices made in loading, such as which epoch's parameters were used.
    pub fn notes(&self) -> &[Message] {
        self.origin.notes()
    }

    /// Reads an ONNX model from memory. It cannot have external data.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Result<Self> {
        Ok(Self { module: onnx::from_bytes(&bytes.into())?, origin: Origin::default() })
    }

    /// Reads the text form.
    pub fn from_text(source: &str) -> Result<Self> {
        let module =
            memory::catch(|| Ok(text::parse(source)?)).map_err(|problem| formats::Error { path: None, problem })?;
        Ok(Self { module, origin: Origin::default() })
    }

    /// Verifies a module that was built by hand.
    pub fn from_module(module: Module) -> Result<Self> {
        module.verify()?;
        Ok(Self { module, origin: Origin::default() })
    }

    /// The graphs, for reading. Weights may point into mapped files, so read them under [`backing`](Self::backing).
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The memory-mapped files that the weights point into. Once one is overwritten, every fallible method that reads
    /// weights returns an error that names the file.
    pub fn backing(&self) -> Backing {
        self.origin.backing()
    }

    /// The model's producer, version and description.
    pub fn about(&self) -> onnx::About {
        onnx::About::of(&self.module)
    }

    /// Replaces `path` atomically, in the format that its extension names. It may be the file that was loaded.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        self.save_with(path, &SaveOptions::default()).map(drop)
    }

    /// Like [`save`](Self::save), and returns the file of external data or MXNet parameters if one was written.
    pub fn save_with(&self, path: impl AsRef<Path>, options: &SaveOptions) -> Result<Option<PathBuf>> {
        let model =
            if Format::of(path.as_ref())? == Format::Onnx { self.for_onnx_file()? } else { Cow::Borrowed(self) };
        Ok(formats::save(&model.module, &self.origin, path.as_ref(), options)?)
    }

    /// The model as one ONNX message, which cannot exceed 2 GB.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.backing().reading(|| Ok(onnx::to_bytes(&self.lowered()?.module)?))?
    }

    /// The text form for people: with inferred types, and without the elements of large weights.
    pub fn outline(&self) -> Result<String> {
        Ok(self.backing().reading(|| {
            let mut module = self.module.clone();
            module.infer(Registry::standard());
            text::print_with(&module, text::Style { max_elements: Some(16), inferred_types: true })
        })?)
    }
}
