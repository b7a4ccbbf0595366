//! Sources as bytes: a list of fields, each a little-endian `u32` length and that many bytes.
//!
//! A folder is [`FOLDER_HEADER`], and then each file's path and contents. A built plugin's custom section holds the
//! plugin's name, its main file's path, and then the files likewise.

use tensorcell_sandbox::{ErrorKind, SourceFile, Sources};

/// No Python file begins with a zero byte.
const FOLDER_HEADER: &[u8] = b"\0tensorcell-folder-1\0";
const COMPONENT_HEADER: &[u8] = b"\0asm\x0d\0\x01\0";
const CUSTOM_SECTION: u8 = 0;
/// With its length in front, as a custom section begins.
const SECTION_NAME: &[u8] = b"\x12tensorcell-sources";
const MAX_FILES: usize = 100_000;

pub fn is_folder(bytes: &[u8]) -> bool {
    bytes.starts_with(FOLDER_HEADER)
}

pub fn pack(files: &[SourceFile]) -> Vec<u8> {
    let mut bytes = FOLDER_HEADER.to_vec();
    write_files(&mut bytes, files);
    bytes
}

pub fn unpack(bytes: &[u8]) -> Result<Vec<SourceFile>, ErrorKind> {
    bytes.strip_prefix(FOLDER_HEADER).and_then(read_files).ok_or_else(damaged)
}

/// Adds the sources to an interpreter, as a custom section.
pub fn append(mut component: Vec<u8>, sources: &Sources) -> Vec<u8> {
    let mut section = SECTION_NAME.to_vec();
    write_field(&mut section, sources.name.as_bytes());
    write_field(&mut section, sources.main.as_bytes());
    write_files(&mut section, &sources.files);
    component.push(CUSTOM_SECTION);
    write_leb128(&mut component, section.len());
    component.extend(section);
    component
}

/// The interpreter and the section for [`sources`], if this is a component that has one. Tools may have added other
/// custom sections after it.
pub fn split(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = bytes.strip_prefix(COMPONENT_HEADER)?;
    let mut found = None;
    while !rest.is_empty() {
        let before = &bytes[..bytes.len() - rest.len()];
        let id = *rest.split_off_first()?;
        let size = read_leb128(&mut rest)?;
        let contents = rest.split_off(..size)?;
        if id != CUSTOM_SECTION {
            found = None;
        } else if let Some(section) = contents.strip_prefix(SECTION_NAME) {
            found = Some((before, section));
        }
    }
    found
}

pub fn sources(mut section: &[u8]) -> Result<Sources, ErrorKind> {
    let name = read_text(&mut section).ok_or_else(damaged)?;
    let main = read_text(&mut section).ok_or_else(damaged)?;
    Ok(Sources { name, main, files: read_files(section).ok_or_else(damaged)? })
}

fn damaged() -> ErrorKind {
    ErrorKind::Unreadable("its list of sources is damaged".into())
}

fn write_files(bytes: &mut Vec<u8>, files: &[SourceFile]) {
    for (path, contents) in files {
        write_field(bytes, path.as_bytes());
        write_field(bytes, contents);
    }
}

fn write_field(bytes: &mut Vec<u8>, field: &[u8]) {
    bytes.extend((field.len() as u32).to_le_bytes());
    bytes.extend(field);
}

fn read_files(mut bytes: &[u8]) -> Option<Vec<SourceFile>> {
    let mut files = Vec::new();
    while !bytes.is_empty() && files.len() < MAX_FILES {
        files.push((read_text(&mut bytes)?, read_field(&mut bytes)?.to_vec()));
    }
    bytes.is_empty().then_some(files)
}

fn read_text(bytes: &mut &[u8]) -> Option<String> {
    str::from_utf8(read_field(bytes)?).ok().map(String::from)
}

fn read_field<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?);
    bytes.split_off(..length as usize)
}

fn write_leb128(bytes: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn read_leb128(bytes: &mut &[u8]) -> Option<usize> {
    let mut number = 0u64;
    for shift in (0..35).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return number.try_into().ok();
        }
    }
    None
}
