//! Picks an implementation by the types of the arguments.
//!
//! A target is registered with a signature: [`Checker`]s on some parameters. A signature matches if every checker
//! accepts its argument, and at least one of the values that they accept is dispatchable. The registry dispatches on
//! the IR's types by their [`Kind`], and Python on its classes.

mod checker;
mod classes;
mod kinds;
#[cfg(test)]
mod tests;

use std::fmt;

use crate::kernels::sort::sort_short_by_key;

pub use checker::Checker;
use checker::Match;
pub use classes::{Argument, MOST_CACHED};
use classes::{Cache, Lookup};
pub use kinds::Kind;
use smallvec::SmallVec;

/// Checkers, each with the position of its parameter.
pub type Signature<C> = Vec<(usize, Checker<C>)>;

/// The targets whose signatures match a call, each once. None stands for the default, and several for an error.
pub type Matches<'a, T> = SmallVec<[&'a T; 1]>;

/// The targets of one operator. `C` is a class, `W` is what the cache keeps of one, and `T` is a target.
///
/// No lock is held while an [`Argument`] is asked about classes, so that may dispatch in turn.
pub struct Dispatcher<C, W, T> {
    /// The classes that the signatures name. Checkers hold positions in here.
    classes: Vec<C>,
    /// Each signature has its cheapest checker first.
    entries: Vec<(Signature<usize>, T)>,
    /// The parameters that some signature checks.
    checked: Vec<usize>,
    cache: Cache<W>,
}

impl<C, W, T> Default for Dispatcher<C, W, T> {
    fn default() -> Self {
        Self { classes: Vec::new(), entries: Vec::new(), checked: Vec::new(), cache: Cache::default() }
    }
}

/// The copy starts with an empty cache.
impl<C: Clone, W, T: Clone> Clone for Dispatcher<C, W, T> {
    fn clone(&self) -> Self {
        let Self { classes, entries, checked, .. } = self;
        Self { classes: classes.clone(), entries: entries.clone(), checked: checked.clone(), cache: Cache::default() }
    }
}

impl<C: PartialEq, W, T: PartialEq> Dispatcher<C, W, T> {
    /// Adds a signature for a target, which may have several.
    pub fn register(&mut self, signature: Signature<C>, target: T) {
        let mut intern = |class: C| {
            self.classes.iter().position(|known| *known == class).unwrap_or_else(|| {
                self.classes.push(class);
                self.classes.len() - 1
            })
        };
        let mut signature = Vec::from_iter(signature.into_iter().map(|(at, checker)| (at, checker.map(&mut intern))));
        sort_short_by_key(&mut signature, |(at, checker)| (checker.cost(), *at));
        self.checked.extend(signature.iter().map(|(at, _)| at));
        self.checked.sort_unstable();
        self.checked.dedup();
        self.entries.push((signature, target));
        self.cache = Cache::default();
    }

    /// Removes every signature of a target, and drops the classes that only they name. Returns whether it had any.
    pub fn unregister(&mut self, target: &T) -> bool
    where
        C: Clone,
    {
        let old = std::mem::take(self);
        let before = old.entries.len();
        for (signature, kept) in old.entries.into_iter().filter(|(_, known)| known != target) {
            let named = |(at, checker): (_, Checker<usize>)| (at, checker.map(&mut |class| old.classes[class].clone()));
            self.register(signature.into_iter().map(named).collect(), kept);
        }
        self.entries.len() < before
    }

    /// The targets for a call. `argument` gives the one at a position of the canonical order.
    ///
    /// Cached answers count only under the `epoch` in which they were found. Pass a new one whenever a class may have
    /// become dispatchable, or a subclass of another.
    pub fn find<A>(&self, epoch: u64, argument: impl Fn(usize) -> A) -> Result<Matches<'_, T>, A::Error>
    where
        A: Argument<Class = C, Witness = W>,
    {
        let mut lookup = Lookup::new(&self.classes, &self.cache, epoch);
        let mut matches = Matches::new();
        // Most calls have no dispatchable argument. One check per argument shows that, for all signatures.
        let mut promising = false;
        for &at in &self.checked {
            let argument = argument(at);
            promising = argument.is_list() || lookup.info(&argument)?.dispatchable;
            if promising {
                break;
            }
        }
        'entries: for (signature, target) in self.entries.iter().take_while(|_| promising) {
            let mut best = Match::Plain;
            for (at, checker) in signature {
                match checker.check(&argument(*at), &mut lookup)? {
                    Match::No => continue 'entries,
                    found => best = best.max(found),
                }
            }
            if best == Match::Dispatchable && !matches.contains(&target) {
                matches.push(target);
            }
        }
        Ok(matches)
    }
}

impl<C, W, T> Dispatcher<C, W, T> {
    /// Whether it has no target.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// The target of each signature.
    pub fn targets(&self) -> impl Iterator<Item = &T> {
        self.entries.iter().map(|(_, target)| target)
    }

    /// How many classes the cache holds: at most [`MOST_CACHED`].
    pub fn cached(&self) -> usize {
        self.cache.len()
    }

    /// Each signature, like `(a: Masked | ndarray, b: list[Masked])`, with its target, in the order of registration.
    pub fn describe(&self, parameter: impl Fn(usize) -> String) -> Vec<(String, &T)>
    where
        C: fmt::Display,
    {
        let line = |signature: &Signature<usize>| {
            let mut signature = signature.clone();
            sort_short_by_key(&mut signature, |(at, _)| *at);
            let named = |checker: Checker<usize>| checker.map(&mut |class| &self.classes[class]);
            let parts = signature.into_iter().map(|(at, checker)| format!("{}: {}", parameter(at), named(checker)));
            format!("({})", Vec::from_iter(parts).join(", "))
        };
        self.entries.iter().map(|(signature, target)| (line(signature), target)).collect()
    }
}
