//! Patterns over nodes, written as text, such as `Relu(Conv(x, w:const, b?))`.
//!
//! `docs/plugins.md` describes the syntax.

mod matcher;
mod parse;
#[cfg(test)]
mod tests;

pub use matcher::{Match, OutOfSteps};
pub use parse::PatternError;

use crate::{Name, Op};

/// A parsed pattern. Make one with [`str::parse`].
#[derive(Debug, Clone)]
pub struct Pattern {
    root: Term,
    names: Vec<Name>,
}

#[derive(Debug, Clone)]
struct Term {
    /// The index among the names of the one that this term binds.
    name: Option<usize>,
    kind: Kind,
}

#[derive(Debug, Clone)]
enum Kind {
    Any,
    Constant,
    Scalar,
    Number { value: f64, approximate: bool },
    Apply(Apply),
    Either(Vec<Term>),
}

#[derive(Debug, Clone)]
struct Apply {
    ops: Vec<Op>,
    operands: Vec<Operand>,
    /// Further inputs are allowed.
    open: bool,
    /// Its results may be read outside the match.
    shared: bool,
}

#[derive(Debug, Clone)]
struct Operand {
    term: Term,
    optional: bool,
}

impl Pattern {
    /// The names that it binds, in order of first appearance.
    pub fn names(&self) -> &[Name] {
        &self.names
    }

    /// The operators that the root of a match can have.
    pub fn root_ops(&self) -> Vec<&Op> {
        self.root.ops().unwrap_or_default()
    }
}

impl Term {
    /// The operators at the top of this term, or `None` if it can match a value that no node computes.
    fn ops(&self) -> Option<Vec<&Op>> {
        match &self.kind {
            Kind::Apply(apply) => Some(apply.ops.iter().collect()),
            Kind::Either(terms) => Some(terms.iter().map(Term::ops).collect::<Option<Vec<_>>>()?.concat()),
            _ => None,
        }
    }
}
