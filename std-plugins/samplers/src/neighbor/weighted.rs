//! Neighbours in proportion to their weights. A weight of zero is never drawn.

use std::iter::repeat_n;

use tensorcell_sdk::sampling::{Entry, Frontier, Hop, NONE, PAGE, Picks, Rng};

use super::race::Race;
use crate::distinct::Distinct;

/// A list that still gives repeats after this many rounds of draws has a few edges with nearly all its weight.
const MAX_ROUNDS: u32 = 12;
/// A call to the host takes as long as reading about this many weights.
const VALUES_PER_CALL: i64 = 64;

/// Every edge that has weight.
pub fn all(hop: Hop, column: &str, picks: &mut Picks) {
    let mut weights = hop.frontier.edge_values(column);
    for entry in hop.frontier.entries() {
        picks.entry(with_weight(weights.of(entry)));
    }
}

fn with_weight(weights: impl Iterator<Item = f64>) -> impl Iterator<Item = u32> {
    (0..).zip(weights).filter(|&(_, weight)| weight > 0.0).map(|(position, _)| position)
}

/// Independent draws.
pub fn with_repeats(hop: Hop, fanout: u32, rng: &mut Rng, picks: &mut Picks) {
    let size = hop.frontier.size();
    let fanout = fanout as usize;
    let mut draws = Draws::default();
    let group = (PAGE / fanout).max(1);
    for first in (0..size).step_by(group) {
        (first..size).take(group).for_each(|entry| draws.request(entry, fanout, rng));
        for positions in draws.locate(hop.frontier).chunks(fanout) {
            picks.entry(positions.iter().copied().filter(|&position| position != NONE));
        }
    }
}

/// Successive draws, each among the edges that are left.
///
/// Dropping the repeats from independent draws gives just that, and reads no list. Where repeats are too frequent, a
/// race among the edges that are left draws the rest, which is exact at whatever point it takes over.
pub fn successive(hop: Hop, fanout: u32, column: &str, distinct: &mut Distinct, rng: &mut Rng, picks: &mut Picks) {
    // Short lists are read whole. Where those are most, one call for a page beats one call for each.
    let gain = |entry: Entry| if is_long(entry, fanout as usize) { -i64::from(entry.degree) } else { VALUES_PER_CALL };
    let weights = hop.frontier.edge_values(column);
    let mut weights =
        if hop.frontier.entries().take(PAGE).map(gain).sum::<i64>() > 0 { weights } else { weights.sparse() };
    let mut group = Group { fanout: fanout as usize, members: Vec::new(), chosen: Vec::new() };
    let mut entries = hop.frontier.entries();
    let mut draws = Draws::default();
    let mut race = Race::default();
    while group.refill(&mut entries) {
        while group.request(&mut draws, rng) {
            group.accept(&draws.locate(hop.frontier), distinct);
        }
        for &Member { entry, start, found, .. } in &group.members {
            let chosen = &group.chosen[start..start + found];
            if found == group.fanout {
                picks.slots(fanout).copy_from_slice(chosen);
            } else if entry.degree <= fanout {
                picks.entry(with_weight(weights.of(entry)));
            } else {
                remember(distinct, entry, chosen, group.fanout);
                race.start(group.fanout - found);
                weights.pieces(entry, |first, piece| {
                    for (position, &weight) in (first..).zip(piece) {
                        if weight > 0.0 && !distinct.contains(position) {
                            race.enter(position, weight, rng);
                        }
                    }
                });
                picks.entry(chosen.iter().copied().chain(race.winners()));
            }
        }
    }
}

/// Whether a list is long enough beside the fanout that repeats are rare.
fn is_long(entry: Entry, fanout: usize) -> bool {
    entry.degree as usize / 3 * 2 > fanout
}

/// Requests for one call of `locate`.
#[derive(Default)]
struct Draws {
    entries: Vec<u32>,
    fractions: Vec<f64>,
}

impl Draws {
    fn request(&mut self, entry: u32, count: usize, rng: &mut Rng) {
        self.entries.extend(repeat_n(entry, count));
        self.fractions.extend((0..count).map(|_| rng.fraction()));
    }

    fn locate(&mut self, frontier: Frontier) -> Vec<u32> {
        let positions = frontier.locate(&self.entries, &self.fractions);
        self.entries.clear();
        self.fractions.clear();
        positions
    }
}

/// Entries that draw together, in rounds of one call each.
struct Group {
    fanout: usize,
    members: Vec<Member>,
    /// `fanout` slots for each member that draws.
    chosen: Vec<u32>,
}

struct Member {
    entry: Entry,
    /// Where its slots start.
    start: usize,
    /// How many of them are filled.
    found: usize,
    /// The draws that it may still make before a race is the cheaper way.
    allowance: usize,
    /// Its draws in this round.
    asked: usize,
    rounds: u32,
}

impl Group {
    /// Takes the next entries, and returns whether there were any.
    fn refill(&mut self, entries: &mut impl Iterator<Item = Entry>) -> bool {
        self.members.clear();
        let mut slots = 0;
        for entry in entries {
            let draws = is_long(entry, self.fanout);
            let allowance = if draws { 2 * self.fanout + entry.degree as usize / 8 } else { 0 };
            self.members.push(Member { entry, start: slots, found: 0, allowance, asked: 0, rounds: 0 });
            slots += if draws { self.fanout } else { 0 };
            if slots + self.members.len() >= PAGE {
                break;
            }
        }
        self.chosen.resize(slots, 0);
        !self.members.is_empty()
    }

    /// Requests a round of draws, and returns whether any member needs one.
    fn request(&mut self, draws: &mut Draws, rng: &mut Rng) -> bool {
        for member in &mut self.members {
            if member.rounds == MAX_ROUNDS {
                member.allowance = 0;
            }
            // Members that keep drawing repeats request more each time, so the rounds are few.
            let missing = self.fanout - member.found;
            let wanted = missing.saturating_mul(1 << member.rounds.saturating_sub(1));
            let room = (2 * PAGE).saturating_sub(draws.entries.len()).max(missing);
            member.asked = wanted.min(room).min(member.allowance);
            if member.asked > 0 {
                member.allowance -= member.asked;
                member.rounds += 1;
                draws.request(member.entry.index, member.asked, rng);
            }
        }
        !draws.entries.is_empty()
    }

    fn accept(&mut self, mut positions: &[u32], distinct: &mut Distinct) {
        for member in self.members.iter_mut().filter(|member| member.asked > 0) {
            let drawn;
            (drawn, positions) = positions.split_at(member.asked);
            if drawn[0] == NONE {
                member.allowance = 0;
                continue;
            }
            let slots = &mut self.chosen[member.start..][..self.fanout];
            let mut found = member.found;
            remember(distinct, member.entry, &slots[..found], self.fanout);
            for &position in drawn {
                let Some(slot) = slots.get_mut(found) else { break };
                *slot = position;
                found += usize::from(distinct.insert(position));
            }
            member.found = found;
        }
    }
}

fn remember(distinct: &mut Distinct, entry: Entry, chosen: &[u32], fanout: usize) {
    distinct.reset(entry.degree, fanout);
    for &position in chosen {
        distinct.insert(position);
    }
}
