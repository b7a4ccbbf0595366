//! Matches the vertices of one model with those of the other.
//!
//! Rules run from the strictest to the loosest, and each new match is propagated to its neighbours. Names are used
//! late, because exporters number their nodes, so one extra node changes every later name.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::flat::{FlatGraph, Kind, Operand, hash};

/// How many vertices downstream of a change are searched for the next match.
const LOOKAHEAD: usize = 24;

/// Each two-element array holds the first model's entry, then the second's. A vertex's partner is its match.
pub(super) struct Matching<'a> {
    pub flats: [FlatGraph<'a>; 2],
    pub partners: [Vec<Option<usize>>; 2],
    /// In the order in which they were made.
    pairs: Vec<[usize; 2]>,
    /// How many of `pairs` have been propagated to neighbours with equal signatures.
    propagated: usize,
}

/// The key that two vertices must share to match under one rule. `None` excludes a vertex from the rule.
type Key<'k> = &'k dyn Fn(&FlatGraph<'_>, usize) -> Option<u64>;

const SIGNATURE: Key<'static> = &|flat, vertex| Some(flat.vertices[vertex].signature);
const OP_HASH: Key<'static> = &|flat, vertex| Some(flat.vertices[vertex].op_hash);

impl<'a> Matching<'a> {
    pub fn of(flats: [FlatGraph<'a>; 2]) -> Self {
        let partners = flats.each_ref().map(|flat| vec![None; flat.vertices.len()]);
        let mut matching = Self { flats, partners, pairs: Vec::new(), propagated: 0 };
        let upstream_hash: Key<'_> = &|flat, vertex| Some(flat.vertices[vertex].upstream_hash);
        matching.pair_unique(upstream_hash);
        matching.pair_unique(&|flat, vertex| flat.is_distinctive(vertex).then(|| flat.vertices[vertex].signature));
        // Duplicate vertices, which compute the same value, differ only in their consumers. So match upstream first.
        matching.propagate_upstream();
        matching.pair_by_name(upstream_hash);
        matching.propagate();
        matching
            .pair_in_order(matching.flats.each_ref().map(|flat| Vec::from_iter(0..flat.vertices.len())), upstream_hash);
        matching.visit_pairs(0, |matching, pair| matching.pair_neighbours(pair, OP_HASH));
        let first_named = matching.pairs.len();
        matching.pair_by_name(OP_HASH);
        matching.visit_pairs(first_named, |matching, pair| matching.pair_neighbours(pair, OP_HASH));
        let mut first_unvisited = matching.pairs.len();
        matching.visit_pairs(0, |matching, pair| {
            matching.pair_across_gap(pair);
            matching.visit_pairs(first_unvisited, |matching, pair| matching.pair_neighbours(pair, OP_HASH));
            first_unvisited = matching.pairs.len();
        });
        matching
    }

    /// Visits the pairs from index `first` on, including those that the visits add.
    fn visit_pairs(&mut self, first: usize, mut visit: impl FnMut(&mut Self, [usize; 2])) {
        let mut next = first;
        while let Some(&pair) = self.pairs.get(next) {
            self.propagate();
            visit(self, pair);
            next += 1;
        }
    }

    /// Propagates every match to its producers, from the outputs towards the inputs.
    fn propagate_upstream(&mut self) {
        for a in (0..self.flats[0].vertices.len()).rev() {
            if let Some(b) = self.partners[0][a] {
                self.pair_sources([a, b], SIGNATURE);
            }
        }
    }

    fn propagate(&mut self) {
        while let Some(&pair) = self.pairs.get(self.propagated) {
            self.propagated += 1;
            self.pair_neighbours(pair, SIGNATURE);
        }
    }

    fn is_unpaired(&self, side: usize, vertex: usize) -> bool {
        self.partners[side][vertex].is_none()
    }

    fn pair(&mut self, [a, b]: [usize; 2]) {
        if self.is_unpaired(0, a) && self.is_unpaired(1, b) {
            self.partners[0][a] = Some(b);
            self.partners[1][b] = Some(a);
            self.pairs.push([a, b]);
        }
    }

    /// Pairs unpaired vertices whose key occurs exactly once in each model.
    fn pair_unique(&mut self, key: Key<'_>) {
        let mut occurrences = HashMap::<u64, [(usize, usize); 2]>::default();
        for (side, flat) in self.flats.iter().enumerate() {
            for (vertex, key) in (0..flat.vertices.len()).filter_map(|vertex| Some((vertex, key(flat, vertex)?))) {
                let (count, last) = &mut occurrences.entry(key).or_default()[side];
                *count += 1;
                *last = vertex;
            }
        }
        let unique = occurrences.into_values().filter(|[a, b]| (a.0, b.0) == (1, 1));
        let mut pairs = Vec::from_iter(unique.map(|[a, b]| [a.1, b.1]));
        pairs.sort_unstable();
        for pair in pairs {
            self.pair(pair);
        }
    }

    /// Pairs vertices by key and name, unless more than a quarter of the nodes paired so far were renamed.
    fn pair_by_name(&mut self, key: Key<'_>) {
        let nodes = || self.pairs.iter().filter(|[a, _]| matches!(self.flats[0].vertices[*a].kind, Kind::Node(_)));
        let renamed = nodes().filter(|&&[a, b]| self.flats[0].name(a) != self.flats[1].name(b));
        if 4 * renamed.count() <= nodes().count() {
            self.pair_unique(&|flat, vertex| {
                Some(flat.name(vertex)).filter(|name| !name.is_empty()).map(|name| hash((key(flat, vertex), name)))
            });
        }
    }

    /// Pairs unpaired candidates that have equal keys, in order.
    fn pair_in_order(&mut self, [ours, theirs]: [Vec<usize>; 2], key: Key<'_>) {
        let mut waiting = HashMap::<_, VecDeque<usize>>::default();
        for vertex in theirs.into_iter().filter(|&vertex| self.is_unpaired(1, vertex)) {
            waiting.entry(key(&self.flats[1], vertex)).or_default().push_back(vertex);
        }
        for vertex in ours {
            let Some(queue) = waiting.get_mut(&key(&self.flats[0], vertex)) else { continue };
            while self.is_unpaired(0, vertex)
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
        let consumers = [(0, a), (1, b)].map(|(side, vertex)| {
            let consumers = self.flats[side].vertices[vertex].consumers.iter().map(|&(consumer, _)| consumer);
            Vec::from_iter(consumers.filter(|&consumer| self.is_unpaired(side, consumer)))
        });
        if consumers.iter().all(|consumers| !consumers.is_empty()) {
            self.pair_in_order(consumers, key);
        }
    }

    /// Searches the unpaired vertices downstream of a pair, and pairs the nearest two with equal signatures.
    fn pair_across_gap(&mut self, pair: [usize; 2]) {
        let [ours, theirs] = [0, 1].map(|side| {
            let mut near = vec![pair[side]];
            let mut done = 0;
            while let Some(&vertex) = near.get(done).filter(|_| near.len() < LOOKAHEAD) {
                for &(consumer, _) in self.flats[side].vertices[vertex].consumers.iter().take(LOOKAHEAD) {
                    if self.is_unpaired(side, consumer) && !near.contains(&consumer) {
                        near.push(consumer);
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
    pub fn is_unmatched_node(&self, side: usize, vertex: usize) -> bool {
        self.is_unpaired(side, vertex) && matches!(self.flats[side].vertices[vertex].kind, Kind::Node(_))
    }
}
