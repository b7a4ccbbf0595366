//! The standard passes: two plugins, which the host embeds.
//!
//! They use the public SDK alone, and run under the same limits as any other plugin. Every pass here keeps the model's
//! results, up to rounding, unless it declares otherwise.

#![deny(unsafe_code)]

mod costs;
mod cpu;
mod dynamic;
mod formulas;
mod operands;
mod opsets;
mod permutation;
mod rules;
mod standard;
mod structure;
mod tables;
mod traits;

use tensorcell_sdk::Plugin;

const STANDARD: &[&str] = &[
    "remove-dead",
    "remove-no-ops",
    "fold-constants",
    "inline-branches",
    "simplify-shapes",
    "remove-duplicates",
    "merge-chains",
    "make-norms",
    "make-gelu",
    "make-attention",
    "cancel-transposes",
    "make-split",
    "fuse-pads",
    "make-gemm",
    "fuse-batch-norm",
    "fuse-arithmetic",
    "merge-weights",
];

const CPU: &[&[&str]] = &[
    &["inline-functions"],
    &["widen-float16"],
    &["lower-microsoft"],
    // Before folding, which would copy each transposed or scaled weight.
    &["absorb-weight-transposes", "absorb-weight-scales"],
    STANDARD,
    // Before the passes that take a dequantised weight for a float one.
    &["fuse-quantized"],
    &["fuse-layer-norm", "fuse-activations", "fuse-attention", "make-linear", "channels-last"],
    &["sink-transposes"],
    // Last, since it breaks up the formulas that the passes above look for.
    &["fuse-epilogues"],
    &["pick-rows-early"],
    STANDARD,
];

/// What every `optimize` and every session loads.
pub fn standard() -> Plugin {
    let plugin = Plugin::new("tensorcell", env!("CARGO_PKG_VERSION"))
        .about("The standard passes")
        .pipeline("standard", "Simplifies the model, and keeps it portable ONNX", &[STANDARD])
        .pipeline("cpu", "Runs standard, then fuses into the operators of Tensorcell's runtime", CPU);
    standard::passes().into_iter().chain(structure::passes()).chain(cpu::passes()).fold(plugin, Plugin::pass)
}

/// The passes that are as large as all the others together, and that most runs do not need.
pub fn extra() -> Plugin {
    Plugin::new("tensorcell", env!("CARGO_PKG_VERSION"))
        .about("More standard passes, which are loaded on request")
        .pass(opsets::pass())
        .pass(dynamic::pass())
        .pass(costs::pass())
}
