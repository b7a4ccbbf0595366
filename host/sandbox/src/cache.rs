//! Compiled code and interpreters on disk.
//!
//! An entry is code that we trust. So it must be a read-only file that this user owns, and it is copied before it
//! is checked, so that later changes to the file cannot reach the code. It ends with a checksum over its key and its
//! code. That only detects corruption: whoever could forge an entry could forge any checksum, so a CRC is enough. When
//! anything about the cache fails, we compile instead.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use memmap2::MmapMut;
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::engine::fingerprint;
use crate::{Cancel, ErrorKind};

type Checksum = [u8; 4];

const HUGE_PAGE: usize = 2 << 20;
const MAX_BYTES: u64 = 1 << 30;
const MAX_INTERPRETER_BYTES: u64 = 256 << 20;
/// A process that holds a lock for longer has probably been suspended.
const MAX_WAIT: Duration = Duration::from_secs(if cfg!(debug_assertions) { 1200 } else { 120 });
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);
/// The mode of an entry. A plugin can neither make nor change such a file, even if it is granted the cache's folder.
#[cfg(unix)]
const ENTRY_MODE: u32 = 0o400;

/// A folder of the user's cache.
pub struct Cache {
    folder: PathBuf,
    max_bytes: u64,
}

/// A checked copy of an entry's contents.
pub struct CacheEntry {
    map: MmapMut,
    len: usize,
}

impl Deref for CacheEntry {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map[..self.len]
    }
}

/// The turn to make one entry, until it is dropped.
pub struct CacheLock {
    file: File,
    path: PathBuf,
}

impl Drop for CacheLock {
    fn drop(&mut self) {
        // Those who wait have the file open, and those who come later find the entry.
        let _ = fs::remove_file(&self.path);
        // Closing is not enough if a forked child has the file open too.
        let _ = self.file.unlock();
    }
}

impl Cache {
    /// The user's cache of compiled code, if it has a safe place.
    pub(crate) fn open() -> Option<Self> {
        Self::at(root()?.join("compiled"))
    }

    /// The user's cache of interpreters, if it has a safe place.
    pub fn interpreters() -> Option<Self> {
        Some(Self { max_bytes: MAX_INTERPRETER_BYTES, ..Self::at(root()?.join("interpreters"))? })
    }

    fn at(folder: PathBuf) -> Option<Self> {
        make_private(&folder).ok()?.then_some(Self { folder, max_bytes: MAX_BYTES })
    }

    #[allow(unsafe_code)]
    pub(crate) fn load(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let code = self.read(&key(engine, digest))?;
        // SAFETY: only this user could write the entry, and the checksum shows that our copy is what `store` got from
        // the compiler for this component and engine.
        unsafe { Component::deserialize(engine, &*code) }.ok()
    }

    pub(crate) fn store(&self, engine: &Engine, digest: &str, code: &[u8]) -> io::Result<()> {
        self.write(&key(engine, digest), code)
    }

    /// The entry with this file name, unless it is missing, damaged or not to be trusted.
    pub fn read(&self, key: &str) -> Option<CacheEntry> {
        let mut file = open_trusted(&self.folder.join(key))?;
        let len = file.metadata().ok().map(|metadata| metadata.len()).filter(|&len| len <= self.max_bytes)?;
        // Faulting small pages in would take longer than the copy. Linux aligns a map of whole huge pages.
        let len = len as usize;
        let mut map =
            MmapMut::map_anon(if len < HUGE_PAGE / 2 { len } else { len.next_multiple_of(HUGE_PAGE) }).ok()?;
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let entry = &mut map[..len];
        file.read_exact(entry).ok()?;
        let (contents, sum) = entry.split_last_chunk()?;
        if *sum != checksum(key, contents) {
            return None;
        }
        // Eviction goes by this time. A read-only cache evicts nothing, so a failure does no harm.
        let _ = file.set_modified(SystemTime::now());
        Some(CacheEntry { map, len: len - size_of::<Checksum>() })
    }

    /// Adds or replaces an entry, atomically.
    pub fn write(&self, key: &str, contents: &[u8]) -> io::Result<()> {
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(contents)?;
        file.write_all(&checksum(key, contents))?;
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(ENTRY_MODE))?;
        file.persist(self.folder.join(key))?;
        self.evict()
    }

    /// Waits for whoever else is making this entry, so that workers that start together do the work once. Read the entry
    /// again afterwards. The lock only saves time: where it cannot be had, the caller goes on without.
    pub fn lock(&self, key: &str) -> Result<Option<CacheLock>, ErrorKind> {
        let folder = self.folder.with_file_name("locks");
        let path = folder.join(key);
        let open = || File::options().create(true).append(true).read(true).open(&path).ok();
        let Some(file) = make_private(&folder).unwrap_or(false).then(open).flatten() else { return Ok(None) };
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Some(CacheLock { file, path })),
                Err(_) if Cancel::current().is_cancelled() => return Err(ErrorKind::Cancelled),
                Err(TryLockError::WouldBlock) if started.elapsed() < MAX_WAIT => thread::sleep(LOCK_POLL_INTERVAL),
                Err(_) => return Ok(None),
            }
        }
    }

    /// Removes the least recently used entries, until the rest fit.
    fn evict(&self) -> io::Result<()> {
        let describe = |entry: io::Result<fs::DirEntry>| {
            let entry = entry.ok()?;
            let metadata = entry.metadata().ok()?;
            Some((metadata.modified().ok()?, metadata.len(), entry.path()))
        };
        let mut entries: Vec<_> = fs::read_dir(&self.folder)?.filter_map(describe).collect();
        entries.sort();
        let mut kept = 0;
        for (_, size, path) in entries.into_iter().rev() {
            kept += size;
            if kept > self.max_bytes {
                fs::remove_file(path)?;
            }
        }
        Ok(())
    }
}

fn root() -> Option<PathBuf> {
    match std::env::var_os("TENSORCELL_CACHE_DIR").filter(|root| !root.is_empty()) {
        Some(root) => Some(root.into()),
        None => Some(dirs::cache_dir()?.join("tensorcell")),
    }
}

fn key(engine: &Engine, digest: &str) -> String {
    format!("{digest}-{:016x}.code", fingerprint(engine))
}

fn checksum(key: &str, code: &[u8]) -> Checksum {
    let mut sum = crc32fast::Hasher::new();
    sum.update(key.as_bytes());
    sum.update(code);
    sum.finalize().to_le_bytes()
}

/// Opens an entry, unless it is a link, no regular file, another user's, or not read-only.
#[cfg(unix)]
fn open_trusted(path: &Path) -> Option<File> {
    use rustix::fs::{Mode, OFlags, open};
    use std::os::unix::fs::MetadataExt;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(open(path, flags, Mode::empty()).ok()?);
    let metadata = file.metadata().ok()?;
    let is_ours = metadata.uid() == rustix::process::geteuid().as_raw();
    (metadata.is_file() && is_ours && metadata.mode() & 0o777 == ENTRY_MODE).then_some(file)
}

/// Opens an entry, with the right to set its time if that can be had.
#[cfg(not(unix))]
fn open_trusted(path: &Path) -> Option<File> {
    fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file)?;
    File::options().read(true).write(true).open(path).or_else(|_| File::open(path)).ok()
}

/// Creates the folder, and says whether nobody else can write it.
#[cfg(unix)]
fn make_private(folder: &Path) -> io::Result<bool> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let metadata = fs::metadata(folder)?;
    Ok(metadata.uid() == rustix::process::geteuid().as_raw() && metadata.mode() & 0o022 == 0)
}

/// Creates the folder, which inherits the access list of the user's profile.
#[cfg(not(unix))]
fn make_private(folder: &Path) -> io::Result<bool> {
    DirBuilder::new().recursive(true).create(folder).map(|()| true)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filled() -> (tempfile::TempDir, Cache, Component) {
        let root = tempfile::tempdir().unwrap();
        let cache = Cache::at(root.path().join("compiled")).unwrap();
        let engine = crate::engine::engine(crate::engine::NanMode::Canonical).unwrap();
        let component = Component::new(engine, wat::parse_str("(component)").unwrap()).unwrap();
        cache.store(engine, "a", &component.serialize().unwrap()).unwrap();
        (root, cache, component)
    }

    #[test]
    fn an_entry_serves_one_component_and_one_engine() {
        let (_root, cache, component) = filled();
        let engine = component.engine();
        let other = crate::engine::engine(crate::engine::NanMode::Native).unwrap();
        assert!(cache.load(engine, "a").is_some());
        for (wrong, digest) in [(engine, "b"), (other, "a")] {
            fs::copy(cache.folder.join(key(engine, "a")), cache.folder.join(key(wrong, digest))).unwrap();
            assert!(cache.load(wrong, digest).is_none());
        }
    }

    #[test]
    fn the_oldest_entry_makes_room() {
        let (_root, mut cache, component) = filled();
        let old = open_trusted(&cache.folder.join(key(component.engine(), "a"))).unwrap();
        old.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        cache.max_bytes = old.metadata().unwrap().len();
        drop(old);
        cache.store(component.engine(), "b", &component.serialize().unwrap()).unwrap();
        assert!(cache.load(component.engine(), "a").is_none());
        assert!(cache.load(component.engine(), "b").is_some());
    }

    #[cfg(unix)]
    #[test]
    fn a_folder_that_others_can_write_is_not_used() {
        use std::os::unix::fs::PermissionsExt;
        let (_root, cache, _) = filled();
        fs::set_permissions(&cache.folder, fs::Permissions::from_mode(0o777)).unwrap();
        assert!(Cache::at(cache.folder).is_none());
    }
}
