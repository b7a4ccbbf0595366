//! Joining, splitting, cleaning and matching strings.

use bytes::Bytes;
use foldhash::HashSet;
use regex_lite::Regex;
use tensorcell_ir::{Attributes, DType, Dim, Dims, Fact, Facts, Shape, Tensor, TensorType};

use super::{collect, string_list, strings, text};
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::instance::compute;
use crate::framework::kernel::required_input;
use crate::framework::symbolic::shaped_like;
use crate::{Call, Error, Kernel, Operator, Result, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::STRING_CONCAT, concat_rule, concat).with_cost(cost::linear),
        Operator::define(schemas::STRING_SPLIT, split_rule, split).with_cost(cost::linear),
        Operator::define(schemas::STRING_NORMALIZER, normalize_rule, normalize).with_cost(cost::linear),
        Operator::define(schemas::REGEX_FULL_MATCH, |call| one(shaped_like(DType::Bool, call.input(0))), matches)
            .with_cost(cost::linear),
    ]
}

mod schemas {
    pub const STRING_CONCAT: &str = "StringConcat 20; (X: string, Y: string) -> (Z: string)";
    pub const STRING_SPLIT: &str = "StringSplit 20; (X: string) -> (Y: string, Z: i64);
        <delimiter?: string, maxsplit?: int>";
    pub const STRING_NORMALIZER: &str = "StringNormalizer 10; (X: string) -> (Y: string);
        <case_change_action = 'NONE' | 'LOWER' | 'UPPER', is_case_sensitive = 0, locale?: string,
            stopwords?: strings>";
    pub const REGEX_FULL_MATCH: &str = "RegexFullMatch 20; (X: string) -> (Y: bool); <pattern?: string>";
}

fn concat_rule(call: &Call<'_>) -> Result<Facts> {
    one(Fact::tensor(DType::String, crate::framework::broadcast::broadcast_dims(call.dims(0)?, call.dims(1)?)?))
}

fn concat(_: &Call<'_>) -> Result<Kernel> {
    Kernel::general(|inputs, threads| {
        let stretched = |index, other| -> Result<Tensor> {
            let shape = Tensor::vector(strings(inputs, other)?.0.iter().map(|&size| size as i64).collect());
            let operands = [required_input(inputs, index)?.tensor()?.clone(), shape];
            Ok(compute("Expand", &Attributes::default(), operands, 1, threads)?.remove(0))
        };
        let a = stretched(0, 1)?;
        let b = stretched(1, 0)?;
        let pairs = a.strings().into_iter().flatten().zip(b.strings().into_iter().flatten());
        Ok(vec![collect(a.shape(), pairs.map(|(a, b)| Ok([&a[..], &b[..]].concat().into())))?])
    })
}

fn split_rule(call: &Call<'_>) -> Result<Facts> {
    let dims = call.input(0).dims().map(|dims| dims.iter().cloned().chain([Dim::Unknown]).collect());
    Ok([TensorType { dtype: DType::String, dims }.into(), shaped_like(DType::I64, call.input(0))].into_iter().collect())
}

/// At most `most` words. The last keeps whatever is left.
fn words(text: &str, most: usize) -> Vec<&str> {
    let mut words = Vec::new();
    let mut rest = text.trim();
    while !rest.is_empty() {
        let (word, after) =
            rest.split_once(char::is_whitespace).filter(|_| words.len() + 1 < most).unwrap_or((rest, ""));
        words.push(word);
        rest = after.trim_start();
    }
    words
}

fn split(call: &Call<'_>) -> Result<Kernel> {
    let delimiter = call.string("delimiter")?.unwrap_or_default().to_owned();
    let most = call.int("maxsplit")?.and_then(|splits| usize::try_from(splits).ok()).map_or(usize::MAX, |n| n + 1);
    Kernel::general(move |inputs, _| {
        let (shape, strings) = strings(inputs, 0)?;
        let parts = |string| match text(string)? {
            "" => Ok(Vec::new()),
            text if delimiter.is_empty() => Ok(words(text, most)),
            text => Ok(text.splitn(most, &*delimiter).collect()),
        };
        let rows = strings.iter().map(parts).collect::<Result<Vec<_>>>()?;
        let width = rows.iter().map(Vec::len).max().unwrap_or(0);
        let padded = strings.iter().zip(&rows).flat_map(|(whole, row)| {
            (0..width)
                .map(move |index| Ok(row.get(index).map_or(Bytes::new(), |part| whole.slice_ref(part.as_bytes()))))
        });
        let counts = Tensor::new(shape, rows.iter().map(|row| row.len() as i64).collect())?;
        Ok(vec![collect(&[shape, &[width]].concat(), padded)?, counts.into()])
    })
}

fn normalize_rule(call: &Call<'_>) -> Result<Facts> {
    let dims = call.dims(0)?;
    let is_row = dims.len() == 1 || (dims.len() == 2 && !dims[0].differs(&Dim::Known(1)));
    ensure!(is_row, "its input must have shape [C] or [1,C], but has {dims:?}");
    let mut dims = Dims::from(dims);
    *dims.last_mut().expect("it has an axis") = Dim::Unknown;
    one(Fact::tensor(DType::String, dims))
}

/// Cases are Unicode's own, in every locale.
fn normalize(call: &Call<'_>) -> Result<Kernel> {
    let change: fn(&str) -> String = match call.string("case_change_action")?.unwrap_or("NONE") {
        "NONE" => str::to_owned,
        "LOWER" => str::to_lowercase,
        "UPPER" => str::to_uppercase,
        other => return Err(invalid!("its case_change_action must be NONE, LOWER or UPPER, not {other:?}")),
    };
    let key: fn(&str) -> String =
        if call.flag("is_case_sensitive", false)? { str::to_owned } else { str::to_lowercase };
    let stopwords = string_list(call, "stopwords")?.unwrap_or_default();
    let stopwords = stopwords.iter().map(|word| text(word).map(key)).collect::<Result<HashSet<_>>>()?;
    Kernel::general(move |inputs, _| {
        let (shape, strings) = strings(inputs, 0)?;
        let mut kept = strings.iter().map(text).collect::<Result<Vec<_>>>()?;
        kept.retain(|word| !stopwords.contains(&key(word)));
        kept.resize(kept.len().max(1), "");
        let shape = Shape::from_iter(shape[..shape.len() - 1].iter().copied().chain([kept.len()]));
        Ok(vec![collect(&shape, kept.into_iter().map(|word| Ok(change(word).into())))?])
    })
}

fn matches(call: &Call<'_>) -> Result<Kernel> {
    let pattern = call.string("pattern")?.unwrap_or_default();
    let refuse = |why: &dyn std::fmt::Display| Error::Unsupported(format!("the pattern {pattern:?}, with {why},"));
    // This library folds the cases of ASCII letters alone, and RE2 those of all.
    let flags = pattern.split("(?").skip(1).flat_map(|group| group.chars().take_while(|&flag| "imsU".contains(flag)));
    if !pattern.is_ascii() && flags.into_iter().any(|flag| flag == 'i') {
        return Err(refuse(&"letters beyond ASCII in any case"));
    }
    // The pattern is read alone first, so that it cannot close the group around it.
    let whole = Regex::new(pattern).and_then(|_| Regex::new(&format!(r"\A(?:{pattern})\z")));
    let whole = whole.map_err(|error| refuse(&format_args!("which {error}")))?;
    Kernel::general(move |inputs, _| {
        let (shape, strings) = strings(inputs, 0)?;
        let found = strings.iter().map(|string| Ok(u8::from(whole.is_match(text(string)?))));
        Ok(vec![Tensor::from_bytes(DType::Bool, shape, found.collect::<Result<Vec<_>>>()?.into())?.into()])
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        20 StringConcat: string[2,1]{"a","b"}; string[2]{"x",""} -> string[2,2]{"ax","a","bx","b"}
        20 StringSplit<maxsplit=1>: string[2]{" a  b c ",""} -> string[2,2]{"a","b c","",""}; i64[2]{2,0}
        20 StringSplit<delimiter="-">: string[1]{"-a--b"} -> string[1,4]{"","a","","b"}; i64[1]{4}
        10 StringNormalizer<stopwords=["É"], case_change_action="UPPER">: string[2]{"é","ñu"} -> string[1]{"ÑU"}
        20 RegexFullMatch<pattern="a|ab">: string[3]{"ab","abc","a"} -> bool[3]{true,false,true}
        20 RegexFullMatch<pattern="a)(b">: string[1]{"ab"} -> error: the pattern
        "#,
    );
}
