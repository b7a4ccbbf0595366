//! Which files a model may read besides its own. Whatever it reads can become a weight, and so an output.

use std::cell::OnceCell;
use std::collections::VecDeque;
use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Component, Path, PathBuf};

use foldhash::HashSet;

use super::staged::is_temporary;
use super::{Identity, folder_of, identity};
use crate::Problem;

/// The search for a hard link's hidden name gives up after this many directory entries, and the link is refused.
const MAX_SEARCHED_ENTRIES: usize = 50_000;

/// The folder of a model. Only path components below it are checked for being hidden, because the user chose the rest.
pub(crate) struct ModelFolder<'a> {
    model: &'a Path,
    /// Its real path.
    folder: PathBuf,
    hidden_files: OnceCell<Option<HashSet<Identity>>>,
}

impl<'a> ModelFolder<'a> {
    pub fn of(model: &'a Path) -> io::Result<Self> {
        Ok(Self { model, folder: folder_of(model).canonicalize()?, hidden_files: OnceCell::new() })
    }

    /// The real path of a location that the model names, if the model may read it.
    pub fn resolve(&self, location: &Path) -> Result<PathBuf, Problem> {
        let outside = |remedy| Problem::invalid(format!("it lies outside the model's folder{remedy}"));
        if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside(""));
        }
        let named = self.folder.join(location);
        let is_exempt = |name: &OsStr| is_temporary(name) || self.is_own_data(name);
        // Before the file is looked up, so that the error does not tell whether it exists.
        self.check_names(&named, is_exempt)?;
        let real = named.canonicalize()?;
        if !real.starts_with(&self.folder) && !self.is_in_hugging_face_cache(&named, &real) {
            let remedy = "; the model is a link, so load the file that it leads to";
            return Err(outside(if self.model.is_symlink() { remedy } else { "" }));
        }
        self.check_visible(&real, is_exempt)?;
        Ok(real)
    }

    /// Refuses a real path that is hidden, or is a hard link to a hidden file. `is_exempt` lets a file's own name pass.
    pub fn check_visible(&self, real: &Path, is_exempt: impl Fn(&OsStr) -> bool) -> Result<(), Problem> {
        self.check_names(real, is_exempt)?;
        let metadata = real.metadata()?;
        if !has_hard_links(&metadata) {
            return Ok(());
        }
        let Some(hidden_files) = self.hidden_files.get_or_init(|| self.find_hidden_files()) else {
            return Err(Problem::invalid(format!(
                "it is a hard link, and the model's folder has over {MAX_SEARCHED_ENTRIES} entries, too many to search \
                 for a hidden name of it; copy the file"
            )));
        };
        if hidden_files.contains(&identity(&metadata)) {
            return Err(Problem::invalid("it is a hard link to a hidden file, which a model may not read; copy it"));
        }
        Ok(())
    }

    /// Checks the components of `path` that it does not share with the folder.
    fn check_names(&self, path: &Path, is_exempt: impl Fn(&OsStr) -> bool) -> Result<(), Problem> {
        for part in path.ancestors().take_while(|part| !self.folder.starts_with(part)) {
            let Some(name) = part.file_name() else { continue };
            if is_hidden(part) && !(part == path && is_exempt(name)) {
                return Err(Problem::invalid(format!(
                    "{name:?} is hidden, and a model may not read hidden files or folders"
                )));
            }
        }
        Ok(())
    }

    /// Whether `name` is one that a save gives to this model's data: `MODEL.data` or `MODEL.1.data`. Such a name is
    /// hidden if the model's own is.
    fn is_own_data(&self, name: &OsStr) -> bool {
        let is_data = |name: &Path| name.extension().is_some_and(|extension| extension == "data");
        let is_onnx = self.model.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("onnx"));
        let model = self.model.file_name().unwrap_or_default().as_encoded_bytes();
        is_onnx && is_data(name.as_ref()) && name.as_encoded_bytes().starts_with(model)
    }

    /// Whether the model and the file that it names are both blobs of the repository whose snapshot holds them.
    fn is_in_hugging_face_cache(&self, named: &Path, real: &Path) -> bool {
        let Ok(real_model) = self.model.canonicalize() else { return false };
        let snapshots = self.folder.ancestors().filter(|folder| folder.ends_with("snapshots"));
        snapshots
            .filter_map(Path::parent)
            .any(|repository| is_blob(repository, self.model, &real_model) && is_blob(repository, named, real))
    }

    /// The hidden files in the folder, and the files in its hidden folders. `None` if there are too many entries.
    fn find_hidden_files(&self) -> Option<HashSet<Identity>> {
        let mut found = HashSet::default();
        let mut remaining = MAX_SEARCHED_ENTRIES;
        let mut folders = VecDeque::from([(self.folder.clone(), false)]);
        while let Some((folder, is_folder_hidden)) = folders.pop_front() {
            for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
                remaining = remaining.checked_sub(1)?;
                let Ok(metadata) = entry.metadata() else { continue };
                let name = entry.file_name();
                let is_exempt = !metadata.is_dir() && (is_temporary(&name) || self.is_own_data(&name));
                let hidden = is_folder_hidden || is_hidden(&entry.path()) && !is_exempt;
                if metadata.is_dir() {
                    folders.push_back((entry.path(), hidden));
                } else if hidden {
                    found.insert(identity(&metadata));
                }
            }
        }
        Some(found)
    }
}

/// Whether `link` leads to `REPOSITORY/blobs/ETAG`, and that is the file `real` or a link to it in the store that all
/// repositories share, `HUB/blobs/XX/HASH`. Neither `blobs` is resolved, so an imitation cannot make it lead elsewhere.
fn is_blob(repository: &Path, link: &Path, real: &Path) -> bool {
    let blobs = repository.join("blobs");
    let Ok(target) = link.read_link() else { return false };
    if !folder_of(&folder_of(link).join(target)).canonicalize().is_ok_and(|folder| folder == blobs) {
        return false;
    }
    let is_hash = |name: &&str| name.len() == 64 && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
    let hash = real.file_name().and_then(OsStr::to_str).filter(is_hash);
    real.parent() == Some(&blobs)
        || hash.is_some_and(|hash| real == repository.with_file_name("blobs").join(&hash[..2]).join(hash))
}

/// Whether its name starts with a dot, or the system marks it as hidden.
fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")) || has_hidden_flag(path)
}

#[cfg(windows)]
fn has_hidden_flag(path: &Path) -> bool {
    use std::os::windows::fs::MetadataExt;
    const FILE_ATTRIBUTE_HIDDEN: u32 = 2;
    path.symlink_metadata().is_ok_and(|metadata| metadata.file_attributes() & FILE_ATTRIBUTE_HIDDEN != 0)
}

#[cfg(target_os = "macos")]
fn has_hidden_flag(path: &Path) -> bool {
    use std::os::macos::fs::MetadataExt;
    path.symlink_metadata().is_ok_and(|metadata| metadata.st_flags() & libc::UF_HIDDEN != 0)
}

#[cfg(not(any(windows, target_os = "macos")))]
fn has_hidden_flag(_: &Path) -> bool {
    false
}

#[cfg(unix)]
fn has_hard_links(metadata: &Metadata) -> bool {
    metadata.is_file() && std::os::unix::fs::MetadataExt::nlink(metadata) > 1
}

#[cfg(not(unix))]
fn has_hard_links(_: &Metadata) -> bool {
    false
}
