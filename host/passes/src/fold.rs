//! Computing nodes over constants with the native kernels, within bounds on size and work.

use tensorcell_ir::{AttributeValue, Fact, Module, Node, NodeId, Tensor, Use, ValueId, element_count};
use tensorcell_ops::evaluate;
use tensorcell_sandbox::{ErrorKind, Meter};

use crate::editor::{Answer, Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};

/// Results may always take this much more than what they replace, so that shapes and small tables fold.
const SLACK_BYTES: usize = 1024;
/// The most multiply-adds that one fold may take: a kernel cannot be interrupted.
const MAX_WORK: usize = 1 << 28;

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
    pub fn fold(&mut self, meter: &mut Meter, id: NodeId, growth: Growth) -> Answer<bool> {
        let node = &self.module[id];
        meter.charge_each(1 + node.inputs.len() + node.outputs.len(), FUEL_PER_VISIT)?;
        let computable = node.inputs.iter().flatten().all(|&input| self.module.constant(input).is_some());
        let results: Option<Vec<_>> = outputs(node).map(|output| self.module[output].fact.to_tensor()).collect();
        // A dequantized weight marks a quantized model, which runtimes recognise.
        if (!computable && results.is_none()) || !self.rules.is_pure(&self.module, id) || node.op.is("DequantizeLinear")
        {
            return Ok(false);
        }
        let allowance = allowance(&self.module, id, growth);
        let results = match results {
            Some(known) => Some(known),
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
    fn evaluate(&mut self, meter: &mut Meter, id: NodeId, allowance: usize) -> Answer<Option<Vec<Tensor>>> {
        if result_size(&self.module, id).is_none() {
            self.refresh(meter)?;
        }
        let module = &self.module;
        let Some((elements, bytes)) = result_size(module, id).filter(|&(_, bytes)| bytes <= allowance) else {
            return Ok(None);
        };
        let node = &module[id];
        let inputs: Vec<_> = node.inputs.iter().map(|input| module.constant((*input)?)).collect();
        let Some(work) = work(node, &inputs, elements) else { return Ok(None) };
        meter.charge(FUEL_PER_EDIT * 10 + work as u64)?;
        meter.allocate(bytes)?;
        let results = evaluate(&self.rules, module, id, allowance);
        self.rules.blame(module, id);
        self.rules.charge(meter)?;
        let Ok(Some(results)) = results else { return Ok(None) };
        Ok(Some(
            results.into_iter().zip(&node.outputs).filter_map(|(result, output)| output.and(Some(result))).collect(),
        ))
    }
}

fn outputs(node: &Node) -> impl Iterator<Item = ValueId> + '_ {
    node.outputs.iter().flatten().copied()
}

/// The elements and bytes of all results together, if their shapes are known.
fn result_size(module: &Module, id: NodeId) -> Option<(usize, usize)> {
    let size = |fact: &Fact| {
        let elements = element_count(&fact.shape()?)?;
        // Strings have no size until they are made, and one long string can be repeated many times.
        Some((elements, fact.dtype().bytes_for(elements).filter(|_| fact.dtype().bits() > 0)?))
    };
    outputs(&module[id]).try_fold((0usize, 0usize), |total, output| {
        let (elements, bytes) = size(&module[output].fact)?;
        Some((total.0.checked_add(elements)?, total.1.checked_add(bytes)?))
    })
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

/// An upper bound on the steps that the kernel takes to make `elements` results, unless that is too many.
fn work(node: &Node, inputs: &[Option<&Tensor>], elements: usize) -> Option<usize> {
    let sizes = || inputs.iter().flatten().map(|tensor| tensor.len());
    let name = node.op.name.as_str();
    let longest_axis = || inputs.iter().flatten().flat_map(|tensor| tensor.shape()).copied().max().unwrap_or(1);
    let steps = if name.contains("MatMul") || matches!(name, "Gemm" | "Linear") {
        elements.checked_mul(longest_axis())?
    } else if let Some(AttributeValue::Ints(window)) = node.attributes.get("kernel_shape").filter(|_| inputs.len() == 1)
    {
        window.iter().try_fold(elements, |steps, &size| steps.checked_mul(usize::try_from(size).ok()?))?
    } else if name.contains("Conv") || matches!(name, "Einsum" | "Attention" | "LSTM" | "GRU" | "RNN" | "DFT" | "STFT")
    {
        sizes().try_fold(longest_axis(), |steps, size| steps.checked_mul(size.max(1)))?
    } else {
        // In proportion to the data, which is in the model already.
        return Some(elements.saturating_add(sizes().sum()));
    };
    (steps <= MAX_WORK).then_some(steps)
}
