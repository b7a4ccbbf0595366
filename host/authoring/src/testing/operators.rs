//! An operator gives the expected values, and results of the types that its rule declares.

use tensorcell::{Model, OperatorInfo, Passes, Plugin, PluginErrorKind, Session, SessionOptions};
use tensorcell_ir::{Attributes, DType, Dim, Header, Module, NodeSpec, Op, Opsets, Tensor, TensorType, Weight, text};

use super::case::statements;
use super::{Case, Outcome, Status, Verdict, failure, infer};

const DTYPES: [DType; 7] = [DType::F32, DType::F64, DType::F16, DType::I64, DType::I32, DType::U8, DType::Bool];
/// The last is large enough that a kernel which works in pieces needs several.
const SHAPES: [&[usize]; 7] = [&[], &[5], &[0, 3], &[3, 3], &[2, 3, 4], &[1, 2, 3, 5], &[67, 129]];

/// The plugin's operators, and none of its passes.
pub(super) fn operators_only(plugin: &Plugin) -> Passes {
    let manifest = plugin.manifest();
    let mut passes = Passes::default().plugin(plugin.clone());
    let names = manifest.passes.iter().map(|it| &it.name).chain(manifest.partitioners.iter().map(|it| &it.name));
    passes.skipped = names.map(|name| format!("{}/{name}", manifest.name)).collect();
    passes
}

fn session(model: Model, plugin: &Plugin) -> tensorcell::Result<Session> {
    let mut options = SessionOptions::default();
    options.passes = operators_only(plugin);
    Session::with_options(model, &options)
}

pub fn run(case: &Case, plugin: &Plugin, bless: bool, graphs: &mut Vec<Module>) -> Verdict {
    let model = Model::from_text(&case.given)?;
    if let Some(input) = model.inputs().iter().find(|input| !input.optional) {
        return Err(failure(format!(
            "input {:?} has no default to run the graph on; a pass's case needs a line `# passes: NAME`",
            input.name
        )));
    }
    graphs.push(model.module().clone());
    let session = session(model, plugin)?;
    let results = session.run(&[] as &[(&str, Tensor)])?;
    let found = Vec::from_iter(session.outputs().iter().map(|port| port.name.as_str()).zip(&results));
    let line = |(name, tensor): &(&str, &Tensor)| {
        format!("{name} = {}{{{}}}\n", tensor.ty(), Vec::from_iter(text::print_elements(tensor)).join(", "))
    };
    let agrees = |expected: &str| {
        let mut agreeing = 0;
        for (number, line) in statements(expected) {
            let (name, tensor) = line.rsplit_once('=').ok_or(format!("line {number} is not NAME = TENSOR"))?;
            let tensor = text::parse_tensor(tensor).map_err(|error| format!("in line {number}: {error}"))?;
            if !found.iter().any(|&(own, result)| own == name.trim() && is_close(&tensor, result)) {
                return Ok(false);
            }
            agreeing += 1;
        }
        Ok(agreeing == found.len())
    };
    Ok(case.compare_or_bless(&String::from_iter(found.iter().map(line)), bless, agrees))
}

fn is_close(expected: &Tensor, found: &Tensor) -> bool {
    let tolerance = match expected.dtype() {
        _ if expected.ty() != found.ty() => return false,
        DType::F64 => 1e-12,
        DType::F32 => 1e-5,
        DType::F16 => 2e-3,
        DType::BF16 => 2e-2,
        _ => return expected == found,
    };
    let [expected, found] = [expected, found].map(|tensor| tensor.to_f64s().unwrap_or_default());
    // An element near zero may come from cancellation of larger terms, and then has their rounding error.
    let floor = expected.iter().filter(|value| value.is_finite()).fold(0., |most, value| value.abs().max(most)).min(1.);
    let is_near = |a: f64, b: f64| a.is_finite() && (a - b).abs() <= tolerance * a.abs().max(floor / 10.);
    expected.iter().zip(found).all(|(&a, b)| a == b || (a.is_nan() && b.is_nan()) || is_near(a, b))
}

/// One node to try.
#[derive(Clone)]
pub(super) struct TestNode {
    attributes: Attributes,
    inputs: Vec<Option<Tensor>>,
    outputs: usize,
    /// Whether it is a case's node as the author wrote it.
    pub is_from_case: bool,
}

pub(super) enum Acceptance {
    Accepted,
    /// The rule refuses the types.
    IllTyped,
    /// The kernel returned this error, as it may for synthetic data.
    Declined(String),
}

/// Small numbers that are not negative, and so may be sizes and indices.
fn synthetic_tensor(dtype: DType, shape: &[usize]) -> Option<Tensor> {
    let cycle: &[&str] = if dtype == DType::Bool { &["true", "false"] } else { &["1", "0", "2"] };
    let elements = Vec::from_iter(cycle.iter().copied().cycle().take(shape.iter().product())).join(",");
    text::parse_tensor(&format!("{}{shape:?}{{{elements}}}", dtype.name())).ok()
}

/// The operator's nodes in the cases, as they are and with other batch sizes; then inputs of common types and shapes.
pub(super) fn test_nodes(op: &Op, info: &OperatorInfo, graphs: &[Module], plugin: &Plugin) -> Vec<TestNode> {
    let mut test_nodes = Vec::new();
    for mut module in graphs.iter().cloned() {
        _ = infer(&mut module, plugin);
        for node in module.nodes(Module::MAIN).map(|node| &module[node]).filter(|node| node.op == *op) {
            let inputs = node.inputs.iter().map(|&input| match &module[input?].weight {
                Some(Weight::Dense(tensor)) => Some(tensor.clone()),
                _ => synthetic_tensor(module[input?].fact.dtype(), &module[input?].fact.shape()?),
            });
            let test_node = TestNode {
                attributes: node.attributes.clone(),
                inputs: inputs.collect(),
                outputs: node.outputs.len(),
                is_from_case: true,
            };
            let batch = test_node.inputs.iter().flatten().next().and_then(|tensor| tensor.shape().first().copied());
            for size in [0, 1, 67] {
                let resize = |tensor: &Tensor| match tensor.shape() {
                    [first, rest @ ..] if Some(*first) == batch => {
                        synthetic_tensor(tensor.dtype(), &[&[size], rest].concat())
                    }
                    _ => Some(tensor.clone()),
                };
                let inputs = test_node.inputs.iter().map(|input| resize(input.as_ref()?)).collect();
                test_nodes.push(TestNode { inputs, is_from_case: false, ..test_node.clone() });
            }
            test_nodes.push(test_node);
        }
    }
    let attributes = test_nodes.first().map(|test_node| test_node.attributes.clone()).unwrap_or_default();
    for (dtype, shape) in DTYPES.into_iter().flat_map(|dtype| SHAPES.map(|shape| (dtype, shape))) {
        let inputs = vec![synthetic_tensor(dtype, shape); info.inputs.min(64) as usize];
        test_nodes.push(TestNode {
            attributes: attributes.clone(),
            inputs,
            outputs: info.outputs.min(64) as usize,
            is_from_case: false,
        });
    }
    test_nodes
}

impl TestNode {
    pub fn module(&self, op: &Op, info: &OperatorInfo, dim: impl Fn(usize) -> Dim) -> Module {
        let opsets = Opsets(vec![("".into(), 21), (op.domain.clone(), info.opset.into())]);
        let mut module = Module::new(Header { opsets, ..Header::default() });
        let inputs = Vec::from_iter(self.inputs.iter().enumerate().map(|(index, tensor)| {
            let ty = TensorType::new(tensor.as_ref()?.dtype(), tensor.as_ref()?.shape().iter().map(|&size| dim(size)));
            Some(module.push_input(Module::MAIN, format!("x{index}").into(), Some(ty.into())))
        }));
        let mut spec = NodeSpec::new(op.clone(), inputs);
        spec.attributes = self.attributes.clone();
        spec.outputs = (0..self.outputs).map(|index| Some(format!("y{index}").into())).collect();
        let node = module.push_node(Module::MAIN, spec);
        module[node].outputs.clone().into_iter().flatten().for_each(|output| module.push_output(Module::MAIN, output));
        module
    }

    pub fn feeds(&self) -> Vec<(String, Tensor)> {
        self.inputs.iter().enumerate().filter_map(|(index, it)| Some((format!("x{index}"), it.clone()?))).collect()
    }

    /// Whether the operator takes these inputs. The host checks the kernel's results against the rule's types.
    pub fn run(&self, op: &Op, info: &OperatorInfo, plugin: &Plugin) -> Verdict<Acceptance> {
        let model = Model::from_module(self.module(op, info, Dim::from))?;
        let results = match session(model, plugin).and_then(|session| session.run(&self.feeds())) {
            Ok(results) => results,
            Err(error) if error.plugin_error().is_none() => return Ok(Acceptance::IllTyped),
            Err(ref error) if let Some(PluginErrorKind::Failed(why)) = error.plugin_error().map(|it| &it.kind) => {
                return Ok(Acceptance::Declined(why.clone()));
            }
            Err(error) => return Err(error.into()),
        };
        // Passes and plans rely on what the rule says about dynamic dimensions, too.
        let mut dynamic = self.module(op, info, |size| Dim::named(format!("N{size}")));
        if infer(&mut dynamic, plugin).is_err() {
            return Ok(Acceptance::Accepted);
        }
        for (&output, result) in dynamic[Module::MAIN].outputs.iter().zip(&results) {
            let declared = &dynamic[output].fact.ty;
            let sized = declared.map_dims(&|_, dim| {
                dim.name().and_then(|name| name.strip_prefix('N')?.parse().ok()).map_or(dim.clone(), Dim::Known)
            });
            if !sized.agrees(&result.ty().into()) {
                let name = &dynamic[output].name;
                let found = result.ty();
                return Err(failure(format!(
                    "for dynamic dimensions, its rule says that {name} is {declared}, but it is {found}"
                )));
            }
        }
        Ok(Acceptance::Accepted)
    }
}

pub fn check(plugin: &Plugin, graphs: &[Module]) -> Vec<Outcome> {
    let check_one = |info: &OperatorInfo| {
        let op = Op::new(&info.domain, &info.name);
        let mut accepted = 0;
        let mut declined = Vec::new();
        for test_node in test_nodes(&op, info, graphs, plugin) {
            match test_node.run(&op, info, plugin) {
                Ok(Acceptance::Accepted) => accepted += 1,
                Ok(Acceptance::IllTyped) => {}
                Ok(Acceptance::Declined(why)) => declined.push(why),
                Err(mut failure) => {
                    failure.details =
                        text::print(&test_node.module(&op, info, Dim::from)).lines().map(Into::into).collect();
                    return Err(failure);
                }
            }
        }
        let mut summary = format!("it ran on {accepted} generated inputs");
        if let Some(first) = declined.first() {
            summary += &format!(", and its kernel declined {}, as in: {first}", declined.len());
        }
        Ok(Outcome::new(if accepted > 0 { Status::Passed } else { Status::Skipped }, summary))
    };
    let named =
        |info: &OperatorInfo| Outcome::named(format!("{} has its declared type", info.full_name()), check_one(info));
    plugin.manifest().operators.iter().map(named).collect()
}
