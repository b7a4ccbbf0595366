//! Graphs in NumPy's files: pairs of ids, compressed columns, and SciPy's sparse matrices.

use tensorcell_ir::Name;

use super::compressed::Compressed;
use super::ids::integer_ids;
use super::node_data::NodeArray;
use super::schema::Content;
use super::series::{chunks, for_each_chunk, with_nanoseconds};
use super::sink::Sink;
use super::text::names::{SOURCE, TARGET, find};
use super::{NodeIds, OnProgress, times};
use crate::Problem;
use crate::numpy::view::View;

/// The arrays of a `.npz` file that have not been used yet.
struct Archive(Vec<(String, View)>);

impl Archive {
    fn take(&mut self, name: &str) -> Option<View> {
        let at = self.0.iter().position(|(candidate, _)| candidate.eq_ignore_ascii_case(name))?;
        Some(self.0.remove(at).1)
    }

    fn require(&mut self, name: &str) -> Result<View, Problem> {
        self.take(name).ok_or_else(|| Problem::invalid(format!("it has no array {name:?}")))
    }

    fn take_any(&mut self, names: &[&str]) -> Option<View> {
        Some(self.0.remove(find(self.0.iter().map(|(name, _)| name.as_bytes()), names)?).1)
    }

    fn sizes<const N: usize>(&mut self, name: &str) -> Result<Option<[usize; N]>, Problem> {
        let parse = |array: View| {
            let sizes = array.to_tensor().ok().filter(|sizes| sizes.len() == N)?.to_i64s()?;
            let sizes: Option<Vec<_>> = sizes.into_iter().map(|size| size.try_into().ok()).collect();
            sizes?.try_into().ok()
        };
        let wrong = || Problem::invalid(format!("array {name:?} must hold {N} whole number(s), none negative"));
        self.take(name).map(|array| parse(array).ok_or_else(wrong)).transpose()
    }
}

/// A `[2, E]` or `[E, 2]` array.
pub fn read_array(array: &View, sink: &mut Sink, on_progress: OnProgress) -> Result<(), Problem> {
    let ends = split_endpoints(array, array.shape.first() == Some(&2))?;
    if array.shape == [2, 2] && ends[0].to_tensor()? != array.select(1, 0).to_tensor()? {
        return Err(Problem::invalid(
            "a 2x2 array may have its edges in rows or in columns; save src and dst in a .npz",
        ));
    }
    sink.columns(&[])?;
    push_pairs(&ends, None, sink, on_progress)
}

pub fn read_archive(arrays: Vec<(String, View)>, sink: &mut Sink, on_progress: OnProgress) -> Result<(), Problem> {
    let names = Vec::from_iter(arrays.iter().map(|(name, _)| name.clone()));
    let mut archive = Archive(arrays);
    if let Some(format) = archive.take("format").filter(View::is_text) {
        let format = format.to_tensor()?;
        let format = format.strings().and_then(<[_]>::first).map_or(&[][..], |format| format);
        return read_sparse_matrix(archive, format, sink, on_progress);
    }
    let mut declared = archive.sizes("num_nodes")?.map(|[count]| count);
    let before = sink.len();
    if let Some(offsets) = archive.take("indptr") {
        let lists = Compressed::new(offsets, archive.require("indices")?)?;
        declared = Some(lists.len());
        lists.push([lists.len(); 2], false, sink, on_progress)?;
    } else {
        let ends = if let Some(both) = archive.take("edge_index").or_else(|| archive.take("edges")) {
            split_endpoints(&both, both.shape.first() == Some(&2))?
        } else if let (Some(sources), Some(targets)) = (archive.take_any(SOURCE), archive.take_any(TARGET)) {
            [sources, targets]
        } else {
            return Err(Problem::invalid(format!(
                "a graph needs the arrays src and dst, or edge_index, or indptr and indices, but these are {names:?}"
            )));
        };
        let counts = declared.filter(|_| sink.kind != NodeIds::Labels).map(|count| [count; 2]);
        push_pairs(&ends, counts, sink, on_progress)?;
    }
    if sink.needs_text {
        return Ok(());
    }
    let edges = sink.len() - before;
    add_other_arrays(archive, edges, declared, sink)
}

/// Makes each array an edge column or a node column, by its length.
fn add_other_arrays(
    mut archive: Archive,
    edges: usize,
    declared: Option<usize>,
    sink: &mut Sink,
) -> Result<(), Problem> {
    let mut left_out = Vec::new();
    for (name, _) in archive.0.extract_if(.., |(_, array)| array.shape.is_empty() || array.is_text()) {
        left_out.push((name, "it is text or a single value"));
    }
    let are_numbers = sink.names.is_none()
        && match sink.kind {
            NodeIds::Auto => declared.is_some() || sink.evidence.are_array_ids_numbers(sink.len()),
            kind => kind == NodeIds::Numbers,
        };
    // The highest-numbered nodes may have no edges, so only the length of the node data reveals them.
    let rows = archive.0.iter().filter(|(name, _)| is_node_data(name)).map(|(_, array)| array.row_count());
    let nodes = declared.or(rows.max().map(|rows| rows.max(sink.evidence.bound()))).filter(|_| are_numbers);
    nodes.into_iter().for_each(|nodes| sink.evidence.declare(nodes));
    let nodes = nodes.unwrap_or(sink.evidence.bound());
    let mut columns = Vec::new();
    for (name, array) in archive.0 {
        let rows = array.row_count();
        if rows == nodes && are_numbers && (rows != edges || is_node_data(&name)) {
            sink.node_arrays.push(NodeArray::new(sink.file(), name.into(), array));
        } else if rows == edges {
            let content =
                array.time_code.as_deref().map_or(Content::Numbers, |code| Content::Times(times::numpy_kind(code)));
            columns.push((name.into(), content, array));
        } else if are_numbers {
            left_out.push((name, "it has no row for each node or each edge"));
        } else {
            left_out.push((name, "ids are labels and it has no row for each edge"));
        }
    }
    sink.notes
        .extend(left_out.iter().map(|(name, cause)| format!("array {name:?} was left out, since {cause}").into()));
    push_columns(&columns, sink)
}

fn is_node_data(name: &str) -> bool {
    ["x", "y"].contains(&name) || name.starts_with("node_") || name.ends_with("_mask") && !name.starts_with("edge")
}

/// Adds all edge columns of a file.
fn push_columns(columns: &[(Name, Content, View)], sink: &mut Sink) -> Result<(), Problem> {
    let slots = sink.columns(&Vec::from_iter(columns.iter().map(|(name, content, _)| (name.clone(), *content))))?;
    for ((.., array), slot) in columns.iter().zip(slots) {
        let Some((slot, _)) = slot else { continue };
        for_each_chunk(array, sink.scratch, |_, chunk| {
            match with_nanoseconds(array, chunk) {
                Ok(chunk) => sink.schema.append(slot, &chunk)?,
                Err(reason) => sink.leave_out(slot, format!("a value {reason}")),
            }
            Ok(())
        })?;
    }
    Ok(())
}

/// What `scipy.sparse.save_npz` writes.
fn read_sparse_matrix(
    mut archive: Archive,
    format: &[u8],
    sink: &mut Sink,
    on_progress: OnProgress,
) -> Result<(), Problem> {
    let shape = archive.sizes("shape")?.ok_or_else(|| Problem::invalid("it has no array \"shape\""))?;
    sink.evidence.declare_matrix(shape)?;
    let before = sink.len();
    match format {
        b"csc" | b"csr" => {
            let lists = Compressed::new(archive.require("indptr")?, archive.require("indices")?)?;
            lists.push(shape, format == b"csr", sink, on_progress)?;
        }
        b"coo" => {
            let ends = match archive.take("coords") {
                Some(both) => split_endpoints(&both, true)?,
                None => [archive.require("row")?, archive.require("col")?],
            };
            push_pairs(&ends, Some(shape), sink, on_progress)?;
        }
        other => {
            let other = String::from_utf8_lossy(other);
            return Err(Problem::invalid(format!("a matrix in format {other:?} cannot be read; save its .tocsc()")));
        }
    }
    if sink.needs_text {
        return Ok(());
    }
    let entries = sink.len() - before;
    let data = archive.take("data");
    if data.as_ref().is_some_and(|data| data.is_text() || data.shape.first() != Some(&entries)) {
        return Err(Problem::invalid(format!("array \"data\" must have a number for each of the {entries} entries")));
    }
    archive.take("_is_array");
    let notes =
        archive.0.iter().map(|(name, _)| format!("array {name:?} was left out, since it is no part of the matrix"));
    sink.notes.extend(notes.map(Into::into));
    push_columns(&Vec::from_iter(data.map(|data| ("weight".into(), Content::Numbers, data))), sink)
}

/// Splits an edge array into sources and targets: its two rows if `rows` is set, and otherwise its two columns.
fn split_endpoints(array: &View, rows: bool) -> Result<[View; 2], Problem> {
    let shape = &array.shape;
    let axis = usize::from(!rows);
    if shape.len() != 2 || shape[axis] != 2 {
        return Err(Problem::invalid(format!("edges must have shape [2, E] or [E, 2], but have {shape:?}")));
    }
    Ok([array.select(axis, 0), array.select(axis, 1)])
}

/// Appends edges. With `counts` of source and target nodes, integer ids must be below them.
fn push_pairs(
    ends: &[View; 2],
    counts: Option<[usize; 2]>,
    sink: &mut Sink,
    on_progress: OnProgress,
) -> Result<(), Problem> {
    let [sources, targets] = ends.each_ref().map(|ids| &ids.shape);
    if sources.len() != 1 || sources != targets {
        return Err(Problem::invalid(format!(
            "sources and targets must be lists of one length, but have shapes {sources:?} and {targets:?}"
        )));
    }
    if ends.iter().any(|ids| ids.time_code.is_some()) {
        return Err(Problem::invalid("ids must be integers or strings, but are times"));
    }
    let is_text = ends.iter().any(View::is_text);
    if is_text && !sink.accepts_text() {
        return Ok(());
    }
    let len = sources[0];
    let row_size = ends[0].row_size().max(ends[1].row_size());
    for rows in chunks(len, row_size) {
        let sources = ends[0].rows(rows.clone()).to_tensor()?;
        let targets = ends[1].rows(rows.clone()).to_tensor()?;
        if let Some(counts) = counts.filter(|_| !is_text) {
            check_below(&integer_ids(&sources, rows.start)?, rows.start, counts[0], "sources")?;
            check_below(&integer_ids(&targets, rows.start)?, rows.start, counts[1], "targets")?;
        }
        sink.push_arrays([&sources, &targets], rows.start)?;
        sink.scratch.advance(2 * rows.len() * row_size)?;
        on_progress(rows.end as u64, len as u64);
    }
    Ok(())
}

/// Checks ids that start at index `first` of the array `what`.
pub fn check_below(ids: &[i64], first: usize, bound: usize, what: &str) -> Result<(), Problem> {
    let Some((at, id)) = (first..).zip(ids).find(|&(_, &id)| id as usize >= bound || id < 0) else { return Ok(()) };
    let fault = if *id < 0 { "is negative".into() } else { format!("is out of range; ids must be below {bound}") };
    Err(Problem::invalid(format!("{what}: id {id}, at index {at}, {fault}")))
}
