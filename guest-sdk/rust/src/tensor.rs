//! Element types, dimensions and data.

use crate::wit;
/// The size of one axis: `Fixed`, `Symbolic` or `Unknown`.
pub use crate::wit::graph::Dimension as Dim;

impl Dim {
    /// The size, if it is fixed.
    pub fn fixed(&self) -> Option<i64> {
        if let Self::Fixed(size) = self { Some(*size) } else { None }
    }

    /// Whether the two are equal in every run. Unlike `==`, this is false of two unknown sizes.
    pub fn same(&self, other: &Self) -> bool {
        *self != Self::Unknown && self == other
    }
}

/// The type of a tensor's elements, as ONNX's number for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ElementType(pub u32);

#[allow(missing_docs, reason = "the names say it all")]
impl ElementType {
    pub const UNKNOWN: Self = Self(0);
    pub const F32: Self = Self(1);
    pub const U8: Self = Self(2);
    pub const I8: Self = Self(3);
    pub const U16: Self = Self(4);
    pub const I16: Self = Self(5);
    pub const I32: Self = Self(6);
    pub const I64: Self = Self(7);
    pub const STRING: Self = Self(8);
    pub const BOOL: Self = Self(9);
    pub const F16: Self = Self(10);
    pub const F64: Self = Self(11);
    pub const U32: Self = Self(12);
    pub const U64: Self = Self(13);
    pub const BF16: Self = Self(16);

    /// The bits of one element. Strings and unknown types have `None`.
    pub fn bits(self) -> Option<u32> {
        Some(match self.0 {
            25 | 26 => 2,
            21..=23 => 4,
            27 | 28 => 6,
            2 | 3 | 9 | 17..=20 | 24 => 8,
            4 | 5 | 10 | 16 => 16,
            1 | 6 | 12 => 32,
            7 | 11 | 13 | 14 => 64,
            15 => 128,
            _ => return None,
        })
    }

    /// Whether it is a float type of 16 bits or more.
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }
}

/// A dense tensor in the plugin's own memory.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor(pub(crate) wit::graph::Tensor);

impl Tensor {
    /// From little-endian elements in row-major order.
    pub fn from_bytes(element_type: ElementType, shape: &[u64], data: Vec<u8>) -> Self {
        Self(wit::graph::Tensor { element_type: element_type.0, shape: shape.to_vec(), data })
    }

    /// From float32 elements in row-major order.
    pub fn f32(shape: &[u64], elements: &[f32]) -> Self {
        Self::from_bytes(ElementType::F32, shape, elements.iter().flat_map(|x| x.to_le_bytes()).collect())
    }

    /// From int64 elements in row-major order.
    pub fn i64(shape: &[u64], elements: &[i64]) -> Self {
        Self::from_bytes(ElementType::I64, shape, elements.iter().flat_map(|x| x.to_le_bytes()).collect())
    }

    /// The type of the elements.
    pub fn element_type(&self) -> ElementType {
        ElementType(self.0.element_type)
    }

    /// The sizes of the axes.
    pub fn shape(&self) -> &[u64] {
        &self.0.shape
    }

    /// The elements, little-endian and in row-major order.
    pub fn bytes(&self) -> &[u8] {
        &self.0.data
    }
}
