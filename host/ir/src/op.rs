//! The names of operators.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Deref;
use std::sync::Arc;

use crate::Name;

/// An operator's domain and name, which it [dereferences to](OpName). Its version is the one that the module imports
/// for the domain.
///
/// It is one pointer, which all nodes of the operator share. Hashing it reads no text, and comparing rarely does.
#[derive(Clone, Eq, PartialOrd, Ord)]
pub struct Op(Arc<OpName>);

/// The parts of an [`Op`].
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct OpName {
    /// Empty for ONNX's default domain.
    pub domain: Name,
    /// The name within the domain.
    pub name: Name,
    hash: u64,
}

/// Files may write the default domain as `ai.onnx`.
pub(crate) fn canonical(domain: &str) -> &str {
    if domain == "ai.onnx" { "" } else { domain }
}

impl Op {
    /// An operator of any domain.
    pub fn new(domain: &str, name: &str) -> Self {
        let domain = canonical(domain);
        // The same in every process, and too strong for a file to fill a table with collisions.
        let mut hasher = DefaultHasher::new();
        (domain, name).hash(&mut hasher);
        Self(Arc::new(OpName { domain: domain.into(), name: name.into(), hash: hasher.finish() }))
    }

    /// Whether this is the default domain's operator of that name.
    #[inline]
    pub fn is(&self, name: &str) -> bool {
        self.name == name && self.domain.is_empty()
    }
}

impl Deref for Op {
    type Target = OpName;

    #[inline]
    fn deref(&self) -> &OpName {
        &self.0
    }
}

impl PartialEq for Op {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && self.0 == other.0
    }
}

impl Hash for Op {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// Reads `Relu` or `com.example.Gelu`.
impl From<&str> for Op {
    fn from(qualified: &str) -> Self {
        let (domain, name) = qualified.rsplit_once('.').unwrap_or(("", qualified));
        Self::new(domain, name)
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.domain.is_empty() { f.write_str(&self.name) } else { write!(f, "{}.{}", self.domain, self.name) }
    }
}

impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Op").field("domain", &self.domain).field("name", &self.name).finish()
    }
}
