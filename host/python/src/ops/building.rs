//! What `tensorcell._operator` and `tensorcell._building` make nodes and models with.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use tensorcell::{Value, ValueError, escape, operation};
use tensorcell_ir::{self as ir, GraphId, Header, Module, Name, NodeSpec, Op, ValueId};

use crate::calls::{GilPolicy, catch_panic, run_without_gil};
use crate::errors::{UnsupportedError, raise, refusal};
use crate::model::Model;
use crate::types::Type;
use crate::values::{Returned, to_value};

/// An error that names the operator and the types of its inputs.
pub fn failure(op: &Op, types: impl Iterator<Item = Option<String>>, error: &ValueError) -> PyErr {
    let types = Vec::from_iter(types.map(|ty| ty.unwrap_or_else(|| "None".into())));
    let message = format!("{op}({}): {error}", types.join(", "));
    if let ValueError::Unsupported(_) = error { UnsupportedError::new_err(escape(&message)) } else { refusal(message) }
}

/// A value with its name and the type to read it as.
#[derive(FromPyObject)]
struct Operand<'py>(String, Bound<'py, PyAny>, Bound<'py, Type>);

impl Operand<'_> {
    fn value(&self) -> PyResult<Value> {
        to_value(&self.0, &self.1, &self.2.get().0)
    }
}

/// What is known about a variable.
#[pyclass(frozen, module = "tensorcell._native")]
pub struct Fact(ir::Fact);

#[pymethods]
impl Fact {
    #[new]
    fn new(ty: &Type) -> Self {
        Self(ty.0.as_operand().into())
    }

    /// The type of a value. With `keep`, also a copy of its elements.
    #[staticmethod]
    fn of(operand: Operand<'_>, keep: bool) -> PyResult<Self> {
        let value = operand.value()?;
        Ok(Self(if keep { value.copied().map_err(raise)?.fact() } else { value.ty().into() }))
    }

    /// Whether it is a constant equal to this tensor.
    fn holds(&self, operand: Operand<'_>) -> PyResult<bool> {
        Ok(self.0 == operand.value()?.fact())
    }

    fn text(&self) -> String {
        ir::text::print_type(&self.0.ty.declarable())
    }

    fn dtype(&self) -> &'static str {
        let ty = &self.0.ty;
        if let ir::Type::Sequence(item) = ty { item.dtype().name() } else { ty.dtype().name() }
    }
}

/// An operator with its attributes.
#[pyclass(frozen, module = "tensorcell._native")]
pub struct Operation(pub operation::Operation);

#[pymethods]
impl Operation {
    fn infer(&self, inputs: Vec<Option<PyRef<'_, Fact>>>) -> PyResult<Vec<Fact>> {
        let inputs = Vec::from_iter(inputs.iter().map(|input| Some(input.as_ref()?.0.clone())));
        catch_panic(|| match self.0.infer(&inputs) {
            Ok(facts) => Ok(facts.into_iter().map(Fact).collect()),
            // Another runtime may have the kernel.
            Err(ValueError::Unsupported(_)) => Ok((0..self.0.outputs).map(|_| Fact(ir::Fact::default())).collect()),
            Err(error) => Err(failure(&self.0.op, inputs.iter().map(|it| Some(it.as_ref()?.ty.to_string())), &error)),
        })
    }

    fn run(&self, py: Python<'_>, inputs: Vec<Option<Operand<'_>>>) -> PyResult<Vec<Returned<'static>>> {
        let inputs = inputs.iter().map(|input| input.as_ref().map(Operand::value).transpose());
        let inputs: Vec<_> = inputs.collect::<PyResult<_>>()?;
        let types = || inputs.iter().map(|input| input.as_ref().map(Value::to_string));
        let run = || self.0.run(&inputs).map_err(|error| failure(&self.0.op, types(), &error));
        Ok(run_without_gil(py, run)??.into_iter().map(Returned::undeclared).collect())
    }
}

/// A module that is filled in order. Graphs and values are numbered from 0 as they are added.
#[pyclass(module = "tensorcell._native")]
pub struct Builder {
    module: Module,
    graphs: Vec<GraphId>,
    values: Vec<ValueId>,
    opsets: BTreeMap<Name, i64>,
}

impl Builder {
    fn number(&mut self, value: ValueId) -> usize {
        self.values.push(value);
        self.values.len() - 1
    }

    fn take(&mut self) -> Module {
        self.module.header.opsets.0 = std::mem::take(&mut self.opsets).into_iter().collect();
        std::mem::replace(&mut self.module, Module::new(Header::default()))
    }
}

#[pymethods]
impl Builder {
    #[new]
    fn new() -> Self {
        let opsets = [(Name::default(), operation::OLDEST_OPSET)].into();
        Self { module: Module::new(Header::default()), graphs: vec![Module::MAIN], values: Vec::new(), opsets }
    }

    fn graph(&mut self) -> usize {
        self.graphs.push(self.module.push_graph());
        self.graphs.len() - 1
    }

    fn input(&mut self, graph: usize, name: &str, ty: &Type) -> usize {
        let input = self.module.push_input(self.graphs[graph], name.into(), Some(ty.0.clone()));
        self.number(input)
    }

    fn constant(&mut self, fact: &Fact) -> PyResult<usize> {
        let wrong = || refusal(format!("a graph cannot store a {}; make it an input with tensorcell.var", fact.0.ty));
        let tensor = fact.0.constant().ok_or_else(wrong)?.clone();
        let constant = self.module.push_constant(Module::MAIN, Name::default(), tensor.into());
        Ok(self.number(constant))
    }

    /// Returns the number of its first result. `opset` is one that defines the operator as the node needs.
    fn node(
        &mut self,
        graph: usize,
        operation: &Operation,
        opset: Option<i64>,
        inputs: Vec<Option<usize>>,
        subgraphs: Vec<(String, usize)>,
    ) -> usize {
        let operation::Operation { op, attributes, outputs } = operation.0.clone();
        let version = self.opsets.entry(op.domain.clone()).or_default();
        *version = operation.0.oldest_version(opset).max(*version);
        let mut spec = NodeSpec::new(op, inputs.into_iter().map(|input| Some(self.values[input?])));
        spec.attributes = attributes;
        spec.outputs = vec![Some(Name::default()); outputs].into();
        subgraphs.into_iter().for_each(|(name, subgraph)| spec.attributes.set(name, self.graphs[subgraph]));
        let node = self.module.push_node(self.graphs[graph], spec);
        self.values.extend(self.module[node].outputs.iter().flatten());
        self.values.len() - outputs
    }

    /// An output is a node's result in its own graph, and has one name, so any other value is copied.
    fn output(&mut self, graph: usize, value: usize, name: &str) {
        let module = &mut self.module;
        let graph = self.graphs[graph];
        let mut value = self.values[value];
        if module[value].producer().is_none() || module[value].graph != graph || module[value].is_output() {
            let copy = module.push_node(graph, NodeSpec::new("Identity", [value]));
            value = module[copy].outputs[0].expect("a new node has its output");
        }
        module.label_value(value, name.into(), Default::default());
        module.push_output(graph, value);
    }

    fn finish(&mut self, py: Python<'_>) -> PyResult<Model> {
        let module = self.take();
        py.detach(|| catch_panic(|| Ok(Model(operation::finish(module).map_err(raise)?.into()))))
    }

    /// What is known about each output of a finished model.
    #[staticmethod]
    fn facts(model: &Model) -> Vec<Fact> {
        let module = model.0.module();
        module[Module::MAIN].outputs.iter().map(|&output| Fact(module[output].fact.ty.declarable().into())).collect()
    }

    /// Runs a finished model once, on its inputs in order.
    #[staticmethod]
    fn evaluate(py: Python<'_>, model: &Model, inputs: Vec<Operand<'_>>) -> PyResult<Vec<Returned<'static>>> {
        let inputs = inputs.iter().map(Operand::value).collect::<PyResult<_>>()?;
        let results = GilPolicy::default()
            .run(py, GilPolicy::ALWAYS_RELEASE, || operation::evaluate(&model.0, inputs).map_err(raise))?;
        Ok(results.into_iter().map(Returned::undeclared).collect())
    }
}
