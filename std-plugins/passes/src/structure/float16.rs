//! Conversion to float16. No constant is clamped: a formula that leaves float16's range stays float32, up to the
//! operator that brings it back, such as the `Softmax` after a mask or the `Div` after a variance.
//!
//! It first only reads, then only adds casts, and then rewires. In between the graph is ill-typed.

use std::collections::HashMap;

use tensorcell_sdk::{ElementType, Graph, Node, Result, Value, Wiring, log, op, opset, option};

const LARGEST: f64 = 65504.;
const SMALLEST_NORMAL: f64 = 6.103515625e-5;

/// Operators whose float inputs all share one type, which may be float16.
pub const UNIFORM: &str = "Abs Add AveragePool BatchNormalization Clip Concat Conv ConvTranspose Cos DepthToSpace \
    Div Elu Erf Expand Flatten Gather GatherElements GatherND Gelu Gemm GlobalAveragePool GlobalMaxPool \
    GroupNormalization HardSigmoid HardSwish Identity InstanceNormalization LayerNormalization LeakyRelu LogSoftmax \
    MatMul Max MaxPool Mean Min Mish Mul Neg PRelu Pad ReduceMax ReduceMean ReduceMin Relu Reshape Selu Sigmoid Sin \
    Slice Softmax Softplus Softsign SpaceToDepth Split Sqrt Squeeze Sub Sum Tanh Tile Transpose Trilu Unsqueeze \
    Where";
/// Operators that take their first input in any float type, whatever the others have.
const FIRST_ONLY: &str = "ArgMax ArgMin Cast IsNaN Resize Shape Size";
/// Operators that hold the weights and do the work. Only a constant out of range keeps them in float32.
pub const HEAVY: &str = "Conv ConvTranspose Gemm MatMul";
/// Operators whose results are moderate, whatever their inputs.
const BOUNDED: &str = "BatchNormalization Cos Erf GroupNormalization HardSigmoid InstanceNormalization \
    LayerNormalization Log LpNormalization RMSNormalization Reciprocal Sigmoid Sin Softmax Tanh";

pub fn among(names: &str, operator: &str) -> bool {
    names.split(' ').any(|name| name == operator)
}

/// How well a float32 value would fare in float16.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Fine,
    /// It may need the range or the precision: a square, a sum, an epsilon, an index.
    Doubtful,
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
    twin: Option<Value>,
}

/// By value; `None` for one of another type.
struct Floats(HashMap<Value, Option<Float>>);

pub fn convert(graph: Graph) -> Result {
    if opset("") < Some(7) {
        return Err("conversion to float16 needs opset 7 or later; export the model anew".into());
    }
    let converts_ports = graph.is_main() && !option::<bool>("keep-io");
    let mut floats = Floats(HashMap::new());
    for input in graph.inputs().into_iter().filter(|input| input.element_type() == ElementType::F32) {
        let converted = converts_ports && !input.has_default();
        floats.0.insert(input, Some(Float { fit: Fit::Fine, converted, source: None, twin: None }));
    }
    if graph.inputs().iter().any(|input| input.has_default()) {
        log!("weights that are also inputs stay float32; run freeze-weights first");
    }

    // Each place that reads a float, and whether it wants float16.
    let mut reads: Vec<(Node, usize, Value, bool)> = Vec::new();
    for (node, wiring) in graph.walk() {
        let halved = floats.decide(&wiring);
        let inputs = wiring.inputs.iter().enumerate().filter_map(|(index, input)| Some((index, (*input)?)));
        reads.extend(inputs.map(|(index, input)| (node, index, input, index < halved)));
        floats.captures(node, &mut reads);
    }
    let outputs = Vec::from_iter(graph.outputs().into_iter().map(|output| (output, floats.get(output).is_some())));
    reads.retain(|&(_, _, value, _)| floats.get(value).is_some());

    let reads =
        Vec::from_iter(reads.into_iter().map(|(node, index, old, half)| (node, index, old, floats.form(old, half))));
    let results = outputs.iter().map(|&(old, is_float)| if is_float { floats.form(old, converts_ports) } else { old });
    let results = Vec::from_iter(results);

    reads
        .into_iter()
        .filter(|&(_, _, old, new)| old != new)
        .for_each(|(node, index, _, new)| node.set_input(index, new));
    for (index, (&(old, is_float), new)) in outputs.iter().zip(results).enumerate() {
        // One call moves every output that is this value.
        if old != new && graph.outputs()[index] == old {
            graph.set_output(index, new);
        }
        if is_float && converts_ports {
            graph.outputs()[index].retype(ElementType::F16);
        }
    }
    let converted = floats.0.iter().filter(|(_, float)| float.is_some_and(|float| float.converted));
    converted.for_each(|(value, _)| value.retype(ElementType::F16));
    Ok(())
}

impl Floats {
    /// A value that no node of this graph computes is a constant, or comes from an outer graph.
    fn get(&mut self, value: Value) -> Option<Float> {
        *self.0.entry(value).or_insert_with(|| {
            (value.element_type() == ElementType::F32).then_some(())?;
            let cast = value.producer().map(Node::wiring).filter(|wiring| wiring.operator == "Cast");
            let source = cast.and_then(|cast| cast.input(0)).filter(|input| input.element_type() == ElementType::F16);
            let fit = if source.is_some() { Fit::Fine } else { fit_of_constant(value) };
            Some(Float { fit, converted: false, source: source.map(|source| (source, true)), twin: None })
        })
    }

    /// Notes what becomes of a node's results. Returns how many of its inputs, from the first, it takes as float16.
    fn decide(&mut self, wiring: &Wiring) -> usize {
        let operator = wiring.operator.as_str();
        if operator == "Constant" {
            return 0;
        }
        let inputs = Vec::from_iter(wiring.inputs.iter().map(|input| self.get((*input)?)));
        let first = inputs.first().copied().flatten();
        let worst = inputs.iter().flatten().map(|input| input.fit).max();
        let (halved, fit) = if among(FIRST_ONLY, operator) {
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
            let is_able = among(UNIFORM, operator) && is_plain && !is_square && is_typed();
            let tolerated = if among(HEAVY, operator) { Fit::Doubtful } else { Fit::Fine };
            let fit = match worst {
                Some(worst) if is_able && worst <= tolerated => return self.note(wiring, usize::MAX, Fit::Fine),
                _ if among(BOUNDED, operator) => Fit::Fine,
                _ if operator == "Div" && inputs.get(1).copied().flatten().is_some_and(|by| by.fit > Fit::Fine) => {
                    if worst == Some(Fit::Huge) {
                        Fit::Doubtful
                    } else {
                        Fit::Fine
                    }
                }
                // A bound that is never reached says nothing about the result.
                _ if operator == "Clip" => first.map_or(Fit::Doubtful, |first| first.fit.max(Fit::Doubtful)),
                worst => worst.unwrap_or(Fit::Doubtful).max(Fit::Doubtful),
            };
            (0, fit)
        };
        self.note(wiring, halved, fit)
    }

    fn note(&mut self, wiring: &Wiring, halved: usize, mut fit: Fit) -> usize {
        let mut source = None;
        if let Some(input) = wiring.input(0).filter(|_| wiring.operator == "Cast") {
            let from = if halved > 0 { ElementType::F16 } else { input.element_type() };
            source = Some((input, from == ElementType::F16));
            if matches!(from, ElementType::F16 | ElementType::U8 | ElementType::I8 | ElementType::BOOL) {
                fit = Fit::Fine;
            }
        }
        let float = Float { fit, converted: halved > 0 && source.is_none(), source, twin: None };
        for &output in wiring.outputs.iter().flatten() {
            self.0.insert(output, (output.element_type() == ElementType::F32).then_some(float));
        }
        halved
    }

    /// Subgraphs go on reading float32 until their own turn, which looks through the casts.
    fn captures(&mut self, node: Node, reads: &mut Vec<(Node, usize, Value, bool)>) {
        for (inner, wiring) in node.subgraphs().into_iter().flat_map(Graph::walk) {
            for (index, input) in wiring.inputs.into_iter().enumerate() {
                let captured =
                    input.filter(|input| self.0.get(input).copied().flatten().is_some_and(|it| it.converted));
                reads.extend(captured.map(|input| (inner, index, input, false)));
            }
            self.captures(inner, reads);
        }
    }

    /// The value as float16 or as float32.
    fn form(&mut self, value: Value, half: bool) -> Value {
        let Some(Some(float)) = self.0.get_mut(&value) else { return value };
        let cast = |value, to: ElementType| op("Cast", [value]).with("to", i64::from(to.0)).add();
        match float.source {
            _ if half == float.converted => value,
            Some((source, true)) => source,
            _ if half => {
                *float.twin.get_or_insert_with(|| cast(float.source.map_or(value, |it| it.0), ElementType::F16))
            }
            _ => *float.twin.get_or_insert_with(|| cast(value, ElementType::F32)),
        }
    }
}

fn fit_of_constant(value: Value) -> Fit {
    match value.range().map(|(least, most)| (least == most, most.max(-least))) {
        Some((_, size)) if size > LARGEST => Fit::Huge,
        Some((true, size)) if size > 0. && size < SMALLEST_NORMAL => Fit::Doubtful,
        None if !value.is_constant() => Fit::Doubtful,
        _ => Fit::Fine,
    }
}
