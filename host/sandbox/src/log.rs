//! Text from a guest: escaped, and capped.

pub(crate) const MAX_LOG_BYTES: usize = 4 << 20;
const MAX_MESSAGE_CHARS: usize = 600;

/// Escapes control characters and the marks that reorder text, so that a terminal shows them as text.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// Truncates and escapes text from a guest, to fit in an error.
pub fn one_line(text: &str) -> String {
    match text.char_indices().nth(MAX_MESSAGE_CHARS) {
        Some((end, _)) => escape(&text[..end]) + "...",
        None => escape(text),
    }
}

#[derive(Default)]
pub(crate) struct Log {
    lines: Vec<String>,
    bytes: usize,
    cut: bool,
}

impl Log {
    pub fn write(&mut self, text: &str) {
        for line in text.strip_suffix('\n').unwrap_or(text).split('\n') {
            if self.cut || self.bytes + line.len() > MAX_LOG_BYTES {
                self.cut = true;
                return;
            }
            let line = escape(line);
            self.bytes += line.len() + size_of::<String>();
            self.lines.push(line);
        }
    }

    pub fn into_lines(mut self) -> Vec<String> {
        if self.cut {
            self.lines.push(format!("[the log is cut at {} MiB]", MAX_LOG_BYTES >> 20));
        }
        self.lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_become_text() {
        assert_eq!(escape("a\x1b[2J\r\u{202e}é"), "a\\u{1b}[2J\\r\\u{202e}é");
    }

    #[test]
    fn a_flood_of_empty_lines_is_cut() {
        let mut log = Log::default();
        log.write(&"\n".repeat(MAX_LOG_BYTES));
        let lines = log.into_lines();
        assert!(lines.len() < MAX_LOG_BYTES / 16);
        assert_eq!(lines.last().unwrap(), "[the log is cut at 4 MiB]");
    }
}
