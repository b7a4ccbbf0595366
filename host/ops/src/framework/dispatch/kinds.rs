//! The IR's types as arguments.

use std::convert::Infallible;
use std::fmt;
use std::ops::ControlFlow;

use tensorcell_ir::Type;

use super::{Argument, Checker};

/// A class of the IR's types. Kinds of one name are the same.
#[derive(Debug, Clone, Copy)]
pub struct Kind {
    name: &'static str,
    holds: fn(&Type) -> bool,
}

impl Kind {
    /// A dense tensor, or a value of which nothing is known yet.
    pub const TENSOR: Checker<Self> = Self::checker("tensor", |ty| matches!(ty, Type::Tensor(_) | Type::Unknown));

    /// A checker for the types that `holds` accepts. An omitted input looks unknown to it.
    pub const fn checker(name: &'static str, holds: fn(&Type) -> bool) -> Checker<Self> {
        Checker::Instance(Self { name, holds })
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name)
    }
}

/// Every type but a dense tensor's is dispatchable, and a sequence is a list of its one element type.
/// Testing a kind is cheaper than a cache lookup.
impl Argument for &Type {
    type Class = Kind;
    type Witness = Infallible;
    type Error = Infallible;

    fn class_id(&self) -> usize {
        std::ptr::from_ref::<Type>(self).addr()
    }

    fn witness(&self) -> Option<Infallible> {
        None
    }

    fn is_witnessed(&self, witness: &Infallible) -> bool {
        match *witness {}
    }

    fn is_instance(&self, kind: &Kind) -> Result<bool, Infallible> {
        Ok((kind.holds)(self))
    }

    fn is_dispatchable(&self) -> Result<bool, Infallible> {
        Ok(!matches!(self, Type::Tensor(_) | Type::Unknown))
    }

    fn is_list(&self) -> bool {
        matches!(self, Type::Sequence(_))
    }

    fn each_item<B>(&self, mut visit: impl FnMut(Self) -> ControlFlow<B>) -> ControlFlow<B> {
        if let Type::Sequence(item) = *self { visit(item) } else { ControlFlow::Continue(()) }
    }
}
