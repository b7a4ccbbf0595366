//! Weights that live in files beside the model.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;

use super::proto::{Entry, encoded};
use crate::file::{self, ModelFolder};
use crate::{Origin, Problem};

/// Tensors may share their data, but each is copied when it is run or saved. Together they may take this many bytes,
/// plus [`MOST_SHARING`] times the size of the files.
const ALLOWANCE: usize = 256 << 20;
const MOST_SHARING: usize = 32;

/// The files that a model may take data from.
pub struct Folder<'a> {
    /// `None` for a model that came from memory.
    model: Option<&'a Path>,
    /// Looked up for the first location.
    folder: Option<ModelFolder<'a>>,
    /// The contents of each location met so far, and of each file, which may have many names.
    locations: HashMap<String, Bytes>,
    files: HashMap<(file::Identity, Option<PathBuf>), Bytes>,
    /// How many more bytes tensors may take.
    room: usize,
    origin: Origin,
}

impl<'a> Folder<'a> {
    pub fn of(model: Option<&'a Path>) -> Self {
        let (locations, files, origin) = Default::default();
        Self { model, folder: None, locations, files, room: ALLOWANCE, origin }
    }

    /// The data files that were read.
    pub fn into_origin(self) -> Origin {
        self.origin
    }

    /// The `size` bytes at the place that `entries` describe.
    pub fn read(&mut self, entries: &[Bytes], size: usize) -> Result<Bytes, Problem> {
        let (mut location, mut offset, mut length) = (String::new(), 0, size);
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
        let shared = || Problem::invalid(format!("tensors take the same bytes more than {MOST_SHARING} times over"));
        self.room = self.room.checked_sub(size).ok_or_else(|| in_file(shared()))?;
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
        // Elsewhere two files may look the same.
        let key = (file::identity(&metadata), (!cfg!(unix)).then(|| path.clone()));
        if !self.files.contains_key(&key) {
            let (bytes, map) = file::map(&path)?;
            self.room = self.room.saturating_add(bytes.len().saturating_mul(MOST_SHARING));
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
    pieces: Vec<(usize, Bytes)>,
}

impl DataFile {
    /// Smaller tensors stay in the model, where shape inference can read them.
    const FROM: usize = 1024;

    pub fn named(location: String) -> Self {
        Self { location, pieces: Vec::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Takes a tensor's bytes if they are many, and describes their place.
    pub fn store(&mut self, bytes: &Bytes) -> Option<Vec<Bytes>> {
        if bytes.len() < Self::FROM {
            return None;
        }
        // Large weights start on a page, so that any runtime can map them.
        let alignment = if bytes.len() < 1 << 16 { 64 } else { 4096 };
        let offset = self.pieces.last().map_or(0, |(at, last)| at + last.len()).next_multiple_of(alignment);
        self.pieces.push((offset, bytes.clone()));
        let place =
            [("location", self.location.clone()), ("offset", offset.to_string()), ("length", bytes.len().to_string())];
        Some(place.map(|(key, value)| encoded(&Entry { key: key.into(), value: value.into() })).into())
    }

    pub fn write_to(&self, out: &mut impl Write) -> io::Result<()> {
        let mut written = 0;
        for (offset, bytes) in &self.pieces {
            out.write_all(&[0; 4096][..offset - written])?;
            out.write_all(bytes)?;
            written = offset + bytes.len();
        }
        Ok(())
    }
}
