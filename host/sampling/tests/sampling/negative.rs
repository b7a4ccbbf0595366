use crate::fixtures::*;

/// Checks the negatives of node 0 against the edges, for both distributions.
fn check(nodes: usize, list: &[Edge], seeds: usize) {
    let mut uniform = vec![1.0; nodes];
    let mut by_degree = vec![0.0; nodes];
    list.iter().for_each(|edge| by_degree[edge.1] += 1.0);
    for node in list.iter().filter(|edge| edge.0 == 0).map(|edge| edge.1).chain([0]) {
        uniform[node] = 0.0;
        by_degree[node] = 0.0;
    }
    for (name, weights) in [("uniform", uniform), ("degree", by_degree)] {
        let text = format!("negative amount=100 distribution={name}");
        let table = draw(&graph(nodes, list), &text, vec![0; seeds]).table();
        assert_eq!(table.nodes.shape(), [seeds, 100]);
        assert_shares(ids(&table.nodes), &normalized(&weights), 100 * seeds);
    }
}

#[test]
fn on_a_sparse_graph() {
    check(20, &random_edges(20, 120), 200);
}

#[test]
fn on_a_dense_graph() {
    for nodes in [100, 1500] {
        let linked = (0..nodes).rev().filter(|node| ![1, 2, 50, nodes - 1].contains(node));
        let mut list = Vec::from_iter(linked.map(|node| (0, node, 1.0)));
        list.extend([(0, 7, 1.0), (3, 1, 1.0), (3, 50, 1.0), (4, 50, 1.0), (5, nodes - 1, 1.0)]);
        check(nodes, &list, 30);
    }
}

#[test]
fn each_row_belongs_to_its_seed() {
    let list = random_edges(60, 5000);
    for (seed, row) in draw(&graph(60, &list), "negative amount=70", 0..60).rows().into_iter().enumerate() {
        let barred = Vec::from_iter(list.iter().filter(|edge| edge.0 == seed).map(|edge| edge.1 as i64));
        assert!(row.iter().all(|node| *node >= 0 && *node != seed as i64 && !barred.contains(node)));
    }
}

#[test]
fn across_types_the_same_id_is_no_self_pair() {
    let table = draw(&typed_graph(&[1, 2], &[(0, 1, &[(0, 1, 1.0)])]), "negative amount=3", [0]).table();
    assert_eq!((ids(&table.nodes), table.node_types), (vec![0; 3], vec![1]));
}

#[test]
fn none_exists() {
    draw(&graph(3, &[(1, 0, 1.0), (1, 2, 1.0)]), "negative", [0, 1]).fails_with("node 1 has no negative");
    draw(&graph(3, &[]), "negative distribution=degree", [0]).fails_with("node 0 has no negative");
    draw(&typed_graph(&[1, 0], &[(0, 1, &[])]), "negative", [0]).fails_with("node 0 has no negative");
}

#[test]
fn no_seeds_give_no_rows() {
    assert_eq!(draw(&graph(3, &[]), "negative amount=4", []).table().nodes.shape(), [0, 4]);
}

#[test]
fn bad_options_are_named() {
    draw(&graph(3, &[]), "negative amount=-2", [0]).fails_with("option `amount` must be from 1");
    draw(&graph(3, &[]), "negative distribution=zipf", [0]).fails_with("`uniform` or `degree`, not `zipf`");
}
