//! The most recent edges that have weight.

use tensorcell_sdk::sampling::{Hop, Picks, Rng};

/// Takes the last `fanout` edges of weight above zero, or with `replace` draws from them by weight.
pub fn pick(hop: Hop, fanout: u32, column: &str, replace: bool, rng: &mut Rng, picks: &mut Picks) {
    let mut weights = hop.frontier.edge_values(column).sparse();
    let mut window: Vec<(u32, f64)> = Vec::new();
    for entry in hop.frontier.entries() {
        // Zeros may push the window back any distance, so the range that is read doubles until it contains the window.
        let mut span = fanout.min(entry.degree);
        loop {
            window.clear();
            let stretch = entry.degree - span..entry.degree;
            window.extend(stretch.map(|at| (at, weights.piece(entry, at)[0])).filter(|&(_, weight)| weight > 0.0));
            if window.len() >= fanout as usize || span == entry.degree {
                break;
            }
            span = span.saturating_mul(2).min(entry.degree);
        }
        let excess = window.len().saturating_sub(fanout as usize);
        let window = &mut window[excess..];
        if replace && !window.is_empty() {
            let mut total = 0.0;
            for (_, weight) in window.iter_mut() {
                total += *weight;
                *weight = total;
            }
            picks.slots(fanout).fill_with(|| {
                let drawn = rng.fraction() * total;
                window[window[..window.len() - 1].partition_point(|&(_, sum)| sum <= drawn)].0
            });
        } else {
            picks.entry(window.iter().map(|&(position, _)| position));
        }
    }
}
