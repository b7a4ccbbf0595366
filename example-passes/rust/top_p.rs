//! A sampler: each node's heaviest edges, as many as it takes to hold a share of its total weight.

use tensorcell_sdk::sampling::{Hops, Rng, weight_column};
use tensorcell_sdk::{Plugin, Result, Sampler, option};

tensorcell_sdk::export!(samplers: Plugin::new("top-p", "1.0.0").sampler(
    Sampler::neighbors("top-p", top_p)
        .about("The heaviest edges that together hold a share of each node's weight")
        .weighted()
        .option("top_p", 0.9, "The share, above 0 and at most 1")
));

fn top_p(hops: &mut Hops, _: &mut Rng) -> Result {
    let column = weight_column().ok_or("it needs weights; name a column with `weight`")?;
    let share = option::<f64>("top_p");
    if !(share > 0.0 && share <= 1.0) {
        return Err(format!("option `top_p` must be above 0 and at most 1, not {share}").into());
    }
    let mut ranked: Vec<(u32, f64)> = Vec::new();
    while let Some((hop, picks)) = hops.next_hop() {
        let mut weights = hop.frontier.edge_values(&column);
        for entry in hop.frontier.entries() {
            ranked.clear();
            ranked.extend((0..).zip(weights.of(entry)));
            ranked.sort_by(|a, b| b.1.total_cmp(&a.1));

            let goal = share * ranked.iter().map(|(_, weight)| weight).sum::<f64>();
            let mut held = 0.0;
            let nucleus = ranked.iter().take_while(|(_, weight)| {
                let needed = held < goal;
                held += weight;
                needed
            });
            // The answer is positions in the entry's list. The host checks them and fetches the edges.
            picks.entry(nucleus.map(|&(position, _)| position).take(hop.fanout.unwrap_or(u32::MAX) as usize));
        }
    }
    Ok(())
}
