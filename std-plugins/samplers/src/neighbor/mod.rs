//! `neighbor` and `shadow`: a fixed number of neighbours for each node.

mod latest;
mod race;
mod weighted;

use tensorcell_sdk::sampling::{Hop, Hops, PAGE, Picks, Rng, time_column, weight_column};
use tensorcell_sdk::{Result, Sampler, option};

use crate::distinct::Distinct;
pub use race::Race;

pub fn sampler() -> Sampler {
    declare("neighbor").about("Up to `fanout` neighbours of each node, uniformly or by weight")
}

pub fn shadow() -> Sampler {
    declare("shadow").about("The nodes that `neighbor` reaches, with every edge among them").induced()
}

fn declare(name: &'static str) -> Sampler {
    Sampler::neighbors(name, sample)
        .weighted()
        .option("replace", false, "Whether an edge can be drawn more than once")
        .option("strategy", String::from("uniform"), "With times: uniform, or last for the most recent edges")
}

fn sample(hops: &mut Hops, rng: &mut Rng) -> Result {
    let replace = option::<bool>("replace");
    let weight = weight_column();
    let last = match option::<String>("strategy").as_str() {
        "uniform" => false,
        "last" if time_column().is_some() => true,
        "last" => return Err("strategy `last` needs times; name a column with `time`".into()),
        other => return Err(format!("option `strategy` must be `uniform` or `last`, not `{other}`").into()),
    };
    let mut distinct = Distinct::new();
    while let Some((hop, picks)) = hops.next_hop() {
        match (weight.as_deref(), hop.fanout) {
            (None, None) => hop.frontier.entries().for_each(|entry| picks.entry(0..entry.degree)),
            (None, Some(fanout)) if replace || last => from_window(hop, fanout, last, replace, rng, picks),
            (None, Some(fanout)) => uniform(hop, fanout, &mut distinct, rng, picks),
            (Some(column), None) => weighted::all(hop, column, picks),
            (Some(column), Some(fanout)) if last => latest::pick(hop, fanout, column, replace, rng, picks),
            (Some(_), Some(fanout)) if replace => weighted::with_repeats(hop, fanout, rng, picks),
            (Some(column), Some(fanout)) => weighted::successive(hop, fanout, column, &mut distinct, rng, picks),
        }
    }
    Ok(())
}

fn uniform(hop: Hop, fanout: u32, distinct: &mut Distinct, rng: &mut Rng, picks: &mut Picks) {
    let mut room = Vec::new();
    for mut counts in hop.frontier.degrees((2 * PAGE / fanout as usize).max(1)) {
        let positions = distinct.choose(rng, fanout, &mut counts, &mut room);
        picks.entries(&counts, positions);
    }
}

/// Takes the end of each list, or all of it, or draws from that with repeats.
fn from_window(hop: Hop, fanout: u32, last: bool, replace: bool, rng: &mut Rng, picks: &mut Picks) {
    for entry in hop.frontier.entries() {
        let first = if last { entry.degree.saturating_sub(fanout) } else { 0 };
        if replace && entry.degree > 0 {
            picks.slots(fanout).fill_with(|| first + rng.below(entry.degree - first));
        } else {
            picks.entry(first..entry.degree);
        }
    }
}
