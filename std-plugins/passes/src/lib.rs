//! The standard passes: one plugin, which the host embeds.
//!
//! It uses the public SDK alone, and runs under the same limits as any other plugin. Every pass here keeps the model's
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

fn plugin() -> Plugin {
    let plugin = Plugin::new("tensorcell", env!("CARGO_PKG_VERSION"))
        .about("The standard passes")
        .pipeline("standard", "Simplifies the model, and keeps it portable ONNX", &[STANDARD])
        .pipeline("cpu", "Runs standard, then fuses into the operators of Tensorcell's runtime", CPU);
    standard::passes()
        .into_iter()
        .chain(structure::passes())
        .chain([opsets::pass()])
        .chain(cpu::passes())
        .fold(plugin, Plugin::pass)
}

tensorcell_sdk::export!(plugin());
