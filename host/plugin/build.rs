//! Lists the interfaces that the worlds of the WIT package import.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs, io};

const WIT: &str = "../../wit";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={WIT}");
    let mut interfaces = BTreeSet::new();
    for entry in fs::read_dir(WIT)? {
        let path = entry?.path();
        if path.extension().is_some_and(|extension| extension == "wit") {
            interfaces.extend(fs::read_to_string(path)?.lines().filter_map(imported_interface));
        }
    }
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("interfaces.rs"), format!("&{:?}", Vec::from_iter(interfaces)))
}

/// `log` for the line `import log;`.
fn imported_interface(line: &str) -> Option<String> {
    let (name, _) = line.trim_start().strip_prefix("import ")?.split_once(';')?;
    Some(name.trim().to_owned())
}
