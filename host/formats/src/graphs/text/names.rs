//! Common column names in edge lists and seed files. Each list starts with its least ambiguous names.

pub const SOURCE: &[&str] = &[
    "source", "src", "from", "sources", "sender", "origin", "citing", "start", "head", "subject", "row", "u", "i", "1",
];
pub const TARGET: &[&str] = &[
    "target",
    "dst",
    "destination",
    "dest",
    "tgt",
    "to",
    "targets",
    "receiver",
    "recipient",
    "cited",
    "end",
    "tail",
    "object",
    "col",
    "v",
    "j",
    "2",
];
/// The source, the relation and the target of a knowledge graph. A letter counts only beside the other two.
pub const TRIPLES: [[&str; 3]; 2] = [["h", "r", "t"], ["s", "p", "o"]];

/// Either end of an edge, or a seed.
pub const NODE: &[&str] = &[
    "seed", "seeds", "node", "nodes", "vertex", "id", "ids", "nid", "user", "item", "product", "movie", "author",
    "paper", "follower", "followee", "parent", "child", "name",
];
pub const TIME: &[&str] = &["seedtime", "time", "timestamp", "times", "ts", "t", "datetime", "date"];
/// Columns of edge data, which are never endpoints.
pub const EDGE_ATTRIBUTES: &[&str] = &[
    "weight",
    "w",
    "time",
    "timestamp",
    "ts",
    "date",
    "rating",
    "type",
    "edgetype",
    "relation",
    "relationtype",
    "relationship",
    "rel",
    "predicate",
    "interaction",
    "label",
];
/// Columns that number the rows, provided that there are two other columns.
pub const ROW_INDEXES: &[&str] = &["id", "index", "edge", "eid", "unnamed0", "rownames"];

/// The common prefix of two names that differ only in a final `a`/`b` or `1`/`2`, such as `gene_a` and `gene_b`.
pub fn shared_stem<'a>(first: &'a [u8], second: &[u8]) -> Option<&'a [u8]> {
    let (a, stem) = first.split_last()?;
    let (b, other) = second.split_last()?;
    let paired = matches!([*a, *b], [b'1', b'2'] | [b'a', b'b'] | [b'A', b'B']);
    (paired && stem == other && stem.len() > 2).then_some(stem)
}

/// The position of the column that matches the earliest of `names`, ignoring case, punctuation, and affixes such as
/// `node` and `id`.
pub fn find<'a>(columns: impl IntoIterator<Item = &'a [u8]>, names: &[&str]) -> Option<usize> {
    let stems = Vec::from_iter(columns.into_iter().map(stem));
    names.iter().find_map(|name| stems.iter().position(|stem| stem == name))
}

fn stem(column: &[u8]) -> String {
    // Neo4j writes `:START_ID(Person)`.
    let column = column.split(|&byte| byte == b'(' && column.contains(&b':')).next().unwrap_or(column);
    let letters = column.iter().filter(|byte| byte.is_ascii_alphanumeric() || !byte.is_ascii());
    let normalized: String = letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect();
    if normalized.bytes().all(|byte| byte.is_ascii_digit()) {
        // `node1` is a column name, but `1` is an id.
        return String::new();
    }
    let mut stem = normalized.as_str();
    for word in ["ids", "id", "idx", "index", "nodes", "node", "vertex"] {
        stem = stem.strip_suffix(word).or(stem.strip_prefix(word)).filter(|rest| !rest.is_empty()).unwrap_or(stem);
    }
    stem.into()
}
