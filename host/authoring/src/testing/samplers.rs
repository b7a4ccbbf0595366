//! A sampler repeats for a seed, and copes with the corners of a graph.

use fastrand::Rng;
use tensorcell::sampling::{SamplerInfo, SamplerKind};
use tensorcell::{PassSpec, Plugin};

use super::sampler_cases::{Number, Scene};
use super::{Outcome, Status, Verdict, failure};

/// Node 0 is the hub. The first nodes have a few random edges, and the last have none.
const HUB_DEGREE: i64 = 20_000;
const ORDINARY: i64 = 200;
const NODES: i64 = HUB_DEGREE + 10;

/// The case's sampler and options, on a generated graph with columns of the same names.
fn generated(case: &Scene, info: &SamplerInfo) -> Scene {
    let (mut rng, mut scene) = (Rng::with_seed(0), case.clone());
    scene.edges = Vec::from_iter((1..=HUB_DEGREE).flat_map(|node| [(node, 0), (0, node)]));
    scene.edges.extend((0..10 * ORDINARY).map(|_| (rng.i64(1..ORDINARY), rng.i64(1..ORDINARY))));
    // A loop, a parallel edge, and an edge that makes the isolated nodes count.
    scene.edges.extend([(1, 1), (2, 1), (2, 1), (NODES - 1, 1)]);
    for (columns, len) in [(&mut scene.edge_columns, scene.edges.len()), (&mut scene.node_columns, NODES as usize)] {
        // The case's own values are ones that the sampler takes.
        for values in columns.values_mut() {
            *values = (0..len).map(|_| rng.choice(&*values).copied().unwrap_or(Number::Integer(1))).collect();
        }
    }
    scene.fanout = (info.kind == SamplerKind::Neighbors).then(|| vec![5, 3]);
    scene
}

/// The scene with these seeds, which are as late as the case's latest.
fn from(scene: &Scene, seeds: impl IntoIterator<Item = i64>) -> Scene {
    let seeds = Vec::from_iter(seeds);
    let times = scene.times.as_ref().map(|times| vec![Number::largest(times); seeds.len()]);
    Scene { seeds, times, ..scene.clone() }
}

fn repeats(scene: &Scene, plugin: &Plugin) -> Verdict {
    let scene = from(scene, 1..33);
    let draw_all = || {
        let (sampler, _) = scene.sampler(plugin)?;
        (0..4).map(|seed| scene.draw(&sampler, seed)).collect::<Verdict<Vec<_>>>()
    };
    let first = draw_all()?;
    if first != draw_all()? {
        return Err(failure("two batches with the same seed differ"));
    }
    let varies = first.iter().any(|sample| *sample != first[0]);
    Ok(Outcome::new(Status::Passed, if varies { "" } else { "other seeds give the same batch, too" }))
}

fn copes(scene: &Scene, plugin: &Plugin, seeds: &[i64], fanouts: &[&[i64]]) -> Verdict {
    for fanout in fanouts {
        let scene =
            Scene { fanout: scene.fanout.as_ref().map(|_| fanout.to_vec()), ..from(scene, seeds.iter().copied()) };
        scene.draw(&scene.sampler(plugin)?.0, 0).map_err(|mut failure| {
            failure.details = vec![format!("The seeds were {seeds:?}. Node 0 has {HUB_DEGREE} neighbours.")];
            failure.details.extend(scene.fanout.map(|fanout| format!("The fanout was {fanout:?}.")));
            failure
        })?;
    }
    Ok(Outcome::new(Status::Passed, ""))
}

type Check = fn(&Scene, &Plugin) -> Verdict;

const CHECKS: [(&str, Check); 4] = [
    ("repeats for a seed", repeats),
    ("copes with an empty frontier", |scene, plugin| copes(scene, plugin, &[], &[&[5, 3]])),
    ("copes with isolated nodes", |scene, plugin| {
        copes(scene, plugin, &[NODES - 3], &[&[5, 3], &[-1]])?;
        copes(scene, plugin, &[NODES - 3, 1, NODES - 2, NODES - 1], &[&[5, 3]])
    }),
    ("copes with a hub", |scene, plugin| copes(scene, plugin, &[0, 1], &[&[1], &[15, 10], &[300], &[-1]])),
];

pub fn check(plugin: &Plugin, cases: &[Scene]) -> Vec<Outcome> {
    let mut outcomes = Vec::new();
    for info in &plugin.manifest().samplers {
        let mut scenes = Vec::from_iter(cases.iter().filter(|case| case.spec.name == info.name).cloned());
        if scenes.is_empty() && info.options.iter().all(|option| option.default.is_some()) {
            let mut scene = Scene { spec: PassSpec::new(&info.name), ..Scene::default() };
            if info.weighted {
                scene.spec = scene.spec.with("weight", "weight");
                scene.edge_columns.insert("weight".into(), [0., 0.5, 1., 3.].map(Number::Float).into());
            }
            scenes.push(scene);
        }
        scenes.dedup_by(|a, b| a.spec == b.spec);
        let scenes = Vec::from_iter(scenes.iter().map(|case| generated(case, info)));
        for (claim, check) in CHECKS {
            let skipped = Outcome::new(Status::Skipped, "it needs options, and no case gives them");
            let verdict = scenes.iter().try_fold(skipped, |_, scene| check(scene, plugin));
            outcomes.push(Outcome::named(format!("{} {claim}", info.name), verdict));
        }
    }
    outcomes
}
