//! A graph: types of nodes, and types of edges between them.

use std::fmt;
use std::sync::Arc;

use tensorcell_ir::{Backing, Name, Tensor};

use super::column::check_columns;
use super::{Columns, Direction, Edges, MAX_NODES};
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
    /// What each was called in its file, as integers or strings, if that is not its number.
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
pub struct Graph(Arc<(Vec<NodeType>, Vec<EdgeType>, Backing)>);

impl Graph {
    /// A graph with types of nodes and edges.
    pub fn new(node_types: Vec<NodeType>, edge_types: Vec<EdgeType>) -> Result<Self> {
        Self::backed(node_types, edge_types, Backing::default())
    }

    /// Like [`new`](Self::new), for arrays that lie in mapped files.
    pub fn backed(node_types: Vec<NodeType>, edge_types: Vec<EdgeType>, backing: Backing) -> Result<Self> {
        for (index, NodeType { name, count, columns, labels }) in node_types.iter().enumerate() {
            ensure!(*count <= MAX_NODES, "{count} nodes of one type are more than the limit of {MAX_NODES}");
            ensure!(node_types[..index].iter().all(|other| other.name != *name), "two node types are named {name:?}");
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
            let twin = |other: &EdgeType| (&other.name, other.source, other.target) == (name, *source, *target);
            ensure!(!edge_types[..index].iter().any(twin), "two edge types named {name:?} join the same node types");
        }
        Ok(Self(Arc::new((node_types, edge_types, backing))))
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
        &self.0.0
    }

    /// The edge types. Everything else refers to them by index.
    pub fn edge_types(&self) -> &[EdgeType] {
        &self.0.1
    }

    /// The files that its arrays lie in. Samplers heed them; whoever asks the [`Edges`] directly does so under this.
    pub fn backing(&self) -> &Backing {
        &self.0.2
    }

    /// The index of the node type with this name.
    pub fn node_type(&self, name: &str) -> Result<usize> {
        let names = || self.node_types().iter().map(|nodes| nodes.name.as_str());
        names().position(|own| own == name).ok_or_else(|| Error::unknown("node type", name, names()))
    }

    /// An edge type's source type, name and target type.
    pub fn triple(&self, edge_type: usize) -> [&str; 3] {
        let EdgeType { name, source, target, .. } = &self.edge_types()[edge_type];
        [&self.node_types()[*source].name, name, &self.node_types()[*target].name]
    }

    /// The index of the edge type with this [`triple`](Self::triple), or of the only one with this name.
    pub fn edge_type(&self, key: &[&str]) -> Result<usize> {
        let all = 0..self.edge_types().len();
        let mut found = all.clone().filter(|&index| self.triple(index) == key || self.triple(index)[1..2] == *key);
        found.next().filter(|_| found.next().is_none()).ok_or_else(|| {
            let known: Vec<_> = all.map(|index| self.triple(index).join(":")).collect();
            Error::unknown("edge type", &key.join(":"), known.iter().map(String::as_str))
        })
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
