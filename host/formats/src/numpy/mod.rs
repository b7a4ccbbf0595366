//! NumPy's `.npy` arrays and `.npz` archives of them.
//!
//! An array that is stored plainly (uncompressed, little-endian, row-major) is shared with the file's map.

pub(crate) mod array;
pub(crate) mod header;

use std::io::{Cursor, Read, Write};
use std::path::Path;

use bytes::Bytes;
use tensorcell_ir::Tensor;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use crate::error::at;
use crate::file::{self, Staged};
use crate::{Error, Problem};

/// An archive may inflate to this many bytes, plus [`MAX_RATIO`] times its own size.
const MAX_INFLATED: u64 = 1 << 30;
const MAX_RATIO: u64 = 100;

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
    at(path, || decode_npz(&file::read(path)?))
}

/// The most bytes that a compressed file may inflate to.
pub(crate) fn inflation_limit(file: &[u8]) -> u64 {
    MAX_INFLATED + MAX_RATIO * file.len() as u64
}

pub(crate) fn decode_npz(bytes: &Bytes) -> Result<Vec<(String, Tensor)>, Problem> {
    if bytes.starts_with(header::MAGIC) {
        return Err(Problem::invalid("this is one .npy array with no name, not a .npz archive"));
    }
    let mut archive = ZipArchive::new(Cursor::new(&bytes[..]))?;
    let limit = inflation_limit(bytes);
    if archive.decompressed_size().is_none_or(|size| size > limit.into()) {
        return Err(Problem::invalid(format!("it would inflate past {limit} bytes; save it without compression")));
    }
    let mut arrays = Vec::new();
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index)?;
        // Archivers add folders and notes of their own, which NumPy too passes over.
        let Some(name) = entry.name()?.strip_suffix(".npy").map(str::to_owned) else { continue };
        let tensor = contents(bytes, &mut entry).and_then(|contents| array::decode(&contents));
        let tensor = tensor.map_err(|problem| problem.within(format_args!("array {name:?}")))?;
        arrays.push((name, tensor));
    }
    Ok(arrays)
}

fn contents(archive: &Bytes, entry: &mut zip::read::ZipFile<'_, Cursor<&[u8]>>) -> Result<Bytes, Problem> {
    let (size, checksum) = (entry.size(), entry.crc32());
    let contents = if entry.compression() == CompressionMethod::Stored {
        let stored = entry.data_start().and_then(|start| archive.get(start as usize..)?.get(..size as usize));
        archive.slice_ref(stored.unwrap_or_default())
    } else {
        let mut inflated = Vec::new();
        inflated.try_reserve_exact(size as usize).map_err(std::io::Error::from)?;
        entry.take(size).read_to_end(&mut inflated)?;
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
