//! Damages the graph and then never returns. The host stops it and undoes the damage.

use tensorcell_sdk::{Graph, Pass, Plugin, Result};

tensorcell_sdk::export!(Plugin::new("runaway", "1.0.0").pass(Pass::new("runaway", run_away).about("Loops for ever")));

fn run_away(graph: Graph) -> Result {
    if let Some(&input) = graph.inputs().first() {
        graph.set_output(0, input);
    }
    loop {
        std::hint::spin_loop();
    }
}
