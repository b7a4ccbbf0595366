//! Loads a plugin and reads its manifest.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use tensorcell_sandbox::native::NativeGuest;
use tensorcell_sandbox::{
    Call, Cancel, Contract, Error, ErrorKind, Grants, HOST_VERSION, Limits, LoadOptions, MAX_FILE_BYTES, Peak, Running,
    Sandbox, one_line,
};

use crate::Manifest;
use crate::python::{self, Origin};

pub(crate) const CONTRACT: Contract =
    Contract { imports: include!(concat!(env!("OUT_DIR"), "/interfaces.rs")), native_nan_export: "operators" };

/// A compiled plugin. It holds no guest state, clones cheaply and can be called from many threads.
#[derive(Clone)]
pub struct Plugin {
    sandbox: Sandbox,
    manifest: Arc<Manifest>,
    origin: Origin,
}

impl Plugin {
    /// Loads a `.wasm` component, a `.py` file or a folder with a `plugin.py`. Within [`Cancel::during`], that flag
    /// stops it.
    pub fn load(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self, Error> {
        let path = path.as_ref();
        Self::from_bytes(&path.display().to_string(), &Self::read(path)?, options)
    }

    /// What [`load`](Self::load) gives to [`from_bytes`](Self::from_bytes), and what the plugin's digest covers: a
    /// file's contents, or a folder's modules with their paths.
    pub fn read(path: &Path) -> Result<Vec<u8>, Error> {
        let read_file = || {
            let mut bytes = Vec::new();
            let read = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes));
            read.map(|_| bytes).map_err(|error| ErrorKind::Unreadable(error.to_string()))
        };
        let bytes = if path.is_dir() { python::pack(path) } else { read_file() };
        bytes.map_err(|kind| kind.of(&path.display().to_string()))
    }

    /// Loads a plugin from memory. `label` names it in errors, and gives a Python plugin its name.
    pub fn from_bytes(label: &str, bytes: &[u8], options: &LoadOptions) -> Result<Self, Error> {
        let component = || Ok((Sandbox::from_bytes(label, bytes, &CONTRACT, options)?, Origin::Foreign));
        let (sandbox, origin) = python::load(label, bytes, options).unwrap_or_else(component)?;
        Self::describe(sandbox, origin)
    }

    /// Wraps code that runs in this process, outside the sandbox and without limits.
    #[doc(hidden)]
    pub fn native(label: &str, guest: Box<dyn NativeGuest>, grants: &Grants) -> Result<Self, Error> {
        Self::describe(Sandbox::native(label, guest, &CONTRACT, grants)?, Origin::Foreign)
    }

    /// Loads a component that is part of the program into `cell`, unless it is there already.
    pub fn embedded(cell: &OnceLock<Self>, bytes: &[u8]) -> Result<Self, Error> {
        if let Some(plugin) = cell.get() {
            return Ok(plugin.clone());
        }
        let plugin = Self::from_bytes("tensorcell", bytes, &LoadOptions::default())?;
        Ok(cell.get_or_init(|| plugin).clone())
    }

    fn describe(sandbox: Sandbox, origin: Origin) -> Result<Self, Error> {
        let read_manifest = |guest: &mut Running<()>| {
            let (json,): (Result<String, String>,) = guest.invoke("manifest", "describe", (HOST_VERSION,))?;
            let json = json.map_err(|reason| ErrorKind::Declined(one_line(&reason)))?;
            Ok(Manifest::parse(&json)?)
        };
        let manifest = sandbox.call((), Call { cancel: Cancel::current(), ..Call::default() }, read_manifest).result?;
        Ok(Self { sandbox, manifest: Arc::new(manifest), origin })
    }

    /// What it offers.
    pub fn manifest(&self) -> &Manifest {
        &self.manifest
    }

    /// The sandbox in which to call it.
    pub fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    /// The same plugin under other limits.
    pub fn with_limits(&self, limits: Limits) -> Self {
        Self { sandbox: self.sandbox.with_limits(limits), manifest: self.manifest.clone(), origin: self.origin }
    }

    /// The limits on each call.
    pub fn limits(&self) -> Limits {
        self.sandbox.limits()
    }

    /// The same plugin, which from now on records its [`peaks`](Self::peaks). Clones share them.
    pub fn with_peaks(&self) -> Self {
        Self { sandbox: self.sandbox.with_peaks(), manifest: self.manifest.clone(), origin: self.origin }
    }

    /// The peak usage of each task so far, such as `pass fold-bn`.
    pub fn peaks(&self) -> Vec<(String, Peak)> {
        self.sandbox.peaks()
    }

    /// The functions that it imports, such as `files.read` and `wasi:random/random.get-random-u64`.
    pub fn imports(&self) -> Vec<String> {
        self.sandbox.imports()
    }

    /// Whether it runs in Tensorcell's own Python interpreter, whose [`imports`](Self::imports) say nothing about it.
    pub fn uses_our_interpreter(&self) -> bool {
        self.origin == Origin::OurInterpreter
    }

    /// The path or label that it was loaded under.
    pub fn label(&self) -> &str {
        self.sandbox.label()
    }

    /// The SHA-256 of its file, in lower-case hexadecimal.
    pub fn sha256(&self) -> &str {
        self.sandbox.sha256()
    }
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plugin").field("label", &self.label()).field("sha256", &self.sha256()).finish_non_exhaustive()
    }
}
