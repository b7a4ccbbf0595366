//! What the picture of one place shows: a card for each of its nodes, and for those around it.

use std::collections::{BTreeMap, BTreeSet};

use super::flat::{Flat, Kind, Operand};
use super::matching::Matching;
use super::regions::Place;
use super::words;

/// How many of a place's nodes are drawn on each side.
const MOST_NODES: usize = 120;
/// How many sources and how many readers of one node are drawn.
const MOST_NEIGHBOURS: usize = 6;

/// What became of a vertex.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Same,
    Changed,
    /// The other model lacks it.
    Lone,
}

#[derive(Debug, Clone)]
pub(super) struct Card {
    /// A node of another place is drawn like an unchanged one.
    pub fate: Fate,
    pub title: String,
    pub name: String,
    /// Attributes and constants.
    pub lines: Vec<String>,
    /// The type of the first result.
    pub ty: String,
    /// Earlier cards, in the order of the inputs.
    pub sources: Vec<usize>,
}

#[derive(Debug, Clone)]
pub(super) struct Drawing {
    pub cards: Vec<Card>,
    /// How many of the place's nodes have no card.
    pub left_out: usize,
}

/// Both sides show the same surroundings, so that the eye can match them, and what stands in for the other's nodes.
pub(super) fn draw(matching: &Matching<'_>, fates: &[Vec<Fate>; 2], place: &Place) -> [Drawing; 2] {
    let mut shown = [BTreeSet::new(), BTreeSet::new()];
    // Each reader with a constant that it has in place of a node's result.
    let mut folded = [BTreeSet::new(), BTreeSet::new()];
    for (side, other) in [(0, 1), (1, 0)] {
        for &id in place[side].iter().take(MOST_NODES) {
            let vertex = &matching.flats[side].vertices[id];
            let readers = &vertex.readers[..vertex.readers.len().min(MOST_NEIGHBOURS)];
            for near in vertex.sources().take(MOST_NEIGHBOURS).chain(readers.iter().map(|it| it.0)).chain([id]) {
                shown[side].insert(near);
                shown[other].extend(matching.partners[side][near]);
            }
            for &(reader, index) in readers.iter().filter(|_| fates[side][id] == Fate::Lone) {
                let Some(partner) = matching.partners[side][reader] else { continue };
                match matching.flats[other].vertices[partner].operands.get(index) {
                    Some(&Operand::Constant(constant)) => _ = folded[other].insert((partner, constant)),
                    Some(&Operand::Result(source, _)) => _ = shown[other].insert(source),
                    _ => {}
                }
            }
        }
    }
    [0, 1].map(|side| {
        let (flat, shown) = (&matching.flats[side], &shown[side]);
        let is_own = |vertex: &usize| place[side].binary_search(vertex).is_ok();
        let sources =
            |&id: &usize| flat.vertices[id].sources().filter(|it| shown.contains(it)).take(2 * MOST_NEIGHBOURS);
        let read = BTreeSet::from_iter(shown.iter().flat_map(sources));
        let (mut cards, mut numbers) = (Vec::new(), BTreeMap::new());
        for vertex in shown {
            let mut above = Vec::from_iter(sources(vertex).map(|source| numbers[&source]));
            for &(_, constant) in folded[side].range((*vertex, 0)..(vertex + 1, 0)) {
                above.push(cards.len());
                cards.push(constant_card(flat, constant));
            }
            if is_own(vertex) || !above.is_empty() || read.contains(vertex) {
                numbers.insert(*vertex, cards.len());
                cards.push(card(flat, *vertex, if is_own(vertex) { fates[side][*vertex] } else { Fate::Same }, above));
            }
        }
        Drawing { cards, left_out: place[side].len() - shown.iter().filter(|vertex| is_own(vertex)).count() }
    })
}

fn constant_card(flat: &Flat<'_>, constant: usize) -> Card {
    let constant = &flat.constants[constant];
    let [name, line] =
        [&*flat.module[constant.value].name, &words::weight(&constant.weight)].map(|it| words::shortened(it, 200));
    Card { fate: Fate::Lone, title: "constant".into(), name, lines: vec![line], ty: String::new(), sources: Vec::new() }
}

fn card(flat: &Flat<'_>, vertex: usize, fate: Fate, sources: Vec<usize>) -> Card {
    let constants = flat.vertices[vertex].operands.iter().enumerate().filter_map(|(index, operand)| match *operand {
        Operand::Constant(constant) => Some(format!("#{index} {}", words::weight(&flat.constants[constant].weight))),
        _ => None,
    });
    let attributes = flat.attributes(vertex).iter().map(|it| format!("{}={}", it.name, words::attribute(&it.value)));
    let lines = constants.chain(attributes).take(24).map(|line| words::shortened(&line, 200)).collect();
    let (name, ty) =
        (flat.name(vertex), flat.result(vertex, 0).map(|value| flat.module[value].fact.ty.declarable().to_string()));
    let title = match flat.vertices[vertex].kind {
        Kind::Node(_) => flat.title(vertex),
        _ => format!("{} {name}", flat.title(vertex)),
    };
    let [title, name, ty] = [&title, name, &ty.unwrap_or_default()].map(|text| words::shortened(text, 200));
    Card { fate, title, name, lines, ty, sources }
}
