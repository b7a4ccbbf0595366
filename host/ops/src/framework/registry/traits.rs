//! What optimisers and the numeric check may assume about an operator, so that they need no lists of names.

use std::fmt;
use std::ops::BitOr;

/// A set of promises that an operator makes. The absence of a trait promises nothing.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Traits(u32);

macro_rules! traits {
    ($($(#[$doc:meta])* $constant:ident = $bit:literal, $name:literal;)*) => {
        impl Traits {
            $($(#[$doc])* pub const $constant: Self = Self(1 << $bit);)*

            const NAMED: &[(Self, &str)] = &[$((Self::$constant, $name)),*];
        }
    };
}

// These names are public, so none may change.
traits! {
    /// Equal inputs give equal results, with no other effect. Only then may a node be folded or merged.
    PURE = 0, "pure";
    /// It acts on the world outside the graph. Such nodes run in order, even if nothing reads their results.
    HAS_EFFECTS = 1, "has-effects";
    /// It draws random numbers, which its attribute `seed` makes repeatable.
    RANDOM = 2, "random";
    /// Each element of the result depends only on the elements at the same position, once the inputs are broadcast to
    /// the result's shape. The kernel may be given any contiguous part of them, with a single element left single.
    /// An input that [only supplies a type](InputRole::TypeOnly), such as `CastLike`'s second, is not broadcast.
    ELEMENT_WISE = 3, "element-wise";
    /// It is element-wise, and any input may be broadcast to the others: ONNX's multidirectional broadcasting.
    BROADCASTING = 4, "broadcasting";
    /// Two inputs may be swapped. Patterns match them in either order.
    COMMUTATIVE = 5, "commutative";
    /// It copies, selects or rearranges elements, and perhaps pads them, without arithmetic.
    MOVES_DATA = 6, "moves-data";
    /// It reduces its first input along `axes`, and has the attribute `keepdims`.
    REDUCTION = 7, "reduction";
    /// It sums products over shared axes, as a matmul or a convolution does.
    CONTRACTION = 8, "contraction";
    /// Its results depend on the shapes of its inputs, and not on their elements.
    READS_ONLY_SHAPES = 9, "reads-only-shapes";
    /// Its results jump, so a change in the last bit of an input can move them by a whole step.
    DISCONTINUOUS = 10, "discontinuous";
    /// It limits one input by the others, as `Clip` and `Max` do.
    CLAMPS = 11, "clamps";
    /// Large inputs give moderate results, as with a normalisation or a saturating function.
    COMPRESSES_RANGE = 12, "compresses-range";
    /// Its float inputs share one type, and mixed precision may make that float16.
    FLOAT16_SAFE = 13, "float16-safe";
    /// Its float inputs share one type, which mixed precision keeps or makes float32.
    PREFERS_FLOAT32 = 14, "prefers-float32";
    /// Constant folding leaves it in place, because runtimes recognise a kind of model by it.
    NEVER_FOLDED = 15, "never-folded";
    /// Rounding an input to float16 can ruin its results: it compares, rounds, counts, or takes an angle or a logarithm.
    PRECISION_SENSITIVE = 16, "precision-sensitive";
    /// It samples its first input at coordinates or scales that the others hold, which need their full precision.
    RESAMPLES = 17, "resamples";
    /// Its first input may have any float type, whatever types the others have.
    TAKES_ANY_FLOAT = 18, "takes-any-float";
    /// It is scaled dot-product attention. Its cost is the multiply-adds of its two matmuls.
    ATTENTION = 19, "attention";
    /// It is a recurrent layer. Its cost is the multiply-adds of its matmuls, over all time steps.
    RECURRENT = 20, "recurrent";
}

impl Traits {
    /// No trait at all, as for an unknown operator.
    pub const NONE: Self = Self(0);

    /// Whether this set has all of `other`.
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Whether this set has any of `other`.
    pub fn intersects(self, other: Self) -> bool {
        self.0 & other.0 != 0
    }

    pub(super) fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// Their public names, such as `pure` and `element-wise`.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        Self::NAMED.iter().filter(move |&&(member, _)| self.contains(member)).map(|&(_, name)| name)
    }
}

impl BitOr for Traits {
    type Output = Self;
    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl fmt::Debug for Traits {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.names()).finish()
    }
}

/// What an operator does with one input. The numeric check derives valid sample inputs from it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum InputRole {
    /// Nothing special.
    #[default]
    Operand,
    /// Its elements reappear in the results, perhaps in another type.
    Forwarded,
    /// It is one of the parts that are joined along the attribute `axis`.
    Concatenated,
    /// It holds indices into the first input, along the attribute `axis`.
    Index,
    /// It holds class numbers, and the next input holds the number of classes.
    Class,
    /// An integer here is usually a size, or a limit on positions in a sequence.
    Length,
    /// It is added last and may cancel another term, so its rounding error can be large beside the result.
    CancellingBias,
    /// Only its element type is read.
    TypeOnly,
}
