//! What the simplest element-wise operators compute, for a compiler that fuses them.

use tensorcell_ir::DType;

use super::unary::LEAKY_SLOPE;
use crate::Call;

/// Exactly what a kernel does with 32-bit floats and booleans. Each operation rounds by itself, as IEEE 754 says.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs, reason = "most are single operations of IEEE 754 or of logic")]
pub enum Primitive {
    /// From left to right.
    Add,
    Subtract,
    Multiply,
    Divide,
    /// The union of the bits of `if a > b { a } else { b }` and of the same with `a` and `b` swapped.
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
    /// Raises what is below the second operand, then lowers what is above the third. One that is omitted is
    /// the last finite value.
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
    /// What a node of one of our element-wise operators computes, if it is that simple.
    pub(crate) fn of(call: &Call<'_>) -> Option<Self> {
        call.op.domain.is_empty().then_some(())?;
        Some(match (call.op.name.as_str(), call.dtype(0)) {
            ("Add" | "Sum", DType::F32) => Self::Add,
            ("Sub", DType::F32) => Self::Subtract,
            ("Mul", DType::F32) => Self::Multiply,
            ("Div", DType::F32) => Self::Divide,
            ("Max", DType::F32) => Self::Larger,
            ("Min", DType::F32) => Self::Smaller,
            ("Pow", DType::F32) => match call.input(1).constant()?.values::<f32>().ok()?[..] {
                [exponent @ (2.0 | 3.0)] => Self::Power(exponent as u8),
                _ => return None,
            },
            ("Neg", DType::F32) => Self::Negate,
            ("Abs", DType::F32) => Self::Magnitude,
            ("Sqrt", DType::F32) => Self::Root,
            ("Reciprocal", DType::F32) => Self::Reciprocal,
            ("Floor", DType::F32) => Self::Floor,
            ("Ceil", DType::F32) => Self::Ceiling,
            ("Round", DType::F32) => Self::Round,
            ("Relu", DType::F32) => Self::Relu,
            ("LeakyRelu", DType::F32) => Self::Leaky(Some(call.float("alpha").ok()?.unwrap_or(LEAKY_SLOPE))),
            ("PRelu", DType::F32) => Self::Leaky(None),
            ("Clip", DType::F32) if call.version >= 11 => Self::Clip,
            ("Equal", DType::F32) => Self::Equal,
            ("Less", DType::F32) => Self::Less,
            ("LessOrEqual", DType::F32) => Self::LessOrEqual,
            ("Greater", DType::F32) => Self::Greater,
            ("GreaterOrEqual", DType::F32) => Self::GreaterOrEqual,
            ("IsNaN", DType::F32) => Self::IsNan,
            ("And", DType::Bool) => Self::And,
            ("Or", DType::Bool) => Self::Or,
            ("Xor", DType::Bool) => Self::Xor,
            ("Not", DType::Bool) => Self::Not,
            ("Where", DType::Bool) => Self::Choose,
            ("Cast", from) => match (from, call.dtype_attribute("to").ok()??) {
                (DType::Bool, DType::F32) => Self::ToFloat,
                (DType::F32, DType::Bool) => Self::ToBool,
                _ => return None,
            },
            _ => return None,
        })
    }
}
