//! Loading: from bytes to compiled code.

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock};

use sha2::{Digest, Sha256};
use wasmtime::Engine;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::{Component, ComponentExportIndex, InstancePre};

use crate::budget::{GuestKind, Peaks};
use crate::cache::Cache;
use crate::compile::{Compiler, compile};
use crate::engine::{NanMode, engine, with_enough_stack};
use crate::error::describe;
use crate::files::Folders;
use crate::{Cancel, Error, ErrorKind, Grants, Guest, Host, Limits, escape, link, scan};

/// What the sandbox needs to know about the WIT package `tensorcell:plugin`. Interfaces go by their short names.
#[derive(Clone, Copy, Debug)]
pub struct Contract {
    /// The interfaces that a component may import, besides WASI's.
    pub imports: &'static [&'static str],
    /// A component that exports this interface computes NaNs as the CPU does, which is faster than canonical ones.
    pub native_nan_export: &'static str,
}

/// How a plugin is loaded, and what it may use.
#[derive(Clone, Debug, Default)]
pub struct LoadOptions {
    /// The file's SHA-256 in hexadecimal. Any other file is refused before it is parsed.
    pub sha256: Option<String>,
    /// Limits on each call.
    pub limits: Limits,
    /// The folders that it may use.
    pub grants: Grants,
    /// Compiles it in a child process, under a hard cap on memory. Without one it is compiled in this process, and only
    /// an estimate bounds the memory. A plugin that is in the cache starts no process.
    pub compiler: Option<Compiler>,
}

/// A compiled component with its limits and granted folders. It holds no guest state, clones cheaply and can be called
/// from many threads.
#[derive(Clone)]
pub struct Sandbox {
    pub(crate) code: Arc<Code>,
    pub(crate) limits: Limits,
    pub(crate) folders: Arc<Folders>,
    pub(crate) peaks: Option<Peaks>,
}

pub(crate) struct Code {
    pub engine: &'static Engine,
    pub kind: GuestKind,
    label: String,
    sha256: String,
    component: Component,
    exports: HashMap<String, ComponentExportIndex>,
    /// An `InstancePre` for each kind of host that has called it.
    linked: RwLock<HashMap<TypeId, Box<dyn Any + Send + Sync>>>,
}

impl Sandbox {
    /// Loads a `.wasm` component from a file. Within [`Cancel::during`], that flag stops it.
    pub fn load(path: &Path, contract: &Contract, options: &LoadOptions) -> Result<Self, Error> {
        let label = path.display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(scan::MAX_FILE_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| ErrorKind::Unreadable(error.to_string()).of(&escape(&label)))?;
        Self::from_bytes(&label, &bytes, contract, options)
    }

    /// Loads a component from memory. `label` names it in errors.
    pub fn from_bytes(label: &str, bytes: &[u8], contract: &Contract, options: &LoadOptions) -> Result<Self, Error> {
        let label = escape(label);
        let folders = Folders::open(&options.grants).map_err(|kind| kind.of(&label))?;
        let code = with_enough_stack(|| Code::new(&label, bytes, contract, options)).map_err(|kind| kind.of(&label))?;
        Ok(Self { code: Arc::new(code), limits: options.limits, folders: Arc::new(folders), peaks: None })
    }

    /// The same component under other limits.
    pub fn with_limits(&self, limits: Limits) -> Self {
        Self { limits, ..self.clone() }
    }

    /// The limits on each call.
    pub fn limits(&self) -> Limits {
        self.limits
    }

    /// The functions that it imports, such as `files.read` and `wasi:random/random.get-random-u64`.
    pub fn imports(&self) -> Vec<String> {
        let engine = self.code.engine;
        let mut found = Vec::new();
        for (name, import) in self.code.component.component_type().imports(engine) {
            let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
            let interface = link::interface_of(name).or(name.split('@').next()).unwrap_or(name);
            let functions = instance.exports(engine).filter(|(_, it)| matches!(it.ty, ComponentItem::ComponentFunc(_)));
            found.extend(functions.map(|(function, _)| escape(&format!("{interface}.{function}"))));
        }
        found
    }

    /// The path or label that it was loaded under.
    pub fn label(&self) -> &str {
        &self.code.label
    }

    /// The SHA-256 of its file, in lower-case hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.code.sha256
    }
}

impl Code {
    fn new(label: &str, bytes: &[u8], contract: &Contract, options: &LoadOptions) -> Result<Self, ErrorKind> {
        let sha256 = format!("{:x}", Sha256::digest(bytes));
        if let Some(pin) = options.sha256.as_ref().filter(|pin| !pin.trim().eq_ignore_ascii_case(&sha256)) {
            return Err(ErrorKind::DigestMismatch { expected: escape(pin).into(), actual: sha256.into() });
        }
        scan::check_header(bytes)?;
        let nans = if scan::exports(bytes, contract.native_nan_export)? { NanMode::Native } else { NanMode::Canonical };
        let engine = engine(nans)?;
        let cache = Cache::open();
        let component = match cache.as_ref().and_then(|cache| cache.load(engine, &sha256)) {
            Some(component) => component,
            None => {
                let code = compile(bytes, nans, options.limits, options.compiler.as_ref(), &Cancel::current())?;
                // SAFETY: the code is from this engine, or from a program that the caller trusts and whose engine has
                // the same fingerprint.
                #[allow(unsafe_code)]
                let component = unsafe { Component::deserialize(engine, &code) };
                let component = component.map_err(|error| ErrorKind::Unavailable(describe(&error)))?;
                // A cache that cannot be written costs only time.
                let _ = cache.map(|cache| cache.store(engine, &sha256, &code));
                component
            }
        };
        link::check_imports(&component, contract.imports)?;
        let export = |name| Some((link::interface_of(name)?.to_owned(), component.get_export_index(None, name)?));
        let ty = component.component_type();
        let exports = ty.exports(engine).filter_map(|(name, _)| export(name)).collect();
        let kind = GuestKind::of_file(bytes.len());
        Ok(Self { engine, kind, label: label.to_owned(), sha256, component, exports, linked: RwLock::default() })
    }

    pub fn export(&self, interface: &str, function: &str) -> Option<ComponentExportIndex> {
        self.component.get_export_index(Some(self.exports.get(interface)?), function)
    }

    pub fn linked<H: Host>(&self) -> Result<InstancePre<Guest<H>>, ErrorKind> {
        let known = self.linked.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(linked) = known.get(&TypeId::of::<H>()).and_then(|any| any.downcast_ref()) {
            return Ok(InstancePre::clone(linked));
        }
        drop(known);
        let linked = link::link::<H>(&self.component)?;
        self.linked.write().unwrap_or_else(PoisonError::into_inner).insert(TypeId::of::<H>(), Box::new(linked.clone()));
        Ok(linked)
    }
}
