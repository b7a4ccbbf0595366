use crate::fixtures::*;

const CENTRES: usize = 6000;

fn positions(weights: &[f64], text: &str) -> Vec<usize> {
    draw(&stars(CENTRES, weights), text, 0..CENTRES).edges().iter().map(|edge| edge % weights.len()).collect()
}

/// The probability of each subset, as a bit mask, after `count` successive draws.
fn subsets(weights: &[f64], count: usize) -> Vec<f64> {
    let mut chances = vec![0.0; 1 << weights.len()];
    chances[0] = 1.0;
    for set in (0..chances.len()).filter(|set| (set.count_ones() as usize) < count) {
        let left = Vec::from_iter((0..weights.len()).filter(|k| set >> k & 1 == 0));
        let total = left.iter().map(|&k| weights[k]).sum::<f64>();
        let chance = std::mem::take(&mut chances[set]);
        left.iter().for_each(|&k| chances[set | 1 << k] += chance * weights[k] / total);
    }
    chances
}

fn masks(positions: &[usize], count: usize) -> impl Iterator<Item = usize> {
    positions.chunks(count).map(|set| set.iter().fold(0, |mask, position| mask | 1 << position))
}

#[test]
fn every_subset_is_as_likely() {
    for fanout in [1, 3, 6] {
        let picked = positions(&[1.0; 7], &format!("neighbor fanout={fanout}"));
        assert_shares(masks(&picked, fanout), &subsets(&[1.0; 7], fanout), CENTRES);
    }
}

#[test]
fn every_edge_is_as_likely_at_any_fanout() {
    for fanout in [4, 9, 32, 33] {
        let picked = positions(&[1.0; 40], &format!("neighbor fanout={fanout}"));
        assert_shares(picked, &[fanout as f64 / 40.0; 40], CENTRES);
    }
}

#[test]
fn lists_of_mixed_lengths_each_get_their_own_distinct_edges() {
    let degree = |node: usize| node * 17 % 45;
    let edges = Vec::from_iter((0..203).flat_map(|node| (0..degree(node)).map(move |source| (source, node, 1.0))));
    let graph = graph(203, &edges);
    for fanout in 1..=34 {
        let mut picked = sorted(draw(&graph, &format!("neighbor fanout={fanout}"), 0..203).edges());
        let count = picked.len();
        picked.dedup();
        assert_eq!(picked.len(), count);
        let targets = (0..203).flat_map(|node| std::iter::repeat_n(node, degree(node).min(fanout)));
        assert_eq!(Vec::from_iter(picked.iter().map(|&edge| edges[edge].1)), Vec::from_iter(targets));
    }
}

#[test]
fn weighted_draws_are_successive() {
    // By rejection, by a race alone, and by a race that takes over from rejection.
    let cases: [(&[f64], usize); 4] = [
        (&[1.0, 0.0, 3.0, 6.0], 1),
        (&[1.0, 2.0, 0.0, 3.0, 4.0, 5.0, 0.0, 2.0], 2),
        (&[1.0, 2.0, 0.0, 3.0, 9.0], 3),
        (&[1.0, 1e9, 2.0, 0.0, 3.0, 1.0, 2.0, 0.0, 0.0], 3),
    ];
    for (weights, fanout) in cases {
        let picked = positions(weights, &format!("neighbor fanout={fanout} weight=w"));
        assert_shares(masks(&picked, fanout), &subsets(weights, fanout), CENTRES);
    }
}

#[test]
fn a_long_race_is_fair() {
    let mut weights = Vec::from_iter((0..60).map(|k| 1.0 + (k / 20) as f64));
    let mut expected = normalized(&weights);
    weights.push(1e15);
    expected.push(1.0);
    assert_shares(positions(&weights, "neighbor fanout=2 weight=w"), &expected, CENTRES);
}

#[test]
fn draws_with_replacement_are_independent() {
    for (text, shares) in [("", [0.25; 4]), (" weight=w", [0.1, 0.0, 0.3, 0.6])] {
        let picked = positions(&[1.0, 0.0, 3.0, 6.0], &format!("neighbor fanout=6 replace=true{text}"));
        let pairs = Vec::from_iter((0..16).map(|pair| shares[pair / 4] * shares[pair % 4]));
        assert_shares(picked.chunks(2).map(|pair| 4 * pair[0] + pair[1]), &pairs, 3 * CENTRES);
    }
}

#[test]
fn a_zero_weight_is_never_drawn() {
    let mut weights = [0.0; 30];
    let empty = stars(1, &weights);
    (weights[4], weights[20]) = (1.0, 2.0);
    for fanout in [-1, 3, 25, 40] {
        for name in ["neighbor", "labor"] {
            let text = format!("{name} fanout={fanout} weight=w");
            assert_eq!(sorted(draw(&stars(1, &weights), &text, [0]).edges()), [4, 20]);
            assert_eq!(draw(&empty, &text, [0]).edges().len(), 0);
        }
    }
    assert_eq!(draw(&empty, "neighbor fanout=3 weight=w replace=true", [0]).edges().len(), 0);
}

#[test]
fn exclusion_does_not_use_up_the_fanout() {
    let graph = stars(CENTRES, &[50.0, 1.0, 2.0, 50.0, 3.0, 4.0]);
    let excluded = (0..6 * CENTRES).step_by(3);
    for (text, left) in [("", [0.0, 1.0, 1.0, 0.0, 1.0, 1.0]), (" weight=w", [0.0, 1.0, 2.0, 0.0, 3.0, 4.0])] {
        for fanout in [1, 3] {
            let text = format!("neighbor fanout={fanout}{text}");
            let edges = draw(&graph, &text, 0..CENTRES).without(excluded.clone()).edges();
            let picked = Vec::from_iter(edges.iter().map(|edge| edge % 6));
            assert_shares(masks(&picked, fanout), &subsets(&left, fanout), CENTRES);
        }
    }
}

#[test]
fn only_the_past_is_drawn() {
    let graph = stars(1, &[1.0, 2.0, 0.0, 3.0, 0.0, 9.0, 9.0]);
    let edges = |text: &str| draw(&graph, &format!("neighbor time=t {text}"), [0; CENTRES]).at([4; CENTRES]).edges();
    assert_shares(masks(&edges("fanout=2"), 2), &subsets(&[1.0; 5], 2), CENTRES);
    assert_shares(masks(&edges("fanout=2 weight=w"), 2), &subsets(&[1.0, 2.0, 0.0, 3.0, 0.0], 2), CENTRES);
    assert_eq!(edges("fanout=2 strategy=last"), [3, 4].repeat(CENTRES));
    assert_eq!(edges("fanout=2 strategy=last weight=w"), [1, 3].repeat(CENTRES));
    assert_shares(edges("fanout=2 strategy=last replace=true"), &[0.0, 0.0, 0.0, 0.5, 0.5], 2 * CENTRES);
    assert_shares(edges("fanout=2 strategy=last replace=true weight=w"), &[0.0, 0.4, 0.0, 0.6], 2 * CENTRES);
}

#[test]
fn hubs_are_sampled_whole() {
    const DEGREE: usize = 1_000_000;
    let graph = stars(1, &Vec::from_iter((0..DEGREE).map(|k| (k % 4) as f64)));
    for (text, count) in [("-1", DEGREE), ("300000", 300_000), ("-1 weight=w", 750_000), ("300000 weight=w", 300_000)] {
        let mut seen = vec![false; DEGREE];
        let edges = draw(&graph, &format!("neighbor fanout={text}"), [0]).edges();
        assert!(edges.len() == count && edges.iter().all(|&edge| !std::mem::replace(&mut seen[edge], true)), "{text}");
    }
    let few = |text| draw(&graph, text, [0; 2000]).edges();
    assert_shares(few("neighbor fanout=5 disjoint=true").iter().map(|edge| edge * 10 / DEGREE), &[0.1; 10], 10_000);
    let weighted = few("neighbor fanout=5 disjoint=true weight=w");
    assert_shares(weighted.iter().map(|edge| edge % 4), &normalized(&[0.0, 1.0, 2.0, 3.0]), 10_000);
}

#[test]
fn each_node_gets_its_fanout_or_all() {
    let list = random_edges(3000, 15_000);
    let graph = graph(3000, &list);
    for (text, least) in [("neighbor fanout=4", 0.0), ("neighbor fanout=4 weight=w", 1.0)] {
        let mut wanted = vec![0; 3000];
        let mut got = vec![0; 3000];
        list.iter().filter(|edge| edge.2 >= least).for_each(|edge| wanted[edge.1] = 4.min(wanted[edge.1] + 1));
        let mut edges = sorted(draw(&graph, text, 0..3000).edges());
        edges.dedup();
        edges.iter().filter(|&&edge| list[edge].2 >= least).for_each(|&edge| got[list[edge].1] += 1);
        assert_eq!(got, wanted);
    }
}

#[test]
fn no_seeds_and_isolated_seeds_give_no_edges() {
    let graph = graph(3, &[(1, 0, 1.0)]);
    for name in ["neighbor", "neighbor replace=true", "neighbor weight=w", "labor", "labor weight=w", "shadow"] {
        for seeds in [&[][..], &[2]] {
            let batch = draw(&graph, &format!("{name} fanout=3,3"), seeds.iter().copied()).batch();
            assert_eq!((ids(&batch.nodes[0].ids), batch.edges[0].ids.len()), (seeds.to_vec(), 0));
        }
    }
}

#[test]
fn each_edge_type_has_its_own_fanout() {
    let into_first = Vec::from_iter((0..9).map(|source| (source, 0, 1.0)));
    let graph = typed_graph(&[9, 20], &[(1, 0, &into_first), (0, 0, &into_first[..2])]);
    for text in ["neighbor fanout=4", "neighbor fanout=4 weight=w"] {
        let batch = draw(&graph, text, [0]).batch();
        assert_eq!([batch.edges[0].ids.len(), batch.edges[1].ids.len(), batch.nodes[1].ids.len()], [4, 2, 4]);
    }
}

#[test]
fn bad_options_are_named() {
    let graph = stars(1, &[1.0]);
    draw(&graph, "neighbor fanout=1 strategy=last", [0]).fails_with("strategy `last` needs times");
    draw(&graph, "neighbor fanout=1 strategy=first", []).fails_with("`uniform` or `last`, not `first`");
}
