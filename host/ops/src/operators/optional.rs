//! Optionals. At run time, one that holds a value is that value.

use std::sync::Arc;

use tensorcell_ir::{AttributeValue, DType, Fact, Facts, Tensor, Type};

use crate::framework::call::one;
use crate::framework::error::invalid;
use crate::{Call, Kernel, Operator, Result, Value, cost};

pub(crate) fn operators() -> Vec<Operator> {
    let operator = |schema, rule: fn(&Call<'_>) -> Result<Facts>, run: fn(Option<&Value>) -> Result<Value>| {
        let kernel = move |_: &Call<'_>| {
            Kernel::general(move |inputs, _| {
                Ok(vec![run(inputs.iter().flatten().find(|value| !matches!(value, Value::Nothing)))?])
            })
        };
        Operator::define(schema, rule, kernel).any_kinds().with_cost(cost::linear)
    };
    vec![
        operator(schemas::OPTIONAL, wrapped, |held| Ok(held.cloned().unwrap_or(Value::Nothing))),
        operator(schemas::OPTIONAL_HAS_ELEMENT, |_| one(Fact::tensor(DType::Bool, [])), has_element),
        operator(schemas::OPTIONAL_GET_ELEMENT, unwrapped, |held| {
            held.cloned().ok_or_else(|| invalid!("its optional holds nothing"))
        }),
    ]
}

mod schemas {
    pub const OPTIONAL: &str = "Optional 15 28; (input?: V) -> (output);
        <type?: type_proto>;
        V: basic; 28.. V: bf16 float8 i4 u4 f4e2m1 f8e8m0 i2 u2 float6";
    pub const OPTIONAL_HAS_ELEMENT: &str = "OptionalHasElement 15 18 28;
        ..18 (input) -> (output: bool);
        18.. (input?: O) -> (output: bool);
        O: basic; 28.. O: bf16 float8 i4 u4 f4e2m1 f8e8m0 i2 u2 float6";
    pub const OPTIONAL_GET_ELEMENT: &str = "OptionalGetElement 15 18 28;
        ..18 (input) -> (output: V);
        18.. (input: O) -> (output: V);
        O V: basic; 28.. O V: bf16 float8 i4 u4 f4e2m1 f8e8m0 i2 u2 float6";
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
