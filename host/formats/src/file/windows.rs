//! Replacing a file that is mapped, as a loaded model's is. Windows refuses that, but lets the file be renamed.

use std::fs::{self, File, FileTimes};
use std::io;
use std::os::windows::fs::{FileTimesExt, OpenOptionsExt};
use std::path::Path;
use std::time::SystemTime;

use tempfile::TempPath;

use super::staged::temporary_name;
use super::{flush, folder_of};

const DELETE: u32 = 0x1_0000;
const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x400_0000;

/// Puts `new` in the place of `target`, in one step if it can, and else after moving the old file aside.
pub(super) fn replace(new: TempPath, target: &Path) -> io::Result<()> {
    let is_writable = || fs::metadata(target).is_ok_and(|old| old.is_file() && !old.permissions().readonly());
    let new = match new.persist(target) {
        Err(refusal) if refusal.error.kind() == io::ErrorKind::PermissionDenied && is_writable() => refusal.path,
        done => return Ok(done?),
    };
    // Cleanup is disabled so that the old file survives any failure from here on.
    let aside = temporary_name().disable_cleanup(true).make_in(folder_of(target), |name| fs::rename(target, name))?;
    if let Err(failure) = new.persist(target) {
        fs::rename(aside.path(), target)?;
        return Err(failure.error);
    }
    // The old file is deleted only once the new name is on the disk.
    flush::folder(folder_of(target))?;
    // The save has succeeded even if these steps fail. NTFS tunnelling gives the new file the old one's creation time,
    // which maps use as the file's identity, so reset it. A plain deletion may be refused while the file is mapped.
    let created = FileTimes::new().set_created(SystemTime::now());
    let _ = File::options().write(true).open(target).and_then(|file| file.set_times(created));
    let _ = File::options().access_mode(DELETE).custom_flags(FILE_FLAG_DELETE_ON_CLOSE).open(aside.path());
    Ok(())
}
