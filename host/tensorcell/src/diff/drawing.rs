//! What the picture of one place shows: a card for each of its nodes, and for those around it.

use std::collections::BTreeSet;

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

/// Both sides show the same surroundings, so that the eye can match them.
pub(super) fn draw(matching: &Matching<'_>, fates: &[Vec<Fate>; 2], place: &Place) -> [Drawing; 2] {
    let own = place.each_ref().map(|vertices| &vertices[..vertices.len().min(MOST_NODES)]);
    let mut shown = [BTreeSet::new(), BTreeSet::new()];
    for side in 0..2 {
        for &id in own[side] {
            let vertex = &matching.flats[side].vertices[id];
            let readers = vertex.readers.iter().map(|&(reader, _)| reader).take(MOST_NEIGHBOURS);
            for near in vertex.sources().take(MOST_NEIGHBOURS).chain(readers).chain([id]) {
                shown[side].insert(near);
                shown[1 - side].extend(matching.partners[side][near]);
            }
        }
    }
    [0, 1].map(|side| {
        let (flat, shown) = (&matching.flats[side], Vec::from_iter(shown[side].iter().copied()));
        let is_own = |vertex: &usize| place[side].binary_search(vertex).is_ok();
        let card = |vertex: &usize| {
            let sources = flat.vertices[*vertex].sources().filter_map(|source| shown.binary_search(&source).ok());
            let fate = if is_own(vertex) { fates[side][*vertex] } else { Fate::Same };
            card(flat, *vertex, fate, sources.take(2 * MOST_NEIGHBOURS).collect())
        };
        let left_out = place[side].len() - shown.iter().filter(|vertex| is_own(vertex)).count();
        Drawing { cards: shown.iter().map(card).collect(), left_out }
    })
}

fn card(flat: &Flat<'_>, vertex: usize, fate: Fate, sources: Vec<usize>) -> Card {
    let constants = flat.vertices[vertex].operands.iter().enumerate().filter_map(|(index, operand)| match *operand {
        Operand::Constant(constant) => Some(format!("#{index} {}", words::weight(&flat.constants[constant].weight))),
        _ => None,
    });
    let attributes = flat.attributes(vertex).iter().map(|it| format!("{}={}", it.name, words::attribute(&it.value)));
    let lines = constants.chain(attributes).take(24).map(|line| words::shortened(&line, 200)).collect();
    let (name, ty) = (flat.name(vertex), flat.result(vertex, 0).map(|value| flat.module[value].fact.ty.to_string()));
    let title = match flat.vertices[vertex].kind {
        Kind::Node(_) => flat.title(vertex),
        _ => format!("{} {name}", flat.title(vertex)),
    };
    let [title, name, ty] = [&title, name, &ty.unwrap_or_default()].map(|text| words::shortened(text, 200));
    Card { fate, title, name, lines, ty, sources }
}
