//! Large graphs: text edge lists, Matrix Market, NumPy's and SciPy's arrays, and our own `.tcgraph` file.
//!
//! A file is told by its contents, not by its name. What comes out is tensors; whether ids are in range is for
//! the graph store to check.

mod arrays;
mod ids;
mod numbering;
mod seeds;
mod stored;
mod text;

use std::ops::ControlFlow;
use std::path::Path;

use bytes::Bytes;
use tensorcell_ir::{Backing, Name, Tensor};

pub use self::seeds::{SeedFile, read_seeds};
use crate::error::at;
use crate::{Error, Problem, file, numpy};

/// Named tensors, each with one row per node or per edge.
pub type Columns = Vec<(Name, Tensor)>;

/// Hears how many of how many bytes have been read, and may stop the reading.
pub type Watcher<'a> = &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>;

/// What a graph file holds. A plain graph has one nameless type of each.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GraphFile {
    /// The node types.
    pub nodes: Vec<Nodes>,
    /// The edge types.
    pub edges: Vec<Edges>,
    /// The file that these tensors may lie in.
    pub backing: Backing,
    /// What the reader left out, which the user should hear of.
    pub notes: Vec<String>,
}

/// The nodes of one type.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Nodes {
    /// The type's name.
    pub name: Name,
    /// How many there are.
    pub count: usize,
    /// Their data.
    pub columns: Columns,
    /// What each is called, as `i64` or strings, if that is not its number.
    pub labels: Option<Tensor>,
}

/// The edges of one type.
#[derive(Debug, Clone, PartialEq)]
pub struct Edges {
    /// The type's name.
    pub name: Name,
    /// The indexes of the node types at which they start and end.
    pub ends: [usize; 2],
    /// The edges.
    pub layout: Layout,
    /// Their data, in the layout's order.
    pub columns: Columns,
}

/// How edges are listed.
#[derive(Debug, Clone, PartialEq)]
pub enum Layout {
    /// The source and the target of each.
    Pairs([Tensor; 2]),
    /// By target.
    Compressed {
        /// Where each target's sources start, and then where the last one's end.
        offsets: Tensor,
        /// The sources.
        neighbors: Tensor,
        /// Each edge's id, if that is not its place.
        ids: Option<Tensor>,
    },
}

/// What the ids in an edge list are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeIds {
    /// Whichever of the others they look like.
    #[default]
    Auto,
    /// The nodes' numbers. Those that do not occur are nodes with no edges.
    Numbers,
    /// Integers that name the nodes, which are numbered in rising order of them.
    Labels,
    /// Texts that name the nodes, which are numbered in order of appearance.
    Text,
}

/// What an edge list may leave open.
#[derive(Debug, Clone, Default)]
pub struct Hints {
    /// What its ids are.
    pub ids: NodeIds,
    /// Whether its first row names the columns.
    pub header: Option<bool>,
    /// The names of its source and its target column: their titles, or else `column1`, `column2` and so on.
    pub ends: Option<[String; 2]>,
}

/// Reads a graph in any of the formats.
pub fn read(path: &Path, hints: &Hints, watcher: Watcher) -> Result<GraphFile, Error> {
    at(path, || {
        let (bytes, map) = file::map(path)?;
        let backing = Backing::from_iter(map);
        let graph = backing.reading(|| {
            if bytes.starts_with(stored::MAGIC) || is_stored(path) {
                stored::decode(&bytes)
            } else if bytes.starts_with(numpy::header::MAGIC) {
                arrays::from_array(&numpy::array::decode(&bytes)?, hints.ids)
            } else if bytes.starts_with(ZIP_MAGIC) {
                arrays::from_archive(decode_npz(&bytes)?, hints.ids)
            } else {
                text::read(&bytes, hints, watcher)
            }
        })??;
        Ok(GraphFile { backing, notes: located(path, graph.notes), ..graph })
    })
}

/// Puts the file's name before each note.
fn located(path: &Path, notes: Vec<String>) -> Vec<String> {
    notes.iter().map(|note| format!("{}: {note}", path.display())).collect()
}

/// An id takes tens of bytes in a graph however few it took in its array, so their number is bounded too.
fn decode_npz(bytes: &Bytes) -> Result<Vec<(String, Tensor)>, Problem> {
    numpy::decode_npz(bytes, (1 << 24) + 16 * bytes.len())
}

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

fn is_stored(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tcgraph"))
}

/// Refuses a name that [`write`] would refuse.
pub fn check_name(path: &Path) -> Result<(), Error> {
    at(path, || {
        is_stored(path).then_some(()).ok_or_else(|| Problem::invalid("a saved graph's name must end in .tcgraph"))
    })
}

/// Replaces a `.tcgraph` file atomically. The edges must be [compressed](Layout::Compressed).
pub fn write(path: &Path, graph: &GraphFile) -> Result<(), Error> {
    check_name(path)?;
    at(path, || graph.backing.reading(|| stored::write(path, graph))?)
}

impl GraphFile {
    fn plain(nodes: Nodes, layout: Layout, columns: Columns) -> Self {
        let edges = vec![Edges { name: Name::default(), ends: [0, 0], layout, columns }];
        Self { nodes: vec![nodes], edges, ..Self::default() }
    }

    /// Entry (i, j) is an edge from i to j. Unless the matrix is square, rows and columns are nodes of two types.
    fn matrix(shape: [usize; 2], layout: Layout, columns: Columns) -> Result<Self, Problem> {
        shape.iter().try_for_each(|&count| ids::check_declared(count, layout.edge_count()))?;
        let nodes = |name: &str, count| Nodes { name: name.into(), count, ..Nodes::default() };
        Ok(if shape[0] == shape[1] {
            Self::plain(nodes("", shape[0]), layout, columns)
        } else {
            let edges = vec![Edges { name: "entry".into(), ends: [0, 1], layout, columns }];
            Self { nodes: vec![nodes("row", shape[0]), nodes("column", shape[1])], edges, ..Self::default() }
        })
    }
}

impl Layout {
    fn edge_count(&self) -> usize {
        let (Self::Pairs([sources, _]) | Self::Compressed { neighbors: sources, .. }) = self;
        sources.len()
    }
}
