//! Casts from numbers to strings and back.

use bytes::Bytes;
use tensorcell_ir::{DType, Element, Tensor};

use super::{collect, shown, strings, text};
use crate::framework::error::invalid;
use crate::framework::instance::compute;
use crate::framework::kernel::required_input;
use crate::{Call, Error, Kernel, Result};

pub(super) fn kernel(call: &Call<'_>, to: DType) -> Result<Kernel> {
    let numeric = if to == DType::String { call.dtype(0) } else { to };
    // Other types are first converted to the widest type of their kind.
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
            let x = cast(required_input(inputs, 0)?.tensor()?.clone())?;
            return Ok(vec![match wide {
                DType::F32 => print(&x, |number: f32| general_notation(number.into())),
                DType::F64 => print(&x, general_notation),
                DType::U64 => print(&x, |number: u64| number.to_string()),
                _ => print(&x, |number: i64| number.to_string()),
            }?]);
        }
        let (shape, strings) = strings(inputs, 0)?;
        let signed = |text: &str| i64::try_from(leading_integer(text)?).ok();
        let parsed = match wide {
            DType::F32 => parse::<f32>(shape, strings, |text| text.parse().ok()),
            DType::F64 => parse::<f64>(shape, strings, |text| text.parse().ok()),
            DType::U64 => parse(shape, strings, |text| {
                u64::try_from(leading_integer(text)?).ok().or_else(|| Some(signed(text)? as u64))
            }),
            _ => parse(shape, strings, signed),
        };
        Ok(vec![cast(parsed?)?.into()])
    })
}

fn print<T: Element>(x: &Tensor, show: impl Fn(T) -> String) -> Result<crate::Value> {
    collect(x.shape(), x.values::<T>()?.iter().map(|&number| Ok(show(number).into())))
}

/// As onnxruntime writes a float, which is C's `%.8g`.
fn general_notation(number: f64) -> String {
    const DIGITS: usize = 8;
    let trimmed = |text: &str| {
        if text.contains('.') { text.trim_end_matches('0').trim_end_matches('.') } else { text }.to_owned()
    };
    let scientific = format!("{number:.0$e}", DIGITS - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else { return scientific.replace("inf", "INF") };
    let exponent: i32 = exponent.parse().expect("Rust writes an exponent as an integer");
    if (-4..DIGITS as i32).contains(&exponent) {
        trimmed(&format!("{number:.0$}", (DIGITS as i32 - 1 - exponent) as usize))
    } else {
        format!("{}e{exponent:+03}", trimmed(mantissa))
    }
}

/// The integer at the start of a number. As in onnxruntime, a fraction and an exponent are dropped.
fn leading_integer(text: &str) -> Option<i128> {
    text.parse::<f64>().ok()?;
    match text.split(['.', 'e', 'E']).next()? {
        "" | "+" | "-" => Some(0),
        digits => digits.parse().ok(),
    }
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
        13 Cast<to=8>: f32[4]{1e-5,1e7,123456789,-0.0} -> string[4]{"9.9999997e-06","10000000","1.2345679e+08","-0"}
        13 Cast<to=8>: i8[2]{-7,0} -> string[2]{"-7","0"}
        13 Cast<to=1>: string[4]{"1E8"," 0.5","+INF","nan"} -> f32[4]{1e8,0.5,inf,nan}
        13 Cast<to=7>: string[2]{"9007199254740993","100.5"} -> i64[2]{9007199254740993,100}
        13 Cast<to=1>: string[1]{"one"} -> error: "one" is not a number
        "#,
    );
}
