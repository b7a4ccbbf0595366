//! Reads seeds and exports samples, using the ids of the graph's file.

use std::path::Path;

use tensorcell_base::Message;
use tensorcell_formats::graphs::{SeedFile, describe_kind, read_pairs, read_seeds};
use tensorcell_ir::{Bytes, memory};

use crate::sampling::{self, Batch, Columns, Graph, Sample, Seeds, Table};
use crate::{Cancel, FileError, FileProblem, Result, Tensor};

/// Reads seeds of one node type from text, a `.npy` or a `.npz`, with their times if the file has them.
pub fn load_seeds(path: impl AsRef<Path>, graph: &Graph, node_type: usize) -> Result<Seeds> {
    Ok(load_seeds_with_notes(path, graph, node_type)?.0)
}

/// Like [`load_seeds`], and says what was left out, such as a column that holds neither seeds nor times.
pub fn load_seeds_with_notes(path: impl AsRef<Path>, graph: &Graph, node_type: usize) -> Result<(Seeds, Vec<Message>)> {
    load_seeds_for(path, graph, node_type, None)
}

/// Like [`load_seeds_with_notes`], for a sampler with this `time` column. It refuses dates for a column of
/// numbers and the reverse: a number has no unit, so comparing it with a date could show a seed its future.
pub fn load_seeds_for(
    path: impl AsRef<Path>,
    graph: &Graph,
    node_type: usize,
    time: Option<&str>,
) -> Result<(Seeds, Vec<Message>)> {
    load(read_seeds, path.as_ref(), graph, node_type, time)
}

/// Like [`load_seeds_for`], for an edge list of pairs. Each is a group of two seeds, with one time.
pub fn load_pairs_for(
    path: impl AsRef<Path>,
    graph: &Graph,
    node_type: usize,
    time: Option<&str>,
) -> Result<(Seeds, Vec<Message>)> {
    load(read_pairs, path.as_ref(), graph, node_type, time)
}

type Read = fn(&Path, usize, Option<&Tensor>) -> Result<SeedFile, FileError>;

fn load(read: Read, path: &Path, graph: &Graph, node_type: usize, time: Option<&str>) -> Result<(Seeds, Vec<Message>)> {
    let out_of_range = || sampling::Error::Invalid("a node type is out of range".into());
    let of = graph.node_types().get(node_type).ok_or_else(out_of_range)?;
    let labels = graph.labels(node_type, &Cancel::current())?;
    let SeedFile { nodes, times, time_kind, notes } = read(path, of.count, labels.as_ref())?;
    if let Some(column) = time.filter(|_| times.is_some()) {
        let wanted = graph.kinds().iter().find(|(name, _)| name == column).map(|(_, kind)| kind);
        let [found, wanted] = [time_kind.as_ref(), wanted].map(|kind| describe_kind(kind.map(|kind| kind.as_str())));
        if found != wanted {
            let cause = format!(
                "its times are {found}, but the graph's column {column:?} holds {wanted}; give it {wanted} too"
            );
            return Err(FileError { path: Some(path.into()), problem: FileProblem::Invalid(cause.into()) }.into());
        }
    }
    Ok((Seeds { node_type, nodes, times }, notes))
}

/// The fields of a sample that was drawn from `graph`, with labels in place of node numbers.
///
/// On a typed graph each name ends in its type, as in `node.user` and `row.user.buys.item`.
pub fn sample_arrays(graph: &Graph, sample: &Sample) -> Result<Vec<(String, Tensor)>> {
    memory::catch(|| named_arrays(graph, sample))
}

fn named_arrays(graph: &Graph, sample: &Sample) -> Result<Vec<(String, Tensor)>> {
    let mut arrays = Arrays { all: Vec::new(), typed: !graph.is_plain() };
    match sample {
        Sample::Batch(batch) => arrays.batch(graph, batch)?,
        Sample::Table(Table { nodes, node_types, columns }) => {
            arrays.add(&["nodes"], &[], labelled(graph, nodes, node_types)?);
            arrays.columns("data", &[], columns);
        }
    }
    Ok(arrays.all)
}

struct Arrays {
    all: Vec<(String, Tensor)>,
    typed: bool,
}

impl Arrays {
    fn add(&mut self, field: &[&str], of: &[&str], array: Tensor) {
        let name = [field, if self.typed { of } else { &[] }].concat().join(".");
        // Files and plugins choose these names, which become file names when an archive is unpacked.
        self.all.push((name.replace(['/', '\\'], "_"), array));
    }

    fn columns(&mut self, field: &str, of: &[&str], columns: &Columns) {
        for (name, column) in columns.iter() {
            self.add(&[field, name], of, column.clone());
        }
    }

    fn batch(&mut self, graph: &Graph, batch: &Batch) -> Result<()> {
        let counts = |counts: &[usize]| Tensor::vector(counts.iter().map(|&count| count as i64).collect());
        for (index, (nodes, node_type)) in batch.nodes.iter().zip(graph.node_types()).enumerate() {
            let of = [node_type.name.as_str()];
            self.add(&["node"], &of, labelled(graph, &nodes.ids, &[index])?);
            self.add(&["seeds"], &of, nodes.seeds.clone());
            if let Some(owners) = &nodes.owners {
                self.add(&["batch"], &of, owners.clone());
            }
            self.add(&["num_sampled_nodes"], &of, counts(&nodes.counts));
            self.columns("node_data", &of, &nodes.columns);
        }
        for (index, edges) in batch.edges.iter().enumerate() {
            let of = graph.triple(index);
            let [row, col] = edges.row_and_col();
            self.add(&["row"], &of, row);
            self.add(&["col"], &of, col);
            self.add(&["edge"], &of, edges.ids.clone());
            self.add(&["num_sampled_edges"], &of, counts(&edges.counts));
            self.columns("edge_data", &of, &edges.columns);
        }
        Ok(())
    }
}

/// The labels of nodes whose `types` repeat along each row. "No node" stays -1, or is empty among strings.
fn labelled(graph: &Graph, nodes: &Tensor, types: &[usize]) -> Result<Tensor> {
    let labels = types.iter().map(|&of| graph.labels(of, &Cancel::current())).collect::<sampling::Result<Vec<_>>>()?;
    let labels = Vec::from_iter(labels.iter().map(Option::as_ref));
    if labels.iter().all(Option::is_none) {
        return Ok(nodes.clone());
    }
    let ids = nodes.values::<i64>()?;
    let width = nodes.shape().last().copied().unwrap_or(1);
    let typed_ids = ids.iter().enumerate().map(|(at, &id)| (at % width % types.len(), id));
    let integers = Vec::from_iter(labels.iter().map(|labels| labels.and_then(Tensor::to_i64s)));
    let integer =
        |(of, id): (usize, i64)| integers[of].as_ref().and_then(|all| all.get(id as usize)).map_or(id, |&it| it);
    if labels.iter().flatten().all(|labels| labels.strings().is_none()) {
        return Ok(Tensor::new(nodes.shape(), memory::collect(typed_ids.map(integer)))?);
    }
    let text = |(of, id): (usize, i64)| match labels[of].and_then(Tensor::strings) {
        _ if id < 0 => Bytes::new(),
        Some(texts) => texts[id as usize].clone(),
        None => integer((of, id)).to_string().into(),
    };
    Ok(Tensor::from_strings(nodes.shape(), memory::collect(typed_ids.map(text)))?)
}
