//! Applies the registry's operators to arrays.

use std::cell::RefCell;
use std::sync::Arc;

use foldhash::HashMap;
use tensorcell_base::cancel::limited;
use tensorcell_ir::{Attributes, DType, Fact, Op, Site, text};
use tensorcell_ops::{self as ops, Body, Instance, Kernel, NEWEST_OPSET, Registry, Serial, Slab, Value, dense_size};

use crate::array::checked_len;
use crate::error::{ensure, invalid, unsupported};
use crate::{Array, Context, Result, fuel_for};

/// Building a kernel and applying its type rule take about this many nanoseconds.
const FUEL_PER_APPLY: u64 = 5000;
const MAX_TEXT_BYTES: usize = 4096;
const MAX_OUTPUTS: usize = 1024;

/// An operator's text, and the types of its operands and of its result.
type Key = (&'static str, DType, DType);

thread_local! {
    static KERNELS: RefCell<HashMap<Key, Arc<Kernel>>> = RefCell::default();
}

/// The kernel that `build` made when this thread first asked for it.
pub(crate) fn cached(key: Key, build: impl FnOnce() -> Result<Kernel>) -> Result<Arc<Kernel>> {
    if let Some(kernel) = KERNELS.with_borrow(|kernels| kernels.get(&key).cloned()) {
        return Ok(kernel);
    }
    let kernel = Arc::new(build()?);
    KERNELS.with_borrow_mut(|kernels| kernels.insert(key, kernel.clone()));
    Ok(kernel)
}

/// The dense kernel of an operator, for inputs of any size. It fails if the operator does not take `dtype`.
pub(crate) fn dense_kernel(operator: &str, dtype: DType, inputs: &[Fact]) -> Result<Kernel> {
    let (op, attributes) = parse(operator)?;
    let inputs = Vec::from_iter(inputs.iter().map(Some));
    let instance = Instance::new(Registry::standard(), &site(&op, &attributes, &inputs, 1), &Slab::default());
    let kernel = instance.ok().map(|instance| instance.kernel).filter(|kernel| matches!(kernel.body, Body::Dense(_)));
    kernel.ok_or_else(|| unsupported(dtype))
}

fn parse(operator: &str) -> Result<(Op, Attributes)> {
    ensure!(operator.len() <= MAX_TEXT_BYTES, Value, "an operator's text has at most {MAX_TEXT_BYTES} bytes");
    // The text of a tensor can stand for any number of elements.
    ensure!(!operator.contains('{'), Value, "an attribute cannot be a tensor or a graph here");
    text::parse_operator(operator).map_err(|error| invalid!(Value, "{error}"))
}

fn site<'a>(op: &'a Op, attributes: &'a Attributes, inputs: &'a [Option<&'a Fact>], outputs: usize) -> Site<'a> {
    let version = if op.domain.is_empty() { NEWEST_OPSET } else { ops::DOMAIN_VERSION };
    Site { op, version, attributes, inputs, outputs, module: None }
}

impl Context<'_> {
    /// Applies an operator that has one output.
    pub(crate) fn apply_one(&mut self, operator: &str, inputs: &[Array]) -> Result<Array> {
        let inputs = Vec::from_iter(inputs.iter().cloned().map(Some));
        Ok(self.apply(operator, &inputs, 1)?.remove(0))
    }

    /// Applies an operator, after charging the registry's cost and the memory of its results.
    pub(crate) fn apply(&mut self, operator: &str, inputs: &[Option<Array>], outputs: usize) -> Result<Vec<Array>> {
        ensure!((1..=MAX_OUTPUTS).contains(&outputs), Value, "it must have from 1 to {MAX_OUTPUTS} outputs");
        self.meter.charge_each(inputs.len() + outputs + operator.len() / 8, FUEL_PER_APPLY / 8)?;
        self.meter.charge(FUEL_PER_APPLY)?;
        let (op, attributes) = parse(operator)?;
        if self.arrays.defers_operators
            && let Some(result) = self.defer_operator(&site(&op, &attributes, &[], outputs), inputs)?
        {
            return Ok(vec![result]);
        }
        let mut values = Vec::new();
        for input in inputs {
            values.push(input.as_ref().map(|input| self.tensor(input).map(Value::from)).transpose()?);
        }
        let facts = Vec::from_iter(values.iter().map(|value| value.as_ref().map(Value::fact)));
        let facts = Vec::from_iter(facts.iter().map(Option::as_ref));
        let site = site(&op, &attributes, &facts, outputs);
        let known = Registry::standard().resolve(&site)?.ok_or_else(|| invalid!(Value, "there is no operator {op}"))?;
        ensure!(known.is_pure(), Value, "{op} is random or has effects");

        let results = known.infer(&site)?;
        ensure!(results.len() >= outputs, Value, "{op} has {} outputs, not {outputs}", results.len());
        let mut charges = Vec::new();
        let mut total = 0usize;
        for result in &results {
            let unknown = || invalid!(Value, "a result of {op} is not a tensor of numbers of a shape known beforehand");
            let (shape, bytes) = dense_size(result)?.ok_or_else(unknown)?;
            checked_len(&shape)?;
            charges.push(self.reserve(bytes)?);
            total = total.saturating_add(bytes);
        }
        self.meter
            .charge(known.cost(&site, &results).map_or(u64::MAX, |cost| fuel_for(Registry::standard(), &site, cost)))?;
        // A kernel may pack a copy of its inputs.
        let _packed = self.reserve(inputs.iter().flatten().map(Array::byte_size).max().unwrap_or(0))?;

        let instance = Instance::new(Registry::standard(), &site, &Slab::default())?;
        let run = || instance.apply_cancellably(&values, &Serial, total);
        let results = limited(|| self.meter.check_time().is_err(), run);
        self.meter.check_time()?;
        let results = results.map_err(|_| tensorcell_sandbox::ErrorKind::Cancelled)??;
        let arrays = results.iter().zip(charges).take(outputs);
        arrays.map(|(result, charge)| Ok(Array::charged(result.tensor()?, charge))).collect()
    }
}
