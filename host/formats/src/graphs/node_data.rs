//! Node columns from arrays: those in a graph's own files, and those that the caller adds from `.npy` files.

use std::path::Path;

use tensorcell_base::{Setting, message};
use tensorcell_ir::{Name, Tensor};

use super::series::{Series, bad_time, chunks, decoded, with_nanoseconds};
use super::{GraphFile, Nodes, times};
use crate::Problem;
use crate::file::Scratch;
use crate::numpy::view::View;

/// An array of numbers whose row `i` belongs to the node with id `i`.
pub struct NodeArray {
    /// The name of its file.
    pub file: String,
    pub name: Name,
    pub view: View,
    /// The kind of its times, if it has any.
    pub kind: Option<Name>,
}

impl NodeArray {
    pub fn new(file: &str, name: Name, view: View) -> Self {
        let kind = view.time_code.as_deref().map(|code| times::numpy_kind(code).into());
        Self { file: file.into(), name, view, kind }
    }

    pub fn open(name: &str, path: &Path, scratch: &Scratch) -> Result<Self, Problem> {
        let (bytes, backing) = scratch.map(path)?;
        let view = backing.reading(|| View::parse(&bytes))??;
        if view.is_text() || view.shape.is_empty() {
            return Err(Problem::invalid("node data must be numbers or dates, with a row for each node"));
        }
        if name.is_empty() {
            return Err(Problem::invalid("its column needs a name"));
        }
        Ok(Self::new(&path.display().to_string(), name.into(), view))
    }

    /// Adds an array that was found beside some of the edges. Several files may repeat it.
    pub fn add_to_part_of(self, graph: &mut GraphFile, has_text_ids: bool, scratch: &Scratch) -> Result<(), Problem> {
        let Self { file, name, .. } = &self;
        let nodes = &graph.nodes[0];
        if has_text_ids || nodes.labels.is_some() || self.view.row_count() != nodes.count {
            let reason = "it has no row for each node of all files, or their ids are labels";
            graph.notes.push(format!("{file}: array {name:?} was left out, since {reason}").into());
            return Ok(());
        }
        let within = format!("array {name:?}");
        let rows = decoded(&self.view, scratch).map_err(|problem| problem.within(within))?;
        match nodes.columns.iter().find(|(other, _)| other == name) {
            Some((_, earlier)) if *earlier == rows => Ok(()),
            Some(_) => Err(Problem::invalid(format!("the node column {name:?} of {file} differs from an earlier one"))),
            None => self.push(graph, 0, name.clone(), rows),
        }
    }

    /// Adds the caller's array. If the graph was read from a `.tcgraph` file, its ids are its node numbers.
    pub fn add_to(
        self,
        graph: &mut GraphFile,
        has_text_ids: bool,
        is_stored: bool,
        scratch: &Scratch,
    ) -> Result<(), Problem> {
        const REMEDY: &str = "convert without node data, put the rows in the order of the graph's node labels, and \
            then convert the .tcgraph file with them";
        if has_text_ids {
            return Err(Problem::invalid(format!("the ids are text, so they name no rows of it; {REMEDY}")));
        }
        let (node_type, name) = self.destination(&graph.nodes)?;
        let Nodes { count, labels, .. } = &graph.nodes[node_type];
        let found = self.view.row_count();
        let rows = match labels.as_ref().filter(|_| !is_stored) {
            Some(labels) => {
                let labels = labels.values::<i64>()?;
                let mut extremes = labels.first().into_iter().chain(labels.last());
                if let Some(id) = extremes.find(|&&id| id < 0 || id as usize >= found) {
                    let reason =
                        format!("row i belongs to the node with id i, but none of its {found} rows to id {id}");
                    return Err(Problem::invalid(format!("{reason}; for rows in another order, {REMEDY}")));
                }
                self.gather(&labels, scratch)?
            }
            None if found == *count => decoded(&self.view, scratch)?,
            None if found < *count && !is_stored => {
                let reason = format!("it has {found} rows, but the ids number {count} nodes from 0");
                return Err(Problem::invalid(format!("{reason}, and row i belongs to the node with id i")));
            }
            None if is_stored => {
                return Err(Problem::invalid(format!("it has {found} rows, but the graph has {count} nodes")));
            }
            None => {
                let reason = format!("it has {found} rows, but the graph has {count} nodes");
                let remedy = "; if it is meant to have rows for other ids too, use ";
                return Err(Problem::invalid(message![reason, remedy, Setting::LabelIds]));
            }
        };
        self.push(graph, node_type, name, rows)
    }

    /// The node type and the column's name. With several types, the name is `TYPE.NAME`.
    fn destination(&self, types: &[Nodes]) -> Result<(usize, Name), Problem> {
        let column_in = |nodes: &Nodes| self.name.strip_prefix(nodes.name.as_str())?.strip_prefix('.');
        let named = types.iter().enumerate().filter(|(_, nodes)| !nodes.name.is_empty());
        match named.filter_map(|(index, nodes)| Some((index, column_in(nodes)?))).min_by_key(|(_, name)| name.len()) {
            Some((index, name)) => Ok((index, name.into())),
            None if types.len() == 1 => Ok((0, self.name.clone())),
            None => {
                let names = Vec::from_iter(types.iter().map(|nodes| format!("{}.{}", nodes.name, self.name)));
                Err(Problem::invalid(format!("the graph has node types; name the column {}", names.join(" or "))))
            }
        }
    }

    fn gather(&self, rows: &[i64], scratch: &Scratch) -> Result<Tensor, Problem> {
        let view = &self.view;
        let mut series = Series::new(scratch);
        for range in std::iter::once(0..0).chain(chunks(rows.len(), view.row_size())) {
            // A read of one row maps the pages around it too.
            scratch.advance(range.len() * view.row_size().max(4096))?;
            series.append(&with_nanoseconds(view, view.gather(&rows[range])?).map_err(bad_time)?)?;
        }
        series.finish()
    }

    fn push(&self, graph: &mut GraphFile, node_type: usize, name: Name, rows: Tensor) -> Result<(), Problem> {
        if graph.nodes[node_type].columns.iter().any(|(other, _)| *other == name) {
            return Err(Problem::invalid(format!("the graph already has a node column {name:?}")));
        }
        let columns = graph.nodes.iter().map(|of| &of.columns).chain(graph.edges.iter().map(|of| &of.columns));
        let has_namesake = columns.flatten().any(|(other, _)| *other == name);
        if has_namesake && graph.kind_of(&name) != self.kind.as_ref() {
            return Err(Problem::invalid(format!("of the columns named {name:?}, either all or none must be dates")));
        }
        graph.kinds.extend(self.kind.clone().filter(|_| !has_namesake).map(|kind| (name.clone(), kind)));
        graph.nodes[node_type].columns.push((name, rows));
        Ok(())
    }
}
