//! Where spaces separate the columns, one date can take several fields, as in `2024-03-01 09:30:00 PM -0800`.

use super::sample::{Row, mostly};
use crate::graphs::times::{is_afternoon, parse_date};

/// Only the first three have a known offset. The others are joined so that the date is refused, and not read as UTC.
const ZONES: &[&str] = &[
    "UTC", "GMT", "Z", "EST", "EDT", "CST", "CDT", "MST", "MDT", "PST", "PDT", "AKST", "AKDT", "HST", "AST", "ADT",
    "BRT", "WET", "BST", "CET", "CEST", "EET", "EEST", "MSK", "IST", "SGT", "HKT", "JST", "KST", "AEST", "AEDT",
    "NZST", "NZDT",
];

/// The number of fields after `position` that belong to its date. `available` of them are not endpoints.
pub fn extra_fields(rows: &[Row], position: usize, available: usize) -> usize {
    let parses_with = |row: &Row, last: usize, suffix: &[u8]| {
        let mut text = Vec::from_iter((position..=last).map(|at| row.get(at))).join(&b' ');
        let has_time = text.contains(&b':');
        text.extend_from_slice(suffix);
        has_time && parse_date(&text).is_ok()
    };
    let mut last = position;
    if rows.iter().any(|row| row.get(last + 1).contains(&b':') && parses_with(row, last + 1, b"")) {
        last += 1;
    }
    // A date alone, or a time that has its offset, is complete.
    if rows.iter().any(|row| parses_with(row, last, b" +00:00")) {
        last += usize::from(mostly(rows, |row| is_afternoon(row.get(last + 1)).is_some()));
        last += usize::from(holds_zones(rows, last + 1));
    }
    (last - position).min(available)
}

/// `-1000` may be an offset or a number, so it counts only if the whole column is like it.
fn holds_zones(rows: &[Row], column: usize) -> bool {
    let is_name = |field: &[u8]| ZONES.iter().any(|zone| zone.as_bytes() == field);
    let is_offset = |field: &[u8]| match field {
        [b'+' | b'-', b'0', b'0'..=b'9', minutes @ ..] | [b'+' | b'-', b'1', b'0'..=b'4', minutes @ ..] => {
            matches!(minutes.strip_prefix(b":").unwrap_or(minutes), b"00" | b"30" | b"45")
                || minutes.is_empty() && field[1] == b'0'
        }
        _ => false,
    };
    let is_no_number = |field: &[u8]| is_offset(field) && (field[1] == b'0' || field.contains(&b':'));
    let fields = || rows.iter().map(|row| row.get(column));
    fields().any(is_no_number)
        || fields().all(|field| is_offset(field) || is_name(field))
        || mostly(rows, |row| is_name(row.get(column)))
}
