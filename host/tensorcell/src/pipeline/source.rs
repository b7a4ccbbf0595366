//! The text of a pipeline file, and access to its TOML values with errors that name their line.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::PipelineError;
use crate::{Error, ErrorKind, FileError, FileProblem, Result};

const MAX_BYTES: u64 = 1 << 20;
/// Of plugins, passes or names in one list.
const MAX_ITEMS: usize = 1000;

pub(super) type Item<'a> = Spanned<DeValue<'a>>;

pub(super) struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> Result<Self> {
        let failed = |problem| Error::File(FileError { path: Some(path.into()), problem });
        let mut bytes = Vec::new();
        let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        read.map_err(|error| failed(FileProblem::Io(error)))?;
        let text = decoded(&bytes).filter(|text| bytes.len() as u64 <= MAX_BYTES && !text.contains('\0'));
        let not_text = || FileProblem::Invalid("it is no pipeline file, which is TOML text of at most 1 MiB".into());
        Ok(Self { path: path.into(), text: text.ok_or_else(|| failed(not_text()))? })
    }

    pub fn line<T>(&self, item: &Spanned<T>) -> usize {
        self.line_at(item.span().start)
    }

    fn line_at(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }

    pub fn error<T>(&self, item: &Spanned<T>, problem: impl ToString) -> Error {
        self.error_at(item.span().start, problem)
    }

    fn error_at(&self, offset: usize, problem: impl ToString) -> Error {
        let line = self.line_at(offset);
        let problem = problem.to_string();
        Error::Pipeline(Box::new(PipelineError { path: self.path.clone(), line, problem, kind: ErrorKind::File }))
    }

    pub fn document(&self) -> Result<DeTable<'_>> {
        DeTable::parse(&self.text).map(Spanned::into_inner).map_err(|error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = self.text.lines().nth(self.line_at(offset) - 1).unwrap_or_default();
            let remedy = if line.contains('\\') {
                "; write a path with forward slashes"
            } else if matches!(line.trim(), "[pass]" | "[plugin]") {
                "; each of several has double brackets, as in [[pass]]"
            } else {
                ""
            };
            self.error_at(offset, format!("it is not valid TOML: {}{remedy}", error.message()))
        })
    }

    pub fn mistyped(&self, item: &Item<'_>, what: &str, expected: &str) -> Error {
        let found = match item.get_ref() {
            DeValue::String(_) => "a string",
            DeValue::Integer(_) | DeValue::Float(_) => "a number",
            DeValue::Boolean(_) => "a boolean",
            DeValue::Datetime(_) => "a date",
            DeValue::Array(_) => "a list",
            DeValue::Table(_) => "a table",
        };
        self.error(item, format!("{what} must be {expected}, not {found}"))
    }

    pub fn string<'a>(&self, item: &'a Item<'_>, what: &str) -> Result<&'a str> {
        item.get_ref().as_str().ok_or_else(|| self.mistyped(item, what, "a string in quotes"))
    }

    /// The items of a list. Anything else stands for a list of one.
    pub fn items<'a, 'b>(&self, item: &'a Item<'b>) -> Result<&'a [Item<'b>]> {
        match item.get_ref() {
            DeValue::Array(items) if items.len() > MAX_ITEMS => {
                Err(self.error(item, format!("a list has at most {MAX_ITEMS} items")))
            }
            DeValue::Array(items) => Ok(&items[..]),
            _ => Ok(std::slice::from_ref(item)),
        }
    }

    /// A string, a number or a boolean, as the text that a flag would have.
    pub fn scalar(&self, item: &Item<'_>, what: &str, expected: &str) -> Result<String> {
        match item.get_ref() {
            DeValue::String(text) => Ok(text.to_string()),
            DeValue::Integer(int) => match i64::from_str_radix(int.as_str(), int.radix()) {
                Ok(int) => Ok(int.to_string()),
                Err(_) => Err(self.error(item, format!("{what} does not fit in 64 bits"))),
            },
            DeValue::Float(float) => Ok(float.as_str().into()),
            DeValue::Boolean(flag) => Ok(flag.to_string()),
            _ => Err(self.mistyped(item, what, expected)),
        }
    }
}

/// A table's keys and values, in the order of the file.
pub(super) fn entries<'a, 'b>(table: &'a DeTable<'b>) -> Vec<(Spanned<&'a str>, &'a Item<'b>)> {
    let mut entries =
        Vec::from_iter(table.iter().map(|(key, item)| (Spanned::new(key.span(), &**key.get_ref()), item)));
    entries.sort_by_key(|(key, _)| key.span().start);
    entries
}

/// UTF-8, with or without a byte order mark, or UTF-16 with one, as Windows PowerShell writes it.
fn decoded(bytes: &[u8]) -> Option<String> {
    let utf_16 = |bytes: &[u8], unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks();
        String::from_utf16(&Vec::from_iter(pairs.iter().copied().map(unit))).ok().filter(|_| rest.is_empty())
    };
    match bytes {
        [0xff, 0xfe, rest @ ..] => utf_16(rest, u16::from_le_bytes),
        [0xfe, 0xff, rest @ ..] => utf_16(rest, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, rest @ ..] | rest => str::from_utf8(rest).ok().map(str::to_owned),
    }
}
