//! The flags that choose passes, and the report on what they did. `optimize`, `analyze` and `run` share both.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};
use tensorcell::{Check, PassReport, Passes, Plugin, Report, Tensor, numpy};

use crate::args::PassFlags;
use crate::page::{self, Page};

pub fn load(flags: &PassFlags, shapes: &[tensorcell::InputShape]) -> tensorcell::Result<Passes> {
    let options = flags.sandbox.load_options();
    let mut passes = Passes::default();
    passes.plugins = flags.plugin.iter().map(|file| file.load(&options)).collect::<Result<_, _>>()?;
    passes.selected = flags.pass.clone();
    passes.skipped = flags.skip.clone();
    passes.limits = options.limits;
    passes.allow_unchecked = flags.allow_unchecked;
    passes.observer = flags.printed.observer(&flags.print_after);
    passes.shapes = shapes.into();
    match &flags.pipeline {
        Some(path) => passes.pipeline(&crate::pipelines::load(path, &options)?),
        None => Ok(passes),
    }
}

/// The inputs to check and measure on.
pub fn read_inputs(path: Option<&Path>) -> tensorcell::Result<Vec<(String, Tensor)>> {
    Ok(path.map_or(Ok(Vec::new()), numpy::read_npz)?)
}

fn changes(pass: &PassReport) -> String {
    let mut parts = Vec::new();
    for (sign, nodes) in [('-', &pass.removed), ('+', &pass.added)] {
        let mut nodes = Vec::from_iter(nodes);
        nodes.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
        let others: usize = nodes.split_off(nodes.len().min(4)).into_iter().map(|(_, count)| count).sum();
        parts.extend(nodes.into_iter().map(|(op, count)| format!("{sign}{count} {op}")));
        parts.extend((others > 0).then(|| format!("{sign}{}", page::plural(others, "other"))));
    }
    parts.extend(pass.inputs_added.iter().map(|name| format!("+input {name}")));
    if parts.is_empty() {
        let added = pass.constants_added;
        let removed = pass.constants_removed;
        let counts = [("", pass.edited, "edited node"), ("+", added, "constant"), ("-", removed, "constant")];
        let some = counts.into_iter().filter(|&(_, count, _)| count > 0);
        parts.extend(some.map(|(sign, count, noun)| format!("{sign}{}", page::plural(count, noun))));
    }
    parts.join(", ")
}

fn show_model_changes(pass: &PassReport, page: &mut Page) {
    const MAX_LINES: usize = 20;
    for line in pass.model_changes.iter().take(MAX_LINES) {
        page.line(format_args!("{}: {line}", pass.pass));
    }
    if let Some(more @ 1..) = pass.model_changes.len().checked_sub(MAX_LINES) {
        page.line(format_args!("{}: and {} more, which --json lists", pass.pass, page::count(more as u64)));
    }
}

/// A line for each outcome of the numeric check, with the passes that had it.
fn show_checks(passes: &[&PassReport], page: &mut Page) {
    let mut outcomes = BTreeMap::<_, Vec<_>>::new();
    for pass in passes.iter().filter(|pass| pass.check != Check::Standard) {
        outcomes.entry(crate::wording::worded(&pass.check_summary())).or_default().push(pass.pass.as_str());
    }
    for (outcome, names) in outcomes {
        let who = if names.len() == passes.len() && names.len() > 1 { "All of these".into() } else { names.join(", ") };
        page.line(format_args!("{who}: {outcome}"));
    }
}

/// A copy of the report in which a pass is named `PLUGIN/PASS` if another plugin in the report, or the standard one,
/// uses the same name.
fn unambiguous(report: &Report) -> Report {
    let mut shown = report.clone();
    let standard = tensorcell::standard_plugin().ok();
    let mut taken = Vec::from_iter(report.passes.iter().map(|it| (&it.plugin, &it.pass)));
    for manifest in standard.iter().map(Plugin::manifest) {
        let names = manifest.passes.iter().map(|it| &it.name).chain(manifest.pipelines.iter().map(|it| &it.name));
        taken.extend(names.map(|name| (&manifest.name, name)));
    }
    for pass in &mut shown.passes {
        if taken.iter().any(|&(plugin, name)| *name == pass.pass && *plugin != pass.plugin) {
            pass.pass = format!("{}/{}", pass.plugin, pass.pass);
        }
    }
    shown
}

pub fn show(report: &Report, page: &mut Page) {
    let report = &unambiguous(report);
    for pass in report.passes.iter().filter(|pass| !pass.log.is_empty()) {
        page.blank_line();
        page.line(format_args!("Log of {}:", pass.pass));
        for line in pass.log.iter() {
            page.line(format_args!("  {line}"));
        }
    }
    let (changed, unchanged): (Vec<_>, Vec<_>) = report.passes.iter().partition(|pass| pass.changed());
    let row = |pass: &PassReport| [pass.pass.clone(), page::time(pass.time), page::count(pass.fuel), changes(pass)];
    page.table(["Pass", ">Time", ">Fuel", "Changes"], changed.iter().copied().map(row));
    changed.iter().for_each(|pass| show_model_changes(pass, page));
    show_checks(&changed, page);
    report.passes.iter().for_each(|pass| crate::unfolded::show(pass, page));
    let unchanged: Vec<_> =
        unchanged.into_iter().filter(|it| it.analysis.is_empty()).map(|it| it.pass.clone()).collect();
    let notes = [
        ("Nothing to do", &unchanged),
        ("Left out, since they change results (name them with --pass)", &report.left_out),
        ("Stopped while still making changes", &report.unsettled),
    ];
    for (note, names) in notes.into_iter().filter(|(_, names)| !names.is_empty()) {
        page.line(format_args!("{note}: {}", names.join(", ")));
    }
    for warning in &report.warnings {
        page.line(format_args!("Warning: {warning}"));
    }
    for pass in report.passes.iter().filter(|pass| !pass.analysis.is_empty()) {
        page.blank_line();
        page.line(format_args!("Report of {}:", pass.pass));
        page.blank_line();
        pass.analysis.to_string().lines().for_each(|line| page.line(line));
    }
}

/// Adds the report's keys to an object.
pub fn extend_json(report: &Report, object: &mut Value) {
    let entry = |pass: &PassReport| {
        let check = pass.check.name();
        let reason = matches!(pass.check, Check::Impossible(_)).then(|| crate::wording::worded(&pass.check.message()));
        let mut entry = json!({
            "name": pass.pass, "plugin": pass.plugin, "runs": pass.runs, "changed": pass.changed(),
            "nodes_added": pass.added, "nodes_removed": pass.removed, "nodes_edited": pass.edited,
            "constants_added": pass.constants_added, "constants_removed": pass.constants_removed,
            "inputs_added": pass.inputs_added, "model_changes": pass.model_changes,
            "check": check, "check_reason": reason, "log": pass.log,
            "tolerance": pass.tolerance, "unfolded": crate::unfolded::json(pass),
            "seconds": pass.time.as_secs_f64(), "fuel": pass.fuel, "peak_memory_bytes": pass.peak_memory,
        });
        crate::reports::extend_json(&pass.analysis, &mut entry);
        entry
    };
    object["passes"] = report.passes.iter().map(entry).collect();
    object["left_out"] = json!(report.left_out);
    object["unsettled"] = json!(report.unsettled);
    object["warnings"] = json!(report.warnings);
}
