//! What one step does to one sequence's state, once the matmuls are done.

use tensorcell_ir::AttributeValue;

use super::Weights;
use crate::framework::error::{ensure, invalid};
use crate::kernels::simd::vectorized;
use crate::operators::activation::Activation;
use crate::{Call, Result};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Cell {
    Plain,
    Gru,
    Lstm,
}

impl Cell {
    pub(super) fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru => 3,
            Self::Lstm => 4,
        }
    }
}

/// One of a node's `activations`.
#[derive(Clone, Copy)]
enum Function {
    Usual(Activation),
    /// A function of the value, alpha and beta.
    Rare(fn(f32, f32, f32) -> f32, f32, f32),
}

impl Function {
    /// Takes from `alphas` and `betas` only what this function has.
    fn named(name: &[u8], alphas: &mut &[f32], betas: &mut &[f32]) -> Result<Self> {
        let mut rare = |function, alpha: Option<f32>, beta: Option<f32>| {
            let take = |list: &mut &[f32], default: f32| list.split_off_first().copied().unwrap_or(default);
            Self::Rare(function, alpha.map_or(0.0, |x| take(alphas, x)), beta.map_or(0.0, |x| take(betas, x)))
        };
        Ok(match &name.to_ascii_lowercase()[..] {
            b"sigmoid" => Self::Usual(Activation::Sigmoid),
            b"tanh" => Self::Usual(Activation::Tanh),
            b"relu" => Self::Usual(Activation::Relu(f32::INFINITY)),
            b"affine" => rare(|x, a, b| a * x + b, Some(1.0), Some(0.0)),
            b"leakyrelu" => rare(|x, a, _| if x < 0.0 { a * x } else { x }, Some(0.01), None),
            b"thresholdedrelu" => rare(|x, a, _| if x <= a { 0.0 } else { x }, Some(1.0), None),
            b"scaledtanh" => rare(|x, a, b| a * (b * x).tanh(), Some(1.0), Some(1.0)),
            b"hardsigmoid" => rare(|x, a, b| (a * x + b).clamp(0.0, 1.0), Some(0.2), Some(0.5)),
            b"elu" => rare(|x, a, _| if x < 0.0 { a * x.exp_m1() } else { x }, Some(1.0), None),
            b"softsign" => rare(|x, _, _| x / (1.0 + x.abs()), None, None),
            b"softplus" => rare(|x, _, _| x.max(0.0) + (-x.abs()).exp().ln_1p(), None, None),
            _ => return Err(invalid!("it has the unknown activation {:?}", String::from_utf8_lossy(name))),
        })
    }

    fn apply(self, values: &mut [f32]) {
        match self {
            Self::Usual(activation) => activation.apply(values),
            Self::Rare(function, alpha, beta) => values.iter_mut().for_each(|x| *x = function(*x, alpha, beta)),
        }
    }
}

/// The gates of one direction.
pub(super) struct Gates {
    cell: Cell,
    functions: Vec<Function>,
    clip: Option<f32>,
    /// Whether an LSTM's input and forget gates are coupled.
    coupled: bool,
    pub resets_first: bool,
}

/// One sequence at one step.
pub(super) struct Unit<'a> {
    /// The matmul with the input, in which the gates are then computed.
    pub sums: &'a mut [f32],
    /// The matmul with the state.
    pub product: &'a [f32],
    /// From [`Gates::merge_biases`].
    pub bias: &'a [f32],
    pub peepholes: Option<&'a [f32]>,
    pub state: &'a mut [f32],
    pub second: &'a mut [f32],
}

/// Sets each element of `out` to a function of itself and of the elements at its position in `sources`.
#[inline(always)]
fn update<const N: usize>(out: &mut [f32], mut sources: [&[f32]; N], function: impl Fn(f32, [f32; N]) -> f32) {
    for source in &mut sources {
        *source = &source[..out.len()];
    }
    for (at, out) in out.iter_mut().enumerate() {
        let mut values = [0.0; N];
        for (value, source) in values.iter_mut().zip(&sources) {
            *value = source[at];
        }
        *out = function(*out, values);
    }
}

impl Gates {
    pub fn of(call: &Call<'_>, cell: Cell, directions: usize) -> Result<Vec<Self>> {
        let usual: &[&[u8]] = match cell {
            Cell::Plain => &[b"tanh"],
            Cell::Gru => &[b"sigmoid", b"tanh"],
            Cell::Lstm => &[b"sigmoid", b"tanh", b"tanh"],
        };
        let names = match call.attributes.get("activations") {
            None => usual.repeat(directions),
            Some(AttributeValue::Strings(names)) => names.iter().map(|name| &name[..]).collect(),
            Some(_) => return Err(invalid!("its attribute activations must be a list of strings")),
        };
        let needed = usual.len() * directions;
        ensure!(names.len() >= needed, "it needs {needed} activations, but has {}", names.len());
        let mut alphas = call.floats("activation_alpha")?.unwrap_or_default();
        let mut betas = call.floats("activation_beta")?.unwrap_or_default();
        let clip = call.float("clip")?;
        let coupled = call.flag("input_forget", false)?;
        ensure!(clip.is_none_or(|clip| clip > 0.0), "its clip must be positive");
        let resets_first = cell == Cell::Gru && !call.flag("linear_before_reset", false)?;
        let gates = |names: &[&[u8]]| {
            let functions = names.iter().map(|name| Function::named(name, &mut alphas, &mut betas));
            Ok(Self { cell, functions: functions.collect::<Result<_>>()?, clip, coupled, resets_first })
        };
        names[..needed].chunks(usual.len()).map(gates).collect()
    }

    /// Adds the state's biases, in the second half, to the input's, except for those that the reset gate multiplies.
    pub fn merge_biases<'a>(&self, biases: &'a mut [f32]) -> &'a [f32] {
        let (input, state) = biases.split_at_mut(biases.len() / 2);
        let merged = if self.cell == Cell::Gru && !self.resets_first { input.len() / 3 * 2 } else { input.len() };
        update(&mut input[..merged], [state], |a, [b]| a + b);
        biases
    }

    #[inline(always)]
    fn activate(&self, function: usize, values: &mut [f32]) {
        if let Some(clip) = self.clip {
            update(values, [], |x, []| x.clamp(-clip, clip));
        }
        self.functions[function].apply(values);
    }

    /// Computes the gates and the state that depend on the matmul with these weights.
    pub fn advance(&self, weights: Weights, unit: Unit<'_>) {
        vectorized!(f32, {
            match self.cell {
                Cell::Plain => {
                    update(unit.state, [unit.sums, unit.product, unit.bias], |_, [x, h, bias]| x + h + bias);
                    self.activate(0, unit.state);
                }
                Cell::Gru => self.gru(weights, unit),
                Cell::Lstm => self.lstm(unit),
            }
        });
    }

    #[inline(always)]
    fn gru(&self, weights: Weights, Unit { sums, product, bias, state, second, .. }: Unit<'_>) {
        let hidden = state.len();
        let (gates, candidate) = sums.split_at_mut(2 * hidden);
        if let Weights::Candidate = weights {
            update(candidate, [product, &bias[2 * hidden..]], |x, [h, bias]| x + h + bias);
        } else {
            update(gates, [product, bias], |x, [h, bias]| x + h + bias);
            self.activate(0, gates);
            if self.resets_first {
                return update(second, [&gates[hidden..], state], |_, [reset, h]| reset * h);
            }
            let sources = [&gates[hidden..], &product[2 * hidden..], &bias[2 * hidden..], &bias[5 * hidden..]];
            update(candidate, sources, |x, [reset, h, outer, inner]| x + outer + reset * (h + inner));
        }
        self.activate(1, candidate);
        update(state, [gates, candidate], |h, [keep, candidate]| (1.0 - keep) * candidate + keep * h);
    }

    #[inline(always)]
    fn lstm(&self, Unit { sums, product, bias, peepholes, state, second: cell }: Unit<'_>) {
        let hidden = state.len();
        update(sums, [product, bias], |x, [h, bias]| x + h + bias);
        let (gates, candidate) = sums.split_at_mut(3 * hidden);
        let [input, output, forget] = [0..hidden, hidden..2 * hidden, 2 * hidden..3 * hidden];
        let peep = |gates: &mut [f32], gate: &std::ops::Range<usize>, weights: &[f32], cell: &[f32]| {
            update(&mut gates[gate.clone()], [&weights[gate.clone()], cell], |x, [weight, cell]| x + weight * cell);
            self.activate(0, &mut gates[gate.clone()]);
        };
        match peepholes {
            Some(weights) => [&input, &forget].into_iter().for_each(|gate| peep(gates, gate, weights, cell)),
            None => self.activate(0, gates),
        }
        self.activate(1, candidate);
        if self.coupled {
            update(cell, [&gates[input], candidate], |cell, [input, new]| (1.0 - input) * cell + input * new);
        } else {
            let sources = [&gates[forget], &gates[input], candidate];
            update(cell, sources, |cell, [forget, input, new]| forget * cell + input * new);
        }
        if let Some(weights) = peepholes {
            peep(gates, &output, weights, cell);
        }
        // As in onnxruntime, `clip` bounds the gates' sums and not the cell.
        state.copy_from_slice(cell);
        self.functions[2].apply(state);
        update(state, [&gates[output]], |h, [output]| h * output);
    }
}
