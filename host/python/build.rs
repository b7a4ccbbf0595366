//! Copies the Python SDK to `OUT_DIR`, from where maturin adds it to the wheel. See `include` in `pyproject.toml`.

use std::path::Path;
use std::{env, fs, io};

const SDK: &str = "../../guest-sdk/python/tensorcell_sdk";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SDK}");
    let copy = Path::new(&env::var_os("OUT_DIR").expect("cargo sets OUT_DIR")).join("tensorcell_sdk");
    if copy.exists() {
        fs::remove_dir_all(&copy)?;
    }
    copy_folder(Path::new(SDK), &copy)
}

fn copy_folder(from: &Path, to: &Path) -> io::Result<()> {
    fs::create_dir(to)?;
    for entry in fs::read_dir(from)? {
        let entry = entry?;
        let target = to.join(entry.file_name());
        if !entry.file_type()?.is_dir() {
            fs::copy(entry.path(), target)?;
        } else if entry.file_name() != "__pycache__" {
            copy_folder(&entry.path(), &target)?;
        }
    }
    Ok(())
}
