//! MXNet models: a symbol in JSON, and a parameter file beside it.
//!
//! Operators go into the domain [`MXNET_DOMAIN`](crate::MXNET_DOMAIN) under their own names, with their options as
//! text. A variable is a constant if the parameters hold it, and an input if not.

mod names;
mod params;
mod read;
mod symbol;
mod write;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use foldhash::HashMap;
use tensorcell_base::{Setting, message};
use tensorcell_ir::{Backing, Module, NodeId, ValueId};

use self::params::Array;
use self::symbol::Symbol;
use crate::error::at;
use crate::file::{self, Staged};
use crate::{Error, Origin, Problem};

/// What the files contained beyond the module, preserved for the writer.
#[derive(Debug, Default)]
pub(crate) struct Source {
    symbol: Symbol,
    /// The position of each node and variable in `symbol`.
    nodes: HashMap<NodeId, usize>,
    variables: HashMap<ValueId, usize>,
    /// In the file's order, each with the constant that it became.
    arrays: Vec<(Array, Option<ValueId>)>,
    epoch: u64,
}

pub(crate) fn load(path: &Path, params: Option<&Path>) -> Result<(Module, Origin), Error> {
    let mut symbol = at(path, || Symbol::parse(&file::read(path)?))?;
    let mut origin = Origin { model: Some(file::real_path(path)), ..Origin::default() };
    let found = if params.is_none() { at(path, || Ok(names::params_beside(path)?))? } else { Vec::new() };
    let interim =
        at(path, || symbol.unfinished_save.take().map(|name| interim_params(path, &name, params)).transpose())?;
    let is_chosen_by_user = params.is_some();
    let params = params.or(interim.as_deref()).or(found.last().map(|(_, path)| path.as_path()));
    let mut arrays = Vec::new();
    if let Some(params) = params {
        arrays = at(params, || {
            let real = file::real_path(params);
            // The file's own name derives from the symbol's, which the user chose, but a symlink may point anywhere.
            if !is_chosen_by_user && params.is_symlink() {
                let visible = file::ModelFolder::of(path)?.check_visible(&real, |_| false);
                visible.map_err(|problem| match problem {
                    Problem::Invalid(cause) => {
                        Problem::invalid(message![cause, "; if you trust it, name it with ", Setting::Params])
                    }
                    other => other,
                })?;
            }
            origin.data_files.insert(real);
            let (bytes, map) = file::map(params)?;
            origin.mapped.extend(map.clone());
            let arrays = Backing::from_iter(map).reading(|| params::read(&bytes))??;
            read::check_arrays(&symbol, &arrays)?;
            Ok(arrays)
        })?;
        if found.len() > 1 && interim.is_none() {
            let name = params.display();
            let count = found.len();
            let note = format!("Parameters are from {name}, the latest epoch of the {count} beside the symbol");
            origin.notes.push(message![note, "; name another with ", Setting::Params]);
        }
    } else if let Some(weight) = symbol.first_weight() {
        let name = names::params_for(path, 0);
        let note = format!("There is no {}, so weights such as {weight:?} are inputs", name.display());
        origin.notes.push(message![note, "; name the parameter file with ", Setting::Params]);
    }
    let (module, mut source) = at(path, || read::module(symbol, arrays))?;
    source.epoch = params.and_then(names::epoch_of).unwrap_or(0);
    origin.params = params.map(Into::into);
    origin.mxnet = Some(Arc::new(source));
    Ok((module, origin))
}

/// The parameter file of a symbol whose save was interrupted.
fn interim_params(symbol: &Path, name: &str, given: Option<&Path>) -> Result<PathBuf, Problem> {
    let params = symbol.with_file_name(name);
    let is_ours = file::is_temporary(name.as_ref()) && params.file_name() == Some(name.as_ref());
    if given.is_none() && is_ours && params.is_file() {
        return Ok(params);
    }
    Err(Problem::invalid(format!(
        "its save was cut short, and only {name:?} beside it has its parameters; load it without naming any"
    )))
}

/// Returns the parameter file, if one was written.
pub(crate) fn save(module: &Module, origin: &Origin, path: &Path) -> Result<Option<PathBuf>, Problem> {
    let blank = Source::default();
    let source = origin.mxnet.as_deref().unwrap_or(&blank);
    let (mut symbol, arrays) = write::files(module, source)?;
    let stage = |symbol: &Symbol| Staged::write(path, |out| out.write_all(symbol.to_json().as_bytes()));
    let staged = stage(&symbol)?;
    let params = names::params_for(path, source.epoch);
    let present = names::params_beside(path)?;
    if arrays.is_empty() && present.is_empty() {
        return Ok(staged.commit().map(|()| None)?);
    }
    let refuse = |other: &Path, why| Err(Problem::invalid(format!("{} {why}; choose another name", other.display())));
    if let Some((_, later)) = present.last().filter(|(epoch, _)| *epoch > Some(source.epoch)) {
        return refuse(later, "is of a later epoch, and would be loaded in place of these parameters");
    }
    if let Some(other_symbol) = names::symbol_sharing_params(path).filter(|_| params.exists()) {
        return refuse(&other_symbol, "has the same parameter file, which would be overwritten");
    }
    if path.file_name().is_none_or(|name| name.to_str().is_none()) {
        return refuse(path, "is not UTF-8, as the name of a symbol with parameters must be");
    }
    let weights = Staged::write(&params, |out| params::write(&arrays, out))?;
    origin.backing().check()?;
    file::replace_pair(staged, weights, |interim_name| {
        symbol.unfinished_save = interim_name.file_name().map(|name| name.display().to_string());
        Ok(stage(&symbol)?)
    })?;
    Ok(Some(params))
}
