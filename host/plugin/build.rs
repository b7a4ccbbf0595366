//! Lists the interfaces that the worlds of the WIT package import, and the files that Python plugins need.

use std::collections::BTreeSet;
use std::path::{self, Path, PathBuf};
use std::{env, fs, io};

const WIT: &str = "../../wit";
const PYTHON_SDK: &str = "../../guest-sdk/python/tensorcell_sdk";

/// A path within some folder, with `/` on every system, and the whole path.
type File = (String, PathBuf);

fn main() -> io::Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed={WIT}");
    println!("cargo::rerun-if-changed={PYTHON_SDK}");
    let wit = files(Path::new(WIT), "", ".wit")?;
    let mut interfaces = BTreeSet::new();
    for (_, path) in &wit {
        interfaces.extend(fs::read_to_string(path)?.lines().filter_map(imported_interface));
    }
    fs::write(out.join("interfaces.rs"), format!("&{:?}", Vec::from_iter(interfaces)))?;
    fs::write(out.join("wit.rs"), embed(&wit))?;
    fs::write(out.join("python_sdk.rs"), embed(&files(Path::new(PYTHON_SDK), "", ".py")?))
}

/// `log` for the line `import log;`.
fn imported_interface(line: &str) -> Option<String> {
    let (name, _) = line.trim_start().strip_prefix("import ")?.split_once(';')?;
    Some(name.trim().to_owned())
}

fn files(folder: &Path, prefix: &str, suffix: &str) -> io::Result<Vec<File>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            found.extend(files(&entry.path(), &format!("{name}/"), suffix)?);
        } else if name.ends_with(suffix) {
            found.push((name, path::absolute(entry.path())?));
        }
    }
    found.sort();
    Ok(found)
}

/// An expression for each file's name and text.
fn embed(files: &[File]) -> String {
    let entries = files.iter().map(|(name, path)| format!("({name:?}, include_str!({path:?})),"));
    format!("&[{}]", String::from_iter(entries))
}
