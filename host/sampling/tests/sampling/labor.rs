use crate::fixtures::*;

#[test]
fn each_edge_has_the_chance_of_fanout_over_degree() {
    for (degree, centres) in [(7, 6000), (16, 3000), (77, 2000)] {
        let batch = draw(&stars(centres, &vec![1.0; degree]), "labor fanout=5", 0..centres).batch();
        let edges = ids(&batch.edges[0].ids);
        assert_shares(edges.iter().map(|edge| edge % degree), &vec![5.0 / degree as f64; degree], centres);
        assert_eq!(column(&batch.edges[0].columns, "weight"), vec![f64::from(degree as f32 / 5.0); edges.len()]);
    }
}

#[test]
fn neighbours_are_independent() {
    let mut masks = vec![0; 30_000];
    let centres = 30_000;
    for edge in draw(&stars(centres, &[1.0; 4]), "labor fanout=2", 0..centres).edges() {
        masks[edge / 4] |= 1 << (edge % 4);
    }
    assert_shares(masks, &[1.0 / 16.0; 16], centres);
}

#[test]
fn entries_share_their_variates_within_a_hop() {
    // Seed s has the neighbours 10..10 + 12 * (s + 1), so the lists of later seeds are harder to be picked from.
    let list = Vec::from_iter((0..10).flat_map(|seed| (0..12 * (seed + 1)).map(move |leaf| (10 + leaf, seed, 1.0))));
    let batch = draw(&graph(130, &list), "labor fanout=9,9", 0..10).batch();
    let edges = ids(&batch.edges[0].ids);
    let (first, second) = edges.split_at(batch.edges[0].counts[0]);
    for hop in [first, second] {
        let picked = Vec::from_iter(hop.iter().map(|&edge| list[edge]));
        for &(leaf, seed, _) in picked.iter().filter(|edge| edge.1 > 0) {
            assert_eq!(picked.contains(&(leaf, seed - 1, 1.0)), list.contains(&(leaf, seed - 1, 1.0)));
        }
    }
    assert!(first != second && !second.is_empty());
}

#[test]
fn weights_give_the_variance_of_uniform_draws() {
    let uneven = [1.0, 0.0, 40.0, 2.0, 9.0, 3.0, 1.0, 0.5];
    let even = Vec::from_iter((0..21).map(|k| f64::from(1 + k % 3)));
    for weights in [&even[..], &uneven, &uneven.map(|weight| weight * 1e200), &uneven.map(|weight| weight * 1e-200)] {
        // The paper's equation for k = 2, solved by bisection.
        let shares = normalized(weights);
        let count = weights.iter().filter(|&&weight| weight > 0.0).count();
        let variance = |scale: f64| shares.iter().map(|w| (w / scale).max(w * w) - w * w).sum::<f64>();
        let mut low = 0.0f64;
        let mut high = 1e6;
        for _ in 0..100 {
            let middle = low.midpoint(high);
            (low, high) = if variance(middle) > 0.5 - 1.0 / count as f64 { (middle, high) } else { (low, middle) };
        }
        let chances = Vec::from_iter(shares.iter().map(|share| (share * low).min(1.0)));
        let batch = draw(&stars(6000, weights), "labor fanout=2 weight=w", 0..6000).batch();
        let positions = Vec::from_iter(ids(&batch.edges[0].ids).iter().map(|edge| edge % weights.len()));
        let mut inverses = positions.iter().zip(column(&batch.edges[0].columns, "weight"));
        assert!(inverses.all(|(&position, inverse)| (inverse * chances[position] - 1.0).abs() < 1e-6));
        assert_shares(positions, &chances, 6000);
    }
}

#[test]
fn a_hub_spans_pages() {
    let graph = stars(1, &vec![2.0; 200_003]);
    for text in ["labor fanout=20000", "labor fanout=20000 weight=w"] {
        let edges = draw(&graph, text, [0]).without([0, 1, 2]).edges();
        assert!(edges.is_sorted_by(|a, b| a < b));
        assert_shares(edges.iter().map(|edge| (edge - 3) / 20_000), &[0.1; 10], 20_000);
    }
}

#[test]
fn each_edge_type_gets_its_column() {
    let list = Vec::from_iter((0..40).map(|source| (source, 0, 1.0)));
    let batch = draw(&typed_graph(&[2, 40], &[(1, 0, &list), (0, 0, &list[..2])]), "labor fanout=20", [0]).batch();
    assert_eq!(column(&batch.edges[0].columns, "weight"), vec![2.0; batch.edges[0].ids.len()]);
    assert_eq!(column(&batch.edges[1].columns, "weight"), [1.0; 2]);
}

#[test]
fn layer_dependency_keeps_the_variates() {
    let batch = draw(&stars(50, &[1.0; 20]), "labor fanout=5,5 layer_dependency=true", 0..50).batch();
    let edges = ids(&batch.edges[0].ids);
    let (first, second) = edges.split_at(batch.edges[0].counts[0]);
    assert!(first == second && !first.is_empty());
}

#[test]
fn importance_sampling_reaches_fewer_nodes_at_the_same_variance() {
    // In each copy, seed 0 has the leaves 0..4, and seed 1 the leaves 2..10. The first round gives the leaves 0..4 the
    // importance 1/2, and the others 1/4. Seed 1's scale c then solves 2 / (c/2) + 6 / (c/4) = 8^2 / 2.
    let copies = 4000;
    let motif = Vec::from_iter((0..4).map(|leaf| (leaf, 0)).chain((2..10).map(|leaf| (leaf, 1))));
    let copy = |at: usize| motif.iter().map(move |(leaf, seed)| (2 * copies + 10 * at + leaf, 2 * at + seed, 3.0));
    let graph = graph(12 * copies, &Vec::from_iter((0..copies).flat_map(copy)));
    let chances = [&[0.5; 4][..], &[7.0 / 16.0; 2], &[7.0 / 32.0; 6]].concat();
    for weight in ["", " weight=w"] {
        let batch = draw(&graph, &format!("labor fanout=2 importance_sampling=1{weight}"), 0..2 * copies).batch();
        let positions = Vec::from_iter(ids(&batch.edges[0].ids).iter().map(|edge| edge % 12));
        let mut inverses = positions.iter().zip(column(&batch.edges[0].columns, "weight"));
        assert!(inverses.all(|(&position, inverse)| (inverse * chances[position] - 1.0).abs() < 1e-6));
        assert_shares(positions, &chances, copies);
    }

    // Converged, the shared leaves have the chance 1/2 for seed 1 too, which leaves 6 / (32 - 4) for the others.
    let batch = draw(&graph, "labor fanout=2 importance_sampling=-1", 0..2 * copies).batch();
    for (edge, inverse) in ids(&batch.edges[0].ids).into_iter().zip(column(&batch.edges[0].columns, "weight")) {
        assert!(edge % 12 < 6 || (inverse * 6.0 / 28.0 - 1.0).abs() < 0.03, "{inverse}");
    }
}
