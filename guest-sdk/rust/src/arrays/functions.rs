//! Arithmetic, and the functions whose parameters have an encoding.

use std::ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Sub};

use super::{Array, Operand, Result, call};
use crate::ElementType;

// The items of an index.
const NEXT_ARRAY: i64 = 0;
const WHOLE_AXIS: [i64; 4] = [2, i64::MIN, i64::MIN, i64::MIN];
const ELLIPSIS: i64 = 4;

impl Array {
    /// An element-wise function of one operand, such as `exp`.
    pub fn unary(&self, function: &str) -> Result {
        call(function, &[self], &[])
    }

    /// A function of two operands, such as `maximum`, `less` or `matmul`.
    pub fn binary(&self, function: &str, other: impl Operand) -> Result {
        call(function, &[self, &other], &[])
    }

    /// The elements in another type.
    pub fn astype(&self, element_type: ElementType) -> Result {
        call("astype", &[self], &[element_type.0.into()])
    }

    /// The same elements in another shape. One size may be -1.
    pub fn reshape(&self, shape: &[i64]) -> Result {
        call("reshape", &[self], shape)
    }

    /// The slices at these indices of an axis, or where a mask is true. A negative axis counts from the end.
    pub fn take(&self, indices: &Self, axis: i8) -> Result {
        let index = match usize::try_from(axis) {
            Ok(before) => [WHOLE_AXIS.repeat(before), vec![NEXT_ARRAY]],
            Err(_) => [vec![ELLIPSIS, NEXT_ARRAY], WHOLE_AXIS.repeat(usize::from(axis.unsigned_abs()) - 1)],
        };
        call("get_item", &[self, indices], &index.concat())
    }

    /// `sum`, `prod`, `mean`, `max`, `min`, `any` or `all` over some axes, which `keep_axes` keeps with size 1.
    pub fn reduce(&self, function: &str, axes: &[i64], keep_axes: bool) -> Result {
        call(function, &[self], &[&[keep_axes.into()], axes].concat())
    }

    /// Like [`reduce`](Self::reduce), over all axes.
    pub fn reduce_all(&self, function: &str) -> Result {
        self.reduce(function, &Vec::from_iter(0..self.shape().len() as i64), false)
    }
}

/// A count for each list, which is its length if `k` is left out.
struct Counts<'a, K> {
    k: K,
    lengths: &'a Array,
}

impl<K: Operand> Operand for Counts<'_, K> {
    fn to_handle(&self) -> u64 {
        match self.k.to_handle() {
            0 => self.lengths.0,
            k => k,
        }
    }
}

/// The indices of the `k` highest scores of each list, highest first.
///
/// `scores` has the lists concatenated, and an index counts the elements of all. `k` is a number, an array with one
/// for each list, or `None` for all, as a hop's fanout may be.
pub fn list_top_k(lengths: &Array, k: impl Operand, scores: &Array) -> Result {
    call("list_top_k", &[lengths, &Counts { k, lengths }, scores], &[])
}

/// Like [`list_top_k`] for `k` random elements of each list. One of weight 0 is never drawn.
pub fn list_sample(lengths: &Array, k: impl Operand, weights: Option<&Array>, replace: bool) -> Result {
    call("list_sample", &[lengths, &Counts { k, lengths }, &weights], &[replace.into()])
}

/// For each list, the index of one random element; -1 if it has none, or no weight.
pub fn list_choice(lengths: &Array, weights: Option<&Array>) -> Result {
    call("list_choice", &[lengths, &weights], &[])
}

macro_rules! operators {
    ($array:ty) => {
        operators!($array; Add add "add", Sub sub "subtract", Mul mul "multiply", Div div "divide",
            BitAnd bitand "bitwise_and", BitOr bitor "bitwise_or");

        impl Neg for $array {
            type Output = Result;
            fn neg(self) -> Result {
                self.unary("negative")
            }
        }

        impl Not for $array {
            type Output = Result;
            fn not(self) -> Result {
                self.unary("bitwise_invert")
            }
        }
    };
    ($array:ty; $($operator:ident $method:ident $function:literal),*) => {$(
        impl<T: Operand> $operator<T> for $array {
            type Output = Result;
            fn $method(self, other: T) -> Result {
                self.binary($function, other)
            }
        }

        operators!(@number f64, $array, $operator $method $function);
        operators!(@number i64, $array, $operator $method $function);
    )*};
    (@number $number:ty, $array:ty, $operator:ident $method:ident $function:literal) => {
        impl $operator<$array> for $number {
            type Output = Result;
            fn $method(self, other: $array) -> Result {
                call($function, &[&self, &other], &[])
            }
        }
    };
}

operators!(Array);
operators!(&Array);
