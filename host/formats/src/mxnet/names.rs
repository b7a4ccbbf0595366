//! How a symbol file and its parameter files are named: `NAME-symbol.json` and `NAME-0007.params`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::file::folder_of;

const SYMBOL: &str = "-symbol";

fn without_suffix<'a>(text: &'a str, suffix: &str) -> Option<&'a str> {
    let (start, end) = text.split_at_checked(text.len().checked_sub(suffix.len())?)?;
    end.eq_ignore_ascii_case(suffix).then_some(start)
}

fn prefix(symbol: &Path) -> String {
    let stem = symbol.file_stem().unwrap_or_default().to_string_lossy();
    without_suffix(&stem, SYMBOL).unwrap_or(&stem).to_owned()
}

fn number(digits: &str) -> Option<u64> {
    digits.parse().ok().filter(|_| digits.len() >= 4 && digits.bytes().all(|digit| digit.is_ascii_digit()))
}

pub fn epoch_of(params: &Path) -> Option<u64> {
    number(params.file_stem()?.to_str()?.rsplit_once('-')?.1)
}

pub fn params_for(symbol: &Path, epoch: u64) -> PathBuf {
    symbol.with_file_name(format!("{}-{epoch:04}.params", prefix(symbol)))
}

/// The parameter files of a symbol, the latest last. `NAME.params` has no epoch, and comes first.
pub fn params_beside(symbol: &Path) -> io::Result<Vec<(Option<u64>, PathBuf)>> {
    let prefix = prefix(symbol);
    let epoch = |name: &str| match without_suffix(name, ".params")?.strip_prefix(&prefix)? {
        "" => Some(None),
        rest => number(rest.strip_prefix('-')?).map(Some),
    };
    let mut found = Vec::new();
    for entry in fs::read_dir(folder_of(symbol))? {
        let name = entry?.file_name();
        found.extend(epoch(&name.to_string_lossy()).map(|epoch| (epoch, symbol.with_file_name(&name))));
    }
    // Opening a named pipe would block forever.
    found.retain(|(_, path)| path.is_file() || !path.exists());
    found.sort();
    Ok(found)
}

/// The other symbol file that would use the same parameter files, if it exists: `NAME-symbol.json` for `NAME.json`, and
/// the reverse.
pub fn symbol_sharing_params(symbol: &Path) -> Option<PathBuf> {
    let prefix = prefix(symbol);
    let suffix = if symbol.file_stem()? == prefix.as_str() { SYMBOL } else { "" };
    Some(symbol.with_file_name(format!("{prefix}{suffix}.json"))).filter(|other| other.exists())
}
