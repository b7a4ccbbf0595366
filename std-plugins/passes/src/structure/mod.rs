//! Passes over branches, functions, weights and the interface.

mod extract;
pub mod float16;
pub mod inline;
mod names;
mod quantize;
mod rename;

use tensorcell_sdk::{Graph, Pass, Result, duplicate_constants, freeze_inputs};

pub fn passes() -> Vec<Pass> {
    vec![
        Pass::new("inline-branches", inline::branches)
            .about("Puts the taken branch in place of an If whose condition is known")
            .operators(&["If"]),
        Pass::new("merge-weights", merge_weights).about("Keeps one of several equal constants"),
        Pass::new("inline-functions", inline::functions).about("Puts the bodies of functions in place of their calls"),
        Pass::new("freeze-weights", freeze_weights)
            .about("Turns weights that are also listed as inputs into constants")
            .changes_results(),
        Pass::new("extract", extract::extract)
            .about("Cuts out the part of the model between named values")
            .option("inputs", String::new(), "Names, with commas between them. Former inputs stay if they are needed")
            .option("outputs", String::new(), "Names, with commas between them. By default, the model's outputs")
            .changes_results(),
        Pass::new("rename", rename::rename)
            .about("Renames inputs, outputs or other values")
            .required_option::<String>("from", "Names, with commas between them")
            .required_option::<String>("to", "The new name of each")
            .changes_results(),
        Pass::new("to-float16", float16::convert)
            .about("Computes in float16, except where the model needs more range or precision")
            .option("keep-io", true, "Inputs and outputs stay float32")
            .changes_results(),
        Pass::new("quantize-int8", quantize::quantize)
            .about("Stores matrices as int8, and quantises what they are multiplied with at run time")
            .option("embeddings", true, "Also quantise the tables that Gather reads")
            .option("full-range", false, "Use 8 bits, not 7, which can saturate on x86 processors without VNNI")
            .changes_results(),
    ]
}

fn merge_weights(graph: Graph) -> Result {
    if graph.is_main() {
        // An output has a name of its own, and would need an Identity to keep it.
        let duplicates = duplicate_constants().into_iter().filter(|(copy, _)| !copy.is_output());
        duplicates.for_each(|(copy, original)| copy.replace_with(original));
    }
    Ok(())
}

fn freeze_weights(graph: Graph) -> Result {
    if graph.is_main() {
        freeze_inputs(&Vec::from_iter(graph.inputs().into_iter().filter(|input| input.has_default())));
    }
    Ok(())
}
