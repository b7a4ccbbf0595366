//! Access to files, inside the folders that the user granted.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use cap_std::fs::{Dir, File, OpenOptions};

use tensorcell_base::Setting;

use crate::{ErrorKind, Meter};

const FUEL_PER_OPEN: u64 = 50_000;
/// Even an empty file takes a block of the disk.
const BYTES_PER_FILE: usize = 4096;

/// The folders that a plugin may use. By default there are none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Grants {
    /// The folder whose files it may read.
    pub read: Option<PathBuf>,
    /// The folder in which it may create and overwrite files.
    pub write: Option<PathBuf>,
}

/// The granted folders, opened.
#[derive(Debug)]
pub(crate) struct Folders {
    read: Option<Dir>,
    write: Option<Dir>,
    /// Their real paths.
    paths: Grants,
}

/// A regular file in the folder granted for reading, for the host to read on a guest's behalf.
#[derive(Debug)]
pub struct GrantedFile {
    /// Its real path.
    pub path: PathBuf,
    /// The real path of the granted folder.
    pub folder: PathBuf,
    /// Its length in bytes.
    pub size: u64,
    /// Whether the guest could have written it.
    pub is_writable: bool,
}

/// A spent budget stops the guest; any other failure is the guest's to handle.
type Answer<T> = Result<Result<T, String>, ErrorKind>;

impl Folders {
    pub fn open(grants: &Grants) -> Result<Self, ErrorKind> {
        let open = |folder: &PathBuf| {
            Dir::open_ambient_dir(folder, cap_std::ambient_authority())
                .map_err(|error| ErrorKind::Grant { folder: folder.clone(), reason: error.to_string().into() })
        };
        let real = |folder: &Option<PathBuf>| folder.as_ref()?.canonicalize().ok();
        Ok(Self {
            paths: Grants { read: real(&grants.read), write: real(&grants.write) },
            read: grants.read.as_ref().map(open).transpose()?,
            write: grants.write.as_ref().map(open).transpose()?,
        })
    }

    /// `grant`, unless the user has given it.
    pub fn missing(&self, grant: Setting) -> Option<Setting> {
        let folder = if grant == Setting::ReadGrant { &self.read } else { &self.write };
        folder.is_none().then_some(grant)
    }

    pub fn read(&self, meter: &mut Meter, path: &str) -> Answer<Vec<u8>> {
        meter.charge(FUEL_PER_OPEN)?;
        let Some(folder) = &self.read else {
            return Ok(Err(format!("cannot read {path}: no folder is granted")));
        };
        let refusal = |error: io::Error| format!("cannot read {path}: {error}");
        let (file, size) = match open_regular(folder, path, OpenOptions::new().read(true)) {
            Ok(opened) => opened,
            Err(error) => return Ok(Err(refusal(error))),
        };
        let bytes = usize::try_from(size).unwrap_or(usize::MAX);
        meter.allocate(bytes)?;
        meter.charge(size)?;
        let mut data = Vec::with_capacity(bytes);
        let read = file.take(size).read_to_end(&mut data);
        meter.release(bytes);
        Ok(read.map(|_| data).map_err(refusal))
    }

    pub fn locate(&self, meter: &mut Meter, path: &str) -> Answer<GrantedFile> {
        meter.charge(FUEL_PER_OPEN)?;
        let Some((folder, root)) = self.read.as_ref().zip(self.paths.read.as_ref()) else {
            return Ok(Err(format!("cannot read {path}: no folder is granted")));
        };
        let locate = || {
            let (_, size) = open_regular(folder, path, OpenOptions::new().read(true))?;
            let path = root.join(folder.canonicalize(path)?);
            let is_writable = self.paths.write.as_ref().is_some_and(|write| path.starts_with(write));
            Ok(GrantedFile { path, folder: root.clone(), size, is_writable })
        };
        Ok(locate().map_err(|error: io::Error| format!("cannot read {path}: {error}")))
    }

    pub fn write(&self, meter: &mut Meter, path: &str, data: &[u8]) -> Answer<()> {
        meter.charge(FUEL_PER_OPEN + data.len() as u64)?;
        let Some(folder) = &self.write else {
            return Ok(Err(format!("cannot write {path}: no folder is granted")));
        };
        meter.allocate(BYTES_PER_FILE + data.len())?;
        let written = open_regular(folder, path, OpenOptions::new().write(true).create(true))
            .and_then(|(file, _)| overwrite(file, data));
        Ok(written.map_err(|error| format!("cannot write {path}: {error}")))
    }
}

fn overwrite(mut file: File, data: &[u8]) -> io::Result<()> {
    let metadata = file.metadata()?;
    // The system would let root write it, and entries of the code cache rely on this.
    if metadata.permissions().readonly() {
        return Err(io::Error::other("the file is read-only"));
    }
    #[cfg(unix)]
    if cap_std::fs::MetadataExt::nlink(&metadata) > 1 {
        return Err(io::Error::other("the file has another name, which may lie outside the granted folder"));
    }
    file.set_len(0)?;
    file.write_all(data)
}

/// Opens a regular file and gives its size. Opening a pipe must not block, since nothing could interrupt that.
fn open_regular(folder: &Dir, path: &str, options: &mut OpenOptions) -> io::Result<(File, u64)> {
    let not_regular = || io::Error::other("not a regular file");
    // A trailing slash makes the system follow a link that cap-std has not checked.
    if path.ends_with(std::path::is_separator) {
        return Err(not_regular());
    }
    // Merely opening a device or a pipe has effects.
    if folder.metadata(path).is_ok_and(|metadata| !metadata.is_file()) {
        return Err(not_regular());
    }
    #[cfg(unix)]
    cap_std::fs::OpenOptionsExt::custom_flags(options, rustix::fs::OFlags::NONBLOCK.bits() as i32);
    let file = folder.open_with(path, options)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata.len())) } else { Err(not_regular()) }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::budget::GuestKind;
    use crate::{Cancel, Limits, Workload};

    fn meter(memory: u64) -> Meter {
        Meter::new(
            Limits { memory: Some(memory), ..Limits::default() },
            GuestKind::Compiled,
            Workload::default(),
            Cancel::default(),
        )
    }

    #[test]
    fn only_the_granted_folder_is_reachable() {
        let root = tempfile::tempdir().unwrap();
        let inside = root.path().join("granted");
        let outside = root.path().join("outside");
        fs::create_dir(&inside).unwrap();
        fs::write(&outside, "kept").unwrap();
        #[cfg(unix)]
        std::os::unix::fs::symlink(&outside, inside.join("link")).unwrap();
        let folders = Folders::open(&Grants { read: Some(inside.clone()), write: Some(inside) }).unwrap();
        let meter = &mut meter(1 << 20);

        assert_eq!(folders.write(meter, "table", b"a long line"), Ok(Ok(())));
        assert_eq!(folders.write(meter, "table", b"1 2"), Ok(Ok(())));
        assert_eq!(folders.read(meter, "table"), Ok(Ok(b"1 2".to_vec())));
        let link = if cfg!(unix) { "link" } else { ".." };
        for path in ["../outside", outside.to_str().unwrap(), link, "link/", "table/", ".", ""] {
            assert!(folders.read(meter, path).unwrap().is_err(), "{path}");
            assert!(folders.write(meter, path, b"lost").unwrap().is_err(), "{path}");
        }
        assert_eq!(fs::read(outside).unwrap(), b"kept");
    }

    #[test]
    fn written_bytes_count_as_memory() {
        let root = tempfile::tempdir().unwrap();
        let folders = Folders::open(&Grants { read: None, write: Some(root.path().into()) }).unwrap();
        assert_eq!(folders.write(&mut meter(8000), "a", &[0; 8000]), Err(ErrorKind::OutOfMemory(8000)));
    }
}
