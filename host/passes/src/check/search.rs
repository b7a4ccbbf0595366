//! Which samples a model gets, and in which order.

use std::time::Duration;

use foldhash::HashSet;
use tensorcell_base::{Message, Setting, message};
use tensorcell_sandbox::RelativeMeter;

use super::prepared::Prepared;
use super::samples::{InputGenerator, Inputs, Recipe, Sample};

/// Once the original model has run this long, no more samples are tried for a task that is already done.
const SOFT_TIME_LIMIT: Duration = Duration::from_secs(10);
/// Once it has run this long, no more samples are tried at all.
const HARD_TIME_LIMIT: Duration = Duration::from_secs(30);
/// The time for a larger size is estimated from a sample of this size.
const TIMED_SIZE: usize = 50;

/// The outcome of one sample.
pub(super) enum Attempt {
    /// The model refuses it, for this reason.
    Refused(String),
    /// It has run. If it `suits` the model, its sizes are worth varying. The run had this many dynamic axes.
    Ran { suits: bool, dynamic_axes: usize },
}

/// Work that needs samples of a model's inputs.
pub(super) trait Task {
    type Error;

    /// Whether it looks for extreme values, and so needs the special rows of tables.
    const NEEDS_EXTREME_VALUES: bool;

    /// With `ignores_refusals`, the run continues past nodes that refuse the sample.
    fn attempt(&mut self, sample: &Sample, ignores_refusals: bool) -> Result<Attempt, Self::Error>;

    /// Sizes that dynamic axes should have in some sample.
    fn sizes(&self) -> Vec<usize> {
        Vec::new()
    }

    /// Rows of tables that indices should reach in some sample.
    fn indices(&self) -> Vec<i64> {
        Vec::new()
    }

    /// Whether the samples so far are enough.
    fn is_done(&self) -> bool;
}

pub(super) struct Search<'a> {
    model: &'a Prepared,
    given: &'a Inputs,
    meter: &'a RelativeMeter,
    /// Hashes of the samples that were tried. Recipes that differ in dynamic dimensions are alike for a model that has
    /// none.
    tried: HashSet<u64>,
    /// Whether the model has accepted a sample.
    has_run: bool,
    /// Why the model refused the first sample that it did refuse.
    refusal: Option<String>,
}

impl<'a> Search<'a> {
    /// Inputs that are `given` take the place of the samples.
    pub fn new(model: &'a Prepared, given: &'a Inputs, meter: &'a RelativeMeter) -> Self {
        Self { model, given, meter, tried: HashSet::default(), has_run: false, refusal: None }
    }

    pub fn run<T: Task>(&mut self, task: &mut T) -> Result<(), T::Error> {
        let series = Recipe::series();
        if !self.given.is_empty() {
            let sample = Sample { inputs: self.given.clone(), recipe: series[0][0], dynamic_axes: 0 };
            let has_run = self.attempt(task, &sample, false)?.is_some();
            return if has_run && !task.is_done() { self.attempt(task, &sample, true).map(drop) } else { Ok(()) };
        }
        let generator = InputGenerator::new(self.model);
        let mut suitable = None;
        for recipes in &series {
            let mut is_first = true;
            for sample in recipes.iter().filter_map(|&recipe| generator.sample(recipe)) {
                // However slow the model is, it gets a sample of each series.
                let is_first = std::mem::take(&mut is_first);
                if !(self.may_go_on(task) || (is_first && !self.meter.should_stop())) {
                    break;
                }
                match self.attempt(task, &sample, false)? {
                    Some((suits, dynamic_axes)) if suits || task.is_done() => {
                        suitable = Some((sample.recipe, dynamic_axes))
                    }
                    _ => continue,
                }
                break;
            }
        }
        let recipes = (0..series[0].len()).flat_map(|index| series.iter().map(move |recipes| recipes[index]));
        for recipe in recipes {
            if task.is_done() || !self.may_go_on(task) {
                break;
            }
            if let Some(sample) = generator.sample(recipe) {
                self.attempt(task, &sample, true)?;
            }
        }
        if let Some((recipe, _)) = suitable.filter(|_| T::NEEDS_EXTREME_VALUES) {
            // Long sequences need fewer runs, if the model takes them.
            for recipe in [recipe.with_length(40), recipe] {
                let mut has_run = false;
                for sample in generator.special_indices(recipe) {
                    if self.meter.baseline_time() < HARD_TIME_LIMIT {
                        has_run |= self.attempt(task, &sample, false)?.is_some();
                    }
                }
                if has_run {
                    break;
                }
            }
        }
        let indices = task.indices();
        let further = |(recipe, dynamic_axes): (Recipe, _)| {
            indices.iter().map(move |&index| recipe.with_first_index(index)).chain(recipe.variations(dynamic_axes))
        };
        for recipe in suitable.into_iter().flat_map(further) {
            if let Some(sample) = generator.sample(recipe).filter(|_| self.may_go_on(task)) {
                self.attempt(task, &sample, false)?;
            }
        }
        match suitable {
            Some((recipe, 1..)) => self.try_sizes(task, &generator, recipe),
            _ => Ok(()),
        }
    }

    /// Runs the sizes that the task requests. A smaller sample first shows whether there is time for a large one.
    fn try_sizes<T: Task>(
        &mut self,
        task: &mut T,
        generator: &InputGenerator<'_>,
        recipe: Recipe,
    ) -> Result<(), T::Error> {
        let mut times_per_position = [None; 2];
        for size in task.sizes() {
            let recipes = recipe.with_size(size).into_iter().zip(recipe.with_size(TIMED_SIZE));
            for ((large, timed), time_per_position) in recipes.zip(&mut times_per_position) {
                if size > TIMED_SIZE && time_per_position.is_none() {
                    let before = self.meter.baseline_time();
                    if let Some(sample) = generator.sample(timed).filter(|_| self.may_go_on(task)) {
                        self.attempt(task, &sample, false)?;
                    }
                    *time_per_position = Some((self.meter.baseline_time() - before) / TIMED_SIZE as u32);
                }
                let expected = time_per_position.unwrap_or_default() * size as u32;
                let has_time = self.may_go_on(task) && expected * 2 < SOFT_TIME_LIMIT.min(self.meter.time_left());
                if let Some(sample) = has_time.then(|| generator.sample(large)).flatten() {
                    self.attempt(task, &sample, false)?;
                }
            }
        }
        Ok(())
    }

    /// Why the task is not done: its own reason, `gap`, unless the model has refused every sample.
    pub fn explain(self, gap: Message) -> Message {
        match self.refusal.filter(|_| !self.has_run) {
            Some(refusal) if self.given.is_empty() => {
                message![
                    format!("on sample inputs, {refusal} (give some that suit the model with "),
                    Setting::CheckInputs,
                    ")"
                ]
            }
            Some(refusal) => format!("on the given inputs, {refusal}").into(),
            None => gap,
        }
    }

    fn may_go_on(&self, task: &impl Task) -> bool {
        let limit = if task.is_done() { SOFT_TIME_LIMIT } else { HARD_TIME_LIMIT };
        self.meter.baseline_time() < limit && !self.meter.should_stop()
    }

    /// If the sample is new and has run, whether it suits the model, and its dynamic axes.
    fn attempt<T: Task>(
        &mut self,
        task: &mut T,
        sample: &Sample,
        ignores_refusals: bool,
    ) -> Result<Option<(bool, usize)>, T::Error> {
        let key = std::hash::BuildHasher::hash_one(self.tried.hasher(), (&sample.inputs, ignores_refusals));
        if self.tried.contains(&key) {
            return Ok(None);
        }
        match task.attempt(sample, ignores_refusals)? {
            Attempt::Refused(reason) => {
                self.tried.insert(key);
                self.refusal.get_or_insert(reason);
                Ok(None)
            }
            Attempt::Ran { suits, dynamic_axes } => {
                self.has_run |= !ignores_refusals;
                // The recipe also decides the sizes of synthetic values.
                self.tried.extend((dynamic_axes == sample.dynamic_axes).then_some(key));
                Ok(Some((suits, dynamic_axes)))
            }
        }
    }
}
