//! Graph samplers.
//!
//! The graph stays in the host. A sampler reads what it needs in bulk, and answers with positions in lists of
//! neighbours, with a table of nodes, or with the nodes of a subgraph.
//!
//! ```no_run
//! use tensorcell_sdk::sampling::{Hops, Rng};
//! use tensorcell_sdk::{Plugin, Result, Sampler};
//!
//! tensorcell_sdk::export!(samplers: Plugin::new("coin", "1.0.0").sampler(Sampler::neighbors("half", half)));
//!
//! fn half(hops: &mut Hops, rng: &mut Rng) -> Result {
//!     while let Some((hop, picks)) = hops.next_hop() {
//!         for entry in hop.frontier.entries() {
//!             picks.entry((0..entry.degree).filter(|_| rng.fraction() < 0.5));
//!         }
//!     }
//!     Ok(())
//! }
//! # fn main() {}
//! ```
//!
//! Each batch gets a fresh instance, which pays a page fault for every page that it touches. So the types here read
//! and answer a few thousand items at a time, through buffers that they reuse.

mod answer;
mod arrays;
mod frontier;
mod hops;
mod lists;
mod rng;
mod sampler;
mod topology;

pub use answer::{Column, Table, add_nodes, induce, induce_at, node_column, node_seeds};
pub use arrays::{
    add_column_array, add_node_array, add_node_column_array, add_row_array, batch_array, induce_arrays, node_data,
    node_seed_array, nodes_with_array, seed_array, seed_time_array,
};
pub use frontier::{Entry, Frontier};
pub use hops::{Hop, Hops, Picks};
pub use lists::Lists;
pub use rng::Rng;
pub use sampler::Sampler;
pub use topology::{
    Direction, EdgeType, edge_types, granted_columns, group_size, holds_integers, node_count, node_integers,
    node_values, nodes_with, seed_integers, seed_times, seeds, time_column, weight_column,
};

/// No node, or no position. The host passes it through, so a walker at a dead end needs no special case.
pub const NONE: u32 = u32::MAX;

/// How many items make a good call: enough to hide its cost, and few enough to stay in the cache.
pub const PAGE: usize = 2048;
