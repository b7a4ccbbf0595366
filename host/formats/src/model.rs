//! Models by path, in the format that the extension names.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensorcell_base::Message;
use tensorcell_ir::{Backing, Module, Tensor, ValueId, memory, text};

use crate::error::at;
use crate::file::{self, Map, Staged};
use crate::{Error, Problem, onnx};

/// A way to store a model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// `.onnx`
    Onnx,
    /// `.tcg`, the text form.
    Text,
    /// `.json`, an MXNet symbol, with its parameter file beside it.
    Mxnet,
}

impl Format {
    /// The format that the extension of `path` names, in any letter case.
    pub fn of(path: &Path) -> Result<Self, Error> {
        at(path, || match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("onnx") => Ok(Self::Onnx),
            Some("tcg") => Ok(Self::Text),
            Some("json") => Ok(Self::Mxnet),
            _ => Err(Problem::invalid(
                "the extension picks the format; use .onnx, or .tcg for the text form, or -symbol.json for MXNet",
            )),
        })
    }
}

/// The files that a module was read from. Saving elsewhere leaves them working.
#[derive(Debug, Clone, Default)]
pub struct Origin {
    /// The real paths of the model, and of its external data or parameters.
    pub(crate) model: Option<PathBuf>,
    pub(crate) data_files: BTreeSet<PathBuf>,
    pub(crate) mapped: Vec<Arc<Map>>,
    pub(crate) params: Option<PathBuf>,
    pub(crate) notes: Vec<Message>,
    #[cfg(feature = "mxnet")]
    pub(crate) mxnet: Option<Arc<crate::mxnet::Source>>,
}

impl Origin {
    /// The real path of every file that was read: the model's, and then its [`data_files`](Self::data_files).
    pub fn files(&self) -> Vec<PathBuf> {
        self.model.iter().chain(&self.data_files).cloned().collect()
    }

    /// The real paths of the model's external data, or of its parameter file.
    pub fn data_files(&self) -> impl Iterator<Item = &Path> {
        self.data_files.iter().map(PathBuf::as_path)
    }

    /// Whether the module was read from an MXNet symbol.
    pub fn is_mxnet(&self) -> bool {
        #[cfg(feature = "mxnet")]
        return self.mxnet.is_some();
        #[cfg(not(feature = "mxnet"))]
        false
    }

    /// The parameter file of an MXNet model.
    pub fn params(&self) -> Option<&Path> {
        self.params.as_deref()
    }

    /// Warnings for the user about choices that the reader made.
    pub fn notes(&self) -> &[Message] {
        &self.notes
    }

    /// The memory-mapped files that the module's weights point into, which another program may overwrite.
    pub fn backing(&self) -> Backing {
        self.mapped.iter().cloned().collect()
    }

    /// Adds the files of `other`, some of whose tensors the module now holds. Saving elsewhere leaves them working too.
    pub fn extend(&mut self, other: Self) {
        self.data_files.extend(other.files());
        self.mapped.extend(other.mapped.into_iter().filter(|map| Arc::strong_count(map) > 1));
    }

    /// Moves the large weights out of a module, for a caller that reads each of them once. Dropping one releases its
    /// memory, even if it is part of a mapped file.
    pub fn take_weights(&self, module: &mut Module) -> Vec<(ValueId, Tensor)> {
        self.mapped.iter().for_each(Map::evict_all);
        let evictable = |tensor: &Tensor| {
            let stored = (!tensor.is_deferred()).then(|| tensor.bytes())?;
            let bytes = self.mapped.iter().find_map(|map| map.evict_on_drop(stored))?;
            Tensor::from_bytes(tensor.dtype(), tensor.shape(), bytes).ok()
        };
        module
            .take_constants(64 << 10)
            .into_iter()
            .map(|(id, tensor)| (id, evictable(&tensor).unwrap_or(tensor)))
            .collect()
    }
}

/// How to save a model.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SaveOptions {
    /// Write an ONNX model's weights to `PATH.data`. That happens anyway when one file cannot hold them.
    pub external_data: bool,
}

/// Reads and verifies a model. A file with an unknown extension is taken for ONNX.
pub fn load(path: &Path) -> Result<(Module, Origin), Error> {
    let format = Format::of(path).unwrap_or(Format::Onnx);
    if format == Format::Mxnet {
        return load_mxnet(path, None);
    }
    at(path, || {
        let before = std::fs::metadata(path)?;
        let (bytes, map) = file::map(path)?;
        let read = move || match format {
            _ if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("params")) => {
                Err(Problem::invalid("it holds only parameters; name the model's -symbol.json file"))
            }
            Format::Onnx | Format::Mxnet => onnx::load(path, &bytes, &before),
            Format::Text => {
                // Copied, because a mapped file could change after it has been validated as UTF-8.
                let source = String::from_utf8(memory::copy(&bytes));
                let source = source.map_err(|_| Problem::invalid("a .tcg file must be UTF-8 text"))?;
                Ok((text::parse(&source)?, Origin::default()))
            }
        };
        let (module, mut origin) = Backing::from_iter(map.clone()).reading(read)??;
        origin.model = Some(file::real_path(path));
        origin.mapped.extend(map.filter(|map| Arc::strong_count(map) > 1));
        origin.mapped.iter().for_each(Map::evict_all);
        Ok((module, origin))
    })
}

/// Reads an MXNet symbol with these parameters, or else with the latest of those beside it.
pub fn load_mxnet(symbol: &Path, params: Option<&Path>) -> Result<(Module, Origin), Error> {
    #[cfg(feature = "mxnet")]
    return crate::mxnet::load(symbol, params);
    #[cfg(not(feature = "mxnet"))]
    at(params.unwrap_or(symbol), || Err(Problem::invalid(NO_MXNET)))
}

#[cfg(not(feature = "mxnet"))]
const NO_MXNET: &str = "this build has no MXNet support; convert the model with `tensorcell optimize`";

/// Replaces `path` atomically; it may be the file that the module came from. Returns the file of weights, if any.
///
/// Nothing is replaced if the module's own files are overwritten before the new ones are complete.
pub fn save(module: &Module, origin: &Origin, path: &Path, options: &SaveOptions) -> Result<Option<PathBuf>, Error> {
    let format = Format::of(path)?;
    let save = || match format {
        Format::Onnx => onnx::save(module, origin, path, options),
        #[cfg(feature = "mxnet")]
        Format::Mxnet => crate::mxnet::save(module, origin, path),
        #[cfg(not(feature = "mxnet"))]
        Format::Mxnet => Err(Problem::invalid(NO_MXNET)),
        Format::Text if options.external_data => Err(Problem::invalid("the text form has no external data; use .onnx")),
        Format::Text => {
            let staged = Staged::write(path, |out| out.write_all(text::print(module).as_bytes()))?;
            origin.backing().check()?;
            Ok(staged.commit().map(|()| None)?)
        }
    };
    at(path, || origin.backing().reading(save)?)
}
