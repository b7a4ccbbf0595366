//! Operators on strings, and strings in the operators that are written for numbers.

mod cast;
mod dictionary;
mod ngrams;
mod text;

use bytes::Bytes;
use tensorcell_ir::{AttributeValue, DType, Tensor, element_count};

use crate::framework::error::invalid;
use crate::framework::kernel::required_input;
use crate::{Call, Error, Kernel, Operator, Result, Value};

pub(crate) fn operators() -> Vec<Operator> {
    [text::operators(), ngrams::operators()].into_iter().flatten().collect()
}

/// For [`Operator::on_strings`]: the kernel of a cast to `to`, if exactly one of its two types is the string.
pub(crate) fn casting(call: &Call<'_>, to: DType) -> Option<Result<Kernel>> {
    ((call.dtype(0) == DType::String) != (to == DType::String)).then(|| cast::kernel(call, to))
}

/// For [`Operator::on_strings`]: the kernel of an operator that only selects and copies elements.
pub(crate) fn moving(operator: &Operator, call: &Call<'_>) -> Option<Result<Kernel>> {
    let reduces = || call.attributes.get("reduction").is_some_and(|reduction| *reduction != "none".into());
    (reads_strings(call) && !reduces()).then(|| dictionary::kernel(operator, call, false))
}

/// For [`Operator::on_strings`]: the kernel of an operator that also compares or sorts elements.
pub(crate) fn comparing(operator: &Operator, call: &Call<'_>) -> Option<Result<Kernel>> {
    reads_strings(call).then(|| dictionary::kernel(operator, call, true))
}

fn reads_strings(call: &Call<'_>) -> bool {
    call.inputs.iter().flatten().any(|fact| fact.dtype() == DType::String)
}

/// An input of strings: its shape and its elements.
fn strings(inputs: &[Option<Value>], index: usize) -> Result<(&[usize], &[Bytes])> {
    let tensor = required_input(inputs, index)?.tensor()?;
    let wrong = || invalid!("its input {index} must hold strings, but is {}", tensor.ty());
    Ok((tensor.shape(), tensor.strings().ok_or_else(wrong)?))
}

fn text(string: &Bytes) -> Result<&str> {
    str::from_utf8(string).map_err(|_| invalid!("the string {} is not UTF-8", shown(string)))
}

/// The start of a string, for a message.
fn shown(string: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&string[..string.len().min(60)]))
}

/// Bounds on one result. Strings are allocated one by one, so a few bytes of a model could otherwise fill the memory.
const MAX_STRINGS: usize = 1 << 25;
const MAX_TEXT_BYTES: usize = 1 << 30;

/// A tensor of strings, within those bounds.
fn collect(shape: &[usize], strings: impl Iterator<Item = Result<Bytes>>) -> Result<Value> {
    let too_large = || Error::TooLarge(format!("string{shape:?}, which may have 2^25 strings and 1 GiB of text,"));
    let count = element_count(shape).filter(|&count| count <= MAX_STRINGS).ok_or_else(too_large)?;
    let mut all = Vec::with_capacity(count);
    let mut room = MAX_TEXT_BYTES;
    for string in strings {
        let string = string?;
        room = room.checked_sub(string.len()).ok_or_else(too_large)?;
        all.push(string);
    }
    Ok(Tensor::from_strings(shape, all)?.into())
}

/// A list of strings in an attribute, copied out of the model's file.
fn string_list(call: &Call<'_>, name: &str) -> Result<Option<Vec<Bytes>>> {
    match call.attributes.get(name) {
        None => Ok(None),
        Some(AttributeValue::Strings(list)) => Ok(Some(list.iter().map(|it| Bytes::copy_from_slice(it)).collect())),
        Some(_) => Err(invalid!("its attribute {name} must be a list of strings")),
    }
}
