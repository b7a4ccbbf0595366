//! `tensorcell sample`

use std::time::Instant;

use serde_json::json;
use tensorcell::sampling::{self, Fanout, Graph, Request, Sample, Sampler, SamplerInfo};
use tensorcell::{Cancel, Error, Plugin, numpy};

use crate::page::{self, Page};
use crate::{CommandOutput, SamplerLog, args, graphs, usage_hints};

fn invalid(message: String) -> Error {
    sampling::Error::Invalid(message).into()
}

/// Selects the sampler, and returns its plugin and its name. An ambiguous name is an error, so that no plugin can
/// silently shadow another's sampler.
fn choose(args: &args::Sample) -> Result<(Plugin, String), Error> {
    let options = args.sandbox.load_options();
    let given: Vec<_> = args.plugin.iter().map(|file| file.load(&options)).collect::<Result<_, _>>()?;
    let wanted = args.sampler.as_ref().map(|spec| spec.name.as_str()).or(given.is_empty().then_some("neighbor"));
    let mut plugins = tensorcell::distinct_plugins(&given, sampling::standard_plugin()?.with_limits(options.limits))?;
    plugins.retain(|plugin| wanted.is_some() || given.iter().any(|own| own.sha256() == plugin.sha256()));
    let mut offers = Vec::new();
    for plugin in &plugins {
        let manifest = plugin.manifest();
        offers.extend(manifest.samplers.iter().map(|it| (plugin, &it.name, format!("{}/{}", manifest.name, it.name))));
    }
    let is_wanted = |(_, name, full): &&(_, &String, String)| wanted.is_none_or(|it| it == *name || it == full);
    match (&offers.iter().filter(is_wanted).collect::<Vec<_>>()[..], wanted) {
        ([(plugin, name, _)], _) => Ok(((*plugin).clone(), name.to_string())),
        ([], None) => Err(invalid("no --plugin offers a sampler".into())),
        ([], Some(name)) => {
            let known = offers.iter().map(|(_, name, _)| name.to_string()).collect();
            Err(sampling::Error::Unknown { kind: "sampler", name: name.into(), known }.into())
        }
        (several, _) => {
            let names = Vec::from_iter(several.iter().map(|(.., full)| full.as_str())).join(", ");
            Err(invalid(format!("several samplers could be meant; give --sampler one of {names}")))
        }
    }
}

fn fanout(graph: &Graph, given: &[(Option<String>, Vec<i64>)]) -> Result<Option<Fanout>, Error> {
    let typed = |(of, counts): &(Option<String>, Vec<i64>)| match of {
        Some(of) => Ok((tensorcell::edge_type_named(graph, of)?, counts.clone())),
        None => Err(invalid("give --fanout once for all edges, or once for each edge type as TYPE=15,10".into())),
    };
    Ok(match given {
        [] => None,
        [(None, counts)] => Some(Fanout::Each(counts.clone())),
        _ => Some(Fanout::ByType(given.iter().map(typed).collect::<Result<_, _>>()?)),
    })
}

fn seed_type(sampler: &Sampler, given: Option<&str>) -> Result<usize, Error> {
    let all = sampler.graph().node_types();
    match given {
        Some(name) => Ok(sampler.graph().node_type(name)?),
        None => sampler.seed_type().or((all.len() == 1).then_some(0)).ok_or_else(|| {
            let names = Vec::from_iter(all.iter().map(|nodes| nodes.name.as_str())).join(", ");
            invalid(format!("the graph has several node types; give --seed-type one of {names}"))
        }),
    }
}

pub fn sample(args: &args::Sample) -> anyhow::Result<CommandOutput> {
    let started = Instant::now();
    // Check the arguments first, because loading the graph can take long.
    if !usage_hints::has_extension(&args.output, &["npz"]) {
        anyhow::bail!("{}: the output's name must end in .npz", args.output.display());
    }
    let seed_file = args.seeds.as_deref().or(args.pairs.as_deref()).expect("one of the flags is required");
    usage_hints::check_not_an_input(&args.output, [&*args.graph, seed_file])?;
    let (plugin, name) = choose(args)?;
    let needs_fanout = |info: &SamplerInfo| info.name == name && info.needs_fanout();
    if args.fanout.is_empty() && plugin.manifest().samplers.iter().any(needs_fanout) {
        return Err(invalid(format!("sampler {name} needs a fanout, such as --fanout 15,10,5")).into());
    }
    let options = args.sampler.as_ref().map_or(&[][..], |spec| &spec.options);
    if let Some((_, value)) = options.iter().find(|(key, _)| key == "fanout") {
        return Err(invalid(format!("give the fanout as --fanout {value}")).into());
    }
    let graph = graphs::load(&args.graph, &args.read)?;
    let mut settings = tensorcell::sampler_settings(&graph, options)?;
    settings.fanout = fanout(&graph, &args.fanout)?;
    let time = settings.time.clone();
    let sampler = Sampler::new(&graph, &plugin, &name, settings).map_err(Error::from)?;
    let seed_type = seed_type(&sampler, args.seed_type.as_deref())?;
    let load = if args.pairs.is_some() { tensorcell::load_pairs_for } else { tensorcell::load_seeds_for };
    let (mut seeds, seed_notes) = load(seed_file, &graph, seed_type, time.as_deref())?;
    let notes = crate::wording::all_worded(&[graph.notes(), &seed_notes].concat());
    let count = seeds.nodes.shape()[0];
    let unused_times = seeds.times.take_if(|_| time.is_none()).is_some();
    let request = Request { seeds: vec![seeds], seed: args.seed, ..Request::default() };
    let mut log = Vec::new();
    let sample = match sampler.sample_logged(&request, &Cancel::default(), &mut log) {
        Ok(sample) => sample,
        Err(error) => return Err(anyhow::Error::new(Error::from(error)).context(SamplerLog(log))),
    };
    let arrays = tensorcell::sample_arrays(&graph, &sample)?;
    numpy::write_npz(&args.output, arrays.iter().map(|(name, array)| (name.as_str(), array))).map_err(Error::from)?;
    let output = args.output.display().to_string();
    let elapsed = started.elapsed();
    let mut page = Page::default();

    let (nodes, edges) = match &sample {
        Sample::Batch(batch) => {
            let edges: usize = batch.edges.iter().map(|edges| edges.ids.len()).sum();
            (batch.nodes.iter().map(|nodes| nodes.ids.len()).sum(), Some(edges))
        }
        Sample::Table(table) => (table.nodes.values::<i64>()?.iter().filter(|&&node| node >= 0).count(), None),
    };
    page.table([&format!("Log of {name}:")], log.iter().map(|line| [format!("  {line}")]));
    page.table(["Array", "Type"], arrays.iter().map(|(name, array)| [name.clone(), array.ty().to_string()]));
    page.blank_line();
    for note in notes.iter() {
        page.line(note);
    }
    if unused_times {
        page.line("The seeds' times were not used, since the sampler has no time=COLUMN");
    }
    let found =
        page::plural(nodes, "node") + &edges.map_or(String::new(), |n| format!(" and {}", page::plural(n, "edge")));
    let owner = if args.plugin.is_empty() { String::new() } else { format!(" of plugin {}", plugin.manifest().name) };
    page.line(format_args!(
        "Sampled {found} from {} with {name}{owner}",
        page::plural(count, if args.pairs.is_some() { "pair" } else { "seed" })
    ));
    page.line(format_args!("Saved {output} in {}", page::time(elapsed)));

    let arrays =
        arrays.iter().map(|(name, it)| json!({ "name": name, "dtype": it.dtype().name(), "shape": it.shape() }));
    let json = json!({
        "output": output, "sampler": name, "plugin": plugin.manifest().name, "seeds": count, "nodes": nodes,
        "edges": edges, "arrays": Vec::from_iter(arrays), "log": log, "seconds": elapsed.as_secs_f64(),
        "notes": notes,
    });
    Ok(CommandOutput { page, json })
}
