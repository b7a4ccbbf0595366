//! Writes a file, one array after the other, without holding any of them.
//!
//! The header comes first in the file, but has the arrays' checksums. So the graph is traversed twice: once to measure
//! the header and the data, and once to write the data. The header is written last.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

use tensorcell_ir::{DType, Tensor};

use super::array_writer::ArrayWriter;
use super::header::{ALIGNMENT, Array, BLOCK, Column, EdgeType, Header, Index, MAGIC, NodeType, PREFIX, VERSION};
use crate::Problem;
use crate::file::{Staged, WriteQueue};
use crate::graphs::interner::Names;
use crate::graphs::sort::{Order, Rows};
use crate::graphs::{self, Columns, Edges, GraphFile, Layout, Nodes};

/// Enough for the sorting of one bucket to overlap with the writing of the one before it.
const QUEUE_BYTES: usize = 2 << 20;

pub fn write(path: &Path, graph: &GraphFile) -> Result<(), Problem> {
    let contents = Contents { graph, names: None, order: None };
    let staged = Staged::write(path, |out| write_to(out.get_ref(), contents, &mut |_, _| Ok(())))?;
    graph.backing.check()?;
    Ok(staged.commit()?)
}

/// What a file is made from.
#[derive(Clone, Copy)]
pub struct Contents<'a> {
    pub graph: &'a GraphFile,
    /// The labels of the one node type, in place of a tensor.
    pub names: Option<&'a Names>,
    /// The order of the one edge type, if its edges are pairs of `u32`.
    pub order: Option<&'a Order<'a>>,
}

/// Is called with the bytes of data written so far, and their total. An error stops the writing.
pub type OnWritten<'a> = &'a mut dyn FnMut(u64, u64) -> io::Result<()>;

pub fn write_to(file: &File, contents: Contents, on_written: OnWritten) -> io::Result<()> {
    let mut measuring = Writer { size: 0, output: None };
    let longest_header = serde_json::to_vec(&measuring.header(contents)?)?;
    let start = (PREFIX + longest_header.len()).next_multiple_of(BLOCK);
    let size = measuring.size.next_multiple_of(ALIGNMENT);
    let mut on_position = |position| on_written((position - start) as u64, size as u64);
    let file = &Arc::new(file.try_clone()?);
    let writes = &WriteQueue::new(QUEUE_BYTES);
    let mut writer = Writer { size: 0, output: Some(Output { file, writes, start, on_position: &mut on_position }) };
    let mut header = serde_json::to_vec(&writer.header(contents)?)?;
    assert!(PREFIX + header.len() <= start, "the header is longer than it was measured");
    header.resize(start - PREFIX, b' ');
    let checksum = crc32fast::hash(&header);
    let len = header.len() as u64;
    let prefix = [MAGIC, &VERSION.to_le_bytes(), &checksum.to_le_bytes(), &len.to_le_bytes()].concat();
    writes.write_at(file, 0, &[prefix, header].concat())?;
    writes.wait()?;
    file.set_len((start + size) as u64)
}

struct Output<'a> {
    file: &'a Arc<File>,
    writes: &'a WriteQueue,
    /// Where the data starts in the file.
    start: usize,
    on_position: &'a mut dyn FnMut(usize) -> io::Result<()>,
}

/// Assigns the arrays' offsets, and writes them.
struct Writer<'a> {
    /// The size of the data so far.
    size: usize,
    /// `None` while measuring.
    output: Option<Output<'a>>,
}

impl Writer<'_> {
    fn header(&mut self, Contents { graph, names, order }: Contents) -> io::Result<Header> {
        let node_types = graph.nodes.iter().map(|nodes| self.node_type(nodes, names)).collect::<io::Result<_>>()?;
        let edge_type = |edges: &Edges| match (&edges.layout, order) {
            (Layout::Pairs([sources, _]), Some(order)) => {
                self.sorted_edge_type(edges, sources, graph.nodes[edges.ends[1]].count, order)
            }
            _ => self.edge_type(edges),
        };
        let edge_types = graph.edges.iter().map(edge_type).collect::<io::Result<_>>()?;
        let kinds = graph.kinds.iter().map(|(column, kind)| (column.to_string(), kind.to_string())).collect();
        Ok(Header { node_types, edge_types, kinds })
    }

    fn node_type(
        &mut self,
        Nodes { name, count, columns, labels }: &Nodes,
        names: Option<&Names>,
    ) -> io::Result<NodeType> {
        let labels = match names {
            Some(Names { ends, text }) => {
                Some(self.array(DType::String, &[*count], ends.len() + text.len(), |out| {
                    out.write(ends)?;
                    out.write(text)
                })?)
            }
            None => labels.as_ref().map(|labels| self.tensor(labels)).transpose()?,
        };
        Ok(NodeType { name: name.to_string(), count: *count, labels, columns: self.columns(columns)? })
    }

    /// Writes edges that are pairs, with `targets` target nodes, as compressed columns.
    fn sorted_edge_type(
        &mut self,
        edges: &Edges,
        sources: &Tensor,
        targets: usize,
        order: &Order,
    ) -> io::Result<EdgeType> {
        let len = sources.len();
        let positions = Rows::positions(len);
        let width = positions.width();
        let dtype = if width == size_of::<u32>() { DType::U32 } else { DType::U64 };
        let indptr = self.array(dtype, &[targets + 1], (targets + 1) * width, |out| {
            order.write_offsets(width, &mut |bytes| out.write(bytes))
        })?;
        // While measuring it stays false, which is the longer word.
        let mut sorted = false;
        let indices = self.array(DType::U32, &[len], sources.bytes().len(), |out| {
            sorted = order.write_sources(sources.bytes(), &mut |bytes| out.write(bytes))?;
            Ok(())
        })?;
        let mut array = |dtype, shape: &[usize], rows: Rows| {
            self.array(dtype, shape, len * rows.width(), |out| order.write(&rows, &mut |bytes| out.write(bytes)))
        };
        let ids = (!order.is_identity()).then(|| array(dtype, &[len], positions)).transpose()?;
        let mut columns = Vec::new();
        for (name, column) in &edges.columns {
            let rows = Rows::stored(column.bytes().clone(), column.bytes().len() / len.max(1));
            columns.push(Column { name: name.to_string(), array: array(column.dtype(), column.shape(), rows)? });
        }
        let [source, target] = edges.ends;
        let name = edges.name.to_string();
        Ok(EdgeType { name, source, target, indptr, indices, ids, columns, sorted: Some(sorted), indexes: Vec::new() })
    }

    fn edge_type(&mut self, edges: &Edges) -> io::Result<EdgeType> {
        let Layout::Compressed { offsets, neighbors, ids } = &edges.layout else {
            return Err(io::Error::other("only compressed edges can be saved"));
        };
        Ok(EdgeType {
            name: edges.name.to_string(),
            source: edges.ends[0],
            target: edges.ends[1],
            indptr: self.tensor(offsets)?,
            indices: self.tensor(neighbors)?,
            ids: ids.as_ref().map(|ids| self.tensor(ids)).transpose()?,
            columns: self.columns(&edges.columns)?,
            sorted: edges.sorted,
            indexes: edges.indexes.iter().map(|index| self.index(index)).collect::<io::Result<_>>()?,
        })
    }

    fn index(&mut self, graphs::Index { outgoing, time, arrays, sums }: &graphs::Index) -> io::Result<Index> {
        Ok(Index {
            outgoing: *outgoing,
            time: time.as_ref().map(|(column, _)| column.to_string()),
            float_time: matches!(time, Some((_, true))),
            arrays: self.columns(arrays)?,
            sums: self.columns(sums)?,
        })
    }

    fn columns(&mut self, columns: &Columns) -> io::Result<Vec<Column>> {
        columns
            .iter()
            .map(|(name, tensor)| Ok(Column { name: name.to_string(), array: self.tensor(tensor)? }))
            .collect()
    }

    fn tensor(&mut self, tensor: &Tensor) -> io::Result<Array> {
        let Some(strings) = tensor.strings() else {
            return self.array(tensor.dtype(), tensor.shape(), tensor.bytes().len(), |out| out.write(tensor.bytes()));
        };
        let size = strings.iter().map(|string| size_of::<u64>() + string.len()).sum();
        self.array(DType::String, tensor.shape(), size, |out| {
            let mut end = 0;
            for string in strings {
                end += string.len() as u64;
                out.write(&end.to_le_bytes())?;
            }
            strings.iter().try_for_each(|string| out.write(string))
        })
    }

    /// Adds an array of `size` bytes, which `fill` writes, followed by the checksums of its blocks.
    fn array(
        &mut self,
        dtype: DType,
        shape: &[usize],
        size: usize,
        fill: impl FnOnce(&mut ArrayWriter) -> io::Result<()>,
    ) -> io::Result<Array> {
        let offset = self.size.next_multiple_of(if size > BLOCK { BLOCK } else { ALIGNMENT });
        let checksums = (offset + size).next_multiple_of(ALIGNMENT);
        self.size = checksums + size_of::<u32>() * size.div_ceil(BLOCK);
        let crc32 = match &mut self.output {
            None => u32::MAX,
            Some(Output { file, writes, start, on_position }) => {
                let bytes = *start + offset..*start + offset + size;
                let mut out = ArrayWriter::new(file, writes, bytes, *start + checksums, on_position);
                fill(&mut out)?;
                out.finish()?
            }
        };
        let dtype = dtype.name().into();
        Ok(Array { dtype, shape: shape.into(), offset, size, crc32, block_crc32_offset: Some(checksums) })
    }
}
