//! Which vertex of one model is which of the other.
//!
//! Rules run from the surest to the loosest, and each new pair is spread to its neighbours. Names come last, since
//! exporters number their nodes, and one more node shifts every number.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::flat::{Flat, Kind, Operand, hash};

/// How many vertices are searched for the far side of a changed stretch.
const LOOKAHEAD: usize = 24;

/// Everything here comes in twos: the first model's, then the second's.
pub(super) struct Matching<'a> {
    pub flats: [Flat<'a>; 2],
    pub partners: [Vec<Option<usize>>; 2],
    /// In the order in which they were made.
    pairs: Vec<[usize; 2]>,
    /// How many pairs have been spread to equal neighbours.
    spread: usize,
}

/// What two vertices must share under one rule. `None` keeps a vertex out of it.
type Key<'k> = &'k dyn Fn(&Flat<'_>, usize) -> Option<u64>;

const SIGNATURE: Key<'static> = &|flat, vertex| Some(flat.vertices[vertex].signature);
const FAMILY: Key<'static> = &|flat, vertex| Some(flat.vertices[vertex].family);

impl<'a> Matching<'a> {
    pub fn of(flats: [Flat<'a>; 2]) -> Self {
        let partners = flats.each_ref().map(|flat| vec![None; flat.vertices.len()]);
        let mut matching = Self { flats, partners, pairs: Vec::new(), spread: 0 };
        let history: Key<'_> = &|flat, vertex| Some(flat.vertices[vertex].history);
        matching.pair_unique(history);
        matching.pair_unique(&|flat, vertex| flat.is_distinctive(vertex).then(|| flat.vertices[vertex].signature));
        // Twins, which compute the same, are told apart by what reads them. So the past is settled before the future.
        matching.visit_past();
        matching.pair_namesakes(history);
        matching.spread_to_equals();
        matching.pair_in_order(matching.flats.each_ref().map(|flat| Vec::from_iter(0..flat.vertices.len())), history);
        matching.visit_pairs(0, |matching, pair| matching.pair_neighbours(pair, FAMILY));
        let settled = matching.pairs.len();
        matching.pair_namesakes(FAMILY);
        matching.visit_pairs(settled, |matching, pair| matching.pair_neighbours(pair, FAMILY));
        let mut loosened = matching.pairs.len();
        matching.visit_pairs(0, |matching, pair| {
            matching.bridge(pair);
            matching.visit_pairs(loosened, |matching, pair| matching.pair_neighbours(pair, FAMILY));
            loosened = matching.pairs.len();
        });
        matching
    }

    /// Visits the pairs from the `first` on, those that the visits make included.
    fn visit_pairs(&mut self, first: usize, mut visit: impl FnMut(&mut Self, [usize; 2])) {
        let mut next = first;
        while let Some(&pair) = self.pairs.get(next) {
            self.spread_to_equals();
            visit(self, pair);
            next += 1;
        }
    }

    fn visit_past(&mut self) {
        for a in (0..self.flats[0].vertices.len()).rev() {
            if let Some(b) = self.partners[0][a] {
                self.pair_sources([a, b], SIGNATURE);
            }
        }
    }

    fn spread_to_equals(&mut self) {
        while let Some(&pair) = self.pairs.get(self.spread) {
            self.spread += 1;
            self.pair_neighbours(pair, SIGNATURE);
        }
    }

    fn is_free(&self, side: usize, vertex: usize) -> bool {
        self.partners[side][vertex].is_none()
    }

    fn pair(&mut self, [a, b]: [usize; 2]) {
        if self.is_free(0, a) && self.is_free(1, b) {
            (self.partners[0][a], self.partners[1][b]) = (Some(b), Some(a));
            self.pairs.push([a, b]);
        }
    }

    /// Pairs free vertices whose key occurs once in each model.
    fn pair_unique(&mut self, key: Key<'_>) {
        let mut holders = HashMap::<u64, [(usize, usize); 2]>::default();
        for (side, flat) in self.flats.iter().enumerate() {
            for (vertex, key) in (0..flat.vertices.len()).filter_map(|vertex| Some((vertex, key(flat, vertex)?))) {
                let (count, last) = &mut holders.entry(key).or_default()[side];
                (*count, *last) = (*count + 1, vertex);
            }
        }
        let unique = holders.into_values().filter(|[a, b]| (a.0, b.0) == (1, 1));
        let mut pairs = Vec::from_iter(unique.map(|[a, b]| [a.1, b.1]));
        pairs.sort_unstable();
        pairs.into_iter().for_each(|pair| self.pair(pair));
    }

    /// Goes by names too, if the pairs so far have kept theirs.
    fn pair_namesakes(&mut self, key: Key<'_>) {
        let nodes = || self.pairs.iter().filter(|[a, _]| matches!(self.flats[0].vertices[*a].kind, Kind::Node(_)));
        let renamed = nodes().filter(|&&[a, b]| self.flats[0].name(a) != self.flats[1].name(b));
        if 4 * renamed.count() <= nodes().count() {
            self.pair_unique(&|flat, vertex| {
                Some(flat.name(vertex)).filter(|name| !name.is_empty()).map(|name| hash((key(flat, vertex), name)))
            });
        }
    }

    /// Pairs free candidates of one key, first with first.
    fn pair_in_order(&mut self, [ours, theirs]: [Vec<usize>; 2], key: Key<'_>) {
        let mut waiting = HashMap::<_, VecDeque<usize>>::default();
        for vertex in theirs.into_iter().filter(|&vertex| self.is_free(1, vertex)) {
            waiting.entry(key(&self.flats[1], vertex)).or_default().push_back(vertex);
        }
        for vertex in ours {
            let Some(queue) = waiting.get_mut(&key(&self.flats[0], vertex)) else { continue };
            while self.is_free(0, vertex)
                && let Some(partner) = queue.pop_front()
            {
                self.pair([vertex, partner]);
            }
        }
    }

    fn pair_sources(&mut self, [a, b]: [usize; 2], key: Key<'_>) {
        for index in 0..self.flats[0].vertices[a].operands.len() {
            if let [Operand::Result(a, _), Operand::Result(b, _)] = self.operands([a, b], index)
                && key(&self.flats[0], a) == key(&self.flats[1], b)
            {
                self.pair([a, b]);
            }
        }
    }

    fn pair_neighbours(&mut self, [a, b]: [usize; 2], key: Key<'_>) {
        self.pair_sources([a, b], key);
        let readers = [(0, a), (1, b)].map(|(side, vertex)| {
            let readers = self.flats[side].vertices[vertex].readers.iter().map(|&(reader, _)| reader);
            Vec::from_iter(readers.filter(|&reader| self.is_free(side, reader)))
        });
        if readers.iter().all(|readers| !readers.is_empty()) {
            self.pair_in_order(readers, key);
        }
    }

    /// Looks past the free vertices after a pair for the nearest two that are equal.
    fn bridge(&mut self, pair: [usize; 2]) {
        let [ours, theirs] = [0, 1].map(|side| {
            let (mut near, mut done) = (vec![pair[side]], 0);
            while let Some(&vertex) = near.get(done).filter(|_| near.len() < LOOKAHEAD) {
                for &(reader, _) in self.flats[side].vertices[vertex].readers.iter().take(LOOKAHEAD) {
                    if self.is_free(side, reader) && !near.contains(&reader) {
                        near.push(reader);
                    }
                }
                done += 1;
            }
            near.split_off(1)
        });
        let signature = |side: usize, vertex: usize| self.flats[side].vertices[vertex].signature;
        let all =
            ours.iter().enumerate().flat_map(|(i, &a)| theirs.iter().enumerate().map(move |(j, &b)| (i + j, [a, b])));
        if let Some((_, pair)) = all.filter(|&(_, [a, b])| signature(0, a) == signature(1, b)).min() {
            self.pair(pair);
        }
    }

    /// The pairs, in the first model's order.
    pub fn pairs(&self) -> impl Iterator<Item = [usize; 2]> + '_ {
        self.partners[0].iter().enumerate().filter_map(|(a, &b)| Some([a, b?]))
    }

    /// How many operands the larger of two partners has.
    pub fn arity(&self, [a, b]: [usize; 2]) -> usize {
        self.flats[0].vertices[a].operands.len().max(self.flats[1].vertices[b].operands.len())
    }

    pub fn operands(&self, pair: [usize; 2], index: usize) -> [Operand; 2] {
        [0, 1].map(|side| *self.flats[side].vertices[pair[side]].operands.get(index).unwrap_or(&Operand::Omitted))
    }

    /// Whether the vertex is a node that the other model lacks.
    pub fn is_lone(&self, side: usize, vertex: usize) -> bool {
        self.is_free(side, vertex) && matches!(self.flats[side].vertices[vertex].kind, Kind::Node(_))
    }
}
