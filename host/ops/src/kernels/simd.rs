//! Auto-vectorised loops, compiled once for each instruction set and selected at run time.

use std::mem::MaybeUninit;

use bytemuck::Pod;
use rten_simd::{Isa, SimdOp};

/// A closure that is compiled for every instruction set, and run with the best one that this CPU has.
pub(crate) struct Multiversioned<F>(pub F);

impl<F: FnOnce() -> R, R> SimdOp for Multiversioned<F> {
    type Output = R;

    #[inline(always)]
    fn eval<I: Isa>(self, _: I) -> R {
        self.0()
    }
}

/// Evaluates `$body` with the widest vectors of this CPU if `$T` is `f32`. Other types use the
/// target's baseline, which keeps the binary small. What the body calls must be `#[inline(always)]`.
macro_rules! vectorized {
    ($T:ty, $body:expr) => {{
        let body = $crate::kernels::simd::Multiversioned::new(
            #[inline(always)]
            || $body,
        );
        if const { matches!(<$T as tensorcell_ir::Element>::DTYPE, tensorcell_ir::DType::F32) } {
            rten_simd::SimdOp::dispatch(body)
        } else {
            body.call()
        }
    }};
}

pub(crate) use vectorized;

impl<F: FnOnce() -> R, R> Multiversioned<F> {
    /// The bound makes a closure `FnOnce` itself. Any other is called through a shim, which may stay out of line
    /// and so be compiled for the baseline alone.
    #[inline(always)]
    pub fn new(body: F) -> Self {
        Self(body)
    }

    #[inline(always)]
    pub fn call(self) -> R {
        self.0()
    }
}

/// Runs `body`, compiled for the widest vectors of this CPU. It and what it calls must be `#[inline(always)]`.
#[inline(always)]
pub fn with_widest_vectors<R>(body: impl FnOnce() -> R) -> R {
    Multiversioned(body).dispatch()
}

/// Reinterprets bytes as elements. They must be aligned for `T`, or empty.
#[inline]
pub(crate) fn typed<T: Pod>(bytes: &[u8]) -> &[T] {
    if bytes.is_empty() { &[] } else { bytemuck::cast_slice(bytes) }
}

/// See [`typed`].
#[inline]
pub(crate) fn typed_mut<T: Pod>(bytes: &mut [u8]) -> &mut [T] {
    if bytes.is_empty() { &mut [] } else { bytemuck::cast_slice_mut(bytes) }
}

/// An output in the form that `rten_vecmath` expects.
///
/// # Safety
/// Only initialised values may be written to the result.
#[inline]
pub(crate) unsafe fn as_uninit(out: &mut [f32]) -> &mut [MaybeUninit<f32>] {
    // SAFETY: the layouts are equal, and the caller keeps the elements initialised.
    unsafe { std::slice::from_raw_parts_mut(out.as_mut_ptr().cast(), out.len()) }
}

#[inline(always)]
pub(crate) fn map_into<A: Copy, O>(x: &[A], out: &mut [O], function: impl Fn(A) -> O) {
    for (out, &x) in out.iter_mut().zip(x) {
        *out = function(x);
    }
}

/// Reduces `term` of every value with many independent accumulators, which is faster and more accurate than one.
#[inline(always)]
pub(crate) fn fold<T: Copy>(values: &[T], identity: T, term: impl Fn(T) -> T, combine: impl Fn(T, T) -> T) -> T {
    /// Each block starts with new accumulators, so that small terms are not lost beside a large sum.
    const BLOCK: usize = 1 << 13;
    let (body, tail) = values.split_at(values.len() & !7);
    let mut total = identity;
    for block in body.chunks(BLOCK) {
        let (wide, narrow) = block.as_chunks::<32>();
        let mut eight = [identity; 8];
        if !wide.is_empty() {
            let mut partials = [identity; 32];
            for chunk in wide {
                for lane in 0..32 {
                    partials[lane] = combine(partials[lane], term(chunk[lane]));
                }
            }
            // Without this barrier, the compiler would use the narrower vectors of the steps below in the loop above.
            let partials = std::hint::black_box(partials);
            for lane in 0..8 {
                let low = combine(partials[lane], partials[lane + 8]);
                let high = combine(partials[lane + 16], partials[lane + 24]);
                eight[lane] = combine(low, high);
            }
        }
        for chunk in narrow.as_chunks::<8>().0 {
            for lane in 0..8 {
                eight[lane] = combine(eight[lane], term(chunk[lane]));
            }
        }
        let [a, b, c, d, e, f, g, h] = eight;
        let even = combine(combine(a, e), combine(c, g));
        let odd = combine(combine(b, f), combine(d, h));
        total = combine(total, combine(even, odd));
    }
    for &value in tail {
        total = combine(total, term(value));
    }
    total
}
