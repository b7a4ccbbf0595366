//! Comparing the two models on one sample after another.

use tensorcell_ir::Module;

use super::changes::Changes;
use super::comparison::{Comparison, Mismatch};
use super::coverage::Coverage;
use super::difference::is_within_noise;
use super::discontinuities::Tape;
use super::evaluator::{Evaluator, Resources};
use super::recording::{Recording, RecordingOptions};
use super::samples::Sample;
use super::search::{Attempt, Task};
use super::thresholds::{compared_indices, thresholds};

pub(super) struct EquivalenceCheck<'a> {
    changes: &'a Changes<'a>,
    resources: &'a Resources,
    /// What the pass declares, or 0.
    tolerance: f64,
    pub coverage: Coverage,
}

impl<'a> EquivalenceCheck<'a> {
    pub fn new(changes: &'a Changes<'a>, resources: &'a Resources, tolerance: f64) -> Self {
        Self { changes, resources, tolerance, coverage: Coverage::default() }
    }

    fn record(&self, evaluator: Evaluator<'a>, sample: &Sample, ignores_refusals: bool) -> Result<Recording, String> {
        let wanted = RecordingOptions {
            graphs: Some(&self.changes.graphs),
            values: Some(&self.changes.nearby),
            ignores_refusals,
        };
        Recording::new(evaluator, sample, wanted)
    }

    fn comparison<'b>(&'b mut self, recording: &'b Recording) -> Comparison<'b> {
        Comparison::new(self.changes, self.resources, recording, &mut self.coverage, self.tolerance)
    }

    /// Some models amplify rounding past any tolerance. A difference is attributed to that if no region has one in
    /// isolation, and random rounding in the changed nodes moves the old model as far. Returns whether the sample
    /// checks everything.
    fn recheck_if_noise(
        &mut self,
        mismatch: Mismatch,
        recording: &Recording,
        sample: &Sample,
        ignores_refusals: bool,
    ) -> Result<bool, Mismatch> {
        let Some((value, difference)) = &mismatch.found else { return Err(mismatch) };
        let mut evaluator = Evaluator::new(self.changes.old, self.resources, recording.tape.rewound());
        evaluator.perturbed = Some(&self.changes.nodes);
        let noisy =
            self.record(evaluator, sample, ignores_refusals).ok().and_then(|mut noisy| noisy.values.remove(value));
        match recording.values.get(value).zip(noisy) {
            Some((expected, noisy)) if is_within_noise(difference, expected, &noisy) => {
                let mut comparison = self.comparison(recording);
                comparison.synchronises = true;
                comparison.run(sample)
            }
            _ => Err(mismatch),
        }
    }
}

impl Task for EquivalenceCheck<'_> {
    type Error = Mismatch;
    const NEEDS_EXTREME_VALUES: bool = false;

    fn attempt(&mut self, sample: &Sample, ignores_refusals: bool) -> Result<Attempt, Mismatch> {
        let evaluator = Evaluator::new(
            self.changes.old,
            self.resources,
            Tape::new(self.tolerance.max(self.changes.old.coarsest_tolerance())),
        );
        let recording = match self.record(evaluator, sample, ignores_refusals) {
            Ok(recording) => recording,
            Err(reason) => return Ok(Attempt::Refused(reason)),
        };
        let outcome = self.comparison(&recording).run(sample);
        let is_complete =
            outcome.or_else(|mismatch| self.recheck_if_noise(mismatch, &recording, sample, ignores_refusals))?;
        let mut outputs = self.changes.old.outputs(Module::MAIN).filter_map(|output| recording.summaries.get(&output));
        // Other sizes would not help a node that has no kernel.
        let is_sound = !recording.has_refusals && outputs.all(|output| !output.finiteness.has_nan);
        Ok(Attempt::Ran { suits: is_complete || is_sound, dynamic_axes: recording.dynamic_axes })
    }

    fn sizes(&self) -> Vec<usize> {
        thresholds(self.changes)
    }

    fn indices(&self) -> Vec<i64> {
        compared_indices(self.changes)
    }

    fn is_done(&self) -> bool {
        self.coverage.has_new_unknown_operator || self.coverage.gap().is_none()
    }
}
