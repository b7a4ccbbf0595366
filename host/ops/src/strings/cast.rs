//! Casts from numbers to strings and back.

use bytes::Bytes;
use tensorcell_ir::{DType, Element, Tensor};

use super::{collect, shown, strings, text};
use crate::error::invalid;
use crate::instance::compute;
use crate::kernel::given;
use crate::{Call, Error, Kernel, Result};

pub(super) fn kernel(call: &Call<'_>, to: DType) -> Result<Kernel> {
    let numeric = if to == DType::String { call.dtype(0) } else { to };
    // Other types go by way of the widest of their kind.
    let wide = match numeric {
        DType::U64 | DType::F64 => numeric,
        _ if numeric.is_float() => DType::F32,
        _ if numeric.is_integer() || numeric == DType::Bool => DType::I64,
        _ => return Err(Error::Unsupported(format!("a cast between string and {numeric}"))),
    };
    let mut attributes = call.attributes.clone();
    attributes.set("to", if to == DType::String { wide } else { to } as i64);
    Kernel::general(move |inputs, threads| {
        let cast = |x: Tensor| compute("Cast", &attributes, [x], 1, threads).map(|mut results| results.remove(0));
        if to == DType::String {
            let x = cast(given(inputs, 0)?.tensor()?.clone())?;
            return Ok(vec![match wide {
                DType::F32 => print::<f32>(&x),
                DType::F64 => print::<f64>(&x),
                DType::U64 => print::<u64>(&x),
                _ => print::<i64>(&x),
            }?]);
        }
        let (shape, strings) = strings(inputs, 0)?;
        // An integer may be written with a fraction, which is dropped.
        let whole = |text: &str| text.parse::<f64>().ok().filter(|number| number.abs() < 2f64.powi(63));
        let parsed = match wide {
            DType::F32 => parse::<f32>(shape, strings, |text| text.parse().ok()),
            DType::F64 => parse::<f64>(shape, strings, |text| text.parse().ok()),
            DType::U64 => parse(shape, strings, |text| text.parse().ok().or_else(|| Some(whole(text)? as i64 as u64))),
            _ => parse(shape, strings, |text| text.parse().ok().or_else(|| Some(whole(text)? as i64))),
        };
        Ok(vec![cast(parsed?)?.into()])
    })
}

/// The fewest digits that read back as the same number.
fn print<T: Element + ToString>(x: &Tensor) -> Result<crate::Value> {
    collect(x.shape(), x.values::<T>()?.iter().map(|number| Ok(number.to_string().replace("inf", "INF").into())))
}

fn parse<T: Element>(shape: &[usize], strings: &[Bytes], read: impl Fn(&str) -> Option<T>) -> Result<Tensor> {
    let number = |string| read(text(string)?.trim()).ok_or_else(|| invalid!("{} is not a number", shown(string)));
    Ok(Tensor::new(shape, strings.iter().map(number).collect::<Result<_>>()?)?)
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 Cast<to=8>: f32[4]{0.1,-2,nan,-inf} -> string[4]{"0.1","-2","NaN","-INF"}
        13 Cast<to=8>: i8[2]{-7,0} -> string[2]{"-7","0"}
        13 Cast<to=1>: string[4]{"1E8"," 0.5","+INF","nan"} -> f32[4]{1e8,0.5,inf,nan}
        13 Cast<to=7>: string[2]{"9007199254740993","100.5"} -> i64[2]{9007199254740993,100}
        13 Cast<to=1>: string[1]{"one"} -> error: "one" is not a number
        "#,
    );
}
