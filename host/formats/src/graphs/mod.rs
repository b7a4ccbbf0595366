//! Large graphs: text edge lists, Parquet, Matrix Market, NumPy's and SciPy's arrays, and our own `.tcgraph` file.
//!
//! The format is detected from a file's contents, not its name. Every reader gives its edges to one sink, which keeps
//! them in memory for [`read`], and in temporary files for a [`Conversion`].

mod arrays;
mod compressed;
mod convert;
mod ids;
mod inputs;
mod interner;
mod labels;
mod listing;
mod node_data;
mod pairs;
#[cfg(feature = "parquet")]
mod parquet;
mod schema;
mod seeds;
mod series;
mod sink;
mod sort;
mod tcgraph;
mod text;
mod times;
mod titles;

use std::io::Read;
use std::path::Path;

use bytes::Bytes;
use tensorcell_base::Message;
use tensorcell_ir::{Backing, Name, Tensor};

pub use self::convert::{Conversion, OnStage, Stage};
use self::inputs::Input;
pub use self::pairs::read_pairs;
pub use self::seeds::{SeedFile, read_seeds};
pub use self::tcgraph::BLOCK as CHECKSUM_BLOCK;
pub use self::times::describe_kind;
use crate::error::at;
use crate::file::Scratch;
use crate::numpy::view::View;
use crate::{Error, Problem, numpy};

/// Named tensors, each with one row per node or per edge.
pub type Columns = Vec<(Name, Tensor)>;

/// The columns that hold nanoseconds, each with NumPy's name for what they are: `datetime64` or `timedelta64`.
pub type Kinds = Vec<(Name, Name)>;

/// Is called with the bytes read so far, and the size of the file.
pub type OnProgress<'a> = &'a mut dyn FnMut(u64, u64);

/// The contents of a graph file. A homogeneous graph has one unnamed node type and one unnamed edge type.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct GraphFile {
    /// The node types.
    pub nodes: Vec<Nodes>,
    /// The edge types.
    pub edges: Vec<Edges>,
    /// Which columns, of any type, are dates or durations.
    pub kinds: Kinds,
    /// The memory-mapped file that these tensors may point into.
    pub backing: Backing,
    /// Warnings for the user about data that was skipped.
    pub notes: Vec<Message>,
    /// With [`Hints::defer_checksums`], the mapped arrays of a `.tcgraph` file. One that is yet to be verified comes with
    /// the little-endian CRC-32 of each [`CHECKSUM_BLOCK`] of its bytes.
    pub mapped_arrays: Vec<(Bytes, Option<Bytes>)>,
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
    /// Each node's id in the file, as `i64` or strings. `None` if the ids are the node numbers.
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
    /// Whether each target's sources are in ascending order, if that is known.
    pub sorted: Option<bool>,
    /// The indexes that are stored with them.
    pub indexes: Vec<Index>,
}

/// Arrays that the graph store derives from the edges, for one order of them.
#[derive(Debug, Clone, PartialEq)]
pub struct Index {
    /// Whether the edges are grouped by source.
    pub outgoing: bool,
    /// The time column that orders each group, and whether it is compared as floats.
    pub time: Option<(Name, bool)>,
    /// The arrays of that order.
    pub arrays: Columns,
    /// Running sums, by weight column.
    pub sums: Columns,
}

impl Edges {
    fn new(name: Name, ends: [usize; 2], layout: Layout, columns: Columns) -> Self {
        Self { name, ends, layout, columns, sorted: None, indexes: Vec::new() }
    }
}

/// How edges are listed.
#[derive(Debug, Clone, PartialEq)]
pub enum Layout {
    /// Coordinate format (COO): the source and the target of each edge.
    Pairs([Tensor; 2]),
    /// Compressed sparse columns (CSC): edges grouped by target.
    Compressed {
        /// The start of each target's range in `neighbors`, followed by the number of edges.
        offsets: Tensor,
        /// The sources.
        neighbors: Tensor,
        /// Each edge's id. `None` if it equals the edge's position.
        ids: Option<Tensor>,
    },
}

/// How to interpret the ids in an edge list.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum NodeIds {
    /// Detect it from the ids.
    #[default]
    Auto,
    /// The nodes' numbers. Those that do not occur are nodes with no edges.
    Numbers,
    /// Integer labels. Nodes are numbered in ascending order of label.
    Labels,
    /// String labels. Nodes are numbered in order of first appearance.
    Text,
}

/// Options that override what the reader would infer from an edge list.
#[derive(Debug, Clone, Default)]
pub struct Hints {
    /// How to interpret the ids.
    pub ids: NodeIds,
    /// Whether its first row names the columns.
    pub header: Option<bool>,
    /// The source and the target column, by their names in the header or as `column1`, `column2` and so on.
    pub ends: Option<[String; 2]>,
    /// Whether the caller verifies [`GraphFile::mapped_arrays`] before it reads them, so that opening need not.
    pub defer_checksums: bool,
}

/// Reads a graph in any of the formats, from a file or a folder of files.
pub fn read(path: &Path, hints: &Hints, on_progress: OnProgress) -> Result<GraphFile, Error> {
    let scratch = Scratch::in_memory();
    let files = listing::list_files(&[path.into()], &[], None)?;
    let Input { mut graph, names, .. } = inputs::read_files(&files, hints, None, &scratch, on_progress)?;
    at(path, || {
        if let Some(names) = names {
            graph.nodes[0].labels = Some(names.to_tensor()?);
        }
        Ok(GraphFile { backing: scratch.backing()?, ..graph })
    })
}

/// Limits the length of compressed arrays as well as their size, because an id that takes one byte in an array takes
/// tens of bytes in the graph.
fn decode_npz(bytes: &Bytes, scratch: &Scratch) -> Result<Vec<(String, View)>, Problem> {
    numpy::decode_npz(bytes, (1 << 24) + 16 * bytes.len(), &mut |entry: &mut dyn Read, _| scratch.spool_from(entry))
}

const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

fn has_tcgraph_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("tcgraph"))
}

/// Refuses a name that [`write`] would refuse.
pub fn check_name(path: &Path) -> Result<(), Error> {
    at(path, || {
        has_tcgraph_extension(path)
            .then_some(())
            .ok_or_else(|| Problem::invalid("a saved graph's name must end in .tcgraph"))
    })
}

/// Replaces a `.tcgraph` file atomically. The edges must be [compressed](Layout::Compressed).
pub fn write(path: &Path, graph: &GraphFile) -> Result<(), Error> {
    check_name(path)?;
    at(path, || graph.backing.reading(|| tcgraph::write(path, graph))?)
}

impl GraphFile {
    fn kind_of(&self, column: &str) -> Option<&Name> {
        self.kinds.iter().find(|(name, _)| name == column).map(|(_, kind)| kind)
    }

    fn homogeneous(nodes: Nodes, layout: Layout, columns: Columns) -> Self {
        let edges = vec![Edges::new(Name::default(), [0, 0], layout, columns)];
        Self { nodes: vec![nodes], edges, ..Self::default() }
    }

    /// Entry (i, j) is an edge from i to j. Unless the matrix is square, rows and columns are nodes of two types.
    fn matrix(shape: [usize; 2], layout: Layout, columns: Columns) -> Result<Self, Problem> {
        shape.iter().try_for_each(|&count| ids::check_node_count(count, layout.edge_count()))?;
        let nodes = |name: &str, count| Nodes { name: name.into(), count, ..Nodes::default() };
        Ok(if shape[0] == shape[1] {
            Self::homogeneous(nodes("", shape[0]), layout, columns)
        } else {
            let edges = vec![Edges::new("entry".into(), [0, 1], layout, columns)];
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
