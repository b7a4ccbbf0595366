//! Opens a file.

use bytes::Bytes;
use tensorcell_ir::{DType, Tensor, element_count, memory};

use super::header::{ALIGNMENT, Array, Column, EdgeType, Header, MAGIC, NodeType, PREFIX, VERSION};
use crate::Problem;
use crate::graphs::{Columns, Edges, GraphFile, Layout, Nodes, ids};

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
    for EdgeType { name, source, target, indptr, indices, ids, columns, sorted, .. } in header.edge_types {
        let offsets = reader.tensor(indptr)?;
        let neighbors = reader.tensor(indices)?;
        let layout = Layout::Compressed { offsets, neighbors, ids: ids.map(|ids| reader.tensor(ids)).transpose()? };
        if source.max(target) >= header.node_types.len() {
            return Err(damaged(format_args!("edge type {name:?} joins a node type that it lacks")));
        }
        edges.push(Edges {
            name: name.into(),
            ends: [source, target],
            layout,
            columns: reader.columns(columns)?,
            sorted,
            indexes: Vec::new(),
        });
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

    fn tensor(&mut self, Array { dtype, shape, offset, size, crc32, .. }: Array) -> Result<Tensor, Problem> {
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
