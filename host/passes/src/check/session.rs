//! Nodes that only a session can run, such as loops. Each is copied into a module of its own.

use std::cell::Cell;
use std::sync::{Arc, PoisonError};

use foldhash::HashMap;
use tensorcell_base::cancel::limited;
use tensorcell_ir::{
    Assumptions, AttributeValue, Bytes, Fact, GraphId, Header, Module, Name, NodeId, NodeSpec, Tensor, Type, ValueId,
};
use tensorcell_ops::{self as ops, Call, Kernel, Operator, Registry, Threads, Value};
use tensorcell_runtime::{Error, EventKind, NodeEvent, Options, RunOptions, Session};

use super::difference::is_wide_float;
use super::evaluator::{Evaluator, Failure};
use super::prepared::{Origin, Prepared};

const DOMAIN: &str = "ai.tensorcell.check";
/// Passes a tensor through the tape.
const SNAP: &str = "ai.tensorcell.check.Snap";
/// Passes a tensor to the observer.
const OBSERVE: &str = "ai.tensorcell.check.Observe";

impl Evaluator<'_> {
    pub(super) fn run_in_session(&mut self, node: NodeId) -> Result<Vec<Value>, Failure> {
        let original = &self.model.module;
        let mut header = Header { opsets: original.header.opsets.clone(), ..Header::default() };
        header.opsets.0.push((DOMAIN.into(), 1));
        let is_observed = self.observer.is_some();
        let mut copier =
            Copier { model: self.model, module: Module::new(header), copies: HashMap::default(), is_observed };
        let mut inputs = Vec::new();
        for operand in original.operands(node) {
            let source = self.model.source(operand);
            let value = self.operand(node, source)?;
            let name = Name::from(copier.module.value_bound().to_string());
            let copy = match value {
                Value::Tensor(tensor) if self.model.origin(source) == Origin::Shapes => {
                    copier.module.push_constant(Module::MAIN, name, tensor.into())
                }
                value => {
                    // At run time an optional is what it holds, so only the graph knows that it is one.
                    let known = Some(&original[operand].fact.ty).filter(|ty| matches!(ty, Type::Optional(_)));
                    let input = copier.module.push_input(
                        Module::MAIN,
                        name.clone(),
                        Some(known.cloned().unwrap_or(value.ty())),
                    );
                    inputs.push((name, value));
                    input
                }
            };
            copier.copies.insert(operand, copy);
        }
        let copy = copier.copy_node(node, Module::MAIN);
        let Copier { mut module, .. } = copier;
        let outputs = module[copy].outputs.clone();
        outputs.iter().flatten().for_each(|&output| module.push_output(Module::MAIN, output));

        let mut results = self.run_module(node, module, inputs)?.into_iter();
        Ok(outputs.iter().map(|output| output.and_then(|_| results.next()).unwrap_or(Value::Nothing)).collect())
    }

    fn run_module(
        &mut self,
        node: NodeId,
        mut module: Module,
        inputs: Vec<(Name, Value)>,
    ) -> Result<Vec<Value>, Failure> {
        let original = &self.model.module;
        let has_subgraphs = module.graph_bound() > 1;
        let extended = has_subgraphs.then(|| self.registry_with_hooks());
        let registry = extended.as_ref().unwrap_or(&self.model.registry);
        module.infer_assuming(Assumptions::OwnRuntime, registry);
        let threads = self.resources.pool.count().try_into().ok();
        let options = Options { threads, max_bytes: Some(self.max_bytes), ..Options::default() };
        let mut has_iterated = false;
        let is_stuck = Cell::new(false);
        let mut observer = |event: NodeEvent<'_>| {
            has_iterated |= *event.op == original[node].op;
            // There is no other thread that could end the wait.
            is_stuck.set(event.kind == EventKind::Waiting && !self.streams.close_empty_channels());
        };
        let inputs = inputs.iter().map(|(name, value)| (name.as_str(), value.clone()));
        let results = Session::new(&module, registry, options).and_then(|session| {
            let options = RunOptions { observer: Some(&mut observer), ..RunOptions::default() };
            limited(|| is_stuck.get() || !self.may_go_on(), || session.run_with(inputs, options))
        });
        if has_iterated && !original[node].op.is("If") {
            self.taken.extend(original[node].attributes.graphs());
        }
        let label = original.describe_node(node);
        results.map_err(|error| match error {
            Error::Stopped if is_stuck.get() => Failure::of(&label, &ops::Error::Waiting),
            Error::Stopped => Failure::too_slow(&label),
            Error::MemoryLimit { .. } => Failure::of(&label, &ops::Error::TooLarge(String::new())),
            Error::Unsupported(operators) => {
                let operators = Vec::from_iter(operators.iter().map(|operator| operator.to_string()));
                Failure::NoKernel(format!("{label} needs {}", operators.join(", ")))
            }
            Error::Node { node, source } => Failure::of(&node, &source),
            Error::Data(source) => Failure::of(&label, &source),
            error => Failure::Refused(format!("{label}: {error}")),
        })
    }

    fn registry_with_hooks(&self) -> Registry {
        let mut registry = self.model.registry.clone();
        let tape = self.tape.clone();
        registry
            .register(hook(SNAP, move |_, tensor| tape.lock().unwrap_or_else(PoisonError::into_inner).snap(tensor)));
        if let Some(observer) = self.observer.clone() {
            registry.register(hook(OBSERVE, move |value, tensor| {
                observer(value, &tensor);
                tensor
            }));
        }
        registry
    }
}

/// An operator that passes its input through `apply`, with the value that its attribute names.
fn hook(name: &str, apply: impl Fn(ValueId, Tensor) -> Tensor + Send + Sync + 'static) -> Operator {
    let apply = Arc::new(apply);
    let rule = |call: &Call<'_>| Ok([Fact::from(call.input(0).ty.clone())].into_iter().collect());
    let kernel = move |call: &Call<'_>| {
        let apply = apply.clone();
        let value = ValueId(call.int("value")?.unwrap_or(0) as u32);
        Kernel::dense(move |inputs, outputs, _| {
            let input = inputs.get(0)?;
            let tensor = Tensor::from_bytes(input.dtype, input.shape, Bytes::copy_from_slice(input.bytes))?;
            outputs[0].bytes.copy_from_slice(apply(value, tensor).bytes());
            Ok(())
        })
    };
    Operator::new(name, 1..=1, rule, kernel).impure().with_cost(ops::cost::linear)
}

struct Copier<'a> {
    model: &'a Prepared,
    module: Module,
    copies: HashMap<ValueId, ValueId>,
    is_observed: bool,
}

impl Copier<'_> {
    fn copy_node(&mut self, id: NodeId, target: GraphId) -> NodeId {
        let original = &self.model.module;
        let node = &original[id];
        let is_nested = target != Module::MAIN;
        let mut spec = NodeSpec::new(node.op.clone(), None::<ValueId>);
        spec.name = node.name.clone();
        spec.outputs = node.outputs.iter().map(|&output| Some(original[output?].name.clone())).collect();
        spec.attributes = node.attributes.clone();
        for attribute in &mut spec.attributes.0 {
            match &mut attribute.value {
                AttributeValue::Graph(graph) => *graph = self.copy_graph(*graph),
                AttributeValue::Graphs(graphs) => graphs.iter_mut().for_each(|graph| *graph = self.copy_graph(*graph)),
                _ => {}
            }
        }
        for &input in &node.inputs {
            let is_snapped =
                |input| is_nested && self.model.is_discontinuous(id) && self.model.origin(input) > Origin::Shapes;
            spec.inputs.push(match input {
                Some(input) if is_snapped(input) => Some(self.through(SNAP, input, target)),
                _ => input.map(|input| self.copies[&input]),
            });
        }
        let copy = self.module.push_node(target, spec);
        for (output, copied) in node.outputs.iter().zip(self.module[copy].outputs.clone()) {
            let Some((output, copied)) = output.zip(copied) else { continue };
            self.copies.insert(output, copied);
            if is_nested {
                self.module.declare(copied, original[output].declared.as_deref().cloned());
                self.observe(output, target);
            }
        }
        copy
    }

    fn observe(&mut self, value: ValueId, graph: GraphId) {
        if self.is_observed && self.model.constant(value).is_none() {
            let observed = self.through(OBSERVE, value, graph);
            self.copies.insert(value, observed);
        }
    }

    /// The copy of a value, after a hook if it holds floats.
    fn through(&mut self, hook: &str, value: ValueId, graph: GraphId) -> ValueId {
        let copy = self.copies[&value];
        if !is_wide_float(self.model.module[value].fact.dtype()) {
            return copy;
        }
        let node = self.module.push_node(graph, NodeSpec::new(hook, [copy]).with("value", i64::from(value.0)));
        self.module[node].outputs[0].expect("the node was given one output")
    }

    fn copy_graph(&mut self, source: GraphId) -> GraphId {
        let original = &self.model.module;
        let target = self.module.push_graph();
        for &input in &original[source].inputs {
            let value = &original[input];
            self.copies
                .insert(input, self.module.push_input(target, value.name.clone(), value.declared.as_deref().cloned()));
        }
        for id in original.weights(source) {
            let weight = original[id].weight.clone().expect("the value is listed among the weights");
            match self.copies.get(&id) {
                Some(&input) => self.module.push_default(input, weight),
                None => {
                    _ = self.copies.insert(id, self.module.push_constant(target, original[id].name.clone(), weight))
                }
            }
        }
        for &input in &original[source].inputs {
            self.observe(input, target);
        }
        for node in original.nodes(source) {
            self.copy_node(node, target);
        }
        for output in &original[source].outputs {
            self.module.push_output(target, self.copies[output]);
        }
        target
    }
}
