//! The recurrence over steps and directions, around matmuls that the caller supplies.

use std::sync::OnceLock;

use tensorcell_ir::{Dim, Fact, Facts};

use super::gates::{Cell, Gates, Unit};
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::threads::SharedSlice;
use crate::kernels::convert::read;
use crate::{Call, Inputs, Output, Result, Serial, Threads};

/// Which weights a matmul is with.
#[derive(Clone, Copy)]
pub(crate) enum Weights {
    /// `W`, for all steps at once.
    Input,
    /// `R`, or its update and reset gates alone if the layer [resets first](Layer::resets_first).
    Hidden,
    /// The rest of `R` in such a layer.
    Candidate,
}

/// Takes the weights, the direction's number, a dense matrix and its number of rows, which is not zero. Fills the dense
/// result with their product, without any bias.
pub(crate) type Multiply<'a> =
    dyn Fn(Weights, usize, &[f32], usize, &mut [f32], &dyn Threads) -> Result<()> + Sync + 'a;

/// The attributes of a recurrent node. Its inputs and outputs are numbered as `LSTM`'s.
pub(crate) struct Layer {
    cell: Cell,
    /// For each direction, its gates and whether it runs backwards.
    directions: Vec<(Gates, bool)>,
    batch_first: bool,
}

impl Layer {
    pub fn of(call: &Call<'_>, cell: Cell) -> Result<Self> {
        let backwards: &[bool] = match call.string("direction")?.unwrap_or("forward") {
            "forward" => &[false],
            "reverse" => &[true],
            "bidirectional" => &[false, true],
            other => return Err(invalid!("its direction must be forward, reverse or bidirectional, not {other:?}")),
        };
        let directions = Gates::of(call, cell, backwards.len())?.into_iter().zip(backwards.iter().copied()).collect();
        Ok(Self { cell, directions, batch_first: call.flag("layout", false)? })
    }

    /// Whether this is a GRU that resets its state before it multiplies it for the candidate.
    pub fn resets_first(&self) -> bool {
        self.directions[0].0.resets_first
    }

    /// The type rule. With `depth_first`, the weights are `[directions, depth, gates × hidden]`.
    pub fn rule(&self, call: &Call<'_>, depth_first: bool) -> Result<Facts> {
        let dtype = call.common_dtype([0, 3, 5, 6, 7])?;
        call.require_integer(4)?;
        let size = |input, axis: usize| call.input(input).dims().and_then(|dims| dims.get(axis).cloned());
        let x = |axis| size(0, axis).unwrap_or(Dim::Unknown);
        let (steps, batch, depth) = if self.batch_first { (x(1), x(0), x(2)) } else { (x(0), x(1), x(2)) };
        let stated = call.int("hidden_size")?;
        ensure!(stated.is_none_or(|size| (0..1 << 31).contains(&size)), "its hidden_size is out of range");
        let hidden = stated.map(Dim::Known).or(size(2, 2 - usize::from(depth_first))).unwrap_or(Dim::Unknown);
        let count = Dim::from(self.directions.len());
        let width = &hidden * self.cell.gates() as i64;
        let matrix = |depth| if depth_first { [&count, depth, &width] } else { [&count, &width, depth] };
        let state = if self.batch_first { [&batch, &count, &hidden] } else { [&count, &batch, &hidden] };
        let biases = &width * 2;
        let peepholes = &hidden * 3;
        let expected: [&[&Dim]; 8] = [
            &[&x(0), &x(1), &depth],
            &matrix(&depth),
            &matrix(&hidden),
            &[&count, &biases],
            &[&batch],
            &state,
            &state,
            &[&count, &peepholes],
        ];
        for (index, expected) in expected.iter().enumerate() {
            call.expect_dims(index, expected.iter().copied())?;
        }
        let all = if self.batch_first { [&batch, &steps, &count, &hidden] } else { [&steps, &count, &batch, &hidden] };
        let outputs = [&all[..], &state, &state].into_iter().take(call.outputs);
        Ok(outputs.map(|dims| Fact::tensor(dtype, dims.iter().copied().cloned())).collect())
    }

    /// Fills the outputs. Inputs 1 and 2, the weights, are left to `multiply`.
    pub fn run(
        &self,
        inputs: Inputs<'_>,
        outputs: &mut [Output<'_>],
        threads: &dyn Threads,
        multiply: &Multiply<'_>,
    ) -> Result<()> {
        let shape = inputs.get(0)?.shape;
        let hidden = outputs[0].shape[3];
        let (steps, batch) = if self.batch_first { (shape[1], shape[0]) } else { (shape[0], shape[1]) };
        let mut lengths = scratch::<usize>(&[batch])?;
        lengths.fill(steps);
        if let Some(given) = inputs.optional(4) {
            for (length, &given) in lengths.iter_mut().zip(read::<i64>(given)?.iter()) {
                ensure!((0..=steps as i64).contains(&given), "a sequence length of {given} does not fit {steps} steps");
                *length = given as usize;
            }
        }
        let mut results = [None; 3];
        for (result, output) in results.iter_mut().zip(outputs) {
            *result = Some(SharedSlice::new(output.values::<f32>()?));
        }
        let run = Run { layer: self, inputs, steps, hidden, lengths: &lengths, results, multiply };
        // Directions are independent, so running each on its own thread needs no synchronisation between steps.
        if self.directions.len() == 2 && threads.count() == 2 && steps * batch * hidden * hidden > 1 << 16 {
            let failure = OnceLock::new();
            threads.run(2, &|direction| {
                if let Err(error) = run.direction(direction, &Serial) {
                    failure.get_or_init(|| error);
                }
            });
            return failure.into_inner().map_or(Ok(()), Err);
        }
        (0..self.directions.len()).try_for_each(|direction| run.direction(direction, threads))
    }
}

struct Run<'a> {
    layer: &'a Layer,
    inputs: Inputs<'a>,
    steps: usize,
    hidden: usize,
    lengths: &'a [usize],
    results: [Option<SharedSlice<'a, f32>>; 3],
    multiply: &'a Multiply<'a>,
}

impl Run<'_> {
    fn direction(&self, direction: usize, threads: &dyn Threads) -> Result<()> {
        let &Self { layer, inputs, steps, hidden, lengths, multiply, .. } = self;
        let (gates, backwards) = &layer.directions[direction];
        let count = layer.directions.len();
        let batch = lengths.len();
        let width = layer.cell.gates() * hidden;
        let state_at = |row| hidden * if layer.batch_first { row * count + direction } else { direction * batch + row };
        let result = |index: usize, at: usize| {
            // SAFETY: each position belongs to one direction and one row, and one thread works on those at a time.
            self.results[index].map(|result| unsafe { result.part(at..at + hidden) })
        };
        let own = |index, len: usize| {
            Ok::<_, crate::Error>(inputs.optional_values(index)?.map(|all| &all[direction * len..][..len]))
        };

        let mut from_input = scratch::<f32>(&[steps * batch, width])?;
        if steps > 0 {
            multiply(Weights::Input, direction, inputs.get(0)?.values()?, steps * batch, &mut from_input, threads)?;
        }
        let mut bias = scratch::<f32>(&[2, width])?;
        match own(3, 2 * width)? {
            Some(given) => bias.copy_from_slice(given),
            None => bias.fill(0.0),
        }
        let bias = gates.merge_biases(&mut bias);
        let peepholes = own(7, 3 * hidden)?;

        // The second state is an LSTM's cell, or a GRU's state after its reset.
        let mut states = scratch::<f32>(&[2, batch, hidden])?;
        for (state, input) in states.chunks_exact_mut(batch * hidden).zip([5, 6]) {
            let initial = inputs.optional_values::<f32>(input)?;
            for (row, state) in state.chunks_exact_mut(hidden).enumerate() {
                match initial.filter(|_| lengths[row] > 0) {
                    Some(initial) => state.copy_from_slice(&initial[state_at(row)..][..hidden]),
                    None => state.fill(0.0),
                }
            }
        }
        let (first, second) = states.split_at_mut(batch * hidden);
        let mut from_state = scratch::<f32>(&[batch, width])?;
        let stages: &[_] = if gates.resets_first {
            &[(Weights::Hidden, 2 * hidden), (Weights::Candidate, hidden)]
        } else {
            &[(Weights::Hidden, width)]
        };
        let from_input = SharedSlice::new(&mut from_input);
        let longest = lengths.iter().copied().max().unwrap_or(0);
        for step in (0..steps).map(|step| if *backwards { steps - 1 - step } else { step }) {
            crate::progress(batch * width + 64);
            for (stage, &(weights, columns)) in stages.iter().enumerate() {
                let products = &mut from_state[..batch * columns];
                if step < longest {
                    multiply(weights, direction, if stage == 0 { first } else { second }, batch, products, threads)?;
                }
                let first = SharedSlice::new(first);
                let second = SharedSlice::new(second);
                let products = &*products;
                threads.ranges(batch, 8 * columns, |rows| {
                    for row in rows {
                        let (at, out_at) = match layer.batch_first {
                            true => (row * steps + step, (row * steps + step) * count + direction),
                            false => (step * batch + row, (step * count + direction) * batch + row),
                        };
                        let Some(out) = result(0, out_at * hidden) else { continue };
                        if step >= lengths[row] {
                            out.fill(0.0);
                            continue;
                        }
                        let place = row * hidden..(row + 1) * hidden;
                        // SAFETY: these positions belong to this row alone.
                        let (sums, state, second) = unsafe {
                            let sums = from_input.part(at * width..(at + 1) * width);
                            (sums, first.part(place.clone()), second.part(place))
                        };
                        let product = &products[row * columns..][..columns];
                        gates.advance(weights, Unit { sums, product, bias, peepholes, state, second });
                        out.copy_from_slice(state);
                    }
                    Ok(())
                })?;
            }
        }
        for (index, state) in [(1, first), (2, second)] {
            for (row, state) in state.chunks_exact(hidden).enumerate() {
                result(index, state_at(row)).into_iter().for_each(|out| out.copy_from_slice(state));
            }
        }
        Ok(())
    }
}
