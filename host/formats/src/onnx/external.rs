//! Weights that live in files beside the model.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;

use super::proto::{Entry, encoded};
use crate::file::{self, ModelFolder};
use crate::{Origin, Problem};

/// Tensors may overlap in a data file, but each is copied when the model is run or saved. So their total size is
/// limited to this many bytes, plus [`MAX_OVERLAP`] times the size of the files.
const BASE_BYTES: usize = 256 << 20;
const MAX_OVERLAP: usize = 32;

/// Reads tensors from a model's external data files.
pub struct ExternalFiles<'a> {
    /// `None` for a model that came from memory.
    model: Option<&'a Path>,
    /// Resolved when the first file is opened.
    folder: Option<ModelFolder<'a>>,
    /// The contents of each `location` seen so far.
    locations: HashMap<String, Bytes>,
    /// The contents of each distinct file. Several locations may name the same one.
    files: HashMap<(file::Identity, Option<PathBuf>), Bytes>,
    /// How many more bytes tensors may take.
    remaining_bytes: usize,
    origin: Origin,
}

impl<'a> ExternalFiles<'a> {
    pub fn of(model: Option<&'a Path>) -> Self {
        Self {
            model,
            folder: None,
            locations: HashMap::default(),
            files: HashMap::default(),
            remaining_bytes: BASE_BYTES,
            origin: Origin::default(),
        }
    }

    /// The data files that were read.
    pub fn into_origin(self) -> Origin {
        self.origin
    }

    /// Reads `size` bytes from the location and offset that `entries` give.
    pub fn read(&mut self, entries: &[Bytes], size: usize) -> Result<Bytes, Problem> {
        let mut location = String::new();
        let mut offset = 0;
        let mut length = size;
        for entry in entries {
            let Entry { key, value } = Entry::decode(entry.clone())?;
            let value = String::from_utf8_lossy(&value);
            let number =
                || value.trim().parse().map_err(|_| Problem::invalid(format!("{value:?} is not a byte count")));
            match &key[..] {
                b"location" => location = value.into(),
                b"offset" => offset = number()?,
                b"length" => length = number()?,
                _ => {}
            }
        }
        // Some exporters write a length of zero for "all of it".
        if length != size && length != 0 {
            return Err(Problem::invalid(format!("its external data has length {length}, but its shape takes {size}")));
        }
        let in_file = |problem: Problem| problem.within(format_args!("external data {location:?}"));
        let bytes = match self.locations.get(&location) {
            Some(bytes) => bytes.clone(),
            None => self.open(&location).map_err(in_file)?,
        };
        let Some(end) = offset.checked_add(size).filter(|&end: &usize| end <= bytes.len()) else {
            let len = bytes.len();
            return Err(in_file(Problem::invalid(format!(
                "cut short: no {size} bytes at offset {offset} among its {len}"
            ))));
        };
        let shared = || Problem::invalid(format!("tensors take the same bytes more than {MAX_OVERLAP} times over"));
        self.remaining_bytes = self.remaining_bytes.checked_sub(size).ok_or_else(|| in_file(shared()))?;
        Ok(bytes.slice(offset..end))
    }

    fn open(&mut self, location: &str) -> Result<Bytes, Problem> {
        let model = self.model.ok_or_else(|| Problem::invalid("a model with external data must be loaded by path"))?;
        let folder = match &mut self.folder {
            Some(folder) => folder,
            none => none.insert(ModelFolder::of(model)?),
        };
        let path = folder.resolve(location.as_ref())?;
        let metadata = path.metadata()?;
        if !metadata.is_file() {
            return Err(Problem::invalid("it is not a regular file"));
        }
        // Only on Unix is a file's identity unique, so elsewhere the path is part of the key.
        let key = (file::identity(&metadata), (!cfg!(unix)).then(|| path.clone()));
        if !self.files.contains_key(&key) {
            let (bytes, map) = file::map(&path)?;
            self.remaining_bytes = self.remaining_bytes.saturating_add(bytes.len().saturating_mul(MAX_OVERLAP));
            self.origin.mapped.extend(map);
            self.files.insert(key.clone(), bytes);
        }
        self.origin.data_files.insert(path);
        self.locations.insert(location.into(), self.files[&key].clone());
        Ok(self.files[&key].clone())
    }
}

/// The contents of a data file that is yet to be written.
pub struct DataFile {
    location: String,
    /// Each with its offset.
    tensors: Vec<(usize, Bytes)>,
}

impl DataFile {
    /// Smaller tensors stay in the model, where shape inference can read them.
    const MIN_TENSOR_BYTES: usize = 1024;

    pub fn named(location: String) -> Self {
        Self { location, tensors: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.tensors.is_empty()
    }

    /// Appends a tensor's bytes and returns its `external_data` entries, or returns `None` if the tensor is too small.
    pub fn store(&mut self, bytes: &Bytes) -> Option<Vec<Bytes>> {
        if bytes.len() < Self::MIN_TENSOR_BYTES {
            return None;
        }
        // Large weights start on a page, so that any runtime can map them.
        let alignment = if bytes.len() < 1 << 16 { 64 } else { 4096 };
        let offset = self.tensors.last().map_or(0, |(at, last)| at + last.len()).next_multiple_of(alignment);
        self.tensors.push((offset, bytes.clone()));
        let entries =
            [("location", self.location.clone()), ("offset", offset.to_string()), ("length", bytes.len().to_string())];
        Some(entries.map(|(key, value)| encoded(&Entry { key: key.into(), value: value.into() })).into())
    }

    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let mut written = 0;
        for (offset, bytes) in &self.tensors {
            out.write_all(&[0; 4096][..offset - written])?;
            out.write_all(bytes)?;
            written = offset + bytes.len();
        }
        Ok(())
    }
}
