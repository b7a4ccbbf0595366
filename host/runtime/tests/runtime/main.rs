//! Tests that build a session from a graph's text and run it.

mod allocations;
mod control;
mod formulas;
mod fused;
mod in_place;
mod kernels;
mod manual;
mod panics;
mod schemas;
mod sessions;
mod streams;

use std::num::NonZero;

use tensorcell_ir::Tensor;
use tensorcell_ops::{Precision, Registry};
use tensorcell_runtime::{Error, Options, Session};

fn open(text: &str) -> Result<Session, Error> {
    open_at(text, Precision::F32)
}

fn open_at(text: &str, precision: Precision) -> Result<Session, Error> {
    let module = tensorcell_ir::text::parse(text).unwrap();
    Session::new(&module, Registry::standard(), Options { threads: NonZero::new(2), precision, ..Options::default() })
}

fn floats(tensor: &Tensor) -> Vec<f32> {
    tensor.values().unwrap().into_owned()
}

/// The results, and the operators that a profile would show.
fn run_observed<'a>(
    session: &Session,
    inputs: impl IntoIterator<Item = (&'a str, Tensor)>,
) -> (Vec<Tensor>, Vec<String>) {
    let mut ran = Vec::new();
    let mut observer = |event: tensorcell_runtime::NodeEvent<'_>| ran.push(event.op.to_string());
    let options = tensorcell_runtime::RunOptions { observer: Some(&mut observer), ..Default::default() };
    let results = session.run_with(inputs.into_iter().map(|(name, tensor)| (name, tensor.into())), options).unwrap();
    (results.iter().map(|result| result.tensor().unwrap().clone()).collect(), ran)
}
