//! The standard samplers: one plugin, which the host embeds.
//!
//! It uses the public SDK alone, and runs under the same limits as any other plugin.

#![deny(unsafe_code)]

mod distinct;
mod labor;
mod negative;
mod neighbor;
mod options;
mod pinsage;
mod saint;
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
}

tensorcell_sdk::export!(samplers: plugin());
