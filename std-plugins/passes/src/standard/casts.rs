//! Two Casts in a row.

use tensorcell_sdk::{ElementType, Match, Value, op};

use crate::rules::require;

/// The numbers that a type holds.
#[derive(Clone, Copy)]
enum Range {
    /// With this many bits beside the sign.
    Integer { bits: u32, signed: bool },
    /// With this many bits of precision and of exponent.
    Float { precision: u32, exponent: u32 },
}

impl Range {
    fn of(element: ElementType) -> Option<Self> {
        use ElementType as T;
        let integer = |bits, signed| Self::Integer { bits, signed };
        let float = |precision, exponent| Self::Float { precision, exponent };
        Some(match element {
            T::BOOL => integer(1, false),
            T::U8 => integer(8, false),
            T::U16 => integer(16, false),
            T::U32 => integer(32, false),
            T::U64 => integer(64, false),
            T::I8 => integer(7, true),
            T::I16 => integer(15, true),
            T::I32 => integer(31, true),
            T::I64 => integer(63, true),
            T::BF16 => float(8, 8),
            T::F16 => float(11, 5),
            T::F32 => float(24, 8),
            T::F64 => float(53, 11),
            _ => return None,
        })
    }

    fn holds(self, other: Self) -> bool {
        match (self, other) {
            (Self::Integer { bits, signed }, Self::Integer { bits: b, signed: s }) => bits >= b && (signed || !s),
            (Self::Float { precision, .. }, Self::Integer { bits, .. }) => precision >= bits,
            (Self::Float { precision, exponent }, Self::Float { precision: p, exponent: e }) => {
                precision >= p && exponent >= e
            }
            (Self::Integer { .. }, Self::Float { .. }) => false,
        }
    }
}

/// Leaves out a type in the middle that loses nothing.
pub fn merge(found: &Match) -> Option<Value> {
    let x = found["x"];
    let target = found.root().output().element_type();
    let [from, middle, to] = [x.element_type(), found["inner"].element_type(), target].map(Range::of);
    let from = from?;
    let middle = middle?;
    let to = to?;
    require(middle.holds(from))?;
    // An integer that is out of range wraps, and a float does not.
    let wraps = matches!((from, middle, to), (Range::Integer { .. }, Range::Float { .. }, Range::Integer { .. }));
    require(!wraps || to.holds(from) || target == ElementType::BOOL)?;
    Some(if x.element_type() == target { x } else { op("Cast", [x]).like(found.root()).add() })
}
