//! Lists the files of a graph, and refuses a list that would add stray edges, repeat edges or lose them.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use foldhash::HashSet;

use super::has_tcgraph_extension;
use crate::error::at;
use crate::file::{folder_of, real_path};
use crate::{Error, Problem};

/// It ends the search in folders that link to themselves.
const MAX_FOLDER_DEPTH: usize = 16;
/// The most files that a message names.
const MAX_EXAMPLES: usize = 5;
const COMPRESSION_SUFFIXES: [&str; 6] = ["gz", "gzip", "bz2", "xz", "zst", "lz4"];

/// Replaces each folder with the files in it and below it, except those in `skipped`. `output` is the file that the
/// caller will write.
pub fn list_files(paths: &[PathBuf], skipped: &[&Path], output: Option<&Path>) -> Result<Vec<PathBuf>, Error> {
    let skipped = Vec::from_iter(skipped.iter().map(|path| real_path(path)));
    let mut files = Vec::new();
    for path in paths {
        if !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        list_folder(path, 0, &skipped, output, &mut files)?;
        at(path, || check_parts(path, &files[before..]))?;
    }
    let mut seen = HashSet::default();
    if let Some(file) = files.iter().find(|file| !seen.insert(real_path(file))) {
        return refuse(file, "this file is among the inputs twice, which would double its edges; list it once");
    }
    // One `.tcgraph` file may be saved in its own place, to add node data or indexes.
    let is_one_graph = matches!(&files[..], [file] if paths[0] == *file && has_tcgraph_extension(file));
    match output.filter(|output| !is_one_graph && output.exists() && seen.contains(&real_path(output))) {
        Some(output) => refuse(output, "this file is an input, and the output would overwrite it; choose another name"),
        None => Ok(files),
    }
}

fn refuse<T>(path: &Path, reason: &str) -> Result<T, Error> {
    at(path, || Err(Problem::invalid(reason.to_owned())))
}

fn list_folder(
    folder: &Path,
    depth: usize,
    skipped: &[PathBuf],
    output: Option<&Path>,
    files: &mut Vec<PathBuf>,
) -> Result<(), Error> {
    if let Some(output) = output.filter(|output| real_path(folder_of(output)).starts_with(real_path(folder))) {
        let reason = format!("the output is inside the input folder {}", folder.display());
        return refuse(output, &format!("{reason}, whose files are all read as edges; save it outside that folder"));
    }
    let mut names = at(folder, || match depth {
        MAX_FOLDER_DEPTH => Err(Problem::invalid(format!("folders are nested more than {MAX_FOLDER_DEPTH} deep"))),
        _ => fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name())).collect::<Result<Vec<_>, _>>(),
    })?;
    // Spark and Hadoop keep markers and checksums in files such as `_SUCCESS` and `.part-00000.crc`.
    names.retain(|name| !matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]));
    names.sort_by_cached_key(|name| (natural_key(name.as_encoded_bytes()), name.clone()));
    for path in names.into_iter().map(|name| folder.join(name)) {
        if path.is_dir() {
            list_folder(&path, depth + 1, skipped, output, files)?;
        } else if !skipped.contains(&real_path(&path)) {
            files.push(path);
        }
    }
    Ok(())
}

/// Many files that hold no edges can be read as if they did, such as a README or an array of coordinates.
fn check_parts(folder: &Path, files: &[PathBuf]) -> Result<(), Problem> {
    if files.is_empty() {
        return Err(Problem::invalid("the folder has no files with edges"));
    }
    let mut extensions = HashSet::default();
    let is_empty = |file: &Path| file.metadata().is_ok_and(|it| it.is_file() && it.len() == 0);
    let examples = files.iter().filter(|file| !is_empty(file) && extensions.insert(format_extension(file)));
    let names = examples.take(MAX_EXAMPLES).map(|file| file.strip_prefix(folder).unwrap_or(file).display().to_string());
    let names = Vec::from_iter(names);
    let [others @ .., last] = &names[..] else { return Ok(()) };
    if others.is_empty() {
        return Ok(());
    }
    Err(Problem::invalid(format!(
        "the folder has files with different extensions, such as {} and {last}; list the files that hold edges and \
         convert those, or move the others out",
        others.join(", ")
    )))
}

/// The extension in lower case, before any that stand for a compression or a part's number, as in `edges.csv.01.gz`.
fn format_extension(file: &Path) -> Option<OsString> {
    let extension = file.extension()?.to_ascii_lowercase();
    let is_number = extension.as_encoded_bytes().iter().all(u8::is_ascii_digit);
    if is_number || COMPRESSION_SUFFIXES.iter().any(|&suffix| extension == suffix) {
        return format_extension(Path::new(file.file_stem()?));
    }
    Some(extension)
}

/// Pads each number in a name with zeros, so that `part-2` sorts before `part-10`.
fn natural_key(name: &[u8]) -> Vec<u8> {
    let mut key = Vec::new();
    for run in name.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()) {
        if run[0].is_ascii_digit() {
            key.resize(key.len() + 20usize.saturating_sub(run.len()), b'0');
        }
        key.extend_from_slice(run);
    }
    key
}
