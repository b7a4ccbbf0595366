//! Operators of two operands: of one shape, broadcast, or one of them a scalar among the options.

use tensorcell_sdk::{Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, cast, is_float, like};
use crate::call::Call;
use crate::ranks::Rank;

type Function = fn(Value, Value) -> Value;

/// The last ones give 0 or 1 in the type of their operands.
const FUNCTIONS: &[(&str, Function)] = &[
    ("add plus", |a, b| a + b),
    ("sub minus subtract", |a, b| a - b),
    ("mul multiply", |a, b| a * b),
    ("div truedivide", |a, b| a / b),
    ("mod", remainder),
    ("power", |a, b| add("Pow", [a, b])),
    ("maximum", |a, b| add("Max", [a, b])),
    ("minimum", |a, b| add("Min", [a, b])),
    ("hypot", |a, b| (a * a + b * b).sqrt()),
    ("equal", |a, b| add("Equal", [a, b])),
    ("notequal", |a, b| add("Not", [add("Equal", [a, b])])),
    ("greater", |a, b| add("Greater", [a, b])),
    ("greaterequal", |a, b| add("GreaterOrEqual", [a, b])),
    ("lesser", |a, b| add("Less", [a, b])),
    ("lesserequal", |a, b| add("LessOrEqual", [a, b])),
    ("logicaland", |a, b| add("And", [truth(a), truth(b)])),
    ("logicalor", |a, b| add("Or", [truth(a), truth(b)])),
    ("logicalxor", |a, b| add("Xor", [truth(a), truth(b)])),
];

static ALIKE: Operator = operator("", Rank::Same, lower);
static BROADCAST: Operator = operator("", Rank::Broadcast, lower);

struct Form {
    function: Function,
    has_scalar: bool,
    /// The scalar is the first operand.
    reversed: bool,
}

/// Reads names such as `broadcast_add`, `_rminus_scalar` and the older `_RMinusScalar`.
fn form(name: &str) -> Option<Form> {
    // Comparisons in NumPy's style give booleans, and are not among these.
    let numpy = name.strip_prefix("_npi_").filter(|rest| !rest.contains(['q', 'g']));
    let rest =
        numpy.or_else(|| ["broadcast_", "elemwise_", "_"].iter().find_map(|prefix| name.strip_prefix(prefix)))?;
    let rest = rest.replace('_', "").to_ascii_lowercase();
    let (rest, has_scalar) = rest.strip_suffix("scalar").map_or((&*rest, false), |rest| (rest, true));
    let (rest, reversed) = rest.strip_prefix('r').filter(|_| has_scalar).map_or((rest, false), |rest| (rest, true));
    let &(_, function) = FUNCTIONS.iter().find(|(names, _)| names.split(' ').any(|own| own == rest))?;
    Some(Form { function, has_scalar, reversed })
}

pub fn find(name: &str) -> Option<&'static Operator> {
    let broadcasts = !form(name)?.has_scalar && (name.starts_with("broadcast_") || name.starts_with("_npi_"));
    Some(if broadcasts { &BROADCAST } else { &ALIKE })
}

fn lower(call: &Call) -> Result<Value> {
    let form = form(&call.name).expect("it was found by this name");
    let x = call.x()?;
    let number = call.real("scalar", 1.0)?;
    if call.name.starts_with("_npi_") && !is_float(x.element_type()) {
        return Err("operators in NumPy's style are lowered only for floats".into());
    }
    let other = if form.has_scalar { like(x, number) } else { call.input(1)? };
    let (a, b) = if form.reversed { (other, x) } else { (x, other) };
    Ok(cast((form.function)(a, b), x.element_type()))
}

pub fn truth(x: Value) -> Value {
    cast(x, tensorcell_sdk::ElementType::BOOL)
}

/// It has the sign of the divisor, and is 0 if that is.
fn remainder(a: Value, b: Value) -> Value {
    let zero = like(a, 0.0);
    let by_zero = add("Equal", [b, zero]);
    let b = add("Where", [by_zero, like(a, 1.0), b]);
    if !is_float(a.element_type()) {
        return add("Mod", [a, b]);
    }
    let rest = op("Mod", [a, b]).with("fmod", 1).add();
    let rest = add("Where", [add("Less", [add("Sign", [rest]) * b, zero]), rest + b, rest]);
    add("Where", [by_zero, zero, rest])
}
