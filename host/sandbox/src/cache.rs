//! Compiled code on disk.
//!
//! An entry is native code that we run. So it must be a read-only file that this user owns, and it is copied before it
//! is checked, so that later changes to the file cannot reach the code. It ends with a checksum over its key and its
//! code. That only detects corruption: whoever could forge an entry could forge any checksum, so a CRC is enough. When
//! anything about the cache fails, we compile instead.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memmap2::MmapMut;
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::engine::fingerprint;

const MAX_BYTES: u64 = 1 << 30;
/// The mode of an entry. A plugin can neither make nor change such a file, even if it is granted the cache's folder.
#[cfg(unix)]
const ENTRY_MODE: u32 = 0o400;

pub(crate) struct Cache {
    folder: PathBuf,
    max_bytes: u64,
}

impl Cache {
    /// The user's cache, if it has a safe place.
    pub fn open() -> Option<Self> {
        let root = match std::env::var_os("TENSORCELL_CACHE_DIR").filter(|root| !root.is_empty()) {
            Some(root) => PathBuf::from(root),
            None => dirs::cache_dir()?.join("tensorcell"),
        };
        Self::at(root.join("compiled"))
    }

    fn at(folder: PathBuf) -> Option<Self> {
        make_private(&folder).ok()?.then_some(Self { folder, max_bytes: MAX_BYTES })
    }

    #[allow(unsafe_code)]
    pub fn load(&self, engine: &Engine, digest: &str) -> Option<Component> {
        let key = key(engine, digest);
        let mut file = open_trusted(&self.folder.join(&key))?;
        let len = file.metadata().ok().map(|metadata| metadata.len()).filter(|&len| len <= self.max_bytes)?;
        let mut entry = MmapMut::map_anon(len as usize).ok()?;
        // Faulting small pages in would take longer than the copy.
        #[cfg(target_os = "linux")]
        let _ = entry.advise(memmap2::Advice::HugePage);
        file.read_exact(&mut entry).ok()?;
        let (code, sum) = entry.split_last_chunk()?;
        if *sum != checksum(&key, code) {
            return None;
        }
        // Eviction goes by this time. A read-only cache evicts nothing, so a failure does no harm.
        let _ = file.set_modified(SystemTime::now());
        // SAFETY: only this user could write the entry, and the checksum shows that our copy is what `store` got from
        // the compiler for this component and engine.
        unsafe { Component::deserialize(engine, code) }.ok()
    }

    pub fn store(&self, engine: &Engine, digest: &str, code: &[u8]) -> io::Result<()> {
        let key = key(engine, digest);
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(code)?;
        file.write_all(&checksum(&key, code))?;
        #[cfg(unix)]
        file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(ENTRY_MODE))?;
        file.persist(self.folder.join(key))?;
        self.evict()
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

fn key(engine: &Engine, digest: &str) -> String {
    format!("{digest}-{:016x}.code", fingerprint(engine))
}

fn checksum(key: &str, code: &[u8]) -> [u8; 4] {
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
