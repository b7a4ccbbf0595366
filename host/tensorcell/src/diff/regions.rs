//! Finds the connected groups of vertices that differ, and merges groups of the same structure into regions.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::drawing::{self, Status};
use super::flat::{Kind, Operand, hash};
use super::matching::Matching;
use super::{Change, NodeCounts, Region, describe};

/// How many regions get drawings.
const MAX_DRAWN_REGIONS: usize = 200;

/// One occurrence of a region: its vertices in each model, sorted.
pub(super) type Occurrence = [Vec<usize>; 2];

/// How two matched vertices differ. An operand that comes from an unmatched node does not count, because that node is
/// reported itself.
fn differences(matching: &Matching<'_>, pair: [usize; 2]) -> Vec<Change> {
    let flats = &matching.flats;
    let mut changes = Vec::new();
    let mut attributes = BTreeMap::<_, [_; 2]>::new();
    for side in 0..2 {
        for attribute in flats[side].attributes(pair[side]).iter().filter(|it| it.value.graphs().is_empty()) {
            attributes.entry(&attribute.name).or_insert([None; 2])[side] = Some(&attribute.value);
        }
    }
    for (name, values) in attributes {
        if !matches!(values, [Some(old), Some(new)] if old.identical(new)) {
            let what = format!("{} {name}", flats[0].title(pair[0]));
            changes.push(Change::new(what, values.map(|value| value.map(describe::attribute))));
        }
    }
    // Defaults are listed with the interface and the weights.
    let is_input = matches!(flats[0].vertices[pair[0]].kind, Kind::Input(_));
    for index in (0..matching.arity(pair)).filter(|_| !is_input) {
        let operands = matching.operands(pair, index);
        let is_unmatched_node =
            |side: usize| operands[side].source().is_some_and(|source| matching.is_unmatched_node(side, source));
        let same = match operands {
            [Operand::Omitted, Operand::Omitted] => true,
            [Operand::Omitted, _] | [_, Operand::Omitted] => false,
            [Operand::Constant(a), Operand::Constant(b)] => {
                flats[0].constants[a].contents == flats[1].constants[b].contents
            }
            _ if is_unmatched_node(0) || is_unmatched_node(1) => true,
            [Operand::Result(a, i), Operand::Result(b, j)] => matching.partners[0][a] == Some(b) && i == j,
            _ => false,
        };
        let text = |side: usize| match (operands[side], &flats[side]) {
            (Operand::Omitted, _) => None,
            (Operand::Constant(constant), flat) => Some(describe::weight(&flat.constants[constant].weight)),
            (Operand::Result(source, result), flat) => {
                flat.result(source, result).map(|it| flat.module[it].name.to_string())
            }
        };
        if !same {
            changes.push(Change::new(format!("{} input {index}", flats[0].title(pair[0])), [0, 1].map(text)));
        }
    }
    changes
}

/// Union-find over the vertices of both models.
struct UnionFind(Vec<usize>);

impl UnionFind {
    fn root(&mut self, side: usize, vertex: usize) -> usize {
        let mut at = 2 * vertex + side;
        while self.0[at] != at {
            self.0[at] = self.0[self.0[at]];
            at = self.0[at];
        }
        at
    }

    fn union(&mut self, a: (usize, usize), b: (usize, usize)) {
        let a = self.root(a.0, a.1);
        let b = self.root(b.0, b.1);
        self.0[a.max(b)] = a.min(b);
    }
}

/// Finds the connected groups of differing vertices. Two adjacent changed nodes are not joined, because a retrained
/// model would then be a single region.
fn occurrences(matching: &Matching<'_>, statuses: &[Vec<Status>; 2]) -> Vec<Occurrence> {
    let mut sets = UnionFind(Vec::from_iter(0..2 * statuses[0].len().max(statuses[1].len())));
    for (side, statuses) in statuses.iter().enumerate() {
        for (id, vertex) in matching.flats[side].vertices.iter().enumerate() {
            for source in vertex.sources() {
                if let (Status::Unmatched, Status::Unmatched | Status::Changed) | (Status::Changed, Status::Unmatched) =
                    (statuses[id], statuses[source])
                {
                    sets.union((side, id), (side, source));
                }
            }
        }
    }
    for pair @ [a, b] in matching.pairs() {
        if statuses[0][a] == Status::Changed {
            sets.union((0, a), (1, b));
        }
        // A removed node and the added node that replaces it belong to the same group.
        for index in 0..matching.arity(pair) {
            if let [Some(a), Some(b)] = matching.operands(pair, index).map(Operand::source)
                && (statuses[0][a], statuses[1][b]) == (Status::Unmatched, Status::Unmatched)
            {
                sets.union((0, a), (1, b));
            }
        }
    }
    let mut found = Vec::<Occurrence>::new();
    let mut numbers = HashMap::default();
    for (side, statuses) in statuses.iter().enumerate() {
        for vertex in (0..statuses.len()).filter(|&vertex| statuses[vertex] != Status::Same) {
            let number = *numbers.entry(sets.root(side, vertex)).or_insert(found.len());
            found.resize_with(found.len().max(number + 1), Occurrence::default);
            found[number][side].push(vertex);
        }
    }
    found
}

/// A hash that is equal for occurrences with the same operators and connections, whatever their shapes and node order.
fn structure_hash(matching: &Matching<'_>, occurrence: &Occurrence, details: &[Change]) -> u64 {
    let sides = [0, 1].map(|side| {
        let mut hashes = HashMap::<usize, u64>::default();
        for &id in &occurrence[side] {
            let vertex = &matching.flats[side].vertices[id];
            let own = hash((vertex.op_hash, matching.is_unmatched_node(side, id)));
            let inner = vertex.operands.iter().map(|operand| hashes.get(&operand.source()?));
            let combined = inner.fold(own, |combined, operand| hash((combined, operand)));
            hashes.insert(id, combined);
        }
        hashes.into_values().fold(0, u64::wrapping_add)
    });
    hash((sides, details.iter().map(|change| hash(&change.what)).fold(0, u64::wrapping_add)))
}

pub(super) fn find(matching: &Matching<'_>) -> (NodeCounts, Vec<Region>) {
    let flats = &matching.flats;
    let status = |side, vertex| if matching.is_unmatched_node(side, vertex) { Status::Unmatched } else { Status::Same };
    let mut statuses =
        [0, 1].map(|side| Vec::from_iter((0..flats[side].vertices.len()).map(|vertex| status(side, vertex))));
    for [a, b] in matching.pairs().filter(|&pair| !differences(matching, pair).is_empty()) {
        statuses[0][a] = Status::Changed;
        statuses[1][b] = Status::Changed;
    }
    let count = |side: usize, wanted: Status| {
        let all = flats[side].vertices.iter().zip(&statuses[side]);
        all.filter(|&(vertex, &status)| status == wanted && matches!(vertex.kind, Kind::Node(_))).count()
    };
    let [same, changed, removed] = [Status::Same, Status::Changed, Status::Unmatched].map(|status| count(0, status));
    let counts = NodeCounts { same, changed, removed, added: count(1, Status::Unmatched) };

    let mut groups = Vec::<(Region, Occurrence)>::new();
    let mut numbers = HashMap::default();
    for occurrence in occurrences(matching, &statuses) {
        let pairs = occurrence[0].iter().filter_map(|&a| Some([a, matching.partners[0][a]?]));
        let details = Vec::from_iter(pairs.flat_map(|pair| differences(matching, pair)));
        let number = *numbers.entry(structure_hash(matching, &occurrence, &details)).or_insert(groups.len());
        let side = usize::from(occurrence[0].is_empty());
        let name = flats[side].name(occurrence[side][occurrence[side].len() - 1]).to_owned();
        if number == groups.len() {
            let tally = |side: usize, status: Status| {
                let mut tally = BTreeMap::new();
                for &vertex in occurrence[side].iter().filter(|&&vertex| statuses[side][vertex] == status) {
                    *tally.entry(flats[side].title(vertex)).or_default() += 1;
                }
                tally
            };
            let removed = tally(0, Status::Unmatched);
            let added = tally(1, Status::Unmatched);
            let changed = tally(0, Status::Changed);
            groups.push((Region { removed, added, changed, places: Vec::new(), details, drawings: None }, occurrence));
        }
        groups[number].0.places.push(name);
    }
    groups.sort_by_key(|(region, occurrence)| {
        std::cmp::Reverse(region.places.len() * (occurrence[0].len() + occurrence[1].len()))
    });
    for (region, occurrence) in groups.iter_mut().take(MAX_DRAWN_REGIONS) {
        region.drawings = Some(drawing::draw(matching, &statuses, occurrence));
    }
    (counts, groups.into_iter().map(|(region, _)| region).collect())
}
