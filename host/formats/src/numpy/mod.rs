//! NumPy's `.npy` arrays and `.npz` archives of them.
//!
//! Files are read into memory, not mapped, so overwriting one does not affect its tensors.

pub(crate) mod array;
pub(crate) mod header;
pub(crate) mod view;

use std::io::{self, Cursor, Read, Write};
use std::path::Path;

use bytes::Bytes;
use tensorcell_ir::{Tensor, memory};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use self::header::{Element, Header};
use self::view::View;
use crate::error::at;
use crate::file::{self, Staged};
use crate::{Error, Problem};

/// An archive may inflate to this many bytes, plus [`MAX_RATIO`] times its own size.
const MAX_INFLATED: u64 = 1 << 30;
pub(crate) const MAX_RATIO: u64 = 100;
/// By default, NumPy also refuses headers of this size.
const MAX_HEADER_BYTES: u64 = 1 << 16;

/// Reads a `.npy` file.
pub fn read_npy(path: &Path) -> Result<Tensor, Error> {
    at(path, || array::decode(&View::parse(&file::read(path)?)?))
}

/// Replaces a `.npy` file atomically.
pub fn write_npy(path: &Path, tensor: &Tensor) -> Result<(), Error> {
    at(path, || {
        let parts = array::encode(tensor)?;
        Ok(Staged::write(path, |out| parts.iter().try_for_each(|part| out.write_all(part)))?.commit()?)
    })
}

/// Reads every array of a `.npz` file, in order.
pub fn read_npz(path: &Path) -> Result<Vec<(String, Tensor)>, Error> {
    read_npz_within(path, usize::MAX)
}

/// The same, unless its compressed arrays hold more than `room` bytes.
pub fn read_npz_within(path: &Path, mut room: usize) -> Result<Vec<(String, Tensor)>, Error> {
    let mut inflate = |entry: &mut dyn Read, size| {
        room = room.checked_sub(size).ok_or_else(|| io::Error::other("it would inflate past the memory limit"))?;
        let mut inflated = memory::with_capacity(size);
        entry.read_to_end(&mut inflated)?;
        Ok(inflated.into())
    };
    let decode = |(name, view): (String, View)| match array::decode(&view) {
        Ok(tensor) => Ok((name, tensor)),
        Err(problem) => Err(problem.within(format_args!("array {name:?}"))),
    };
    at(path, || decode_npz(&file::read(path)?, usize::MAX, &mut inflate)?.into_iter().map(decode).collect())
}

/// Stores the contents of a compressed file, which has at most so many bytes.
pub(crate) type Inflate<'a> = &'a mut dyn FnMut(&mut dyn Read, usize) -> io::Result<Bytes>;

/// A compressed array may have at most `max_axis_len` entries along an axis. Uncompressed arrays are slices of `bytes`.
pub(crate) fn decode_npz(bytes: &Bytes, max_axis_len: usize, inflate: Inflate) -> Result<Vec<(String, View)>, Problem> {
    if bytes.starts_with(header::MAGIC) {
        return Err(Problem::invalid("this is one .npy array with no name, not a .npz archive"));
    }
    let mut archive = ZipArchive::new(Cursor::new(&bytes[..]))?;
    let limit = MAX_INFLATED + MAX_RATIO * bytes.len() as u64;
    let mut inflate_limit = InflateLimit { limit, remaining: limit, max_axis_len };
    for index in 0..archive.len() {
        inflate_limit.charge(archive.by_index_raw(index)?.size())?;
    }
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // Skip the folders and metadata files that archivers add, as NumPy does.
        let Some(name) = entry.name()?.strip_suffix(".npy").map(str::to_owned) else { continue };
        let view = contents(bytes, &mut entry, &mut inflate_limit, inflate).and_then(|contents| View::parse(&contents));
        let view = view.map_err(|problem| problem.within(format_args!("array {name:?}")))?;
        arrays.push((name, view));
    }
    Ok(arrays)
}

/// Limits the memory that an archive's arrays may take, as a guard against decompression bombs.
struct InflateLimit {
    limit: u64,
    remaining: u64,
    max_axis_len: usize,
}

impl InflateLimit {
    fn charge(&mut self, bytes: u64) -> Result<(), Problem> {
        self.remaining =
            self.remaining.checked_sub(bytes).ok_or_else(|| self.refusal(format!("{} bytes", self.limit)))?;
        Ok(())
    }

    fn refusal(&self, limit: String) -> Problem {
        Problem::invalid(format!("it would inflate past {limit}; save it without compression"))
    }

    /// Checks a compressed array's header against the limits before its data is inflated, and charges for the overhead
    /// of each string.
    fn check_header(&mut self, Header { element, shape, .. }: &Header) -> Result<(), Problem> {
        if shape.iter().any(|&len| len > self.max_axis_len) {
            return Err(self.refusal(format!("{} entries along an axis", self.max_axis_len)));
        }
        let overhead_per_element = if matches!(element, Element::Number(_)) { 0 } else { 2 * size_of::<Bytes>() };
        self.charge(crate::byte_size(8 * overhead_per_element, shape)? as u64)
    }
}

fn contents(
    archive: &Bytes,
    entry: &mut zip::read::ZipFile<'_, Cursor<&[u8]>>,
    inflate_limit: &mut InflateLimit,
    inflate: Inflate,
) -> Result<Bytes, Problem> {
    let size = entry.size();
    let checksum = entry.crc32();
    let contents = if entry.compression() == CompressionMethod::Stored {
        let stored = entry.data_start().and_then(|start| archive.get(start as usize..)?.get(..size as usize));
        archive.slice_ref(stored.unwrap_or_default())
    } else {
        let mut start = Vec::new();
        entry.take(size.min(MAX_HEADER_BYTES)).read_to_end(&mut start)?;
        inflate_limit.check_header(&Header::parse(&start)?.0)?;
        inflate(&mut start.chain(entry).take(size), size as usize)?
    };
    if crc32fast::hash(&contents) != checksum {
        return Err(Problem::invalid("it is damaged: its checksum does not match"));
    }
    Ok(contents)
}

/// Replaces a `.npz` file atomically. Its arrays are uncompressed and aligned, so that they can be mapped.
pub fn write_npz<'a>(path: &Path, arrays: impl IntoIterator<Item = (&'a str, &'a Tensor)>) -> Result<(), Error> {
    at(path, || {
        let encode = |(name, tensor)| match array::encode(tensor) {
            Ok(parts) => Ok((name, parts)),
            Err(problem) => Err(problem.within(format_args!("array {name:?}"))),
        };
        let arrays = arrays.into_iter().map(encode).collect::<Result<Vec<(&str, _)>, _>>()?;
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        let staged = Staged::write(path, |out| {
            let mut archive = ZipWriter::new(out);
            for (name, parts) in arrays {
                archive.start_file(format!("{name}.npy"), options.large_file(true).with_alignment(64))?;
                parts.iter().try_for_each(|part| archive.write_all(part))?;
            }
            Ok(archive.finish().map(drop)?)
        });
        Ok(staged?.commit()?)
    })
}

impl From<ZipError> for Problem {
    fn from(error: ZipError) -> Self {
        Self::invalid(format!("not a whole .npz archive as `numpy.savez` writes it ({error})"))
    }
}
