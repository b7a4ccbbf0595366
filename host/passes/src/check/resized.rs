//! The check of a model whose fixed sizes were made dynamic.
//!
//! At the old sizes it has to equal the original. Along an axis on which the original treats items independently, it
//! has to give the original's results for each item of a larger batch. Along any other axis the original says nothing
//! about other sizes, so it only has to run.

use std::ops::Range;
use std::sync::Arc;

use tensorcell_base::{Message, Setting, message};
use tensorcell_ir::{Dim, Module, Name, Tensor};
use tensorcell_ops::Value;
use tensorcell_sandbox::RelativeMeter;

use super::difference::difference;
use super::discontinuities::Tape;
use super::evaluator::{Evaluator, Resources};
use super::items::{self, Items};
use super::prepared::{Prepared, inline_functions};
use super::recording::{Recording, RecordingOptions};
use super::samples::{InputGenerator, Inputs, Recipe, Sample};
use super::{Checking, seeds};

/// A size that was asked for is run if it is at most this many times the old one.
const MAX_GROWTH: usize = 4;

/// What the caller will use the model with.
#[derive(Clone, Debug, Default)]
pub(crate) struct Intended {
    /// Sizes that dynamic ones are about to be fixed to.
    pub sizes: Vec<(Name, usize)>,
    /// Inputs of any size, for a model that refuses the generated samples.
    pub inputs: Inputs,
}

/// A size that has become dynamic.
pub(crate) struct Resized {
    pub name: Name,
    pub old: usize,
    /// What messages call it.
    pub label: String,
}

pub(crate) enum Rejection {
    /// The new model is wrong, or does not run.
    Wrong(String),
    /// The check cannot tell.
    Impossible(Message),
}

use Rejection::{Impossible, Wrong};

/// Where samples come from.
#[derive(Clone, Copy)]
enum Source {
    Generated(Recipe),
    Given,
}

struct Trial<'a> {
    checking: &'a Checking,
    old: Prepared,
    new: Prepared,
    sizes: &'a [Resized],
    resources: Resources,
    source: Source,
}

impl Checking {
    /// Returns what was checked, a line for each run. With `is_edited`, a size that was 1 has to be a batch.
    pub fn check_resized(
        &self,
        [before, after]: [&Module; 2],
        sizes: &[Resized],
        is_edited: bool,
    ) -> Result<Vec<String>, Rejection> {
        let meter = Arc::new(RelativeMeter::unlimited());
        let [mut old, mut new] = [before.clone(), after.clone()];
        seeds::seed_kept(&mut old, &mut new, before.node_bound());
        for module in [&mut old, &mut new] {
            inline_functions(module, &self.operators).map_err(|reason| Impossible(reason.into()))?;
            seeds::seed_rest(module, before.node_bound());
        }
        let [old, new] = [old, new].map(|module| Prepared::new(module, &self.operators, &meter));
        let resources = Resources::new(&meter);
        let mut trial = Trial { checking: self, old, new, sizes, resources, source: Source::Given };

        trial.compare_at_old_sizes()?;
        let old_sizes = Vec::from_iter(sizes.iter().map(|size| size.old));
        let mut lines = vec![format!("with {}: the original's results", trial.describe(&old_sizes, |_| true))];
        let mut is_batch = Vec::new();
        for (index, size) in sizes.iter().enumerate() {
            let count = if size.old == 1 { 3 } else { size.old + 1 };
            let at = format!("with {} = {count}", size.label);
            let outcome = trial.compare_items(index, count).map_err(|rejection| rejection.at(&at))?;
            is_batch.push(outcome.is_ok());
            match outcome {
                Ok(()) => lines.push(format!("{at}: the original's results, item by item")),
                Err(reason) if size.old == 1 && is_edited => {
                    let rule = "a size that was 1 can only be followed as a batch of independent items";
                    return Err(Wrong(format!("{at}, {reason}, and {rule}")));
                }
                Err(_) => {}
            }
        }
        if is_batch.contains(&false) {
            let other = trial.run_at_other_sizes(&is_batch)?;
            let at = trial.describe(&other, |index| !is_batch[index]);
            lines.push(format!("with {at}: it runs. The original has no results to compare these with"));
        }
        Ok(lines)
    }
}

impl Rejection {
    fn at(self, sizes: &str) -> Self {
        if let Wrong(reason) = self { Wrong(format!("{sizes}, {reason}")) } else { self }
    }
}

impl Trial<'_> {
    fn describe(&self, values: &[usize], is_shown: impl Fn(usize) -> bool) -> String {
        let shown = (0..values.len()).filter(|&index| is_shown(index));
        Vec::from_iter(shown.map(|index| format!("{} = {}", self.sizes[index].label, values[index]))).join(" and ")
    }

    /// The outputs of one of the models.
    fn run(&self, model: &Prepared, sample: &Sample) -> Result<Vec<Value>, Rejection> {
        let evaluator = Evaluator::new(model, &self.resources, Tape::new(0.));
        let no_graphs = Default::default();
        let options = RecordingOptions { graphs: Some(&no_graphs), values: None, ignores_refusals: false };
        let recording = Recording::new(evaluator, sample, options).map_err(Wrong)?;
        if let Some(failure) = model.nodes(Module::MAIN).iter().find_map(|node| recording.failures.get(node)) {
            return Err(Impossible(failure.reason().into()));
        }
        let output = |id| recording.values.get(&id).cloned().or_else(|| super::evaluator::stored(model, id));
        let outputs = model.outputs(Module::MAIN).map(output).collect::<Option<_>>();
        outputs.ok_or_else(|| Impossible("an output cannot be computed from sample inputs".into()))
    }

    /// Inputs in which the changed axes have these sizes.
    fn sample(&self, values: &[usize]) -> Result<Sample, Rejection> {
        let sample = match self.source {
            Source::Generated(recipe) => {
                let mut module = self.new.module.clone();
                let size = |dim: &Dim| self.sizes.iter().position(|size| dim.name() == Some(&size.name));
                let fixed = |_, dim: &Dim| size(dim).map_or(dim.clone(), |index| values[index].into());
                for input in module[Module::MAIN].inputs.clone() {
                    module.declare(input, module[input].declared.as_ref().map(|ty| ty.map_dims(&fixed)));
                }
                module.refresh(&self.new.registry);
                let model = Prepared::new(module, &self.checking.operators, &self.resources.meter);
                InputGenerator::new(&model).sample(recipe)
            }
            Source::Given => {
                let inputs = self.checking.intended.inputs.clone();
                let given = Sample { inputs, recipe: Recipe::series()[0][0], dynamic_axes: 0 };
                values.iter().enumerate().try_fold(given, |sample, (index, &size)| self.window(&sample, index, 0..size))
            }
        };
        sample.ok_or_else(|| Impossible("no sample of its inputs can be made".into()))
    }

    /// The part of a sample at these indices of one changed size.
    fn window(&self, sample: &Sample, size: usize, indices: Range<usize>) -> Option<Sample> {
        let module = &self.new.module;
        let mut window = sample.clone();
        for input in module[Module::MAIN].inputs.iter().map(|&input| &module[input]) {
            let dims = input.declared.as_ref().and_then(|ty| ty.tensor()?.dims.as_deref()).unwrap_or_default();
            for (axis, _) in dims.iter().enumerate().filter(|(_, dim)| dim.name() == Some(&self.sizes[size].name)) {
                let (_, tensor) = window.inputs.iter_mut().find(|(name, _)| *name == input.name)?;
                *tensor = items::take(tensor, axis, indices.clone())?;
            }
        }
        Some(window)
    }

    /// The name of an output, and the tolerance of the types that it is computed in.
    fn output(&self, index: usize) -> (&Name, f64) {
        let id = self.old.module[Module::MAIN].outputs[index];
        (&self.old.module[id].name, self.old.tolerance(id))
    }

    /// Also settles on a source of samples that the original accepts.
    fn compare_at_old_sizes(&mut self) -> Result<(), Rejection> {
        let old_sizes = Vec::from_iter(self.sizes.iter().map(|size| size.old));
        let [_, recipes] = Recipe::series();
        let given = (!self.checking.intended.inputs.is_empty()).then_some(Source::Given);
        let mut tried = Vec::new();
        let mut refusal = None;
        for source in recipes.into_iter().map(Source::Generated).chain(given) {
            self.source = source;
            let Some(sample) = self.sample(&old_sizes).ok().filter(|it| !tried.contains(&it.inputs)) else { continue };
            let expected = match self.run(&self.old, &sample) {
                Err(Wrong(reason)) => {
                    refusal.get_or_insert(reason);
                    tried.push(sample.inputs);
                    continue;
                }
                outcome => outcome?,
            };
            let found = self.run(&self.new, &sample).map_err(|rejection| rejection.at("at the old sizes"))?;
            for (index, (expected, found)) in expected.iter().zip(&found).enumerate() {
                let (name, tolerance) = self.output(index);
                if let Some(difference) = difference(expected, found, tolerance) {
                    return Err(Wrong(format!("at the old sizes, output {name:?} {difference}")));
                }
            }
            return Ok(());
        }
        let refusal = refusal.unwrap_or("none can be made".into());
        Err(Impossible(message![
            format!("on sample inputs, {refusal} (give some that suit the model with "),
            Setting::CheckInputs,
            ")"
        ]))
    }

    /// Compares a batch of `count` items with the original's runs on overlapping parts of it. The inner error says why
    /// the size is no batch.
    fn compare_items(&self, size: usize, count: usize) -> Result<Result<(), String>, Rejection> {
        let old = self.sizes[size].old;
        let mut values = Vec::from_iter(self.sizes.iter().map(|size| size.old));
        values[size] = count;
        let sample = self.sample(&values)?;
        let mut parts = Vec::new();
        for first in 0..=count - old {
            let window = self.window(&sample, size, first..first + old);
            match window.map(|window| self.run(&self.old, &window)) {
                Some(Ok(outputs)) => parts.push(outputs),
                Some(Err(Impossible(reason))) => return Err(Impossible(reason)),
                _ => return Ok(Err("the original does not run on each item".into())),
            }
        }
        // With one item in each run, the original cannot show whether it keeps items apart.
        if old > 1 && !(0..parts[0].len()).all(|output| self.keeps_items_apart(output, &parts, old)) {
            return Ok(Err("the original combines its items".into()));
        }
        let whole = match self.run(&self.new, &sample) {
            Err(Wrong(reason)) if old > 1 => return Ok(Err(reason)),
            outcome => outcome?,
        };
        let mut has_items = false;
        for (output, found) in whole.iter().enumerate() {
            let (name, tolerance) = self.output(output);
            if parts.iter().all(|part| difference(&part[output], found, tolerance).is_none()) {
                continue;
            }
            let fits = |(parts, found): &(Vec<&Tensor>, &Tensor)| {
                parts.iter().all(|part| items::grows_in_proportion(part, old, found, count))
            };
            let Some((expected, found)) = tensors(&parts, output).zip(found.tensor().ok()).filter(fits) else {
                return Ok(Err(format!("output {name:?} has no result for each item")));
            };
            let pair = |(first, tensor)| {
                let part = Items { tensor, count: old, chosen: 0..old };
                [part, Items { tensor: found, count, chosen: first..first + old }]
            };
            let pairs = Vec::from_iter(expected.into_iter().enumerate().map(pair));
            if let Err(difference) = items::agree(&pairs, &self.strides(output, found, count), tolerance) {
                let reason = format!("output {name:?} {difference} beside the original's results for each item");
                return if old > 1 { Err(Wrong(reason)) } else { Ok(Err(reason)) };
            }
            has_items = true;
        }
        Ok(if has_items { Ok(()) } else { Err("no output has a result for each item".into()) })
    }

    fn strides(&self, output: usize, tensor: &Tensor, count: usize) -> Vec<usize> {
        let module = &self.new.module;
        items::strides(tensor, count, module[module[Module::MAIN].outputs[output]].fact.dims())
    }

    /// Whether two runs of the original agree on the items that they share, which have moved by one place.
    fn keeps_items_apart(&self, output: usize, parts: &[Vec<Value>], count: usize) -> bool {
        let Some(&[first, second]) = tensors(parts, output).as_deref() else { return false };
        let shared =
            [Items { tensor: first, count, chosen: 1..count }, Items { tensor: second, count, chosen: 0..count - 1 }];
        let strides = self.strides(output, first, count);
        first == second || items::agree(&[shared], &strides, self.output(output).1).is_ok()
    }

    /// Finds other sizes for the axes that are no batch, at which the model runs.
    fn run_at_other_sizes(&self, is_batch: &[bool]) -> Result<Vec<usize>, Rejection> {
        // Strides and windows may need a multiple, and a table of positions a smaller size.
        let steps: [fn(usize) -> usize; 5] =
            [|old| old + 3, |old| 2 * old, |old| old + 32, |old| old / 2, |old| old - 1];
        let mut tried = Vec::new();
        let mut first_refusal = None;
        for step in steps {
            let value = |(size, &is_batch): (&Resized, &bool)| {
                let mut intended = self.checking.intended.sizes.iter().filter(|(name, _)| *name == size.name);
                match intended.find(|(_, new)| (1..=MAX_GROWTH * size.old).contains(new)) {
                    _ if is_batch => size.old,
                    Some(&(_, new)) => new,
                    None => step(size.old),
                }
            };
            let values = Vec::from_iter(self.sizes.iter().zip(is_batch).map(value));
            if values.contains(&0) || tried.contains(&values) {
                continue;
            }
            let at = format!("with {}", self.describe(&values, |index| !is_batch[index]));
            match self.sample(&values).and_then(|sample| self.run(&self.new, &sample)) {
                Ok(_) => return Ok(values),
                Err(rejection) => _ = first_refusal.get_or_insert(rejection.at(&at)),
            }
            tried.push(values);
        }
        Err(first_refusal.unwrap_or(Impossible("no other size was tried".into())))
    }
}

/// One output of each run, if it is a tensor.
fn tensors(runs: &[Vec<Value>], output: usize) -> Option<Vec<&Tensor>> {
    runs.iter().map(|outputs| outputs[output].tensor().ok()).collect()
}
