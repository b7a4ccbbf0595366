//! Arrays of ids and offsets, 32 or 64 bits wide as the caller had them.

use bytemuck::Pod;
use tensorcell_ir::{DType, Element, Tensor, memory};

use crate::error::ensure;
use crate::memory::Zeroed;
use crate::{Error, Result};

pub(crate) trait Int: Element + Ord {
    fn get(self) -> usize;
    fn of(value: usize) -> Self;
}

macro_rules! ints {
    ($($int:ty),*) => {$(
        impl Int for $int {
            #[inline(always)]
            fn get(self) -> usize {
                self as usize
            }

            #[inline(always)]
            fn of(value: usize) -> Self {
                value as Self
            }
        }
    )*};
}

ints!(u32, u64);

/// An aligned tensor of integers with one axis. They are read as unsigned, so a negative one is out of range.
#[derive(Clone)]
pub(crate) struct Ints(pub Tensor);

/// Evaluates `$body` with `$slice` as a `&[u32]` or a `&[u64]`.
macro_rules! with_ints {
    ($ints:expr, |$slice:ident| $body:expr) => {
        if $ints.is_wide() {
            let $slice = $ints.slice::<u64>();
            $body
        } else {
            let $slice = $ints.slice::<u32>();
            $body
        }
    };
}

pub(crate) use with_ints;

impl Ints {
    /// Shares the tensor if it can, and converts it if not. `what` names it in errors.
    pub fn new(tensor: &Tensor, what: &str) -> Result<Self> {
        let dtype = tensor.dtype();
        let shape = tensor.shape();
        ensure!(shape.len() == 1, "{what} must have one axis, but have shape {shape:?}");
        let width = dtype.bits() / 8;
        if dtype.is_integer() && width >= 4 && tensor.bytes().as_ptr().addr().is_multiple_of(width) {
            return Ok(Self(tensor.clone()));
        }
        if let Some(ints) = tensor.to_i64s().filter(|_| dtype != DType::Bool) {
            return Ok(Self(Tensor::vector(ints)));
        }
        let reals = tensor.to_f64s().filter(|_| dtype.is_float());
        let reals = reals.ok_or_else(|| Error::Invalid(format!("{what} must be integers, but are {dtype}")))?;
        if let Some(at) = reals.iter().position(|real| real.fract() != 0.0) {
            return Err(Error::Invalid(format!("{what} must be whole numbers, but number {at} is {}", reals[at])));
        }
        Ok(Self(Tensor::vector(reals.into_iter().map(|real| real as i64).collect())))
    }

    /// Like [`new`](Self::new), for ids of which there are `bound`.
    pub fn below(tensor: &Tensor, bound: usize, what: &str) -> Result<Self> {
        let ints = Self::new(tensor, what)?;
        ints.check_below(bound, what)?;
        Ok(ints)
    }

    /// An array of zeros that `fill` writes over.
    pub fn zeroed<T: Int>(len: usize, fill: impl FnOnce(&mut [T]) -> Result<()>) -> Result<Self> {
        let mut array = Zeroed::new(len)?;
        fill(&mut array)?;
        Ok(Self(array.into_tensor()))
    }

    pub fn check_below(&self, bound: usize, what: &str) -> Result<()> {
        let limit = match self.0.dtype() {
            DType::I32 => bound.min(1 << 31),
            _ => bound,
        };
        if self.largest().is_none_or(|largest| largest < limit) {
            return Ok(());
        }
        let at = (0..self.len()).find(|&at| self.get(at) >= limit).unwrap_or(0);
        let found = match self.0.dtype() {
            DType::I32 => i128::from(self.get(at) as i32),
            DType::I64 => i128::from(self.get(at) as i64),
            _ => self.get(at) as i128,
        };
        let fault =
            if found < 0 { "is negative".into() } else { format!("is out of range; ids must be below {bound}") };
        Err(Error::Invalid(format!("{what}: id {found}, at index {at}, {fault}")))
    }

    pub fn largest(&self) -> Option<usize> {
        with_ints!(self, |ints| ints.iter().copied().reduce(Ord::max).map(Int::get))
    }

    #[inline]
    pub fn is_wide(&self) -> bool {
        self.0.dtype().bits() == 64
    }

    #[inline]
    pub fn slice<T: Pod>(&self) -> &[T] {
        if self.0.bytes().is_empty() { &[] } else { bytemuck::cast_slice(self.0.bytes()) }
    }

    pub fn len(&self) -> usize {
        self.0.shape()[0]
    }

    #[inline]
    pub fn get(&self, index: usize) -> usize {
        with_ints!(self, |ints| ints[index].get())
    }

    pub fn to_indices(&self) -> Vec<usize> {
        with_ints!(self, |ints| memory::collect(ints.iter().map(|int| int.get())))
    }

    /// For ids that are known to be nodes.
    pub fn to_nodes(&self) -> Vec<u32> {
        with_ints!(self, |ints| memory::collect(ints.iter().map(|id| id.get() as u32)))
    }
}

/// Makes [`Ints`] of `$len` zeros, wide enough for `$largest`, which `$body` fills through `$slice`.
macro_rules! filled {
    ($len:expr, $largest:expr, |$slice:ident| $body:expr) => {
        if $largest <= u32::MAX as usize {
            Ints::zeroed::<u32>($len, |$slice| $body)
        } else {
            Ints::zeroed::<u64>($len, |$slice| $body)
        }
    };
}

pub(crate) use filled;
