//! Graphs in NumPy's files: pairs of ids, compressed columns, and SciPy's sparse matrices.

use tensorcell_ir::{DType, Tensor, memory};

use super::ids::{self, Ids};
use super::interner::Interner;
use super::text::names::{SOURCE, TARGET, find};
use super::{GraphFile, Layout, NodeIds, Nodes};
use crate::Problem;

/// Ids in arrays usually index other arrays, such as features, so they are kept as node numbers. They become labels
/// only if that would create this many more nodes than the edges have endpoints.
const MAX_UNUSED_IDS: usize = 1 << 24;

/// The arrays of a `.npz` file that have not been used yet.
struct Archive(Vec<(String, Tensor)>);

impl Archive {
    fn take(&mut self, name: &str) -> Option<Tensor> {
        let at = self.0.iter().position(|(candidate, _)| candidate.eq_ignore_ascii_case(name))?;
        Some(self.0.remove(at).1)
    }

    fn require(&mut self, name: &str) -> Result<Tensor, Problem> {
        self.take(name).ok_or_else(|| Problem::invalid(format!("it has no array {name:?}")))
    }

    fn take_any(&mut self, names: &[&str]) -> Option<Tensor> {
        Some(self.0.remove(find(self.0.iter().map(|(name, _)| name.as_bytes()), names)?).1)
    }

    fn sizes<const N: usize>(&mut self, name: &str) -> Result<Option<[usize; N]>, Problem> {
        let parse = |array: Tensor| {
            let sizes: Option<Vec<_>> = array.to_i64s()?.into_iter().map(|size| size.try_into().ok()).collect();
            sizes?.try_into().ok()
        };
        let wrong = || Problem::invalid(format!("array {name:?} must hold {N} whole number(s), none negative"));
        self.take(name).map(|array| parse(array).ok_or_else(wrong)).transpose()
    }
}

/// A `[2, E]` or `[E, 2]` array.
pub fn from_array(array: &Tensor, kind: NodeIds) -> Result<GraphFile, Problem> {
    let ends = split_endpoints(array, array.shape().first() == Some(&2))?;
    if array.shape() == [2, 2] && ends != split_endpoints(array, false)? {
        return Err(Problem::invalid(
            "a 2x2 array may have its edges in rows or in columns; save src and dst in a .npz",
        ));
    }
    let (nodes, layout) = number_nodes(ends, kind)?;
    Ok(GraphFile::homogeneous(nodes, layout, Vec::new()))
}

pub fn from_archive(arrays: Vec<(String, Tensor)>, kind: NodeIds) -> Result<GraphFile, Problem> {
    let names = Vec::from_iter(arrays.iter().map(|(name, _)| name.clone()));
    let mut archive = Archive(arrays);
    if let Some(format) = archive.take("format").as_ref().and_then(|format| format.strings()?.first()) {
        return sparse_matrix(archive, format);
    }
    let declared = archive.sizes("num_nodes")?.map(|[count]| count);
    let kind = if declared.is_some() && kind == NodeIds::Auto { NodeIds::Numbers } else { kind };
    let (mut nodes, layout) = if let Some(offsets) = archive.take("indptr") {
        let nodes = Nodes { count: offsets.len().saturating_sub(1), ..Nodes::default() };
        (nodes, Layout::Compressed { offsets, neighbors: archive.require("indices")?, ids: None })
    } else if let Some(both) = archive.take("edge_index").or_else(|| archive.take("edges")) {
        number_nodes(split_endpoints(&both, both.shape().first() == Some(&2))?, kind)?
    } else if let (Some(sources), Some(targets)) = (archive.take_any(SOURCE), archive.take_any(TARGET)) {
        number_nodes([sources, targets], kind)?
    } else {
        return Err(Problem::invalid(format!(
            "a graph needs the arrays src and dst, or edge_index, or indptr and indices, but these are {names:?}"
        )));
    };
    let edges = layout.edge_count();
    let mut notes = Vec::new();
    for (name, _) in archive.0.extract_if(.., |(_, array)| array.shape().is_empty() || array.dtype() == DType::String) {
        notes.push(format!("array {name:?} was left out, since it is text or a single value").into());
    }
    if nodes.labels.is_none() && matches!(layout, Layout::Pairs(_)) {
        // The highest-numbered nodes may have no edges, so only the length of the node data reveals them.
        let rows = archive.0.iter().filter(|(name, _)| is_node_data(name)).map(|(_, array)| array.shape()[0]);
        nodes.count = declared.unwrap_or(rows.fold(nodes.count, usize::max));
        ids::check_node_count(nodes.count, edges)?;
    }
    let mut columns = Vec::new();
    for (name, array) in archive.0 {
        let rows = array.shape()[0];
        if rows == nodes.count && nodes.labels.is_none() && (rows != edges || is_node_data(&name)) {
            nodes.columns.push((name.into(), array));
        } else if rows == edges {
            columns.push((name.into(), array));
        } else if nodes.labels.is_some() {
            notes.push(
                format!("array {name:?} was left out, since ids are labels and it has no row for each edge").into(),
            );
        } else {
            notes.push(format!("array {name:?} was left out, since it has no row for each node or each edge").into());
        }
    }
    Ok(GraphFile { notes, ..GraphFile::homogeneous(nodes, layout, columns) })
}

fn is_node_data(name: &str) -> bool {
    ["x", "y"].contains(&name) || name.starts_with("node_") || name.ends_with("_mask") && !name.starts_with("edge")
}

/// What `scipy.sparse.save_npz` writes.
fn sparse_matrix(mut archive: Archive, format: &[u8]) -> Result<GraphFile, Problem> {
    let shape = archive.sizes("shape")?.ok_or_else(|| Problem::invalid("it has no array \"shape\""))?;
    let layout = match format {
        b"csc" => Layout::Compressed {
            offsets: archive.require("indptr")?,
            neighbors: archive.require("indices")?,
            ids: None,
        },
        b"csr" => {
            let targets = archive.require("indices")?;
            Layout::Pairs([row_indices(&archive.require("indptr")?, targets.len())?, targets])
        }
        b"coo" => Layout::Pairs(match archive.take("coords") {
            Some(both) => split_endpoints(&both, true)?,
            None => [archive.require("row")?, archive.require("col")?],
        }),
        other => {
            let other = String::from_utf8_lossy(other);
            return Err(Problem::invalid(format!("a matrix in format {other:?} cannot be read; save its .tocsc()")));
        }
    };
    let graph =
        GraphFile::matrix(shape, layout, Vec::from_iter(archive.take("data").map(|data| ("weight".into(), data))))?;
    archive.take("_is_array");
    let notes =
        archive.0.iter().map(|(name, _)| format!("array {name:?} was left out, since it is no part of the matrix"));
    Ok(GraphFile { notes: notes.map(Into::into).collect(), ..graph })
}

/// Expands CSR row offsets to the row index of each entry, as COO has it.
fn row_indices(offsets: &Tensor, len: usize) -> Result<Tensor, Problem> {
    let offsets = offsets.to_i64s().unwrap_or_default();
    if offsets.first() != Some(&0) || offsets.last() != Some(&(len as i64)) || !offsets.is_sorted() {
        return Err(Problem::invalid(format!("indptr must rise from 0 to the number of indices, which is {len}")));
    }
    let mut rows = memory::with_capacity(len);
    for (row, &end) in offsets[1..].iter().enumerate() {
        rows.resize(end as usize, row as u32);
    }
    Ok(Tensor::vector(rows))
}

/// Splits an edge array into sources and targets: its two rows if `rows` is set, and otherwise its two columns.
fn split_endpoints(array: &Tensor, rows: bool) -> Result<[Tensor; 2], Problem> {
    let shape = array.shape();
    let dtype = array.dtype();
    let len = array.len() / 2;
    if shape.len() != 2 || shape[usize::from(!rows)] != 2 {
        return Err(Problem::invalid(format!("edges must have shape [2, E] or [E, 2], but have {shape:?}")));
    }
    let bytes = array.bytes();
    let width = dtype.bits() / 8;
    let end = |end: usize| match array.strings() {
        Some(all) => {
            let (first, step) = if rows { (end * len, 1) } else { (end, 2) };
            Tensor::from_strings(&[len], memory::collect(all.iter().skip(first).step_by(step).take(len).cloned()))
        }
        None if rows => Tensor::from_bytes(dtype, &[len], bytes.slice(end * len * width..(end + 1) * len * width)),
        None => {
            let mut column = memory::with_capacity(len * width);
            for id in bytes.chunks_exact(width).skip(end).step_by(2) {
                column.extend_from_slice(id);
            }
            Tensor::from_bytes(dtype, &[len], column.into())
        }
    };
    Ok([end(0)?, end(1)?])
}

/// Converts an array of ids to `i64`. Floats are accepted if they are exact integers.
pub fn integer_ids(array: &Tensor) -> Result<Vec<i64>, Problem> {
    let dtype = array.dtype();
    if let Some(ids) = array.to_i64s().filter(|_| dtype != DType::Bool) {
        let clipped = dtype == DType::U64 && ids.contains(&i64::MAX);
        return if clipped { Err(Problem::invalid("ids of 2^63 or more must be saved as strings")) } else { Ok(ids) };
    }
    let reals = array.to_f64s().filter(|_| dtype.is_float());
    let reals = reals.ok_or_else(|| Problem::invalid(format!("ids must be integers, but are {dtype}")))?;
    let whole = |(at, real): (usize, f64)| match real.fract() == 0.0 && real.abs() <= 2f64.powi(53) {
        true => Ok(real as i64),
        false => Err(Problem::invalid(format!("id {real}, at index {at}, is not an exact whole number"))),
    };
    memory::try_collect(reals.into_iter().enumerate().map(whole))
}

fn number_nodes(ends: [Tensor; 2], kind: NodeIds) -> Result<(Nodes, Layout), Problem> {
    let [sources, targets] = &ends;
    if sources.shape().len() != 1 || sources.shape() != targets.shape() {
        let sources = sources.shape();
        let targets = targets.shape();
        return Err(Problem::invalid(format!(
            "sources and targets must be lists of one length, but have shapes {sources:?} and {targets:?}"
        )));
    }
    if let (Some(sources), Some(targets)) = (sources.strings(), targets.strings()) {
        let mut names = Interner::default();
        for (source, target) in sources.iter().zip(targets) {
            names.push([source, target]);
        }
        return names.finish().map(|(nodes, ends)| (nodes, ids::pairs(ends)));
    }
    let mut largest = 0;
    let mut ends = [Ids::default(), Ids::default()];
    for (end, array) in ends.iter_mut().zip([sources, targets]) {
        let ids = integer_ids(array)?;
        if kind != NodeIds::Labels
            && let Some(at) = ids.iter().position(|&id| id < 0)
        {
            return Err(Problem::invalid(format!("id {}, at index {at}, is negative", ids[at])));
        }
        largest = ids.iter().copied().fold(largest, i64::max);
        *end = Ids::from_iter(ids);
    }
    let dense = kind == NodeIds::Auto && (largest as usize) < MAX_UNUSED_IDS + 2 * sources.len();
    ids::number_nodes(ends, if dense { NodeIds::Numbers } else { kind })
}
