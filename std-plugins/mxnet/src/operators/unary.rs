//! Functions of each element.

use std::f32::consts::{LN_2, LN_10, PI, SQRT_2};

use tensorcell_sdk::{Result, Value, op};

use super::arithmetic::truth;
use super::{Operator, operator};
use crate::build::{add, along, cast, like, rank};
use crate::call::Call;
use crate::ranks::Rank;

pub const OPERATORS: &[Operator] = &[
    operator("Activation", Rank::Same, |call| function(&call.word("act_type", ""), call.x()?)),
    operator(
        "LeakyReLU",
        Rank::Rule(|call, ranks| ranks.note(call, if call.inputs.len() > 1 { Rank::First } else { Rank::Same })),
        leaky,
    ),
    operator(
        "relu sigmoid tanh softsign abs sign ceil floor exp log sqrt reciprocal negative erf sin cos tan arcsin arccos \
         arctan sinh cosh arcsinh arccosh arctanh square rsqrt cbrt rcbrt log2 log10 log1p expm1 degrees radians round \
         rint fix trunc logical_not _npx_relu _npx_sigmoid",
        Rank::Same,
        |call| function(call.name.trim_start_matches("_npx_"), call.x()?),
    ),
    operator("_copy identity BlockGrad stop_gradient MakeLoss make_loss Dropout cast_storage", Rank::Same, Call::x),
    operator("Cast cast amp_cast", Rank::Same, |call| {
        Ok(cast(call.x()?, call.dtype("dtype")?.ok_or_else(|| call.bad("dtype"))?))
    }),
    operator("clip", Rank::Same, |call| {
        let bound = |key| -> Result<Value> { Ok(like(call.x()?, call.maybe(key)?.ok_or_else(|| call.bad(key))?)) };
        let low = bound("a_min")?;
        let high = bound("a_max")?;
        if call.real("a_min", 0.0)? > call.real("a_max", 0.0)? {
            // ONNX would give the upper bound everywhere.
            return Ok(add("Where", [add("Greater", [call.x()?, high]), high, low]));
        }
        Ok(add("Clip", [call.x()?, low, high]))
    }),
    operator("hard_sigmoid", Rank::Same, |call| {
        let alpha = call.real("alpha", 0.2)? as f32;
        let beta = call.real("beta", 0.5)? as f32;
        Ok(op("HardSigmoid", [call.x()?]).with("alpha", alpha).with("beta", beta).add())
    }),
    operator("smooth_l1", Rank::Same, |call| {
        let x = call.x()?;
        let square = call.real("scalar", 1.0)?.powi(2) as f32;
        let size = add("Abs", [x]);
        let is_small = add("Less", [size, like(x, square.recip().into())]);
        Ok(add("Where", [is_small, x * x * (0.5 * square), size - 0.5 / square]))
    }),
    operator("add_n ElementWiseSum", Rank::Same, |call| {
        let first = call.x()?;
        Ok(call.inputs[1..].iter().fold(first, |sum, &term| sum + term))
    }),
];

fn function(name: &str, x: Value) -> Result<Value> {
    let abs = |x| add("Abs", [x]);
    let log = |x| add("Log", [x]);
    let signed = |size| add("Sign", [x]) * size;
    // Adding a half before rounding down would itself round, for large numbers and just below a half.
    let round_up_if = |comparison, x: Value| {
        let floor = add("Floor", [x]);
        let ceiling = add("Ceil", [x]);
        add("Where", [add(comparison, [x - floor, ceiling - x]), ceiling, floor])
    };
    Ok(match name {
        "" => return Err("option act_type is missing".into()),
        "softrelu" => add("Softplus", [x]),
        "negative" => -x,
        "square" => x * x,
        "rsqrt" => add("Reciprocal", [x.sqrt()]),
        "cbrt" => cube_root(x),
        "rcbrt" => add("Reciprocal", [cube_root(x)]),
        "log2" => log(x) / LN_2,
        "log10" => log(x) / LN_10,
        // Near 0, the series keeps the digits that adding 1 would lose.
        "log1p" => near_zero(x, x - x * x * 0.5, log(x + 1.0)),
        "expm1" => near_zero(x, x + x * x * 0.5, add("Exp", [x]) - 1.0),
        "degrees" => x * (180.0 / PI),
        "radians" => x * (PI / 180.0),
        // ONNX rounds halves to even; these round them away from zero, and down.
        "round" => signed(round_up_if("GreaterOrEqual", abs(x))),
        "rint" => round_up_if("Greater", x),
        "fix" | "trunc" => signed(add("Floor", [abs(x)])),
        "logical_not" => cast(add("Not", [truth(x)]), x.element_type()),
        _ => {
            let name = name.replace("arc", "a");
            add(&(name[..1].to_ascii_uppercase() + &name[1..]), [x])
        }
    })
}

pub fn cube_root(x: Value) -> Value {
    add("Sign", [x]) * add("Pow", [add("Abs", [x]), like(x, 1.0 / 3.0)])
}

fn near_zero(x: Value, series: Value, elsewhere: Value) -> Value {
    add("Where", [add("Less", [add("Abs", [x]), like(x, 4e-3)]), series, elsewhere])
}

fn leaky(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let slope = call.real("slope", 0.25)?;
    let sloped = |operator, slope: f64| op(operator, [x]).with("alpha", slope as f32).add();
    Ok(match call.word("act_type", "leaky").as_str() {
        "leaky" => sloped("LeakyRelu", slope),
        "rrelu" => sloped("LeakyRelu", (call.real("lower_bound", 0.125)? + call.real("upper_bound", 0.334)?) / 2.0),
        "elu" => sloped("Elu", slope),
        "selu" => add("Selu", [x]),
        "gelu" => x * (add("Erf", [x / SQRT_2]) + 1.0) * 0.5,
        "prelu" => match call.input(1)? {
            slopes if slopes.rank().is_some_and(|rank| rank > 1) => add("PRelu", [x, slopes]),
            slopes => add("PRelu", [x, along(slopes, 1, rank(x)?)]),
        },
        _ => return Err(call.bad("act_type")),
    })
}
