//! Conversion to float16. Nothing is clamped: a formula that leaves float16's range stays float32, up to the operator
//! that brings it back, such as the `Softmax` after a mask or the `Div` after a variance. The graph shows some such
//! formulas, and the host's runs of the model show the others.
//!
//! It first only reads, then only adds casts, and then rewires. In between the graph is ill-typed.

mod precision;

use std::collections::{HashMap, HashSet};
use std::sync::OnceLock;

use tensorcell_sdk::{
    ElementType, Graph, Node, Result, Value, Wiring, log, model_runs, op, opset, option, value_ranges,
};

use crate::rules::is_valid;
use crate::traits::{COMPRESSES_RANGE, CONTRACTION, FLOAT16_SAFE, TAKES_ANY_FLOAT, has};

const LARGEST: f64 = 65504.;
const SMALLEST_NORMAL: f64 = 6.103515625e-5;
/// Other inputs may take a value this many times as far as the samples did.
const HEADROOM: f64 = 4.;

/// Matmuls and convolutions, which hold the weights and do the work. Only a constant out of range keeps them in
/// float32.
pub fn is_heavy(operator: &str) -> bool {
    has(operator, CONTRACTION) && has(operator, FLOAT16_SAFE)
}

/// How well a float32 value would fare in float16.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Fine,
    /// It may need the range or the precision: a square, a sum, an epsilon.
    Doubtful,
    /// It holds counts or positions, which may be of any size.
    Integer,
    /// It comes from a constant beyond the range.
    Huge,
}

/// What is known about a value that is float32 before the pass.
#[derive(Clone, Copy)]
struct Float {
    fit: Fit,
    /// Whether it will itself be float16.
    converted: bool,
    /// What it is a `Cast` of, and whether that is float16 already.
    source: Option<(Value, bool)>,
    /// The same value in the other type, once that is needed.
    other_type: Option<Value>,
}

struct Floats {
    /// `None` for a value of another type.
    by_value: HashMap<Value, Option<Float>>,
    exact: &'static HashSet<Value>,
    /// Whether values that no run has computed are converted, since the host could not run the model.
    converts_unmeasured: bool,
}

pub fn convert(graph: Graph) -> Result {
    if opset("") < Some(7) {
        return Err("conversion to float16 needs opset 7 or later; export the model anew".into());
    }
    let converts_io = graph.is_main() && !option::<bool>("keep-io");
    // The main graph comes first, and one instance serves all graphs.
    static EXACT: OnceLock<HashSet<Value>> = OnceLock::new();
    let exact = EXACT.get_or_init(|| precision::exact_values(graph));
    let mut floats = Floats { by_value: HashMap::new(), exact, converts_unmeasured: !model_runs() };
    let converts_boundary = |floats: &Floats, boundary: Value| {
        let is_converted = converts_io && floats.may_round(boundary);
        if converts_io && !is_converted {
            log!("{:?} stays float32, since it needs the range or the precision", boundary.name());
        }
        is_converted
    };
    for input in graph.inputs().into_iter().filter(|input| input.element_type() == ElementType::F32) {
        let converted = !input.has_default() && converts_boundary(&floats, input);
        floats.by_value.insert(input, Some(Float { fit: Fit::Fine, converted, source: None, other_type: None }));
    }
    if graph.inputs().iter().any(|input| input.has_default()) {
        log!("weights that are also inputs stay float32; run freeze-weights first");
    }

    // Each place that reads a float, and whether it wants float16.
    let mut reads: Vec<(Node, usize, Value, bool)> = Vec::new();
    for (node, wiring) in graph.walk() {
        let halved = floats.decide(node, &wiring);
        let inputs = wiring.inputs.iter().enumerate().filter_map(|(index, input)| Some((index, (*input)?)));
        reads.extend(inputs.map(|(index, input)| (node, index, input, index < halved)));
        floats.captures(node, &mut reads);
    }
    // Each output, and whether it is to be float16 if it is float32 now.
    let mut outputs = Vec::new();
    for output in graph.outputs() {
        outputs.push((output, floats.get(output).map(|_| converts_boundary(&floats, output))));
    }
    reads.retain(|&(_, _, value, _)| floats.get(value).is_some());

    let reads =
        Vec::from_iter(reads.into_iter().map(|(node, index, old, half)| (node, index, old, floats.form(old, half))));
    let results = outputs.iter().map(|&(old, half)| half.map_or(old, |half| floats.form(old, half)));
    let results = Vec::from_iter(results);

    reads
        .into_iter()
        .filter(|&(_, _, old, new)| old != new)
        .for_each(|(node, index, _, new)| node.set_input(index, new));
    for (index, (&(old, half), new)) in outputs.iter().zip(results).enumerate() {
        // One call moves every output that is this value.
        if old != new && graph.outputs()[index] == old {
            graph.set_output(index, new);
        }
        if half == Some(true) {
            graph.outputs()[index].retype(ElementType::F16);
        }
    }
    let converted = floats.by_value.iter().filter(|(_, float)| float.is_some_and(|float| float.converted));
    converted.for_each(|(value, _)| value.retype(ElementType::F16));
    Ok(())
}

impl Floats {
    /// Whether float16 has the precision that a value needs, and the range that it was seen to have.
    fn may_round(&self, value: Value) -> bool {
        let fits = match value_ranges(&[value])[0] {
            Some(range) => has_precision_for(range),
            // A cast that the conversion of an outer graph has added.
            None if self.by_value.get(&value).copied().flatten().is_some_and(|float| float.source.is_some()) => true,
            None => value.is_constant() || self.converts_unmeasured,
        };
        fits && (value.is_constant() || !self.exact.contains(&value))
    }

    /// A value that no node of this graph computes is a constant, or comes from an outer graph.
    fn get(&mut self, value: Value) -> Option<Float> {
        *self.by_value.entry(value).or_insert_with(|| {
            (value.element_type() == ElementType::F32).then_some(())?;
            let cast = value.producer().map(Node::wiring).filter(|wiring| wiring.operator == "Cast");
            let source = cast.and_then(|cast| cast.input(0)).filter(|input| input.element_type() == ElementType::F16);
            let fit = if source.is_some() { Fit::Fine } else { fit_of_constant(value) };
            Some(Float { fit, converted: false, source: source.map(|source| (source, true)), other_type: None })
        })
    }

    /// Notes what becomes of a node's results. Returns how many of its inputs, from the first, it takes as float16.
    fn decide(&mut self, node: Node, wiring: &Wiring) -> usize {
        let operator = wiring.operator.as_str();
        if operator == "Constant" {
            return 0;
        }
        if (has(operator, FLOAT16_SAFE) || has(operator, TAKES_ANY_FLOAT)) && !is_valid(node, operator) {
            return self.note_unchanged(wiring);
        }
        let inputs = Vec::from_iter(wiring.inputs.iter().map(|input| self.get((*input)?)));
        let first = inputs.first().copied().flatten();
        let worst = inputs.iter().flatten().map(|input| input.fit).max();
        let (halved, fit) = if has(operator, TAKES_ANY_FLOAT) {
            (first.is_some_and(|first| first.converted).into(), first.map_or(Fit::Doubtful, |first| first.fit))
        } else {
            let is_typed = || {
                wiring
                    .inputs
                    .iter()
                    .chain(&wiring.outputs)
                    .flatten()
                    .all(|it| it.element_type() != ElementType::UNKNOWN)
            };
            let is_square = operator == "Mul" && wiring.input(0) == wiring.input(1);
            // Further outputs are statistics in a type of their own.
            let is_plain = operator == "Split" || wiring.outputs.iter().flatten().count() == 1;
            let floats = || {
                wiring.inputs.iter().chain(&wiring.outputs).flatten().filter(|it| it.element_type() == ElementType::F32)
            };
            let is_able = has(operator, FLOAT16_SAFE)
                && is_plain
                && !is_square
                && is_typed()
                && floats().all(|&value| self.may_round(value))
                && !is_fragile(wiring);
            let tolerated = if is_heavy(operator) { Fit::Doubtful } else { Fit::Fine };
            let fit = match worst {
                Some(worst) if is_able && worst <= tolerated => return self.note(wiring, usize::MAX, Fit::Fine),
                _ if has(operator, COMPRESSES_RANGE) => Fit::Fine,
                _ if operator == "Div" && inputs.get(1).copied().flatten().is_some_and(|by| by.fit > Fit::Fine) => {
                    if worst == Some(Fit::Huge) {
                        Fit::Doubtful
                    } else {
                        Fit::Fine
                    }
                }
                Some(Fit::Integer) if is_heavy(operator) || operator == "Sqrt" => Fit::Doubtful,
                // A bound that is never reached says nothing about the result.
                _ if operator == "Clip" => first.map_or(Fit::Doubtful, |first| first.fit.max(Fit::Doubtful)),
                worst => worst.unwrap_or(Fit::Doubtful).max(Fit::Doubtful),
            };
            (0, fit)
        };
        self.note(wiring, halved, fit)
    }

    /// A faulty node keeps its inputs' types, and nothing is known about its results.
    fn note_unchanged(&mut self, wiring: &Wiring) -> usize {
        let float = Float { fit: Fit::Doubtful, converted: false, source: None, other_type: None };
        for &output in wiring.outputs.iter().flatten() {
            self.by_value.insert(output, (output.element_type() == ElementType::F32).then_some(float));
        }
        0
    }

    fn note(&mut self, wiring: &Wiring, halved: usize, mut fit: Fit) -> usize {
        let mut source = None;
        if let Some(input) = wiring.input(0).filter(|_| wiring.operator == "Cast") {
            let from = if halved > 0 { ElementType::F16 } else { input.element_type() };
            source = Some((input, from == ElementType::F16));
            if matches!(from, ElementType::F16 | ElementType::U8 | ElementType::I8 | ElementType::BOOL) {
                fit = Fit::Fine;
            } else if !from.is_float() {
                fit = Fit::Integer;
            }
        }
        let float = Float { fit, converted: halved > 0 && source.is_none(), source, other_type: None };
        for &output in wiring.outputs.iter().flatten() {
            self.by_value.insert(output, (output.element_type() == ElementType::F32).then_some(float));
        }
        halved
    }

    /// Subgraphs keep reading float32 until they are converted themselves, which looks through the casts.
    fn captures(&mut self, node: Node, reads: &mut Vec<(Node, usize, Value, bool)>) {
        for (inner, wiring) in node.subgraphs().into_iter().flat_map(Graph::walk) {
            for (index, input) in wiring.inputs.into_iter().enumerate() {
                let captured =
                    input.filter(|input| self.by_value.get(input).copied().flatten().is_some_and(|it| it.converted));
                reads.extend(captured.map(|input| (inner, index, input, false)));
            }
            self.captures(inner, reads);
        }
    }

    /// The value as float16 or as float32.
    fn form(&mut self, value: Value, half: bool) -> Value {
        let Some(Some(float)) = self.by_value.get_mut(&value) else { return value };
        let cast = |value, to: ElementType| op("Cast", [value]).with("to", i64::from(to.0)).add();
        match float.source {
            _ if half == float.converted => value,
            Some((source, true)) => source,
            _ if half => {
                *float.other_type.get_or_insert_with(|| cast(float.source.map_or(value, |it| it.0), ElementType::F16))
            }
            _ => *float.other_type.get_or_insert_with(|| cast(value, ElementType::F32)),
        }
    }
}

/// Whether float16 can distinguish the values in a range.
fn has_precision_for((least, most): (f64, f64)) -> bool {
    let size = most.max(-least);
    // Small differences on a large offset.
    let is_narrow = size > 16. && least < most && most - least < size / 32.;
    size == 0. || (!is_narrow && (SMALLEST_NORMAL * HEADROOM..=LARGEST / HEADROOM).contains(&size))
}

/// Whether a node would lose a constant that matters, or sum more terms than the samples had.
fn is_fragile(wiring: &Wiring) -> bool {
    let range = |index: usize| wiring.input(index)?.range();
    let is_tiny = |index| range(index).is_some_and(|(least, most)| least < most && most.max(-least) < SMALLEST_NORMAL);
    let has_tiny_divisor = |index| range(index).is_some_and(|(least, _)| (0.0..SMALLEST_NORMAL).contains(&least));
    match wiring.operator.as_str() {
        "BatchNormalization" => has_tiny_divisor(4),
        "Div" => has_tiny_divisor(1),
        operator if is_heavy(operator) => {
            is_tiny(0) || is_tiny(1) || (operator == "MatMul" && sums_a_dynamic_axis(wiring))
        }
        _ => false,
    }
}

/// Attention does too, but its weights add up to 1.
fn sums_a_dynamic_axis(wiring: &Wiring) -> bool {
    let is_dynamic = |value: Value, from_end: usize| {
        value.shape().is_some_and(|shape| shape.iter().nth_back(from_end).is_some_and(|size| size.fixed().is_none()))
    };
    let (Some(left), Some(right)) = (wiring.input(0), wiring.input(1)) else { return false };
    let holds_probabilities = value_ranges(&[left])[0].is_some_and(|(least, most)| least >= 0. && most <= 1.);
    is_dynamic(left, 0) && is_dynamic(right, 1) && !holds_probabilities
}

fn fit_of_constant(value: Value) -> Fit {
    // An epsilon has one sign, and may be given by channel.
    let is_epsilon = |least: f64, most: f64| least * most > 0. && least.abs().min(most.abs()) < SMALLEST_NORMAL;
    match value.range() {
        Some((least, most)) if most.max(-least) > LARGEST / HEADROOM => Fit::Huge,
        Some((least, most)) if is_epsilon(least, most) => Fit::Doubtful,
        None if !value.is_constant() => Fit::Doubtful,
        _ => Fit::Fine,
    }
}
