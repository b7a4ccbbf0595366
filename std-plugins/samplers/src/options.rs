//! Options with a range.

use tensorcell_sdk::{Result, option};

/// Far above any real use, and low enough that sizes derived from a count fit in 32 bits.
pub const MAX_COUNT: u32 = 100_000_000;

/// A whole number, at least `least`.
pub fn count(name: &str, least: u32) -> Result<u32> {
    let value = option::<i64>(name);
    let count = u32::try_from(value).ok().filter(|count| (least..=MAX_COUNT).contains(count));
    Ok(count.ok_or_else(|| format!("option `{name}` must be from {least} to {MAX_COUNT}, not {value}"))?)
}

pub fn probability(name: &str) -> Result<f64> {
    real(name, "a probability, from 0 to 1", |value| (0.0..=1.0).contains(&value))
}

pub fn positive(name: &str) -> Result<f64> {
    real(name, "a finite number above 0", |value| value > 0.0 && value.is_finite())
}

pub fn real(name: &str, rule: &str, holds: fn(f64) -> bool) -> Result<f64> {
    let value = option::<f64>(name);
    if holds(value) { Ok(value) } else { Err(format!("option `{name}` must be {rule}, not {value}").into()) }
}
