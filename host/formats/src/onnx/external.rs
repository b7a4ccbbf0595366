//! Weights that live in files beside the model.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use foldhash::HashMap;
use prost::Message;
use tensorcell_ir::{Tensor, memory};

use super::proto::{Entry, encoded};
use super::wire::write_tensor;
use crate::file::{self, ModelFolder};
use crate::{Origin, Problem};

/// Tensors may overlap in a data file, but each is copied when the model is run or saved. So their total size is
/// limited to this many bytes, plus [`MAX_OVERLAP`] times the size of the files.
const BASE_BYTES: usize = 256 << 20;
const MAX_OVERLAP: usize = 32;

/// The most bytes of small tensors that are copied out of a model's files.
const MAX_COPIED_BYTES: usize = 8 << 20;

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
    /// How many more bytes of small tensors may be copied.
    copies_left: usize,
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
            copies_left: if model.is_some() { MAX_COPIED_BYTES } else { 0 },
            origin: Origin::default(),
        }
    }

    /// The data files that were read.
    pub fn into_origin(self) -> Origin {
        self.origin
    }

    /// Copies a small tensor's bytes. Such tensors are read often and lie all over a file, and each read of a map makes
    /// the pages around it resident too.
    pub fn copy_if_small(&mut self, bytes: Bytes, is_external: bool) -> Bytes {
        const ALLOCATION_BYTES: usize = 64;
        let left = self.copies_left.checked_sub(bytes.len() + ALLOCATION_BYTES);
        let Some(left) = left.filter(|_| bytes.len() < Tensor::LARGE_BYTES) else { return bytes };
        self.copies_left = left;
        let copy = Bytes::copy_from_slice(&bytes);
        // In the model's own file, the reader goes on from here.
        if is_external {
            memory::evict(&bytes);
        } else {
            memory::evict_passed(&bytes);
        }
        copy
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
    tensors: Vec<(usize, Tensor)>,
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

    /// The size of the file.
    pub fn len(&self) -> usize {
        self.tensors.last().map_or(0, |(offset, last)| offset + last.byte_size())
    }

    /// Appends a tensor's bytes and returns its `external_data` entries, or returns `None` if the tensor is too small.
    pub fn store(&mut self, tensor: &Tensor) -> Option<Vec<Bytes>> {
        let len = tensor.byte_size();
        if len < Self::MIN_TENSOR_BYTES {
            return None;
        }
        // Large weights start on a page, so that any runtime can map them.
        let offset = self.len().next_multiple_of(if len < 1 << 16 { 64 } else { 4096 });
        self.tensors.push((offset, tensor.clone()));
        let entries =
            [("location", self.location.clone()), ("offset", offset.to_string()), ("length", len.to_string())];
        Some(entries.map(|(key, value)| encoded(&Entry { key: key.into(), value: value.into() })).into())
    }

    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut written = 0;
        for (offset, tensor) in &self.tensors {
            out.write_all(&[0; 4096][..offset - written])?;
            write_tensor(tensor, out)?;
            written = offset + tensor.byte_size();
        }
        Ok(())
    }
}
