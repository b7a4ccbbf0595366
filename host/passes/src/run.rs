//! Running a schedule: each pass a transaction, each stage of a pipeline to a fixed point.

use std::time::Instant;

use tensorcell_ir::{Changes, Module};
use tensorcell_sandbox::{Call, Cancel, ErrorKind, Running, Workload, escape};

use crate::check::Checking;
use crate::editor::Editor;
use crate::lowering::{blame_model, first_unlowered, lowered};
use crate::rules::Rules;
use crate::schedule::{Stage, Step};
use crate::{Check, Error, PassReport, Report, Schedule, partition};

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
}

impl Schedule {
    /// Infers the types in `module` and runs the passes on it. If one fails, the module is as the passes before it
    /// left it.
    pub fn run(&self, module: &mut Module, cancel: &Cancel) -> Result<Report, Error> {
        cancel.during(|| self.with_lowering(module)?.as_ref().unwrap_or(self).run_all(module, cancel))
    }

    fn run_all(&self, module: &mut Module, cancel: &Cancel) -> Result<Report, Error> {
        // The inputs of an MXNet model are not settled until it is lowered.
        let settled =
            if module.is_mxnet() && !self.checking.inputs.is_empty() { &lowered(module, cancel)? } else { &*module };
        self.checking.validate(settled).map_err(Error::CheckInputs)?;
        let entry = |step: &Step| PassReport {
            plugin: step.plugin.manifest().name.clone(),
            pass: step.name.clone(),
            ..PassReport::default()
        };
        let passes = self.steps.iter().map(entry).collect();
        let report = Report { passes, left_out: self.left_out.clone(), unsettled: vec![] };
        let rules = Rules::new(&self.checking.operators, module);
        let mut progress = Progress { rules, report, version: 0, idle_at: vec![None; self.steps.len()] };
        let is_trusted = |stage: &Stage| stage.steps.iter().all(|&index| self.steps[index].is_trusted());
        for stages in self.stages.chunk_by(|a, b| is_trusted(a) && is_trusted(b)) {
            if self.checking.standard && is_trusted(&stages[0]) {
                self.run_then_check(stages, module, cancel, &mut progress)?;
            } else {
                self.run_stages(stages, module, &self.checking, cancel, &mut progress)?;
            }
        }
        Ok(progress.report)
    }

    /// Checks a series of standard passes as a whole. Only if that fails is each one checked, to name the culprit.
    fn run_then_check(
        &self,
        stages: &[Stage],
        module: &mut Module,
        cancel: &Cancel,
        progress: &mut Progress,
    ) -> Result<(), Error> {
        let (before, mut start) = (module.clone(), progress.clone());
        self.run_stages(stages, module, &Checking::default(), cancel, progress)?;
        let entries = self.steps.iter().zip(&mut progress.report.passes);
        let changed = Vec::from_iter(entries.filter(|(_, entry)| entry.check == Check::Standard));
        let Some((first, _)) = changed.first() else { return Ok(()) };
        let names = Vec::from_iter(changed.iter().map(|(step, _)| step.name.as_str())).join(", ");
        match first.vet(&names, before, module, &self.checking, cancel) {
            Ok(check) => changed.into_iter().for_each(|(_, entry)| entry.check = check.clone()),
            Err(error) => {
                self.run_stages(stages, &mut module.clone(), &self.checking, cancel, &mut start)?;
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
        cancel: &Cancel,
        Progress { rules, report, version, idle_at }: &mut Progress,
    ) -> Result<(), Error> {
        // The standard passes go unchecked, so they assume less. Others see sizes as the model names them.
        let mut wary = None;
        for stage in stages {
            let mut settled = false;
            for _ in 0..if stage.pipeline.is_some() { MAX_ROUNDS } else { 1 } {
                let before = *version;
                for &index in &stage.steps {
                    match self.steps[index].is_standard {
                        standard if wary.replace(standard) == Some(standard) => {}
                        true => module.infer_warily(&**rules),
                        false => module.infer(&**rules),
                    }
                    rules.check(module)?;
                    let (step, start) = (&self.steps[index], *version);
                    let is_first_turn = idle_at[index].is_none() && !report.passes[index].changed();
                    if idle_at[index] != Some(*version)
                        && step.run(module, rules, checking, cancel, &mut report.passes[index])?
                    {
                        *version += 1;
                    } else {
                        idle_at[index] = Some(*version);
                    }
                    if is_first_turn || *version != start {
                        self.watch.after(&step.plugin.manifest().name, &step.name, module);
                    }
                }
                settled = *version == before;
                if settled {
                    break;
                }
            }
            report.unsettled.extend(stage.pipeline.clone().filter(|_| !settled));
            if let Some((plugin, pipeline)) = &stage.ends {
                self.watch.after(plugin, pipeline, module);
            }
        }
        Ok(())
    }
}

impl Step {
    /// Whether it is checked only on request.
    fn is_trusted(&self) -> bool {
        self.is_standard && !self.changes_results
    }

    /// Returns whether the module changed.
    fn run(
        &self,
        module: &mut Module,
        rules: &Rules,
        checking: &Checking,
        cancel: &Cancel,
        report: &mut PassReport,
    ) -> Result<bool, Error> {
        if !self.operators.is_empty() && self.operators.iter().all(|op| module.count(op) == 0) {
            return Ok(false);
        }
        let before = ((checking.standard || !self.is_standard) && !self.changes_results).then(|| module.clone());
        let changes = self.transact(module, rules, cancel, report)?;
        if changes.is_empty() {
            return Ok(false);
        }
        report.count(module, &changes);
        let check = match before {
            Some(before) => self.vet(&self.name, before, module, checking, cancel)?,
            None if self.changes_results && !self.is_lowering() => Check::ChangesResults,
            None => Check::Standard,
        };
        // One unchecked round leaves the whole pass unchecked.
        if !matches!(report.check, Check::Impossible(_)) {
            report.check = check;
        }
        Ok(true)
    }

    /// Puts the module back as it was `before` if it now gives other results, and blames this plugin's `pass`.
    fn vet(
        &self,
        pass: &str,
        before: Module,
        module: &mut Module,
        checking: &Checking,
        cancel: &Cancel,
    ) -> Result<Check, Error> {
        let (plugin, pass) = (self.plugin.label().to_owned(), pass.to_owned());
        let error = match checking.check(&before, module, cancel) {
            _ if cancel.is_cancelled() => {
                let (task, kind) = (Some(format!("pass {pass}")), ErrorKind::Cancelled);
                tensorcell_sandbox::Error { plugin, task, kind, backtrace: Box::default() }.into()
            }
            Ok(check) => return Ok(check),
            Err(difference) => Error::ResultsDiffer { plugin, pass, difference: escape(&difference) },
        };
        *module = before;
        Err(error)
    }

    pub(crate) fn transact(
        &self,
        module: &mut Module,
        rules: &Rules,
        cancel: &Cancel,
        report: &mut PassReport,
    ) -> Result<Changes, Error> {
        let started = Instant::now();
        let graphs = module.graphs_within(Module::MAIN);
        let weights = graphs.iter().flat_map(|&graph| module.weights(graph)).filter_map(|value| module.constant(value));
        let bytes = weights.map(|tensor| tensor.byte_size() as u64).sum();
        let workload = Workload { items: module.node_bound() as u64, edges: 0, bytes };
        let task = format!("{} {}", if self.partition_domain.is_some() { "partitioner" } else { "pass" }, self.name);
        let call = Call { task: Some(&task), workload, options: self.options.clone(), seed: 0, cancel: cancel.clone() };

        let visit_graphs = |guest: &mut Running<Editor>| {
            if let Some(domain) = &self.partition_domain {
                return partition::run(guest, &self.name, domain, &graphs);
            }
            for graph in graphs {
                if guest.with_host(|editor, _| Ok(editor.module.graph(graph).is_ok()))? {
                    let (answer,): (Result<(), String>,) = guest.invoke("passes", "run", (&*self.name, graph.0))?;
                    answer.map_err(|message| ErrorKind::failed(&message))?;
                }
            }
            guest.with_host(Editor::commit)
        };
        let mut editor = Editor::begin(std::mem::replace(module, Module::new(Default::default())), rules.clone());
        editor.read_only = self.partition_domain.is_some();
        editor.changes_results = self.changes_results;
        let outcome = self.plugin.call(editor, call, visit_graphs);
        let stuck_at = self.is_lowering().then(|| first_unlowered(&outcome.host.module)).flatten();
        *module = outcome.host.end();
        rules.check(module)?;

        let changes = match outcome.result {
            Ok(changes) => changes,
            Err(error) if self.is_lowering() => return Err(blame_model(error, outcome.log, stuck_at)),
            Err(error) => return Err(Error::Plugin { error: Box::new(error), log: outcome.log }),
        };
        report.runs += 1;
        report.time += started.elapsed();
        report.fuel += outcome.usage.fuel;
        report.peak_memory = report.peak_memory.max(outcome.usage.peak_memory);
        report.log.extend(outcome.log);
        Ok(changes)
    }
}
