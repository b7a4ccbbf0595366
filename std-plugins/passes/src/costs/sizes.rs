//! The sizes of tensors.

use tensorcell_sdk::{ElementType, Value};

/// The size of a tensor.
#[derive(Clone, Copy, Default)]
pub struct Size {
    pub elements: u64,
    pub bytes: u64,
}

impl Size {
    /// `None` unless the value is a tensor of a fixed shape. Strings have no bytes here.
    pub fn of(value: Value) -> Option<Self> {
        let elements = value.fixed_shape()?.into_iter().fold(1u64, |count, size| count.saturating_mul(size as u64));
        let element_type = value.element_type();
        let bits = if element_type == ElementType::STRING { 0 } else { element_type.bits()? };
        Some(Self { elements, bytes: elements.saturating_mul(bits.into()).div_ceil(8) })
    }

    /// That of a stored tensor, or nothing for one that training does not produce: a scalar, or the sizes, indices and
    /// masks that ONNX keeps in int64 and bool.
    pub fn of_parameters(value: Value) -> Self {
        let is_learned = ![ElementType::I64, ElementType::BOOL, ElementType::STRING].contains(&value.element_type());
        Self::of(value).filter(|_| is_learned && value.rank() != Some(0)).unwrap_or_default()
    }

    pub fn add(&mut self, other: Self) {
        self.elements = self.elements.saturating_add(other.elements);
        self.bytes = self.bytes.saturating_add(other.bytes);
    }
}
