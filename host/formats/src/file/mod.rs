//! Reads whole files, by copying or memory-mapping them, and writes them by atomic replacement.

mod confinement;
mod flush;
mod map;
#[cfg(feature = "graphs")]
mod scratch;
mod sequential;
#[cfg(unix)]
mod sigbus;
mod staged;
#[cfg(windows)]
mod windows;
mod write_queue;

use std::fs::{File, Metadata};
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use tensorcell_ir::memory;

pub(crate) use self::confinement::ModelFolder;
pub(crate) use self::map::Map;
#[cfg(feature = "graphs")]
pub(crate) use self::scratch::{Scratch, Spool, Table};
#[cfg(feature = "graphs")]
pub(crate) use self::staged::check_cancelled;
#[cfg(feature = "mxnet")]
pub(crate) use self::staged::is_temporary;
pub(crate) use self::staged::{Staged, replace_pair};
#[cfg(feature = "graphs")]
pub(crate) use self::write_queue::{MAX_BUFFER, WriteQueue};
use crate::Error;

/// Below this size a read is cheaper than a map.
const MIN_MAPPED_BYTES: u64 = 1 << 20;

/// Reads a file into memory, so later changes to the file do not affect the bytes.
#[cfg(any(feature = "numpy", feature = "mxnet"))]
pub(crate) fn read(path: &Path) -> io::Result<Bytes> {
    let (file, metadata) = open(path)?;
    copy(file, &metadata)
}

/// The file's bytes, and their map if the file is large. They may then be read only under a
/// [`Backing`](tensorcell_ir::Backing) that has the map.
pub(crate) fn map(path: &Path) -> io::Result<(Bytes, Option<Arc<Map>>)> {
    let (file, metadata) = open(path)?;
    if metadata.len() < MIN_MAPPED_BYTES {
        return Ok((copy(file, &metadata)?, None));
    }
    let map = Arc::new(Map::new(path, &file, metadata)?);
    Ok((map.bytes(), Some(map)))
}

/// Replaces a file atomically, as every save does. After an error, a kill or a power failure, either the old or the new
/// contents are intact.
pub fn replace_file(path: &Path, contents: &[u8]) -> Result<(), Error> {
    crate::error::at(path, || Ok(Staged::write(path, |out| io::Write::write_all(out, contents))?.commit()?))
}

fn open(path: &Path) -> io::Result<(File, Metadata)> {
    let file = File::open(path)?;
    let metadata = file.metadata()?;
    // A symlink may point to a device that never reaches the end of file, such as `/dev/zero`.
    #[cfg(unix)]
    let is_device = {
        use std::os::unix::fs::FileTypeExt;
        metadata.file_type().is_char_device() || metadata.file_type().is_block_device()
    };
    #[cfg(not(unix))]
    let is_device = false;
    if is_device && !file.is_terminal() {
        return Err(io::Error::other("it is a device, not a file"));
    }
    Ok((file, metadata))
}

fn copy(mut file: File, before: &Metadata) -> io::Result<Bytes> {
    let mut bytes = memory::with_capacity(before.len() as usize);
    memory::fallible(|| file.read_to_end(&mut bytes))?;
    if before.is_file() && version(&file.metadata()?) != version(before) {
        return Err(changed());
    }
    Ok(bytes.into())
}

/// The error for a file that another program is writing.
pub(crate) fn changed() -> io::Error {
    io::Error::other("the file was overwritten while it was being read; load it again")
}

/// Identifies a file regardless of its name: the device and inode on Unix, and the creation time elsewhere.
#[cfg(unix)]
pub(crate) type Identity = (u64, u64);
#[cfg(not(unix))]
pub(crate) type Identity = Option<std::time::SystemTime>;

pub(crate) fn identity(metadata: &Metadata) -> Identity {
    #[cfg(unix)]
    return (std::os::unix::fs::MetadataExt::dev(metadata), std::os::unix::fs::MetadataExt::ino(metadata));
    #[cfg(not(unix))]
    metadata.created().ok()
}

/// The size and modification time, which change when a file is written. The ctime is not used, because `chmod` and
/// `rename` change it too.
pub(crate) fn version(metadata: &Metadata) -> impl PartialEq + use<> {
    (metadata.len(), metadata.modified().ok())
}

/// The path without links. A pipe or an open file that has been deleted has none, and keeps its path.
pub(crate) fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.into())
}

/// The folder that holds `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn a_large_file_without_a_name_is_read() {
    let file = tempfile::tempfile().unwrap();
    file.set_len(MIN_MAPPED_BYTES).unwrap();
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
    assert_eq!(map(path.as_ref()).unwrap().0.len() as u64, MIN_MAPPED_BYTES);
}
