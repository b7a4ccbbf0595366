//! The Rust types of attributes.

use crate::Tensor;
use crate::wit::graph::AttributeValue;

/// The type of an attribute: `i64`, `f32`, `String`, a `Vec` of one of them, or [`Tensor`].
pub trait Attribute: Sized {
    #[doc(hidden)]
    fn from_wit(value: AttributeValue) -> Option<Self>;
    #[doc(hidden)]
    fn into_wit(self) -> AttributeValue;
}

macro_rules! attributes {
    ($($type:ty => $variant:ident),*) => {$(
        impl Attribute for $type {
            fn from_wit(value: AttributeValue) -> Option<Self> {
                if let AttributeValue::$variant(inner) = value { Some(inner) } else { None }
            }

            fn into_wit(self) -> AttributeValue {
                AttributeValue::$variant(self)
            }
        }
    )*};
}

attributes!(i64 => Integer, f32 => Real, String => Text, Vec<i64> => Integers, Vec<f32> => Reals, Vec<String> => Texts);

impl Attribute for Tensor {
    fn from_wit(value: AttributeValue) -> Option<Self> {
        if let AttributeValue::Tensor(inner) = value { Some(Self(inner)) } else { None }
    }

    fn into_wit(self) -> AttributeValue {
        AttributeValue::Tensor(self.0)
    }
}
