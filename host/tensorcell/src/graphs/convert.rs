//! Converts graph files to a `.tcgraph` file without holding the graph in memory.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use tensorcell_formats::graphs::Conversion;
pub use tensorcell_formats::graphs::Stage as ConvertStage;

use super::{GraphOptions, GraphSaveOptions, file_error, from_file, save_graph_with};
use crate::sampling::{self, IndexSpec};
use crate::{Error, Message, Result};

const DEFAULT_MAX_MEMORY: u64 = 1 << 30;

/// Called with the stage of a conversion, the bytes done in it so far, and its total.
pub type ConvertProgress = Arc<dyn Fn(ConvertStage, u64, u64) + Send + Sync>;

/// How to convert a graph.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct ConvertOptions {
    /// How to read the files. Its `cancel` stops the whole conversion, and its `progress` is not called.
    pub read: GraphOptions,
    /// Node columns to add, each with a `.npy` file whose row `i` belongs to the node with id `i`. If the input is one
    /// `.tcgraph` file, it belongs to node number `i`. With several node types, a name is `TYPE.NAME`.
    pub node_data: Vec<(String, PathBuf)>,
    /// The bytes of memory that sorting and numbering the nodes may take. The default is 1 GiB.
    pub max_memory: Option<u64>,
    /// The indexes to store, so that processes share them and need not build them.
    pub indexes: Vec<IndexSpec>,
    /// Called about once per megabyte.
    pub progress: Option<ConvertProgress>,
}

/// What a conversion has saved.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Converted {
    /// The number of nodes of all types.
    pub nodes: usize,
    /// The number of edges of all types.
    pub edges: usize,
    /// What was left out, such as a column of text. Escape them for a terminal.
    pub notes: Vec<Message>,
}

/// Saves the edges of `inputs`, which are files or folders of them, as one graph. They are numbered through the files
/// in order, and sorted in temporary files beside `output`, which is replaced atomically. It must be outside
/// the folders, and may be an input only if it is the only one.
pub fn convert_graph(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    output: impl AsRef<Path>,
    options: &ConvertOptions,
) -> Result<Converted> {
    let inputs = Vec::from_iter(inputs.into_iter().map(|path| path.as_ref().to_owned()));
    options.read.cancel.during(|| convert(&inputs, output.as_ref(), options))
}

fn convert(inputs: &[PathBuf], output: &Path, options: &ConvertOptions) -> Result<Converted> {
    let ConvertOptions { read, node_data, max_memory, indexes, progress } = options;
    let max_memory = max_memory.unwrap_or(DEFAULT_MAX_MEMORY).try_into().unwrap_or(usize::MAX);
    let on_stage = &mut |stage, done, total| progress.iter().for_each(|progress| progress(stage, done, total));
    let conversion =
        Conversion::read(inputs, node_data, &read.hints(), output, max_memory, on_stage).map_err(file_error)?;
    let converted =
        Converted { nodes: conversion.node_count(), edges: conversion.edge_count(), notes: conversion.notes().into() };
    if indexes.is_empty() && !conversion.is_stored() {
        conversion.save(on_stage).map_err(file_error)?;
        return Ok(converted);
    }
    // The graph store builds indexes, and checks a stored graph.
    let source = if conversion.is_stored() { &inputs[0] } else { output };
    let graph = from_file(source, conversion.into_mapped(on_stage).map_err(file_error)?, &read.cancel)?;
    on_stage(ConvertStage::Saving, 0, 0);
    save_graph_with(&graph, output, &GraphSaveOptions { indexes: indexes.clone(), cancel: read.cancel.clone() })
        .map_err(|error| with_cause(error, &converted.notes))?;
    Ok(converted)
}

/// If an index needs a column that was left out, says why it was.
fn with_cause(error: Error, notes: &[Message]) -> Error {
    let Error::Sampling(sampling::Error::Unknown { name, .. }) = &error else { return error };
    let subject = format!("{name:?} was left out");
    match notes.iter().map(Message::to_string).find(|note| note.contains(&subject)) {
        Some(note) => sampling::Error::Invalid(format!("{note}; an index needs that column")).into(),
        None => error,
    }
}
