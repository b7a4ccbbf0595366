//! The fused RNN operator, as one of ONNX's for each layer.
//!
//! Its parameters are one vector: for each layer and direction the weights of the input, of the state and of the
//! projection, and after them all, in the same order, the biases of the input and of the state.

use tensorcell_sdk::{Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, concat, join, list, size};
use crate::call::Call;
use crate::ranks::Rank;

pub const OPERATORS: &[Operator] = &[operator(
    "RNN",
    Rank::Rule(|call, ranks| {
        call.inputs.iter().zip([3, 1, 3, 3]).for_each(|(&input, rank)| ranks.fix(input, rank));
        ranks.fix_results(call, 3);
        Ok(())
    }),
    lower,
)];

const MAX_LAYERS: i64 = 1 << 10;

struct Network {
    operator: &'static str,
    /// For each of ONNX's gates, its place among MXNet's.
    gates: &'static [i64],
    layers: i64,
    directions: i64,
    hidden: i64,
    projection: Option<i64>,
}

/// The parameters of one layer, each with the directions along its first axis.
struct Layer {
    input: Value,
    state: Value,
    biases: Value,
    projection: Option<Value>,
}

impl Network {
    fn of(call: &Call) -> Result<Self> {
        let (operator, gates): (_, &[i64]) = match call.word("mode", "").as_str() {
            "lstm" => ("LSTM", &[0, 3, 1, 2]),
            "gru" => ("GRU", &[1, 0, 2]),
            "rnn_tanh" | "rnn_relu" => ("RNN", &[0]),
            _ => return Err(call.bad("mode")),
        };
        let layers =
            Some(call.count("num_layers")?).filter(|&it| it <= MAX_LAYERS).ok_or_else(|| call.bad("num_layers"))?;
        let projection = call.maybe_count("projection_size")?;
        let directions = 1 + i64::from(call.flag("bidirectional", false)?);
        Ok(Self { operator, gates, layers, directions, hidden: call.count("state_size")?, projection })
    }

    /// The width of what one direction gives.
    fn width(&self) -> i64 {
        self.projection.unwrap_or(self.hidden)
    }

    /// The lengths of the pieces of the parameters, given the width of the first layer's input.
    fn lengths(&self, features: i64) -> Vec<i64> {
        let rows = self.gates.len() as i64 * self.hidden;
        let mut lengths = Vec::new();
        for layer in 0..self.layers {
            let columns = if layer == 0 { features } else { self.directions * self.width() };
            let own =
                [rows * columns, rows * self.width()].into_iter().chain(self.projection.map(|it| it * self.hidden));
            lengths.extend(Vec::from_iter(own).repeat(self.directions as usize));
        }
        lengths.extend((0..self.layers).map(|_| self.directions * 2 * rows));
        lengths
    }

    fn unpack(&self, parameters: Value) -> Result<Vec<Layer>> {
        let directions = self.directions;
        let gates = self.gates.len() as i64;
        let hidden = self.hidden;
        let total = parameters.fixed_shape().ok_or("the size of its parameters is unknown; name them with --params")?;
        let spare = total.iter().product::<i64>() - self.lengths(0).iter().sum::<i64>();
        let per_feature = directions * gates * hidden;
        if spare <= 0 || spare % per_feature != 0 {
            return Err(format!("parameters of shape {total:?} do not fit its options").into());
        }
        let lengths = self.lengths(spare / per_feature);
        let pieces = op("Split", [parameters.reshape(&[-1]), list(&lengths)]).add_with_outputs(lengths.len());
        let (weights, biases) = pieces.split_at(pieces.len() - self.layers as usize);
        // `parts` is how many sets of gates a direction has.
        let in_order = |x: Value, parts: i64| {
            op("Gather", [x.reshape(&[directions * parts, gates, -1]), list(self.gates)]).with("axis", 1).add()
        };
        let each = 2 + usize::from(self.projection.is_some());
        let layer = |(weights, &biases): (&[Value], &Value)| {
            let both = |kind: usize| concat(&Vec::from_iter(weights.iter().copied().skip(kind).step_by(each)), 0);
            let matrix = |kind| in_order(both(kind), 1).reshape(&[directions, gates * hidden, -1]);
            let projection = self.projection.map(|width| both(2).reshape(&[directions, width, hidden]));
            Layer {
                input: matrix(0),
                state: matrix(1),
                biases: in_order(biases, 2).reshape(&[directions, -1]),
                projection,
            }
        };
        Ok(weights.chunks(each * directions as usize).zip(biases).map(layer).collect())
    }
}

/// Whether `_zeros` or `zeros_like` made it.
fn is_zero(state: Value) -> bool {
    let filler = state.producer().filter(|node| node.operator() == "Expand").and_then(|node| node.input(0));
    filler.and_then(Value::scalar) == Some(0.0)
}

fn lower(call: &Call) -> Result<Value> {
    let network = Network::of(call)?;
    let mut x = call.x()?;
    let directions = network.directions;
    let states = 1 + usize::from(network.operator == "LSTM");
    if network.projection.is_some() && !is_zero(call.input(2)?) {
        return Err("with a projection, it is lowered only for an initial state of zeros".into());
    }
    let mut finals = vec![Vec::new(); states];
    for (index, layer) in (0..).zip(network.unpack(call.input(1)?)?) {
        // ONNX has no projection. The next step reads the state through it, so it joins the state's weights.
        let recurrence = layer.projection.map_or(layer.state, |projection| add("MatMul", [layer.state, projection]));
        let mut inputs = vec![Some(x), Some(layer.input), Some(recurrence), Some(layer.biases), None];
        for state in 0..states {
            let state = Some(call.input(2 + state)?).filter(|&state| !is_zero(state));
            inputs.push(state.map(|all| {
                let own = add("Slice", [all, list(&[index * directions]), list(&[(index + 1) * directions])]);
                add("Expand", [own, join(&[list(&[1]), size(x, 1), list(&[1])])])
            }));
        }
        let mut node = op(network.operator, inputs).with("hidden_size", network.hidden);
        if directions == 2 {
            node = node.with("direction", "bidirectional".to_owned());
        }
        if network.operator == "GRU" {
            node = node.with("linear_before_reset", 1);
        }
        if call.is("mode", "rnn_relu") {
            node = node.with("activations", vec!["Relu".to_owned(); directions as usize]);
        }
        let mut results = node.add_with_outputs(1 + states);
        if let Some(projection) = layer.projection.map(|projection| projection.transpose(&[0, 2, 1])) {
            results[..2].iter_mut().for_each(|result| *result = add("MatMul", [*result, projection]));
        }
        x = results[0].transpose(&[0, 2, 1, 3]).reshape(&[0, 0, directions * network.width()]);
        finals.iter_mut().zip(&results[1..]).for_each(|(all, &last)| all.push(last));
    }
    call.give([x].into_iter().chain(finals.iter().map(|layers| concat(layers, 0))).collect())
}
