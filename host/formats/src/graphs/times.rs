//! Dates and durations as `i64` nanoseconds. Dates count from 1970-01-01 UTC.

use jiff::civil::{Date, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;

/// The kind of a column of dates, by NumPy's name.
pub const DATES: &str = "datetime64";
/// The kind of a column of durations, by NumPy's name.
pub const DURATIONS: &str = "timedelta64";

/// A plural noun for the values of a column of this [kind](super::Kinds), or of none.
pub fn describe_kind(kind: Option<&str>) -> &'static str {
    match kind {
        Some(DATES) => "dates",
        Some(DURATIONS) => "durations",
        _ => "numbers",
    }
}

pub const SECOND: i64 = 1_000_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// It completes "the value ...".
pub const OUT_OF_RANGE: &str = "is outside the years 1678 to 2261, which 64 bits of nanoseconds cover";

/// Parses an ISO 8601 date or date-time, which is in UTC unless it has an offset. The error completes "the value ...".
pub fn parse_date(text: &[u8]) -> Result<i64, &'static str> {
    let parse = |text: &[u8]| {
        // Digits alone are a number, and the rules of named time zones are not at hand.
        let pieces = Pieces::parse(text).ok().filter(|_| text.get(4) == Some(&b'-'))?;
        let offset = pieces.offset().map(|offset| offset.to_numeric_offset());
        let offset = offset.or(pieces.time_zone_annotation().is_none().then_some(Offset::UTC))?;
        Some(nanoseconds(pieces.date(), pieces.time().unwrap_or(Time::midnight()), offset))
    };
    match parse(text).or_else(|| parse(standardized(text)?.as_bytes())) {
        Some(time) => time.ok_or(OUT_OF_RANGE),
        None if has_year_last(text) => Err("may have its day or its month first; write dates as YYYY-MM-DD"),
        None => Err("is not a date such as 2020-01-31 or 2020-01-31 12:00:00"),
    }
}

fn nanoseconds(date: Date, time: Time, offset: Offset) -> Option<i64> {
    offset.to_timestamp(date.to_datetime(time)).ok()?.as_nanosecond().try_into().ok()
}

/// Rewrites the common variants of ISO 8601: `2020/1/31 9:00:00 PM UTC`, and a space before the offset.
fn standardized(text: &[u8]) -> Option<String> {
    let text = str::from_utf8(text).ok()?;
    let text = text.strip_suffix("UTC").or(text.strip_suffix("GMT")).unwrap_or(text).trim_end();
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, "00:00"));
    let (year, rest) = date.split_once(['-', '/', '.']).filter(|(year, _)| year.len() == 4)?;
    let (month, day) = rest.split_once(['-', '/', '.'])?;
    let (hour, rest) = time.trim_start().split_once(':')?;
    let (clock, rest) =
        rest.split_at(rest.find(|it: char| !it.is_ascii_digit() && !":.,".contains(it)).unwrap_or(rest.len()));
    let rest = rest.trim_start();
    let (word, zone) = rest.split_once(' ').unwrap_or((rest, ""));
    let (hour, zone) = match is_afternoon(word.as_bytes()) {
        Some(is_afternoon) => {
            let hour = hour.parse::<u8>().ok().filter(|hour| (1..=12).contains(hour))?;
            ((hour % 12 + 12 * u8::from(is_afternoon)).to_string(), zone)
        }
        None => (hour.into(), rest),
    };
    // Digits after a space are no part of the time.
    let zone = Some(zone).filter(|zone| zone.is_empty() || zone.starts_with(['+', '-', 'Z', 'z', '[']))?;
    Some(format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{clock}{zone}"))
}

/// Whether the word is `PM` and not `AM`, if it is either.
pub fn is_afternoon(word: &[u8]) -> Option<bool> {
    match word {
        [half, b'm' | b'M'] | [half, b'.', b'm' | b'M', b'.'] if b"aApP".contains(half) => Some(b"pP".contains(half)),
        _ => None,
    }
}

/// Whether the text starts like `01/02/2020` or `1.2.20`.
fn has_year_last(text: &[u8]) -> bool {
    let date = text.split(|&byte| byte == b' ').next().unwrap_or(text);
    let groups = Vec::from_iter(date.split(|byte| b"/-.".contains(byte)));
    matches!(groups[..], [first, second, year]
        if matches!((first.len(), second.len(), year.len()), (1 | 2, 1 | 2, 2 | 4))
            && groups.concat().iter().all(u8::is_ascii_digit))
}

/// Whether the text is meant as a date, even one that [`parse_date`] refuses.
pub fn looks_like_date(text: &[u8]) -> bool {
    matches!(parse_date(text), Ok(_) | Err(OUT_OF_RANGE)) || has_year_last(text)
}

/// The kind of times that NumPy's type code, such as `M8[ns]`, stands for.
pub fn numpy_kind(code: &str) -> &'static str {
    if code.starts_with('M') { DATES } else { DURATIONS }
}

/// Converts counts of the unit in NumPy's type code, such as `M8[D]` or `m8[15m]`. The error completes "a value ...".
pub fn from_numpy(code: &str, counts: &mut [i64]) -> Result<(), &'static str> {
    let unit = code[2..].trim_matches(['[', ']']);
    let (multiple, unit) = unit.split_at(unit.bytes().take_while(u8::is_ascii_digit).count());
    let multiple = if multiple.is_empty() { Some(1) } else { multiple.parse::<i64>().ok() };
    let is_date = numpy_kind(code) == DATES;
    let (scale, is_months) = match unit {
        "Y" if is_date => (12, true),
        "M" if is_date => (1, true),
        "W" => (7 * DAY, false),
        "D" => (DAY, false),
        "h" => (3600 * SECOND, false),
        "m" => (60 * SECOND, false),
        "s" => (SECOND, false),
        "ms" => (1_000_000, false),
        "us" => (1000, false),
        "ns" => (1, false),
        _ => return Err("has a unit that is no whole number of nanoseconds"),
    };
    let first_of_month = |months: i64| {
        let year = i16::try_from(1970 + months.div_euclid(12)).ok()?;
        nanoseconds(Date::new(year, months.rem_euclid(12) as i8 + 1, 1).ok()?, Time::midnight(), Offset::UTC)
    };
    let too_large = if is_date { OUT_OF_RANGE } else { "does not fit 64 bits of nanoseconds" };
    for count in counts {
        if *count == i64::MIN {
            return Err("is NaT, which is no time");
        }
        let scaled = multiple.and_then(|multiple| count.checked_mul(multiple)?.checked_mul(scale));
        *count = if is_months { scaled.and_then(first_of_month) } else { scaled }.ok_or(too_large)?;
    }
    Ok(())
}
