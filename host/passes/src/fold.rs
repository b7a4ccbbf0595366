//! Computing nodes over constants with the native kernels, within bounds on size and work.

use tensorcell_base::cancel::{interruptible, limited};
use tensorcell_ir::{Fact, Module, Node, NodeId, Tensor, Use, ValueId, element_count};
use tensorcell_ops::{Cost, Traits, evaluate};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use crate::editor::{Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};

/// Results may always take this much more than what they replace, so that shapes and small tables fold.
const SLACK_BYTES: usize = 1024;
/// The most [operations](Cost::operations) that one fold may take.
const MAX_OPERATIONS: u64 = 1 << 28;

/// How large the results of a fold may be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Growth {
    /// As large as the constants that nothing else reads, so that the model does not grow.
    None,
    /// As large as the inputs. A pass that computes on a shared weight has decided to copy it.
    UpToInputs,
}

impl Editor {
    /// Puts constants in place of the node's results, if they are known and that is worth it.
    pub fn fold(&mut self, meter: &mut Meter, id: NodeId, growth: Growth) -> HostResult<bool> {
        let node = &self.module[id];
        meter.charge_each(1 + node.inputs.len() + node.outputs.len(), FUEL_PER_VISIT)?;
        let computable = node.inputs.iter().flatten().all(|&input| self.module.constant(input).is_some());
        let results: Option<Vec<_>> = outputs(node).map(|output| self.module[output].fact.to_tensor()).collect();
        if (!computable && results.is_none())
            || !self.rules.is_pure(&self.module, id)
            || self.rules.node_traits(&self.module, id).contains(Traits::NEVER_FOLDED)
        {
            return Ok(false);
        }
        let allowance = allowance(&self.module, id, growth);
        let results = match results {
            Some(known) => {
                // They may share an input's bytes now, but a file or a session has each in full.
                if growth == Growth::UpToInputs && !self.module[id].op.is("Constant") {
                    meter.allocate(known.iter().map(Tensor::byte_size).sum())?;
                }
                Some(known)
            }
            None => self.evaluate(meter, id, allowance)?,
        };
        let fits = |results: &Vec<Tensor>| results.iter().map(Tensor::byte_size).sum::<usize>() <= allowance;
        let Some(results) = results.filter(fits) else { return Ok(false) };

        let graph = self.module[id].graph;
        for (old, tensor) in Vec::from_iter(outputs(&self.module[id])).into_iter().zip(results) {
            // The node goes with the last of its results that is read.
            if self.module.value(old).is_ok() {
                let new = self.module.add_constant(graph, tensor).map_err(ErrorKind::misuse)?;
                self.replace(meter, old, new)?;
            }
        }
        Ok(self.module.node(id).is_err())
    }

    /// Runs the kernel, if the results are known beforehand to fit. A node that fails is left to fail at run time.
    fn evaluate(&mut self, meter: &mut Meter, id: NodeId, allowance: usize) -> HostResult<Option<Vec<Tensor>>> {
        if result_size(&self.module, id).is_none() {
            self.refresh(meter)?;
        }
        let module = &self.module;
        let Some(bytes) = result_size(module, id).filter(|&bytes| bytes <= allowance) else {
            return Ok(None);
        };
        let node = &module[id];
        // A model with many expensive nodes keeps some, rather than use up the fuel of the pass.
        let is_affordable = |cost: &Cost| cost.operations <= MAX_OPERATIONS.min(meter.fuel_left() / 4);
        let Some(cost) = self.rules.node_cost(module, id).filter(is_affordable) else { return Ok(None) };
        meter.charge(cost.total().saturating_add(FUEL_PER_EDIT * 10))?;
        meter.allocate(bytes)?;
        let fold = || interruptible(|| evaluate(&self.rules, module, id, allowance));
        let results = limited(|| meter.check_time().is_err(), fold);
        self.rules.blame(module, id);
        self.rules.charge(meter)?;
        meter.check_time()?;
        let Ok(Ok(Some(results))) = results else { return Ok(None) };
        Ok(Some(
            results.into_iter().zip(&node.outputs).filter_map(|(result, output)| output.and(Some(result))).collect(),
        ))
    }
}

fn outputs(node: &Node) -> impl Iterator<Item = ValueId> + '_ {
    node.outputs.iter().flatten().copied()
}

/// The bytes of all results together, if their shapes are known.
fn result_size(module: &Module, id: NodeId) -> Option<usize> {
    // Strings have no size until they are made, and one long string can be repeated many times.
    let size = |fact: &Fact| fact.dtype().bytes_for(element_count(&fact.shape()?)?).filter(|_| fact.dtype().bits() > 0);
    outputs(&module[id]).try_fold(0usize, |total, output| total.checked_add(size(&module[output].fact)?))
}

fn allowance(module: &Module, id: NodeId, growth: Growth) -> usize {
    if module[id].op.is("Constant") && module[id].attributes.get("sparse_value").is_none() {
        return usize::MAX;
    }
    let mut inputs = Vec::from_iter(module[id].inputs.iter().flatten().copied());
    inputs.sort_unstable();
    inputs.dedup();
    let read_only_here =
        |input: ValueId| module[input].uses.iter().all(|place| matches!(place, Use::Input(user, _) if *user == id));
    let counted = inputs.into_iter().filter(|&input| growth == Growth::UpToInputs || read_only_here(input));
    SLACK_BYTES + counted.filter_map(|input| module.constant(input)).map(Tensor::byte_size).sum::<usize>()
}
