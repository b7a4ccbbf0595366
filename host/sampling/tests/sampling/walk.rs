use crate::fixtures::*;

const NODES: usize = 5;
const WALKS: usize = 20_000;
/// Node 4 is a dead end. There is a self-loop, a parallel edge and a weight of zero.
const EDGES: &[Edge] = &[
    (0, 1, 1.0),
    (0, 2, 3.0),
    (1, 0, 2.0),
    (1, 0, 1.0),
    (1, 2, 1.0),
    (1, 3, 4.0),
    (2, 0, 1.0),
    (2, 2, 2.0),
    (2, 3, 0.0),
    (2, 4, 1.0),
    (3, 1, 1.0),
    (3, 2, 2.0),
    (3, 4, 1.0),
];

#[derive(Clone, Copy)]
struct Rule<'a> {
    edges: &'a [Edge],
    weighted: bool,
    p: f64,
    q: f64,
    restart: f64,
}

const PLAIN: Rule = Rule { edges: EDGES, weighted: false, p: 1.0, q: 1.0, restart: 0.0 };

impl Rule<'_> {
    /// Adds up the probability of each walk, written in base 6 with the digit `NODES` for no node.
    fn expand(self, previous: Option<usize>, node: usize, code: usize, steps: usize, chance: f64, all: &mut [f64]) {
        if steps == 0 {
            return all[code] += chance;
        }
        let restart = if node == NODES { 0.0 } else { self.restart };
        self.expand(None, 0, 6 * code, steps - 1, chance * restart, all);
        let mut moves = Vec::from_iter(self.edges.iter().filter(|edge| edge.0 == node).map(|&(_, next, weight)| {
            let bias = match previous {
                Some(previous) if previous == next => 1.0 / self.p,
                Some(previous) if !self.edges.iter().any(|edge| (edge.0, edge.1) == (next, previous)) => 1.0 / self.q,
                _ => 1.0,
            };
            (next, if self.weighted { bias * weight } else { bias })
        }));
        if moves.is_empty() {
            moves.push((NODES, 1.0));
        }
        let total: f64 = moves.iter().map(|(_, mass)| mass).sum();
        for (next, mass) in moves {
            self.expand(Some(node), next, 6 * code + next, steps - 1, chance * (1.0 - restart) * mass / total, all);
        }
    }

    #[track_caller]
    fn check(self, more: &str, prepare: impl Fn(Draw) -> Draw) {
        let Self { p, q, restart, .. } = self;
        let weight = if self.weighted { " weight=w" } else { "" };
        let text = format!("walk length=3 p={p} q={q} restart={restart}{weight}{more}");
        let mut expected = [0.0; 216];
        self.expand(None, 0, 0, 3, 1.0, &mut expected);
        let rows = prepare(draw(&graph(NODES, EDGES), &text, [0; WALKS])).rows();
        let code = |row: &Vec<i64>| row.iter().fold(0, |code, node| 6 * code + node.rem_euclid(6) as usize);
        assert_shares(rows.iter().map(code), &expected, WALKS);
    }
}

#[test]
fn whole_walks_have_their_exact_probabilities() {
    let biases =
        [(1.0, 1.0), (0.5, 2.0), (4.0, 0.25), (3.0, 1.0), (0.05, 20.0), (1e-12, 1.0), (1e12, 1e-12), (1e12, 1e12)];
    for (p, q) in biases {
        for weighted in [false, true] {
            Rule { p, q, weighted, ..PLAIN }.check("", |draw| draw);
        }
    }
}

#[test]
fn a_restart_jumps_to_the_seed() {
    Rule { restart: 0.3, ..PLAIN }.check("", |draw| draw);
    Rule { restart: 0.3, p: 0.5, q: 2.0, weighted: true, ..PLAIN }.check("", |draw| draw);
}

#[test]
fn hidden_edges_are_neither_taken_nor_felt() {
    for (p, q, weighted) in [(1.0, 1.0, false), (0.5, 3.0, true)] {
        Rule { edges: &EDGES[..6], p, q, weighted, ..PLAIN }.check(" time=t", |draw| draw.at([5; WALKS]));
        let edges = &[&EDGES[..3], &EDGES[4..6], &EDGES[7..]].concat();
        Rule { edges, p, q, weighted, ..PLAIN }.check("", |draw| draw.without([3, 6]));
    }
}

#[test]
fn extreme_biases_cross_a_hub() {
    let list = Vec::from_iter((1..50_000).flat_map(|leaf| [(0, leaf, 1.0), (leaf, 0, 1.0)]));
    assert_eq!(draw(&graph(50_000, &list), "walk length=4 p=1e-30", [7, 9]).rows(), [[7, 0, 7, 0, 7], [9, 0, 9, 0, 9]]);
}

#[test]
fn rows_stay_with_their_seeds() {
    let graph = graph(3000, &Vec::from_iter((1..3000).map(|node| (node - 1, node, 1.0))));
    for (length, bias) in [(40, ""), (42, ""), (40, " p=0.5 q=2"), (9, " q=100"), (1, " p=2"), (0, " p=2")] {
        for (seed, row) in (0..).zip(draw(&graph, &format!("walk length={length}{bias}"), 0..3000).rows()) {
            assert_eq!(row, Vec::from_iter((seed..=seed + length).map(|node| if node < 3000 { node } else { -1 })));
        }
    }
    assert_eq!(draw(&graph, "walk length=4 q=2", [5]).rows(), [[5, 6, 7, 8, 9]]);
    assert_eq!(draw(&graph, "walk length=0", [5]).rows(), [[5]]);
    assert_eq!(draw(&graph, "walk length=4", []).table().nodes.shape(), [0, 5]);
}

#[test]
fn edge_types_make_a_metapath() {
    let there = [(0, 8, 1.0), (1, 9, 1.0)];
    let back = [(8, 1, 1.0), (9, 0, 1.0)];
    let graph = typed_graph(&[2, 10, 30], &[(0, 1, &there), (1, 0, &back), (1, 2, &[(8, 29, 1.0)])]);
    let round = draw(&graph, "walk length=5 types=0,1", [0]);
    assert_eq!((round.rows(), round.table().node_types), (vec![vec![0, 8, 1, 9, 0, 8]], vec![0, 1]));
    assert_eq!(draw(&graph, "walk length=4 types=0,1 restart=1", [0]).rows(), [[0, 8, 0, 8, 0]]);
    let open = draw(&graph, "walk length=2 types=0,2", [0]);
    assert_eq!((open.rows(), open.table().node_types), (vec![vec![0, 8, 29]], vec![0, 1, 2]));
    draw(&graph, "walk length=3 types=0,2", [0]).fails_with("choose edge types that form a path");
    draw(&graph, "walk types=0,1 p=2", [0]).fails_with("need a single edge type");
}

#[test]
fn bad_options_are_named() {
    for option in ["length=-1", "p=0", "q=-1", "p=inf", "q=nan", "restart=1.5"] {
        let name = option.split('=').next().unwrap();
        draw(&graph(NODES, EDGES), &format!("walk {option}"), [0]).fails_with(&format!("option `{name}` must be"));
    }
}
