//! The samplers of `misbehaving_samplers.rs` that use arrays.

use tensorcell_sdk::arrays::call;
use tensorcell_sdk::bindings::base::tensorcell::plugin::topology::{self, Frontier};
use tensorcell_sdk::bindings::base::tensorcell::plugin::{arrays, sampler_arrays as host};
use tensorcell_sdk::sampling::{Direction, add_row_array, edge_types, node_count, node_data, seed_array};
use tensorcell_sdk::{Array, Sampler};

use crate::{forever, in_hop, in_table};

pub fn samplers() -> Vec<Sampler> {
    vec![
        in_hop("edge-index-out-of-range", |_| pick(&[volume()])),
        in_hop("negative-edge-index", |_| pick(&[-2])),
        in_hop("neighbor-out-of-range", |_| _ = host::neighbors(Frontier::Hop, integers(&[volume()]))),
        in_hop("mask-too-long", |_| host::pick(broadcast(is_true(), &[volume() + 1]), &[], &[])),
        in_hop("floats-as-edges", |_| host::pick(arrays::from_real(0.0), &[], &[])),
        in_hop("picks-twice", |_| forever(|| pick(&[0]))),
        in_hop("picks-after-the-last-hop", |_| {
            while topology::next_hop().is_some() {}
            pick(&[0]);
        }),
        in_hop("vast-picks", |_| host::pick(broadcast(integers(&[0]), &[1 << 40]), &[], &[])),
        in_hop("wrong-array-column-size", |_| host::pick(integers(&[0]), &["extra".into()], &[integers(&[1, 2])])),
        in_hop("made-up-picks", |_| host::pick(u64::MAX, &[], &[])),
        in_hop("frontier-out-of-range", |_| next_frontier(node_count(0).into())),
        in_hop("frontier-wraps-around", |_| next_frontier(1 << 32)),
        in_hop("frontier-not-picked", |_| next_frontier(i64::from(node_count(0)) - 1)),
        in_hop("follow-the-last-leaf", |_| {
            host::pick(broadcast(is_true(), &[volume()]), &[], &[]);
            // The last leaf is a neighbour of the last seed. That seed's index is needed if seeds are kept apart.
            let last_seed = integers(&[seed_array().size() as i64 - 1]);
            host::next_frontier(0, integers(&[i64::from(node_count(0)) - 1]), last_seed);
        }),
        in_hop("frontier-of-seeds", |_| next_frontier(0)),
        in_hop("frontier-of-another-type", |_| host::next_frontier(7, integers(&[0]), 0)),
        in_hop("ungranted-edge-array", |hop| drop(hop.frontier.edge_value_array("secret"))),
        in_hop("ungranted-node-array", |_| drop(node_data("secret", 0))),
        in_hop("keep-neighbors", |_| forever(|| host::neighbors(Frontier::Hop, 0))),
        in_hop("endless-frontiers", |_| {
            let none = integers(&[]);
            forever(|| host::next_frontier(0, none, 0))
        }),
        in_table("endless-array-looks", |_| {
            let seeds = seed_array();
            forever(|| edge_types()[0].look_array(Direction::Incoming, &seeds, None).neighbor_array(None))
        }),
        in_table("vast-look", |_| host::look(0, Direction::Incoming, broadcast(integers(&[0]), &[1 << 40]), 0)),
        in_table("vast-questions", |_| {
            let [sources, targets] = [[1 << 20, 1], [1, 1 << 20]].map(|shape| broadcast(integers(&[0]), &shape));
            host::has_edges(0, sources, targets, 0);
        }),
        in_table("empty-but-vast-table", |_| add_row_array(&[0], &Array::new::<i64>(&[0, 1 << 31], &[]).unwrap())),
        in_table("negative-edge-number", |_| {
            edge_types()[0].endpoint_arrays(&call("arange", &[], &[-2, 0, 1]).unwrap());
        }),
    ]
}

fn integers(elements: &[i64]) -> u64 {
    let bytes = Vec::from_iter(elements.iter().flat_map(|element| element.to_le_bytes()));
    arrays::from_bytes(7, &[elements.len() as u64], &bytes).unwrap()
}

fn is_true() -> u64 {
    arrays::from_bytes(9, &[], &[1]).unwrap()
}

fn broadcast(array: u64, shape: &[i64]) -> u64 {
    arrays::call("broadcast_to", &[array], shape).unwrap()[0]
}

/// The number of edges that the hop shows.
fn volume() -> i64 {
    topology::degrees(Frontier::Hop, 0, u32::MAX).into_iter().map(i64::from).sum()
}

fn pick(edges: &[i64]) {
    host::pick(integers(edges), &[], &[]);
}

/// Picks the first edge, and goes on from this node.
fn next_frontier(node: i64) {
    pick(&[0]);
    host::next_frontier(0, integers(&[node]), 0);
}
