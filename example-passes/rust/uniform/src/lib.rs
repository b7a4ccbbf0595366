//! A sampler: up to `fanout` neighbours of each node, uniformly and without replacement.

use tensorcell_sdk::sampling::{Hops, Rng};
use tensorcell_sdk::{Plugin, Result, Sampler};

tensorcell_sdk::export!(samplers: Plugin::new("uniform", "1.0.0")
    .sampler(Sampler::neighbors("uniform", uniform).about("Neighbours drawn uniformly, without replacement")));

fn uniform(hops: &mut Hops, rng: &mut Rng) -> Result {
    // A position is taken if its mark is `stamp`, so the marks need no clearing from one list to the next.
    let mut marks = Vec::<u32>::new();
    let mut stamp = 0;
    while let Some((hop, picks)) = hops.next_hop() {
        for entry in hop.frontier.entries() {
            let Some(count) = hop.fanout.filter(|&fanout| fanout < entry.degree) else {
                picks.slots(entry.degree).iter_mut().zip(0..).for_each(|(slot, position)| *slot = position);
                continue;
            };
            marks.resize(marks.len().max(entry.degree as usize), 0);
            stamp += 1;
            // Floyd's method: draw up to `last`, and on a repeat take `last`, which no earlier draw could reach.
            for (slot, last) in picks.slots(count).iter_mut().zip(entry.degree - count..) {
                let drawn = rng.below(last + 1);
                let mark = std::mem::replace(&mut marks[drawn as usize], stamp);
                *slot = std::hint::select_unpredictable(mark == stamp, last, drawn);
                marks[*slot as usize] = stamp;
            }
        }
    }
    Ok(())
}
