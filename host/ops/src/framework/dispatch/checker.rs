//! A signature's type check for one argument.

use std::fmt;
use std::ops::{BitOr, ControlFlow};

use super::classes::{Argument, Lookup};
use crate::kernels::sort::sort_short_by_key;

/// A test of a value's type, over classes `C`. `a | b` is a union.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Checker<C> {
    /// A value of this class, or of a subclass.
    Instance(C),
    /// A list whose items all pass.
    ListOf(Box<Checker<C>>),
    /// A value that passes any of these.
    Union(Vec<Checker<C>>),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Match {
    No,
    Plain,
    /// It passes, and is or holds a dispatchable value.
    Dispatchable,
}

impl<C> Checker<C> {
    /// A list whose items all pass this checker.
    pub fn list(self) -> Self {
        Self::ListOf(Box::new(self))
    }

    /// The same checker over other classes, with the options of each union cheapest first.
    pub(super) fn map<D>(self, convert: &mut dyn FnMut(C) -> D) -> Checker<D> {
        match self {
            Self::Instance(class) => Checker::Instance(convert(class)),
            Self::ListOf(item) => item.map(convert).list(),
            Self::Union(options) => {
                let mut options = Vec::from_iter(options.into_iter().map(|option| option.map(convert)));
                sort_short_by_key(&mut options, Checker::cost);
                Checker::Union(options)
            }
        }
    }

    /// About how many classes it looks at, if a list has a hundred items.
    pub(super) fn cost(&self) -> usize {
        match self {
            Self::Instance(_) => 1,
            Self::ListOf(item) => item.cost().saturating_mul(100),
            Self::Union(options) => options.iter().map(Self::cost).fold(0, usize::saturating_add),
        }
    }
}

impl Checker<usize> {
    pub(super) fn check<A: Argument>(&self, value: &A, lookup: &mut Lookup<'_, A>) -> Result<Match, A::Error> {
        match self {
            Self::Instance(class) => Ok(match lookup.info(value)? {
                info if !info.is_subclass(*class) => Match::No,
                info if info.dispatchable => Match::Dispatchable,
                _ => Match::Plain,
            }),
            Self::ListOf(_) if !value.is_list() => Ok(Match::No),
            Self::ListOf(checker) => {
                // Most lists have few classes. Holding an item of each keeps its class, and so the id, alive.
                let mut best = Match::Plain;
                let mut passed = [None, None];
                let mut ids = [0; 2];
                let stopped = value.each_item(|item| {
                    if !ids.contains(&item.class_id()) {
                        match checker.check(&item, lookup) {
                            Ok(found @ (Match::Plain | Match::Dispatchable)) => best = best.max(found),
                            refused => return ControlFlow::Break(refused),
                        }
                        if !item.is_list() {
                            ids = [item.class_id(), ids[0]];
                            passed = [Some(item), passed[0].take()];
                        }
                    }
                    ControlFlow::Continue(())
                });
                stopped.break_value().unwrap_or(Ok(best))
            }
            Self::Union(options) => {
                let mut best = Match::No;
                for option in options {
                    best = best.max(option.check(value, lookup)?);
                    // Another option could only find something dispatchable inside a list.
                    if best == Match::Dispatchable || best == Match::Plain && !value.is_list() {
                        break;
                    }
                }
                Ok(best)
            }
        }
    }
}

impl<C> BitOr for Checker<C> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self::Union(vec![self, other])
    }
}

impl<C: fmt::Display> fmt::Display for Checker<C> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Instance(class) => class.fmt(f),
            Self::ListOf(item) => write!(f, "list[{item}]"),
            Self::Union(options) => f.write_str(&Vec::from_iter(options.iter().map(Self::to_string)).join(" | ")),
        }
    }
}
