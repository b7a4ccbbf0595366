//! A single operator outside any model: type inference for a graph that is being built, or eager execution.

use std::sync::LazyLock;

use tensorcell_ir::{Attributes, DType, Fact, Facts, Module, Op, Shape, Site, TensorType};
pub use tensorcell_ops::{AttributeKind, AttributeSchema, DTypes, Output, Parameter, Revision, Schema, View};
use tensorcell_ops::{
    Body, DOMAIN, DOMAIN_VERSION, Inputs, Instance, NEWEST_OPSET, Registry, Serial, Slab, Threads, Traits,
};
use tensorcell_runtime::{self as runtime, Pool};

use crate::{Model, Result, Value, ValueError};

/// Graphs are built under no older version of ONNX's domain than this.
pub const OLDEST_OPSET: i64 = 21;

/// A thread for each physical core, shared by all operations. They start when one is large enough.
static POOL: LazyLock<Pool> = LazyLock::new(Pool::default);

/// The operators that we ship, each with whether it runs only within a graph.
pub fn operators() -> impl Iterator<Item = (&'static Op, bool)> {
    Registry::standard().operators().map(|operator| (&operator.op, operator.is_formula))
}

/// Whether an operator that we ship acts on the world outside the graph, as those on readers and channels do.
pub fn has_effects(op: &Op) -> bool {
    Registry::standard().traits(op, newest_version(op)).contains(Traits::HAS_EFFECTS)
}

/// The schemas of the operators that we ship, and of those of ONNX's that we cannot run.
pub fn schemas() -> impl Iterator<Item = &'static Schema> {
    Registry::standard().schemas()
}

fn newest_version(op: &Op) -> i64 {
    match op.domain.as_str() {
        "" => NEWEST_OPSET,
        DOMAIN => DOMAIN_VERSION,
        _ => 1,
    }
}

/// A standard operator as the newest version of its domain defines it, with its attributes.
#[derive(Debug, Clone, PartialEq)]
pub struct Operation {
    /// The operator.
    pub op: Op,
    /// Its attributes.
    pub attributes: Attributes,
    /// How many results it gives.
    pub outputs: usize,
}

impl Operation {
    /// The oldest version of its domain that defines it as the newest does, or as `opset` of ONNX's own does.
    pub fn oldest_version(&self, opset: Option<i64>) -> i64 {
        let wanted = opset.filter(|_| self.op.domain.is_empty()).unwrap_or(newest_version(&self.op));
        (OLDEST_OPSET..wanted).find(|&older| tensorcell_ops::is_unrevised(&self.op, older, wanted)).unwrap_or(wanted)
    }

    fn with_site<T>(&self, facts: &[Option<Fact>], work: impl FnOnce(&Site<'_>) -> T) -> T {
        let Self { op, attributes, outputs } = self;
        let inputs = &Vec::from_iter(facts.iter().map(Option::as_ref));
        work(&Site { op, version: newest_version(&self.op), attributes, inputs, outputs: *outputs, module: None })
    }

    /// What is known about each result.
    pub fn infer(&self, inputs: &[Option<Fact>]) -> Result<Facts, ValueError> {
        let mut facts = self.with_site(inputs, |site| match Registry::standard().resolve(site)? {
            Some(operator) => operator.infer(site),
            None => Err(ValueError::Unsupported("this operator".into())),
        })?;
        facts.resize(self.outputs, Fact::default());
        Ok(facts)
    }

    /// Builds the kernel without constant inputs, because packing a weight for a single use is not worth it.
    fn instance(&self, types: &[Option<Fact>]) -> Result<(Instance, Facts), ValueError> {
        let facts = self.infer(types)?;
        Ok((self.with_site(types, |site| Instance::new(Registry::standard(), site, &Slab::default()))?, facts))
    }

    /// Computes the results, which share no memory with anything else.
    pub fn run(&self, inputs: &[Option<Value>]) -> Result<Vec<Value>, ValueError> {
        let types = Vec::from_iter(inputs.iter().map(|input| Some(input.as_ref()?.ty().into())));
        let (instance, _) = self.instance(&types)?;
        let mut results = instance.apply(inputs, &*POOL, usize::MAX)?;
        results.truncate(self.outputs);
        match instance.kernel.body {
            Body::Dense(_) => Ok(results),
            _ => results.iter().map(Value::copied).collect(),
        }
    }

    /// The kernel for any inputs of these types and shapes, if it is pure and they fix the shapes of its results.
    pub fn prepare(self, inputs: &[Option<View<'_>>]) -> Option<Prepared> {
        let fact = |view: &View<'_>| TensorType::new(view.dtype, view.shape.iter().map(|&size| (size as i64).into()));
        let types = Vec::from_iter(inputs.iter().map(|input| Some(fact(input.as_ref()?).into())));
        let (instance, facts) = self.instance(&types).ok()?;
        if !instance.operator.is_pure() || !matches!(instance.kernel.body, Body::Dense(_)) {
            return None;
        }
        let mut bytes = inputs.iter().flatten().map(|view| view.bytes.len()).sum::<usize>();
        let output = |fact: &Fact| {
            let (shape, size) = tensorcell_ops::dense_size(fact).ok()??;
            bytes = bytes.checked_add(size)?;
            Some((fact.dtype(), shape))
        };
        let outputs = facts.iter().map(output).collect::<Option<_>>()?;
        let inputs = inputs.iter().map(|input| input.map(|view| (view.dtype, view.shape.into()))).collect();
        Some(Prepared { attributes: self.attributes, instance, inputs, outputs, bytes })
    }
}

/// An [`Operation`] that is ready for inputs of fixed types, and writes into memory that its caller provides.
pub struct Prepared {
    attributes: Attributes,
    instance: Instance,
    inputs: Vec<Option<(DType, Shape)>>,
    outputs: Vec<(DType, Shape)>,
    bytes: usize,
}

impl Prepared {
    /// Whether it was prepared for such a call of its operator.
    #[inline]
    pub fn matches(&self, attributes: &Attributes, inputs: &[Option<View<'_>>], outputs: usize) -> bool {
        let same = |(own, given): (&Option<(DType, Shape)>, &Option<View<'_>>)| match (own, given) {
            (Some((dtype, shape)), Some(view)) => *dtype == view.dtype && shape.iter().eq(view.shape),
            (own, given) => own.is_none() && given.is_none(),
        };
        (self.inputs.len(), self.outputs.len()) == (inputs.len(), outputs)
            && self.inputs.iter().zip(inputs).all(same)
            && self.attributes.identical(attributes)
    }

    /// The element type and shape of each result.
    pub fn outputs(&self) -> &[(DType, Shape)] {
        &self.outputs
    }

    /// Whether its inputs and results are so small that it runs on the calling thread alone.
    pub fn is_small(&self) -> bool {
        self.bytes < 128 << 10
    }

    /// Fills [`outputs`](Self::outputs) from inputs that it [`matches`](Self::matches).
    pub fn run(&self, inputs: &[Option<View<'_>>], outputs: &mut [Output<'_>]) -> Result<(), ValueError> {
        let threads: &dyn Threads = if self.is_small() { &Serial } else { &*POOL };
        match &self.instance.kernel.body {
            Body::Dense(run) if outputs.iter().any(|out| !out.bytes.is_empty()) => {
                run(Inputs(inputs), outputs, threads)
            }
            _ => Ok(()),
        }
    }
}

/// Verifies a module that was built from operations, infers its types, and refuses it if a node is ill-typed.
pub fn finish(module: Module) -> Result<Model> {
    let mut model = Model::from_module(module)?;
    let module = &mut model.module;
    module.infer(Registry::standard());
    let mut nodes = module.graphs_within(Module::MAIN).into_iter().flat_map(|graph| module.nodes(graph));
    if let Some((node, fault)) = nodes.find_map(|node| Some((node, module[node].type_error.as_ref()?))) {
        return Err(tensorcell_ir::Error::Type { node: module.describe_node(node), message: fault.to_string() }.into());
    }
    drop(nodes);
    Ok(model)
}

/// Runs a [finished](finish) model once, as it is.
pub fn evaluate(model: &Model, inputs: Vec<Value>) -> Result<Vec<Value>> {
    let session = runtime::Session::new(&model.module, Registry::standard(), runtime::Options::default())?;
    let names = session.inputs().iter().map(|port| port.name.as_str());
    Ok(session.run_with(names.zip(inputs), runtime::RunOptions { exclusive_outputs: true, observer: None })?)
}
