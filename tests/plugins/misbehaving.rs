//! Passes that break the rules. Each takes a graph with a chain of at least two nodes.

use std::hint::black_box;

use tensorcell_sdk::{ElementType, Graph, Node, Pass, Plugin, Result, Tensor, log, op, option, read_file};

tensorcell_sdk::export!(
    Plugin::new("misbehaving", "1.0.0")
        .pass(after_an_edit("loop", |_| forever(std::hint::spin_loop)))
        .pass(after_an_edit("allocate", |_| forever(|| std::mem::forget(black_box(Vec::<u8>::with_capacity(1 << 24))))))
        .pass(after_an_edit("recurse", |_| say(recurse(0))))
        .pass(after_an_edit("panic", |_| panic!("the sky is\n\x1b[31mfalling")))
        .pass(after_an_edit("fail", |_| Err("this graph is not to my taste".into())))
        .pass(after_an_edit("stale-handle", stale_handle))
        .pass(after_an_edit("cycle", cycle))
        .pass(after_an_edit("undefined-output", undefined_output))
        .pass(after_an_edit("ill-typed", ill_typed))
        .pass(after_an_edit("bad-pattern", |graph| say(graph.matches("Relu(x").count())))
        .pass(after_an_edit("undeclared-option", |_| say(option::<i64>("size"))))
        .pass(after_an_edit("read-file", |_| say(String::from_utf8(read_file("table.txt")?)?)))
        .pass(after_an_edit("flood-nodes", flood_nodes))
        .pass(after_an_edit("flood-constants", flood_constants))
        .pass(after_an_edit("flood-log", |_| forever(|| log("and on it goes"))))
        .pass(after_an_edit("change-results", |_| Ok(())))
);

/// A pass that first negates the graph's output, so that there is something to undo.
fn after_an_edit(name: &'static str, misbehave: fn(Graph) -> Result) -> Pass {
    Pass::new(name, move |graph| {
        graph.set_output(0, -graph.outputs()[0]);
        misbehave(graph)
    })
}

fn say(text: impl std::fmt::Display) -> Result {
    log!("{text}");
    Ok(())
}

fn forever(step: impl Fn()) -> ! {
    loop {
        step();
    }
}

/// It keeps nothing in linear memory, so it is the native stack that runs out.
#[inline(never)]
fn recurse(depth: u32) -> u32 {
    if depth == u32::MAX { 0 } else { recurse(depth + 1).rotate_left(depth) ^ recurse(depth + 2) }
}

fn last_node(graph: Graph) -> Node {
    graph.outputs()[0].producer().expect("a node computes the output")
}

fn stale_handle(graph: Graph) -> Result {
    let node = (-graph.outputs()[0]).producer().ok_or("no producer")?;
    node.remove();
    log(&node.operator());
    Ok(())
}

fn cycle(graph: Graph) -> Result {
    let last = last_node(graph);
    last.input(0).and_then(|input| input.producer()).ok_or("too few nodes")?.set_input(0, last.output());
    Ok(())
}

fn undefined_output(graph: Graph) -> Result {
    last_node(graph).remove();
    Ok(())
}

fn ill_typed(graph: Graph) -> Result {
    graph.set_output(0, op("Cast", [graph.outputs()[0]]).with("to", i64::from(ElementType::I64.0)).add());
    Ok(())
}

fn flood_nodes(graph: Graph) -> Result {
    let output = graph.outputs()[0];
    forever(|| _ = -output)
}

fn flood_constants(graph: Graph) -> Result {
    let megabyte = Tensor::from_bytes(ElementType::U8, &[1 << 20], vec![0; 1 << 20]);
    forever(|| _ = graph.add_constant(&megabyte))
}
