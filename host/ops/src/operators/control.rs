//! Type rules of `If`, `Loop`, `Scan` and `SequenceMap`. Their subgraphs are inferred first, and run by the runtime.

use tensorcell_ir::{
    Argument, AttributeValue, DType, Dim, Fact, Facts, Graph, GraphId, Module, TensorType, Type, ValueId,
};

use crate::framework::call::axis_index;
use crate::framework::error::{ensure, invalid};
use crate::{Body, Call, Operator, Result, cost};

pub(crate) fn operators() -> Vec<Operator> {
    // The registry cannot know the traits of a subgraph, and its nodes have their own costs.
    let nested = |schema, rule: fn(&Call<'_>) -> Result<Facts>| {
        Operator::define(schema, rule, |_| Ok(Body::Nested.into())).impure().any_kinds().with_cost(cost::linear)
    };
    vec![
        nested(schemas::IF, if_rule),
        nested(schemas::LOOP, loop_rule).passing(loop_arguments),
        nested(schemas::SCAN, scan).passing(scan_arguments),
        nested(schemas::SEQUENCE_MAP, sequence_map_rule).passing(sequence_map_arguments),
    ]
}

mod schemas {
    pub const IF: &str = "If 1 11 13 16 19 21 23 24 25; (cond: bool) -> (outputs...);
        <else_branch: graph, then_branch: graph>";
    pub const LOOP: &str = "Loop 1 11 13 16 19 21 23 24 25;
        ..11 (M?: i64, cond?: bool, v_initial...) -> (v_final_and_scan_outputs...);
        11.. (M?: i64, cond?: bool, v_initial?...) -> (v_final_and_scan_outputs...);
        <body: graph>";
    pub const SCAN: &str = "Scan 8 9 11 16 19 21 23 24 25;
        ..9 (sequence_lens?: i64, initial_state_and_scan_inputs...) -> (final_state_and_scan_outputs...);
        9.. (initial_state_and_scan_inputs...) -> (final_state_and_scan_outputs...);
        <body: graph, num_scan_inputs: int>; ..9 <directions?: ints>;
        9.. <scan_input_axes?: ints, scan_input_directions?: ints, scan_output_axes?: ints,
            scan_output_directions?: ints>";
    pub const SEQUENCE_MAP: &str = "SequenceMap 17; (input_sequence, additional_inputs?...) -> (out_sequence...);
        <body: graph>";
}

/// The subgraph in an attribute, if it has this many inputs and outputs.
fn subgraph<'a>(call: &Call<'a>, name: &str, inputs: usize, outputs: usize) -> Result<(&'a Module, GraphId)> {
    let (Some(module), Some(&AttributeValue::Graph(id))) = (call.module, call.attributes.get(name)) else {
        return Err(invalid!("its attribute {name} must be a graph"));
    };
    let takes = module[id].inputs.len();
    let gives = module[id].outputs.len();
    ensure!(takes == inputs, "its {name} has {takes} inputs, but is given {inputs}");
    ensure!(gives == outputs, "its {name} has {gives} outputs, but must have {outputs}");
    Ok((module, id))
}

/// The type of a value that has either of two types. `size` merges the two sizes of an axis.
pub(crate) fn either(a: &Type, b: &Type, size: impl Fn(usize, &Dim, &Dim) -> Dim) -> Type {
    match (a, b) {
        (Type::Tensor(a), Type::Tensor(b)) => {
            let dims = a.dims.as_ref().zip(b.dims.as_ref()).filter(|(a, b)| a.len() == b.len());
            let dims = dims.map(|(a, b)| (0..a.len()).map(|axis| size(axis, &a[axis], &b[axis])).collect());
            TensorType { dtype: if a.dtype == DType::Undefined { b.dtype } else { a.dtype }, dims }.into()
        }
        (Type::Tensor(known), Type::Unknown) | (Type::Unknown, Type::Tensor(known)) => {
            TensorType::unranked(known.dtype).into()
        }
        // The shapes of the items are dropped, since an iteration may add a tensor of another shape.
        (Type::Sequence(a), Type::Sequence(b)) => Type::Sequence(either(a, b, size).without_shapes().into()),
        (Type::Optional(a), Type::Optional(b)) => Type::Optional(either(a, b, size).without_shapes().into()),
        _ if a.is_non_onnx() && a.elements_agree(b) => joined(a, b),
        _ => Type::Unknown,
    }
}

/// What two types that agree have in common.
fn joined(a: &Type, b: &Type) -> Type {
    let tensor = |a: &TensorType, b: &TensorType| {
        let merged = either(&a.clone().into(), &b.clone().into(), |_, a, b| if_same(a, b));
        merged.tensor().expect("both are tensors").clone()
    };
    let fields = |a: &[Type], b: &[Type]| a.iter().zip(b).map(|(a, b)| joined(a, b)).collect();
    match (a, b) {
        (Type::Plain(_), Type::Plain(_)) => a.clone(),
        (Type::Ragged(a, levels), Type::Ragged(b, _)) => Type::Ragged(tensor(a, b), *levels),
        (Type::SelectedRows(a), Type::SelectedRows(b)) => Type::SelectedRows(tensor(a, b)),
        (Type::Tuple(a), Type::Tuple(b)) => Type::Tuple(fields(a, b)),
        (Type::Reader(a), Type::Reader(b)) => Type::Reader(fields(a, b)),
        (Type::Channel(a), Type::Channel(b)) => Type::Channel(joined(a, b).into()),
        _ if a.is_non_onnx() => Type::Unknown,
        _ => either(&a.as_operand(), &b.as_operand(), |_, a, b| if_same(a, b)),
    }
}

/// Rejects two types for one value that differ in more than shapes. ONNX's own types are checked at run time instead,
/// since exporters write branches that are never taken.
fn check_alike(a: &Type, b: &Type, what: std::fmt::Arguments<'_>) -> Result<()> {
    fn held(ty: &Type) -> &Type {
        if let Type::Optional(held) = ty { held } else { ty }
    }
    let is_ours = a.is_non_onnx() || b.is_non_onnx();
    ensure!(!is_ours || held(a).elements_agree(held(b)), "{what} is both {} and {}", a.declarable(), b.declarable());
    Ok(())
}

pub(crate) fn if_same(a: &Dim, b: &Dim) -> Dim {
    if a.same(b) { a.clone() } else { Dim::Unknown }
}

/// The one element of a condition or a count.
fn single(fact: &Fact) -> Option<Dim> {
    fact.elements().filter(|elements| elements.len() == 1)?.pop()
}

fn if_rule(call: &Call<'_>) -> Result<Facts> {
    let (module, yes) = subgraph(call, "then_branch", 0, call.outputs)?;
    let (_, no) = subgraph(call, "else_branch", 0, call.outputs)?;
    let (yes, no) = match single(call.input(0)).and_then(|condition| condition.known()) {
        Some(0) => (no, no),
        Some(_) => (yes, yes),
        None => (yes, no),
    };
    for (index, (&a, &b)) in module[yes].outputs.iter().zip(&module[no].outputs).enumerate() {
        check_alike(&module[a].fact.ty, &module[b].fact.ty, format_args!("its output {index}"))?;
    }
    let result = |(&a, &b): (&ValueId, &ValueId)| {
        let a = &module[a].fact;
        let b = &module[b].fact;
        let ty = either(&a.ty, &b.ty, |_, a, b| if_same(a, b));
        let elements = a.elements().zip(b.elements()).filter(|_| ty.tensor().is_some_and(|ty| ty.shape().is_some()));
        Fact::from(ty).with_elements(elements.map(|(a, b)| a.iter().zip(&b).map(|(a, b)| if_same(a, b)).collect()))
    };
    Ok(module[yes].outputs.iter().zip(&module[no].outputs).map(result).collect())
}

/// The loop-invariant sizes within a body, each with the size outside that it equals.
#[derive(Default)]
struct InvariantSizes(foldhash::HashMap<Dim, Dim>);

impl InvariantSizes {
    /// The type of a loop-carried value after any number of iterations, given its types before and after one.
    fn carry(&mut self, initial: &Fact, before: &Fact, after: &Fact) -> Fact {
        let before = before.dims().filter(|before| Some(before.len()) == after.dims().map(<[_]>::len));
        let kept = |axis: usize, after: &Dim| before.is_some_and(|before| before[axis].same(after));
        let size = |axis, initial: &Dim, after: &Dim| {
            if kept(axis, after) { initial.clone() } else { if_same(initial, after) }
        };
        let fact = Fact::from(either(&initial.ty, &after.ty, size));
        self.learn(before, fact.dims());
        fact
    }

    fn learn(&mut self, inner: Option<&[Dim]>, outer: Option<&[Dim]>) {
        if let Some((inner, outer)) = inner.zip(outer).filter(|(inner, outer)| inner.len() == outer.len()) {
            self.0.extend(inner.iter().cloned().zip(outer.iter().cloned()).filter(|(inner, _)| *inner != Dim::Unknown));
        }
    }

    /// The type of the outputs of `iterations` iterations, stacked along a new axis.
    fn stack(&self, item: &Fact, axis: i64, iterations: &Dim) -> Result<Fact> {
        let Some(dims) = item.dims() else { return Ok(TensorType::unranked(item.dtype()).into()) };
        // With zero iterations, a dynamic dimension stays unknown.
        let runs = iterations.lower_bound() > Some(0);
        let outside = |dim: &Dim| match dim {
            Dim::Known(_) => dim.clone(),
            _ if !runs => Dim::Unknown,
            _ if dim.name().is_some() => dim.clone(),
            _ => self.0.get(dim).cloned().unwrap_or(Dim::Unknown),
        };
        let mut dims = Vec::from_iter(dims.iter().map(outside));
        dims.insert(axis_index(axis, dims.len() + 1)?, iterations.clone());
        Ok(Fact::tensor(item.dtype(), dims))
    }
}

fn loop_arguments(call: &Call<'_>) -> Result<Vec<Argument>> {
    let carried = call.inputs.len().saturating_sub(2);
    ensure!(carried <= call.outputs, "it carries {carried} values, but has {} outputs", call.outputs);
    let (module, body) = subgraph(call, "body", carried + 2, call.outputs + 1)?;
    let Graph { inputs, outputs, .. } = &module[body];
    // As in onnxruntime, the counter and the first condition are vectors of one element if the body declares an axis.
    let control = |index: usize, dtype| {
        let declared = module[inputs[index]].declared.as_deref().and_then(Type::tensor);
        let has_axis = declared.and_then(|ty| ty.dims.as_ref()).is_some_and(|dims| !dims.is_empty());
        Type::from(TensorType::new(dtype, has_axis.then_some(Dim::Known(1))))
    };
    let mut arguments = vec![
        Argument { first: control(0, DType::I64), next: None },
        Argument { first: control(1, DType::Bool), next: Some(outputs[0]) },
    ];
    for index in 0..carried {
        arguments.push(Argument { first: call.input(index + 2).ty.clone(), next: Some(outputs[index + 1]) });
    }
    Ok(arguments)
}

fn loop_rule(call: &Call<'_>) -> Result<Facts> {
    let carried = call.inputs.len().saturating_sub(2);
    ensure!(carried <= call.outputs, "it carries {carried} values, but has {} outputs", call.outputs);
    ensure!(call.inputs.iter().skip(2).all(Option::is_some), "one of its carried inputs is missing");
    let (module, body) = subgraph(call, "body", carried + 2, call.outputs + 1)?;
    let inputs = &module[body].inputs;
    let outputs = &module[body].outputs;

    let is_true = |fact: &Fact| single(fact) == Some(Dim::Known(1));
    let copier = module[outputs[0]].producer().filter(|&node| module[node].op.is("Identity"));
    let source = copier.and_then(|node| *module[node].inputs.first()?).unwrap_or(outputs[0]);
    let never_breaks = call.optional(1).is_none_or(is_true) && (source == inputs[1] || is_true(&module[source].fact));
    let iterations = single(call.input(0)).filter(|count| never_breaks && count.lower_bound() >= Some(0));

    let mut steady = InvariantSizes::default();
    let mut facts = Facts::new();
    for index in 0..carried {
        let before = &module[inputs[index + 2]].fact;
        let after = &module[outputs[index + 1]].fact;
        for inner in [before, after] {
            check_alike(&call.input(index + 2).ty, &inner.ty, format_args!("its carried value {index}"))?;
        }
        facts.push(steady.carry(call.input(index + 2), before, after));
    }
    for &item in &outputs[carried + 1..] {
        facts.push(steady.stack(&module[item].fact, 0, iterations.as_ref().unwrap_or(&Dim::Unknown))?);
    }
    Ok(facts)
}

fn sequence_map_arguments(call: &Call<'_>) -> Result<Vec<Argument>> {
    subgraph(call, "body", call.inputs.len(), call.outputs)?;
    let argument = |index| match &call.input(index).ty {
        Type::Sequence(item) => Argument { first: item.without_shapes(), next: None },
        whole => Argument { first: whole.clone(), next: None },
    };
    Ok((0..call.inputs.len()).map(argument).collect())
}

fn sequence_map_rule(call: &Call<'_>) -> Result<Facts> {
    ensure!(call.inputs.iter().all(Option::is_some), "one of its inputs is missing");
    let (module, body) = subgraph(call, "body", call.inputs.len(), call.outputs)?;
    let result = |&item: &ValueId| Type::Sequence(module[item].fact.ty.without_shapes().into()).into();
    Ok(module[body].outputs.iter().map(result).collect())
}

/// How a `Scan` node iterates over its inputs and outputs.
pub struct ScanLayout {
    /// Whether every value has a leading batch axis, and the first input holds lengths, as in opset 8.
    pub batched: bool,
    /// The number of loop-carried values.
    pub carried: usize,
    /// For each scanned input, its axis and whether it is read backwards.
    pub inputs: Vec<(i64, bool)>,
    /// The same for each stacked output.
    pub outputs: Vec<(i64, bool)>,
}

impl ScanLayout {
    /// Reads and checks the attributes.
    pub fn of(site: &tensorcell_ir::Site<'_>) -> Result<Self> {
        let call = Call { site: *site, slab: &Default::default() };
        let batched = site.version < 9;
        let given = site.inputs.get(usize::from(batched)..).unwrap_or_default();
        ensure!(given.iter().all(Option::is_some), "one of its inputs is missing");
        let scanned = call.int("num_scan_inputs")?.and_then(|count| usize::try_from(count).ok()).unwrap_or(0);
        ensure!((1..=given.len()).contains(&scanned), "num_scan_inputs must be from 1 to {}", given.len());
        let carried = given.len() - scanned;
        ensure!(carried <= site.outputs, "it carries {carried} values, but has {} outputs", site.outputs);
        let walks = |axes, directions, count| {
            let zeros = vec![0; count];
            let lists = [call.ints(axes)?.unwrap_or(&zeros), call.ints(directions)?.unwrap_or(&zeros)];
            ensure!(lists.iter().all(|list| list.len() == count), "{axes} and {directions} must have {count} entries");
            Ok(lists[0].iter().zip(lists[1]).map(|(&axis, &direction)| (axis, direction != 0)).collect())
        };
        let inputs = walks("scan_input_axes", if batched { "directions" } else { "scan_input_directions" }, scanned)?;
        let outputs = walks("scan_output_axes", "scan_output_directions", site.outputs - carried)?;
        Ok(Self { batched, carried, inputs, outputs })
    }
}

fn scan_arguments(call: &Call<'_>) -> Result<Vec<Argument>> {
    let ScanLayout { batched, carried, inputs: scanned, .. } = ScanLayout::of(call)?;
    let (module, body) = subgraph(call, "body", carried + scanned.len(), call.outputs)?;
    let argument = |index: usize| {
        let mut first = call.input(index + usize::from(batched)).ty.clone();
        let scanned_axis = index.checked_sub(carried).map(|index| scanned[index].0);
        if let Type::Tensor(TensorType { dims: Some(dims), .. }) = &mut first {
            for axis in batched.then_some(0).into_iter().chain(scanned_axis) {
                dims.remove(axis_index(axis, dims.len())?);
            }
        }
        Ok(Argument { first, next: (index < carried).then(|| module[body].outputs[index]) })
    };
    (0..carried + scanned.len()).map(argument).collect()
}

fn scan(call: &Call<'_>) -> Result<Facts> {
    let ScanLayout { batched, carried, inputs: scanned, outputs: stacked } = ScanLayout::of(call)?;
    let (module, body) = subgraph(call, "body", carried + scanned.len(), call.outputs)?;
    let inputs = &module[body].inputs;
    let outputs = &module[body].outputs;
    if batched {
        return Ok(outputs.iter().map(|&output| TensorType::unranked(module[output].fact.dtype()).into()).collect());
    }
    let mut steady = InvariantSizes::default();
    let mut facts = Facts::new();
    let mut iterations = Dim::Unknown;
    for index in 0..carried {
        facts.push(steady.carry(call.input(index), &module[inputs[index]].fact, &module[outputs[index]].fact));
    }
    for (index, (axis, _)) in (carried..).zip(scanned) {
        let Some(mut dims) = call.input(index).dims().map(<[_]>::to_vec) else { continue };
        let length = dims.remove(axis_index(axis, dims.len())?);
        ensure!(!length.differs(&iterations), "its scanned inputs have lengths {iterations} and {length}");
        iterations = if iterations.known().is_some() { iterations } else { length };
        steady.learn(module[inputs[index]].fact.dims(), Some(&dims));
    }
    for (&item, (axis, _)) in outputs[carried..].iter().zip(stacked) {
        facts.push(steady.stack(&module[item].fact, axis, &iterations)?);
    }
    Ok(facts)
}
