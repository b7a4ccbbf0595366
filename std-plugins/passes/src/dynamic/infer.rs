//! The rule for each node, and the layouts that follow from the host's symbolic sizes where there is no other rule.

use tensorcell_sdk::{Dim, Value, opset};

use super::axis::{Axis, Kind, Layout};
use super::trace::{Step, Traced, Tracer, dims};
use crate::operands::{axis_index, list};
use crate::traits::{self, BROADCASTING, ELEMENT_WISE, READS_ONLY_SHAPES};

/// The layouts of a node's outputs, or `None` if they are left to the host's sizes.
pub type Outcome = Traced<Option<Vec<Layout>>>;

pub fn one(layout: Layout) -> Outcome {
    Ok(Some(vec![layout]))
}

/// Refuses an operator that is told the sizes of its result, if a constant among them may follow from an old size.
fn check_given_sizes(operator: &str, x: &[Axis], result: &[Axis]) -> Traced<()> {
    let is_suspect: fn(i64, i64) -> bool = match operator {
        "ConvTranspose" | "MaxUnpool" => |_, _| true,
        "TopK" => |from, to| to == from || (to > 2 && to == from / 2),
        "CenterCropPad" | "GridSample" => |from, to| to == from,
        _ => return Ok(()),
    };
    let fixed = x.iter().zip(result).filter(|(from, to)| from.has(Kind::Changed) && to.is_fixed());
    match fixed.map(|(from, to)| (from.old(), to.old())).find(|&(from, to)| is_suspect(from, to)) {
        Some((from, to)) => Err(format!("makes {to} of the old size {from}, and nothing shows whether {to} changes")),
        None => Ok(()),
    }
}

impl Tracer {
    /// Edits the node as needed, and gives a layout for each output that has one.
    pub fn apply_rule(&mut self, step: &Step) -> Traced<Vec<Option<Layout>>> {
        let operator = step.wiring.operator.as_str();
        if traits::has(operator, READS_ONLY_SHAPES) {
            return Ok(self.inferred(step));
        }
        self.check_loop(step)?;
        let inputs: Option<Vec<_>> = step.inputs().map(|input| self.layout(input)).collect();
        let output = step.outputs().next().and_then(|output| self.old_shape(output));
        let (Some(inputs), Some(output)) = (inputs, output) else { return self.untraced(step) };
        let x = inputs.first().map_or(&[][..], Vec::as_slice);
        self.check_counts(step, x, &output)?;
        self.check_coupled_axes(step, x)?;
        let outcome = match operator {
            _ if step.is_reshape && x.iter().any(Axis::is_changed) => self.gather_as_reshape(step, x, &output),
            "Reshape" => self.reshape(step, x, &output),
            "Flatten" => self.flatten(step, x),
            "Squeeze" => self.squeeze(step, x),
            "Unsqueeze" => self.unsqueeze(step, x, output.len()),
            "Transpose" => self.transpose(step, x),
            "Expand" | "Tile" | "ConstantOfShape" | "Range" => self.generate(step, x),
            "Slice" => self.slice(step, x),
            "Split" => self.split(step, x),
            "Gather" => self.gather(step, &inputs),
            "GatherND" | "GatherElements" | "ScatterND" | "ScatterElements" | "Scatter" => self.indexed(step, &inputs),
            "Resize" => self.resize(step, x, &output),
            "Concat" => self.concat(step, &inputs),
            "MatMul" | "MatMulInteger" => self.matmul(step, &inputs),
            "Gemm" => self.gemm(step, &inputs),
            "LSTM" | "GRU" | "RNN" => self.recurrent(step, x),
            "Attention" => self.attention(step, &inputs),
            "ReverseSequence" => self.reverse_sequence(step, x),
            "If" => self.branches(step),
            "PRelu" => self.element_wise(step, &inputs),
            _ if traits::has(operator, BROADCASTING) => self.element_wise(step, &inputs),
            // Other inputs are single values, or only give a type.
            _ if traits::has(operator, ELEMENT_WISE) && x.len() == output.len() && step.outputs().count() == 1 => {
                return Ok(vec![Some(x.to_vec())]);
            }
            _ => Ok(None),
        };
        let layouts = outcome?.map_or_else(|| self.inferred(step), |it| it.into_iter().map(Some).collect());
        if let Some(Some(result)) = layouts.first() {
            check_given_sizes(operator, x, result)?;
        }
        if step.subgraphs.is_empty() {
            self.check_batch(&inputs, &layouts)?;
        }
        Ok(layouts)
    }

    /// A size that the host knows to be an input's is that input's axis. Any other gets a symbol.
    pub fn inferred(&mut self, step: &Step) -> Vec<Option<Layout>> {
        let mut known = Vec::new();
        for input in step.inputs() {
            let layout = self.layout(input).filter(|layout| !layout.iter().all(Axis::is_fixed));
            known.extend(layout.into_iter().flat_map(|layout| dims(input).into_iter().zip(layout).enumerate()));
        }
        let first = step.wiring.input(0).and_then(|input| self.layout(input)).unwrap_or_default();
        let kind = if self.reaches(step) { Kind::Changed } else { Kind::Kept };
        let mut layout = |output: Value| {
            let old = self.old_shape(output)?;
            let new = output.shape().filter(|new| new.len() == old.len())?;
            let mut axis = |index: usize| {
                let Dim::Symbolic(text) = &new[index] else {
                    let kept = first.get(index).filter(|axis| axis.is_fixed() && axis.old() == old[index]);
                    return kept.cloned().unwrap_or_else(|| Axis::fixed(old[index]));
                };
                let same = known.iter().filter(|(_, (dim, _))| *dim == new[index]);
                let of_input = same.min_by_key(|(place, _)| *place != index).map(|(_, (_, axis))| axis);
                let seen = self.seen.get(text).filter(|seen| seen.graph.is_main() || seen.graph == step.graph);
                let found = of_input.or(seen.map(|seen| &seen.axis)).filter(|axis| axis.old() == old[index]).cloned();
                found.unwrap_or_else(|| self.symbol(output, index, old[index], kind))
            };
            Some((0..old.len()).map(&mut axis).collect())
        };
        step.outputs().map(&mut layout).collect()
    }

    /// A node with a shape that the old sizes do not decide. It stays as it is, unless its constants look outdated.
    fn untraced(&mut self, step: &Step) -> Traced<Vec<Option<Layout>>> {
        // A body is visited before its node, so its inputs count as reached from the start.
        if !step.graph.is_main() && step.inputs().any(|input| input.producer().is_none() && !input.is_constant()) {
            self.reach(step.outputs().collect());
        }
        if !self.reaches(step) {
            return Ok(self.inferred(step));
        }
        self.check_constant_sizes(step)?;
        let layouts = self.inferred(step);
        let inputs = Vec::from_iter(step.inputs().filter_map(|input| self.layout(input)));
        if step.subgraphs.is_empty() && !traits::has(&step.wiring.operator, ELEMENT_WISE) {
            self.check_batch(&inputs, &layouts)?;
        }
        Ok(layouts)
    }

    /// Refuses a node whose shapes are not traced, if its list of sizes may hold an old one.
    pub fn check_constant_sizes(&self, step: &Step) -> Traced<()> {
        let operator = step.wiring.operator.as_str();
        let (place, attribute) = match operator {
            "Reshape" | "Expand" => (1, "shape"),
            "Split" => (1, "split"),
            "Slice" => (2, "ends"),
            "Resize" => (3, "sizes"),
            _ => return Ok(()),
        };
        let written = super::index::written(step, attribute, place).unwrap_or_default();
        let is_old = |size: &i64| self.requested.contains(size) && (*size > 1 || operator != "Expand");
        let is_open = |dim: &Dim| dim.fixed().is_none_or(|size| size <= 0);
        let is_rigid = operator == "Reshape" && !written.is_empty() && !written.iter().any(is_open);
        if is_rigid || written.iter().filter_map(Dim::fixed).any(|size| is_old(&size)) {
            return Err("has constant sizes that may follow from an old size, and its input cannot be traced".into());
        }
        Ok(())
    }

    /// Refuses a loop whose number of iterations or initial state may follow from an old size. Only a `Loop` lets a
    /// state of one item grow by broadcasting.
    fn check_loop(&self, step: &Step) -> Traced<()> {
        let is_loop = step.wiring.operator == "Loop";
        if !(is_loop || step.wiring.operator == "Scan") || !self.reaches(step) {
            return Ok(());
        }
        let is_old = |size: &i64| self.requested.contains(size) && (*size > 1 || !is_loop);
        let count = step.wiring.input(0).filter(|_| is_loop).and_then(|count| count.elements()?.first()?.fixed());
        let fixed = step.inputs().filter(|&input| !self.is_reached(input)).filter_map(|input| self.old_shape(input));
        match fixed.flatten().chain(count).find(is_old) {
            Some(size) => Err(format!("has a count or a state of size {size}, and nothing shows whether that changes")),
            None => Ok(()),
        }
    }

    /// Each output has to hold each batch of the inputs once.
    fn check_batch(&mut self, inputs: &[Layout], outputs: &[Option<Layout>]) -> Traced<()> {
        let batches = |layout: &Layout| {
            let variables = layout.iter().flat_map(Axis::variables);
            Vec::from_iter(variables.filter(|it| it.kind == Kind::Batch).map(|it| it.symbol))
        };
        for symbol in inputs.iter().flat_map(batches) {
            for output in outputs {
                match output.as_ref().map(|layout| batches(layout).iter().filter(|&&it| it == symbol).count()) {
                    Some(1) => {}
                    Some(0) => self.mixes("has a result without the changed axis")?,
                    Some(_) => self.mixes("has a result with the changed axis twice")?,
                    None => self.mixes("has a result whose shape is not known")?,
                }
            }
        }
        Ok(())
    }

    /// Refuses changes to the axes along which an operator combines elements although it keeps their number.
    fn check_coupled_axes(&mut self, step: &Step, x: &[Axis]) -> Traced<()> {
        if !x.iter().any(Axis::is_changed) {
            return Ok(());
        }
        let rank = x.len();
        let axis = |default| axis_index(step.node.attribute("axis").unwrap_or(default), rank).unwrap_or(0);
        let only = |axis: usize| axis..axis + 1;
        let coupled = match step.wiring.operator.as_str() {
            "Softmax" | "LogSoftmax" | "Hardmax" if opset("") < Some(13) => axis(1)..rank,
            "Softmax" | "LogSoftmax" | "Hardmax" | "LpNormalization" | "TopK" => only(axis(-1)),
            "LayerNormalization" | "RMSNormalization" => axis(-1)..rank,
            "CumSum" => list(step.node, "axis", 1).and_then(|it| axis_index(*it.first()?, rank)).map_or(0..0, only),
            "Trilu" => rank.saturating_sub(2)..rank,
            "AveragePool" | "MaxPool" | "LpPool" => {
                let kernel: Vec<i64> = step.node.attribute("kernel_shape").unwrap_or_default();
                let pads: Vec<i64> = step.node.attribute("pads").unwrap_or_default();
                let is_whole = |(axis, &size): (&Axis, &i64)| axis.has(Kind::Changed) && axis.old() == size;
                if pads.iter().all(|&pad| pad == 0) && x.iter().skip(2).zip(&kernel).any(is_whole) {
                    return Err("has a window as large as its input, and nothing shows whether it grows too".into());
                }
                2..rank
            }
            "Conv" | "ConvTranspose" | "InstanceNormalization" | "GroupNormalization" | "LRN" => 1..rank,
            "BatchNormalization" => only(1),
            _ => 0..0,
        };
        if x.get(coupled).is_some_and(|axes| axes.iter().any(|axis| axis.has(Kind::Batch))) {
            self.mixes("works along the changed axis")?;
        }
        Ok(())
    }
}
