//! Writes a file.

use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use tensorcell_ir::{Tensor, memory};

use super::header::{ALIGNMENT, Array, Column, EdgeType, Header, Index, MAGIC, NodeType, VERSION};
use crate::Problem;
use crate::file::Staged;
use crate::graphs::{self, Columns, Edges, GraphFile, Layout, Nodes};

/// Encodes strings as the `u64` end offset of each, followed by their concatenated bytes.
fn join_strings(strings: &[Bytes]) -> Bytes {
    let mut joined = memory::with_capacity(strings.iter().map(|string| size_of::<u64>() + string.len()).sum());
    let mut end = 0;
    for string in strings {
        end += string.len() as u64;
        joined.extend_from_slice(&end.to_le_bytes());
    }
    for string in strings {
        joined.extend_from_slice(string);
    }
    joined.into()
}

/// Collects the arrays to be written, and assigns their offsets.
#[derive(Default)]
struct Writer {
    arrays: Vec<Bytes>,
    /// The total size of `arrays`, including padding.
    size: usize,
}

impl Writer {
    fn array(&mut self, tensor: &Tensor) -> Array {
        let bytes = tensor.strings().map_or_else(|| tensor.bytes().clone(), join_strings);
        let offset = self.size;
        let size = bytes.len();
        let crc32 = crc32fast::hash(&bytes);
        self.arrays.push(bytes);
        self.size += size.next_multiple_of(ALIGNMENT);
        Array {
            dtype: tensor.dtype().name().into(),
            shape: tensor.shape().into(),
            offset,
            size,
            crc32,
            block_crc32_offset: None,
        }
    }

    fn index(&mut self, graphs::Index { outgoing, time, arrays, sums }: &graphs::Index) -> Index {
        Index {
            outgoing: *outgoing,
            time: time.as_ref().map(|(column, _)| column.to_string()),
            float_time: matches!(time, Some((_, true))),
            arrays: self.columns(arrays),
            sums: self.columns(sums),
        }
    }

    fn columns(&mut self, columns: &Columns) -> Vec<Column> {
        columns.iter().map(|(name, tensor)| Column { name: name.to_string(), array: self.array(tensor) }).collect()
    }
}

pub fn write(path: &Path, graph: &GraphFile) -> Result<(), Problem> {
    let mut writer = Writer::default();
    let mut header = Header { node_types: Vec::new(), edge_types: Vec::new() };
    for Nodes { name, count, columns, labels } in &graph.nodes {
        let labels = labels.as_ref().map(|labels| writer.array(labels));
        let columns = writer.columns(columns);
        header.node_types.push(NodeType { name: name.to_string(), count: *count, labels, columns });
    }
    for Edges { name, ends: [source, target], layout, columns, sorted, indexes } in &graph.edges {
        let Layout::Compressed { offsets, neighbors, ids } = layout else {
            return Err(Problem::invalid("only compressed edges can be saved"));
        };
        header.edge_types.push(EdgeType {
            name: name.to_string(),
            source: *source,
            target: *target,
            indptr: writer.array(offsets),
            indices: writer.array(neighbors),
            ids: ids.as_ref().map(|ids| writer.array(ids)),
            columns: writer.columns(columns),
            sorted: *sorted,
            indexes: indexes.iter().map(|index| writer.index(index)).collect(),
        });
    }
    let header = serde_json::to_vec(&header).map_err(std::io::Error::from)?;
    let checksum = crc32fast::hash(&header);
    let len = header.len() as u64;
    let head = [MAGIC, &VERSION.to_le_bytes(), &checksum.to_le_bytes(), &len.to_le_bytes(), &header].concat();
    let staged = Staged::write(path, |out| {
        [head.into()].iter().chain(&writer.arrays).try_for_each(|part: &Bytes| {
            out.write_all(part)?;
            out.write_all(&[0; ALIGNMENT][..part.len().next_multiple_of(ALIGNMENT) - part.len()])
        })
    })?;
    graph.backing.check()?;
    Ok(staged.commit()?)
}
