//! Formulas over values, each step a new node.

use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::{ElementType, Graph, Tensor, Value, op};

impl Value {
    /// Adds a `Sqrt` node.
    pub fn sqrt(self) -> Self {
        op("Sqrt", [self]).add()
    }

    /// Adds a `Reshape` node. One size may be -1.
    pub fn reshape(self, shape: &[i64]) -> Self {
        op("Reshape", [self, Graph::current().add_constant(&Tensor::i64(&[shape.len() as u64], shape))]).add()
    }

    /// Adds a `Transpose` node.
    pub fn transpose(self, permutation: &[i64]) -> Self {
        op("Transpose", [self]).with("perm", permutation.to_vec()).add()
    }

    fn scalar_like(self, number: f32) -> Self {
        match self.element_type() {
            // As in the body of a function.
            ElementType::UNKNOWN => {
                op("CastLike", [Graph::current().add_scalar(ElementType::F32, number.into()), self]).add()
            }
            known => Graph::current().add_scalar(known, number.into()),
        }
    }
}

macro_rules! binary {
    ($($operator:ident $method:ident),*) => {$(
        impl $operator for Value {
            type Output = Value;
            fn $method(self, other: Value) -> Value {
                op(stringify!($operator), [self, other]).add()
            }
        }

        impl $operator<f32> for Value {
            type Output = Value;
            fn $method(self, other: f32) -> Value {
                self.$method(self.scalar_like(other))
            }
        }

        impl $operator<Value> for f32 {
            type Output = Value;
            fn $method(self, other: Value) -> Value {
                other.scalar_like(self).$method(other)
            }
        }
    )*};
}

binary!(Add add, Sub sub, Mul mul, Div div);

impl Neg for Value {
    type Output = Value;
    fn neg(self) -> Value {
        op("Neg", [self]).add()
    }
}
