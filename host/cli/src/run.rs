//! `tensorcell run`

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::bail;
use serde_json::json;
use tensorcell::{Error, Profile, RunError, Session, SessionOptions, Tensor, Timing, numpy};
use tensorcell_ir::Type;
use tensorcell_ir::text::print_elements;

use crate::page::{self, Page};
use crate::{CommandOutput, args, models, passes, usage_hints};

/// How many elements of an output are shown.
const SHOWN_ELEMENTS: usize = 6;
/// How many of the slowest nodes a profile shows.
const SHOWN_NODES: usize = 10;
const ONLY_TENSORS: &str = "but .npy and .npz files hold only tensors; run this model from Python or Rust";

type Inputs = Vec<(String, Tensor)>;

fn timed<T>(work: impl FnOnce() -> tensorcell::Result<T>) -> tensorcell::Result<(T, Duration)> {
    let started = Instant::now();
    Ok((work()?, started.elapsed()))
}

pub fn run(args: &args::Run) -> anyhow::Result<CommandOutput> {
    if let Some(path) = &args.output {
        if !usage_hints::has_extension(path, &["npz"]) {
            bail!("{}: outputs are saved by name, so the file must end in .npz", path.display());
        }
        usage_hints::check_not_an_input(path, args.inputs.as_deref())?;
    }
    let mut out = CommandOutput { page: Page::default(), json: json!({}) };
    let (model, loading) = timed(|| models::load(&args.model.model, args.model.params.as_deref(), &mut out.page))?;
    models::extend_json(&model, &mut out.json);
    let inputs = read_inputs(args)?;
    let notes = crate::wording::all_worded(model.notes()).join(". ");
    let (session, preparing) = timed(|| {
        let model = model.with_inputs_like(&inputs);
        let mut options = SessionOptions::default();
        options.threads = args.threads;
        options.passes = passes::load(&args.passes, &[])?;
        options.precision = args.precision;
        Session::with_options(model, &options)
    })?;
    check_ports(&session)?;
    let preparing = loading + preparing;
    let (tensors, first) = match timed(|| session.run(&inputs)) {
        Err(Error::Run(RunError::OutputKind { name, found })) => bail!("output {name:?} is {found}, {ONLY_TENSORS}"),
        Err(error @ Error::Run(RunError::MissingInputs(_))) if !notes.is_empty() => {
            return Err(anyhow::Error::from(error).context(notes));
        }
        result => result?,
    };
    // A model may list one output twice.
    let mut seen = HashSet::new();
    let names = session.outputs().iter().map(|port| port.name.as_str());
    let outputs: Vec<_> = names.zip(&tensors).filter(|(name, _)| seen.insert(*name)).collect();

    passes::show(session.report(), &mut out.page);
    passes::extend_json(session.report(), &mut out.json);
    show_outputs(&outputs, &mut out);
    if args.profile {
        profile(&session, &inputs, args.repeat.map_or(1, usize::from), &mut out)?;
    }
    out.page.blank_line();
    out.page.line(format_args!("Ready in {}, first run in {}", page::time(preparing), page::time(first)));
    out.json["prepare_seconds"] = preparing.as_secs_f64().into();
    out.json["first_run_seconds"] = first.as_secs_f64().into();
    if let Some(runs) = args.repeat {
        repeat(&session, &inputs, runs.get(), &mut out)?;
    }
    out.json["output"] = json!(args.output.as_ref().map(|path| path.display().to_string()));
    if let Some(path) = &args.output {
        numpy::write_npz(path, outputs).map_err(Error::from)?;
        out.page.line(format_args!("Saved {}", path.display()));
    }
    Ok(out)
}

/// An optional input is given as a tensor, or left out.
fn check_ports(session: &Session) -> anyhow::Result<()> {
    match session
        .inputs()
        .iter()
        .find(|port| matches!(port.ty, Type::Sequence(_) | Type::Map(..)) || port.ty.is_non_onnx())
    {
        Some(port) => bail!("input {:?} is {}, {ONLY_TENSORS}", port.name, port.ty),
        None => Ok(()),
    }
}

fn read_inputs(args: &args::Run) -> tensorcell::Result<Inputs> {
    let mut inputs = args.inputs.as_deref().map(numpy::read_npz).transpose()?.unwrap_or_default();
    inputs.retain(|(name, _)| args.input.iter().all(|(single, _)| single != name));
    for (name, path) in &args.input {
        inputs.push((name.clone(), numpy::read_npy(path)?));
    }
    Ok(inputs)
}

fn show_outputs(outputs: &[(&str, &Tensor)], out: &mut CommandOutput) {
    let first = |tensor| Vec::from_iter(print_elements(tensor).take(SHOWN_ELEMENTS));
    let rows = outputs.iter().map(|&(name, tensor)| {
        let more = if tensor.len() > SHOWN_ELEMENTS { ", ..." } else { "" };
        [name.into(), tensor.ty().to_string(), first(tensor).join(", ") + more]
    });
    out.page.table(["Output", "Type", "Values"], rows);
    let entries = outputs.iter().map(|&(name, tensor)| {
        json!({ "name": name, "dtype": tensor.dtype().name(), "shape": tensor.shape(), "first_values": first(tensor) })
    });
    out.json["outputs"] = entries.collect();
}

fn repeat(session: &Session, inputs: &Inputs, runs: usize, out: &mut CommandOutput) -> tensorcell::Result<()> {
    let mut times = (0..runs).map(|_| Ok(timed(|| session.run(inputs))?.1)).collect::<tensorcell::Result<Vec<_>>>()?;
    times.sort();
    let fastest = times[0];
    let median = (times[(runs - 1) / 2] + times[runs / 2]) / 2;
    let count = page::plural(runs, "more run");
    out.page.line(format_args!("{count}: fastest {}, median {}", page::time(fastest), page::time(median)));
    out.json["repeat"] =
        json!({ "runs": runs, "fastest_seconds": fastest.as_secs_f64(), "median_seconds": median.as_secs_f64() });
    Ok(())
}

/// Profiles in separate runs: the first run includes planning, and the timed runs must not include the profiler's
/// overhead.
fn profile(session: &Session, inputs: &Inputs, runs: usize, out: &mut CommandOutput) -> tensorcell::Result<()> {
    let mut profile = Profile::default();
    for _ in 0..runs {
        let mut options = tensorcell::RunOptions::default();
        options.profile = Some(&mut profile);
        session.run_with(inputs, options)?;
    }
    let operators = profile.operators();
    let nodes = profile.nodes();
    let total: Duration = operators.iter().map(|timing| timing.time).sum();
    let share = |timing: &Timing| format!("{:.1}%", 100.0 * timing.time.div_duration_f64(total));
    let row = |it: &Timing| [it.name.clone(), it.calls.to_string(), page::time(it.time), share(it)];
    out.page.table(["Operator", ">Calls", ">Time", ">Share"], operators.iter().map(row));
    let row = |it: &Timing| [page::time(it.time), share(it), it.name.clone()];
    out.page.table([">Time", ">Share", "Slowest nodes"], nodes.iter().take(SHOWN_NODES).map(row));
    let entry = |it: &Timing| json!({ "name": it.name, "calls": it.calls, "seconds": it.time.as_secs_f64() });
    let [operators, nodes] = [operators, nodes].map(|timings| Vec::from_iter(timings.iter().map(entry)));
    out.json["profile"] = json!({ "operators": operators, "nodes": nodes });
    Ok(())
}
