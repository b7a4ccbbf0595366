//! A graph pass: `x * a * b` becomes `x * (a * b)`.

use tensorcell_sdk::{Graph, Pass, Plugin, Result, log};

tensorcell_sdk::export!(
    Plugin::new("{{name}}", "0.1.0").pass(
        Pass::new("fuse-mul", fuse_mul).about("Merges two multiplications by scalars into one").operators(&["Mul"])
    )
);

fn fuse_mul(graph: Graph) -> Result {
    let mut merged = 0;
    for found in graph.matches("Mul(Mul(x, a:scalar), b:scalar)") {
        // This adds a node over two constants, which the host computes when the pass ends.
        let factor = found["a"] * found["b"];
        found.replace_with(found["x"] * factor);
        merged += 1;
    }
    log!("merged {merged}");
    Ok(())
}
