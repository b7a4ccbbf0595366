//! `tensorcell new`, `build` and `test`

use std::env;
use std::time::Instant;

use serde_json::{Value, json};
use tensorcell::{LoadOptions, Peak};
use tensorcell_authoring::{Outcome, Project, Status};

use crate::page::{self, Page};
use crate::{CommandOutput, args, loading};

pub fn new(args: &args::New) -> anyhow::Result<CommandOutput> {
    let (project, files) = Project::create(&args.dir, args.kind, args.lang)?;
    let dir = args.dir.display().to_string();
    let mut page = Page::default();
    let files = Vec::from_iter(files.iter().map(|file| file.display().to_string()));
    page.line(format_args!("Made the plugin {} in {dir}:", project.name));
    for file in files.iter() {
        page.line(format_args!("  {file}"));
    }
    page.blank_line();
    page.line(format_args!(
        "In that folder, edit {}, and run `tensorcell build` and `tensorcell test`.",
        args.lang.source
    ));
    let kind = args.kind.name();
    let language = args.lang.name;
    let json = json!({ "dir": dir, "name": project.name, "kind": kind, "language": language, "files": files });
    Ok(CommandOutput { page, json })
}

/// The other languages' tools show their own progress.
fn building<R>(project: &Project, build: impl FnOnce() -> R) -> R {
    if project.is_python() { loading::with_spinner(loading::PREPARING_PYTHON, build) } else { build() }
}

pub fn build(args: &args::Build) -> anyhow::Result<CommandOutput> {
    let started = Instant::now();
    let project = Project::open(&args.dir)?;
    let options = loading::with_compiler(&LoadOptions::default());
    let built = building(&project, || project.build(args.output.as_deref(), args.debug, &options))?;
    let output = built.path.display().to_string();
    let elapsed = started.elapsed();
    let mut page = Page::default();
    page.line(format_args!("Built {output} ({}) in {}", page::size(built.size), page::time(elapsed)));
    Ok(CommandOutput { page, json: json!({ "output": output, "bytes": built.size, "seconds": elapsed.as_secs_f64() }) })
}

fn show_failure(outcome: &Outcome, page: &mut Page) {
    page.blank_line();
    page.line(format_args!("FAILED {}: {}", outcome.name, crate::wording::worded(&outcome.summary)));
    for line in outcome.details.iter() {
        page.line(format_args!("  {line}"));
    }
    crate::show_log_and_backtrace(&outcome.log, &outcome.backtrace, page);
}

/// Returns the report, and an error message if a test failed.
pub fn test(args: &args::Test) -> anyhow::Result<(CommandOutput, Option<String>)> {
    let project = Project::open(&args.dir)?;
    let path = building(&project, || project.build_for_tests())?;
    let within = env::current_dir().ok().and_then(|here| path.strip_prefix(here).ok());
    let path = within.filter(|within| within.file_name().is_some()).unwrap_or(&path);
    let plugin = loading::plugin(path, &args.sandbox.load_options())?;
    let tested = project.test(&plugin, args.bless)?;
    let mut page = Page::default();
    let with = |status| tested.outcomes.iter().filter(move |outcome| outcome.status == status);

    let row = |it: &Outcome| match it.status {
        Status::Failed => ["FAILED".into(), it.name.clone(), String::new()],
        status => [status.name().into(), it.name.clone(), crate::wording::worded(&it.summary)],
    };
    page.table(["Result", "Test", ""], tested.outcomes.iter().map(row));
    let share = |(used, limit): (u64, u64), show: fn(u64) -> String| {
        format!("{} of {} ({:.1}%)", show(used), show(limit), 100. * used as f64 / limit.max(1) as f64)
    };
    let row =
        |(task, peak): &(String, Peak)| [task.clone(), share(peak.fuel, page::count), share(peak.memory, page::size)];
    page.table(["Nearest to the limits", ">Fuel", ">Peak memory"], tested.peaks.iter().map(row));
    for outcome in with(Status::Failed) {
        show_failure(outcome, &mut page);
    }

    let counts =
        [Status::Passed, Status::Failed, Status::Blessed, Status::Skipped].map(|it| (it.name(), with(it).count()));
    let totals = counts.iter().filter(|&&(name, count)| count > 0 || name == "passed");
    page.blank_line();
    page.line(Vec::from_iter(totals.map(|(name, count)| format!("{count} {name}"))).join(", "));

    let test = |it: &Outcome| {
        json!({
            "name": it.name, "status": it.status.name(), "summary": crate::wording::worded(&it.summary), "details": it.details, "log": it.log,
            "backtrace": it.backtrace,
        })
    };
    let usage = |(task, Peak { fuel, memory, .. }): &(String, Peak)| {
        json!({
            "task": task, "fuel": fuel.0, "fuel_limit": fuel.1, "peak_memory_bytes": memory.0,
            "memory_limit_bytes": memory.1,
        })
    };
    let mut json = Value::from_iter(counts);
    json["tests"] = tested.outcomes.iter().map(test).collect();
    json["usage"] = tested.peaks.iter().map(usage).collect();
    let error_message = match (with(Status::Failed).count(), tested.outcomes.len()) {
        (_, 0) => Some("the plugin offers nothing to test".into()),
        (0, _) => None,
        (failed, all) => Some(format!("{failed} of {} failed", page::plural(all, "test"))),
    };
    Ok((CommandOutput { page, json }, error_message))
}
