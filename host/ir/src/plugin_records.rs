//! What a model's metadata says about the plugins that its operators come from. There is one entry for each operator:
//!
//! ```text
//! metadata tensorcell.operator.com.acme.Gelu = "plugin=acme sha256=HEX fallbacks=Gelu,Gelu__2 version=1.2.0"
//! ```
//!
//! The version comes last, since it may hold spaces. Unknown fields are ignored, and so is a malformed entry.

use std::fmt::{self, Write};

use foldhash::HashMap;

use crate::{Header, Name, Op};

const KEY_PREFIX: &str = "tensorcell.operator.";
/// A plugin's name is never longer. A longer version is cut off in messages.
const MAX_CHARS: usize = 64;

/// The plugin that one of a model's operators came from when the model was saved.
///
/// Whoever wrote the file chose this text. It displays escaped, and is no reason to trust or load anything.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct PluginRecord {
    /// The operator.
    pub operator: Op,
    /// The name in the plugin's manifest, or that of a Python function.
    pub name: Name,
    /// The version in its manifest. It is empty for a Python function.
    pub version: Name,
    /// The plugin's digest in hexadecimal. A Python function has none.
    pub sha256: Option<Name>,
    /// The model's functions that stand in for the kernel where the plugin is absent.
    pub fallbacks: Vec<Op>,
}

impl PluginRecord {
    /// A record without fallbacks.
    pub fn new(operator: Op, name: &str, version: &str, sha256: Option<&str>) -> Self {
        Self { operator, name: name.into(), version: version.into(), sha256: sha256.map(Name::from), fallbacks: vec![] }
    }

    /// The name of an operator's fallback of this number, counted from 1: `Gelu`, `Gelu__2` and so on.
    pub fn fallback_name(operator: &Op, number: usize) -> Op {
        if number == 1 { operator.clone() } else { Op::new(&operator.domain, &format!("{}__{number}", operator.name)) }
    }

    /// Reads an entry of the metadata, if it is a record.
    pub fn parse(key: &str, value: &str) -> Option<Self> {
        let operator = Op::from(key.strip_prefix(KEY_PREFIX)?);
        let (fields, version) = value.split_once(" version=").unwrap_or((value, ""));
        let field = |name: &str| fields.split(' ').find_map(|field| field.strip_prefix(name)?.strip_prefix('='));
        let is_name = |name: &&str| (1..=MAX_CHARS).contains(&name.len());
        let sha256 = field("sha256");
        let is_digest = |hex: &str| hex.len() == 64 && hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        if operator.domain.is_empty() || !sha256.is_none_or(is_digest) {
            return None;
        }
        let mut record = Self::new(operator, field("plugin").filter(is_name)?, version, sha256);
        for name in field("fallbacks").into_iter().flat_map(|names| names.split(',')) {
            // A record must not pass off just any function as a fallback.
            let suffix = name.strip_prefix(record.operator.name.as_str())?;
            let number = if suffix.is_empty() { 1 } else { suffix.strip_prefix("__")?.parse().ok()? };
            record.fallbacks.push(Self::fallback_name(&record.operator, number));
        }
        Some(record)
    }

    fn entry(&self) -> (Name, Name) {
        let mut value = format!("plugin={}", self.name);
        if let Some(sha256) = &self.sha256 {
            _ = write!(value, " sha256={sha256}");
        }
        if !self.fallbacks.is_empty() {
            let names = Vec::from_iter(self.fallbacks.iter().map(|function| function.name.as_str()));
            _ = write!(value, " fallbacks={}", names.join(","));
        }
        if !self.version.is_empty() {
            _ = write!(value, " version={}", self.version);
        }
        (format!("{KEY_PREFIX}{}", self.operator).into(), value.into())
    }
}

/// Names the plugin, as in `plugin acme 1.2.0, sha256:HEX`.
impl fmt::Display for PluginRecord {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.name.escape_debug();
        let Some(sha256) = &self.sha256 else { return write!(f, "the Python function {name}") };
        let version = String::from_iter(self.version.chars().take(MAX_CHARS));
        write!(f, "plugin {name} {}, sha256:{sha256}", version.escape_debug())
    }
}

impl Header {
    /// The records among the metadata, in order.
    pub fn plugin_records(&self) -> impl Iterator<Item = PluginRecord> {
        self.metadata.iter().filter_map(|(key, value)| PluginRecord::parse(key, value))
    }

    /// Replaces all records. An operator keeps its place in the metadata, and an unchanged record its very text.
    pub fn set_plugin_records(&mut self, records: &[PluginRecord]) {
        let mut unwritten: HashMap<_, _> = records.iter().map(|record| (record.entry().0, record)).collect();
        self.metadata.retain_mut(|(key, value)| {
            let old = PluginRecord::parse(key, value);
            let Some(record) = unwritten.remove(key) else { return old.is_none() };
            if old.as_ref() != Some(record) {
                *value = record.entry().1;
            }
            true
        });
        let entries = records.iter().map(PluginRecord::entry);
        self.metadata.extend(entries.filter(|(key, _)| unwritten.remove(key).is_some()));
    }
}
