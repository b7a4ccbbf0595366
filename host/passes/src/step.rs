//! One run of one pass: the transaction, and the numeric check of its result.

use std::sync::Arc;
use std::time::Instant;

use tensorcell_base::{Message, message};
use tensorcell_ir::{Changes, Module};
use tensorcell_ops::Functions;
use tensorcell_sandbox::{Account, Call, Cancel, ErrorKind, RelativeMeter, Running, Workload, escape};

use crate::check::Checking;
use crate::editor::Editor;
use crate::imports::Measurement;
use crate::interface::InterfaceEdits;
use crate::lowering::blame_model;
use crate::rules::Rules;
use crate::schedule::Step;
use crate::{Check, Error, PassReport, partition};

/// A call of a function counts as the nodes that it stands for.
pub(crate) fn workload(module: &Module) -> Workload {
    let inlined = if module.header.functions.is_empty() { 0 } else { Functions::of(module).inlined_size(module) };
    Workload { items: (module.node_bound() + inlined) as u64, elements: 0, bytes: module.weight_bytes() as u64 }
}

impl Step {
    /// Whether it is checked only on request.
    pub(crate) fn is_trusted(&self) -> bool {
        self.is_standard && !self.changes_results && self.tolerance.is_none()
    }

    /// Returns whether the module changed.
    pub(crate) fn run(
        &self,
        module: &mut Module,
        rules: &Rules,
        checking: &Checking,
        account: &mut Account,
        report: &mut PassReport,
    ) -> Result<bool, Error> {
        if !self.operators.is_empty() && self.operators.iter().all(|op| module.count(op) == 0) {
            return Ok(false);
        }
        if self.is_standard && self.name == crate::MAKE_DYNAMIC {
            return self.make_dynamic(module, rules, checking, account, report);
        }
        let is_checked = (checking.standard || !self.is_trusted()) && !self.changes_results;
        // A plugin may have made the model large, so it pays for the copy.
        let before = is_checked.then(|| account.timed(|| module.clone()));
        let listed = report.model_changes.len();
        let (changes, unmeasured) = self.transact(module, rules, checking, account, report)?;
        if changes.is_empty() && report.model_changes.len() == listed {
            return Ok(false);
        }
        report.count(module, &changes);
        let check = match before {
            Some(before) => {
                let meter = Arc::new(RelativeMeter::new(self.plugin.sandbox().budget_after(account), account));
                let check = self.verify(&self.name, before, module, checking, &meter)?;
                meter.charge_to(account);
                check
            }
            None if let Some(reason) = unmeasured => Check::Impossible(reason),
            None if self.changes_results && self.lowering.is_none() => Check::ChangesResults,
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
        meter: &Arc<RelativeMeter>,
    ) -> Result<Check, Error> {
        let plugin = self.plugin.label().to_owned();
        let pass = pass.to_owned();
        let verdict = checking.check(&before, module, self.tolerance, meter);
        let error = match (verdict, meter.stopped()) {
            (_, Some(kind)) => {
                let task = Some(format!("pass {pass}: the check of its result"));
                tensorcell_sandbox::Error { plugin, task, kind, missing_grant: None, backtrace: Box::default() }.into()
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
        account: &mut Account,
        report: &mut PassReport,
    ) -> Result<(Changes, Option<Message>), Error> {
        let started = Instant::now();
        let graphs = module.graphs_within(Module::MAIN);
        let measurement = Measurement::new(checking, self.plugin.sandbox().budget_after(account), *account);
        let task = format!("{} {}", if self.partition_domain.is_some() { "partitioner" } else { "pass" }, self.name);
        let call = Call {
            task: Some(&task),
            workload: account.workload(),
            account: Some(*account),
            options: self.options.clone(),
            time_credit: None,
            seed: 0,
            cancel: Cancel::current(),
        };

        let visit_graphs = |guest: &mut Running<Editor>| {
            if let Some(domain) = &self.partition_domain {
                return partition::run(guest, &self.name, domain, &graphs);
            }
            let bodies =
                if self.visits_functions { guest.with_host(Editor::open_function_bodies)? } else { Vec::new() };
            for graph in graphs.into_iter().chain(bodies) {
                if guest.with_host(|editor, _| Ok(editor.module.graph(graph).is_ok()))? {
                    let (answer,): (Result<(), String>,) = guest.invoke("passes", "run", (&*self.name, graph.0))?;
                    answer.map_err(|message| ErrorKind::failed(&message))?;
                }
            }
            let is_refused = |editor: &mut Editor, _: &mut _| {
                let is_unfinished = self.lowering.is_some_and(|lowering| editor.module.imports(lowering.domain));
                // Nothing else would show that a conversion went wrong.
                Ok(editor.reporting.discards_edits
                    || is_unfinished
                    || (unmeasured(editor).is_some() && !checking.allows_unchecked))
            };
            if guest.with_host(is_refused)? { Ok(Changes::default()) } else { guest.with_host(Editor::commit) }
        };
        let mut editor =
            Editor::begin(std::mem::replace(module, Module::new(Default::default())), rules.clone(), measurement);
        editor.read_only = self.partition_domain.is_some();
        editor.changes_results = self.changes_results;
        if self.changes_results && self.lowering.is_none() {
            editor.interface = InterfaceEdits::starting_from(&editor.module);
        }
        let mut outcome = self.plugin.sandbox().call(editor, call, visit_graphs);
        let model_changes = std::mem::take(&mut outcome.host.interface.summary);
        let stuck_at = self.lowering.and_then(|lowering| lowering.first_unlowered(&outcome.host.module));
        let unfinished = self.lowering.filter(|lowering| outcome.host.module.imports(lowering.domain));
        let unmeasured = unmeasured(&outcome.host);
        let analysis = std::mem::take(&mut outcome.host.reporting.analysis);
        *account = outcome.host.measurement.account;
        account.record(&outcome);
        let unfolded = std::mem::take(&mut outcome.host.unfolded);
        *module = outcome.host.end();
        rules.check(module)?;

        let changes = match outcome.result {
            Ok(_) if let Some(lowering) = unfinished => return Err(lowering.unsupported(&outcome.log)),
            Ok(changes) => changes,
            Err(error) if self.lowering.is_some() => return Err(blame_model(error, outcome.log, stuck_at)),
            Err(error) if let Some(refusal) = self.refused_conversion(&error.kind, &outcome.log) => {
                return Err(refusal);
            }
            Err(error) => return Err(Error::Plugin { error: Box::new(error), log: outcome.log }),
        };
        if let Some(reason) = unmeasured.clone().filter(|_| !checking.allows_unchecked) {
            return Err(Error::Unchecked { plugin: self.plugin.label().into(), pass: self.name.clone(), reason });
        }
        report.runs += 1;
        report.time += started.elapsed();
        report.fuel += outcome.usage.fuel;
        report.peak_memory = report.peak_memory.max(outcome.usage.peak_memory);
        report.log.extend(outcome.log);
        report.analysis = analysis;
        report.model_changes.extend(model_changes);
        report.unfolded.extend(unfolded);
        Ok((changes, unmeasured))
    }
}

/// Why the model did not run, if a pass that changes results has asked for that.
fn unmeasured(editor: &Editor) -> Option<Message> {
    let gap = editor.measurement.ranges.as_ref()?.gap.as_ref().filter(|_| editor.changes_results)?;
    Some(message!["it needs to run the model, but ", gap.clone()].map_text(escape))
}
