//! Atomic replacement of one file, or of a model together with its weights file.
//!
//! A file that replaces another is flushed before the rename, because a power failure could otherwise leave it empty. A
//! new file is not flushed, since no existing data is at risk.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;
use tensorcell_base::cancel::interruptible;

use super::sequential::SequentialWriter;
use super::{flush, folder_of};
use crate::Problem;

/// A fully written temporary file that has not yet replaced its target. Dropping it deletes it.
pub(crate) struct Staged {
    file: File,
    /// `None` for an unnamed file (`O_TMPFILE`), which disappears even if the process is killed.
    temporary: Option<TempPath>,
    target: PathBuf,
    is_flushed: bool,
}

impl Staged {
    /// Writes the new contents of `target`. A symlink there is replaced, not followed: it may point into a shared
    /// cache, or anywhere if it came from an untrusted archive.
    pub fn write(target: &Path, fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>) -> io::Result<Self> {
        let folder = folder_of(target);
        let old = fs::metadata(target).ok();
        if !folder.is_dir() {
            return Err(io::Error::new(io::ErrorKind::NotFound, "its folder does not exist"));
        }
        if let Some(old) = old.as_ref().filter(|old| !old.is_file()) {
            let kind = if old.is_dir() { "a folder" } else { "a device or a pipe" };
            let name = target.file_name().unwrap_or_default().display();
            return Err(io::Error::other(format!(
                "{name} is {kind}, which a save cannot replace; choose another name"
            )));
        }
        let (file, temporary) = match open_unnamed(folder) {
            Some(file) => (file, None),
            None => {
                // `create_new` gives the usual permissions, where a temporary file would be private.
                let (file, name) = temporary_name().make_in(folder, |path| File::create_new(path))?.into_parts();
                (file, Some(name))
            }
        };
        if let Some(old) = old {
            file.set_permissions(old.permissions())?;
        }
        let mut writer = BufWriter::with_capacity(1 << 16, &file);
        fill(&mut writer)?;
        writer.into_inner()?;
        check_cancelled()?;
        Ok(Self { file, temporary, target: target.into(), is_flushed: false })
    }

    fn replaces_a_file(&self) -> bool {
        self.target.symlink_metadata().is_ok()
    }

    /// This can take seconds, so the save may have been cancelled by its end.
    fn flush(&mut self) -> io::Result<()> {
        if !self.is_flushed {
            flush::file(&self.file)?;
            check_cancelled()?;
            self.is_flushed = true;
        }
        Ok(())
    }

    /// Like [`write`](Self::write), for large contents of a known length. Reserving the space saves a third of the
    /// time. `fill` may compute the contents, and is interrupted if the save is cancelled.
    pub fn write_sized(
        target: &Path,
        len: u64,
        fill: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<Self> {
        Self::write(target, |out| {
            // A file system that cannot reserve space is only slower.
            #[cfg(target_os = "linux")]
            let _ = rustix::fs::fallocate(out.get_ref(), rustix::fs::FallocateFlags::KEEP_SIZE, 0, len);
            let _ = len;
            let mut writer = SequentialWriter::new(out.get_ref())?;
            interruptible(|| fill(&mut writer)).map_err(|_| cancelled())??;
            writer.flush()
        })
    }

    /// Links the contents under another name, which must not exist yet.
    fn link(&self, name: &Path) -> io::Result<()> {
        match &self.temporary {
            Some(temporary) => fs::hard_link(temporary, name).or_else(|_| {
                let mut copy = File::create_new(name)?;
                io::copy(&mut File::open(temporary)?, &mut copy)?;
                flush::file(&copy)
            }),
            None => link_unnamed(&self.file, name),
        }
    }

    /// Atomically renames the file to its target.
    pub fn commit(mut self) -> io::Result<()> {
        if !self.replaces_a_file() {
            return self.rename();
        }
        self.flush()?;
        self.rename_and_flush_folder()
    }

    /// Once this returns, no later change to the folder can reach the disk without this one.
    fn rename_and_flush_folder(self) -> io::Result<()> {
        let folder = folder_of(&self.target).to_owned();
        self.rename()?;
        flush::folder(&folder)
    }

    fn rename(mut self) -> io::Result<()> {
        let temporary = match self.temporary.take() {
            Some(temporary) => temporary,
            None => temporary_name().make_in(folder_of(&self.target), |name| self.link(name))?.into_temp_path(),
        };
        drop(self.file);
        #[cfg(windows)]
        return super::windows::replace(temporary, &self.target);
        #[cfg(not(windows))]
        Ok(temporary.persist(self.target)?)
    }
}

/// Replaces a model and its weights file, so that no crash can pair the old model with the new weights. The new weights
/// are first linked under a temporary name. `write_interim` is given that name, and writes an interim model that refers
/// to it. The interim model replaces the old one, and then the weights and the final model are renamed into place.
///
/// If either replaces a file, all contents are flushed first, and each step is on the disk before the next begins.
pub(crate) fn replace_pair(
    mut model: Staged,
    mut weights: Staged,
    write_interim: impl FnOnce(&Path) -> Result<Staged, Problem>,
) -> Result<(), Problem> {
    let target = weights.target.clone();
    let interim_name = |number: usize| {
        let mut name = OsString::from(format!("{PREFIX}{number}-"));
        name.push(target.file_name().unwrap_or_default());
        target.with_file_name(name)
    };
    // Temporary names left by saves that were killed. The old model may refer to one, so they are removed last.
    let mut names = Vec::from_iter((0..).map(interim_name).take_while(|name| name.symlink_metadata().is_ok()));
    if model.replaces_a_file() || weights.replaces_a_file() {
        weights.flush()?;
        model.flush()?;
        if model.target.exists() {
            let name = interim_name(names.len());
            let mut interim = write_interim(&name)?;
            interim.flush()?;
            weights.link(&name)?;
            let folder = folder_of(&name);
            if let Err(error) = flush::folder(folder).and_then(|()| interim.rename()) {
                let _ = fs::remove_file(&name);
                return Err(error.into());
            }
            flush::folder(folder)?;
            names.push(name);
        }
        weights.rename_and_flush_folder()?;
        model.rename_and_flush_folder()?;
    } else {
        weights.rename()?;
        model.rename()?;
    }
    // The save has succeeded, whether or not these can be removed.
    for name in names.iter().rev() {
        let _ = fs::remove_file(name);
    }
    Ok(())
}

const PREFIX: &str = ".tensorcell-";

/// Whether a save may have left a file of this name.
pub(crate) fn is_temporary(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(PREFIX.as_bytes())
}

pub(super) fn temporary_name() -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(PREFIX);
    builder
}

#[cfg(target_os = "linux")]
const DESCRIPTORS: &str = "/proc/self/fd";

/// A new file without a name, if the folder's file system has such files.
#[cfg(target_os = "linux")]
fn open_unnamed(folder: &Path) -> Option<File> {
    use rustix::fs::{Mode, OFlags};
    let file = rustix::fs::open(folder, OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC, Mode::from(0o666));
    file.ok().filter(|_| Path::new(DESCRIPTORS).is_dir()).map(File::from)
}

#[cfg(target_os = "linux")]
fn link_unnamed(file: &File, name: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD};
    let descriptor = format!("{DESCRIPTORS}/{}", std::os::fd::AsRawFd::as_raw_fd(file));
    Ok(rustix::fs::linkat(CWD, descriptor, CWD, name, AtFlags::SYMLINK_FOLLOW)?)
}

#[cfg(not(target_os = "linux"))]
fn open_unnamed(_: &Path) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
fn link_unnamed(_: &File, _: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// A save that finished after its caller had cancelled could replace a later one.
pub(crate) fn check_cancelled() -> io::Result<()> {
    if tensorcell_base::cancel::requested() { Err(cancelled()) } else { Ok(()) }
}

fn cancelled() -> io::Error {
    io::Error::other("the save was cancelled")
}

#[test]
fn a_cancelled_save_leaves_the_old_file() {
    use tensorcell_base::cancel::when;
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    assert!(when(|| false, || super::replace_file(&path, b"old")).is_ok());
    assert!(when(|| true, || super::replace_file(&path, b"new")).is_err());
    assert_eq!((std::fs::read(path).unwrap(), folder.path().read_dir().unwrap().count()), (b"old".into(), 1));
}
