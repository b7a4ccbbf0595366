//! One run of one pass: the transaction, and the numeric check of its result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tensorcell_ir::{Changes, Module};
use tensorcell_ops::Functions;
use tensorcell_sandbox::{Call, Cancel, ErrorKind, Running, Series, Stopwatch, Workload, escape};

use crate::check::{Allowance, Checking, Cost, Quota};
use crate::editor::Editor;
use crate::imports::Measurement;
use crate::lowering::{blame_model, first_unlowered};
use crate::rules::Rules;
use crate::schedule::Step;
use crate::{Check, Error, PassReport, partition};

/// What a plugin's passes have cost since the user's choice of them began to run. The model's size is taken then, so
/// that they cannot raise their own limits by adding to it.
#[derive(Clone)]
pub(crate) struct Share {
    series: Series,
    /// What the model took in the first numeric check.
    reference: Option<Cost>,
}

impl Share {
    pub fn new(module: &Module) -> Self {
        Self { series: Series { workload: workload(module), ..Series::default() }, reference: None }
    }
}

/// A call of a function counts as the nodes that it stands for.
fn workload(module: &Module) -> Workload {
    let inlined = if module.header.functions.is_empty() { 0 } else { Functions::of(module).inlined_size(module) };
    Workload { items: (module.node_bound() + inlined) as u64, edges: 0, bytes: module.weight_bytes() as u64 }
}

impl Step {
    /// Whether it is checked only on request.
    pub(crate) fn is_trusted(&self) -> bool {
        self.is_standard && !self.changes_results && self.tolerance.is_none()
    }

    /// What the host may spend on running the model for this pass.
    fn quota(&self, share: &Share, cancel: &Cancel) -> Quota {
        let budget = Some(self.plugin.budget_after(&share.series));
        Quota { budget, used: share.series.time, reference: share.reference, cancel: cancel.clone() }
    }

    /// Returns whether the module changed.
    pub(crate) fn run(
        &self,
        module: &mut Module,
        rules: &Rules,
        checking: &Checking,
        share: &mut Share,
        cancel: &Cancel,
        report: &mut PassReport,
    ) -> Result<bool, Error> {
        if !self.operators.is_empty() && self.operators.iter().all(|op| module.count(op) == 0) {
            return Ok(false);
        }
        let mut watch = Stopwatch::starting_at(Duration::ZERO);
        let before = ((checking.standard || !self.is_trusted()) && !self.changes_results).then(|| module.clone());
        // A plugin may have made the model large, so it pays for the copy.
        share.series.time += watch.read();
        let (changes, unmeasured) = self.transact(module, rules, checking, share, cancel, report)?;
        if changes.is_empty() {
            return Ok(false);
        }
        report.count(module, &changes);
        let check = match before {
            Some(before) => {
                let allowance = self.quota(share, cancel).allowance();
                let check = self.verify(&self.name, before, module, checking, &allowance)?;
                share.series.time += allowance.time_owed();
                share.reference = Some(allowance.reference());
                check
            }
            None if let Some(reason) = unmeasured => Check::Impossible(reason),
            None if self.changes_results && !self.is_lowering() => Check::ChangesResults,
            None => Check::Standard,
        };
        // One unchecked round leaves the whole pass unchecked.
        if !matches!(report.check, Check::Impossible(_)) {
            report.check = check;
        }
        Ok(true)
    }

    /// Puts the module back as it was `before` unless it passes the numeric check, and blames this plugin's `pass`.
    pub(crate) fn verify(
        &self,
        pass: &str,
        before: Module,
        module: &mut Module,
        checking: &Checking,
        allowance: &Arc<Allowance>,
    ) -> Result<Check, Error> {
        let (plugin, pass) = (self.plugin.label().to_owned(), pass.to_owned());
        let verdict = checking.check(&before, module, self.tolerance, allowance);
        let error = match (verdict, allowance.stopped()) {
            (_, Some(kind)) => {
                let task = Some(format!("pass {pass}: the check of its result"));
                tensorcell_sandbox::Error { plugin, task, kind, backtrace: Box::default() }.into()
            }
            (Ok(Check::Impossible(reason)), None) if !checking.allows_unchecked => {
                Error::Unchecked { plugin, pass, reason }
            }
            (Ok(check), None) => return Ok(check),
            (Err(difference), None) => {
                Error::ResultsDiffer { plugin, pass, tolerance: self.tolerance, difference: escape(&difference) }
            }
        };
        *module = before;
        Err(error)
    }

    /// Gives the changes and, if the pass based them on runs of the model that were not possible, why they were not.
    pub(crate) fn transact(
        &self,
        module: &mut Module,
        rules: &Rules,
        checking: &Checking,
        share: &mut Share,
        cancel: &Cancel,
        report: &mut PassReport,
    ) -> Result<(Changes, Option<String>), Error> {
        let started = Instant::now();
        let graphs = module.graphs_within(Module::MAIN);
        let measurement = Measurement::new(checking, self.quota(share, cancel));
        let series = &mut share.series;
        let task = format!("{} {}", if self.partition_domain.is_some() { "partitioner" } else { "pass" }, self.name);
        let (options, cancel) = (self.options.clone(), cancel.clone());
        let call =
            Call { task: Some(&task), workload: series.workload, series: Some(*series), options, seed: 0, cancel };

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
            // Nothing else would show that a conversion went wrong.
            let is_refused =
                |editor: &mut Editor, _: &mut _| Ok(unmeasured(editor).is_some() && !checking.allows_unchecked);
            if guest.with_host(is_refused)? { Ok(Changes::default()) } else { guest.with_host(Editor::commit) }
        };
        let mut editor =
            Editor::begin(std::mem::replace(module, Module::new(Default::default())), rules.clone(), measurement);
        editor.read_only = self.partition_domain.is_some();
        editor.changes_results = self.changes_results;
        let outcome = self.plugin.call(editor, call, visit_graphs);
        let stuck_at = self.is_lowering().then(|| first_unlowered(&outcome.host.module)).flatten();
        let unmeasured = unmeasured(&outcome.host);
        share.reference = outcome.host.measurement.quota.reference;
        series.time += outcome.host.measurement.time_owed;
        *module = outcome.host.end();
        rules.check(module)?;

        let changes = match outcome.result {
            Ok(changes) => changes,
            Err(error) if self.is_lowering() => return Err(blame_model(error, outcome.log, stuck_at)),
            Err(error) => return Err(Error::Plugin { error: Box::new(error), log: outcome.log }),
        };
        if let Some(reason) = unmeasured.clone().filter(|_| !checking.allows_unchecked) {
            return Err(Error::Unchecked { plugin: self.plugin.label().into(), pass: self.name.clone(), reason });
        }
        let logged: usize = outcome.log.iter().map(|line| size_of::<String>() + line.len()).sum();
        series.time += outcome.usage.counted;
        series.memory += outcome.usage.kept + logged as u64;
        report.runs += 1;
        report.time += started.elapsed();
        report.fuel += outcome.usage.fuel;
        report.peak_memory = report.peak_memory.max(outcome.usage.peak_memory);
        report.log.extend(outcome.log);
        Ok((changes, unmeasured))
    }
}

/// Why the model did not run, if a pass that changes results has asked for that.
fn unmeasured(editor: &Editor) -> Option<String> {
    let gap = editor.measurement.ranges.as_ref()?.gap.as_ref().filter(|_| editor.changes_results)?;
    Some(escape(&format!("it needs to run the model, but {gap}")))
}
