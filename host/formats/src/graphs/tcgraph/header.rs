//! The prefix and the JSON header.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub const MAGIC: &[u8] = b"\x89TCGRAPH";
pub const VERSION: u32 = 1;
/// The magic, the version, the header's checksum and its length.
pub const PREFIX: usize = 24;
pub const ALIGNMENT: usize = 64;
/// The bytes of an array that share a checksum. It is a page, so that verifying a read touches no other page.
pub const BLOCK: usize = 4096;

#[derive(Serialize, Deserialize)]
pub struct Header {
    pub node_types: Vec<NodeType>,
    pub edge_types: Vec<EdgeType>,
    /// By column name, whether its nanoseconds are dates or durations.
    #[serde(default)]
    pub kinds: BTreeMap<String, String>,
}

#[derive(Serialize, Deserialize)]
pub struct NodeType {
    pub name: String,
    pub count: usize,
    pub labels: Option<Array>,
    pub columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
pub struct EdgeType {
    pub name: String,
    pub source: usize,
    pub target: usize,
    pub indptr: Array,
    pub indices: Array,
    pub ids: Option<Array>,
    pub columns: Vec<Column>,
    /// Whether every list in `indices` is in ascending order.
    pub sorted: Option<bool>,
    #[serde(default)]
    pub indexes: Vec<Index>,
}

#[derive(Serialize, Deserialize)]
pub struct Index {
    pub outgoing: bool,
    pub time: Option<String>,
    pub float_time: bool,
    pub arrays: Vec<Column>,
    pub sums: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub array: Array,
}

#[derive(Serialize, Deserialize)]
pub struct Array {
    pub dtype: String,
    pub shape: Vec<usize>,
    /// Relative to the start of the data, which is the first aligned offset after the header.
    pub offset: usize,
    pub size: usize,
    pub crc32: u32,
    /// The offset of the CRC-32 of each [`BLOCK`], as `u32`. The last block may be short.
    pub block_crc32_offset: Option<usize>,
}
