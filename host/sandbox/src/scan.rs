//! A look at the bytes before they are compiled, since the compiler has no limits of its own.

use wasmparser::{BinaryReaderError, Chunk, FunctionBody, Operator, Parser, Payload};

use crate::ErrorKind;
use crate::link::interface_of;

pub(crate) const MAX_FILE_BYTES: usize = 128 << 20;
pub(crate) const MAX_INSTANCES: usize = 1000;
const MAX_CODE_BYTES: usize = 48 << 20;
const MAX_FUNCTION_BYTES: usize = 2 << 20;
const MAX_FUNCTIONS: usize = 200_000;
const MAX_LOCALS: usize = 20_000;
const MAX_BLOCK_DEPTH: usize = 10_000;
const MAX_MODULES: usize = 256;
const MAX_COMPONENT_DEPTH: usize = 8;

/// Refuses a file that is no component. This is cheap, and comes before the cache.
pub(crate) fn check_header(bytes: &[u8]) -> Result<(), ErrorKind> {
    at_most(bytes.len(), MAX_FILE_BYTES, "bytes in the file")?;
    if Parser::is_component(bytes) {
        Ok(())
    } else if Parser::is_core_wasm(bytes) {
        Err(ErrorKind::CoreModule)
    } else {
        Err(ErrorKind::NotWasm)
    }
}

/// Whether a component exports this interface of ours. It comes before the cache, so it steps over all code.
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

/// Refuses a component that would be too dear to compile.
pub(crate) fn check_sizes(bytes: &[u8]) -> Result<(), ErrorKind> {
    let (mut depth, mut modules, mut instances, mut functions, mut code) = (0, 0, 0, 0, 0);
    for payload in Parser::new(0).parse_all(bytes) {
        match payload.map_err(invalid)? {
            Payload::Version { .. } => (depth, modules) = (depth + 1, modules + 1),
            Payload::End(_) => depth -= 1,
            Payload::InstanceSection(section) => instances += section.count() as usize,
            Payload::ComponentInstanceSection(section) => instances += section.count() as usize,
            Payload::ComponentCanonicalSection(section) => functions += section.count() as usize,
            Payload::CodeSectionEntry(body) => {
                functions += 1;
                code += body.as_bytes().len();
                check_function(&body)?;
            }
            _ => {}
        }
        at_most(depth, MAX_COMPONENT_DEPTH, "levels of nested components")?;
        at_most(modules, MAX_MODULES, "modules and components")?;
        at_most(instances, MAX_INSTANCES, "instances")?;
        at_most(functions, MAX_FUNCTIONS, "functions")?;
        at_most(code, MAX_CODE_BYTES, "bytes of code")?;
    }
    Ok(())
}

fn check_function(body: &FunctionBody) -> Result<(), ErrorKind> {
    at_most(body.as_bytes().len(), MAX_FUNCTION_BYTES, "bytes in one function")?;
    let mut locals = 0usize;
    for group in body.get_locals_reader().map_err(invalid)? {
        locals = locals.saturating_add(group.map_err(invalid)?.0 as usize);
    }
    at_most(locals, MAX_LOCALS, "locals in one function")?;
    let mut depth = 0usize;
    for operator in body.get_operators_reader().map_err(invalid)? {
        match operator.map_err(invalid)? {
            Operator::Block { .. } | Operator::Loop { .. } | Operator::If { .. } | Operator::TryTable { .. } => {
                depth += 1;
                at_most(depth, MAX_BLOCK_DEPTH, "levels of nested blocks")?;
            }
            Operator::End => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    Ok(())
}

fn at_most(count: usize, limit: usize, what: &'static str) -> Result<(), ErrorKind> {
    if count > limit { Err(ErrorKind::TooLarge { what, limit }) } else { Ok(()) }
}

fn invalid(error: BinaryReaderError) -> ErrorKind {
    ErrorKind::Invalid(crate::log::one_line(&error.to_string()))
}
