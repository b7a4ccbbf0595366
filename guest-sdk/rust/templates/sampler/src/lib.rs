//! A graph sampler: neighbours drawn uniformly from the end of each node's list.

use tensorcell_sdk::sampling::{Hops, Rng};
use tensorcell_sdk::{Plugin, Result, Sampler, option};

tensorcell_sdk::export!(samplers: Plugin::new("{{name}}", "0.1.0").sampler(
    Sampler::neighbors("recent", recent)
        .about("Draws from each node's last neighbours")
        .option("window", 100, "How many of the last neighbours can be drawn")
));

fn recent(hops: &mut Hops, rng: &mut Rng) -> Result {
    let window = option::<i64>("window");
    if window < 1 {
        return Err(format!("option `window` must be at least 1, not {window}").into());
    }
    let window = u32::try_from(window).unwrap_or(u32::MAX);
    let mut pool = Vec::new();
    while let Some((hop, picks)) = hops.next_hop() {
        for entry in hop.frontier.entries() {
            // The answer is positions in the entry's list. The host checks them and fetches the edges.
            pool.clear();
            pool.extend(entry.degree.saturating_sub(window)..entry.degree);
            let count = hop.fanout.unwrap_or(u32::MAX).min(pool.len() as u32);
            picks.entry((0..count).map(|_| pool.swap_remove(rng.below(pool.len() as u32) as usize)));
        }
    }
    Ok(())
}
