//! Keeps the source and the target column the same through tables that are read one after the other.

use super::Hints;
use super::text::fields::{is_number, quote_field};
use super::text::sample::Row;
use crate::Problem;

/// The header of a text or Parquet file, and which of its columns are the endpoints.
#[derive(Clone)]
pub struct Titles {
    pub file: String,
    /// `None` without a header.
    pub fields: Option<Vec<Vec<u8>>>,
    pub width: usize,
    pub ends: [usize; 2],
    /// Whether the names or the caller tell the source from the target, and not only their order.
    pub are_ends_named: bool,
}

impl Titles {
    pub fn new(file: &str, fields: Option<Vec<Vec<u8>>>, width: usize, ends: [usize; 2], hints: &Hints) -> Self {
        let header = Row { line: 0, text: &[], fields: fields.iter().flatten().map(Into::into).collect() };
        let are_ends_named = hints.ends.is_some() || header.named_endpoints(hints) == Some(ends);
        Self { file: file.into(), fields, width, ends, are_ends_named }
    }

    fn end_names(&self) -> Option<[&[u8]; 2]> {
        self.fields.as_ref().map(|fields| self.ends.map(|end| &fields[end][..]))
    }

    /// The names by which to look for the endpoints in the next file, if it has a header.
    pub fn end_hints(&self) -> Option<[String; 2]> {
        let names = self.end_names().filter(|names| names.iter().all(|name| !name.is_empty() && !is_number(name)))?;
        Some(names.map(|name| String::from_utf8_lossy(name).into()))
    }

    /// Refuses a table whose source may be the `earlier` one's target, or another column of it.
    pub fn check_agrees(&self, earlier: &Self) -> Result<(), Problem> {
        let agrees = match (self.end_names(), earlier.end_names()) {
            _ if self.are_ends_named && earlier.are_ends_named => true,
            (Some(own), Some(other)) => own.iter().zip(other).all(|(own, other)| own.eq_ignore_ascii_case(other)),
            _ => self.ends == earlier.ends,
        };
        if agrees {
            return Ok(());
        }
        let [own, other] = [self, earlier].map(|titles| match titles.end_names() {
            Some(names) => names.map(quote_field).join(" to "),
            None => titles.ends.map(|end| format!("column {}", end + 1)).join(" to "),
        });
        let file = &earlier.file;
        Err(Problem::invalid(format!(
            "its edges run from {own}, but those of {file} from {other}; give all files the same header"
        )))
    }
}
