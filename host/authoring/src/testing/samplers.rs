//! Checks that a sampler is deterministic for a seed, and handles empty frontiers, isolated nodes and hubs.

use fastrand::Rng;
use tensorcell::sampling::SamplerInfo;
use tensorcell::{PassSpec, Plugin};

use super::sampler_cases::{Number, Setup};
use super::{Outcome, Status, Verdict, failure};

/// Node 0 is the hub. The first nodes have a few random edges, and the last have none.
const HUB_DEGREE: i64 = 20_000;
const ORDINARY_NODES: i64 = 200;
const NODES: i64 = HUB_DEGREE + 10;

/// The case's sampler and options, on a generated graph with columns of the same names.
fn generated(case: &Setup, info: &SamplerInfo) -> Setup {
    let mut rng = Rng::with_seed(0);
    let mut setup = case.clone();
    setup.edges = Vec::from_iter((1..=HUB_DEGREE).flat_map(|node| [(node, 0), (0, node)]));
    setup.edges.extend((0..10 * ORDINARY_NODES).map(|_| (rng.i64(1..ORDINARY_NODES), rng.i64(1..ORDINARY_NODES))));
    // A loop, a parallel edge, and an edge that makes the isolated nodes count.
    setup.edges.extend([(1, 1), (2, 1), (2, 1), (NODES - 1, 1)]);
    // The case's own values are ones that the sampler takes.
    let mut resize = |values: &mut Vec<Number>, len: usize| {
        *values = (0..len).map(|_| rng.choice(&*values).copied().unwrap_or(Number::Integer(1))).collect();
    };
    setup.edge_columns.values_mut().for_each(|values| resize(values, setup.edges.len()));
    setup.node_columns.values_mut().for_each(|values| resize(values, NODES as usize));
    for values in setup.arrays.values_mut() {
        if values.len() == case.edges.len() {
            resize(values, setup.edges.len());
        } else if values.len() == case.node_count() {
            resize(values, NODES as usize);
        }
    }
    setup.fanout = info.needs_fanout().then(|| vec![5, 3]);
    setup
}

/// The setup with these seeds, which are as late as the case's latest. For pairs, each goes with node 2.
fn with_seeds(setup: &Setup, seeds: impl IntoIterator<Item = i64>) -> Setup {
    let seeds = Vec::from_iter(seeds);
    let times = setup.times.as_ref().map(|times| vec![Number::largest(times); seeds.len()]);
    let seeds = if setup.has_pairs { seeds.into_iter().flat_map(|seed| [seed, 2]).collect() } else { seeds };
    Setup { seeds, times, ..setup.clone() }
}

fn repeats(setup: &Setup, plugin: &Plugin) -> Verdict {
    let setup = with_seeds(setup, 1..33);
    let draw_all = || {
        let (sampler, _) = setup.sampler(plugin)?;
        (0..4).map(|seed| setup.draw(&sampler, seed)).collect::<Verdict<Vec<_>>>()
    };
    let first = draw_all()?;
    if first != draw_all()? {
        return Err(failure("two batches with the same seed differ"));
    }
    let varies = first.iter().any(|sample| *sample != first[0]);
    Ok(Outcome::new(Status::Passed, if varies { "" } else { "other seeds give the same batch, too" }))
}

fn samples_without_error(setup: &Setup, plugin: &Plugin, seeds: &[i64], fanouts: &[&[i64]]) -> Verdict {
    for fanout in fanouts {
        let setup = Setup {
            fanout: setup.fanout.as_ref().map(|_| fanout.to_vec()),
            ..with_seeds(setup, seeds.iter().copied())
        };
        setup.draw(&setup.sampler(plugin)?.0, 0).map_err(|mut failure| {
            failure.details = vec![format!("The seeds were {seeds:?}. Node 0 has {HUB_DEGREE} neighbours.")];
            failure.details.extend(setup.fanout.map(|fanout| format!("The fanout was {fanout:?}.")));
            failure
        })?;
    }
    Ok(Outcome::new(Status::Passed, ""))
}

type Check = fn(&Setup, &Plugin) -> Verdict;

const CHECKS: [(&str, Check); 4] = [
    ("repeats for a seed", repeats),
    ("copes with an empty frontier", |setup, plugin| samples_without_error(setup, plugin, &[], &[&[5, 3]])),
    ("copes with isolated nodes", |setup, plugin| {
        samples_without_error(setup, plugin, &[NODES - 3], &[&[5, 3], &[-1]])?;
        samples_without_error(setup, plugin, &[NODES - 3, 1, NODES - 2, NODES - 1], &[&[5, 3]])
    }),
    ("copes with a hub", |setup, plugin| {
        samples_without_error(setup, plugin, &[0, 1], &[&[1], &[15, 10], &[300], &[-1]])
    }),
];

pub fn check(plugin: &Plugin, cases: &[Setup]) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for info in &plugin.manifest().samplers {
        let mut setups = Vec::from_iter(cases.iter().filter(|case| case.spec.name == info.name).cloned());
        if setups.is_empty() && info.options.iter().all(|option| option.default.is_some()) {
            let mut setup =
                Setup { spec: PassSpec::new(&info.name), has_pairs: info.exclude_links, ..Setup::default() };
            if info.weighted {
                setup.spec = setup.spec.with("weight", "weight");
                setup.edge_columns.insert("weight".into(), [0., 0.5, 1., 3.].map(Number::Float).into());
            }
            setups.push(setup);
        }
        setups.dedup_by(|a, b| a.spec == b.spec);
        let setups = Vec::from_iter(setups.iter().map(|case| generated(case, info)));
        for (claim, check) in CHECKS {
            let skipped = Outcome::new(Status::Skipped, "it needs options, and no case gives them");
            let verdict = setups.iter().try_fold(skipped, |_, setup| check(setup, plugin));
            outcomes.push(Outcome::named(format!("{} {claim}", info.name), verdict));
        }
    }
    outcomes
}
