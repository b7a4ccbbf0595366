//! ONNX models. Whatever is not changed round-trips exactly, including fields from newer ONNX versions.

mod about;
mod descriptions;
mod external;
mod fields;
mod ir_version;
mod memo;
mod overloads;
mod proto;
mod read;
mod read_nodes;
mod size_limits;
mod tensors;
mod types;
mod value_infos;
mod wire;
mod write;

use std::fs::{self, Metadata};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensorcell_ir::{Def, Module, Use, ValueId, memory};

pub use self::about::About;
pub use self::descriptions::{description, set_description};
use self::external::{DataFile, ExternalFiles};
use crate::file::{self, Staged};
use crate::{Error, Origin, Problem, SaveOptions};

/// The most bytes that protobuf readers accept in one message.
const MAX_MESSAGE: u64 = i32::MAX as u64;

/// Reads a model from memory, sharing its weights with `bytes`. It cannot have external data.
pub fn from_bytes(bytes: &Bytes) -> Result<Module, Error> {
    memory::catch(|| read::model(bytes, &mut ExternalFiles::of(None))).map_err(|problem| Error { path: None, problem })
}

/// A model with all its weights inside.
pub fn to_bytes(module: &Module) -> Result<Vec<u8>, Error> {
    let encode = || {
        let rope = check_message_size(write::model(module, None))?;
        let mut bytes = memory::with_capacity(rope.len() as usize);
        rope.write_to(&mut bytes).expect("writing to a Vec cannot fail");
        Ok(bytes)
    };
    memory::catch(encode).map_err(|problem| Error { path: None, problem })
}

/// `before` is the file's metadata from before it was opened.
pub(crate) fn load(path: &Path, bytes: &Bytes, before: &Metadata) -> Result<(Module, Origin), Problem> {
    let mut folder = ExternalFiles::of(Some(path));
    let module = read::model(bytes, &mut folder);
    let origin = folder.into_origin();
    // If the model was replaced while it was being read, the external data may belong to the new version.
    let stamp = |metadata: &Metadata| (file::identity(metadata), file::version(metadata));
    if !origin.data_files.is_empty() && before.is_file() && stamp(&fs::metadata(path)?) != stamp(before) {
        return Err(file::changed().into());
    }
    origin.backing().check()?;
    Ok((module?, origin))
}

/// Returns the data file, if one was written.
pub(crate) fn save(
    module: &Module,
    origin: &Origin,
    path: &Path,
    options: &SaveOptions,
) -> Result<Option<PathBuf>, Problem> {
    let checked = |staged: Staged| origin.backing().check().map(|()| staged).map_err(Problem::from);
    let stage = |rope: wire::Rope| checked(Staged::write_sized(path, rope.len(), |out| rope.write_to(out))?);
    if !options.external_data
        && let Ok(whole) = check_message_size(write::model(module, None))
    {
        return Ok(stage(whole)?.commit().map(|()| None)?);
    }
    let stage_with_data = |data_path: &Path| {
        let name = data_path.file_name().and_then(|name| name.to_str());
        let mut data =
            DataFile::named(name.ok_or_else(|| Problem::invalid("external data needs a UTF-8 name"))?.into());
        let model = stage(check_message_size(write::model(module, Some(&mut data)))?)?;
        Ok::<_, Problem>((model, data))
    };
    let data_path = unused_data_path(origin, path);
    let (model, data) = stage_with_data(&data_path)?;
    if data.is_empty() {
        return Ok(model.commit().map(|()| None)?);
    }
    let data = checked(Staged::write_sized(&data_path, data.len() as u64, |out| data.write_to(out))?)?;
    file::replace_pair(model, data, |interim_name| Ok(stage_with_data(interim_name)?.0))?;
    Ok(Some(data_path))
}

/// `PATH.data`, or `PATH.1.data` and so on if the original model still needs that file.
fn unused_data_path(origin: &Origin, path: &Path) -> PathBuf {
    let mut candidate = path.with_added_extension("data");
    let mut number = 0;
    while !origin.is_replaced_by(path) && candidate.canonicalize().is_ok_and(|real| origin.data_files.contains(&real)) {
        number += 1;
        candidate = path.with_added_extension(format!("{number}.data"));
    }
    candidate
}

impl Origin {
    fn is_replaced_by(&self, path: &Path) -> bool {
        // A link is replaced, not followed, so only the folder is resolved.
        let real =
            file::folder_of(path).canonicalize().ok().zip(path.file_name()).map(|(folder, name)| folder.join(name));
        real.is_some() && real == self.model
    }
}

fn check_message_size(rope: wire::Rope) -> Result<wire::Rope, Problem> {
    if rope.len() > MAX_MESSAGE {
        return Err(Problem::invalid(format!("{} bytes do not fit the 2 GB of one ONNX file", rope.len())));
    }
    Ok(rope)
}

/// Whether a value is an input or an output of its own graph.
fn in_interface(module: &Module, id: ValueId) -> bool {
    let value = &module[id];
    value.def == Def::Input
        || value.uses.iter().any(|place| matches!(*place, Use::Output(graph, _) if graph == value.graph))
}
