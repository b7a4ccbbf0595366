//! Rules for the operators whose inputs have to agree on sizes. An input that still has the old size is
//! [stretched](super::stretch).

use tensorcell_sdk::Value;

use super::axis::{Axis, Factor, Kind, Layout};
use super::infer::{Outcome, one};
use super::stretch::Fit;
use super::trace::{Step, Traced, Tracer, Undo, refuse_doubt};
use crate::operands::axis_index;

impl Tracer {
    /// The axis that all of these become, which agree at the old sizes or have size 1.
    fn unify<'a>(&mut self, axes: impl IntoIterator<Item = &'a Axis>) -> Traced<Axis> {
        let axes = Vec::from_iter(axes.into_iter().filter(|axis| !axis.is_one()));
        let precision = |axis: &&Axis| {
            let is_named = axis.variables().all(|variable| self.symbols[variable.symbol].name.is_some());
            (
                axis.has(Kind::Batch),
                axis.has(Kind::Changed),
                !axis.is_fixed(),
                axis.old(),
                is_named,
                axis.doubt.is_none(),
            )
        };
        let Some(best) = axes.iter().rev().copied().max_by_key(precision) else { return Ok(Axis::fixed(1)) };
        for axis in axes.iter().filter(|axis| axis.old() != best.old()) {
            let smaller = if axis.old() < best.old() { axis } else { best };
            if smaller.is_changed() {
                return Err("broadcasts an axis that has size 1 only at the old size".into());
            }
        }
        let place = |axis: &Axis| axis.around_batch().map(|[outer, batch, _]| (outer.old(), batch));
        if axes.iter().any(|axis| axis.has(Kind::Batch) && place(axis) != place(best)) {
            self.mixes("pairs the changed axis with another one, or with its items in another order")?;
        }
        let largest = axes.iter().map(|axis| axis.old()).max().unwrap_or(1);
        let mut unified = if best.old() == largest { best.clone() } else { Axis::fixed(largest) };
        // One operand may have the batch, and another the other changed factor.
        if let Some([outer, batch, inner]) = unified.around_batch().filter(|_| !unified.has(Kind::Changed))
            && let Some(other) = axes.iter().find(|axis| axis.has(Kind::Changed))
        {
            unified = match (outer.is_one(), inner.is_one()) {
                (true, _) => Axis::merged([&batch, other]),
                (_, true) => Axis::merged([other, &batch]),
                _ => return Err("pairs two changed sizes that are folded into one axis".into()),
            };
        }
        Ok(unified)
    }

    pub fn broadcast(&mut self, layouts: &[&[Axis]]) -> Traced<Layout> {
        let rank = layouts.iter().map(|layout| layout.len()).max().unwrap_or(0);
        let from_end = |back: usize| layouts.iter().filter_map(move |layout| layout.iter().nth_back(back));
        (0..rank).rev().map(|back| self.unify(from_end(back))).collect()
    }

    /// Makes an input fit the last axes of `to`.
    fn fit_input(&mut self, step: &Step, index: usize, to: &[Axis], fit: Fit) -> Traced<()> {
        let Some(input) = step.wiring.input(index) else { return Ok(()) };
        let stretched = self.stretch(input, to, fit)?;
        self.set_input(step, index, stretched);
        Ok(())
    }

    pub fn element_wise(&mut self, step: &Step, inputs: &[Layout]) -> Outcome {
        let layout = self.broadcast(&Vec::from_iter(inputs.iter().map(Vec::as_slice)))?;
        (0..inputs.len()).try_for_each(|index| self.fit_input(step, index, &layout, Fit::Broadcast))?;
        one(layout)
    }

    pub fn concat(&mut self, step: &Step, inputs: &[Layout]) -> Outcome {
        let rank = inputs[0].len();
        let Some(axis) = axis_index(step.node.attribute("axis").unwrap_or(1), rank) else { return Ok(None) };
        let shared = |index| inputs.iter().filter(move |_| index != axis).map(move |layout: &Layout| &layout[index]);
        let mut layout = (0..rank).map(|index| self.unify(shared(index))).collect::<Traced<Layout>>()?;
        for (index, input) in inputs.iter().enumerate() {
            layout[axis] = input[axis].clone();
            self.fit_input(step, index, &layout, Fit::Exact)?;
        }
        let parts = Vec::from_iter(inputs.iter().map(|input| &input[axis]));
        let old = parts.iter().map(|part| part.old()).sum();
        if parts.iter().any(|part| part.is_changed()) {
            parts.iter().try_for_each(|part| refuse_doubt(part))?;
        }
        layout[axis] = if parts.iter().all(|part| part.is_fixed()) {
            Axis::fixed(old)
        } else if let Some(joined) = joined(&parts) {
            joined
        } else {
            let kind = if parts.iter().any(|part| part.is_changed()) { Kind::Changed } else { Kind::Kept };
            self.symbol(step.node.output(), axis, old, kind)
        };
        one(layout)
    }

    /// The axis that a product sums over.
    fn contracted(&mut self, a: &Axis, b: &Axis) -> Traced<Axis> {
        if a.has(Kind::Batch) || b.has(Kind::Batch) {
            self.mixes("sums over the changed axis")?;
        }
        self.unify([a, b])
    }

    pub fn matmul(&mut self, step: &Step, inputs: &[Layout]) -> Outcome {
        let [a, b, ..] = inputs else { return Ok(None) };
        let (Some(a_inner), Some(b_inner)) = (a.last(), b.get(b.len().saturating_sub(2))) else { return Ok(None) };
        let inner = [self.contracted(a_inner, b_inner)?];
        let (a_stack, a_matrix) = a.split_at(a.len().saturating_sub(2));
        let (b_stack, b_matrix) = b.split_at(b.len().saturating_sub(2));
        let stack = self.broadcast(&[a_stack, b_stack])?;
        let rows = &a_matrix[..a_matrix.len() - 1];
        let columns = &b_matrix[1..];
        self.fit_input(step, 0, &[&stack, rows, &inner].concat(), Fit::Matrix(a_matrix.len()))?;
        self.fit_input(step, 1, &[&stack[..], &inner, columns].concat(), Fit::Matrix(b_matrix.len()))?;
        one([&stack, rows, columns].concat())
    }

    pub fn gemm(&mut self, step: &Step, inputs: &[Layout]) -> Outcome {
        let [a, b, ..] = inputs else { return Ok(None) };
        let transposed = |name| usize::from(step.node.attribute::<i64>(name).unwrap_or(0) != 0);
        let inner_axes = [1 - transposed("transA"), transposed("transB")];
        let inner = self.contracted(&a[inner_axes[0]], &b[inner_axes[1]])?;
        for (index, axis) in inner_axes.into_iter().enumerate() {
            let mut layout = inputs[index].clone();
            layout[axis] = inner.clone();
            self.fit_input(step, index, &layout, Fit::Exact)?;
        }
        let layout = vec![a[1 - inner_axes[0]].clone(), b[1 - inner_axes[1]].clone()];
        self.fit_input(step, 2, &layout, Fit::Broadcast)?;
        one(layout)
    }

    /// `LSTM`, `GRU` and `RNN`: the lengths and the initial states have the batch too.
    pub fn recurrent(&mut self, step: &Step, x: &[Axis]) -> Outcome {
        let batch_axis = usize::from(step.node.attribute::<i64>("layout").unwrap_or(0) == 0);
        let [time, batch, features] = [1 - batch_axis, batch_axis, 2].map(|index| &x[index]);
        if time.has(Kind::Batch) || features.has(Kind::Batch) {
            self.mixes("works along the changed axis")?;
        }
        self.fit_lengths(step, 4, time, batch)?;
        for index in [5, 6] {
            if let Some(mut state) = step.wiring.input(index).and_then(|state| self.layout(state)) {
                state[batch_axis] = self.unify([batch, &state[batch_axis]])?;
                self.fit_input(step, index, &state, Fit::Exact)?;
            }
        }
        Ok(None)
    }

    pub fn reverse_sequence(&mut self, step: &Step, x: &[Axis]) -> Outcome {
        let axis = |name, default| x.get(axis_index(step.node.attribute(name).unwrap_or(default), x.len())?);
        let Some((time, batch)) = axis("time_axis", 0).zip(axis("batch_axis", 1)) else { return Ok(None) };
        self.fit_lengths(step, 1, time, batch)?;
        Ok(None)
    }

    /// The input that holds the length of each item's sequence.
    fn fit_lengths(&mut self, step: &Step, index: usize, time: &Axis, batch: &Axis) -> Traced<()> {
        if time.is_changed() && step.wiring.input(index).is_some_and(|lengths| !self.is_computed(lengths)) {
            return Err("has constant sequence lengths".into());
        }
        self.fit_input(step, index, std::slice::from_ref(batch), Fit::Exact)
    }

    /// Whether the value is, or may be computed from, an input.
    fn is_computed(&self, value: Value) -> bool {
        self.is_reached(value) || (value.producer().is_none() && !value.is_constant())
    }

    /// The mask of an `Attention` is broadcast to the batch, the heads, the queries and the keys.
    pub fn attention(&mut self, step: &Step, inputs: &[Layout]) -> Outcome {
        let [q, k, ..] = inputs else { return Ok(None) };
        if q.iter().skip(1).chain(k.iter().skip(1)).any(|axis| axis.has(Kind::Batch)) {
            self.mixes("works along the changed axis")?;
        }
        let batch = self.unify([&q[0], &k[0]])?;
        for (index, input) in inputs.iter().enumerate().take(3) {
            self.fit_input(step, index, &[std::slice::from_ref(&batch), &input[1..]].concat(), Fit::Exact)?;
        }
        let keys = if step.wiring.input(4).is_some() { Axis::fixed(1) } else { k[k.len() - 2].clone() };
        self.fit_input(step, 3, &[batch, Axis::fixed(1), q[q.len() - 2].clone(), keys], Fit::Matrix(2))?;
        Ok(None)
    }

    /// Both branches of an `If` have to return the same shapes, if they did.
    pub fn branches(&mut self, step: &Step) -> Outcome {
        let mut layouts = Vec::new();
        for (index, &output) in step.wiring.outputs.iter().enumerate() {
            let Some(output) = output else { continue };
            let Some(old) = self.old_shape(output) else { return Ok(None) };
            let results = step.subgraphs.iter().map(|&graph| (graph, graph.outputs()[index]));
            let alike = Vec::from_iter(results.filter(|&(_, result)| self.old_shape(result).as_ref() == Some(&old)));
            let Some(found) = alike.iter().map(|&(_, result)| self.layout(result)).collect::<Option<Vec<_>>>() else {
                return Ok(None);
            };
            let mut layout = self.broadcast(&Vec::from_iter(found.iter().map(Vec::as_slice)))?;
            let is_inner = |tracer: &Self, axis: &Axis| {
                let mut makers = axis.variables().filter_map(|it| tracer.symbols[it.symbol].source.producer());
                makers.any(|node| node.graph() != step.graph && !node.graph().is_main())
            };
            // A size that one branch computes is out of reach of the other, and of the nodes after the `If`.
            let mut reachable = true;
            for (place, axis) in layout.iter_mut().enumerate() {
                if is_inner(self, axis) {
                    *axis = self.symbol(
                        output,
                        place,
                        axis.old(),
                        if axis.is_changed() { Kind::Changed } else { Kind::Kept },
                    );
                    reachable = false;
                }
            }
            if !reachable && found.iter().any(|own| own.iter().zip(&layout).any(|(a, b)| a.is_fixed() != b.is_fixed()))
            {
                return Err("has a branch whose result keeps the old size".into());
            }
            for (graph, result) in alike.into_iter().filter(|_| reachable) {
                self.graph = graph;
                let stretched = self.stretch(result, &layout, Fit::Exact)?;
                if stretched != result {
                    self.note(Undo::Output(graph, index, result));
                    graph.set_output(index, stretched);
                }
            }
            self.graph = step.graph;
            layouts.push(layout);
        }
        Ok(Some(layouts))
    }
}

/// Parts that are multiples of one axis, end to end.
fn joined(parts: &[&Axis]) -> Option<Axis> {
    let inner = |axis: &Axis| {
        let skipped = usize::from(matches!(axis.factors.first(), Some(Factor::Fixed(_))));
        Axis::new(axis.factors[skipped..].iter().copied())
    };
    let unit = inner(parts[0]);
    let total: i64 = parts.iter().map(|part| part.old()).sum();
    let count = total.checked_div(unit.old()).filter(|_| parts.iter().all(|part| inner(part) == unit))?;
    Some(Axis::merged([&Axis::fixed(count), &unit]))
}
