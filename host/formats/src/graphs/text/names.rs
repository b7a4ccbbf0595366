//! Common column names in edge lists and seed files. Each list starts with its least ambiguous names.

pub const SOURCE: &[&str] = &[
    "source", "src", "from", "sources", "sender", "origin", "citing", "payer", "caller", "start", "head", "subject",
    "row", "u", "i", "1",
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
    "payee",
    "callee",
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

/// The source and the target by their first words, as in `from_account` and `toAccount`. There must be one of each, and
/// they must not follow two columns that could be the ends themselves, as in `employee,boss,from_office,to_office`.
pub fn prefixed_ends(columns: &[&[u8]]) -> Option<[usize; 2]> {
    let is_data = |name: &[u8]| [EDGE_ATTRIBUTES, TIME, &["port"]].iter().any(|names| find([name], names).is_some());
    let has_prefix = |column: &[u8], prefix: &str| {
        column.split_at_checked(prefix.len()).is_some_and(|(word, rest)| {
            let is_word = matches!(rest, [b'_', _, ..] | [b'A'..=b'Z', b'a'..=b'z', ..]);
            is_word && word.eq_ignore_ascii_case(prefix.as_bytes()) && !is_data(rest)
        })
    };
    let only = |prefixes: &[&str]| {
        let mut found = (0..columns.len()).filter(|&at| prefixes.iter().any(|prefix| has_prefix(columns[at], prefix)));
        found.next().filter(|_| found.next().is_none())
    };
    let source = only(&["source", "src", "from", "sender", "origin", "payer"])?;
    let target = only(&["target", "dst", "destination", "dest", "tgt", "to", "receiver", "recipient", "payee"])?;
    let may_hold_ids = |name: &[u8]| !name.is_empty() && !is_data(name) && find([name], ROW_INDEXES).is_none();
    let before = columns[..source.min(target)].iter().filter(|name| may_hold_ids(name));
    (before.count() < 2).then_some([source, target])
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
