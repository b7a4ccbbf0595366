//! A case's file: the input, a line `# expected`, and the expected output.

use std::fs;
use std::path::{Path, PathBuf};

use similar::TextDiff;
use tensorcell::{Message, Setting};

use super::{Outcome, Status};
use crate::error::At;
use crate::{Result, embedded};

/// One file of a `tests` folder.
pub struct Case {
    path: PathBuf,
    /// The text before `# expected`.
    pub given: String,
    expected: Option<String>,
}

/// What follows `# WORD`, in any letter case.
fn after<'a>(line: &'a str, word: &str) -> Option<&'a str> {
    let (start, rest) = line.trim().strip_prefix('#')?.trim_start().split_at_checked(word.len())?;
    start.eq_ignore_ascii_case(word).then_some(rest.trim_start())
}

impl Case {
    /// Reads a case.
    pub fn read(path: &Path) -> Result<Self> {
        let file = fs::read_to_string(path).at(path)?;
        let lines = Vec::from_iter(file.trim_start_matches('\u{feff}').lines());
        let join = |lines: &[&str]| String::from_iter(lines.iter().flat_map(|line| [line, "\n"]));
        let end = lines.iter().position(|line| matches!(after(line, "expected"), Some("" | ":")));
        let given = join(&lines[..end.unwrap_or(lines.len())]);
        let expected = end.map(|end| join(&lines[end + 1..]));
        Ok(Self { path: path.into(), given, expected })
    }

    /// The value in a line `# KEY: VALUE`.
    pub fn header(&self, key: &str) -> Option<&str> {
        self.given.lines().find_map(|line| Some(after(line, key)?.strip_prefix(':')?.trim()))
    }

    /// Passes if `agrees` accepts the expected text. If not, `bless` puts `found` in its place.
    pub fn compare_or_bless(
        &self,
        found: &str,
        bless: bool,
        agrees: impl FnOnce(&str) -> Result<bool, String>,
    ) -> Outcome {
        let summary = match self.expected.as_deref().map(agrees) {
            Some(Ok(true)) => return Outcome::new(Status::Passed, ""),
            Some(Ok(false)) => Message::from("not as expected (- expected, + found); if it is right now, run with ")
                .then(Setting::Bless),
            Some(Err(problem)) => format!("after `# expected`: {problem}").into(),
            None => Message::from("it has no line `# expected`; to expect this, run with ").then(Setting::Bless),
        };
        if bless {
            return match embedded::write_if_changed(&self.path, [&self.given, "# expected\n", found].concat()) {
                Ok(()) => Outcome::new(Status::Blessed, ""),
                Err(error) => Outcome::new(Status::Failed, error.to_string()),
            };
        }
        let diff = TextDiff::from_lines(self.expected.as_deref().unwrap_or_default(), found);
        let diff = diff.unified_diff().context_radius(8).to_string();
        let details = diff.lines().skip(1).map(Into::into).collect();
        Outcome { details, ..Outcome::new(Status::Failed, summary) }
    }
}

/// The numbered lines that are neither blank nor comments.
pub fn statements(text: &str) -> impl Iterator<Item = (usize, &str)> {
    (1..).zip(text.lines().map(str::trim)).filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
}
