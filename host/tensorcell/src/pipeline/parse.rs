//! The keys of a pipeline file.

use std::path::{Component, Path, Prefix};

use tensorcell_passes::PassSpec;
use toml::Spanned;
use toml::de::DeValue;

use super::source::{Item, Source, entries};
use super::{PinnedPlugin, PipelineFile};
use crate::{Error, InputShape, Result};

const KEYS: &[&str] = &["description", "shape", "skip", "check", "plugin", "pass"];
const PLUGIN_KEYS: &[&str] = &["path", "sha256"];
const PASS_KEYS: &[&str] = &["name", "options"];
/// Settings that only the caller can make, under the names of the command and of Python.
const CALLER_KEYS: &[&str] =
    &["allow-read", "allow-write", "allow-unchecked", "grants", "limits", "fuel", "memory", "max-memory", "timeout"];

pub(super) fn parse(source: &Source) -> Result<PipelineFile> {
    let mut file = PipelineFile { path: source.path.clone(), ..PipelineFile::default() };
    let document = source.document()?;
    // Python's arguments have the plural.
    for (singular, plural) in [("plugin", "plugins"), ("pass", "passes"), ("shape", "shapes")] {
        if let (Some(_), Some(item)) = (document.get(singular), document.get(plural)) {
            return Err(
                source.error(item, format!("`{plural}` is another name for `{singular}`; use only one of them"))
            );
        }
    }
    for (key, item) in entries(&document) {
        match *key.get_ref() {
            "description" => file.description = source.string(item, "`description`")?.into(),
            "check" => {
                let flag = item.get_ref().as_bool();
                file.check = flag.ok_or_else(|| source.mistyped(item, "`check`", "true or false"))?;
            }
            "plugin" | "plugins" => {
                file.plugins = source.items(item)?.iter().map(|it| plugin(source, it)).collect::<Result<_>>()?;
            }
            "pass" | "passes" => {
                let with_line = |it| Ok((pass(source, it)?, source.line(it)));
                file.passes = source.items(item)?.iter().map(with_line).collect::<Result<_>>()?;
            }
            "skip" => {
                let with_line = |it| Ok((source.string(it, "a name in `skip`")?.to_owned(), source.line(it)));
                file.skipped = source.items(item)?.iter().map(with_line).collect::<Result<_>>()?;
            }
            "shape" | "shapes" => file.shapes = shapes(source, item)?,
            _ => return Err(unknown_key(source, &key, "a pipeline file", KEYS, "")),
        }
    }
    Ok(file)
}

fn unknown_key(source: &Source, key: &Spanned<&str>, owner: &str, known: &[&str], remedy: &str) -> Error {
    let name = *key.get_ref();
    let problem = if CALLER_KEYS.contains(&name.replace('_', "-").as_str()) {
        format!(
            "a pipeline file cannot set `{name}`: only whoever runs it can grant folders, change limits or allow \
             unchecked changes, with a flag or an argument"
        )
    } else if KEYS.contains(&name) {
        format!("`{name}` is no key of {owner}; move it above the first line in brackets")
    } else {
        format!("unknown key `{name}`; {owner} has the keys {}{remedy}", known.join(", "))
    };
    source.error(key, problem)
}

/// A table with `path` and `sha256`, or the text `PATH@sha256:HEX`.
fn plugin(source: &Source, item: &Item<'_>) -> Result<PinnedPlugin> {
    let mut written = None;
    let mut pin = None;
    match item.get_ref() {
        DeValue::String(text) => written = Some(&**text),
        DeValue::Table(table) => {
            for (key, value) in entries(table) {
                match *key.get_ref() {
                    "path" => written = Some(source.string(value, "a plugin's `path`")?),
                    "sha256" => pin = Some((source.string(value, "a plugin's `sha256`")?, value)),
                    _ => return Err(unknown_key(source, &key, "a plugin", PLUGIN_KEYS, "")),
                }
            }
        }
        _ => return Err(source.mistyped(item, "a plugin", "a table with `path` and `sha256`")),
    }
    let written = written.filter(|path| !path.is_empty());
    let mut path = written.ok_or_else(|| source.error(item, "a plugin needs a path, such as path = \"fuse.wasm\""))?;
    const MARK: &str = "@sha256:";
    if let Some(at) = path.to_ascii_lowercase().rfind(MARK) {
        if pin.replace((&path[at + MARK.len()..], item)).is_some() {
            return Err(source.error(item, "the plugin's path has a pin already; keep only one of the two"));
        }
        path = &path[..at];
    }
    if path.contains("://") || is_remote(Path::new(path)) {
        return Err(
            source.error(item, "a plugin must be a local file; download it, and put it beside the pipeline file")
        );
    }
    // An empty pin is one that has yet to be filled in.
    let sha256 = pin.filter(|(text, _)| !text.trim().is_empty()).map(|(text, at)| digest(source, text, at));
    let folder = source.path.parent().unwrap_or(Path::new(""));
    Ok(PinnedPlugin { path: folder.join(path), sha256: sha256.transpose()?, line: source.line(item) })
}

/// Windows logs in to whatever server such a path names.
fn is_remote(path: &Path) -> bool {
    let is_disk = |prefix: Prefix<'_>| matches!(prefix, Prefix::Disk(_) | Prefix::VerbatimDisk(_));
    matches!(path.components().next(), Some(Component::Prefix(prefix)) if !is_disk(prefix.kind()))
}

fn digest(source: &Source, text: &str, item: &Item<'_>) -> Result<String> {
    let text = text.trim().to_ascii_lowercase();
    let digits = text.strip_prefix("sha256:").unwrap_or(&text);
    if digits.len() != 64 || !digits.bytes().all(|digit| digit.is_ascii_hexdigit()) {
        return Err(source.error(item, "a pin has all 64 hexadecimal digits; remove this one to be shown the plugin's"));
    }
    Ok(digits.into())
}

/// A table with `name` and `options`, or the text `NAME[:KEY=VALUE,...]`.
fn pass(source: &Source, item: &Item<'_>) -> Result<PassSpec> {
    let table = match item.get_ref() {
        DeValue::String(text) => return text.parse().map_err(|error| source.error(item, error)),
        DeValue::Table(table) => table,
        _ => return Err(source.mistyped(item, "a pass", "a name, or a table with `name` and `options`")),
    };
    let remedy = ", and its options go in options = { KEY = VALUE }";
    if let Some((key, _)) = entries(table).iter().find(|(key, _)| !PASS_KEYS.contains(key.get_ref())) {
        return Err(unknown_key(source, key, "a pass", PASS_KEYS, remedy));
    }
    let name =
        table.get("name").ok_or_else(|| source.error(item, "a pass needs a name, such as name = \"standard\""))?;
    let mut spec: PassSpec =
        source.string(name, "a pass's `name`")?.parse().map_err(|error| source.error(name, error))?;
    let Some(options) = table.get("options") else { return Ok(spec) };
    let table = options.get_ref().as_table();
    for (key, value) in entries(table.ok_or_else(|| source.mistyped(options, "`options`", "a table, as { size = 3 }"))?)
    {
        let key = *key.get_ref();
        let text =
            |item| source.scalar(item, &format!("option `{key}`"), "a string, a number, a boolean or a list of names");
        spec = match value.get_ref() {
            DeValue::Array(names) => spec.with_list(key, names.iter().map(text).collect::<Result<Vec<_>>>()?),
            _ => spec.with(key, text(value)?),
        };
    }
    Ok(spec)
}

/// A table from inputs to shapes, each a string or a list, or else strings as `NAME=1x3`.
fn shapes(source: &Source, item: &Item<'_>) -> Result<Vec<InputShape>> {
    let shape = |item: &Item<'_>, text: &str| text.parse().map_err(|expected: &str| source.error(item, expected));
    let Some(table) = item.get_ref().as_table() else {
        return source.items(item)?.iter().map(|it| shape(it, source.string(it, "a shape")?)).collect();
    };
    let of_input = |(name, value): (Spanned<&str>, &Item<'_>)| {
        let name = name.get_ref();
        let expected = "a string or a list, such as \"1x3x224x224\" (an input's name with a dot goes in quotes)";
        let size = |it| source.scalar(it, &format!("the shape of `{name}`"), expected);
        let sizes = source.items(value)?.iter().map(size).collect::<Result<Vec<_>>>()?;
        // After a comma, a single name is not split at its `x`.
        let end = if value.get_ref().is_array() && !sizes.is_empty() { "," } else { "" };
        shape(value, &format!("{name}={}{end}", sizes.join(",")))
    };
    entries(table).into_iter().map(of_input).collect()
}
