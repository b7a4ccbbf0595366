//! Weights that live in files beside the model.

use std::io::{self, Write};
use std::path::{Component, Path, PathBuf};

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;

use super::proto::{Entry, encoded};
use crate::Origin;
use crate::file::Stamp;
use crate::{Problem, file};

/// The files that a model may take data from.
pub struct Folder<'a> {
    /// `None` for a model that came from memory.
    model: Option<&'a Path>,
    /// The real path and contents of each location met so far.
    opened: HashMap<String, (PathBuf, Bytes)>,
    mapped: Vec<Stamp>,
}

impl<'a> Folder<'a> {
    pub fn of(model: Option<&'a Path>) -> Self {
        Self { model, opened: HashMap::default(), mapped: Vec::new() }
    }

    /// The data files that were read.
    pub fn into_origin(self) -> Origin {
        Origin {
            data_files: self.opened.into_values().map(|(path, _)| path).collect(),
            mapped: self.mapped,
            ..Origin::default()
        }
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
        if !self.opened.contains_key(&location) {
            let opened = self.open(&location).map_err(in_file)?;
            self.opened.insert(location.clone(), opened);
        }
        let (_, bytes) = &self.opened[&location];
        match offset.checked_add(size).filter(|&end: &usize| end <= bytes.len()) {
            Some(end) => Ok(bytes.slice(offset..end)),
            None => {
                let len = bytes.len();
                Err(in_file(Problem::invalid(format!("cut short: no {size} bytes at offset {offset} among its {len}"))))
            }
        }
    }

    fn open(&mut self, location: &str) -> Result<(PathBuf, Bytes), Problem> {
        let model = self.model.ok_or_else(|| Problem::invalid("a model with external data must be loaded by path"))?;
        let outside = || Problem::invalid("it lies outside the model's folder");
        if !Path::new(location).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let folder = file::folder_of(model).canonicalize()?;
        let path = folder.join(location).canonicalize()?;
        // In a Hugging Face cache the model and its data are both links, to files that lie side by side.
        if !path.starts_with(&folder) && path.parent() != model.canonicalize()?.parent() {
            return Err(outside());
        }
        if !path.is_file() {
            return Err(Problem::invalid("it is not a regular file"));
        }
        let (bytes, stamp) = file::read_stamped(&path)?;
        self.mapped.extend(stamp);
        Ok((path, bytes))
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
