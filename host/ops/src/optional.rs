//! Optionals. At run time, one that holds a value is that value.

use std::sync::Arc;

use tensorcell_ir::{AttributeValue, DType, Fact, Facts, Tensor, Type};

use crate::call::one;
use crate::error::invalid;
use crate::{Call, Kernel, Operator, Result, Value};

pub(crate) fn operators() -> Vec<Operator> {
    let operator = |name, inputs, rule: fn(&Call<'_>) -> Result<Facts>, run: fn(Option<&Value>) -> Result<Value>| {
        let kernel = move |_: &Call<'_>| {
            Kernel::general(move |inputs, _| {
                Ok(vec![run(inputs.iter().flatten().find(|value| !matches!(value, Value::Nothing)))?])
            })
        };
        Operator::new(name, inputs, rule, kernel).since(15).any_kinds()
    };
    vec![
        operator("Optional", 0..=1, wrapped, |held| Ok(held.cloned().unwrap_or(Value::Nothing))),
        operator("OptionalHasElement", 0..=1, |_| one(Fact::tensor(DType::Bool, [])), has_element),
        operator("OptionalGetElement", 1..=1, unwrapped, |held| {
            held.cloned().ok_or_else(|| invalid!("its optional holds nothing"))
        }),
    ]
}

fn wrapped(call: &Call<'_>) -> Result<Facts> {
    match (call.optional(0), call.attributes.get("type")) {
        (Some(held), _) => one(Type::Optional(Arc::new(held.ty.clone()))),
        (None, Some(AttributeValue::Type(ty))) => one(Type::Optional(ty.clone())),
        _ => Err(invalid!("it needs an input, or the attribute type")),
    }
}

fn unwrapped(call: &Call<'_>) -> Result<Facts> {
    one(match &call.input(0).ty {
        Type::Optional(held) => Type::clone(held),
        other => other.clone(),
    })
}

fn has_element(held: Option<&Value>) -> Result<Value> {
    Ok(Tensor::from_bytes(DType::Bool, &[], vec![u8::from(held.is_some())].into())?.into())
}
