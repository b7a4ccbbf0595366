//! Chooses what the drawing of a region shows: a card for each of its nodes, and for their neighbours.

use std::collections::{BTreeMap, BTreeSet};

use super::describe;
use super::flat::{FlatGraph, Kind, Operand};
use super::matching::Matching;
use super::regions::Occurrence;

/// How many of a region's nodes are drawn for each model.
const MAX_NODES: usize = 120;
/// How many producers and how many consumers of one node are drawn.
const MAX_NEIGHBOURS: usize = 6;

/// How a vertex compares with the other model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Status {
    Same,
    Changed,
    /// The other model lacks it.
    Unmatched,
}

#[derive(Debug, Clone)]
pub(super) struct Card {
    /// A neighbour that belongs to another region is drawn as unchanged.
    pub status: Status,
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
    /// How many of the region's nodes are not drawn.
    pub omitted: usize,
}

/// Draws one occurrence of a region in both models. Both drawings show the same neighbours, so that they are easy to
/// compare, and each shows whatever replaces the other's unmatched nodes.
pub(super) fn draw(matching: &Matching<'_>, statuses: &[Vec<Status>; 2], occurrence: &Occurrence) -> [Drawing; 2] {
    let mut shown = [BTreeSet::new(), BTreeSet::new()];
    // Pairs of a consumer and a constant that it reads where the other model reads a node's result.
    let mut folded = [BTreeSet::new(), BTreeSet::new()];
    for (side, other) in [(0, 1), (1, 0)] {
        for &id in occurrence[side].iter().take(MAX_NODES) {
            let vertex = &matching.flats[side].vertices[id];
            let consumers = &vertex.consumers[..vertex.consumers.len().min(MAX_NEIGHBOURS)];
            for neighbour in vertex.sources().take(MAX_NEIGHBOURS).chain(consumers.iter().map(|it| it.0)).chain([id]) {
                shown[side].insert(neighbour);
                shown[other].extend(matching.partners[side][neighbour]);
            }
            for &(consumer, index) in consumers.iter().filter(|_| statuses[side][id] == Status::Unmatched) {
                let Some(partner) = matching.partners[side][consumer] else { continue };
                match matching.flats[other].vertices[partner].operands.get(index) {
                    Some(&Operand::Constant(constant)) => _ = folded[other].insert((partner, constant)),
                    Some(&Operand::Result(source, _)) => _ = shown[other].insert(source),
                    _ => {}
                }
            }
        }
    }
    [0, 1].map(|side| {
        let flat = &matching.flats[side];
        let shown = &shown[side];
        let is_in_region = |vertex: &usize| occurrence[side].binary_search(vertex).is_ok();
        let sources =
            |&id: &usize| flat.vertices[id].sources().filter(|it| shown.contains(it)).take(2 * MAX_NEIGHBOURS);
        let read = BTreeSet::from_iter(shown.iter().flat_map(sources));
        let mut cards = Vec::new();
        let mut numbers = BTreeMap::new();
        for vertex in shown {
            let mut above = Vec::from_iter(sources(vertex).map(|source| numbers[&source]));
            for &(_, constant) in folded[side].range((*vertex, 0)..(vertex + 1, 0)) {
                above.push(cards.len());
                cards.push(constant_card(flat, constant));
            }
            if is_in_region(vertex) || !above.is_empty() || read.contains(vertex) {
                numbers.insert(*vertex, cards.len());
                cards.push(card(
                    flat,
                    *vertex,
                    if is_in_region(vertex) { statuses[side][*vertex] } else { Status::Same },
                    above,
                ));
            }
        }
        Drawing { cards, omitted: occurrence[side].len() - shown.iter().filter(|vertex| is_in_region(vertex)).count() }
    })
}

fn constant_card(flat: &FlatGraph<'_>, constant: usize) -> Card {
    let constant = &flat.constants[constant];
    let [name, line] = [&*flat.module[constant.value].name, &describe::weight(&constant.weight)]
        .map(|it| describe::truncated(it, 200));
    Card {
        status: Status::Unmatched,
        title: "constant".into(),
        name,
        lines: vec![line],
        ty: String::new(),
        sources: Vec::new(),
    }
}

fn card(flat: &FlatGraph<'_>, vertex: usize, status: Status, sources: Vec<usize>) -> Card {
    let constants = flat.vertices[vertex].operands.iter().enumerate().filter_map(|(index, operand)| match *operand {
        Operand::Constant(constant) => Some(format!("#{index} {}", describe::weight(&flat.constants[constant].weight))),
        _ => None,
    });
    let attributes = flat.attributes(vertex).iter().map(|it| format!("{}={}", it.name, describe::attribute(&it.value)));
    let lines = constants.chain(attributes).take(24).map(|line| describe::truncated(&line, 200)).collect();
    let name = flat.name(vertex);
    let ty = flat.result(vertex, 0).map(|value| flat.module[value].fact.ty.declarable().to_string());
    let title = match flat.vertices[vertex].kind {
        Kind::Node(_) => flat.title(vertex),
        _ => format!("{} {name}", flat.title(vertex)),
    };
    let [title, name, ty] = [&title, name, &ty.unwrap_or_default()].map(|text| describe::truncated(text, 200));
    Card { status, title, name, lines, ty, sources }
}
