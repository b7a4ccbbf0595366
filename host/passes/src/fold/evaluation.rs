//! Computes or defers the results of an expression, without changing the model.

use foldhash::{HashMap, HashSet};
use tensorcell_arrays::{Deferral, fuel_for};
use tensorcell_base::cancel::{interruptible, limited};
use tensorcell_ir::{Fact, Module, NodeId, Site, Tensor, ValueId};
use tensorcell_ops::{self as ops, Body, Instance, Registry, Serial, Slab, Value};
use tensorcell_sandbox::HostResult;

use super::expression::{Expression, inputs, result_size};
use super::{Folder, UnfoldedReason};
use crate::editor::FUEL_PER_EDIT;
use crate::rules::version;

/// Fuel for building a kernel.
const FUEL_PER_KERNEL: u64 = 10 * FUEL_PER_EDIT;
/// A node is deferred only if its result is this many times as large as each input that would have to be kept for it.
const MIN_SAVING: usize = 8;

#[derive(Clone)]
struct Computed {
    tensor: Tensor,
    /// Whether its elements are in memory that no limit counts yet.
    is_temporary: bool,
}

/// What a node gives.
enum Outcome {
    Computed(Vec<Tensor>),
    /// Its first input under another shape.
    View(Tensor),
    Deferred(Deferral),
}

/// The node that cannot be folded, and why.
type Obstacle = (NodeId, UnfoldedReason);

impl Folder<'_> {
    /// The tensors of these values, which are charged for as constants of the model.
    pub(super) fn evaluate(
        &mut self,
        expression: &Expression,
        results: &[ValueId],
    ) -> HostResult<Result<Vec<Tensor>, Obstacle>> {
        let mut fuel = 0u64;
        let mut last_readers = HashMap::default();
        for &node in expression.nodes() {
            fuel = fuel.saturating_add(self.fuel_of(node));
            if !self.can_afford(fuel) {
                return Ok(Err((node, UnfoldedReason::Fuel)));
            }
            last_readers.extend(inputs(&self.module()[node]).map(|input| (input, node)));
        }

        let wanted = HashSet::from_iter(results.iter().copied());
        let mut values = HashMap::<ValueId, Computed>::default();
        let mut temporary_bytes = 0;
        let mut unstored_bytes = 0usize;
        let bytes_held = |value: &Computed| if value.is_temporary { value.tensor.byte_size() } else { 0 };
        for &node in expression.nodes() {
            let module = self.module();
            let read = |input: ValueId| {
                let constant = || Some(Computed { tensor: module.constant(input)?.detached(), is_temporary: false });
                values.get(&input).cloned().or_else(constant).expect("an expression computes what it reads")
            };
            let mut operands = Vec::from_iter(module[node].inputs.iter().map(|input| input.map(read)));
            for (index, operand) in operands.iter_mut().enumerate() {
                if let Some(operand) = operand
                    && let Some(tensor) = self.load_shared(node, index, &operand.tensor, temporary_bytes)?
                {
                    *operand = Computed { tensor, is_temporary: true };
                }
            }
            let computed = match self.apply(node, &operands, temporary_bytes + self.shared.byte_size())? {
                Ok(computed) => computed,
                Err(reason) => return Ok(Err((node, reason))),
            };
            for input in inputs(&self.module()[node]) {
                if last_readers[&input] == node && !wanted.contains(&input) {
                    temporary_bytes -= values.remove(&input).as_ref().map_or(0, bytes_held);
                }
            }
            for (output, mut value) in self.module()[node].outputs.clone().into_iter().zip(computed) {
                let Some(output) = output.filter(|it| wanted.contains(it) || last_readers.contains_key(it)) else {
                    continue;
                };
                if wanted.contains(&output) && value.is_temporary {
                    value = Computed { tensor: self.keep(value.tensor)?, is_temporary: false };
                } else if wanted.contains(&output) {
                    unstored_bytes = unstored_bytes.saturating_add(value.tensor.byte_size());
                }
                temporary_bytes += bytes_held(&value);
                values.insert(output, value);
            }
        }

        let tensors = Vec::from_iter(results.iter().map(|result| values[result].tensor.clone()));
        if !self.can_afford(tensors.iter().map(|tensor| tensor.effort().work).fold(0, u64::saturating_add)) {
            return Ok(Err((*expression.nodes().last().expect("it has results"), UnfoldedReason::Fuel)));
        }
        let freed = if unstored_bytes > 0 { expression.freed(self.module()) } else { Vec::new() };
        self.charge_results(&freed, &tensors, unstored_bytes)?;
        Ok(Ok(tensors))
    }

    pub(super) fn can_afford(&self, fuel: u64) -> bool {
        // Where even a small node is too much, the pass has run out of fuel, and should say so.
        fuel <= self.meter.fuel_left().saturating_sub(self.reserved_fuel).max(2 * FUEL_PER_KERNEL)
    }

    /// The fuel for a node's kernel, without that for its inputs.
    fn fuel_of(&self, node: NodeId) -> u64 {
        let rules = &self.editor.rules;
        let cost = rules.node_cost(self.module(), node);
        self.module().with_node_site(node, |site| cost.map_or(u64::MAX, |cost| fuel_for(rules, site, cost)))
    }

    fn keep(&mut self, tensor: Tensor) -> HostResult<Tensor> {
        if tensor.byte_size() < Tensor::LARGE_BYTES {
            return self.meter.allocate(tensor.byte_size()).map(|()| tensor);
        }
        let (store, meter) = self.store();
        store.keep(meter, tensor)
    }

    /// Gives a node's results, while `held` bytes of others are in memory. A node that fails is left to fail at run time.
    fn apply(
        &mut self,
        id: NodeId,
        operands: &[Option<Computed>],
        held: usize,
    ) -> HostResult<Result<Vec<Computed>, UnfoldedReason>> {
        self.meter.charge(FUEL_PER_KERNEL)?;
        let bytes = result_size(self.module(), id).expect("only nodes of known sizes are evaluated");
        let memory_left = usize::try_from(self.meter.memory_left()).unwrap_or(usize::MAX).saturating_sub(held);
        let plan = self.within_limits(id, operands, |registry, site| {
            let is_light = |it: &Computed| !it.is_temporary || it.tensor.byte_size() <= bytes / MIN_SAVING;
            if registry.is_ambiguous(site) {
                return Err(UnfoldedReason::Unspecified);
            }
            let may_defer = bytes >= Tensor::LARGE_BYTES && operands.iter().flatten().all(is_light);
            match may_defer.then(|| Deferral::of(registry, site)).flatten() {
                Some(deferral) if deferral.memory() <= memory_left => Ok(Some(Outcome::Deferred(deferral))),
                _ => Ok(view(registry, site, bytes).map(Outcome::View)),
            }
        })?;
        let outcome = match plan {
            Ok(Some(outcome)) => Ok(outcome),
            Ok(None) => self.compute(id, operands, bytes, memory_left)?,
            Err(reason) => Err(reason),
        };
        let is_temporary = |index: usize| operands[index].as_ref().is_some_and(|operand| operand.is_temporary);
        Ok(Ok(match outcome {
            Ok(Outcome::Computed(tensors)) => {
                tensors.into_iter().map(|tensor| Computed { tensor, is_temporary: true }).collect()
            }
            Ok(Outcome::View(tensor)) => vec![Computed { tensor, is_temporary: is_temporary(0) }],
            Ok(Outcome::Deferred(deferral)) => {
                let tensor = deferral.finish(|index, it| if is_temporary(index) { self.keep(it) } else { Ok(it) })?;
                vec![Computed { tensor, is_temporary: false }]
            }
            Err(reason) => return Ok(Err(reason)),
        }))
    }

    /// Runs the kernel now, for results of `bytes`.
    fn compute(
        &mut self,
        id: NodeId,
        operands: &[Option<Computed>],
        bytes: usize,
        memory_left: usize,
    ) -> HostResult<Result<Outcome, UnfoldedReason>> {
        let tensors = || operands.iter().flatten().map(|operand| &operand.tensor);
        let fuel = tensors().map(|tensor| tensor.effort().work).fold(self.fuel_of(id), u64::saturating_add);
        let deferred = tensors().filter(|tensor| tensor.is_deferred());
        let memory = deferred.map(|it| it.byte_size() + it.effort().memory).fold(bytes, usize::saturating_add);
        if !self.can_afford(fuel) {
            return Ok(Err(UnfoldedReason::Fuel));
        }
        if memory > memory_left && memory >= Tensor::LARGE_BYTES {
            return Ok(Err(UnfoldedReason::Memory));
        }
        self.meter.charge(fuel)?;
        self.meter.allocate(memory)?;
        self.meter.release(memory);
        let results = self.within_limits(id, operands, |registry, site| {
            let values = Vec::from_iter(operands.iter().map(|it| Some(Value::from(it.as_ref()?.tensor.clone()))));
            // Outputs that the node omits may be computed too.
            let max_bytes = if site.outputs > 1 { memory_left.max(bytes) } else { bytes };
            let results = Instance::new(registry, site, &Slab::default())?.apply(&values, &Serial, max_bytes)?;
            Ok(results.iter().map(|result| result.tensor().cloned()).collect::<ops::Result<_>>()?)
        })?;
        tensors().for_each(Tensor::evict);
        Ok(results.map(Outcome::Computed))
    }

    /// Calls `work` with the node's site on these operands, and stops it when the pass's time is up.
    fn within_limits<T>(
        &mut self,
        id: NodeId,
        operands: &[Option<Computed>],
        work: impl FnOnce(&Registry, &Site<'_>) -> Result<T, UnfoldedReason>,
    ) -> HostResult<Result<T, UnfoldedReason>> {
        let module: &Module = &self.editor.module;
        let rules = &self.editor.rules;
        let node = &module[id];
        let facts = Vec::from_iter(operands.iter().map(|it| Some(Fact::from(it.as_ref()?.tensor.detached()))));
        let version = version(module, &node.op);
        let site = Site {
            op: &node.op,
            version,
            attributes: &node.attributes,
            inputs: &Vec::from_iter(facts.iter().map(Option::as_ref)),
            outputs: rules.output_count(node, version),
            module: Some(module),
        };
        let meter = &mut *self.meter;
        let result = limited(|| meter.check_time().is_err(), || interruptible(|| work(rules, &site)));
        rules.blame(module, id);
        rules.charge(meter)?;
        if result.is_err() {
            meter.check_time()?;
        }
        result.map_err(|_| tensorcell_sandbox::ErrorKind::Cancelled)
    }
}

/// The result of a node that only gives its first input, of this many bytes, another shape.
fn view(registry: &Registry, site: &Site<'_>, bytes: usize) -> Option<Tensor> {
    let input = site.inputs.first().copied()??.constant()?;
    if bytes < Tensor::LARGE_BYTES || input.byte_size() != bytes || !site.op.domain.is_empty() {
        return None;
    }
    // Other kernels may pack the constants that they are shown.
    let types = Vec::from_iter(site.inputs.iter().map(|input| Some(Fact::from((*input)?.ty.clone()))));
    let outlined = Site { inputs: &Vec::from_iter(types.iter().map(Option::as_ref)), ..*site };
    let instance = Instance::new(registry, &outlined, &Slab::default()).ok()?;
    let shape = registry.facts(site).ok()?.first()?.shape()?;
    input.reshaped(&shape).ok().filter(|_| matches!(instance.kernel.body, Body::View) && site.outputs == 1)
}
