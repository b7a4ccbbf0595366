//! NumPy's `.npy` arrays and `.npz` archives of them.
//!
//! What is read is a copy, so it stays as it is when its file is overwritten.

pub(crate) mod array;
pub(crate) mod header;

use std::io::{Cursor, Read, Write};
use std::path::Path;

use bytes::Bytes;
use tensorcell_ir::{Tensor, memory};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use self::header::{Element, Header};
use crate::error::at;
use crate::file::{self, Staged};
use crate::{Error, Problem};

/// An archive may inflate to this many bytes, plus [`MAX_RATIO`] times its own size.
const MAX_INFLATED: u64 = 1 << 30;
pub(crate) const MAX_RATIO: u64 = 100;
/// NumPy itself reads no header of this size unless it is told to.
const LONGEST_HEADER: u64 = 1 << 16;

/// Reads a `.npy` file.
pub fn read_npy(path: &Path) -> Result<Tensor, Error> {
    at(path, || array::decode(&file::read(path)?))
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
    at(path, || decode_npz(&file::read(path)?, usize::MAX))
}

/// A compressed array may have at most `longest` entries along an axis. Plain arrays share `bytes`.
pub(crate) fn decode_npz(bytes: &Bytes, longest: usize) -> Result<Vec<(String, Tensor)>, Problem> {
    if bytes.starts_with(header::MAGIC) {
        return Err(Problem::invalid("this is one .npy array with no name, not a .npz archive"));
    }
    let mut archive = ZipArchive::new(Cursor::new(&bytes[..]))?;
    let limit = MAX_INFLATED + MAX_RATIO * bytes.len() as u64;
    let mut room = Room { limit, left: limit, longest };
    (0..archive.len()).try_for_each(|index| room.take(archive.by_index_raw(index)?.size()))?;
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // Archivers add folders and notes of their own, which NumPy too passes over.
        let Some(name) = entry.name()?.strip_suffix(".npy").map(str::to_owned) else { continue };
        let tensor = contents(bytes, &mut entry, &mut room).and_then(|contents| array::decode(&contents));
        let tensor = tensor.map_err(|problem| problem.within(format_args!("array {name:?}")))?;
        arrays.push((name, tensor));
    }
    Ok(arrays)
}

/// What is left of the memory that an archive's arrays may take.
struct Room {
    limit: u64,
    left: u64,
    longest: usize,
}

impl Room {
    fn take(&mut self, bytes: u64) -> Result<(), Problem> {
        self.left = self.left.checked_sub(bytes).ok_or_else(|| self.refusal(format!("{} bytes", self.limit)))?;
        Ok(())
    }

    fn refusal(&self, limit: String) -> Problem {
        Problem::invalid(format!("it would inflate past {limit}; save it without compression"))
    }

    /// Judges a compressed array by its header, before the rest is inflated.
    fn admit(&mut self, Header { element, shape, .. }: &Header) -> Result<(), Problem> {
        if shape.iter().any(|&len| len > self.longest) {
            return Err(self.refusal(format!("{} entries along an axis", self.longest)));
        }
        let beside_text = if matches!(element, Element::Number(_)) { 0 } else { 2 * size_of::<Bytes>() };
        self.take(crate::byte_size(8 * beside_text, shape)? as u64)
    }
}

fn contents(
    archive: &Bytes,
    entry: &mut zip::read::ZipFile<'_, Cursor<&[u8]>>,
    room: &mut Room,
) -> Result<Bytes, Problem> {
    let (size, checksum) = (entry.size(), entry.crc32());
    let contents = if entry.compression() == CompressionMethod::Stored {
        let stored = entry.data_start().and_then(|start| archive.get(start as usize..)?.get(..size as usize));
        archive.slice_ref(stored.unwrap_or_default())
    } else {
        let mut inflated = Vec::new();
        entry.take(size.min(LONGEST_HEADER)).read_to_end(&mut inflated)?;
        room.admit(&Header::parse(&inflated)?.0)?;
        let rest = size - inflated.len() as u64;
        memory::reserve(&mut inflated, rest as usize);
        entry.take(rest).read_to_end(&mut inflated)?;
        inflated.into()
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
        Self::Invalid(format!("not a whole .npz archive as `numpy.savez` writes it ({error})"))
    }
}
