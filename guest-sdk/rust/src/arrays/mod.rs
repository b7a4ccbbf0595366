//! Arrays that the host holds and computes on, at native speed.
//!
//! [`call`] reaches every function by its name in NumPy, and the WIT lists their parameters. Arithmetic gives a
//! [`Result`], since shapes may not match.
//!
//! ```no_run
//! use tensorcell_sdk::{Kernel, Operator, Plugin, Result, Rule};
//!
//! tensorcell_sdk::export!(operators: Plugin::new("acme", "1.0.0")
//!     .operator(Operator::new("com.acme.Center", Rule::like_input, center)));
//!
//! fn center(kernel: &Kernel) -> Result {
//!     let x = kernel.input_array(0);
//!     kernel.write_array(0, &(&x - x.reduce("mean", &[-1], true)?)?);
//!     Ok(())
//! }
//! # fn main() {}
//! ```

mod array;
mod functions;

use std::fmt;

pub use array::{Array, Operand};
pub use functions::{list_choice, list_sample, list_top_k};

use crate::wit::arrays as host;
/// What was wrong with a function's arguments.
pub use crate::wit::arrays::FailureKind as ErrorKind;

/// Why a function has no result.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Error {
    /// What was wrong.
    pub kind: ErrorKind,
    /// The function and the cause.
    pub message: String,
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// What a function on arrays returns.
pub type Result<T = Array> = std::result::Result<T, Error>;

fn lift_failure(host::Failure { kind, message }: host::Failure) -> Error {
    Error { kind, message }
}

fn handles(operands: &[&dyn Operand]) -> Vec<u64> {
    operands.iter().map(|operand| operand.to_handle()).collect()
}

fn first(function: &str, results: Vec<Array>) -> Result {
    let missing = || Error { kind: ErrorKind::Value, message: format!("{function} has no result; use `call_many`") };
    results.into_iter().next().ok_or_else(missing)
}

/// Calls a function that has one result, as in `call("where", &[&mask, &x, &0.0], &[])`.
pub fn call(function: &str, operands: &[&dyn Operand], parameters: &[i64]) -> Result {
    first(function, call_many(function, operands, parameters)?)
}

/// Calls a function with any number of results, such as `unique` or `seed`.
pub fn call_many(function: &str, operands: &[&dyn Operand], parameters: &[i64]) -> Result<Vec<Array>> {
    let results = host::call(function, &handles(operands), parameters).map_err(lift_failure)?;
    Ok(results.into_iter().map(Array).collect())
}

/// Applies an operator that is written as in the text form, as in `apply("Softmax<axis=0>", &[&x])`.
pub fn apply(operator: &str, inputs: &[&dyn Operand]) -> Result {
    first(operator, apply_many(operator, inputs, 1)?)
}

/// Applies an operator with this many outputs.
pub fn apply_many(operator: &str, inputs: &[&dyn Operand], outputs: u32) -> Result<Vec<Array>> {
    let results = host::apply(operator, &handles(inputs), outputs).map_err(lift_failure)?;
    Ok(results.into_iter().map(Array).collect())
}
