//! The notation of schemas.
//!
//! ```text
//! Pad 2 11 13;
//!     ..11 (data: T) -> (output: T);
//!     11.. (data: T, pads: i64, constant_value?: T) -> (output: T);
//!     <mode = 'constant' | 'reflect' | 'edge'>;
//!     ..11 <pads: ints, value = 0.0>;
//!     T: floats; 11.. T: signed unsigned; 13.. T: bf16 bool
//! ```
//!
//! The operator's name comes first, with each version of its domain that added or revised it. Clauses follow, between
//! semicolons. One that starts with a range, written as in Rust, holds only for those versions.
//!
//! | Clause | Says |
//! |---|---|
//! | `(a, b?, rest...) -> (y)` | The inputs and outputs. `?` marks an optional one, `...` one or more, `?...` any number. |
//! | `(a: T, b: i64) -> (y: T)` | Their element types, or a type variable. Without either, only the type rule judges them. |
//! | `T U: f32 signed` | Types that the variables may stand for, by name or by one of the [`GROUPS`]. These clauses add up. |
//! | `<to: int, axes?: ints>` | A required attribute, and an optional one without a default. These clauses add up too. |
//! | `<axis = 1, alpha = 1.0, axes = [0, 2], mode = 'edge'>` | Attributes with defaults, which tell their kinds. |
//! | `<mode = 'a' \| 'b', side: 'l' \| 'r'>` | Strings with a fixed set of values. After `=`, the first is the default. |
//! | `deprecated` | ONNX has withdrawn the operator. |
//!
//! Schemas are part of the source, and a test parses them all. So a mistake in one panics.

use bytes::Bytes;
use tensorcell_ir::{AttributeValue, DType};

use super::{AttributeKind, AttributeSchema, DTypes, Parameter, Revision};

/// Names for element types that often come together.
const GROUPS: &[(&str, &str)] = &[
    ("floats", "f16 f32 f64"),
    ("signed", "i8 i16 i32 i64"),
    ("unsigned", "u8 u16 u32 u64"),
    ("numbers", "floats signed unsigned"),
    ("basic", "numbers bool string c64 c128"),
    ("float8", "f8e4m3fn f8e4m3fnuz f8e5m2 f8e5m2fnuz"),
    ("float6", "f6e2m3 f6e3m2"),
];

pub(super) fn name(text: &str) -> &str {
    text.split_once(' ').expect("versions follow the name").0
}

pub(super) fn versions(text: &str) -> impl Iterator<Item = i64> {
    let head = text.split_once(';').expect("clauses follow the versions").0;
    head.split_ascii_whitespace().skip(1).map(|version| version.parse().expect("a version is a number"))
}

pub(super) fn most_inputs(text: &str) -> usize {
    let lists = text.split(';').filter_map(|clause| Some(clause.split_once('(')?.1.split_once(')')?.0));
    lists.map(|list| if list.contains("...") { usize::MAX } else { items(list).count() }).max().unwrap_or(0)
}

/// Gathers the clauses that hold at a version.
pub(super) fn revision(text: &'static str, since: i64) -> Revision {
    let mut revision = Revision { since, ..Revision::default() };
    let mut constraints = Vec::new();
    for clause in text.split(';').skip(1).filter_map(|clause| holding_at(since, clause.trim())) {
        if let Some((inputs, outputs)) = clause.split_once("->") {
            revision.inputs = parameters(inputs);
            revision.outputs = parameters(outputs);
        } else if let Some(list) = enclosed(clause, '<', '>') {
            revision.attributes.extend(items(list).map(attribute));
        } else if let Some((variables, types)) = clause.split_once(':') {
            let types = dtypes(types).expect("a type variable stands for element types");
            constraints.extend(variables.split_ascii_whitespace().map(|variable| (variable, types)));
        } else {
            assert_eq!(clause, "deprecated");
            revision.deprecated = true;
        }
    }
    for (variable, types) in constraints {
        let parameters = revision.inputs.iter_mut().chain(&mut revision.outputs);
        for parameter in parameters.filter(|parameter| parameter.type_variable == Some(variable)) {
            parameter.dtypes.get_or_insert_default().0 |= types.0;
        }
    }
    revision
}

/// The clause without its range, unless that leaves out the version.
fn holding_at(version: i64, clause: &str) -> Option<&str> {
    let rest = clause.trim_start_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    let Some((start, end)) = clause[..clause.len() - rest.len()].split_once("..") else { return Some(clause) };
    (start.parse().unwrap_or(1)..end.parse().unwrap_or(i64::MAX)).contains(&version).then_some(rest.trim_start())
}

fn enclosed(text: &str, open: char, close: char) -> Option<&str> {
    text.trim().strip_prefix(open)?.strip_suffix(close)
}

/// Splits a list at the commas outside square brackets.
fn items(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    let separates = move |letter| {
        in_brackets = letter == '[' || (in_brackets && letter != ']');
        letter == ',' && !in_brackets
    };
    list.split(separates).map(str::trim).filter(|item| !item.is_empty())
}

fn parameters(list: &'static str) -> Vec<Parameter> {
    items(enclosed(list, '(', ')').expect("parameters stand in parentheses")).map(parameter).collect()
}

fn parameter(text: &'static str) -> Parameter {
    let (head, ty) = text.split_once(':').map_or((text, None), |(head, ty)| (head, Some(ty.trim())));
    let dtypes = ty.and_then(dtypes);
    Parameter {
        name: head.trim_end_matches(['?', '.']),
        optional: head.contains('?'),
        variadic: head.ends_with("..."),
        type_variable: ty.filter(|_| dtypes.is_none()),
        dtypes,
    }
}

/// `None` if a word names neither a type nor a group.
fn dtypes(words: &str) -> Option<DTypes> {
    words.split_ascii_whitespace().try_fold(DTypes::default(), |all, word| {
        let own = match GROUPS.iter().find(|(name, _)| *name == word) {
            Some((_, members)) => dtypes(members)?.0,
            None => 1 << DType::from_name(word)? as u8,
        };
        Some(DTypes(all.0 | own))
    })
}

fn attribute(text: &'static str) -> AttributeSchema {
    let (head, rest) = text.split_once([':', '=']).expect("an attribute has a kind or a default");
    let has_default = text[head.len()..].starts_with('=');
    let first = rest.split('|').next().unwrap_or(rest).trim();
    let example = literal(first);
    let kind = match &example {
        Some(value) => AttributeKind::of(value),
        None => AttributeKind::ALL.iter().copied().find(|kind| kind.name() == first),
    };
    AttributeSchema {
        name: head.trim_end_matches([' ', '?']),
        kind: kind.expect("an attribute's kind is known"),
        required: !has_default && !head.ends_with('?'),
        default: example.filter(|_| has_default),
        choices: if rest.contains('|') { rest.split('|').filter_map(quoted).collect() } else { Vec::new() },
    }
}

fn quoted(text: &str) -> Option<&str> {
    enclosed(text, '\'', '\'')
}

fn literal(text: &'static str) -> Option<AttributeValue> {
    let string = |text: &'static str| Some(Bytes::from_static(quoted(text)?.as_bytes()));
    let Some(list) = enclosed(text, '[', ']') else {
        let number = || text.parse().map(AttributeValue::Int).or(text.parse().map(AttributeValue::Float)).ok();
        return string(text).map(AttributeValue::String).or_else(number);
    };
    match items(list).map(string).collect() {
        Some(strings) => Some(AttributeValue::Strings(strings)),
        None => items(list).map(|item| item.parse().ok()).collect::<Option<_>>().map(AttributeValue::Ints),
    }
}
