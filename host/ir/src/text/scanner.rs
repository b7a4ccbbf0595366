//! The words, numbers and strings of the text form, and positions in it.

use crate::Name;

/// Where and why a text is not a module.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct ParseError {
    /// Counted from 1.
    pub line: usize,
    /// In characters, counted from 1.
    pub column: usize,
    /// What is wrong there.
    pub message: String,
}

pub(super) type Result<T> = std::result::Result<T, ParseError>;

/// How deep graphs and types may nest. The parser recurses that far, and no further.
const MAX_NESTING: usize = 2 * crate::MAX_DEPTH;

/// Whether a name can stand without quotes.
pub(super) fn is_bare(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.'))
        && name != "_"
}

/// A cursor that always rests on the start of a token.
pub(super) struct Scanner<'a> {
    text: &'a str,
    at: usize,
    nesting: usize,
    /// Bytes that tensors with one repeated element have taken so far.
    pub filled: usize,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        let mut scanner = Self { text: text.strip_prefix('\u{feff}').unwrap_or(text), at: 0, nesting: 0, filled: 0 };
        scanner.advance(0);
        scanner
    }

    pub fn position(&self) -> usize {
        self.at
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    /// Moves past `len` bytes and any space and comments after them.
    fn advance(&mut self, len: usize) {
        let mut rest = self.rest()[len..].trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').map_or("", |(_, after)| after.trim_start());
        }
        self.at = self.text.len() - rest.len();
    }

    pub fn error_at(&self, position: usize, message: impl ToString) -> ParseError {
        let before = &self.text[..position];
        let line = before.rsplit('\n').next().unwrap_or_default();
        ParseError {
            line: before.matches('\n').count() + 1,
            column: line.chars().count() + 1,
            message: message.to_string(),
        }
    }

    pub fn expected(&self, what: &str) -> ParseError {
        let found = match (self.peek_word(), self.rest().chars().next()) {
            (_, None) => "the end".into(),
            ("", Some(other)) => format!("`{}`", other.escape_debug()),
            (word, _) => format!("`{word:.40}`"),
        };
        self.error_at(self.at, format!("expected {what}, found {found}"))
    }

    pub fn next_is(&self, token: &str) -> bool {
        self.rest().starts_with(token)
    }

    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.next_is(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    pub fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// The bare name or the number that comes next; empty if there is none.
    pub fn peek_word(&self) -> &'a str {
        let rest = self.rest();
        let numeric = rest.starts_with(|first: char| first.is_ascii_digit() || matches!(first, '-' | '+' | '.'));
        let inside =
            |byte: u8| byte.is_ascii_alphanumeric() || b"_.".contains(&byte) || numeric && b"+-".contains(&byte);
        &rest[..rest.bytes().take_while(|&byte| inside(byte)).count()]
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        self.peek_word() == word && self.eat(word)
    }

    /// Takes the next word if `read` accepts it.
    pub fn word<T>(&mut self, what: &str, read: impl FnOnce(&'a str) -> Option<T>) -> Result<T> {
        let word = self.peek_word();
        let value = read(word).ok_or_else(|| self.expected(what))?;
        self.advance(word.len());
        Ok(value)
    }

    pub fn integer(&mut self) -> Result<i64> {
        self.word("an integer", |word| word.parse().ok())
    }

    pub fn next_is_name(&self) -> bool {
        self.next_is("\"") || is_bare(self.peek_word())
    }

    /// Whether `token` follows the word that comes next.
    pub fn word_is_followed_by(&self, token: &str) -> bool {
        let mut ahead = Self { ..*self };
        ahead.advance(self.peek_word().len());
        ahead.next_is(token)
    }

    pub fn name(&mut self) -> Result<Name> {
        if !self.next_is("\"") {
            return self.word("a name", |word| is_bare(word).then(|| word.into()));
        }
        let start = self.at;
        String::from_utf8(self.string()?).map(Name::from).map_err(|_| self.error_at(start, "a name must be UTF-8"))
    }

    /// A quoted string, which may hold any bytes.
    pub fn string(&mut self) -> Result<Vec<u8>> {
        if !self.next_is("\"") {
            return Err(self.expected("a string in double quotes"));
        }
        let source = self.rest().as_bytes();
        let mut bytes = Vec::new();
        let mut at = 1;
        loop {
            let hex = |digit: &u8| char::from(*digit).to_digit(16).map(|value| value as u8);
            let (byte, len) = match &source[at..] {
                [b'"', ..] => break,
                [] | [b'\n', ..] => return Err(self.error_at(self.at, "this string has no closing quote")),
                [b'\\', b'n', ..] => (b'\n', 2),
                [b'\\', b't', ..] => (b'\t', 2),
                [b'\\', plain @ (b'"' | b'\\'), ..] => (*plain, 2),
                [b'\\', b'x', high, low, ..] if let Some((high, low)) = hex(high).zip(hex(low)) => (high << 4 | low, 4),
                [b'\\', ..] => return Err(self.error_at(self.at + at, r#"the escapes are \n, \t, \", \\ and \xHH"#)),
                [plain, ..] => (*plain, 1),
            };
            bytes.push(byte);
            at += len;
        }
        self.advance(at + 1);
        Ok(bytes)
    }

    /// Says whether a list that ends with `close` has another item, and takes the comma before it.
    pub fn has_next_item(&mut self, close: &str, first: bool) -> Result<bool> {
        if !first && !self.eat(",") && !self.next_is(close) {
            return Err(self.expected(&format!("`,` or `{close}`")));
        }
        Ok(!self.eat(close))
    }

    /// Items between commas, up to and including `close`.
    pub fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = Vec::new();
        while self.has_next_item(close, items.is_empty())? {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn enter_nested(&mut self) -> Result<()> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return Err(self.error_at(self.at, format!("graphs and types may nest {MAX_NESTING} deep at most")));
        }
        Ok(())
    }

    pub fn leave_nested(&mut self) {
        self.nesting -= 1;
    }
}
