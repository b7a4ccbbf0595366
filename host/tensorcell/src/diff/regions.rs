//! From matched graphs to the connected places where they differ, alike ones grouped.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::drawing::{self, Fate};
use super::flat::{Kind, Operand, hash};
use super::matching::Matching;
use super::{Change, NodeCounts, Region, words};

/// How many regions get drawings.
const DRAWN: usize = 200;

/// The vertices of one place in each model, in order.
pub(super) type Place = [Vec<usize>; 2];

/// How two partners differ. That one of them reads a node that the other model lacks is that node's doing.
fn differences(matching: &Matching<'_>, pair: [usize; 2]) -> Vec<Change> {
    let (flats, mut changes) = (&matching.flats, Vec::new());
    let mut attributes = BTreeMap::<_, [_; 2]>::new();
    for side in 0..2 {
        for attribute in flats[side].attributes(pair[side]).iter().filter(|it| it.value.graphs().is_empty()) {
            attributes.entry(&attribute.name).or_insert([None; 2])[side] = Some(&attribute.value);
        }
    }
    for (name, values) in attributes {
        if !matches!(values, [Some(old), Some(new)] if old.identical(new)) {
            let what = format!("{} {name}", flats[0].title(pair[0]));
            changes.push(Change::new(what, values.map(|value| value.map(words::attribute))));
        }
    }
    // Defaults are listed with the interface and the weights.
    let is_input = matches!(flats[0].vertices[pair[0]].kind, Kind::Input(_));
    for index in (0..matching.arity(pair)).filter(|_| !is_input) {
        let operands = matching.operands(pair, index);
        let is_lone = |side: usize| operands[side].source().is_some_and(|source| matching.is_lone(side, source));
        let same = match operands {
            [Operand::Omitted, Operand::Omitted] => true,
            [Operand::Omitted, _] | [_, Operand::Omitted] => false,
            [Operand::Constant(a), Operand::Constant(b)] => {
                flats[0].constants[a].contents == flats[1].constants[b].contents
            }
            _ if is_lone(0) || is_lone(1) => true,
            [Operand::Result(a, i), Operand::Result(b, j)] => matching.partners[0][a] == Some(b) && i == j,
            _ => false,
        };
        let text = |side: usize| match (operands[side], &flats[side]) {
            (Operand::Omitted, _) => None,
            (Operand::Constant(constant), flat) => Some(words::weight(&flat.constants[constant].weight)),
            (Operand::Result(source, result), flat) => {
                flat.result(source, result).map(|it| flat.module[it].name.to_string())
            }
        };
        changes.extend(
            (!same).then(|| Change::new(format!("{} input {index}", flats[0].title(pair[0])), [0, 1].map(text))),
        );
    }
    changes
}

/// Disjoint sets over the vertices of both models.
struct Sets(Vec<usize>);

impl Sets {
    fn root(&mut self, side: usize, vertex: usize) -> usize {
        let mut at = 2 * vertex + side;
        while self.0[at] != at {
            self.0[at] = self.0[self.0[at]];
            at = self.0[at];
        }
        at
    }

    fn join(&mut self, a: (usize, usize), b: (usize, usize)) {
        let (a, b) = (self.root(a.0, a.1), self.root(b.0, b.1));
        self.0[a.max(b)] = a.min(b);
    }
}

/// Two changed nodes are not joined, or a model with new weights would be one region.
fn places(matching: &Matching<'_>, fates: &[Vec<Fate>; 2]) -> Vec<Place> {
    let mut sets = Sets(Vec::from_iter(0..2 * fates[0].len().max(fates[1].len())));
    for (side, fates) in fates.iter().enumerate() {
        for (id, vertex) in matching.flats[side].vertices.iter().enumerate() {
            for source in vertex.sources() {
                if let (Fate::Lone, Fate::Lone | Fate::Changed) | (Fate::Changed, Fate::Lone) =
                    (fates[id], fates[source])
                {
                    sets.join((side, id), (side, source));
                }
            }
        }
    }
    for pair @ [a, b] in matching.pairs() {
        if fates[0][a] == Fate::Changed {
            sets.join((0, a), (1, b));
        }
        // What stands in for something belongs with it.
        for index in 0..matching.arity(pair) {
            if let [Some(a), Some(b)] = matching.operands(pair, index).map(Operand::source)
                && (fates[0][a], fates[1][b]) == (Fate::Lone, Fate::Lone)
            {
                sets.join((0, a), (1, b));
            }
        }
    }
    let (mut places, mut numbers) = (Vec::<Place>::new(), HashMap::default());
    for (side, fates) in fates.iter().enumerate() {
        for vertex in (0..fates.len()).filter(|&vertex| fates[vertex] != Fate::Same) {
            let number = *numbers.entry(sets.root(side, vertex)).or_insert(places.len());
            places.resize_with(places.len().max(number + 1), Place::default);
            places[number][side].push(vertex);
        }
    }
    places
}

/// Equal for places whose operators are wired alike, whatever their sizes and their order in the file.
fn form(matching: &Matching<'_>, place: &Place, details: &[Change]) -> u64 {
    let sides = [0, 1].map(|side| {
        let mut forms = HashMap::<usize, u64>::default();
        for &id in &place[side] {
            let vertex = &matching.flats[side].vertices[id];
            let own = hash((vertex.family, matching.is_lone(side, id)));
            let inner = vertex.operands.iter().map(|operand| forms.get(&operand.source()?));
            let form = inner.fold(own, |form, operand| hash((form, operand)));
            forms.insert(id, form);
        }
        forms.into_values().fold(0, u64::wrapping_add)
    });
    hash((sides, details.iter().map(|change| hash(&change.what)).fold(0, u64::wrapping_add)))
}

pub(super) fn find(matching: &Matching<'_>) -> (NodeCounts, Vec<Region>) {
    let flats = &matching.flats;
    let fate = |side, vertex| if matching.is_lone(side, vertex) { Fate::Lone } else { Fate::Same };
    let mut fates = [0, 1].map(|side| Vec::from_iter((0..flats[side].vertices.len()).map(|vertex| fate(side, vertex))));
    for [a, b] in matching.pairs().filter(|&pair| !differences(matching, pair).is_empty()) {
        (fates[0][a], fates[1][b]) = (Fate::Changed, Fate::Changed);
    }
    let count = |side: usize, wanted: Fate| {
        let all = flats[side].vertices.iter().zip(&fates[side]);
        all.filter(|&(vertex, &fate)| fate == wanted && matches!(vertex.kind, Kind::Node(_))).count()
    };
    let [same, changed, removed] = [Fate::Same, Fate::Changed, Fate::Lone].map(|fate| count(0, fate));
    let counts = NodeCounts { same, changed, removed, added: count(1, Fate::Lone) };

    let (mut groups, mut numbers) = (Vec::<(Region, Place)>::new(), HashMap::default());
    for place in places(matching, &fates) {
        let pairs = place[0].iter().filter_map(|&a| Some([a, matching.partners[0][a]?]));
        let details = Vec::from_iter(pairs.flat_map(|pair| differences(matching, pair)));
        let number = *numbers.entry(form(matching, &place, &details)).or_insert(groups.len());
        let side = usize::from(place[0].is_empty());
        let name = flats[side].name(place[side][place[side].len() - 1]).to_owned();
        if number == groups.len() {
            let tally = |side: usize, fate: Fate| {
                let mut tally = BTreeMap::new();
                for &vertex in place[side].iter().filter(|&&vertex| fates[side][vertex] == fate) {
                    *tally.entry(flats[side].title(vertex)).or_default() += 1;
                }
                tally
            };
            let (removed, added, changed) = (tally(0, Fate::Lone), tally(1, Fate::Lone), tally(0, Fate::Changed));
            groups.push((Region { removed, added, changed, places: Vec::new(), details, drawings: None }, place));
        }
        groups[number].0.places.push(name);
    }
    groups.sort_by_key(|(region, place)| std::cmp::Reverse(region.places.len() * (place[0].len() + place[1].len())));
    for (region, place) in groups.iter_mut().take(DRAWN) {
        region.drawings = Some(drawing::draw(matching, &fates, place));
    }
    (counts, groups.into_iter().map(|(region, _)| region).collect())
}
