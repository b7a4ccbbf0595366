//! One run of one pass: the transaction, and the numeric check of its result.

use std::time::{Duration, Instant};

use tensorcell_ir::{Changes, Module, Op, Tensor};
use tensorcell_sandbox::{Call, Cancel, ErrorKind, Running, Series, Stopwatch, Workload, escape};

use crate::check::{Allowance, Checking, Cost};
use crate::editor::Editor;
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

fn workload(module: &Module) -> Workload {
    let graphs = module.graphs_within(Module::MAIN);
    let (constant, weights) = (Op::from("Constant"), graphs.iter().flat_map(|&graph| module.weights(graph)));
    let nodes = graphs.iter().filter(|_| module.count(&constant) > 0).flat_map(|&graph| module.nodes(graph));
    let held = nodes.filter(|&node| module[node].op == constant).flat_map(|node| module[node].outputs.iter().flatten());
    let bytes: usize = weights.chain(held.copied()).filter_map(|it| module.constant(it)).map(Tensor::byte_size).sum();
    Workload { items: module.node_bound() as u64, edges: 0, bytes: bytes as u64 }
}

impl Step {
    /// Whether it is checked only on request.
    pub(crate) fn is_trusted(&self) -> bool {
        self.is_standard && !self.changes_results
    }

    /// Returns whether the module changed.
    pub(crate) fn run(
        &self,
        module: &mut Module,
        rules: &Rules,
        checking: &Checking,
        mut share: Option<&mut Share>,
        cancel: &Cancel,
        report: &mut PassReport,
    ) -> Result<bool, Error> {
        if !self.operators.is_empty() && self.operators.iter().all(|op| module.count(op) == 0) {
            return Ok(false);
        }
        let mut watch = Stopwatch::starting_at(Duration::ZERO);
        let before = ((checking.standard || !self.is_standard) && !self.changes_results).then(|| module.clone());
        // A plugin may have made the model large, so it pays for the copy.
        share.iter_mut().for_each(|share| share.series.time += watch.read());
        let changes = self.transact(module, rules, share.as_mut().map(|share| &mut share.series), cancel, report)?;
        if changes.is_empty() {
            return Ok(false);
        }
        report.count(module, &changes);
        let check = match before {
            Some(before) => {
                let mut allowance = share.as_ref().map_or_else(Allowance::default, |share| {
                    Allowance::new(self.plugin.budget_after(&share.series), share.series.time, share.reference)
                });
                let check = self.vet(&self.name, before, module, checking, &mut allowance, cancel)?;
                if let Some(share) = share {
                    share.series.time += allowance.time_owed();
                    share.reference = allowance.reference;
                }
                check
            }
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
    pub(crate) fn vet(
        &self,
        pass: &str,
        before: Module,
        module: &mut Module,
        checking: &Checking,
        allowance: &mut Allowance,
        cancel: &Cancel,
    ) -> Result<Check, Error> {
        let (plugin, pass) = (self.plugin.label().to_owned(), pass.to_owned());
        let verdict = checking.check(&before, module, allowance, cancel);
        let error = match (verdict, cancel.is_cancelled().then_some(ErrorKind::Cancelled).or(allowance.overrun.take()))
        {
            (_, Some(kind)) => {
                let task = Some(format!("pass {pass}: the check of its result"));
                tensorcell_sandbox::Error { plugin, task, kind, backtrace: Box::default() }.into()
            }
            (Ok(check), None) => return Ok(check),
            (Err(difference), None) => Error::ResultsDiffer { plugin, pass, difference: escape(&difference) },
        };
        *module = before;
        Err(error)
    }

    pub(crate) fn transact(
        &self,
        module: &mut Module,
        rules: &Rules,
        series: Option<&mut Series>,
        cancel: &Cancel,
        report: &mut PassReport,
    ) -> Result<Changes, Error> {
        let started = Instant::now();
        let graphs = module.graphs_within(Module::MAIN);
        let workload = series.as_ref().map_or_else(|| workload(module), |series| series.workload);
        let task = format!("{} {}", if self.partition_domain.is_some() { "partitioner" } else { "pass" }, self.name);
        let (options, cancel) = (self.options.clone(), cancel.clone());
        let call = Call { task: Some(&task), workload, series: series.as_deref().copied(), options, seed: 0, cancel };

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
        if let Some(series) = series {
            let logged: usize = outcome.log.iter().map(|line| size_of::<String>() + line.len()).sum();
            series.time += outcome.usage.counted;
            series.memory += outcome.usage.kept + logged as u64;
        }
        report.runs += 1;
        report.time += started.elapsed();
        report.fuel += outcome.usage.fuel;
        report.peak_memory = report.peak_memory.max(outcome.usage.peak_memory);
        report.log.extend(outcome.log);
        Ok(changes)
    }
}
