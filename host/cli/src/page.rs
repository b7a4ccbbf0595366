//! Text for the terminal. Everything on a page is escaped, wherever it came from.

use std::fmt::Display;
use std::time::Duration;

use tensorcell::{Alignment, aligned_lines, escape};

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, line: impl Display) {
        self.0 += escape(&line.to_string()).trim_end();
        self.0.push('\n');
    }

    /// Starts a paragraph.
    pub fn blank_line(&mut self) {
        if !self.0.is_empty() && !self.0.ends_with("\n\n") {
            self.0.push('\n');
        }
    }

    /// A paragraph of columns, or nothing without rows. A heading that starts with `>` aligns its column right.
    pub fn table<const N: usize>(&mut self, headings: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
        let titles = headings.map(|heading| heading.trim_start_matches('>').to_owned());
        let rows: Vec<_> = [titles].into_iter().chain(rows).map(|row| row.map(|cell| escape(&cell))).collect();
        if rows.len() == 1 {
            return;
        }
        let alignments = headings.map(|it| if it.starts_with('>') { Alignment::Right } else { Alignment::Left });
        self.blank_line();
        aligned_lines(&alignments, rows.iter()).for_each(|line| self.line(line));
    }

    pub fn into_text(self) -> String {
        self.0
    }
}

/// Three significant digits, in the largest unit that leaves at least one before the point.
fn scaled(mut value: f64, units: &[&str]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        value /= 1000.0;
        unit += 1;
    }
    let decimals = if unit == 0 { 0 } else { usize::from(value < 99.95) + usize::from(value < 9.995) };
    format!("{value:.decimals$}{}", units[unit])
}

pub fn time(time: Duration) -> String {
    scaled(time.as_secs_f64() * 1e9, &[" ns", " µs", " ms", " s"])
}

pub fn size(bytes: u64) -> String {
    scaled(bytes as f64, &[" B", " kB", " MB", " GB"])
}

pub fn count(count: u64) -> String {
    scaled(count as f64, &["", "k", "M", "G"])
}

/// At most a line's worth of text.
pub fn short(text: &str) -> String {
    if text.chars().nth(100).is_some() { format!("{text:.97}...") } else { text.into() }
}

/// `1 node`, `2 nodes`.
pub fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
