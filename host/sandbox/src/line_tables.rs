//! A guest's DWARF, which wasmtime reads outside the sandbox when the guest traps.
//!
//! That reader recurses over inlined calls, and expands whatever the tables refer to. So tables that are deeper or
//! more expensive than a compiler's are hidden from it, and backtraces then name functions alone.

use std::borrow::Cow;
use std::collections::HashMap;

use gimli::{Dwarf, EndianSlice, LittleEndian};
use wasmparser::{Parser, Payload};

const MAX_DEPTH: isize = 200;
const MAX_NAME_BYTES: usize = 16 << 10;
/// In attributes, ranges and bytes, for all modules together.
const MAX_WORK: usize = 16 << 20;

/// The component, with its debug sections renamed unless they are safe to read.
pub(crate) fn sanitized(bytes: &[u8]) -> Cow<'_, [u8]> {
    let mut modules = vec![HashMap::new()];
    let mut names = Vec::new();
    let mut is_ambiguous = false;
    for payload in Parser::new(0).parse_all(bytes).map_while(Result::ok) {
        match payload {
            Payload::Version { .. } | Payload::End(_) => modules.push(HashMap::new()),
            Payload::CustomSection(section) if section.name().starts_with(".debug_") => {
                names.push(section.data_offset() - section.name().len());
                is_ambiguous |= modules.last_mut().and_then(|it| it.insert(section.name(), section.data())).is_some();
            }
            _ => {}
        }
    }
    let mut work = MAX_WORK;
    if !is_ambiguous && modules.iter().all(|sections| walk(sections, &mut work).is_some()) {
        return bytes.into();
    }
    let mut hidden = bytes.to_vec();
    names.into_iter().for_each(|dot| hidden[dot] = b'_');
    hidden.into()
}

/// Visits all that a backtrace may need, unless that takes more than `work`.
fn walk(sections: &HashMap<&str, &[u8]>, work: &mut usize) -> Option<()> {
    let section = |name| sections.get(name).copied().unwrap_or_default();
    let dwarf = Dwarf::load(|id| Ok::<_, ()>(EndianSlice::new(section(id.name()), LittleEndian))).ok()?;
    let mut spend = |units: usize| work.checked_sub(units).map(|left| *work = left);
    let mut strings = [".debug_str", ".debug_line_str"].into_iter().flat_map(|name| section(name).split(|&it| it == 0));
    strings.all(|string| string.len() <= MAX_NAME_BYTES).then_some(())?;
    let mut headers = dwarf.units();
    while let Some(header) = headers.next().ok()? {
        spend(256 + section(".debug_abbrev").len() / 4)?;
        let unit = dwarf.unit(header).ok()?;
        let length = |value| dwarf.attr_string(&unit, value).map_or(0, |string| string.len());
        if let Some(table) = unit.line_program.as_ref().map(|program| program.header()) {
            spend(table.unit_length())?;
            for file in table.file_names() {
                let folder = unit.comp_dir.map_or(0, |it| it.len()) + file.directory(table).map_or(0, length);
                spend(Some(folder + length(file.path_name())).filter(|&path| path <= MAX_NAME_BYTES)?)?;
            }
        }
        let mut entries = unit.entries();
        while let Some(entry) = entries.next_dfs().ok()? {
            let is_long = |it: &gimli::Attribute<_>| matches!(it.value(), gimli::AttributeValue::<EndianSlice<_>>::String(name) if name.len() > MAX_NAME_BYTES);
            (entry.depth() <= MAX_DEPTH && !entry.attrs().iter().any(is_long)).then_some(())?;
            spend(1 + entry.attrs().len())?;
            if let Some(value) = entry.attr_value(gimli::DW_AT_ranges) {
                let offset = dwarf.attr_ranges_offset(&unit, value).ok()??;
                let mut ranges = dwarf.raw_ranges(&unit, offset).ok()?;
                while ranges.next().ok()?.is_some() {
                    spend(4)?;
                }
            }
        }
    }
    Some(())
}

#[cfg(test)]
mod tests {
    /// A module whose one unit has inlined calls nested this deep.
    fn nested(depth: usize) -> Vec<u8> {
        let escaped = |bytes: &[u8]| String::from_iter(bytes.iter().map(|byte| format!("\\{byte:02x}")));
        let abbreviations = escaped(&[1, 0x11, 1, 0, 0, 2, 0x1d, 1, 0, 0, 0]);
        let unit = [&[4, 0, 0, 0, 0, 0, 4, 1][..], &vec![2; depth], &vec![0; depth + 1]].concat();
        let info = escaped(&[&(unit.len() as u32).to_le_bytes()[..], &unit].concat());
        let sections = format!(r#"(@custom ".debug_abbrev" "{abbreviations}") (@custom ".debug_info" "{info}")"#);
        wat::parse_str(format!("(component (core module {sections}))")).unwrap()
    }

    #[test]
    fn deep_tables_are_hidden() {
        let is_shown = |depth| super::sanitized(&nested(depth)).windows(11).any(|name| name == b".debug_info");
        assert!(is_shown(50) && !is_shown(5000));
    }
}
