//! What the simplest element-wise operators compute, for a compiler that fuses them.

use tensorcell_ir::DType;

/// Exactly what a kernel does with 32-bit floats and booleans. Each operation rounds by itself, as IEEE 754 says.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "most are single operations of IEEE 754 or of logic")]
pub enum Primitive {
    /// From left to right.
    Add,
    Subtract,
    Multiply,
    Divide,
    /// The bitwise or of `if a > b { a } else { b }` and of the same with `a` and `b` swapped.
    Larger,
    /// Like [`Larger`](Self::Larger), with `<`.
    Smaller,
    /// The product of this many copies of the first operand.
    Power(u8),
    Negate,
    Magnitude,
    Root,
    Reciprocal,
    Floor,
    Ceiling,
    /// Ties go to even.
    Round,
    /// `if x < 0 { 0 } else { x }`
    Relu,
    /// `if x < 0 { x * slope } else { x }`. Without a slope here, it is the second operand.
    Leaky(Option<f32>),
    /// Clamps from below by the second operand, then from above by the third. An omitted bound is the type's finite
    /// extreme.
    Clip,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    IsNan,
    And,
    Or,
    Xor,
    Not,
    /// The second operand where the first holds, and the third elsewhere.
    Choose,
    ToFloat,
    ToBool,
}

impl Primitive {
    /// The element type that a node's first input must have for this to describe it.
    pub(crate) fn first_operand(self) -> DType {
        match self {
            Self::And | Self::Or | Self::Xor | Self::Not | Self::Choose | Self::ToFloat => DType::Bool,
            _ => DType::F32,
        }
    }
}
