//! Graphs from files and to them.

mod samples;
mod settings;

use std::path::Path;
use std::sync::Arc;

pub use self::settings::{edge_type_named, sampler_settings};
pub use tensorcell_formats::graphs::NodeIds;
use tensorcell_formats::graphs::{self as files, GraphFile, Hints, Layout};

pub use self::samples::{load_seeds, load_seeds_with_notes, sample_arrays};
use crate::sampling::{self, EdgeType, Edges, Graph, NodeType};
use crate::{Cancel, Error, FileError, FileProblem, Result};

/// Called with the bytes of an edge list read so far, and the size of the file.
pub type Progress = Arc<dyn Fn(u64, u64) + Send + Sync>;

/// How to read a graph. The defaults suit any file that is not ambiguous.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct GraphOptions {
    /// How to interpret the ids in an edge list.
    pub ids: NodeIds,
    /// Whether an edge list's first row names its columns.
    pub header: Option<bool>,
    /// An edge list's source and target columns, by their names in the header or as `column1`, `column2` and so on.
    pub ends: Option<[String; 2]>,
    /// Called about once per megabyte of text.
    pub progress: Option<Progress>,
    /// Stops the reading from another thread.
    pub cancel: Cancel,
}

/// Reads a text edge list, a Matrix Market file, a `.npz` or a `.npy`, or maps a `.tcgraph` file.
///
/// [`Graph::notes`] says what was left out, such as a column of text.
pub fn load_graph(path: impl AsRef<Path>) -> Result<Graph> {
    load_graph_with(path, &GraphOptions::default())
}

/// Like [`load_graph`], with options.
pub fn load_graph_with(path: impl AsRef<Path>, options: &GraphOptions) -> Result<Graph> {
    let path = path.as_ref();
    let hints = Hints { ids: options.ids, header: options.header, ends: options.ends.clone() };
    let mut on_progress = |done, total| options.progress.iter().for_each(|progress| progress(done, total));
    let file =
        options.cancel.during(|| files::read(path, &hints, &mut on_progress)).map_err(|error| match error.problem {
            FileProblem::Cancelled => Error::from(sampling::Error::Cancelled),
            _ => error.into(),
        })?;
    tensorcell_ir::memory::catch(|| build(file, &options.cancel)).map_err(|error| match error {
        sampling::Error::Invalid(fault) => {
            FileError { path: Some(path.into()), problem: FileProblem::Invalid(fault.into()) }.into()
        }
        other => other.into(),
    })
}

fn build(GraphFile { nodes, edges, backing, notes }: GraphFile, cancel: &Cancel) -> sampling::Result<Graph> {
    let edge_type = |files::Edges { name, ends, layout, columns, .. }| {
        let counts = ends.map(|end| nodes[end].count);
        let edges = match layout {
            Layout::Pairs([sources, targets]) => Edges::from_pairs(&sources, &targets, counts, columns, cancel),
            Layout::Compressed { offsets, neighbors, ids } => {
                Edges::from_csc(&offsets, &neighbors, ids.as_ref(), counts[0], columns, cancel)
            }
        };
        Ok(EdgeType { name, source: ends[0], target: ends[1], edges: edges? })
    };
    let edge_types = backing.reading(|| edges.into_iter().map(edge_type).collect::<sampling::Result<_>>())??;
    let node_type = |files::Nodes { name, count, columns, labels }| NodeType { name, count, columns, labels };
    let graph = Graph::backed(nodes.into_iter().map(node_type).collect(), edge_types, backing.without_unused_files())?;
    Ok(graph.with_notes(notes))
}

/// Refuses a name that [`save_graph`] would refuse, before any work is done.
pub fn check_graph_name(path: impl AsRef<Path>) -> Result<()> {
    Ok(files::check_name(path.as_ref())?)
}

/// Replaces a `.tcgraph` file atomically. Processes that load it share one copy of it in memory.
pub fn save_graph(graph: &Graph, path: impl AsRef<Path>) -> Result<()> {
    let nodes = |NodeType { name, count, columns, labels }| files::Nodes { name, count, columns, labels };
    let edges = |EdgeType { name, source, target, edges }: &EdgeType| {
        let (offsets, neighbors, ids) = edges.csc();
        let layout = Layout::Compressed { offsets: offsets.clone(), neighbors: neighbors.clone(), ids: ids.cloned() };
        let columns = graph.backing().reading(|| edges.csc_columns(&Cancel::current()))??;
        let ends = [*source, *target];
        Ok(files::Edges { name: name.clone(), ends, layout, columns, sorted: None, indexes: Vec::new() })
    };
    let nodes = graph.node_types().iter().cloned().map(nodes).collect();
    let edges = graph.edge_types().iter().map(edges).collect::<sampling::Result<_>>()?;
    Ok(files::write(path.as_ref(), &GraphFile { nodes, edges, backing: graph.backing().clone(), notes: Vec::new() })?)
}
