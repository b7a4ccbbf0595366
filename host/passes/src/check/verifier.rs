//! Judging a pass on one sample after another.

use tensorcell_ir::Module;

use super::changes::Changes;
use super::compare::is_within_noise;
use super::comparison::{Comparison, Mismatch};
use super::coverage::Coverage;
use super::discontinuities::Tape;
use super::evaluator::{Evaluator, Resources};
use super::recording::{Recording, Wanted};
use super::samples::Sample;
use super::search::{Attempt, Task};
use super::thresholds::{compared_indices, thresholds};

pub(super) struct Verifier<'a> {
    changes: &'a Changes<'a>,
    resources: &'a Resources,
    /// What the pass declares, or 0.
    tolerance: f64,
    pub coverage: Coverage,
}

impl<'a> Verifier<'a> {
    pub fn new(changes: &'a Changes<'a>, resources: &'a Resources, tolerance: f64) -> Self {
        Self { changes, resources, tolerance, coverage: Coverage::default() }
    }

    fn record(&self, evaluator: Evaluator<'a>, sample: &Sample, is_tolerant: bool) -> Result<Recording, String> {
        let wanted = Wanted { graphs: Some(&self.changes.graphs), values: Some(&self.changes.nearby), is_tolerant };
        Recording::new(evaluator, sample, wanted)
    }

    fn comparison<'b>(&'b mut self, recording: &'b Recording) -> Comparison<'b> {
        Comparison::new(self.changes, self.resources, recording, &mut self.coverage, self.tolerance)
    }

    /// Some models amplify rounding past any tolerance. A difference is owed to that if no region has one on its own,
    /// and random rounding in the changed nodes moves the old model as far. Returns whether the sample checks everything.
    fn excuse(
        &mut self,
        mismatch: Mismatch,
        recording: &Recording,
        sample: &Sample,
        is_tolerant: bool,
    ) -> Result<bool, Mismatch> {
        let Some((value, difference)) = &mismatch.found else { return Err(mismatch) };
        let mut evaluator = Evaluator::new(self.changes.old, self.resources, recording.tape.rewound());
        evaluator.perturbed = Some(&self.changes.nodes);
        let noisy = self.record(evaluator, sample, is_tolerant).ok().and_then(|mut noisy| noisy.values.remove(value));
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

impl Task for Verifier<'_> {
    type Error = Mismatch;
    const SEEKS_EXTREMES: bool = false;

    fn attempt(&mut self, sample: &Sample, is_tolerant: bool) -> Result<Attempt, Mismatch> {
        let evaluator = Evaluator::new(
            self.changes.old,
            self.resources,
            Tape::new(self.tolerance.max(self.changes.old.coarsest_tolerance())),
        );
        let recording = match self.record(evaluator, sample, is_tolerant) {
            Ok(recording) => recording,
            Err(reason) => return Ok(Attempt::Refused(reason)),
        };
        let outcome = self.comparison(&recording).run(sample);
        let is_complete = outcome.or_else(|mismatch| self.excuse(mismatch, &recording, sample, is_tolerant))?;
        let mut outputs = self.changes.old.outputs(Module::MAIN).filter_map(|output| recording.summaries.get(&output));
        // Other sizes do nothing for a node that has no kernel.
        let is_sound = !recording.has_refusals && outputs.all(|output| !output.finiteness.has_nan);
        Ok(Attempt::Ran { suits: is_complete || is_sound, free_axes: recording.free_axes })
    }

    fn sizes(&self) -> Vec<usize> {
        thresholds(self.changes)
    }

    fn indices(&self) -> Vec<i64> {
        compared_indices(self.changes)
    }

    fn is_done(&self) -> bool {
        self.coverage.is_hopeless || self.coverage.gap().is_none()
    }
}
