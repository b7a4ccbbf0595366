//! The store against naive loops over the caller's list of edges.

use std::num::NonZero;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tensorcell_ir::Tensor;
use tensorcell_sandbox::Cancel;

use super::{Direction, Edges};

type Pairs = Vec<(usize, usize)>;

/// Few nodes and many edges, so that parallel edges and self-loops are common.
fn graphs() -> impl Strategy<Value = ([usize; 2], Pairs)> {
    (1..9usize, 1..9usize).prop_flat_map(|(sources, targets)| {
        (prop::collection::vec((0..sources, 0..targets), 0..80), 0..3).prop_map(move |(mut pairs, order)| {
            match order {
                0 => pairs.sort_by_key(|&(source, target)| (target, source)),
                1 => pairs.sort_by_key(|&(_, target)| target),
                _ => {}
            }
            ([sources, targets], pairs)
        })
    })
}

fn ids(width: u8, ids: impl Iterator<Item = usize>) -> Tensor {
    match width {
        0 => Tensor::vector(ids.map(|id| id as i32).collect()),
        1 => Tensor::vector(ids.map(|id| id as u32).collect()),
        2 => Tensor::vector(ids.map(|id| id as i64).collect()),
        _ => Tensor::vector(ids.map(|id| id as u64).collect()),
    }
}

fn ends(pairs: &Pairs, widths: [u8; 2]) -> [Tensor; 2] {
    [ids(widths[0], pairs.iter().map(|pair| pair.0)), ids(widths[1], pairs.iter().map(|pair| pair.1))]
}

fn numbers(tensor: &Tensor) -> Vec<usize> {
    tensor.to_i64s().unwrap().into_iter().map(|number| number as usize).collect()
}

fn check(edges: &Edges, counts: [usize; 2], pairs: &Pairs) {
    let cancel = Cancel::default();
    let (offsets, neighbors, edge_ids) = edges.csc();
    let edge_ids = edge_ids.map_or_else(|| (0..pairs.len()).collect(), numbers);
    let offsets = numbers(offsets);
    let neighbors = numbers(neighbors);
    assert_eq!((edges.counts(), edges.len()), (counts, pairs.len()));
    assert_eq!(numbers(&edges.columns()[0].1), edge_ids, "a column moves with its edges");
    for target in 0..counts[1] {
        let found =
            Vec::from_iter((offsets[target]..offsets[target + 1]).map(|slot| (edge_ids[slot], neighbors[slot])));
        let expected = pairs.iter().enumerate().filter(|(_, pair)| pair.1 == target).map(|(id, pair)| (id, pair.0));
        assert_eq!(found, Vec::from_iter(expected));
    }

    let all: Pairs = (0..counts[0]).flat_map(|source| (0..counts[1]).map(move |target| (source, target))).collect();
    let [sources, targets] = ends(&all, [2, 0]);
    let found = numbers(&edges.has_edges(&sources, &targets, NonZero::<usize>::MIN, &cancel).unwrap());
    for (pair, found) in all.iter().zip(found) {
        assert_eq!(found == 1, pairs.contains(pair));
        assert_eq!(edges.has_edge(pair.0 as i64, pair.1 as i64, &cancel).unwrap(), pairs.contains(pair));
    }

    for (direction, end) in [(Direction::Out, 0), (Direction::In, 1)] {
        let degree = |node| pairs.iter().filter(|pair| [pair.0, pair.1][end] == node).count();
        let degrees = |nodes| numbers(&edges.degrees(direction, nodes, &cancel).unwrap());
        let backwards = ids(1, (0..counts[end]).rev());
        assert_eq!(degrees(None), Vec::from_iter((0..counts[end]).map(degree)));
        assert_eq!(degrees(Some(&backwards)), Vec::from_iter((0..counts[end]).rev().map(degree)));
        assert_eq!(edges.degree(direction, 0, &cancel).unwrap(), degree(0));
        assert!([-1, counts[end] as i64].iter().all(|&node| edges.degree(direction, node, &cancel).is_err()));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn edges_from_pairs((counts, pairs) in graphs(), widths in [0..4u8, 0..4u8]) {
        let [sources, targets] = ends(&pairs, widths);
        let columns = vec![("id".into(), ids(2, 0..pairs.len()))];
        check(&Edges::from_pairs(&sources, &targets, counts, columns, &Cancel::default()).unwrap(), counts, &pairs);
    }

    #[test]
    fn edges_from_compressed_columns((counts, pairs) in graphs(), widths in [0..4u8, 0..4u8, 0..4u8]) {
        let mut order = Vec::from_iter(0..pairs.len());
        order.sort_by_key(|&id| pairs[id].1);
        let offsets = ids(widths[0], (0..=counts[1]).map(|node| pairs.iter().filter(|pair| pair.1 < node).count()));
        let neighbors = ids(widths[1], order.iter().map(|&id| pairs[id].0));
        let edge_ids = ids(widths[2], order.iter().copied());
        let given = (!order.is_sorted()).then_some(&edge_ids);
        let columns = vec![("id".into(), edge_ids.clone())];
        let edges = Edges::from_csc(&offsets, &neighbors, given, counts[0], columns, &Cancel::default()).unwrap();
        check(&edges, counts, &pairs);
        prop_assert!(pairs.is_empty() || edges.csc().1.bytes().as_ptr() == neighbors.bytes().as_ptr(), "it was copied");
    }

    #[test]
    fn ids_out_of_range_are_refused((counts, mut pairs) in graphs(), widths in [0..4u8, 0..4u8], fault in 0..4usize) {
        // The largest `usize` is -1 in the signed widths.
        pairs.insert(pairs.len() / 2, [(counts[0], 0), (0, counts[1]), (usize::MAX, 0), (0, usize::MAX)][fault]);
        let [sources, targets] = ends(&pairs, widths);
        let error = Edges::from_pairs(&sources, &targets, counts, Vec::new(), &Cancel::default()).err().unwrap();
        let place = format!("at index {}", (pairs.len() - 1) / 2);
        prop_assert!(error.to_string().contains(&place), "{}", error);
    }
}
