//! The activations that fused operators apply to their results, and `Activation`, which applies one alone.

use rten_simd::functional::simd_map;
use rten_simd::ops::{BitOps, NumOps};
use rten_simd::{Isa, SimdOp, SimdUnaryOp};
use rten_vecmath::{ApproxGelu, Gelu, Sigmoid, Silu, Tanh};
use tensorcell_ir::DType;

use crate::call::one;
use crate::error::invalid;
use crate::{Call, Kernel, Operator, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) enum Activation {
    #[default]
    None,
    /// Zero below zero, and this bound above it.
    Relu(f32),
    Gelu,
    GeluTanh,
    Sigmoid,
    Silu,
    Tanh,
    HardSwish,
}

impl Activation {
    /// Reads a node's `activation` attribute.
    pub fn of(call: &Call<'_>) -> Result<Self> {
        Ok(match call.string("activation")?.unwrap_or("") {
            "" => Self::None,
            "relu" => Self::Relu(f32::INFINITY),
            "relu6" => Self::Relu(6.0),
            "gelu" => Self::Gelu,
            "gelu_tanh" => Self::GeluTanh,
            "sigmoid" => Self::Sigmoid,
            "silu" => Self::Silu,
            "tanh" => Self::Tanh,
            "hard_swish" => Self::HardSwish,
            other => return Err(invalid!("it has the unknown activation {other:?}")),
        })
    }

    pub fn apply(self, values: &mut [f32]) {
        if self != Self::None {
            Apply(self, values).dispatch();
        }
    }
}

/// Keeps `x` between zero and `bound`. In this order of operands, NaN stays NaN on every instruction set.
#[inline(always)]
pub(crate) fn relu<O: NumOps<f32>>(ops: O, x: O::Simd, bound: f32) -> O::Simd {
    ops.min(ops.splat(bound), ops.max(ops.zero(), x))
}

struct Apply<'a>(Activation, &'a mut [f32]);

impl SimdOp for Apply<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (Self(activation, values), ops) = (self, isa.f32());
        macro_rules! map {
            (|$x:ident| $result:expr) => {{
                simd_map(
                    ops,
                    values,
                    #[inline(always)]
                    |$x| $result,
                );
            }};
        }
        match activation {
            Activation::None => {}
            Activation::Relu(bound) => map!(|x| relu(ops, x, bound)),
            Activation::Gelu => map!(|x| Gelu {}.eval(isa, x)),
            Activation::GeluTanh => map!(|x| ApproxGelu {}.eval(isa, x)),
            Activation::Sigmoid => map!(|x| Sigmoid {}.eval(isa, x)),
            Activation::Silu => map!(|x| Silu {}.eval(isa, x)),
            Activation::Tanh => map!(|x| Tanh {}.eval(isa, x)),
            Activation::HardSwish => {
                map!(|x| ops.mul(x, relu(ops, ops.mul_add(x, ops.splat(1.0 / 6.0), ops.splat(0.5)), 1.0)))
            }
        }
    }
}

pub(crate) fn operators() -> Vec<Operator> {
    let kernel = |call: &Call<'_>| {
        call.require(0, &[DType::F32])?;
        let activation = Activation::of(call)?;
        Kernel::dense(move |inputs, outputs, threads| {
            /// Elements that are copied and then changed while they are in the nearest cache.
            const TILE: usize = 2048;
            let x = inputs.get(0)?.values::<f32>()?;
            threads.rows(outputs[0].values()?, 1, 4, |start, part| {
                for (y, x) in part.chunks_mut(TILE).zip(x[start..].chunks(TILE)) {
                    y.copy_from_slice(&x[..y.len()]);
                    activation.apply(y);
                }
                Ok(())
            })
        })
    };
    vec![Operator::new("ai.tensorcell.Activation", 1..=1, |call| one(call.input(0).ty.clone()), kernel).pointwise()]
}
