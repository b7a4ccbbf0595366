//! Rust: an ordinary `cdylib` crate, built by cargo.

use std::path::Path;
use std::process::Command;
use std::{env, fs};

use serde_json::Value;

use super::Language;
use crate::error::At;
use crate::tool::Tool;
use crate::{Error, Project, Result, embedded};

pub static RUST: Language =
    Language { name: "rust", source: "src/lib.rs", sdks: &["rust"], prepare, compile, incremental: true };

const TARGET: &str = "wasm32-unknown-unknown";
const INSTALL: &str = "curl https://sh.rustup.rs -sSf | sh -s -- -y --target wasm32-unknown-unknown";
const CARGO: Tool = Tool { name: "cargo", install: INSTALL };
const RUSTC: Tool = Tool { name: "rustc", install: INSTALL };
const LIBRARY: Tool =
    Tool { name: "Rust's wasm32-unknown-unknown target", install: "rustup target add wasm32-unknown-unknown" };

/// The SDK's own manifest inherits from our workspace, which the project lacks.
const SDK_MANIFEST: &str = concat!(
    "[package]\nname = \"tensorcell-sdk\"\nedition = \"2024\"\nversion = \"",
    env!("CARGO_PKG_VERSION"),
    r#""

[dependencies]
bytemuck = { version = "1.25", features = ["extern_crate_alloc"] }
wit-bindgen = { version = "0.61", default-features = false, features = ["macros", "realloc", "std"] }
"#
);

fn prepare(project: &Project) -> Result {
    embedded::write_if_changed(&project.sdk().join("Cargo.toml"), SDK_MANIFEST)
}

fn compile(project: &Project) -> Result<Vec<u8>> {
    let mut rustc = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    let library = RUSTC.run(rustc.current_dir(&project.dir).args(["--print", "target-libdir", "--target", TARGET]))?;
    if !Path::new(String::from_utf8_lossy(&library).trim_end()).is_dir() {
        return Err(LIBRARY.missing());
    }
    let mut cargo = Command::new("cargo");
    cargo.current_dir(&project.dir);
    cargo.args(["build", "--lib", "--release", "--target", TARGET, "--message-format=json-render-diagnostics"]);
    let messages = CARGO.run(&mut cargo)?;
    // The project's own library is the last to be built.
    let module = serde_json::Deserializer::from_slice(&messages)
        .into_iter::<Value>()
        .map_while(Result::ok)
        .filter_map(|message| message["filenames"].as_array().cloned())
        .flatten()
        .filter_map(|file| file.as_str().filter(|file| file.ends_with(".wasm")).map(String::from))
        .last()
        .ok_or_else(|| Error::Build("cargo made no .wasm file; Cargo.toml needs `crate-type = [\"cdylib\"]`".into()))?;
    fs::read(&module).at(module.as_ref())
}
