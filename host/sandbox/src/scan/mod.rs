//! Checks a component's bytes before they are compiled, since the compiler has no limits of its own.
//!
//! A few kilobytes can take it gigabytes, so sizes alone say little. We estimate its work from all that we have seen it
//! depend on, with weights measured on x86-64.

mod code;
mod module;
mod types;
mod wiring;

use wasmparser::{BinaryReaderError, Chunk, Encoding, Parser, Payload, ValidPayload, Validator};

use self::module::Module;
use self::types::Types;
use self::wiring::{Component, Expanded};
use crate::ErrorKind;
use crate::link::interface_of;

/// Work for the compiler, in bytes that it allocates. A gigabyte takes it one to three seconds.
type Cost = u64;
const KB: Cost = 1000;
const MB: Cost = 1000 * KB;

/// The size of the largest file that is loaded.
pub const MAX_FILE_BYTES: usize = 128 << 20;
pub(crate) const MAX_INSTANCES: usize = 1000;
const MAX_FUNCTIONS: u64 = 200_000;
const MAX_MODULES: u64 = 256;
const MAX_COMPONENT_DEPTH: u64 = 8;
const MAX_FUNCTION_COST: Cost = 2000 * MB;
const MAX_COST: Cost = 100_000 * MB;
const MAX_WIRING_BYTES: u64 = 4 << 20;
const MAX_ITEMS: u64 = 200_000;
/// Items times the parts of the largest type.
const MAX_TYPE_VISITS: u64 = 100_000_000;
const MAX_TYPE_DEPTH: u64 = 100;
const MAX_NESTED_INSTANCES: u64 = 100;
const MAX_INSTANCE_BYTES: u64 = 256 << 20;

pub(crate) fn check_size(bytes: &[u8]) -> Result<(), ErrorKind> {
    at_most(bytes.len() as u64, MAX_FILE_BYTES as u64, "bytes in the file")
}

/// Refuses a file that is no component. This is cheap, and comes before the cache.
pub(crate) fn check_header(bytes: &[u8]) -> Result<(), ErrorKind> {
    if Parser::is_component(bytes) {
        Ok(())
    } else if Parser::is_core_wasm(bytes) {
        Err(ErrorKind::CoreModule)
    } else {
        Err(ErrorKind::NotWasm)
    }
}

/// Whether a component exports this interface of ours. It comes before the cache, so it skips all code.
pub(crate) fn exports(mut bytes: &[u8], interface: &str) -> Result<bool, ErrorKind> {
    let mut parser = Parser::new(0);
    while let Chunk::Parsed { mut consumed, payload } = parser.parse(bytes, true).map_err(invalid)? {
        match payload {
            Payload::ModuleSection { unchecked_range: nested, .. }
            | Payload::ComponentSection { unchecked_range: nested, .. } => consumed += nested.len(),
            Payload::ComponentExportSection(section) => {
                for export in section {
                    if interface_of(export.map_err(invalid)?.name.name) == Some(interface) {
                        return Ok(true);
                    }
                }
            }
            Payload::End(_) => break,
            _ => {}
        }
        bytes = bytes.get(consumed..).ok_or_else(|| ErrorKind::Invalid("the file is cut short".into()))?;
    }
    Ok(false)
}

/// How many of a component's functions can be compiled at once, in twice the memory that one may take.
pub(crate) struct Parallelism {
    pub threads: usize,
    /// The bytes that they may take beyond what one thread would.
    pub extra_memory: u64,
}

/// Refuses a component that would be too expensive to compile.
pub(crate) fn check_cost(bytes: &[u8], max_threads: usize) -> Result<Parallelism, ErrorKind> {
    check_wiring(bytes)?;
    let mut validator = Validator::new();
    let mut module = Module::default();
    let mut costs = Vec::new();
    let mut total = 0;
    for payload in Parser::new(0).parse_all(bytes) {
        let payload = payload.map_err(invalid)?;
        module.add(&payload).map_err(invalid)?;
        let cost = match validator.payload(&payload).map_err(invalid)? {
            ValidPayload::Func(function, body) => {
                code::cost(function.into_validator(Default::default()), &body, module.globals, MAX_FUNCTION_COST)?
            }
            ValidPayload::End(_) => {
                let Module { initializer_cost, other_cost, .. } = std::mem::take(&mut module);
                total += other_cost;
                initializer_cost
            }
            _ => continue,
        };
        total += cost;
        costs.push(cost);
        at_most(costs.len() as u64, MAX_FUNCTIONS, "functions")?;
        at_most(cost.div_ceil(MB), MAX_FUNCTION_COST / MB, "MB of the compiler's memory for one function")?;
        at_most(total.div_ceil(MB), MAX_COST / MB, "MB of work for the compiler")?;
    }
    costs.sort_unstable();
    let largest = costs.pop().unwrap_or(0);
    let mut parallelism = Parallelism { threads: 1, extra_memory: 0 };
    for cost in costs.into_iter().rev() {
        if parallelism.threads >= max_threads || largest + parallelism.extra_memory + cost > 2 * MAX_FUNCTION_COST {
            break;
        }
        parallelism.threads += 1;
        parallelism.extra_memory += cost;
    }
    Ok(parallelism)
}

/// This comes before validation, whose own time depends on what it bounds.
fn check_wiring(bytes: &[u8]) -> Result<(), ErrorKind> {
    let mut open = Vec::<Component>::new();
    let mut module = None::<Module>;
    let mut types = Types::default();
    let mut modules = 0;
    let mut wiring = 0;
    for payload in Parser::new(0).parse_all(bytes) {
        let payload = payload.map_err(invalid)?;
        match (&payload, &mut module) {
            (Payload::Version { encoding, .. }, _) => {
                modules += 1;
                at_most(modules, MAX_MODULES, "modules and components")?;
                at_most(open.len() as u64 + 1, MAX_COMPONENT_DEPTH, "levels of nested components")?;
                match encoding {
                    Encoding::Module => module = Some(Module::default()),
                    Encoding::Component => {
                        open.push(Component::default());
                        types.scopes.push(Vec::new());
                    }
                }
            }
            (Payload::End(_), Some(done)) => {
                let expanded = Expanded { bytes: done.instance_bytes, ..Expanded::default() };
                open.last_mut().into_iter().for_each(|outer| outer.modules.push(expanded));
                module = None;
            }
            (Payload::End(_), None) => {
                let done = open.pop().unwrap_or_default();
                open.last_mut().into_iter().for_each(|outer| outer.components.push((done.own, done.exported)));
                types.scopes.pop();
            }
            (_, Some(module)) => {
                module.add(&payload).map_err(invalid)?;
                at_most(module.instance_bytes, MAX_INSTANCE_BYTES, "bytes to set its instances up")?;
            }
            (Payload::CustomSection(_) | Payload::ModuleSection { .. } | Payload::ComponentSection { .. }, None) => {}
            (_, None) => {
                let section = payload.as_section().and_then(|(_, range)| bytes.get(range)).unwrap_or_default();
                wiring += section.len() as u64;
                at_most(wiring, MAX_WIRING_BYTES, "bytes that connect its modules")?;
                if matches!(payload, Payload::ComponentTypeSection(_) | Payload::CoreTypeSection(_)) {
                    // The parser recurses without a limit of its own. Every type within another begins like this.
                    let nested = section.windows(2).filter(|pair| matches!(pair, [1, 0x41 | 0x42] | [0 | 1, 0x50]));
                    at_most(nested.count() as u64, MAX_TYPE_DEPTH, "types of instances and modules within others")?;
                }
                let Some(component) = open.last_mut() else { continue };
                component.add(&payload, &mut types).map_err(invalid)?;
                let Expanded { instances, items, bytes } = component.own;
                at_most(instances, MAX_INSTANCES as u64, "instances")?;
                at_most(bytes, MAX_INSTANCE_BYTES, "bytes to set its instances up")?;
                at_most(component.instances.len() as u64, MAX_INSTANCES as u64, "instances")?;
                let widest = component.instances.iter().max().map_or(0, |&members| members);
                at_most(widest, MAX_NESTED_INSTANCES, "instances within one")?;
                let items = items + open.iter().flat_map(|it| &it.components).map(|(it, _)| it.items).sum::<u64>();
                at_most(items, MAX_ITEMS, "types, imports, exports and aliases")?;
                at_most(items * types.largest, MAX_TYPE_VISITS, "steps to check its types")?;
            }
        }
    }
    Ok(())
}

fn at_most(count: u64, limit: u64, what: &'static str) -> Result<(), ErrorKind> {
    if count > limit { Err(ErrorKind::TooLarge { what, limit: limit as usize }) } else { Ok(()) }
}

fn invalid(error: BinaryReaderError) -> ErrorKind {
    ErrorKind::Invalid(crate::log::one_line(&error.to_string()))
}
