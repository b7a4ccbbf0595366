//! The lowering of MXNet's inference operators to ONNX's: one plugin, which the host embeds.
//!
//! It uses the public SDK alone, and runs under the same limits as any other plugin.

#![deny(unsafe_code)]

mod build;
mod call;
mod lower;
mod operators;
mod ranks;
mod states;

use tensorcell_sdk::{Pass, Plugin};

tensorcell_sdk::export!(
    Plugin::new("tensorcell-mxnet", env!("CARGO_PKG_VERSION")).about("MXNet's operators").pass(
        Pass::new("lower-mxnet", lower::lower)
            .about("Turns MXNet's operators into ONNX's, gives inputs their ranks, and drops labels")
            .option(
                "open-ranks",
                false,
                "Leave an input's rank open if no operator needs it, even if one suggests a rank"
            )
            .changes_results()
    )
);
