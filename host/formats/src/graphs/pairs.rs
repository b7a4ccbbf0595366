//! Files of node pairs, which a sampler takes as groups of two seeds. They are read as edge lists.

use std::path::Path;

use tensorcell_base::{Message, message};
use tensorcell_ir::{Tensor, memory};

use super::inputs::{Input, read_files};
use super::seeds::{Lookup, NOT_USED, SeedFile};
use super::text::names::{TIME, find};
use super::{Hints, Layout, NodeIds};
use crate::error::at;
use crate::file::Scratch;
use crate::numpy::view::View;
use crate::{Error, Problem, numpy};

/// Reads pairs of nodes, as seeds of shape `[pairs, 2]`, with one time for each pair if the file has a column of them.
/// The arguments are those of [`read_seeds`](super::read_seeds).
pub fn read_pairs(path: &Path, count: usize, labels: Option<&Tensor>) -> Result<SeedFile, Error> {
    let lookup = at(path, || Lookup::new(count, labels))?;
    if let Some(nodes) = at(path, || rows_of_npy(path, &lookup))? {
        return Ok(SeedFile { nodes, times: None, time_kind: None, notes: Vec::new() });
    }
    let ids = if labels.is_some_and(|labels| labels.strings().is_some()) { NodeIds::Text } else { NodeIds::Labels };
    let scratch = Scratch::in_memory();
    let input = read_files(&[path.into()], &Hints { ids, ..Hints::default() }, None, &scratch, &mut |_, _| ());
    let input = input.map_err(with_header_remedy)?;
    at(path, || from_edges(path, input, &lookup))
}

/// `None` unless the file is an array of two columns. As an edge list, one of two rows would be ambiguous.
fn rows_of_npy(path: &Path, lookup: &Lookup) -> Result<Option<Tensor>, Problem> {
    // A pipe cannot be read twice.
    let bytes = if path.is_file() { crate::file::read(path)? } else { return Ok(None) };
    let Some(view) = View::parse(&bytes).ok().filter(|view| matches!(view.shape[..], [_, 2])) else { return Ok(None) };
    let ids = numpy::array::decode(&view)?;
    Ok(Some(Tensor::new(&view.shape, lookup.ids(&ids)?)?))
}

/// The settings that resolve an ambiguous edge list apply to the graph's file alone.
fn with_header_remedy(error: Error) -> Error {
    let Problem::Invalid(cause) = &error.problem else { return error };
    let text = cause.to_string();
    match text.rsplit_once("; ").filter(|_| cause.settings().next().is_some()) {
        Some((cause, _)) => {
            let cause = format!("{cause}; give the file the header source,target, and a pair of ids on each line");
            Error { problem: Problem::invalid(cause), ..error }
        }
        None => error,
    }
}

fn from_edges(path: &Path, Input { graph, names, left_out, .. }: Input, lookup: &Lookup) -> Result<SeedFile, Problem> {
    let labels =
        names.map(|names| names.to_tensor()).transpose()?.or(graph.nodes.first().and_then(|it| it.labels.clone()));
    let (Some(labels), [edges]) = (labels, &graph.edges[..]) else { return Err(not_pairs()) };
    let Layout::Pairs([sources, targets]) = &edges.layout else { return Err(not_pairs()) };
    if sources.is_empty() {
        return Err(Problem::invalid("it holds no pairs"));
    }
    let mut numbers = memory::with_capacity(labels.len());
    lookup.for_each(&labels, |node| numbers.push(node))?;
    let mut nodes = memory::with_capacity(2 * sources.len());
    for (pair, (&source, &target)) in (1..).zip(sources.values::<u32>()?.iter().zip(&*targets.values::<u32>()?)) {
        for label in [source, target] {
            let refuse = |(id, reason): &(String, String)| Problem::invalid(format!("in pair {pair}, {id} {reason}"));
            nodes.push(*numbers[label as usize].as_ref().map_err(refuse)?);
        }
    }

    let time = find(edges.columns.iter().map(|(name, _)| name.as_bytes()), TIME);
    if time.is_none() && find(left_out.iter().map(|name| name.as_bytes()), TIME).is_some() {
        let causes = graph.notes.iter().fold(Message::default(), |all, note| message![all, "; ", note.clone()]);
        return Err(Problem::invalid(message!["its times cannot be read", causes]));
    }
    let unused = edges.columns.iter().enumerate().filter(|&(at, _)| Some(at) != time);
    let unused = unused.map(|(_, (name, _))| format!("{}: column {name:?} {NOT_USED}", path.display()).into());
    let time = time.map(|at| &edges.columns[at]);
    Ok(SeedFile {
        nodes: Tensor::new(&[sources.len(), 2], nodes)?,
        times: time.map(|(_, times)| times.clone()),
        time_kind: time.and_then(|(name, _)| graph.kind_of(name)).cloned(),
        notes: graph.notes.iter().cloned().chain(unused).collect(),
    })
}

fn not_pairs() -> Problem {
    Problem::invalid("pairs must be an edge list, in text, Parquet, a .npy or a .npz")
}
