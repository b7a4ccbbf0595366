//! Tuples.

use tensorcell_ir::{Facts, Type};

use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::kernel::required_input;
use crate::{Call, Kernel, Operator, Result, Value, cost};

pub(crate) fn operators() -> Vec<Operator> {
    let make = Operator::general(schemas::TUPLE_MAKE, make_rule, |inputs, _| {
        Ok(vec![Value::Tuple(inputs.iter().flatten().cloned().collect())])
    });
    [make, Operator::define(schemas::TUPLE_GET, get_rule, get)]
        .map(|operator| operator.any_kinds().with_cost(cost::linear))
        .into()
}

mod schemas {
    pub const TUPLE_MAKE: &str = "ai.tensorcell.TupleMake 1; (fields?...) -> (tuple)";
    pub const TUPLE_GET: &str = "ai.tensorcell.TupleGet 1; (tuple) -> (field); <index: int>";
}

/// Whether a type is within bounds. Without them, a chain of nodes could nest one ever deeper, or double it.
fn is_small(ty: &Type, depth_left: usize, parts_left: &mut usize) -> bool {
    *parts_left = parts_left.saturating_sub(1);
    *parts_left > 0 && ty.parts().iter().all(|part| depth_left > 0 && is_small(part, depth_left - 1, parts_left))
}

fn make_rule(call: &Call<'_>) -> Result<Facts> {
    const MAX_DEPTH: usize = 16;
    const MAX_PARTS: usize = 4096;
    ensure!(call.inputs.iter().all(Option::is_some), "one of its inputs is missing");
    let ty = Type::Tuple(call.inputs.iter().flatten().map(|fact| fact.ty.clone()).collect());
    let is_small = is_small(&ty, MAX_DEPTH, &mut (MAX_PARTS + 2));
    ensure!(is_small, "a tuple may nest {MAX_DEPTH} deep and have {MAX_PARTS} parts at most");
    one(ty)
}

/// The field of a tuple that `index` names. Negative ones count from the end.
fn field<T>(fields: &[T], index: i64) -> Option<&T> {
    fields.get(usize::try_from(if index < 0 { index + fields.len() as i64 } else { index }).ok()?)
}

fn index(call: &Call<'_>) -> Result<i64> {
    call.int("index")?.ok_or_else(|| invalid!("it needs the attribute index"))
}

fn get_rule(call: &Call<'_>) -> Result<Facts> {
    match (&call.input(0).ty, index(call)?) {
        (Type::Unknown, _) => Ok(Facts::new()),
        (ty @ Type::Tuple(fields), index) => {
            one(field(fields, index).ok_or_else(|| invalid!("{ty} has no field {index}"))?.as_operand())
        }
        _ => Err(call.mismatch(0, "tuple(..)")),
    }
}

fn get(call: &Call<'_>) -> Result<Kernel> {
    let index = index(call)?;
    Kernel::general(move |inputs, _| {
        let tuple = required_input(inputs, 0)?;
        Ok(vec![field(tuple.tuple()?, index).ok_or_else(|| invalid!("{tuple} has no field {index}"))?.clone()])
    })
}
