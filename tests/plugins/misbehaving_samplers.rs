//! Samplers that break the rules. Each does so only when node 0 is the first seed, so that a test can use it again.

mod misbehaving_array_samplers;
mod recursion;

use std::hint::black_box;

use tensorcell_sdk::bindings::base::tensorcell::plugin::topology::{Frontier, Page};
use tensorcell_sdk::bindings::base::tensorcell::plugin::{answer, topology};
use tensorcell_sdk::sampling::{
    Direction, Hop, Rng, Table, add_nodes, edge_types, node_column, node_count, node_values, seeds,
};
use tensorcell_sdk::{Pass, Plugin, Sampler, log};

tensorcell_sdk::export!(passes, samplers: plugin());

fn plugin() -> Plugin {
    let samplers = [
        in_hop("position-out-of-range", |hop| answer::pick(&[1], &[hop.frontier.entries().next().unwrap().degree])),
        in_hop("counts-too-high", |_| answer::pick(&[2], &[0])),
        in_hop("counts-too-low", |_| answer::pick(&[1], &[0, 0])),
        in_hop("counts-overflow", |_| answer::pick(&[u32::MAX, 2], &[0])),
        in_hop("too-many-entries", |hop| answer::pick(&vec![0; hop.frontier.size() as usize + 1], &[])),
        in_hop("no-position-as-pick", |_| answer::pick(&[1], &[u32::MAX])),
        in_hop("entry-out-of-range", |hop| drop(hop.frontier.neighbors_at(&[hop.frontier.size()], &[0]))),
        in_hop("wrong-column-size", |_| answer::column("extra", &[1.0])),
        in_hop("wrong-kind", |_| answer::table(1, &[0], &[0])),
        in_hop("ungranted-column", |hop| {
            hop.frontier.edge_values("secret").piece(hop.frontier.entries().next().unwrap(), 0);
        }),
        in_hop("ungranted-node-column", |_| drop(node_values("secret", 0, &[0]))),
        in_hop("panic", |_| panic!("on purpose")),
        in_hop("trap", |_| std::process::abort()),
        in_hop("endless-loop", |_| forever(|| ())),
        in_hop("allocate", |_| forever(|| std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 24))))),
        in_hop("recurse", |_| _ = black_box(recursion::recurse(0))),
        in_hop("flood-log", |_| forever(|| log("and on it goes"))),
        in_hop("page-out-of-range", |_| {
            topology::neighbors(Page { frontier: Frontier::Hop, entry: 0, position: u32::MAX, limit: u32::MAX });
        }),
        in_hop("stale-frontier", |_| {
            while topology::next_hop().is_some() {}
            answer::pick(&[1], &[0]);
        }),
        in_hop("nan-as-fraction", |_| drop(topology::locate(Frontier::Hop, &[0], &[f64::NAN]))),
        in_hop("many-columns", |_| (0..100).for_each(|index| answer::column(&format!("c{index}"), &[]))),
        in_hop("repeated-picks", |_| answer::pick(&[1 << 20], &vec![0; 1 << 20])),
        in_hop("huge-picks", |hop| {
            let positions = vec![0; 1 << 20];
            (0..hop.frontier.size()).for_each(|_| answer::pick(&[1 << 20], &positions));
        }),
        in_hop("endless-picks", |_| forever(|| answer::pick(&[], &[]))),
        in_hop("endless-column", |_| {
            let values = vec![0.0; 1 << 16];
            forever(|| answer::column("extra", &values))
        }),
        in_table("endless-looks", |seeds| forever(|| topology::look(0, Direction::Outgoing, seeds, &[]))),
        in_table("endless-steps", |seeds| {
            let draws = vec![0; seeds.len()];
            forever(|| topology::step(0, Direction::Outgoing, seeds, &[], &draws))
        }),
        in_table("too-few-draws", |seeds| drop(topology::step(0, Direction::Outgoing, seeds, &[], &[0]))),
        in_table("step-from-nowhere", |_| drop(topology::step(0, Direction::Outgoing, &[node_count(0)], &[], &[0]))),
        in_table("endless-questions", |seeds| forever(|| topology::has_edges(0, seeds, seeds, &[]))),
        in_table("idle-argument", |_| {
            let unread = vec![0; 1 << 18];
            forever(|| topology::look(0, Direction::Incoming, &[], &unread))
        }),
        in_table("huge-table", |_| {
            let row = vec![0; 1 << 16];
            forever(|| answer::table(1 << 16, &[0], &row))
        }),
        in_table("huge-node-types", |_| {
            let types = vec![0; 1 << 20];
            forever(|| answer::table(1, &types, &[]))
        }),
        in_subgraph("endless-subgraph", || forever(|| add_nodes(0, &[], &[]))),
        in_subgraph("induce-everywhere", || {
            let nodes = Vec::from_iter(0..node_count(0));
            (0..seeds().len() as u32).for_each(|seed| drop(add_nodes(0, &nodes, &vec![seed; nodes.len()])));
        }),
        in_table("node-out-of-range", |seeds| Table::new(1, &[0]).add_rows(&vec![node_count(0); seeds.len()])),
        in_table("node-type-out-of-range", |seeds| Table::new(1, &[7]).add_rows(seeds)),
        in_table("too-few-rows", |seeds| Table::new(1, &[0]).add_rows(&seeds[1..])),
        in_table("too-many-rows", |seeds| Table::new(1, &[0]).add_rows(&seeds.repeat(2))),
        in_table("look-out-of-range", |_| drop(edge_types()[0].look(Direction::Outgoing, &[node_count(0)], &[]))),
        in_table("edge-out-of-range", |_| drop(edge_types()[0].endpoints(&[edge_types()[0].edges]))),
        in_subgraph("subgraph-node-out-of-range", || drop(add_nodes(0, &[node_count(0)], &[]))),
        in_subgraph("wrong-node-column-size", || node_column("extra", 0, &[1.0])),
    ];
    let plugin = Plugin::new("misbehaving-samplers", "1.0.0").pass(Pass::new("do-nothing", |_| Ok(())));
    samplers.into_iter().chain(misbehaving_array_samplers::samplers()).fold(plugin, Plugin::sampler)
}

fn forever<T>(step: impl Fn() -> T) {
    loop {
        black_box(step());
    }
}

fn provoked() -> bool {
    seeds().first() == Some(&0)
}

/// Otherwise it picks each entry's first edge.
fn in_hop(name: &'static str, misbehave: fn(Hop)) -> Sampler {
    Sampler::neighbors(name, move |hops, _| {
        while let Some((hop, picks)) = hops.next_hop() {
            if provoked() {
                misbehave(hop);
            } else {
                hop.frontier.entries().for_each(|entry| picks.entry(0..entry.degree.min(1)));
            }
        }
        Ok(())
    })
}

/// Otherwise it answers with the seeds.
fn in_table(name: &'static str, misbehave: fn(&[u32])) -> Sampler {
    Sampler::table(name, move |_: &mut Rng| {
        if provoked() {
            misbehave(&seeds())
        } else {
            Table::new(1, &[0]).add_rows(&seeds())
        }
        Ok(())
    })
}

/// Otherwise it adds no node.
fn in_subgraph(name: &'static str, misbehave: fn()) -> Sampler {
    Sampler::subgraph(name, move |_| {
        if provoked() {
            misbehave();
        }
        Ok(())
    })
}
