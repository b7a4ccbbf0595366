//! Loading: from bytes to compiled code.

use std::collections::HashMap;
use std::sync::Arc;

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
use crate::interpreter::Interpreted;
use crate::link::LinkCache;
use crate::native::NativeCode;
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
    pub(crate) program: Program,
    pub(crate) kind: GuestKind,
    pub(crate) label: Arc<str>,
    pub(crate) sha256: Arc<str>,
    pub(crate) limits: Limits,
    pub(crate) folders: Arc<Folders>,
    pub(crate) peaks: Option<Peaks>,
    pub(crate) interpreted: Option<Arc<Interpreted>>,
}

#[derive(Clone)]
pub(crate) enum Program {
    Wasm(Arc<Code>),
    Native(Arc<NativeCode>),
}

/// A compiled component.
pub(crate) struct Code {
    pub engine: &'static Engine,
    component: Component,
    exports: HashMap<String, ComponentExportIndex>,
    linked: LinkCache,
}

impl Sandbox {
    /// Loads a component from memory. `label` names it in errors. Within [`Cancel::during`], that flag stops it.
    pub fn from_bytes(label: &str, bytes: &[u8], contract: &Contract, options: &LoadOptions) -> Result<Self, Error> {
        let failed = |kind: ErrorKind| kind.of(label);
        let folders = Folders::open(&options.grants).map_err(failed)?;
        let sha256 = options.check_file(bytes).map_err(failed)?;
        let code = with_enough_stack(|| Code::new(&sha256, bytes, contract, options)).map_err(failed)?;
        Ok(Self {
            program: Program::Wasm(Arc::new(code)),
            kind: GuestKind::of_file(bytes.len()),
            label: escape(label).into(),
            sha256: sha256.into(),
            limits: options.limits,
            folders: Arc::new(folders),
            peaks: None,
            interpreted: None,
        })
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
        let Program::Wasm(code) = &self.program else { return Vec::new() };
        let engine = code.engine;
        let mut found = Vec::new();
        for (name, import) in code.component.component_type().imports(engine) {
            let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
            let interface = link::interface_of(name).or(name.split('@').next()).unwrap_or(name);
            let functions = instance.exports(engine).filter(|(_, it)| matches!(it.ty, ComponentItem::ComponentFunc(_)));
            found.extend(functions.map(|(function, _)| escape(&format!("{interface}.{function}"))));
        }
        found
    }

    /// The path or label that it was loaded under.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The SHA-256 of its file, in lower-case hexadecimal.
    pub fn sha256(&self) -> &str {
        &self.sha256
    }
}

impl LoadOptions {
    /// Returns the SHA-256 of a plugin's file, unless another is pinned or the file is too large.
    pub fn check_file(&self, bytes: &[u8]) -> Result<String, ErrorKind> {
        let sha256 = format!("{:x}", Sha256::digest(bytes));
        match self.sha256.as_ref().filter(|pin| !pin.trim().trim_start_matches("sha256:").eq_ignore_ascii_case(&sha256))
        {
            Some(pin) => Err(ErrorKind::DigestMismatch { expected: escape(pin).into(), actual: sha256.into() }),
            None => scan::check_size(bytes).map(|()| sha256),
        }
    }
}

impl Code {
    fn new(sha256: &str, bytes: &[u8], contract: &Contract, options: &LoadOptions) -> Result<Self, ErrorKind> {
        scan::check_header(bytes)?;
        let nans = if scan::exports(bytes, contract.native_nan_export)? { NanMode::Native } else { NanMode::Canonical };
        let engine = engine(nans)?;
        let cache = Cache::open();
        let cached = || cache.as_ref().and_then(|cache| cache.load(engine, sha256));
        let mut component = cached();
        let mut _lock = None;
        // An interpreter takes so long to compile that waiting for another process is better.
        if let (None, Some(cache), GuestKind::Interpreted) = (&component, &cache, GuestKind::of_file(bytes.len())) {
            _lock = cache.lock(sha256)?;
            component = cached();
        }
        let component = match component {
            Some(component) => component,
            None => {
                let code = compile(bytes, nans, options.limits, options.compiler.as_ref(), &Cancel::current())?;
                // SAFETY: the code is from this engine, or from a program that the caller trusts and whose engine has
                // the same fingerprint.
                #[allow(unsafe_code)]
                let component = unsafe { Component::deserialize(engine, &code) };
                let component = component.map_err(|error| ErrorKind::Unavailable(describe(&error)))?;
                // A cache that cannot be written costs only time.
                let _ = cache.map(|cache| cache.store(engine, sha256, &code));
                component
            }
        };
        link::check_imports(&component, contract.imports)?;
        let export = |name| Some((link::interface_of(name)?.to_owned(), component.get_export_index(None, name)?));
        let ty = component.component_type();
        let exports = ty.exports(engine).filter_map(|(name, _)| export(name)).collect();
        Ok(Self { engine, component, exports, linked: LinkCache::default() })
    }

    pub fn export(&self, interface: &str, function: &str) -> Option<ComponentExportIndex> {
        self.component.get_export_index(Some(self.exports.get(interface)?), function)
    }

    pub fn linked<H: Host>(&self) -> Result<InstancePre<Guest<H>>, ErrorKind> {
        self.linked.get_or_link(|| link::link::<H>(&self.component))
    }
}
