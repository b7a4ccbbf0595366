//! Running a schedule: each pass a transaction, each stage of a pipeline to a fixed point.

use std::sync::Arc;

use foldhash::HashMap;
use tensorcell_ir::{Assumptions, Module};
use tensorcell_sandbox::{Account, Cancel, RelativeMeter, count_workers, with_enough_stack};

use crate::check::Checking;
use crate::rules::Rules;
use crate::schedule::{Stage, Step};
use crate::step::workload;
use crate::{Check, Error, PassReport, Report, Schedule};

/// Passes that undo each other's work would never settle.
const MAX_ROUNDS: usize = 32;

/// How far a run has come.
#[derive(Clone)]
struct Progress {
    rules: Rules,
    report: Report,
    /// Counts changes. A pass has nothing to do at a version at which it has already done nothing.
    version: usize,
    idle_at: Vec<Option<usize>>,
    /// For each step, the conversions to the opset that it declares.
    conversions: Vec<Option<PassReport>>,
    /// One for each pass, pipeline or plugin that the user chose.
    accounts: HashMap<usize, Account>,
}

impl Schedule {
    /// Infers the types in `module` and runs the passes on it. If one fails, the module is as the passes before it
    /// left it.
    pub fn run(&self, module: &mut Module, cancel: &Cancel) -> Result<Report, Error> {
        let run = || self.with_lowering(module)?.as_ref().unwrap_or(self).run_all(module);
        with_enough_stack(|| count_workers(|| cancel.during(run)))
    }

    fn run_all(&self, module: &mut Module) -> Result<Report, Error> {
        // The inputs of a foreign dialect's model are not settled until it is lowered, which `extract` may yet make
        // possible.
        let lowering = self.checking.lowering_for(module).filter(|_| !self.checking.inputs.is_empty());
        match lowering.map(|lowering| lowering.lowered(module)) {
            Some(Err(Error::CannotLower(_))) => {}
            settled => {
                self.checking.validate(settled.transpose()?.as_ref().unwrap_or(module)).map_err(Error::CheckInputs)?
            }
        }
        let entry = |step: &Step| PassReport {
            plugin: step.plugin.manifest().name.clone(),
            pass: step.name.clone(),
            tolerance: step.tolerance,
            ..PassReport::default()
        };
        let passes = self.steps.iter().map(entry).collect();
        let report = Report { passes, left_out: self.left_out.clone(), ..Report::default() };
        let rules = Rules::new(&self.checking.operators, module);
        let idle_at = vec![None; self.steps.len()];
        let accounts = HashMap::default();
        let conversions = vec![None; self.steps.len()];
        let mut progress = Progress { rules, report, version: 0, idle_at, conversions, accounts };
        let is_trusted = |stage: &Stage| stage.steps.iter().all(|&index| self.steps[index].is_trusted());
        for stages in self.stages.chunk_by(|a, b| is_trusted(a) && is_trusted(b)) {
            if self.checking.standard && is_trusted(&stages[0]) {
                self.run_then_check(stages, module, &mut progress)?;
            } else {
                self.run_stages(stages, module, &self.checking, &mut progress)?;
            }
        }
        progress.rules.finish(module)?;
        let entries = progress.conversions.into_iter().zip(progress.report.passes);
        progress.report.passes = entries.flat_map(|(conversion, own)| conversion.into_iter().chain([own])).collect();
        Ok(progress.report)
    }

    /// Checks a series of standard passes as a whole. Only if that fails is each one checked, to name the faulty one.
    fn run_then_check(&self, stages: &[Stage], module: &mut Module, progress: &mut Progress) -> Result<(), Error> {
        let before = module.clone();
        let mut start = progress.clone();
        self.run_stages(stages, module, &Checking { standard: false, ..self.checking.clone() }, progress)?;
        let entries = self.steps.iter().zip(&mut progress.report.passes);
        let changed = Vec::from_iter(entries.filter(|(_, entry)| entry.check == Check::Standard));
        let Some((first, _)) = changed.first() else { return Ok(()) };
        let names = Vec::from_iter(changed.iter().map(|(step, _)| step.name.as_str())).join(", ");
        let meter = Arc::new(RelativeMeter::unlimited());
        match first.verify(&names, before, module, &self.checking, &meter) {
            Ok(check) => changed.into_iter().for_each(|(_, entry)| entry.check = check.clone()),
            Err(error) => {
                self.run_stages(stages, &mut module.clone(), &self.checking, &mut start)?;
                return Err(error);
            }
        }
        Ok(())
    }

    fn run_stages(
        &self,
        stages: &[Stage],
        module: &mut Module,
        checking: &Checking,
        Progress { rules, report, version, idle_at, conversions, accounts }: &mut Progress,
    ) -> Result<(), Error> {
        let assumptions = if self.open_ranks { Assumptions::OwnRuntime } else { Assumptions::AnyRuntime };
        if stages.iter().any(|stage| !stage.steps.is_empty()) {
            module.infer_assuming(assumptions, &**rules);
        }
        for stage in stages {
            let mut settled = false;
            for _ in 0..if stage.pipeline.is_some() { MAX_ROUNDS } else { 1 } {
                let before = *version;
                for &index in &stage.steps {
                    rules.check(module)?;
                    let step = &self.steps[index];
                    let start = *version;
                    let is_first_turn = idle_at[index].is_none() && !report.passes[index].changed();
                    let account = accounts.entry(step.selection).or_insert_with(|| Account::new(workload(module)));
                    if idle_at[index] != Some(*version)
                        && step.convert_first(module, rules, checking, self.limits, &mut conversions[index])?
                        && step.run(module, rules, checking, account, &mut report.passes[index])?
                    {
                        *version += 1;
                    } else {
                        idle_at[index] = Some(*version);
                    }
                    if is_first_turn || *version != start {
                        self.observer.after(&step.plugin.manifest().name, &step.name, module);
                    }
                }
                settled = *version == before;
                if settled {
                    break;
                }
            }
            report.unsettled.extend(stage.pipeline.clone().filter(|_| !settled));
            if let Some((plugin, pipeline)) = &stage.ends {
                self.observer.after(plugin, pipeline, module);
            }
        }
        Ok(())
    }
}
