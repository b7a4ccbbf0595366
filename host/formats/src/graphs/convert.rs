//! Makes a `.tcgraph` file from other files, within a memory limit.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tensorcell_base::Message;

use super::inputs::{Input, read_files, stopping_at};
use super::listing::list_files;
use super::node_data::NodeArray;
use super::sort::Order;
use super::tcgraph::{self, Contents};
use super::{GraphFile, Hints, Layout, check_name};
use crate::error::at;
use crate::file::{Scratch, Staged, folder_of};
use crate::{Error, Problem};

/// What a conversion is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Parsing the inputs. It counts their bytes.
    Reading,
    /// Grouping the edges by target. It counts the bytes of the targets, twice.
    Sorting,
    /// Writing the output. It counts its bytes.
    Writing,
    /// Building indexes and saving them, or saving a `.tcgraph` file anew. Its total is unknown, and given as zero.
    Saving,
}

impl Stage {
    /// One word for a progress bar.
    pub fn name(self) -> &'static str {
        match self {
            Self::Reading => "Reading",
            Self::Sorting => "Sorting",
            Self::Writing => "Writing",
            Self::Saving => "Saving",
        }
    }
}

/// Is called with the stage, the bytes done in it so far, and its total.
pub type OnStage<'a> = &'a mut dyn FnMut(Stage, u64, u64);

/// A graph that has been read into temporary files beside its output, and can be saved.
pub struct Conversion {
    input: Input,
    scratch: Scratch,
    output: PathBuf,
}

impl Conversion {
    /// Reads the edges in `inputs`, which are files or folders of them, and the named `.npy` files of `node_data`.
    pub fn read(
        inputs: &[PathBuf],
        node_data: &[(String, PathBuf)],
        hints: &Hints,
        output: &Path,
        max_memory: usize,
        on_stage: OnStage,
    ) -> Result<Self, Error> {
        // Reading can take hours, so whatever can be refused at once comes first.
        check_name(output)?;
        stopping_at(output, || Ok(Staged::write(output, |_| Ok(()))?))?;
        let scratch = Scratch::on_disk(folder_of(output), max_memory);
        let open = |(name, path): &(String, PathBuf)| at(path, || NodeArray::open(name, path, &scratch));
        let arrays = node_data.iter().map(open).collect::<Result<Vec<_>, _>>()?;
        let node_files = Vec::from_iter(node_data.iter().map(|(_, path)| path.as_path()));
        let files = list_files(inputs, &node_files, Some(output))?;

        let node_rows = arrays.first().map(|array| array.view.row_count());
        let mut on_progress = |done, total| on_stage(Stage::Reading, done, total);
        let mut input = read_files(&files, hints, node_rows, &scratch, &mut on_progress)?;
        for (array, (_, path)) in arrays.into_iter().zip(node_data) {
            stopping_at(path, || array.add_to(&mut input.graph, input.names.is_some(), input.is_stored, &scratch))?;
        }
        Ok(Self { input, scratch, output: output.into() })
    }

    /// The number of nodes of all types.
    pub fn node_count(&self) -> usize {
        self.input.graph.nodes.iter().map(|nodes| nodes.count).sum()
    }

    /// The number of edges of all types.
    pub fn edge_count(&self) -> usize {
        self.input.graph.edges.iter().map(|edges| edges.layout.edge_count()).sum()
    }

    /// Warnings for the user about data that was skipped.
    pub fn notes(&self) -> &[Message] {
        &self.input.graph.notes
    }

    /// Whether the input is one `.tcgraph` file. Then nothing needs sorting, and its ids have not been checked.
    pub fn is_stored(&self) -> bool {
        self.input.is_stored
    }

    /// Replaces the output atomically.
    pub fn save(self, on_stage: OnStage) -> Result<(), Error> {
        stopping_at(&self.output, || {
            let backing = self.scratch.backing()?;
            let staged =
                backing.reading(|| Staged::write(&self.output, |out| self.write(out.get_ref(), on_stage)))??;
            self.scratch.backing()?.check()?;
            Ok(staged.commit()?)
        })
    }

    /// The graph as [`save`](Self::save) would store it, mapped from a temporary file. Its checksums are
    /// [deferred](Hints::defer_checksums).
    pub fn into_mapped(self, on_stage: OnStage) -> Result<GraphFile, Error> {
        let output = self.output.clone();
        stopping_at(&output, || {
            if self.is_stored() {
                return Ok(GraphFile { backing: self.scratch.backing()?, ..self.input.graph });
            }
            let file = self.scratch.file()?;
            self.scratch.backing()?.reading(|| self.write(&file, on_stage))??;
            drop(self.input);
            let graph = tcgraph::decode(&self.scratch.contents(&file)?, true)?;
            Ok::<_, Problem>(GraphFile { backing: self.scratch.backing()?, ..graph })
        })
    }

    fn write(&self, out: &File, on_stage: OnStage) -> io::Result<()> {
        let Input { graph, names, .. } = &self.input;
        let order = match &graph.edges[..] {
            [edges] if let Layout::Pairs([_, targets]) = &edges.layout => {
                let widths = edges.columns.iter().map(|(_, column)| column.bytes().len() / targets.len().max(1));
                let nodes = graph.nodes[edges.ends[1]].count;
                let mut on_progress = |done, total| on_stage(Stage::Sorting, done, total);
                Some(Order::new(targets.bytes(), nodes, widths.max().unwrap_or(0), &self.scratch, &mut on_progress)?)
            }
            _ => None,
        };
        let mut written = 0;
        tcgraph::write_to(out, Contents { graph, names: names.as_ref(), order: order.as_ref() }, &mut |done, total| {
            on_stage(Stage::Writing, done, total);
            self.scratch.advance((done - std::mem::replace(&mut written, done)) as usize)
        })
    }
}
