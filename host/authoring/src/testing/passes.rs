//! A pass gives the expected graphs, and keeps the results of generated ones.

use std::collections::{BTreeSet, HashSet};

use fastrand::Rng;
use tensorcell::{Check, Model, OptionInfo, PassSpec, Passes, Plugin};
use tensorcell_ir::{Module, ValueId, text};

use super::graphs::{PreferredSteps, Step, graph_of};
use super::variations::vary;
use super::{Case, Outcome, Status, Verdict, infer};

/// How many random graphs a pass gets, and how many variations of its cases.
const GRAPHS: usize = 100;

/// A case's graph, and the passes that it names.
pub struct Example(Module, Vec<PassSpec>);

pub fn run(case: &Case, plugin: &Plugin, bless: bool, examples: &mut Vec<Example>) -> Verdict {
    let mut passes = passes_of(plugin);
    for name in case.header("passes").unwrap_or_default().split_whitespace() {
        passes.selected.push(qualified(name.trim_end_matches(',').parse()?, plugin));
    }
    let model = Model::from_text(&case.given)?;
    infer(&mut model.module().clone(), plugin)?;
    examples.push(Example(model.module().clone(), passes.selected.clone()));
    let (model, report) = model.optimize_with(&passes)?;
    // A record holds the plugin's digest, which every build changes.
    let mut module = model.module().clone();
    module.header.set_plugin_records(&[]);
    let agrees = |expected: &str| {
        Ok(canonical(text::parse(expected).map_err(|error| error.to_string())?) == canonical(module.clone()))
    };
    let mut outcome = case.compare_or_bless(&text::print(&module), bless, agrees);
    if outcome.status == Status::Failed {
        outcome.log = report.passes.into_iter().flat_map(|pass| pass.log).collect();
    } else if let Some(pass) = report.passes.iter().find(|pass| matches!(pass.check, Check::Impossible(_))) {
        outcome.summary = tensorcell::Message::from("results ").then(pass.check.message());
    }
    Ok(outcome)
}

/// Outcomes say what could not be checked, so that is no error here. Fallbacks have a check of their own.
fn passes_of(plugin: &Plugin) -> Passes {
    let mut passes = Passes::default().plugin(plugin.clone());
    passes.allow_unchecked = true;
    passes.skipped = plugin.manifest().operators.iter().map(|operator| operator.full_name()).collect();
    passes
}

/// Qualifies the name, so that the plugin's pass is chosen over a standard pass of the same name.
fn qualified(mut spec: PassSpec, plugin: &Plugin) -> PassSpec {
    if offers(plugin).any(|(name, ..)| *name == spec.name) {
        spec.name = format!("{}/{}", plugin.manifest().name, spec.name);
    }
    spec
}

/// The name, options and operators of each pass and partitioner.
fn offers(plugin: &Plugin) -> impl Iterator<Item = (&String, &[OptionInfo], &[String])> {
    let passes = plugin.manifest().passes.iter().map(|it| (&it.name, &it.options[..], &it.operators[..]));
    passes.chain(plugin.manifest().partitioners.iter().map(|it| (&it.name, &it.options[..], &[][..])))
}

/// Lines that do not depend on the order of statements, or on the names of the main graph's inner values.
fn canonical(mut module: Module) -> Vec<String> {
    let main = module[Module::MAIN].clone();
    let unread = module.nodes(Module::MAIN).flat_map(|node| module[node].outputs.iter().flatten().copied());
    let mut waiting = Vec::from_iter(module.weights(Module::MAIN).chain(unread).chain(main.outputs.iter().copied()));
    let mut seen = HashSet::<ValueId>::new();
    while let Some(value) = waiting.pop() {
        if !seen.insert(value) {
            continue;
        }
        waiting.extend(module[value].producer().into_iter().flat_map(|node| module.operands(node)));
        if !main.inputs.contains(&value) && !main.outputs.contains(&value) {
            module.label_value(value, format!("#{}", seen.len()).into(), Default::default());
        }
    }
    let mut lines = Vec::from_iter(text::print(&module).lines().map(String::from));
    lines.sort_unstable();
    lines
}

pub fn check(plugin: &Plugin, examples: &[Example]) -> Vec<Outcome> {
    let check_one = |(name, options, operators): (&String, &[OptionInfo], &[String])| {
        let plain = qualified(PassSpec::new(name), plugin);
        let named = examples.iter().flat_map(|Example(module, specs)| specs.iter().map(move |spec| (module, spec)));
        let cases = Vec::from_iter(named.filter(|(_, spec)| spec.name == plain.name));
        let mut specs = Vec::from_iter(cases.iter().map(|&(_, spec)| spec));
        specs.extend(options.iter().all(|option| option.default.is_some()).then_some(&plain));
        let verdict = match plugin
            .manifest()
            .passes
            .iter()
            .any(|it| it.name == *name && it.changes_results && it.tolerance.is_none())
        {
            true => Ok(Outcome::new(Status::Skipped, "it declares that it changes them")),
            false if specs.is_empty() => Ok(Outcome::new(Status::Skipped, "it needs options, and no case gives them")),
            false => PassChecker { plugin, counts: Counts::default() }.run_all(operators, &specs, &cases),
        };
        Outcome::named(format!("{name} keeps results"), verdict)
    };
    offers(plugin).map(check_one).collect()
}

#[derive(Default)]
struct Counts {
    graphs: usize,
    /// Changed, with the same results.
    kept: usize,
    /// Changed, but the graph cannot be run.
    unchecked: usize,
}

struct PassChecker<'a> {
    plugin: &'a Plugin,
    counts: Counts,
}

impl PassChecker<'_> {
    fn run_all(mut self, operators: &[String], specs: &[&PassSpec], cases: &[(&Module, &PassSpec)]) -> Verdict {
        let mut rng = Rng::with_seed(0);
        let mut tried = HashSet::new();
        for &(module, spec) in cases.iter().cycle().take(10 * GRAPHS) {
            let graph = vary(module, &mut rng);
            if self.counts.graphs < GRAPHS && tried.insert(graph.clone()) {
                self.run(&graph, spec)?;
            }
        }
        let in_cases = cases.iter().flat_map(|(module, _)| module.op_counts()).map(|(op, _)| op.to_string());
        let preferred =
            PreferredSteps::new(BTreeSet::from_iter(in_cases.chain(operators.iter().cloned())), self.plugin);
        for spec in specs.iter().cycle().take(GRAPHS) {
            let steps = preferred.draw(&mut rng);
            let back = rng.usize(..3);
            if let Err(failure) = self.run(&graph_of(&steps, back), spec) {
                return Err(self.shrink(steps, back, spec, failure));
            }
        }
        let Counts { graphs, kept, unchecked } = self.counts;
        let mut summary = format!("it changed {} of {graphs} generated graphs", kept + unchecked);
        if unchecked > 0 {
            summary += &format!(", of which {unchecked} could not be run");
        }
        Ok(Outcome::new(if kept > 0 { Status::Passed } else { Status::Skipped }, summary))
    }

    /// Runs the pass on a graph, if that is well-typed. The host compares the results.
    fn run(&mut self, graph: &str, spec: &PassSpec) -> Verdict<()> {
        let Ok(mut module) = text::parse(graph) else { return Ok(()) };
        for weight in Vec::from_iter(module.weights(Module::MAIN)) {
            // It refuses one that is in use.
            _ = module.remove_constant(weight);
        }
        if infer(&mut module, self.plugin).is_err() {
            return Ok(());
        }
        self.counts.graphs += 1;
        let passes = passes_of(self.plugin).select(spec.clone());
        match Model::from_module(module.clone())?.optimize_with(&passes) {
            Ok((_, report)) => match report.passes[0].check {
                Check::Unchanged => {}
                Check::Passed => self.counts.kept += 1,
                _ => self.counts.unchecked += 1,
            },
            Err(error) => {
                let options = Vec::from_iter(spec.options.iter().map(|(key, value)| format!("{key}={value}")));
                let header =
                    format!("# passes: {}:{}", spec.name.rsplit('/').next().unwrap_or_default(), options.join(","));
                let mut failure = Box::<Outcome>::from(error);
                failure.details =
                    vec!["# Save this in tests/ to keep it as a case.".into(), header.trim_end_matches(':').into()];
                failure.details.extend(text::print(&module).lines().map(Into::into));
                return Err(failure);
            }
        }
        Ok(())
    }

    /// The failure on a graph of as few of the steps as still give one.
    fn shrink(
        &mut self,
        mut steps: Vec<Step<&str>>,
        back: usize,
        spec: &PassSpec,
        mut last: Box<Outcome>,
    ) -> Box<Outcome> {
        for index in (0..steps.len()).rev() {
            let fewer = [&steps[..index], &steps[index + 1..]].concat();
            if let Err(failure) = self.run(&graph_of(&fewer, back), spec) {
                steps = fewer;
                last = failure;
            }
        }
        last
    }
}
