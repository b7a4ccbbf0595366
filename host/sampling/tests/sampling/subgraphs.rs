use tensorcell_sampling::Batch;

use crate::fixtures::*;

const COPIES: usize = 3000;
/// Node 5 is isolated.
const MOTIF: [(usize, usize); 8] = [(0, 1), (0, 1), (0, 2), (1, 2), (2, 0), (2, 2), (2, 3), (4, 3)];

fn assert_induced(batch: &Batch, list: &[Edge]) {
    let nodes = sorted(ids(&batch.nodes[0].ids));
    let inside = |&edge: &usize| [list[edge].0, list[edge].1].iter().all(|end| nodes.binary_search(end).is_ok());
    assert_eq!(sorted(ids(&batch.edges[0].ids)), Vec::from_iter((0..list.len()).filter(inside)));
}

/// Each outcome of one draw in one motif is a probability and the nodes that it gives.
fn check(mode: &str, outcomes: &[(f64, Vec<usize>)]) {
    let copy = |at: usize| MOTIF.map(|(source, target)| (6 * at + source, 6 * at + target, 1.0));
    let list = Vec::from_iter((0..COPIES).flat_map(copy));
    let expected = Vec::from_iter((0..6).map(|node| {
        let once: f64 = outcomes.iter().filter(|(_, nodes)| nodes.contains(&node)).map(|(chance, _)| chance).sum();
        1.0 - (1.0 - once / COPIES as f64).powi(5000)
    }));
    let batch = draw(&graph(6 * COPIES, &list), &format!("saint mode={mode} budget=5000 length=2"), []).batch();
    let nodes = ids(&batch.nodes[0].ids);
    assert_shares(nodes.iter().map(|node| node % 6), &expected, COPIES);
    assert_induced(&batch, &list);
    if mode != "walk" {
        let mut weights = nodes.iter().zip(column(&batch.nodes[0].columns, "weight"));
        assert!(weights.all(|(node, weight)| (weight * expected[node % 6] - 1.0).abs() < 1e-6));
    }
}

/// Each outcome, continued by one step from its last node where there is one.
fn stepped(outcomes: Vec<(f64, Vec<usize>)>, edges: [(usize, usize); 8]) -> Vec<(f64, Vec<usize>)> {
    let step = |(chance, path): (f64, Vec<usize>)| {
        let next = Vec::from_iter(edges.iter().filter(|edge| Some(&edge.0) == path.last()).map(|edge| edge.1));
        let longer = next.iter().map(|&node| (chance / next.len() as f64, [&path[..], &[node]].concat()));
        if next.is_empty() { vec![(chance, path)] } else { longer.collect() }
    };
    outcomes.into_iter().flat_map(step).collect()
}

fn roots(chance: f64) -> Vec<(f64, Vec<usize>)> {
    (0..6).map(|node| (chance, vec![node])).collect()
}

#[test]
fn saint_by_node() {
    check("node", &MOTIF.map(|(source, _)| (1.0 / 8.0, vec![source])));
}

#[test]
fn saint_by_edge() {
    let reversed = MOTIF.map(|(source, target)| (target, source));
    check("edge", &[stepped(roots(1.0 / 12.0), MOTIF), stepped(roots(1.0 / 12.0), reversed)].concat());
}

#[test]
fn saint_by_walk() {
    check("walk", &stepped(stepped(roots(1.0 / 6.0), MOTIF), MOTIF));
}

#[test]
fn saint_weighs_a_hub() {
    let batch = draw(&stars(1, &[1.0; 9999]), "saint mode=edge budget=1", []);
    let with_hub = (0..).map(|seed| batch.seeded(seed).batch()).find(|batch| batch.nodes[0].ids.len() == 2).unwrap();
    let hub = ids(&with_hub.nodes[0].ids).iter().position(|&node| node == 0).unwrap();
    assert!((column(&with_hub.nodes[0].columns, "weight")[hub] - 20_000.0 / 10_001.0).abs() < 1e-6);
}

#[test]
fn saint_keeps_its_seeds() {
    let batch = draw(&graph(5, &[]), "saint", [3, 1, 3]).batch();
    assert_eq!((ids(&batch.nodes[0].ids), column(&batch.nodes[0].columns, "weight")), (vec![3, 1], vec![1.0; 2]));
}

#[test]
fn saint_names_bad_options() {
    draw(&graph(5, &[]), "saint mode=cluster", []).fails_with("`node`, `edge` or `walk`, not `cluster`");
    draw(&graph(5, &[]), "saint budget=0", []).fails_with("option `budget` must be from 1");
    draw(&typed_graph(&[1, 1], &[(0, 1, &[])]), "saint", []).fails_with("between nodes of one type");
}

#[test]
fn shadow_induces_what_neighbor_reaches() {
    let list = random_edges(300, 4000);
    let graph = graph(300, &list);
    let batch = draw(&graph, "shadow fanout=3,2", 0..8).batch();
    assert_eq!(batch.nodes[0].ids, draw(&graph, "neighbor fanout=3,2", 0..8).batch().nodes[0].ids);
    assert_induced(&batch, &list);
}
