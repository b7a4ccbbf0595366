//! Opens a file.

use bytes::Bytes;
use tensorcell_ir::{DType, Tensor, element_count, memory};

use super::header::{ALIGNMENT, Array, BLOCK, Column, EdgeType, Header, Index, MAGIC, NodeType, PREFIX, VERSION};
use crate::Problem;
use crate::graphs::{self, Columns, Edges, GraphFile, Layout, Nodes, ids};

fn damaged(how: impl std::fmt::Display) -> Problem {
    Problem::invalid(format!("the graph file is damaged: {how}"))
}

/// With `defer`, arrays that have block checksums are left unread, except those of strings.
pub fn decode(file: &Bytes, defer: bool) -> Result<GraphFile, Problem> {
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
    let mut reader = Reader { remaining: data.len(), data, defer, mapped_arrays: Vec::new() };
    let mut nodes = Vec::new();
    let mut edges = Vec::new();
    for EdgeType { name, source, target, indptr, indices, ids, columns, sorted, indexes } in header.edge_types {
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
            indexes: indexes.into_iter().map(|index| reader.index(index)).collect::<Result<_, _>>()?,
        });
    }
    for NodeType { name, count, labels, columns } in header.node_types {
        ids::check_node_count(count, file.len())?;
        let labels = labels.map(|labels| reader.labels(labels)).transpose()?;
        nodes.push(Nodes { name: name.into(), count, labels, columns: reader.columns(columns)? });
    }
    let kinds = header.kinds.into_iter().map(|(column, kind)| (column.into(), kind.into())).collect();
    Ok(GraphFile { nodes, edges, kinds, mapped_arrays: reader.mapped_arrays, ..GraphFile::default() })
}

struct Reader {
    data: Bytes,
    /// The size of `data` minus that of the arrays read so far. Without this limit, overlapping arrays could make
    /// checksumming arbitrarily slow.
    remaining: usize,
    defer: bool,
    mapped_arrays: Vec<(Bytes, Option<Bytes>)>,
}

impl Reader {
    fn index(&mut self, Index { outgoing, time, float_time, arrays, sums }: Index) -> Result<graphs::Index, Problem> {
        let time = time.map(|column| (column.into(), float_time));
        Ok(graphs::Index { outgoing, time, arrays: self.columns(arrays)?, sums: self.columns(sums)? })
    }

    /// Labels that have been read are copied, because callers may keep them after the file has been overwritten.
    fn labels(&mut self, labels: Array) -> Result<Tensor, Problem> {
        let is_deferred = self.defers(&labels);
        self.tensor(labels).map(|labels| if is_deferred { labels } else { labels.copied() })
    }

    fn defers(&self, array: &Array) -> bool {
        self.defer && array.block_crc32_offset.is_some() && array.dtype != DType::String.name()
    }

    fn slice(&mut self, offset: usize, size: usize) -> Result<Bytes, Problem> {
        let bytes = self.data.get(offset..).and_then(|rest| rest.get(..size)).filter(|_| size <= self.remaining);
        let bytes = self.data.slice_ref(bytes.ok_or_else(|| damaged("it is cut short"))?);
        self.remaining -= size;
        Ok(bytes)
    }

    fn columns(&mut self, columns: Vec<Column>) -> Result<Columns, Problem> {
        columns.into_iter().map(|Column { name, array }| Ok((name.into(), self.tensor(array)?))).collect()
    }

    fn tensor(&mut self, array: Array) -> Result<Tensor, Problem> {
        let is_deferred = self.defers(&array);
        let Array { dtype, shape, offset, size, crc32, block_crc32_offset } = array;
        let bytes = self.slice(offset, size)?;
        let table_size = size.div_ceil(BLOCK) * size_of::<u32>();
        let checksums = block_crc32_offset.map(|offset| self.slice(offset, table_size)).transpose()?;
        // A matrix without block checksums is not verified: it may be larger than memory, and any bytes in it are safe.
        if !is_deferred && (shape.len() < 2 || checksums.is_some()) && crc32fast::hash(&bytes) != crc32 {
            return Err(damaged("an array's checksum does not match"));
        }
        if self.defer {
            self.mapped_arrays.push((bytes.clone(), checksums.filter(|_| is_deferred)));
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
