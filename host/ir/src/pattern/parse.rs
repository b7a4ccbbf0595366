//! From text to a pattern.
//!
//! ```text
//! choice  = term {"or" term}
//! term    = name "=" term | "(" choice ")" | ["&"] op {"|" op} "(" operands ")" | name [":" kind] | ["~"] number
//! operand = choice ["?"] | "..."
//! ```

use std::str::FromStr;

use super::{Apply, Kind, Operand, Pattern, Term};
use crate::{Name, Op};

/// These bound the recursion of both the parser and the matcher.
const MAX_TERMS: usize = 200;
const MAX_BYTES: usize = 8192;

/// A syntax error in a pattern.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("expected {expected} at column {column} of the pattern")]
pub struct PatternError {
    /// What the parser expected.
    pub expected: &'static str,
    /// Counted in characters, from 1.
    pub column: usize,
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        if text.len() > MAX_BYTES {
            return Err(PatternError { expected: "at most 8192 bytes", column: MAX_BYTES });
        }
        let mut parser = Parser { text, rest: text.trim_start(), names: Vec::new(), terms: 0 };
        let root = parser.choice()?;
        if !parser.rest.is_empty() {
            return Err(parser.expected("the end"));
        }
        if root.ops().is_none() {
            return Err(PatternError { expected: "an operator with its operands", column: 1 });
        }
        Ok(Self { root, names: parser.names })
    }
}

struct Parser<'a> {
    text: &'a str,
    /// What is left, with no space in front.
    rest: &'a str,
    names: Vec<Name>,
    terms: usize,
}

impl<'a> Parser<'a> {
    fn choice(&mut self) -> Result<Term, PatternError> {
        let mut terms = vec![self.term()?];
        while self.peek_word() == "or" {
            self.take(2);
            terms.push(self.term()?);
        }
        Ok(if terms.len() == 1 { terms.remove(0) } else { Term { name: None, kind: Kind::Either(terms) } })
    }

    fn term(&mut self) -> Result<Term, PatternError> {
        self.terms += 1;
        if self.terms > MAX_TERMS {
            return Err(self.expected("at most 200 terms"));
        }
        if self.eat("(") {
            let inner = self.choice()?;
            return if self.eat(")") { Ok(inner) } else { Err(self.expected("`)`")) };
        }
        if self.rest.starts_with(|c: char| c.is_ascii_digit() || c == '-' || c == '~') {
            return self.number();
        }
        let shared = self.eat("&");
        let word = self.word("a name, a number or an operator")?;
        if shared || self.rest.starts_with(['(', '|']) {
            return Ok(Term { name: None, kind: Kind::Apply(self.apply(word, shared)?) });
        }
        let name = self.intern(word);
        let kind = if self.eat("=") {
            Kind::Either(vec![self.term()?])
        } else if self.eat(":") {
            self.constraint()?
        } else {
            Kind::Any
        };
        Ok(Term { name, kind })
    }

    fn constraint(&mut self) -> Result<Kind, PatternError> {
        let word = self.peek_word();
        let kind = match word {
            "const" => Kind::Constant,
            "scalar" => Kind::Scalar,
            _ => return Err(self.expected("`const` or `scalar`")),
        };
        self.take(word.len());
        Ok(kind)
    }

    fn number(&mut self) -> Result<Term, PatternError> {
        let approximate = self.eat("~");
        let length = self.rest.find(|c: char| !c.is_ascii_digit() && !"+-.eE".contains(c)).unwrap_or(self.rest.len());
        let value = self.rest[..length].parse().map_err(|_| self.expected("a number"))?;
        self.take(length);
        Ok(Term { name: None, kind: Kind::Number { value, approximate } })
    }

    fn apply(&mut self, first: &str, shared: bool) -> Result<Apply, PatternError> {
        let mut apply = Apply { ops: vec![Op::from(first)], operands: Vec::new(), open: false, shared };
        while self.eat("|") {
            apply.ops.push(self.word("an operator")?.into());
        }
        if !self.eat("(") {
            return Err(self.expected("`(`"));
        }
        while !self.eat(")") {
            if self.eat("...") {
                apply.open = true;
                return if self.eat(")") { Ok(apply) } else { Err(self.expected("`)`")) };
            }
            apply.operands.push(Operand { term: self.choice()?, optional: self.eat("?") });
            if !self.eat(",") && !self.rest.starts_with(')') {
                return Err(self.expected("`,` or `)`"));
            }
        }
        Ok(apply)
    }

    fn intern(&mut self, name: &str) -> Option<usize> {
        if name == "_" {
            return None;
        }
        if let Some(index) = self.names.iter().position(|known| known == name) {
            return Some(index);
        }
        self.names.push(name.into());
        Some(self.names.len() - 1)
    }

    fn peek_word(&self) -> &'a str {
        let end = self.rest.find(|c: char| !c.is_alphanumeric() && !"_.-".contains(c));
        &self.rest[..end.unwrap_or(self.rest.len())]
    }

    fn word(&mut self, expected: &'static str) -> Result<&'a str, PatternError> {
        let word = self.peek_word();
        if !word.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            return Err(self.expected(expected));
        }
        self.take(word.len());
        Ok(word)
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest.starts_with(token);
        if found {
            self.take(token.len());
        }
        found
    }

    fn take(&mut self, bytes: usize) {
        self.rest = self.rest[bytes..].trim_start();
    }

    fn expected(&self, expected: &'static str) -> PatternError {
        PatternError { expected, column: self.text[..self.text.len() - self.rest.len()].chars().count() + 1 }
    }
}
