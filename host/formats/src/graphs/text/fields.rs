//! Splits a line into fields, and parses fields as numbers.

use std::borrow::Cow;

use memchr::memchr;

use tensorcell_base::{Message, message};

use crate::Problem;

pub type Fields<'a> = Vec<Cow<'a, [u8]>>;

/// As a separator, this stands for any run of spaces and tabs.
pub const WHITESPACE: u8 = b' ';
/// As a separator, this stands for `::`, which MovieLens has.
pub const DOUBLE_COLON: u8 = b':';
/// In order of preference, for when several fit a file equally well.
pub const SEPARATORS: [u8; 5] = [b'\t', b';', b',', b'|', WHITESPACE];

pub fn at_line(line: usize, reason: impl Into<Message>) -> Problem {
    Problem::invalid(message![format!("line {line}: "), reason])
}

/// Quotes a field for an error message, truncated to 60 characters.
pub fn quote_field(field: &[u8]) -> String {
    format!("{:?}", format!("{:.60}", String::from_utf8_lossy(field)))
}

/// Whether `text` starts with a spreadsheet's formula error, such as `#REF!`.
pub fn is_spreadsheet_error(text: &[u8]) -> bool {
    let failures = ["N/A", "DIV/0!", "REF!", "VALUE!", "NAME?", "NUM!", "NULL!"];
    text.strip_prefix(b"#").is_some_and(|rest| failures.iter().any(|failure| rest.starts_with(failure.as_bytes())))
}

/// The text of a comment line.
pub fn comment(line: &[u8]) -> Option<&[u8]> {
    let line = Some(line.trim_ascii_start()).filter(|line| !is_spreadsheet_error(line))?;
    [&b"#"[..], b"%", b"//"].into_iter().find_map(|mark| line.strip_prefix(mark))
}

fn is_blank(byte: u8) -> bool {
    byte == b' ' || byte == b'\t'
}

/// Trims ASCII whitespace, and the no-break spaces that pasted text often has.
fn trim(field: &[u8]) -> &[u8] {
    let field = field.trim_ascii();
    let field = field.strip_prefix("\u{a0}".as_bytes()).unwrap_or(field);
    field.strip_suffix("\u{a0}".as_bytes()).unwrap_or(field).trim_ascii()
}

/// Replaces `fields` with those of a line, unquoted, and without empty ones at the end.
pub fn split<'a>(mut line: &'a [u8], separator: u8, fields: &mut Fields<'a>) -> Result<(), &'static str> {
    let ends_field = |byte: u8| byte == separator || separator == WHITESPACE && byte == b'\t';
    let skip_padding = |text: &'a [u8]| {
        let padding = text.iter().take_while(|&&byte| is_blank(byte) && (separator == WHITESPACE || byte != separator));
        &text[padding.count()..]
    };
    fields.clear();
    loop {
        line = skip_padding(line);
        let (field, rest) = match line {
            [] => break,
            [b'#'] | [b'#', b' ', ..] if separator == WHITESPACE => break,
            // NetworkX ends its lines with a dictionary.
            [b'{', .., b'}'] if separator == WHITESPACE => (line.into(), &[][..]),
            [b'"', quoted @ ..] => unquote(quoted).ok_or("a quote is not closed on its line")?,
            _ => {
                let (field, rest) = line.split_at(line.iter().position(|&byte| ends_field(byte)).unwrap_or(line.len()));
                (trim(field).into(), rest)
            }
        };
        fields.push(field);
        line = if separator == WHITESPACE { rest } else { skip_padding(rest) };
        match line {
            [] => break,
            [b':', b':', rest @ ..] if separator == DOUBLE_COLON => line = rest,
            [b':', ..] if separator == DOUBLE_COLON => return Err("a single colon stands among double ones"),
            [first, rest @ ..] if ends_field(*first) => line = rest,
            _ => return Err("there is text after a closing quote"),
        }
    }
    fields.truncate(fields.iter().rposition(|field| !field.is_empty()).map_or(0, |last| last + 1));
    Ok(())
}

/// Splits a line of a tab-separated file again if it has spaces in place of some tabs. This applies only if all fields
/// are numbers, because a string may contain spaces.
pub fn resplit_on_whitespace<'a>(line: &'a [u8], separator: u8, width: usize, fields: &mut Fields<'a>) {
    let mut words = Fields::new();
    if separator == b'\t'
        && fields.len() < width
        && split(line, WHITESPACE, &mut words).is_ok()
        && words.len() == width
        && words.iter().all(|word| is_number(word))
    {
        *fields = words;
    }
}

/// Returns the text up to the closing quote, with `""` unescaped, and the rest of the line.
fn unquote(text: &[u8]) -> Option<(Cow<'_, [u8]>, &[u8])> {
    let mut end = memchr(b'"', text)?;
    let mut field = Cow::from(&text[..end]);
    while text.get(end + 1) == Some(&b'"') {
        let next = end + 2 + memchr(b'"', &text[end + 2..])?;
        field.to_mut().extend_from_slice(&text[end + 1..next]);
        end = next;
    }
    Some((field, &text[end + 1..]))
}

/// Parses the 1 to 15 digits at the start of `text`, eight at a time (SWAR). Returns their value and their count.
#[inline(always)]
pub fn leading_digits(text: &[u8; 16]) -> Option<(i64, usize)> {
    const ONES: u64 = u64::MAX / 255;
    let word = |at: usize| {
        let digits = u64::from_le_bytes(std::array::from_fn(|byte| text[at + byte])) ^ (0x30 * ONES);
        let count = ((digits | digits.wrapping_add(0x76 * ONES)) & (0x80 * ONES)).trailing_zeros() / 8;
        let mut value = digits.unbounded_shl(64 - 8 * count);
        value = (value.wrapping_mul((10 << 8) + 1) >> 8) & 0x00ff_00ff_00ff_00ff;
        value = (value.wrapping_mul((100 << 16) + 1) >> 16) & 0x0000_ffff_0000_ffff;
        ((value.wrapping_mul((10_000 << 32) + 1) >> 32) as i64, count)
    };
    match word(0) {
        (_, 0) => None,
        (high, 8) => {
            Some(word(8)).filter(|low| low.1 < 8).map(|(low, len)| (high * 10i64.pow(len) + low, 8 + len as usize))
        }
        (value, len) => Some((value, len as usize)),
    }
}

/// The offset of the first separator or control character, searched eight bytes at a time (SWAR). `None` if it is not
/// within a whole 8-byte chunk.
#[inline(always)]
pub fn field_len(text: &[u8], separator: u8) -> Option<usize> {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, bound: u64| word.wrapping_sub(bound * ONES) & !word & (0x80 * ONES);
    text.as_chunks().0.iter().enumerate().find_map(|(index, &bytes)| {
        let word = u64::from_le_bytes(bytes);
        let stops = below(word, b' '.into()) | below(word ^ (u64::from(separator) * ONES), 1);
        (stops != 0).then(|| 8 * index + stops.trailing_zeros() as usize / 8)
    })
}

pub fn parse_integer(field: &[u8]) -> Option<i64> {
    str::from_utf8(field).ok()?.trim().parse().ok()
}

/// Accepts a decimal point or a decimal comma.
pub fn parse_float(field: &[u8]) -> Option<f64> {
    let text = str::from_utf8(field).ok()?.trim();
    text.parse().or_else(|_| text.replace(',', ".").replace('\u{2212}', "-").parse()).ok()
}

/// Whether the field is a finite number, which excludes `nan` and `inf`.
pub fn is_number(field: &[u8]) -> bool {
    parse_float(field).is_some_and(f64::is_finite)
}

/// Whether the field is text: neither a number nor grouped digits such as `1 862`.
pub fn is_word(field: &[u8]) -> bool {
    let in_groups = |letter: char| letter.is_ascii_digit() || letter.is_whitespace() || ",'’".contains(letter);
    !is_number(field) && !String::from_utf8_lossy(field).chars().all(in_groups)
}

/// Whether the field's point or comma could be a thousands separator, as in `1,250`.
pub fn may_be_thousands(field: &[u8]) -> bool {
    let digits = field.strip_prefix(b"-").unwrap_or(field);
    let grouped = matches!(digits, [b'1'..=b'9', .., b'.' | b',', _, _, b'0'..=b'9']);
    grouped && digits.len() <= 7 && digits.iter().filter(|byte| !byte.is_ascii_digit()).count() == 1
}

/// Whether the field is an integer with commas as thousands separators, as in `1,234,567`.
pub fn has_thousands_commas(field: &[u8]) -> bool {
    let mut groups = field.split(|&byte| byte == b',').enumerate();
    groups.all(|(at, group)| {
        (if at == 0 { 1 } else { 3 }..=3).contains(&group.len()) && group.iter().all(u8::is_ascii_digit)
    })
}

/// Whether the field is all digits but would not round-trip through `i64`: it has leading zeros or is too large.
pub fn is_lossy_as_integer(field: &[u8]) -> bool {
    let padded = field.len() > 1 && field[0] == b'0';
    (padded || field.len() > 18 && parse_integer(field).is_none()) && field.iter().all(u8::is_ascii_digit)
}

/// Parses an integer id, which may be written as a float if that is exact. The error completes "the id ...".
pub fn parse_id(field: &[u8], separator: u8) -> Result<i64, &'static str> {
    if let Some(id) = parse_integer(field) {
        return Ok(id);
    }
    let reason = if has_thousands_commas(field) { "may have a thousands separator" } else { "is not a number" };
    let id = parse_float(field).filter(|id| id.is_finite()).ok_or(reason)?;
    let digits = field.iter().take_while(|byte| !byte.eq_ignore_ascii_case(&b'e')).filter(|byte| byte.is_ascii_digit());
    if may_be_thousands(field) && (separator == b';' || field.contains(&b',')) {
        Err("may have a thousands separator")
    } else if id.fract() != 0.0 {
        Err("is not a whole number")
    // Spreadsheets round numbers of twelve digits or more, as in `1.23457E+11`.
    } else if id.abs() >= 2f64.powi(53) || id.abs() >= 1e11 && digits.count() as f64 <= id.abs().log10() {
        Err("may have lost digits")
    } else {
        Ok(id as i64)
    }
}
