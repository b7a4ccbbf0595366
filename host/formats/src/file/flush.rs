//! Flushes a file's contents, or a folder's entries, to disk.

use std::fs::File;
use std::io;
use std::path::Path;

/// `fsync` on Linux, `F_FULLFSYNC` on macOS and `FlushFileBuffers` on Windows.
pub(super) fn file(file: &File) -> io::Result<()> {
    let result = file.sync_all();
    // Network file systems lack `F_FULLFSYNC`.
    #[cfg(target_os = "macos")]
    let result = result.or_else(|error| if is_unsupported(&error) { Ok(rustix::fs::fsync(file)?) } else { Err(error) });
    // Saving must still work on a file system that cannot flush at all.
    result.or_else(|error| if is_unsupported(&error) { Ok(()) } else { Err(error) })
}

/// Makes the renames and links in a folder so far survive a power cut, if the folder can be opened for that.
pub(super) fn folder(path: &Path) -> io::Result<()> {
    let mut options = File::options();
    options.read(true);
    #[cfg(windows)]
    {
        const FILE_FLAG_BACKUP_SEMANTICS: u32 = 0x200_0000;
        std::os::windows::fs::OpenOptionsExt::custom_flags(options.write(true), FILE_FLAG_BACKUP_SEMANTICS);
    }
    let Ok(folder) = options.open(path) else { return Ok(()) };
    // Windows does not document this for folders, and each file system refuses it with another code.
    file(&folder).or_else(|error| if cfg!(windows) { Ok(()) } else { Err(error) })
}

fn is_unsupported(error: &io::Error) -> bool {
    #[cfg(unix)]
    let codes = [libc::EINVAL, libc::ENOTSUP, libc::ENOTTY, libc::EBADF];
    // ERROR_INVALID_FUNCTION and ERROR_NOT_SUPPORTED.
    #[cfg(not(unix))]
    let codes = [1, 50];
    error.kind() == io::ErrorKind::Unsupported || error.raw_os_error().is_some_and(|code| codes.contains(&code))
}
