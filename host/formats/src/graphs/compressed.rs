//! Reads edges in compressed sparse form as pairs: SciPy's CSC and CSR, and a `.tcgraph` file among other files.

use bytes::Bytes;
use tensorcell_ir::{Name, Tensor};

use super::arrays::check_below;
use super::ids::integer_ids;
use super::node_data::NodeArray;
use super::schema::Content;
use super::series::{chunks, for_each_chunk, view_of};
use super::sink::Sink;
use super::{GraphFile, Layout, OnProgress, times};
use crate::Problem;
use crate::file::Scratch;
use crate::numpy::view::View;

/// A list of neighbours for each node.
pub struct Compressed {
    offsets: View,
    neighbors: View,
}

impl Compressed {
    pub fn new(offsets: View, neighbors: View) -> Result<Self, Problem> {
        for (array, name) in [(&offsets, "indptr"), (&neighbors, "indices")] {
            if array.shape.len() != 1 {
                return Err(Problem::invalid(format!("{name} must have one axis, but has shape {:?}", array.shape)));
            }
        }
        Ok(Self { offsets, neighbors })
    }

    /// The number of lists.
    pub fn len(&self) -> usize {
        self.offsets.row_count().saturating_sub(1)
    }

    /// Appends the edges between `counts` source and target nodes. The lists are the sources' if `by_source`.
    pub fn push(
        &self,
        counts: [usize; 2],
        by_source: bool,
        sink: &mut Sink,
        on_progress: OnProgress,
    ) -> Result<(), Problem> {
        let scratch = sink.scratch;
        let [neighbor_count, owner_count] = if by_source { [counts[1], counts[0]] } else { counts };
        let mut done = 0;
        self.for_each_owner_chunk(scratch, |owners| {
            let neighbors = integer_ids(&self.neighbors.rows(done..done + owners.len()).to_tensor()?, done)?;
            check_below(&neighbors, done, neighbor_count, "indices")?;
            done += owners.len();
            on_progress(done as u64, self.neighbors.row_count() as u64);
            sink.push_ids(if by_source { [owners, &neighbors] } else { [&neighbors, owners] })
        })?;
        if self.len() != owner_count {
            return Err(Problem::invalid(format!(
                "indptr has {} lists, but there are {owner_count} nodes",
                self.len()
            )));
        }
        Ok(())
    }

    /// Calls `visit` with the index of the list that each neighbour is in, for one chunk after the other.
    fn for_each_owner_chunk(
        &self,
        scratch: &Scratch,
        mut visit: impl FnMut(&[i64]) -> Result<(), Problem>,
    ) -> Result<(), Problem> {
        const CHUNK: usize = 1 << 15;
        let len = self.neighbors.row_count();
        let invalid = || Problem::invalid(format!("indptr must rise from 0 to the number of indices, which is {len}"));
        let mut owners = Vec::new();
        let mut position = 0;
        for_each_chunk(&self.offsets, scratch, |first, offsets| {
            for (index, end) in (first as i64..).zip(integer_ids(&offsets, first)?) {
                let most = if index == 0 { 0 } else { len };
                let end =
                    usize::try_from(end).ok().filter(|end| (position..=most).contains(end)).ok_or_else(invalid)?;
                while position < end {
                    let added = (end - position).min(CHUNK - owners.len());
                    owners.resize(owners.len() + added, index - 1);
                    position += added;
                    if owners.len() == CHUNK {
                        scratch.advance(size_of_val(&owners[..]))?;
                        visit(&owners)?;
                        owners.clear();
                    }
                }
            }
            Ok(())
        })?;
        if position < len || self.offsets.row_count() == 0 {
            return Err(invalid());
        }
        visit(&owners)
    }
}

/// Appends the edges of a `.tcgraph` file in the order of their ids, between the nodes' labels if they have any.
pub fn push_stored(graph: &GraphFile, sink: &mut Sink, on_progress: OnProgress) -> Result<(), Problem> {
    let scratch = sink.scratch;
    let ([nodes], [edges]) = (&graph.nodes[..], &graph.edges[..]) else {
        return Err(Problem::invalid("a graph with several types of nodes or edges cannot be joined with other files"));
    };
    let Layout::Compressed { offsets, neighbors, ids } = &edges.layout else { unreachable!("files are compressed") };
    if nodes.labels.as_ref().is_some_and(|labels| labels.strings().is_some()) && !sink.accepts_text() {
        return Ok(());
    }
    let lists = Compressed::new(view_of(offsets)?, view_of(neighbors)?)?;
    let len = neighbors.len();
    let edge_arrays = edges.columns.iter().map(|(_, column)| column).chain(ids);
    if lists.len() != nodes.count
        || nodes.labels.as_ref().is_some_and(|labels| labels.shape() != [nodes.count])
        || edge_arrays.into_iter().any(|array| array.shape().first() != Some(&len))
    {
        return Err(Problem::invalid("the graph file is damaged: its arrays differ in length"));
    }

    // Each edge's position in the file and its target, by id.
    let mut places = scratch.table::<[i64; 2]>(len)?;
    let mut position = 0;
    lists.for_each_owner_chunk(scratch, |targets| {
        let positions = position..position + targets.len();
        let ids = match ids {
            Some(ids) => integer_ids(&view_of(ids)?.rows(positions.clone()).to_tensor()?, position)?,
            None => positions.clone().map(|id| id as i64).collect(),
        };
        check_below(&ids, position, len, "edge ids")?;
        for ((id, position), &target) in ids.into_iter().zip(positions).zip(targets) {
            places[id as usize] = [position as i64, target];
        }
        position += targets.len();
        Ok(())
    })?;

    let content = |name: &Name| match graph.kind_of(name).map(Name::as_str) {
        Some(times::DATES) => Content::Times(times::DATES),
        Some(times::DURATIONS) => Content::Times(times::DURATIONS),
        _ => Content::Numbers,
    };
    let slots = sink.columns(&Vec::from_iter(edges.columns.iter().map(|(name, _)| (name.clone(), content(name)))))?;
    let columns = edges.columns.iter().map(|(_, column)| view_of(column)).collect::<Result<Vec<_>, _>>()?;
    let widest = columns.iter().map(View::row_size).max().unwrap_or(0);
    for range in std::iter::once(0..0).chain(chunks(len, widest)) {
        let (positions, targets): (Vec<_>, Vec<_>) = places[range.clone()].iter().map(|&place| place.into()).unzip();
        let sources = integer_ids(&lists.neighbors.gather(&positions)?, range.start)?;
        check_below(&sources, range.start, nodes.count, "indices")?;
        let [sources, targets] = [sources, targets].map(|numbers| labels_of(numbers, nodes.labels.as_ref()));
        sink.push_arrays([&sources?, &targets?], range.start)?;
        for (column, slot) in columns.iter().zip(&slots) {
            slot.map_or(Ok(()), |(slot, _)| sink.schema.append(slot, &column.gather(&positions)?))?;
        }
        scratch.advance(size_of_val(&positions[..]))?;
        on_progress(range.end as u64, len as u64);
    }

    if nodes.labels.is_none() {
        sink.evidence.declare(nodes.count);
    } else {
        sink.evidence.has_tables = true;
    }
    for (name, column) in &nodes.columns {
        if nodes.labels.is_some() {
            sink.notes.push(format!("node column {name:?} was left out, since the nodes are numbered anew").into());
        } else {
            let array = NodeArray::new(sink.file(), name.clone(), view_of(column)?);
            sink.node_arrays.push(NodeArray { kind: graph.kind_of(name).cloned(), ..array });
        }
    }
    Ok(())
}

/// The ids that these nodes had in the graph's own file.
fn labels_of(nodes: Vec<i64>, labels: Option<&Tensor>) -> Result<Tensor, Problem> {
    let Some(labels) = labels else { return Ok(Tensor::vector(nodes)) };
    let Some(texts) = labels.strings() else { return view_of(labels)?.gather(&nodes) };
    Ok(Tensor::from_strings(&[nodes.len()], nodes.iter().map(|&node| Bytes::clone(&texts[node as usize])).collect())?)
}
