//! Gives each file of a graph to the reader of its format.

use std::path::{Path, PathBuf};

use bytes::Bytes;
use tensorcell_base::{cancel, message};
use tensorcell_ir::{Backing, Name};

use super::interner::Names;
use super::sink::Sink;
use super::text::part_starts::{self, Verdict};
use super::{GraphFile, Hints, NodeIds, OnProgress, ZIP_MAGIC, arrays, compressed, tcgraph, text};
use crate::error::at;
use crate::file::Scratch;
use crate::numpy::view::View;
use crate::{Error, Problem, numpy};

const PARQUET_MAGIC: &[u8] = b"PAR1";

/// A graph that has been read.
pub struct Input {
    pub graph: GraphFile,
    /// The labels of its nodes, if they are text and not in `graph`.
    pub names: Option<Names>,
    /// Whether it is one `.tcgraph` file as it is stored. Otherwise its edges are pairs of `u32`, all in range.
    pub is_stored: bool,
    /// The edge columns that have values, but are not in `graph`.
    pub left_out: Vec<Name>,
}

/// Reads the edges of all `files` as one graph. `node_rows` is the length of the node data that the caller will add.
pub fn read_files(
    files: &[PathBuf],
    hints: &Hints,
    node_rows: Option<usize>,
    scratch: &Scratch,
    on_progress: OnProgress,
) -> Result<Input, Error> {
    let Some(first) = files.first() else {
        return Err(Error { path: None, problem: Problem::invalid("there are no files to read") });
    };
    // A missing file is reported before any is read.
    let sizes = files.iter().map(|path| at(path, || Ok(path.metadata()?.len()))).collect::<Result<Vec<_>, _>>()?;
    let total = sizes.iter().sum();
    // A pipe cannot be read twice.
    let mut pipes: Vec<Option<Bytes>> = vec![None; files.len()];
    let mut first_with_text = None;
    let mut hints = hints.clone();
    let mut header_note = None;
    'files: loop {
        let is_text = hints.ids == NodeIds::Text || first_with_text.is_some();
        let mut sink = at(first, || Sink::new(scratch, hints.ids, is_text))?;
        sink.evidence.node_rows = node_rows;
        let mut done = 0;
        let mut files_with_edges = 0;
        for (index, path) in files.iter().enumerate() {
            sink.start_file(path.display().to_string());
            if first_with_text == Some((index, false)) {
                sink.notes.push("its ids are text, so those of the files before it were read as text too".into());
            }
            sink.notes.extend(header_note.clone());
            let edges_before = sink.len();
            let size = sizes[index];
            let mut on_file_progress = |part: u64, whole: u64| {
                on_progress(done + (u128::from(size) * u128::from(part) / u128::from(whole.max(1))) as u64, total);
            };
            let stored = stopping_at(path, || {
                let (bytes, backing) = match &pipes[index] {
                    Some(bytes) => (bytes.clone(), Backing::default()),
                    None => scratch.map(path)?,
                };
                pipes[index] = (!path.is_file()).then(|| bytes.clone());
                let file = File { path, bytes, is_alone: files.len() == 1, is_mapped: !backing.is_empty() };
                backing.reading(|| file.read(&hints, &mut sink, &mut on_file_progress))?
            })?;
            if let Some(graph) = stored {
                return Ok(Input { graph, names: None, is_stored: true, left_out: Vec::new() });
            }
            if sink.needs_text {
                first_with_text = Some((index, sink.is_first()));
                continue 'files;
            }
            sink.end_file();
            done += size;
            files_with_edges += usize::from(sink.len() > edges_before);
            at(path, || Ok(scratch.close_unused_maps()?))?;
        }
        if let Verdict::Headers(note) = part_starts::check(&mut sink, files_with_edges)? {
            hints.header = Some(true);
            header_note = Some(note);
            continue;
        }
        let left_out = sink.schema.left_out();
        let (graph, names) = stopping_at(first, || sink.finish()).map_err(|error| match (error, files.len()) {
            (Error { problem: Problem::Invalid(cause), .. }, count @ 2..) => {
                Error { path: None, problem: Problem::invalid(message![format!("in the {count} files, "), cause]) }
            }
            (error, _) => error,
        })?;
        return Ok(Input { graph, names, is_stored: false, left_out });
    }
}

/// Like [`at`], for work that reports its cancellation as any other error.
pub fn stopping_at<T>(path: &Path, work: impl FnOnce() -> Result<T, Problem>) -> Result<T, Error> {
    at(path, || work().map_err(|problem| if cancel::requested() { Problem::Cancelled } else { problem }))
}

struct File<'a> {
    path: &'a Path,
    bytes: Bytes,
    /// Whether the graph has no other files.
    is_alone: bool,
    is_mapped: bool,
}

impl File<'_> {
    /// Gives the edges to `sink`. A `.tcgraph` file that is alone is returned instead.
    fn read(&self, hints: &Hints, sink: &mut Sink, on_progress: OnProgress) -> Result<Option<GraphFile>, Problem> {
        let bytes = &self.bytes;
        if bytes.starts_with(tcgraph::MAGIC) || super::has_tcgraph_extension(self.path) {
            let graph = tcgraph::decode(bytes, hints.defer_checksums && self.is_alone && self.is_mapped)?;
            if self.is_alone {
                return Ok(Some(graph));
            }
            compressed::push_stored(&graph, sink, on_progress)?;
        } else if bytes.starts_with(numpy::header::MAGIC) {
            arrays::read_array(&View::parse(bytes)?, sink, on_progress)?;
        } else if bytes.starts_with(ZIP_MAGIC) {
            arrays::read_archive(super::decode_npz(bytes, sink.scratch)?, sink, on_progress)?;
        } else if is_parquet(bytes) {
            #[cfg(feature = "parquet")]
            super::parquet::read(bytes, hints, sink, on_progress)?;
            #[cfg(not(feature = "parquet"))]
            return Err(Problem::invalid("this build of Tensorcell does not read Parquet"));
        } else {
            text::read(bytes, hints, self.is_alone, sink, on_progress)?;
        }
        Ok(None)
    }
}

/// A text file may start with the same letters, as in the gene name `PAR1`. A page header has control characters.
fn is_parquet(bytes: &[u8]) -> bool {
    bytes.starts_with(PARQUET_MAGIC)
        && bytes.iter().take(64).any(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace())
}
