//! Our own interpreter: built once for each machine, and loaded once in each process.

use std::sync::OnceLock;

use sha2::{Digest, Sha256};
use tensorcell_sandbox::{Cache, Error, ErrorKind, Grants, LoadOptions, Sandbox};

use super::{componentize, embedded};
use crate::plugin::CONTRACT;

static SHARED: OnceLock<Sandbox> = OnceLock::new();

/// The compiled interpreter. `label` is the plugin that needs it.
pub fn shared(label: &str, options: &LoadOptions) -> Result<Sandbox, Error> {
    if let Some(interpreter) = SHARED.get() {
        return Ok(interpreter.clone());
    }
    let bytes = bytes().map_err(|kind| kind.of(label))?;
    let interpreter = Sandbox::from_bytes(label, &bytes, &CONTRACT, &self::options(options))?;
    Ok(SHARED.get_or_init(|| interpreter).clone())
}

/// A plugin's pin and grants are not its interpreter's.
pub fn options(plugin: &LoadOptions) -> LoadOptions {
    LoadOptions { sha256: None, grants: Grants::default(), ..plugin.clone() }
}

/// The component, from the cache or else from componentize-py.
pub fn bytes() -> Result<Vec<u8>, ErrorKind> {
    let Some(cache) = Cache::interpreters() else { return componentize::build() };
    let key = key();
    if let Some(entry) = cache.read(&key) {
        return Ok(entry.to_vec());
    }
    let _lock = cache.lock(&key)?;
    if let Some(entry) = cache.read(&key) {
        return Ok(entry.to_vec());
    }
    let bytes = componentize::build()?;
    // A cache that cannot be written costs only time.
    let _ = cache.write(&key, &bytes);
    Ok(bytes)
}

/// Whether this machine built the component. No two builds are equal, and this starts none.
pub fn is_ours(component: &[u8]) -> bool {
    Cache::interpreters().and_then(|cache| cache.read(&key())).is_some_and(|entry| *entry == *component)
}

/// Covers all that the interpreter is built from, but for the WIT's comments.
fn key() -> String {
    let mut digest = Sha256::new_with_prefix(componentize::VERSION);
    let wit = embedded::WIT.iter().flat_map(|(_, text)| text.lines()).map(str::trim);
    for line in embedded::INTERPRETER.lines().chain(wit.filter(|line| !line.is_empty() && !line.starts_with("//"))) {
        digest.update(line);
        digest.update("\n");
    }
    format!("python-{:x}", digest.finalize())
}
