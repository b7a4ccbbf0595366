//! A graph: types of nodes, and types of edges between them.

use std::fmt;
use std::sync::Arc;

use foldhash::HashMap;
use tensorcell_base::Message;
use tensorcell_ir::{Backing, Name, Tensor};
use tensorcell_sandbox::Cancel;

use super::column::{check_columns, merged};
use super::{Columns, Direction, Edges, MAX_NODES, Pager};
use crate::error::ensure;
use crate::{Error, Result};

/// Nodes that are numbered from 0.
#[derive(Debug, Clone, Default)]
pub struct NodeType {
    /// Empty in a plain graph.
    pub name: Name,
    /// How many there are.
    pub count: usize,
    /// Their data.
    pub columns: Columns,
    /// The original id of each, as integers or strings, if the nodes were renumbered. They may be mapped from a file,
    /// unlike what [`Graph::labels`] gives.
    pub labels: Option<Tensor>,
}

/// Edges from nodes of one type to nodes of one type.
pub struct EdgeType {
    /// Empty in a plain graph.
    pub name: Name,
    /// The index of the node type that they start at.
    pub source: usize,
    /// The index of the node type that they end at.
    pub target: usize,
    /// The edges.
    pub edges: Edges,
}

impl EdgeType {
    /// The type of the nodes that have lists in this direction, and the type of the neighbours in them.
    pub(crate) fn ends(&self, direction: Direction) -> (usize, usize) {
        if direction == Direction::In { (self.target, self.source) } else { (self.source, self.target) }
    }
}

/// A directed graph that never changes. It may have parallel edges and self-loops. Clones share it and its indexes.
#[derive(Clone)]
pub struct Graph {
    parts: Arc<Parts>,
    notes: Arc<[Message]>,
    kinds: Arc<[(Name, Name)]>,
}

struct Parts {
    node_types: Vec<NodeType>,
    edge_types: Vec<EdgeType>,
    names: TypeNames,
    backing: Backing,
    pager: Pager,
}

/// The index of each type.
#[derive(Default)]
struct TypeNames {
    nodes: HashMap<Name, usize>,
    /// By source type, name and target type.
    triples: HashMap<(usize, Name, usize), usize>,
    /// `None` for a name that several edge types have.
    edges: HashMap<Name, Option<usize>>,
}

impl Graph {
    /// A graph with types of nodes and edges.
    pub fn new(node_types: Vec<NodeType>, edge_types: Vec<EdgeType>) -> Result<Self> {
        Self::backed(node_types, edge_types, Backing::default())
    }

    /// Like [`new`](Self::new), for memory-mapped arrays.
    pub fn backed(node_types: Vec<NodeType>, edge_types: Vec<EdgeType>, backing: Backing) -> Result<Self> {
        Self::paged(node_types, edge_types, backing, Pager::default())
    }

    /// Like [`backed`](Self::backed), for arrays that are verified as they are read.
    #[doc(hidden)]
    pub fn paged(node_types: Vec<NodeType>, edge_types: Vec<EdgeType>, backing: Backing, pager: Pager) -> Result<Self> {
        let mut names = TypeNames::default();
        for (index, NodeType { name, count, columns, labels }) in node_types.iter().enumerate() {
            ensure!(*count <= MAX_NODES, "{count} nodes of one type are more than the limit of {MAX_NODES}");
            ensure!(names.nodes.insert(name.clone(), index).is_none(), "two node types are named {name:?}");
            ensure!(
                labels.as_ref().is_none_or(|labels| labels.shape() == [*count]),
                "there must be {count} node labels"
            );
            check_columns(columns, *count, "nodes")?;
        }
        for (index, EdgeType { name, source, target, edges }) in edge_types.iter().enumerate() {
            let counts = [source, target].map(|&end| node_types.get(end).map(|nodes| nodes.count));
            ensure!(
                counts == edges.counts().map(Some),
                "the edges of type {name:?} do not fit the counts of their nodes"
            );
            let duplicate = names.triples.insert((*source, name.clone(), *target), index);
            ensure!(duplicate.is_none(), "two edge types named {name:?} join the same node types");
            names.edges.entry(name.clone()).and_modify(|only| *only = None).or_insert(Some(index));
        }
        Ok(Self {
            parts: Arc::new(Parts { node_types, edge_types, names, backing, pager }),
            notes: Arc::default(),
            kinds: Arc::default(),
        })
    }

    /// The same graph with more columns, which replace those of the same name. Each list is for the type with that index.
    ///
    /// Edge columns have their rows in order of id. Nothing is copied, so they must not change. The two graphs share
    /// their edges, and every index that the new columns leave valid. New weights are checked and summed only for the
    /// lists that batches read, until that has cost as much as summing all.
    pub fn with_columns(&self, nodes: &[(usize, Columns)], edges: &[(usize, Columns)]) -> Result<Self> {
        let exist = |given: &[(usize, Columns)], types: usize| given.iter().all(|(of, _)| *of < types);
        ensure!(
            exist(nodes, self.node_types().len()) && exist(edges, self.edge_types().len()),
            "a type is out of range"
        );
        let added = |given: &[(usize, Columns)], index: usize| {
            Columns::from_iter(given.iter().filter(|(of, _)| *of == index).flat_map(|(_, columns)| columns).cloned())
        };
        let mut node_types = self.node_types().to_vec();
        for (index, of) in node_types.iter_mut().enumerate() {
            of.columns = merged(&of.columns, &added(nodes, index));
        }
        let edge_type = |(index, EdgeType { name, source, target, edges: own }): (usize, &EdgeType)| {
            let mut at_ends = Vec::new();
            for end in [*source, *target] {
                let added = added(nodes, end);
                let is_new = |name| added.iter().any(|(own, _)| own == name);
                at_ends.extend(node_types[end].columns.iter().map(|(name, _)| (name, is_new(name))));
            }
            let edges = own.with_columns(added(edges, index), &at_ends)?;
            Ok(EdgeType { name: name.clone(), source: *source, target: *target, edges })
        };
        let edge_types = self.edge_types().iter().enumerate().map(edge_type).collect::<Result<_>>()?;
        let is_added = |name: &Name| nodes.iter().chain(edges).flat_map(|(_, added)| added).any(|(own, _)| own == name);
        let kinds = self.kinds.iter().filter(|(column, _)| !is_added(column)).cloned().collect();
        Ok(Self::paged(node_types, edge_types, self.backing().clone(), self.pager().clone())?.with_kinds(kinds))
    }

    /// The same graph with these [`kinds`](Self::kinds).
    pub fn with_kinds(self, kinds: Vec<(Name, Name)>) -> Self {
        Self { kinds: kinds.into(), ..self }
    }

    /// The columns that hold nanoseconds, each with what they are: `datetime64` for dates, or `timedelta64`.
    pub fn kinds(&self) -> &[(Name, Name)] {
        &self.kinds
    }

    /// The same graph with these [`notes`](Self::notes).
    pub fn with_notes(self, notes: Vec<Message>) -> Self {
        Self { notes: notes.into(), ..self }
    }

    /// What was left out when it was loaded, such as a column of text. Escape them for a terminal.
    pub fn notes(&self) -> &[Message] {
        &self.notes
    }

    /// A graph with one nameless type of each.
    pub fn plain(edges: Edges, columns: Columns, labels: Option<Tensor>) -> Result<Self> {
        let nodes = NodeType { name: Name::default(), count: edges.counts()[1], columns, labels };
        Self::new(vec![nodes], vec![EdgeType { name: Name::default(), source: 0, target: 0, edges }])
    }

    /// Whether it is what [`plain`](Self::plain) makes.
    pub fn is_plain(&self) -> bool {
        matches!((self.node_types(), self.edge_types()), ([nodes], [edges]) if nodes.name.is_empty() && edges.name.is_empty())
    }

    /// The node types. Everything else refers to them by index.
    pub fn node_types(&self) -> &[NodeType] {
        &self.parts.node_types
    }

    /// The edge types. Everything else refers to them by index.
    pub fn edge_types(&self) -> &[EdgeType] {
        &self.parts.edge_types
    }

    /// The mapped files behind its arrays. Samplers check that they are unchanged. Code that reads the [`Edges`]
    /// directly must do so through this.
    pub fn backing(&self) -> &Backing {
        &self.parts.backing
    }

    pub(crate) fn pager(&self) -> &Pager {
        &self.parts.pager
    }

    /// Verifies every checksum and id of the file that it is mapped from, which reads whatever is still unread.
    ///
    /// Samplers and queries verify what they read. Call this before reading a column, labels or [`Edges::csc`] directly.
    pub fn verify(&self, cancel: &Cancel) -> Result<()> {
        self.backing().reading(|| {
            self.pager().verify_all(cancel)?;
            self.edge_types().iter().try_for_each(|of| of.edges.verify_order(cancel))
        })?
    }

    /// The index of the node type with this name.
    pub fn node_type(&self, name: &str) -> Result<usize> {
        let names = || self.node_types().iter().map(|nodes| nodes.name.as_str());
        self.parts.names.nodes.get(name).copied().ok_or_else(|| Error::unknown("node type", name, names()))
    }

    /// An edge type's source type, name and target type.
    pub fn triple(&self, edge_type: usize) -> [&str; 3] {
        let EdgeType { name, source, target, .. } = &self.edge_types()[edge_type];
        [&self.node_types()[*source].name, name, &self.node_types()[*target].name]
    }

    /// The index of the edge type with this [`triple`](Self::triple), or of the only one with this name.
    pub fn edge_type(&self, key: &[&str]) -> Result<usize> {
        self.find_edge_type(key).ok_or_else(|| {
            let known: Vec<_> = (0..self.edge_types().len()).map(|index| self.triple(index).join(":")).collect();
            Error::unknown("edge type", &key.join(":"), known.iter().map(String::as_str))
        })
    }

    /// Like [`edge_type`](Self::edge_type), without the cost of an error that lists all types.
    pub fn find_edge_type(&self, key: &[&str]) -> Option<usize> {
        let TypeNames { nodes, triples, edges } = &self.parts.names;
        match *key {
            [name] => *edges.get(name)?,
            [source, name, target] => triples.get(&(*nodes.get(source)?, name.into(), *nodes.get(target)?)).copied(),
            _ => None,
        }
    }

    /// The number of nodes of all types.
    pub fn node_count(&self) -> usize {
        self.node_types().iter().map(|nodes| nodes.count).sum()
    }

    /// The number of edges of all types.
    pub fn edge_count(&self) -> usize {
        self.edge_types().iter().map(|edge_type| edge_type.edges.len()).sum()
    }
}

impl fmt::Debug for Graph {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Graph").field("nodes", &self.node_count()).field("edges", &self.edge_count()).finish()
    }
}
