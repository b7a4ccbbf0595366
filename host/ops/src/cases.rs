//! Runs tables of cases for operators.
//!
//! A case is `OPSET Op<attributes>: input; input -> output; output`, in the text form, and may go on in lines
//! that are indented further. `_` is an omitted input, and `-> error: words` expects a refusal with those words.
//! The expected values in the tables come from onnxruntime or, where it has no kernel, ONNX's reference.

use tensorcell_ir::text::{parse, parse_tensor};
use tensorcell_ir::{Attributes, DType, Fact, Op, Site, Tensor};

use crate::{Instance, Registry, Result, Revision, Serial, Slab, Threads, Value};

/// Pretends to be several threads, so that kernels split their work, and runs the tasks in reverse order.
pub(crate) struct Pieces;

// SAFETY: each task is called once, on this thread.
unsafe impl Threads for Pieces {
    fn count(&self) -> usize {
        3
    }

    fn run(&self, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        (0..tasks).rev().for_each(task);
    }
}

/// An operator with its attributes, at an opset.
#[derive(Clone)]
pub(crate) struct Node {
    pub op: Op,
    pub attributes: Attributes,
    pub version: i64,
    pub outputs: usize,
}

impl Node {
    /// From text such as `13 Softmax<axis=0>`.
    pub fn parse(text: &str, outputs: usize) -> Self {
        let (version, op) = text.split_once(' ').unwrap();
        let module = parse(&format!("graph () -> (y) {{ y = {op}() }}")).unwrap();
        let node = &module[module.nodes(tensorcell_ir::Module::MAIN).next().unwrap()];
        Self { op: node.op.clone(), attributes: node.attributes.clone(), version: version.parse().unwrap(), outputs }
    }

    pub fn revision(&self) -> &'static Revision {
        Registry::standard().schema(&self.op).unwrap().at(self.version).unwrap()
    }

    /// The same node, with the schema's default for each attribute that it leaves out.
    fn with_defaults(&self) -> Self {
        let mut node = self.clone();
        for attribute in self.revision().attributes.iter().filter(|it| self.attributes.get(it.name).is_none()) {
            attribute.default.iter().for_each(|default| node.attributes.set(attribute.name, default.clone()));
        }
        node
    }

    fn at<R>(&self, facts: &[Option<Fact>], action: impl FnOnce(&Site<'_>) -> R) -> R {
        let inputs = &Vec::from_iter(facts.iter().map(Option::as_ref));
        let Self { op, attributes, .. } = self;
        action(&Site { op, version: self.version, attributes, inputs, outputs: self.outputs, module: None })
    }

    pub fn infer(&self, facts: &[Option<Fact>]) -> Result<Vec<Fact>> {
        self.at(facts, |site| Ok(Registry::standard().resolve(site)?.unwrap().infer(site)?.into_vec()))
    }

    pub fn run(&self, inputs: &[Option<Tensor>], threads: &dyn Threads) -> Result<Vec<Tensor>> {
        let facts: Vec<_> = inputs.iter().map(|input| input.clone().map(Fact::from)).collect();
        let values: Vec<_> = inputs.iter().map(|input| input.clone().map(Value::from)).collect();
        let instance = self.at(&facts, |site| Instance::new(Registry::standard(), site, &Slab::default()))?;
        instance.apply(&values, threads, 64 << 20)?.iter().map(|value| value.tensor().cloned()).collect()
    }
}

/// Floats may differ by a few roundings; everything else must be equal.
pub(crate) fn close(found: &Tensor, expected: &Tensor) -> bool {
    let tolerance = match found.dtype() {
        DType::F16 => 1e-3,
        DType::F32 => 1e-5,
        DType::F64 => 1e-12,
        _ => return found == expected,
    };
    let near = |(a, b): (f64, f64)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() / b.abs().max(0.1) <= tolerance;
    found.ty() == expected.ty() && found.to_f64s().unwrap().into_iter().zip(expected.to_f64s().unwrap()).all(near)
}

/// Runs every case of a table, and checks whatever elements the rule claims to know against it too.
pub(crate) fn check(table: &str) {
    for case in table.replace("\n          ", "").lines().map(str::trim).filter(|line| !line.is_empty()) {
        let (call, expected) = case.split_once(" -> ").unwrap();
        let (node, inputs) = call.split_once(':').unwrap();
        let tensors = |list: &str| -> Vec<_> {
            let items = list.split(';').map(str::trim).filter(|item| !item.is_empty());
            items.map(|item| (item != "_").then(|| parse_tensor(item).unwrap())).collect()
        };
        let node = Node::parse(node, expected.split(';').count());
        let inputs = tensors(inputs);
        let results = node.run(&inputs, &Serial);
        if let Some(words) = expected.strip_prefix("error: ") {
            let error = results.expect_err(case).to_string();
            assert!(error.contains(words.trim_end_matches(';')), "{case}\nsaid: {error}");
            continue;
        }
        let results = results.unwrap_or_else(|error| panic!("{case}\nsaid: {error}"));
        let with_defaults = node.with_defaults().run(&inputs, &Serial);
        assert_eq!(with_defaults.as_ref(), Ok(&results), "{case}\nThe kernel has other defaults than the schema.");
        crate::properties::no_panics::run_mutations(&node, &inputs);
        let facts = node.infer(&Vec::from_iter(inputs.into_iter().map(|input| input.map(Fact::from)))).unwrap();
        for (index, expected) in tensors(expected).iter().flatten().enumerate() {
            for found in facts[index].to_tensor().iter().chain([&results[index]]) {
                assert!(close(found, expected), "{case}\ngave: {found:?}");
            }
        }
    }
}
