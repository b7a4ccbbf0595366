//! A graph file of any format is either refused, or loads as a graph that can be queried and round-trips through
//! `.tcgraph`.

use std::fs;

use serde_json::Value;
use tensorcell::sampling::{Direction, Graph};
use tensorcell::{Cancel, load_graph, load_seeds, save_graph};

use crate::split_at_nul;

/// The input is a file as it is, or a `.tcgraph` file's header, a zero byte and its arrays.
pub fn graphs(data: &[u8]) -> bool {
    let folder = tempfile::tempdir().unwrap();
    let [path, copy] = ["graph", "copy.tcgraph"].map(|name| folder.path().join(name));
    fs::write(&path, with_valid_checksums(data).as_deref().unwrap_or(data)).unwrap();
    let Ok(graph) = load_graph(&path) else { return false };
    // The same bytes serve as a seed file.
    _ = load_seeds(&path, &graph, 0);
    if graph.node_count() < 1 << 16 {
        save_graph(&graph, &copy).unwrap();
        assert_eq!(degrees(&load_graph(&copy).unwrap()), degrees(&graph));
    }
    true
}

fn degrees(graph: &Graph) -> Vec<Vec<i64>> {
    let count = |edges: &tensorcell::sampling::Edges, direction| {
        let degrees = edges.degrees(direction, None, &Cancel::default()).unwrap().to_i64s().unwrap();
        assert_eq!(degrees.iter().sum::<i64>(), edges.len() as i64);
        degrees
    };
    graph.edge_types().iter().flat_map(|it| [Direction::In, Direction::Out].map(|way| count(&it.edges, way))).collect()
}

/// Builds a `.tcgraph` file with valid checksums, which the fuzzer would never find by chance.
fn with_valid_checksums(data: &[u8]) -> Option<Vec<u8>> {
    let (header, arrays) = split_at_nul(data);
    let mut header = serde_json::from_slice::<Value>(header).ok().filter(Value::is_object)?;
    fix_checksums(&mut header, arrays);
    let header = header.to_string().into_bytes();
    let checksum = crc32fast::hash(&header).to_le_bytes();
    let len = (header.len() as u64).to_le_bytes();
    let mut file = [&b"\x89TCGRAPH\x01\0\0\0"[..], &checksum, &len, &header].concat();
    file.resize(file.len().next_multiple_of(64), 0);
    Some([&file, arrays].concat())
}

fn fix_checksums(value: &mut Value, arrays: &[u8]) {
    let number = |key| Some(value.get(key)?.as_u64()? as usize);
    let bytes = number("offset").zip(number("size")).and_then(|(offset, size)| arrays.get(offset..)?.get(..size));
    match (bytes, value) {
        (Some(bytes), value) => value["crc32"] = crc32fast::hash(bytes).into(),
        (_, Value::Array(items)) => items.iter_mut().for_each(|item| fix_checksums(item, arrays)),
        (_, Value::Object(items)) => items.values_mut().for_each(|item| fix_checksums(item, arrays)),
        _ => {}
    }
}
