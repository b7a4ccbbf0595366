//! Passes that break the rules. `cases.txt` says how each must end on `model.tcg`.

mod aftermath;
mod arrays;
mod floods;
mod guest;
mod handles;
mod host_work;
#[path = "../recursion.rs"]
mod recursion;
mod structure;

use tensorcell_sdk::bindings::base::tensorcell::plugin as wit;
use tensorcell_sdk::{Graph, Node, Pass, Plugin, Result, log};

tensorcell_sdk::export!(plugin());

/// A pass's name, and what it does.
type Fault = (&'static str, fn(Graph) -> Result);

fn plugin() -> Plugin {
    let faults =
        [guest::FAULTS, handles::FAULTS, floods::FAULTS, host_work::FAULTS, arrays::FAULTS, structure::FAULTS].concat();
    let passes = faults.into_iter().map(after_an_edit).chain(aftermath::passes());
    let plugin = passes.fold(Plugin::new("misbehaving", "1.0.0"), Plugin::pass);
    plugin.pipeline("hoard-lists", "", &[&["keep-a-list"]]).pipeline("hoard-nodes", "", &[&["lengthen"]])
}

/// A pass that first negates the graph's output, so that there is something to undo.
fn after_an_edit((name, misbehave): Fault) -> Pass {
    Pass::new(name, move |graph| {
        if !graph.is_main() {
            return Ok(());
        }
        graph.set_output(0, -graph.outputs()[0]);
        misbehave(graph)
    })
}

fn say(text: impl std::fmt::Debug) -> Result {
    log!("{text:?}");
    Ok(())
}

fn forever<T>(mut step: impl FnMut() -> T) -> ! {
    loop {
        std::hint::black_box(step());
    }
}

fn last_node(graph: Graph) -> Node {
    graph.outputs()[0].producer().expect("a node computes the output")
}
