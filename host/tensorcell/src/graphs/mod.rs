//! Graphs from files and to them.

mod convert;
mod samples;
mod settings;

use std::path::Path;
use std::sync::Arc;

pub use self::settings::{edge_type_named, sampler_settings};
pub use tensorcell_formats::graphs::NodeIds;
use tensorcell_formats::graphs::{self as files, GraphFile, Hints, Layout};

pub use self::convert::{ConvertOptions, ConvertProgress, ConvertStage, Converted, convert_graph};
pub use self::samples::{load_pairs_for, load_seeds, load_seeds_for, load_seeds_with_notes, sample_arrays};
use crate::sampling::{self, Direction, EdgeType, Edges, Graph, Index, IndexSpec, NodeType, Pager, StoredEdges};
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

impl GraphOptions {
    fn hints(&self) -> Hints {
        Hints { ids: self.ids, header: self.header, ends: self.ends.clone(), defer_checksums: true }
    }
}

/// Reads an edge list in text or Parquet, a Matrix Market file, a `.npz`, a `.npy` or a folder of such files, or maps a
/// `.tcgraph` file.
///
/// [`Graph::notes`] says what was left out, such as a column of text. A mapped `.tcgraph` file is verified as it is
/// read, or all at once by [`Graph::verify`].
pub fn load_graph(path: impl AsRef<Path>) -> Result<Graph> {
    load_graph_with(path, &GraphOptions::default())
}

/// Like [`load_graph`], with options.
pub fn load_graph_with(path: impl AsRef<Path>, options: &GraphOptions) -> Result<Graph> {
    let path = path.as_ref();
    let mut on_progress = |done, total| options.progress.iter().for_each(|progress| progress(done, total));
    let file = options.cancel.during(|| files::read(path, &options.hints(), &mut on_progress)).map_err(file_error)?;
    from_file(path, file, &options.cancel)
}

fn file_error(error: FileError) -> Error {
    match error.problem {
        FileProblem::Cancelled => sampling::Error::Cancelled.into(),
        _ => error.into(),
    }
}

/// Errors name `path`.
fn from_file(path: &Path, file: GraphFile, cancel: &Cancel) -> Result<Graph> {
    tensorcell_ir::memory::catch(|| build(path, file, cancel)).map_err(|error| match error {
        sampling::Error::Invalid(fault) => {
            FileError { path: Some(path.into()), problem: FileProblem::Invalid(fault.into()) }.into()
        }
        other => other.into(),
    })
}

fn build(path: &Path, file: GraphFile, cancel: &Cancel) -> sampling::Result<Graph> {
    const { assert!(files::CHECKSUM_BLOCK == sampling::CHECKSUM_BLOCK) };
    let GraphFile { nodes, edges, kinds, backing, notes, mapped_arrays } = file;
    let pager = Pager::new(path.into(), mapped_arrays)?;
    let edge_type = |files::Edges { name, ends, layout, columns, sorted, indexes }| {
        let counts = ends.map(|end| nodes[end].count);
        let edges = match layout {
            Layout::Pairs([sources, targets]) => Edges::from_pairs(&sources, &targets, counts, columns, cancel)?,
            Layout::Compressed { ref offsets, ref neighbors, ids } => {
                let arrays = StoredEdges { offsets, neighbors, ids: ids.as_ref(), sorted, pager: &pager };
                Edges::from_stored(arrays, counts[0], columns, cancel)?
            }
        };
        for files::Index { outgoing, time, arrays, sums } in indexes {
            let direction = if outgoing { Direction::Out } else { Direction::In };
            edges.adopt_stored(Index { direction, clock: time, arrays, sums })?;
        }
        Ok(EdgeType { name, source: ends[0], target: ends[1], edges })
    };
    let edge_types = backing.reading(|| edges.into_iter().map(edge_type).collect::<sampling::Result<_>>())??;
    let node_type = |files::Nodes { name, count, columns, labels }| NodeType { name, count, columns, labels };
    let graph =
        Graph::paged(nodes.into_iter().map(node_type).collect(), edge_types, backing.without_unused_files(), pager)?;
    Ok(graph.with_kinds(kinds).with_notes(notes))
}

/// Refuses a name that [`save_graph`] would refuse, before any work is done.
pub fn check_graph_name(path: impl AsRef<Path>) -> Result<()> {
    Ok(files::check_name(path.as_ref())?)
}

/// What to save with a graph.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct GraphSaveOptions {
    /// The indexes to store, so that processes share them and need not build them.
    pub indexes: Vec<IndexSpec>,
    /// Stops the saving from another thread.
    pub cancel: Cancel,
}

/// Replaces a `.tcgraph` file atomically. Processes that load it share one copy of it in memory.
pub fn save_graph(graph: &Graph, path: impl AsRef<Path>) -> Result<()> {
    save_graph_with(graph, path, &GraphSaveOptions::default())
}

/// Like [`save_graph`], with options.
///
/// A mapped graph may be larger than memory, so its indexes are built in temporary files beside `path`. The graph goes
/// on using them, and they take disk space until it is dropped.
pub fn save_graph_with(graph: &Graph, path: impl AsRef<Path>, options: &GraphSaveOptions) -> Result<()> {
    let path = path.as_ref();
    check_graph_name(path)?;
    options.cancel.during(|| {
        let cancel = &Cancel::current();
        // Damaged data must not get checksums that match it.
        graph.verify(cancel)?;
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
        let indexes = graph.build_indexes(&options.indexes, (!graph.backing().is_empty()).then_some(folder), cancel)?;
        let edges = graph.edge_types().iter().zip(indexes).map(|(of, indexes)| file_edges(of, indexes, cancel));
        let edges = graph.backing().reading(|| edges.collect::<sampling::Result<_>>())??;
        let nodes = |NodeType { name, count, columns, labels }| files::Nodes { name, count, columns, labels };
        let nodes = graph.node_types().iter().cloned().map(nodes).collect();
        let kinds = graph.kinds().into();
        let backing = graph.backing().clone();
        Ok(files::write(path, &GraphFile { nodes, edges, kinds, backing, ..GraphFile::default() })?)
    })
}

fn file_edges(of: &EdgeType, indexes: Vec<Index>, cancel: &Cancel) -> sampling::Result<files::Edges> {
    let (offsets, neighbors, ids) = of.edges.csc();
    let index = |Index { direction, clock, arrays, sums }| files::Index {
        outgoing: direction == Direction::Out,
        time: clock,
        arrays,
        sums,
    };
    Ok(files::Edges {
        name: of.name.clone(),
        ends: [of.source, of.target],
        layout: Layout::Compressed { offsets: offsets.clone(), neighbors: neighbors.clone(), ids: ids.cloned() },
        columns: of.edges.csc_columns(cancel)?,
        sorted: Some(of.edges.is_sorted()),
        indexes: indexes.into_iter().map(index).collect(),
    })
}
