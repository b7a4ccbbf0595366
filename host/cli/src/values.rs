//! Parsers for the values of flags.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use clap_lex::OsStrExt;
use tensorcell::PassSpec;
use tensorcell_authoring::Language;

type Parsed<T> = Result<T, &'static str>;

/// A positive number with one of `units` after it, in any letter case.
fn quantity(text: &str, units: &[(&[&str], f64)]) -> Option<f64> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    let number = text.trim_end_matches(char::is_alphabetic);
    let (_, scale) = units.iter().find(|(names, _)| names.contains(&&text[number.len()..]))?;
    Some(number.trim().parse::<f64>().ok()? * scale).filter(|value| *value > 0.0)
}

pub fn count(text: &str) -> Parsed<u64> {
    let units: [(&[&str], f64); 4] = [(&[""], 1.0), (&["k"], 1e3), (&["m"], 1e6), (&["g"], 1e9)];
    quantity(text, &units).map(|count| count as u64).ok_or("expected a positive number, such as 1000000 or 5e9")
}

pub fn size(text: &str) -> Parsed<u64> {
    let units: [(&[&str], f64); 4] = [
        (&["", "b"], 1.0),
        (&["k", "kb", "kib"], f64::from(1 << 10)),
        (&["m", "mb", "mib"], f64::from(1 << 20)),
        (&["g", "gb", "gib"], f64::from(1 << 30)),
    ];
    quantity(text, &units).map(|bytes| bytes as u64).ok_or("expected a positive size, such as 512M or 2GiB")
}

pub fn duration(text: &str) -> Parsed<Duration> {
    let units: [(&[&str], f64); 4] =
        [(&["ms"], 1e-3), (&["", "s", "sec"], 1.0), (&["m", "min"], 60.0), (&["h"], 3600.0)];
    let time = quantity(text, &units).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("expected a positive time, such as 500ms, 10s or 2m")
}

pub fn named_path(text: OsString) -> Parsed<(String, PathBuf)> {
    let (name, path) = text.split_once("=").ok_or("expected NAME=FILE.npy; a .npz file goes after --inputs")?;
    Ok((name.to_str().ok_or("an input's name must be UTF-8")?.into(), path.into()))
}

pub fn named_array(text: OsString) -> Parsed<(String, PathBuf)> {
    named_path(text).or(Err("expected a name and a file, such as x=features.npy"))
}

pub fn at_least_one(text: &str) -> Parsed<NonZeroUsize> {
    text.trim().parse().or(Err("expected a whole number, at least 1"))
}

pub fn language() -> impl TypedValueParser<Value = &'static Language> {
    let value = |name: &'static str| {
        let aliases = [("cpp", "c++"), ("js", "javascript"), ("python", "py")];
        PossibleValue::new(name).aliases(aliases.into_iter().filter(|it| it.0 == name).map(|it| it.1))
    };
    PossibleValuesParser::new(Language::names().map(value)).try_map(move |typed| {
        Language::names().find(|&name| value(name).matches(&typed, true)).and_then(Language::find).ok_or("unknown")
    })
}

pub fn sampler(text: &str) -> Parsed<PassSpec> {
    text.parse().or(Err("expected a name and options, such as walk:length=80,p=0.5"))
}

/// Counts, perhaps after an edge type.
pub fn fanout(text: &str) -> Parsed<(Option<String>, Vec<i64>)> {
    const EXPECTED: &str = "expected a count or -1 for each hop, such as 15,10,5";
    let (of, counts) = text.rsplit_once('=').map_or((None, text), |(of, counts)| (Some(of.into()), counts));
    let counts = counts.split([',', ' ', '[', ']']).filter(|count| !count.is_empty());
    let counts: Option<Vec<_>> = counts.map(|count| count.parse().ok().filter(|&count| count >= -1)).collect();
    Ok((of, counts.filter(|counts| !counts.is_empty()).ok_or(EXPECTED)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_parse_in_their_usual_forms() {
        assert_eq!(["5e9", "5G", "5_000_000_000"].map(count), [Ok(5_000_000_000); 3]);
        assert_eq!(["512M", "512 MiB", "0.5gb", "536870912"].map(size), [Ok(512 << 20); 4]);
        assert_eq!(["90", "90s", "1.5m", "90000ms"].map(duration), [Ok(Duration::from_secs(90)); 4]);
        for bad in ["", "0", "-1", "nan", "inf", "3 parsecs", "é"] {
            assert!(count(bad).is_err() && size(bad).is_err() && duration(bad).is_err(), "{bad}");
        }
    }
}
