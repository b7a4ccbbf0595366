//! The `.tcgraph` file, whose layout `docs/graphs.md` gives: a prefix, a JSON header, and aligned arrays.
//!
//! Readers ignore unknown keys, so the version changes only for something that an old reader would misread.

use std::io::Write;
use std::path::Path;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tensorcell_ir::{DType, Tensor, element_count, memory};

use super::{Columns, Edges, GraphFile, Layout, Nodes, ids};
use crate::Problem;
use crate::file::Staged;

pub const MAGIC: &[u8] = b"\x89TCGRAPH";
const VERSION: u32 = 1;
/// The magic, the version, the header's checksum and its length.
const PREFIX: usize = 24;
const ALIGNMENT: usize = 64;

#[derive(Serialize, Deserialize)]
struct Header {
    node_types: Vec<NodeType>,
    edge_types: Vec<EdgeType>,
}

#[derive(Serialize, Deserialize)]
struct NodeType {
    name: String,
    count: usize,
    labels: Option<Array>,
    columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
struct EdgeType {
    name: String,
    source: usize,
    target: usize,
    indptr: Array,
    indices: Array,
    ids: Option<Array>,
    columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
struct Column {
    name: String,
    array: Array,
}

#[derive(Serialize, Deserialize)]
struct Array {
    dtype: String,
    shape: Vec<usize>,
    /// Relative to the start of the data, which is the first aligned offset after the header.
    offset: usize,
    size: usize,
    crc32: u32,
}

fn damaged(how: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("the graph file is damaged: {how}"))
}

pub fn decode(file: &Bytes) -> Result<GraphFile, Problem> {
    let prefix = file.get(..PREFIX).filter(|prefix| prefix.starts_with(MAGIC));
    let prefix = prefix.ok_or_else(|| Problem::invalid("it does not start as a .tcgraph file does"))?;
    let number = |bytes: &[u8]| bytes.iter().rfold(0, |number, &byte| number << 8 | u64::from(byte));
    let version = number(&prefix[8..12]);
    let checksum = number(&prefix[12..16]);
    let len = number(&prefix[16..]) as usize;
    if version != u64::from(VERSION) {
        return Err(Problem::invalid(format!(
            "it has format version {version}, and this Tensorcell reads version {VERSION}; upgrade Tensorcell"
        )));
    }
    let header = file[PREFIX..].get(..len).ok_or_else(|| damaged("it is cut short"))?;
    if checksum != u64::from(crc32fast::hash(header)) {
        return Err(damaged("the header's checksum does not match"));
    }
    let header: Header = serde_json::from_slice(header).map_err(damaged)?;
    let data = file.slice((PREFIX + len).next_multiple_of(ALIGNMENT).min(file.len())..);
    let mut reader = Reader { remaining: data.len(), data };
    let mut nodes = Vec::new();
    let mut edges = Vec::new();
    for EdgeType { name, source, target, indptr, indices, ids, columns } in header.edge_types {
        let offsets = reader.tensor(indptr)?;
        let neighbors = reader.tensor(indices)?;
        let layout = Layout::Compressed { offsets, neighbors, ids: ids.map(|ids| reader.tensor(ids)).transpose()? };
        if source.max(target) >= header.node_types.len() {
            return Err(damaged(format_args!("edge type {name:?} joins a node type that it lacks")));
        }
        edges.push(Edges { name: name.into(), ends: [source, target], layout, columns: reader.columns(columns)? });
    }
    for NodeType { name, count, labels, columns } in header.node_types {
        ids::check_node_count(count, file.len())?;
        // Copied, because callers may keep the labels after the file has been overwritten.
        let labels = labels.map(|labels| reader.tensor(labels)).transpose()?.as_ref().map(Tensor::copied);
        nodes.push(Nodes { name: name.into(), count, labels, columns: reader.columns(columns)? });
    }
    Ok(GraphFile { nodes, edges, ..GraphFile::default() })
}

struct Reader {
    data: Bytes,
    /// The size of `data` minus that of the arrays read so far. Without this limit, overlapping arrays could make
    /// checksumming arbitrarily slow.
    remaining: usize,
}

impl Reader {
    fn columns(&mut self, columns: Vec<Column>) -> Result<Columns, Problem> {
        columns.into_iter().map(|Column { name, array }| Ok((name.into(), self.tensor(array)?))).collect()
    }

    fn tensor(&mut self, Array { dtype, shape, offset, size, crc32 }: Array) -> Result<Tensor, Problem> {
        let bytes = self.data.get(offset..).and_then(|rest| rest.get(..size)).filter(|_| size <= self.remaining);
        let bytes = self.data.slice_ref(bytes.ok_or_else(|| damaged("it is cut short"))?);
        self.remaining -= size;
        // Feature matrices are not checksummed: they may be larger than memory, and any bytes in them are safe to use.
        if shape.len() < 2 && crc32fast::hash(&bytes) != crc32 {
            return Err(damaged("an array's checksum does not match"));
        }
        match DType::from_name(&dtype) {
            None => Err(Problem::invalid(format!("it has elements of unknown type {dtype:?}; upgrade Tensorcell"))),
            Some(DType::String) => {
                let strings = element_count(&shape).and_then(|count| split_strings(&bytes, count));
                Tensor::from_strings(&shape, strings.ok_or_else(|| damaged("a string is out of range"))?)
                    .map_err(damaged)
            }
            Some(dtype) => Tensor::from_bytes(dtype, &shape, bytes).map_err(damaged),
        }
    }
}

fn split_strings(bytes: &Bytes, count: usize) -> Option<Vec<Bytes>> {
    let (ends, text) = bytes.split_at_checked(count.checked_mul(8)?)?;
    let mut strings = memory::with_capacity(count);
    let mut start = 0;
    for &end in ends.as_chunks().0 {
        memory::check();
        let end = u64::from_le_bytes(end) as usize;
        strings.push(bytes.slice_ref(text.get(start..end)?));
        start = end;
    }
    Some(strings)
}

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
        Array { dtype: tensor.dtype().name().into(), shape: tensor.shape().into(), offset, size, crc32 }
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
    for Edges { name, ends: [source, target], layout, columns } in &graph.edges {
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
