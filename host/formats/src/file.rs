//! Whole files in, by memory map, and out, by atomic replacement.

use std::fs::{self, File};
use std::io::{self, BufWriter, Read};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;
use tempfile::TempPath;

/// Below this size a read is cheaper than a map.
const MAP_FROM: u64 = 1 << 20;

/// The file's bytes. A large file is mapped, so slices of it cost no memory of our own.
#[cfg(feature = "numpy")]
pub(crate) fn read(path: &Path) -> io::Result<Bytes> {
    Ok(read_stamped(path)?.0)
}

/// The same, with a stamp if the file was mapped.
pub(crate) fn read_stamped(path: &Path) -> io::Result<(Bytes, Option<Stamp>)> {
    let mut file = File::open(path)?;
    let metadata = file.metadata()?;
    if metadata.len() < MAP_FROM {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok((bytes.into(), None));
    }
    #[allow(unsafe_code)]
    // SAFETY: the map is read-only, and we replace files by renaming, never by writing into them. As with any
    // map, another program must not rewrite the file in place while it is open.
    let map = Map(Arc::new(unsafe { Mmap::map(&file)? }));
    // An open file that has been deleted has no real path, and can still be read.
    let path = path.canonicalize().unwrap_or_else(|_| path.into());
    Ok((Bytes::from_owner(map.clone()), Some(Stamp { path, metadata, map })))
}

#[derive(Debug, Clone)]
struct Map(Arc<Mmap>);

impl AsRef<[u8]> for Map {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

/// A part of a map, whose pages leave the process's memory when it is dropped. Reading them again brings them back.
struct Lease(Map, Range<usize>);

impl AsRef<[u8]> for Lease {
    fn as_ref(&self) -> &[u8] {
        &self.0.0[self.1.clone()]
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        #[cfg(unix)]
        #[allow(unsafe_code)]
        // SAFETY: the map is a read-only view of a file, so this advice changes no contents.
        let _ =
            unsafe { self.0.0.unchecked_advise_range(memmap2::UncheckedAdvice::DontNeed, self.1.start, self.1.len()) };
    }
}

/// How a mapped file looked when it was read.
#[derive(Debug, Clone)]
pub(crate) struct Stamp {
    pub path: PathBuf,
    metadata: fs::Metadata,
    map: Map,
}

impl Stamp {
    /// The same bytes as a [`Lease`], if they lie in this file's map.
    pub fn lease(&self, bytes: &[u8]) -> Option<Bytes> {
        let start = bytes.as_ptr().addr().checked_sub(self.map.0.as_ptr().addr())?;
        let range = start..start + bytes.len();
        (range.end <= self.map.0.len()).then(|| Bytes::from_owner(Lease(self.map.clone(), range)))
    }

    /// Lets go of the pages that have been read so far.
    pub fn release(&self) {
        self.lease(&self.map.0);
    }

    /// Whether the same file now has other contents. One that was renamed over or deleted lives on in the map.
    pub fn is_overwritten(&self) -> bool {
        #[cfg(unix)]
        let identity = std::os::unix::fs::MetadataExt::ino;
        #[cfg(not(unix))]
        let identity = |metadata: &fs::Metadata| metadata.created().ok();
        let (old, contents) = (&self.metadata, |metadata: &fs::Metadata| (metadata.len(), metadata.modified().ok()));
        fs::metadata(&self.path).is_ok_and(|new| identity(&new) == identity(old) && contents(&new) != contents(old))
    }
}

/// The folder that holds `path`.
pub(crate) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A finished file under a temporary name beside its target. Dropping it leaves no trace.
pub(crate) struct Staged {
    temporary: TempPath,
    target: PathBuf,
}

impl Staged {
    /// Writes what is to become `target`.
    pub fn write(target: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<Self> {
        if !folder_of(target).is_dir() {
            return Err(io::Error::new(io::ErrorKind::NotFound, "its folder does not exist"));
        }
        // `create_new` gives the usual permissions, where a temporary file would be private.
        let (file, temporary) =
            temporary_name().make_in(folder_of(target), |path| File::create_new(path))?.into_parts();
        if let Ok(old) = fs::metadata(target) {
            file.set_permissions(old.permissions())?;
        }
        let mut writer = BufWriter::with_capacity(1 << 16, &file);
        fill(&mut writer)?;
        writer.into_inner()?;
        Ok(Self { temporary, target: target.into() })
    }

    /// Like [`write`](Self::write), for contents of a known length. Reserving a new file's space saves a third of
    /// the time. A replacement goes without, since ext4 would then no longer flush it ahead of the rename.
    pub fn write_sized(
        target: &Path,
        len: u64,
        fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
    ) -> io::Result<Self> {
        let reserved = if target.exists() { 0 } else { len };
        Self::write(target, |out| {
            // A file system that cannot reserve space is only slower.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fallocate(out.get_ref(), rustix::fs::FallocateFlags::KEEP_SIZE, 0, reserved);
            let _ = reserved;
            fill(out)
        })
    }

    /// A second name for the same contents.
    pub fn twin(&self) -> io::Result<TempPath> {
        let link =
            |path: &Path| fs::hard_link(&self.temporary, path).or_else(|_| fs::copy(&self.temporary, path).map(drop));
        Ok(temporary_name().make_in(folder_of(&self.target), link)?.into_temp_path())
    }

    /// Puts the file in place in one step.
    pub fn commit(self) -> io::Result<()> {
        Ok(self.temporary.persist(self.target)?)
    }
}

fn temporary_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".tensorcell-");
    builder
}

#[cfg(all(test, target_os = "linux"))]
#[test]
fn a_large_file_without_a_name_is_read() {
    let file = tempfile::tempfile().unwrap();
    file.set_len(MAP_FROM).unwrap();
    let path = format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&file));
    assert_eq!(read_stamped(path.as_ref()).unwrap().0.len() as u64, MAP_FROM);
}
