//! Compiled code on disk.
//!
//! Loading an entry is running it, so entries live in a folder that only this user can write, and each ends with
//! a checksum over its key and its code. That finds damage; whoever could forge an entry could forge any sum, so a
//! quick one will do. The cache is an aid: when anything about it fails, we compile.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use memmap2::Mmap;
use wasmtime::Engine;
use wasmtime::component::Component;

const MAX_BYTES: u64 = 1 << 30;
/// Larger code, such as an interpreter's, runs from the file's own pages: copying it would be most of a load.
const LARGEST_COPIED: usize = 16 << 20;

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
        let path = self.folder.join(&key);
        // SAFETY: only this user can write the folder, and `store` replaces entries but never changes one.
        let entry = unsafe { Mmap::map(&File::open(&path).ok()?) }.ok()?;
        let (code, sum) = entry.split_last_chunk()?;
        if *sum != checksum(&key, code) {
            return None;
        }
        // Eviction goes by this time. A read-only cache evicts nothing, so a failure does no harm.
        let _ = File::options().write(true).open(&path).and_then(|file| file.set_modified(SystemTime::now()));
        // SAFETY: as above, and the checksum shows that the entry is what `store` got from `Component::serialize` for
        // this component and engine. One that has taken its place since was made the same way.
        unsafe {
            // The file system may forbid running what is mapped from it.
            let mapped = (code.len() > LARGEST_COPIED).then(|| Component::deserialize_file(engine, &path).ok());
            mapped.flatten().or_else(|| Component::deserialize(engine, code).ok())
        }
    }

    pub fn store(&self, digest: &str, component: &Component) -> io::Result<()> {
        let key = key(component.engine(), digest);
        let code = component.serialize().map_err(io::Error::other)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.folder)?;
        file.write_all(&code)?;
        file.write_all(&checksum(&key, &code))?;
        file.persist(self.folder.join(key))?;
        self.evict()
    }

    /// Removes the entries that were used longest ago, until the rest fit.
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
    let mut hasher = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut hasher);
    format!("{digest}-{:016x}.code", hasher.finish())
}

fn checksum(key: &str, code: &[u8]) -> [u8; 4] {
    let mut sum = crc32fast::Hasher::new();
    sum.update(key.as_bytes());
    sum.update(code);
    sum.finalize().to_le_bytes()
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
        let engine = crate::engine::engine(crate::engine::Nans::Canonical).unwrap();
        let component = Component::new(engine, wat::parse_str("(component)").unwrap()).unwrap();
        cache.store("a", &component).unwrap();
        (root, cache, component)
    }

    #[test]
    fn damaged_and_misplaced_entries_are_not_loaded() {
        let (_root, cache, component) = filled();
        let engine = component.engine();
        assert!(cache.load(engine, "a").is_some());

        let path = cache.folder.join(key(engine, "a"));
        fs::copy(&path, cache.folder.join(key(engine, "b"))).unwrap();
        assert!(cache.load(engine, "b").is_none());

        let mut bytes = fs::read(&path).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        for damaged in [&bytes[..], &bytes[..middle], &[]] {
            fs::write(&path, damaged).unwrap();
            assert!(cache.load(engine, "a").is_none());
        }
    }

    #[test]
    fn a_large_entry_still_runs_after_it_is_replaced() {
        let (_root, cache, small) = filled();
        let (engine, data) = (small.engine(), "a".repeat(LARGEST_COPIED));
        let module = format!(r#"(core module $m (memory 256) (data (i32.const 0) "{data}") (func $f) (start $f))"#);
        let bytes = wat::parse_str(format!("(component {module} (core instance (instantiate $m)))")).unwrap();
        cache.store("b", &Component::new(engine, bytes).unwrap()).unwrap();
        let large = cache.load(engine, "b").unwrap();
        // Windows refuses to replace a mapped file.
        let _ = cache.store("b", &small);

        let mut store = wasmtime::Store::new(engine, ());
        store.set_fuel(u64::MAX).unwrap();
        store.set_epoch_deadline(u64::MAX / 2);
        assert!(wasmtime::component::Linker::new(engine).instantiate(&mut store, &large).is_ok());
    }

    #[test]
    fn the_oldest_entry_makes_room() {
        let (_root, mut cache, component) = filled();
        let old = File::options().write(true).open(cache.folder.join(key(component.engine(), "a"))).unwrap();
        old.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        cache.max_bytes = old.metadata().unwrap().len();
        drop(old);
        cache.store("b", &component).unwrap();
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
