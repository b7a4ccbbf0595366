//! `Cast` and `CastLike`.

use tensorcell_ir::{DType, Dim, Facts};

use super::logic::equal;
use crate::call::one;
use crate::convert::{convert, read, width};
use crate::narrow::Narrow;
use crate::error::invalid;
use crate::symbolic::{follow, shaped_like};
use crate::{Body, Call, Kernel, Operator, Result, View};

pub(super) fn operators() -> Vec<Operator> {
    let to = |call: &Call<'_>| call.dtype_attribute("to")?.ok_or_else(|| invalid!("it needs the attribute to"));
    vec![
        Operator::new("Cast", 1..=1, move |call| rule(call, to(call)?), move |call| kernel(call, to(call)?)).since(6),
        Operator::new("CastLike", 2..=2, |call| rule(call, call.dtype(1)), |call| kernel(call, call.dtype(1))),
    ]
}

fn rule(call: &Call<'_>, to: DType) -> Result<Facts> {
    let x = call.input(0);
    let cast = |element: Dim| match to {
        DType::Bool => equal(&element, &Dim::Known(0)).map_or(Dim::Unknown, |zero| Dim::Known((!zero).into())),
        _ => element,
    };
    // Large `u64`s do not survive the reading of elements.
    one(follow(shaped_like(to, x), |_| {
        Some(x.elements().filter(|_| x.dtype() != DType::U64)?.into_iter().map(cast).collect())
    }))
}

fn kernel(call: &Call<'_>, to: DType) -> Result<Kernel> {
    if to == call.dtype(0) && to != DType::Undefined {
        return Ok(Body::View.into());
    }
    let saturate = call.flag("saturate", true)?;
    Kernel::dense(move |inputs, outputs, threads| {
        let (x, to) = (inputs.get(0)?, outputs[0].dtype);
        if let Some(narrow) = Narrow::of(to) {
            // Wide integers wrap before they could lose their low bits to rounding.
            let low = (x.dtype.is_integer() && to.is_integer()).then(|| read::<i8>(x)).transpose()?;
            narrow.encode(&read(low.as_ref().map_or(x, |low| View::new(x.shape, low)))?, saturate, outputs[0].bytes);
            return Ok(());
        }
        if Narrow::of(x.dtype).is_some() {
            return convert(x.dtype, x.bytes, to, outputs[0].bytes);
        }
        let (from_width, to_width) = (width(x.dtype)?, width(to)?);
        threads.rows(outputs[0].bytes, to_width, 1, |first, out| {
            convert(x.dtype, &x.bytes[first * from_width..][..out.len() / to_width * from_width], to, out)
        })
    })
}
