//! Graphs. Types are indices here; Python knows their names.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::OnceLock;

use pyo3::prelude::*;
use tensorcell::sampling::{self, Columns, Direction, EdgeType, Edges, Index, NodeType, node_count_for};
use tensorcell::{Cancel, GraphOptions, GraphSaveOptions, NodeIds, Tensor};

use crate::arrays::{ReadOnlyArray, TensorArg, WritableArray};
use crate::calls::{GilPolicy, catch_panic, run_in_background, run_on_this_thread, save_in_background};
use crate::errors::{raise, refusal};

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Graph {
    pub graph: sampling::Graph,
    search_policy: GilPolicy,
    degree_policy: GilPolicy,
    /// For the calls that are too short to cancel.
    never_cancelled: Cancel,
}

/// A name, a count (`None` to infer it from the edges), columns and labels.
type NodeParts<T> = (String, Option<usize>, Vec<(String, T)>, Option<T>);
/// A source type, a name, a target type, the edges and their columns.
type EdgeParts<E, T> = (usize, String, usize, E, Vec<(String, T)>);
type SharedEdges = EdgeParts<(ReadOnlyArray, ReadOnlyArray, Option<ReadOnlyArray>), ReadOnlyArray>;
/// An edge type, whether the index is of outgoing edges, its time column, its arrays and its cumulative weights.
type IndexParts<T> = (usize, bool, Option<(String, bool)>, Vec<(String, T)>, Vec<(String, T)>);
type ColumnsByType = Vec<(usize, Vec<(String, TensorArg)>)>;
/// Whether it is plain, and each node type and edge type with its count.
type Schema<'a> = (bool, Vec<(&'a str, usize)>, Vec<((&'a str, &'a str, &'a str), usize)>);

#[derive(FromPyObject)]
enum EdgeArrays {
    Pairs(TensorArg, TensorArg),
    Csc(TensorArg, TensorArg, Option<TensorArg>),
}

/// Some rows of a column, or all of it.
#[derive(IntoPyObject)]
enum Rows {
    Copied(WritableArray),
    Shared(ReadOnlyArray),
}

impl Rows {
    fn new(ids: Option<&Tensor>) -> fn(Tensor) -> Self {
        if ids.is_some() { |rows| Self::Copied(WritableArray(rows)) } else { |all| Self::Shared(ReadOnlyArray(all)) }
    }
}

impl From<sampling::Graph> for Graph {
    fn from(graph: sampling::Graph) -> Self {
        Self {
            graph,
            search_policy: GilPolicy::default(),
            degree_policy: GilPolicy::default(),
            never_cancelled: Cancel::default(),
        }
    }
}

#[pymethods]
impl Graph {
    #[new]
    fn new(
        py: Python<'_>,
        nodes: Vec<NodeParts<TensorArg>>,
        edges: Vec<EdgeParts<EdgeArrays, TensorArg>>,
    ) -> PyResult<Self> {
        run_in_background(py, move |cancel| build(nodes, edges, cancel).map(Self::from).map_err(raise))
    }

    #[staticmethod]
    fn load(
        py: Python<'_>,
        path: PathBuf,
        ids: &str,
        header: Option<bool>,
        ends: Option<[String; 2]>,
    ) -> PyResult<Self> {
        let mut options = read_options(ids, header, ends)?;
        run_in_background(py, move |cancel| {
            options.cancel = cancel.clone();
            tensorcell::load_graph_with(path, &options).map(Self::from).map_err(raise)
        })
    }

    /// The reader's warnings, escaped for printing.
    fn notes(&self) -> Vec<String> {
        self.graph.notes().iter().map(|note| tensorcell::escape(&crate::errors::worded(note))).collect()
    }

    /// The columns that hold dates or durations, each with NumPy's name for them.
    fn kinds(&self) -> Vec<(&str, &str)> {
        self.graph.kinds().iter().map(|(column, kind)| (column.as_str(), kind.as_str())).collect()
    }

    fn save(&self, py: Python<'_>, path: PathBuf, indexes: Vec<String>, kinds: Vec<(String, String)>) -> PyResult<()> {
        let kinds = kinds.into_iter().map(|(column, kind)| (column.into(), kind.into()));
        let graph = self.graph.clone().with_kinds(kinds.collect());
        let mut options = GraphSaveOptions::default();
        options.indexes = indexes.iter().map(|index| index.parse()).collect::<sampling::Result<_>>().map_err(raise)?;
        save_in_background(py, move || tensorcell::save_graph_with(&graph, path, &options))
    }

    fn verify(&self, py: Python<'_>) -> PyResult<()> {
        self.query(py, |graph, cancel| graph.verify(cancel))
    }

    /// The arguments that make the same graph again.
    fn parts(&self, py: Python<'_>) -> PyResult<(Vec<NodeParts<ReadOnlyArray>>, Vec<SharedEdges>)> {
        self.verify(py)?;
        let backing = self.graph.backing();
        // Copy mapped data: Python reads the arrays later, when nothing checks whether the file was overwritten.
        let share = |tensor: &Tensor| ReadOnlyArray(if backing.is_empty() { tensor.clone() } else { tensor.copied() });
        let columns = |columns: &Columns| columns.iter().map(|(name, rows)| (name.to_string(), share(rows))).collect();
        let nodes =
            |of: &NodeType| (of.name.to_string(), Some(of.count), columns(&of.columns), of.labels.as_ref().map(share));
        let edges = |of: &EdgeType| {
            let (offsets, neighbors, ids) = of.edges.csc();
            let csc = (share(offsets), share(neighbors), ids.map(share));
            let data = of.edges.csc_columns(&self.never_cancelled).map_err(raise)?;
            Ok((of.source, of.name.to_string(), of.target, csc, columns(&data)))
        };
        let node_types = self.graph.node_types().iter();
        let edge_types = self.graph.edge_types().iter();
        let parts = || Ok((node_types.map(nodes).collect(), edge_types.map(edges).collect::<PyResult<_>>()?));
        catch_panic(|| backing.reading(parts).map_err(raise)?)
    }

    fn with_columns(&self, nodes: ColumnsByType, edges: ColumnsByType) -> PyResult<Self> {
        let by_type = |given: ColumnsByType| Vec::from_iter(given.into_iter().map(|(of, data)| (of, columns(data))));
        catch_panic(|| self.graph.with_columns(&by_type(nodes), &by_type(edges)).map(Self::from).map_err(raise))
    }

    fn node_columns(&self, node_type: usize) -> Vec<String> {
        self.graph.node_types()[node_type].columns.iter().map(|(name, _)| name.to_string()).collect()
    }

    fn node_data(&self, py: Python<'_>, node_type: usize, name: &str, nodes: Option<TensorArg>) -> PyResult<Rows> {
        let nodes = nodes.as_ref().map(|nodes| &nodes.0);
        self.query(py, |graph, cancel| graph.node_data(node_type, name, nodes, cancel)).map(Rows::new(nodes))
    }

    fn edge_data(&self, py: Python<'_>, edge_type: usize, name: &str, ids: Option<TensorArg>) -> PyResult<Rows> {
        let ids = ids.as_ref().map(|ids| &ids.0);
        self.query(py, |graph, cancel| graph.edge_data(edge_type, name, ids, cancel)).map(Rows::new(ids))
    }

    fn edge_pairs(&self, py: Python<'_>, edge_type: usize) -> PyResult<WritableArray> {
        self.query(py, |graph, cancel| graph.edge_pairs(edge_type, cancel)).map(WritableArray)
    }

    fn edge_columns(&self, edge_type: usize) -> Vec<String> {
        self.edges(edge_type).columns().iter().map(|(name, _)| name.to_string()).collect()
    }

    fn edges_between(
        &self,
        py: Python<'_>,
        edge_type: usize,
        sources: TensorArg,
        targets: TensorArg,
    ) -> PyResult<[WritableArray; 2]> {
        let query = || self.edges(edge_type).edges_between(&sources.0, &targets.0, &Cancel::current());
        let found = || self.graph.backing().reading(query).map_err(raise)?.map_err(raise);
        Ok(self.search_policy.run(py, GilPolicy::ALWAYS_RELEASE, found)?.map(WritableArray))
    }

    /// The indexes that have been built so far.
    fn indexes(&self) -> Vec<IndexParts<ReadOnlyArray>> {
        let parts = |edge_type, Index { direction, clock, arrays, sums }| {
            let clock = clock.map(|(name, float)| (name.into(), float));
            (edge_type, direction == Direction::Out, clock, shared(&arrays), shared(&sums))
        };
        let types = self.graph.edge_types().iter().enumerate();
        types.flat_map(|(at, of)| of.edges.indexes().into_iter().map(move |index| parts(at, index))).collect()
    }

    /// Borrows the `indexes` of the graph whose `parts` made this one.
    fn adopt(&self, indexes: Vec<IndexParts<TensorArg>>) -> PyResult<()> {
        catch_panic(|| {
            indexes.into_iter().try_for_each(|(edge_type, outward, clock, arrays, sums)| {
                let direction = direction(outward);
                let clock = clock.map(|(name, float)| (name.into(), float));
                let index = Index { direction, clock, arrays: columns(arrays), sums: columns(sums) };
                self.edges(edge_type).adopt(index).map_err(raise)
            })
        })
    }

    fn schema(&self) -> Schema<'_> {
        let graph = &self.graph;
        let nodes = graph.node_types().iter().map(|of| (of.name.as_str(), of.count));
        let edges =
            graph.edge_types().iter().enumerate().map(|(index, of)| (graph.triple(index).into(), of.edges.len()));
        (graph.is_plain(), nodes.collect(), edges.collect())
    }

    fn labels(&self, py: Python<'_>, node_type: usize) -> PyResult<Option<ReadOnlyArray>> {
        Ok(self.query(py, |graph, cancel| graph.labels(node_type, cancel))?.map(ReadOnlyArray))
    }

    /// The fast path for one edge. On `None`, Python falls back to `has_edges`, which can build an index and report a
    /// bad id.
    fn has_edge(
        &self,
        edge_type: usize,
        source: &Bound<'_, PyAny>,
        target: &Bound<'_, PyAny>,
    ) -> PyResult<Option<bool>> {
        catch_panic(|| match (self.edges(edge_type), source.extract(), target.extract()) {
            (edges, Ok(source), Ok(target)) if edges.can_search() => {
                self.read_scalar(|| edges.has_edge(source, target, &self.never_cancelled))
            }
            _ => Ok(None),
        })
    }

    fn has_edges(
        &self,
        py: Python<'_>,
        edge_type: usize,
        sources: TensorArg,
        targets: TensorArg,
    ) -> PyResult<WritableArray> {
        static CORES: OnceLock<NonZero<usize>> = OnceLock::new();
        let threads = *CORES.get_or_init(tensorcell::sampling::default_threads);
        let edges = self.edges(edge_type);
        let size = if edges.can_search() { sources.0.len().max(targets.0.len()) } else { GilPolicy::ALWAYS_RELEASE };
        self.search_policy
            .run(py, size, || self.read(|| edges.has_edges(&sources.0, &targets.0, threads, &Cancel::current())))
    }

    /// The fast path for one node. On `None`, Python falls back to `degrees`.
    fn degree(&self, edge_type: usize, outward: bool, node: &Bound<'_, PyAny>) -> PyResult<Option<usize>> {
        catch_panic(|| match (self.edges(edge_type), direction(outward), node.extract()) {
            (edges, direction, Ok(node)) if edges.can_count(direction) => {
                self.read_scalar(|| edges.degree(direction, node, &self.never_cancelled))
            }
            _ => Ok(None),
        })
    }

    fn degrees(
        &self,
        py: Python<'_>,
        edge_type: usize,
        outward: bool,
        nodes: Option<TensorArg>,
    ) -> PyResult<WritableArray> {
        let edges = self.edges(edge_type);
        let direction = direction(outward);
        let nodes = nodes.map(|nodes| nodes.0);
        let size = nodes.as_ref().filter(|_| edges.can_count(direction)).map_or(GilPolicy::ALWAYS_RELEASE, Tensor::len);
        self.degree_policy.run(py, size, || self.read(|| edges.degrees(direction, nodes.as_ref(), &Cancel::current())))
    }
}

impl Graph {
    fn edges(&self, edge_type: usize) -> &Edges {
        &self.graph.edge_types()[edge_type].edges
    }

    /// Runs work that may read a whole array.
    fn query<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&sampling::Graph, &Cancel) -> sampling::Result<T> + Send,
    ) -> PyResult<T> {
        run_on_this_thread(py, |cancel| work(&self.graph, cancel).map_err(raise))
    }

    fn read_scalar<T>(&self, query: impl FnOnce() -> sampling::Result<T>) -> PyResult<Option<T>> {
        self.graph.backing().reading_throttled(query).map_err(raise)?.map(Some).map_err(raise)
    }

    fn read(&self, query: impl FnOnce() -> sampling::Result<Tensor>) -> PyResult<WritableArray> {
        self.graph.backing().reading(query).map_err(raise)?.map(WritableArray).map_err(raise)
    }
}

pub fn read_options(ids: &str, header: Option<bool>, ends: Option<[String; 2]>) -> PyResult<GraphOptions> {
    let mut options = GraphOptions::default();
    options.header = header;
    options.ends = ends;
    options.ids = match ids {
        "auto" => NodeIds::Auto,
        "numbers" => NodeIds::Numbers,
        "labels" => NodeIds::Labels,
        "text" => NodeIds::Text,
        _ => return Err(refusal(format!("ids must be 'auto', 'numbers', 'labels' or 'text', not {ids:?}"))),
    };
    Ok(options)
}

pub fn direction(outward: bool) -> Direction {
    if outward { Direction::Out } else { Direction::In }
}

fn shared(columns: &Columns) -> Vec<(String, ReadOnlyArray)> {
    columns.iter().map(|(name, rows)| (name.to_string(), ReadOnlyArray(rows.clone()))).collect()
}

pub fn columns(given: Vec<(String, TensorArg)>) -> Columns {
    given.into_iter().map(|(name, rows)| (name.into(), rows.0)).collect()
}

fn build(
    nodes: Vec<NodeParts<TensorArg>>,
    edges: Vec<EdgeParts<EdgeArrays, TensorArg>>,
    cancel: &Cancel,
) -> sampling::Result<sampling::Graph> {
    let mut ends_by_type = vec![Vec::new(); nodes.len()];
    for (source, _, target, edge_arrays, _) in &edges {
        if let EdgeArrays::Pairs(sources, targets) = edge_arrays {
            ends_by_type[*source].push((&sources.0, "sources"));
            ends_by_type[*target].push((&targets.0, "targets"));
        }
    }
    let mut node_types = Vec::new();
    for ((name, count, data, labels), ends) in nodes.into_iter().zip(ends_by_type) {
        let count = count.map_or_else(|| node_count_for(&ends), Ok)?;
        node_types.push(NodeType { name: name.into(), count, columns: columns(data), labels: labels.map(|it| it.0) });
    }
    let mut edge_types = Vec::new();
    for (source, name, target, edge_arrays, data) in edges {
        let counts = [source, target].map(|end| node_types[end].count);
        let edges = match edge_arrays {
            EdgeArrays::Pairs(sources, targets) => {
                Edges::from_pairs(&sources.0, &targets.0, counts, columns(data), cancel)
            }
            EdgeArrays::Csc(offsets, neighbors, ids) => {
                let ids = ids.as_ref().map(|ids| &ids.0);
                Edges::from_csc(&offsets.0, &neighbors.0, ids, counts[0], columns(data), cancel)
            }
        };
        let edges = edges.map_err(|error| match error {
            sampling::Error::Invalid(cause) if !name.is_empty() => {
                sampling::Error::Invalid(format!("edges {name:?}: {cause}"))
            }
            other => other,
        })?;
        edge_types.push(EdgeType { name: name.into(), source, target, edges });
    }
    sampling::Graph::new(node_types, edge_types)
}
