//! Schemas: an operator's inputs, outputs and attributes at each version of its domain.
//!
//! Each is written in the file that defines its operator, in the [`notation`].

mod check;
mod notation;
#[cfg(test)]
mod tests;
pub(crate) mod without_kernel;

use std::sync::OnceLock;

use tensorcell_ir::{AttributeValue, DType, Op};

pub(crate) use self::check::{check_counts, is_annotation, unknown_operator};
use crate::{DOMAIN, DOMAIN_VERSION, NEWEST_OPSET, Registry};

/// The newest version that we know of a domain whose operators we know in full. Other domains have none.
pub fn newest_version(domain: &str) -> Option<i64> {
    match domain {
        "" => Some(NEWEST_OPSET),
        DOMAIN => Some(DOMAIN_VERSION),
        "ai.onnx.ml" => Some(5),
        "ai.onnx.preview" | "ai.onnx.preview.training" => Some(1),
        _ => None,
    }
}

/// Whether our schemas hold at this version of a domain. A later one may have revised anything.
pub(crate) fn is_known_version(domain: &str, version: i64) -> bool {
    (1..=newest_version(domain).unwrap_or(i64::MAX)).contains(&version)
}

/// Whether an operator is known to have one definition under both versions of its domain.
pub fn is_unrevised(op: &Op, a: i64, b: i64) -> bool {
    let since = |version| Some(Registry::standard().schema(op)?.at(version)?.since);
    a == b || (newest_version(&op.domain).is_some_and(|newest| a.max(b) <= newest) && since(a) == since(b))
}

/// The version that brought a revision, and the revision once it is parsed.
type LazyRevision = (i64, OnceLock<Revision>);

/// Every revision of an operator. The registry is built at each start, so a revision is parsed on first use.
#[derive(Clone)]
pub struct Schema {
    text: &'static str,
    revisions: OnceLock<Box<[LazyRevision]>>,
}

impl Schema {
    pub(crate) fn new(text: &'static str) -> Self {
        Self { text, revisions: OnceLock::new() }
    }

    /// The operator.
    pub fn op(&self) -> Op {
        notation::name(self.text).into()
    }

    /// The versions of the domain that added or revised the operator, in ascending order.
    pub fn versions(&self) -> impl Iterator<Item = i64> + use<> {
        notation::versions(self.text)
    }

    /// The definition that holds at this version of the domain, unless the operator came later.
    pub fn at(&self, version: i64) -> Option<&Revision> {
        let revisions = self.revisions.get_or_init(|| self.versions().map(|since| (since, OnceLock::new())).collect());
        let (since, revision) = revisions.iter().rfind(|(since, _)| *since <= version)?;
        Some(revision.get_or_init(|| notation::revision(self.text, *since)))
    }

    /// Every definition, the oldest first.
    pub fn revisions(&self) -> impl Iterator<Item = &Revision> {
        self.versions().filter_map(|version| self.at(version))
    }

    /// The most inputs that any revision takes. It parses no revision.
    pub(crate) fn most_inputs(&self) -> usize {
        notation::most_inputs(self.text)
    }
}

/// An operator as one version of its domain defines it, and the later ones up to the next revision.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Revision {
    /// That version.
    pub since: i64,
    /// Whether ONNX has withdrawn the operator. A session still runs it, but no edit may bring it into a valid model.
    pub deprecated: bool,
    /// The inputs, in order.
    pub inputs: Vec<Parameter>,
    /// The outputs, in order.
    pub outputs: Vec<Parameter>,
    /// The attributes.
    pub attributes: Vec<AttributeSchema>,
}

/// An input or an output.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Parameter {
    /// Its name.
    pub name: &'static str,
    /// Whether it may be left out.
    pub optional: bool,
    /// Whether it stands for all the remaining ones.
    pub variadic: bool,
    /// Parameters that share a type variable have one element type.
    pub type_variable: Option<&'static str>,
    /// The element types that it may have as a dense tensor. `None` leaves that to the type rule.
    pub dtypes: Option<DTypes>,
}

/// A set of element types.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct DTypes(u64);

impl DTypes {
    /// Whether the set has this type.
    pub fn contains(self, dtype: DType) -> bool {
        self.0 & 1 << dtype as u8 != 0
    }

    /// The types, in the order of their numbers.
    pub fn iter(self) -> impl Iterator<Item = DType> {
        DType::ALL.iter().copied().filter(move |&dtype| self.contains(dtype))
    }
}

/// An attribute that an operator has.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct AttributeSchema {
    /// Its name.
    pub name: &'static str,
    /// What it holds.
    pub kind: AttributeKind,
    /// Whether a node must give it.
    pub required: bool,
    /// Its value where a node leaves it out, unless that depends on the node.
    pub default: Option<AttributeValue>,
    /// The values that a string may have. Any, if this is empty.
    pub choices: Vec<&'static str>,
}

macro_rules! attribute_kinds {
    ($($variant:ident, $name:literal, $description:literal;)*) => {
        /// What an attribute holds.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum AttributeKind {
            $(#[doc = concat!("It holds ", $description, ".")] $variant,)*
        }

        impl AttributeKind {
            const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in the notation, which is ONNX's in lower case.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            fn description(self) -> &'static str {
                match self { $(Self::$variant => $description,)* }
            }

            fn of(value: &AttributeValue) -> Option<Self> {
                match value {
                    $(AttributeValue::$variant(_) => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

attribute_kinds! {
    Int, "int", "an integer";
    Float, "float", "a float";
    String, "string", "a string";
    Tensor, "tensor", "a tensor";
    Sparse, "sparse_tensor", "a sparse tensor";
    Graph, "graph", "a graph";
    Type, "type_proto", "a type";
    Ints, "ints", "a list of integers";
    Floats, "floats", "a list of floats";
    Strings, "strings", "a list of strings";
}
