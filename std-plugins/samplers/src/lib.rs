//! The standard samplers: one plugin, which the host embeds.
//!
//! It uses the public SDK alone, and runs under the same limits as any other plugin.

#![deny(unsafe_code)]

mod cluster;
mod distinct;
mod groups;
mod hgt;
mod labor;
mod layers;
mod negative;
mod neighbor;
mod node_ids;
mod options;
mod pinsage;
mod ppr;
mod saint;
mod schema;
mod seal;
mod subgraph;
mod vector;
mod walk;

use tensorcell_sdk::Plugin;

fn plugin() -> Plugin {
    Plugin::new("tensorcell", env!("CARGO_PKG_VERSION"))
        .about("The standard samplers")
        .sampler(neighbor::sampler())
        .sampler(labor::sampler())
        .sampler(negative::sampler())
        .sampler(walk::sampler())
        .sampler(pinsage::sampler())
        .sampler(saint::sampler())
        .sampler(neighbor::shadow())
        .sampler(layers::ladies::sampler())
        .sampler(layers::fastgcn::sampler())
        .sampler(ppr::sampler())
        .sampler(seal::sampler())
        .sampler(hgt::sampler())
        .sampler(cluster::sampler())
}

tensorcell_sdk::export!(samplers: plugin());
