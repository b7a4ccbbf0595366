//! A sampler whose answer depends on the last bit of each time.

use tensorcell_sdk::sampling::{Hops, Rng, holds_integers, node_integers, time_column};
use tensorcell_sdk::{Plugin, Result, Sampler};

tensorcell_sdk::export!(samplers: Plugin::new("exact-times", "1.0.0").sampler(Sampler::neighbors("same-parity", sample)));

/// Picks the edges whose time has the parity of their entry's value in the column `born`.
fn sample(hops: &mut Hops, _: &mut Rng) -> Result {
    let column = time_column().ok_or("it needs times")?;
    if !holds_integers(&column) {
        return Err("its times must be integers".into());
    }
    while let Some((hop, picks)) = hops.next_hop() {
        let born = node_integers("born", 0, &Vec::from_iter(hop.frontier.nodes()));
        let mut times = hop.frontier.edge_integers(&column);
        for (entry, born) in hop.frontier.entries().zip(born) {
            let same = (0..).zip(times.of(entry)).filter(|(_, time)| (time ^ born) & 1 == 0);
            picks.entry(same.map(|(position, _)| position));
        }
    }
    Ok(())
}
