use crate::fixtures::*;

#[test]
fn counts_are_visits() {
    let graph = graph(5, &[(0, 1, 1.0), (0, 2, 3.0), (1, 3, 1.0), (2, 3, 1.0), (3, 4, 1.0)]);
    let text = "pinsage num_neighbors=4 num_random_walks=50 num_traversals=2 termination_prob=0.4 weight=w";
    let table = draw(&graph, text, [0; 400]).table();
    let nodes = table.nodes.to_i64s().unwrap();
    let counts = column(&table.columns, "count");
    assert!(counts.chunks(4).all(|row| row.is_sorted_by(|a, b| a >= b)));
    assert!(nodes.iter().zip(&counts).all(|(&node, &count)| (node == -1) == (count == 0.0)));
    let visits = nodes.iter().zip(&counts).flat_map(|(&node, &count)| vec![node as usize; count as usize]);
    assert_shares(visits, &[0.0, 0.25, 0.75, 0.6, 0.0], 20_000);
}

#[test]
fn the_most_visited_wins_and_ties_favour_no_id() {
    let graph = graph(3, &[(0, 1, 1.0), (0, 2, 3.0)]);
    let first = |text: &str| ids(&draw(&graph, &format!("pinsage num_neighbors=1 {text}"), [0; 9000]).table().nodes);
    assert_shares(first("num_random_walks=2"), &[0.0, 0.5, 0.5], 9000);
    assert_shares(first("num_random_walks=3 weight=w"), &[0.0, 10.0 / 64.0, 54.0 / 64.0], 9000);
}

#[test]
fn a_traversal_goes_through_every_edge_type() {
    let graph = typed_graph(&[3, 9], &[(0, 1, &[(0, 8, 1.0)]), (1, 0, &[(8, 2, 1.0)])]);
    assert_eq!(draw(&graph, "pinsage num_neighbors=2", [0, 1]).rows(), [[2, -1], [-1, -1]]);
    assert_eq!(draw(&graph, "pinsage num_neighbors=2", []).table().nodes.shape(), [0, 2]);
    draw(&graph, "pinsage types=0", [0]).fails_with("choose edge types that form a path");
    draw(&graph, "pinsage termination_prob=2", [0]).fails_with("option `termination_prob` must be");
}
