//! A custom operator: `alpha * tanh(x)`.

use tensorcell_sdk::{Kernel, Operator, Plugin, Result, Rule};

tensorcell_sdk::export!(operators: Plugin::new("{{name}}", "0.1.0").operator(
    Operator::new("com.example.ScaledTanh", rule, kernel).about("alpha * tanh(x), for float32").pure()
));

/// Gives the result's type, before there is any data.
fn rule(rule: &Rule) -> Result {
    rule.require::<f32>(0)?;
    rule.like_input()
}

fn kernel(kernel: &Kernel) -> Result {
    let alpha = kernel.attribute::<f32>("alpha").unwrap_or(1.0);
    kernel.map(|values: &mut [f32]| values.iter_mut().for_each(|x| *x = alpha * x.tanh()))
}
