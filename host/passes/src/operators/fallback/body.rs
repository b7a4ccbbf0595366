//! The body of one fallback: a model of a single node, after the plugin has rewritten it.

use tensorcell_ir::{
    Assumptions, DType, Dim, Function, Header, Module, Name, NoRules, NodeId, NodeSpec, Op, Opsets, Type, ValueId, text,
};
use tensorcell_sandbox::{Cancel, ErrorKind, Limits, escape, one_line};

use super::{Fallback, ORIGINAL};
use crate::check::Checking;
use crate::function_bodies::{CONSTANTS_OF_ANY_TYPE, store_as_floats};
use crate::operators::records::all_nodes;
use crate::rules::Rules;
use crate::{Error, Operators, PassSpec, Schedule};

/// The domains whose operators onnxruntime has.
const PORTABLE_DOMAINS: [&str; 3] = ["", "ai.onnx.ml", "com.microsoft"];

/// A module whose main graph is the body. Its values have no declared types.
pub(super) struct Body(Module);

/// A model of this node alone, or why there can be none. Its sizes are unknown, so that the fallback suits any.
pub(super) fn lone_node(module: &Module, id: NodeId) -> Result<Module, String> {
    let node = &module[id];
    if let Some(error) = &node.type_error {
        return Err(error.to_string());
    }
    if node.attributes.graphs().next().is_some() {
        return Err("it has a subgraph".into());
    }
    let without_sizes = |value: ValueId| {
        let ty = &module[value].fact.ty;
        (ty.dtype() != DType::Undefined).then(|| ty.map_dims(&|_, _| Dim::Unknown))
    };
    let mut opsets = module.header.opsets.clone();
    opsets.0.retain(|(domain, _)| *domain == node.op.domain || is_portable(domain));
    if opsets.version("").is_none() {
        opsets.0.push((Name::default(), text::DEFAULT_OPSET));
    }
    let mut lone = Module::new(Header { opsets, ..Header::default() });
    let mut inputs = Vec::new();
    for (index, &input) in node.inputs.iter().enumerate() {
        let unknown = || format!("the element type of its input {index} is unknown");
        let ty = input.map(|input| without_sizes(input).ok_or_else(unknown)).transpose()?;
        // The function has a parameter in the place of an omitted input too.
        let parameter = lone.push_input(Module::MAIN, format!("x{index}").into(), ty);
        inputs.push(input.and(Some(parameter)));
    }
    let mut spec = NodeSpec::new(node.op.clone(), inputs);
    spec.attributes = node.attributes.clone();
    spec.attributes.0.retain(|attribute| attribute.name != ORIGINAL);
    spec.outputs = (0..node.outputs.len()).map(|index| Some(format!("y{index}").into())).collect();
    let copy = lone.push_node(Module::MAIN, spec);
    for (result, output) in lone[copy].outputs.clone().into_iter().flatten().zip(&node.outputs) {
        lone.declare(result, output.and_then(without_sizes));
        lone.push_output(Module::MAIN, result);
    }
    Ok(lone)
}

fn is_portable(domain: &str) -> bool {
    PORTABLE_DOMAINS.contains(&Op::new(domain, "").domain.as_str())
}

impl Fallback {
    /// Has the plugin rewrite a [`lone_node`].
    pub(super) fn body(&mut self, mut lone: Module) -> Result<Body, Error> {
        let opset = lone.header.opsets.version("").unwrap_or(text::DEFAULT_OPSET);
        let inputs = lone[Module::MAIN].inputs.clone();
        let types = inputs.iter().map(|&input| lone[input].declared.as_deref().map_or("_".into(), Type::to_string));
        let task = format!("fallback of {}({}) at opset {opset}", self.op, Vec::from_iter(types).join(", "));
        let blame = |mut error: Error| {
            if let Error::Plugin { error, .. } = &mut error {
                error.task = Some(one_line(&task));
            }
            error
        };
        let label = self.step.plugin.label().to_owned();
        let refuse = |why: String| blame(ErrorKind::misuse(escape(&why)).of(&label).into());

        let written_for = self.opset.filter(|&own| own != opset);
        if let Some(own) = written_for {
            lone.header.opsets.0.retain(|(domain, _)| !Op::new(domain, "").domain.is_empty());
            lone.header.opsets.0.push((Name::default(), own));
        }
        let rules = Rules::new(&Operators::default(), &lone);
        lone.infer_assuming(Assumptions::AnyRuntime, &*rules);
        let Self { step, account, report, .. } = self;
        step.transact(&mut lone, &rules, &Checking::default(), account, report).map_err(blame)?;
        if lone[Module::MAIN].inputs != inputs || !lone.header.functions.is_empty() {
            return Err(refuse("it may add neither inputs nor functions".into()));
        }
        if let Some((op, _)) = lone.op_counts().into_iter().find(|(op, _)| !is_portable(&op.domain)) {
            return Err(refuse(format!("it must consist of ONNX's operators, but has {op}")));
        }
        if let Some(own) = written_for {
            let convert = [PassSpec::new("convert-opset").with("to", opset)];
            let schedule = Schedule::new(&[], &convert, &[], Limits::default(), None)?;
            match account.timed(|| schedule.run(&mut lone, &Cancel::current())) {
                Err(Error::Plugin { error, log }) if error.kind == ErrorKind::Cancelled => {
                    return Err(Error::Plugin { error, log });
                }
                Err(error) => return Err(refuse(format!("it is written for opset {own}: {error}"))),
                Ok(_) => {}
            }
        }
        if opset < CONSTANTS_OF_ANY_TYPE {
            store_as_floats(&mut lone, Module::MAIN, &NoRules).map_err(refuse)?;
        }
        for value in (0..lone.value_bound() as u32).map(ValueId) {
            // The graphs of `Loop` and the like need theirs.
            if lone.value(value).is_ok_and(|value| value.graph == Module::MAIN) {
                lone.declare(value, None);
            }
        }
        let used = Vec::from_iter(all_nodes(&lone).map(|node| lone[node].op.domain.clone()));
        // Constants are saved as nodes of ONNX's domain.
        let is_needed = |domain: &Name| Op::new(domain, "").domain.is_empty() || used.contains(domain);
        let imports = lone.header.opsets.0.iter().filter(|(domain, _)| is_needed(domain));
        lone.header = Header { opsets: Opsets(imports.cloned().collect()), ..Header::default() };
        Ok(Body(lone))
    }
}

impl Body {
    /// Equal for bodies that are alike.
    pub fn text(&self) -> String {
        text::print(&self.0)
    }

    /// Adds a function with a copy of this body.
    pub fn define(&self, module: &mut Module, op: Op, parameters: Vec<Name>) {
        let opsets = self.0.header.opsets.clone();
        for (domain, version) in &opsets.0 {
            if !module.imports(domain) {
                module.header.opsets.0.push((domain.clone(), *version));
            }
        }
        let body = module.import_graph(&self.0);
        let function =
            Function { op, body, parameters, defaults: Default::default(), opsets, extra: Default::default() };
        module.header.functions.push(function);
    }
}
