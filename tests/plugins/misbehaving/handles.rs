//! Handles, positions and shapes that are out of range, stale or from another graph, and edits that break the graph.

use tensorcell_sdk::{Dim, ElementType, Graph, Node, Result, Tensor, Value, op};

use crate::{Fault, last_node, say, wit};

pub const FAULTS: &[Fault] = &[
    ("stale-handle", stale_handle),
    ("node-out-of-range", |_| say(wit::graph::node_name(u32::MAX))),
    ("value-out-of-range", |_| say(wit::graph::shape(u32::MAX))),
    ("graph-out-of-range", |_| say(wit::graph::nodes(u32::MAX))),
    ("pattern-out-of-range", |_| say(wit::graph::search(0, 7))),
    ("search-out-of-range", |_| say(wit::graph::next_match(7))),
    ("type-out-of-range", |_| say(wit::types::text(7))),
    ("input-out-of-range", |graph| {
        last_node(graph).set_input(u32::MAX as usize, None);
        Ok(())
    }),
    ("output-out-of-range", |graph| {
        graph.set_output(9, graph.inputs()[0]);
        Ok(())
    }),
    ("value-of-a-branch", |graph| say(-inner_value(graph))),
    ("output-of-a-branch", |graph| {
        graph.set_output(0, inner_value(graph));
        Ok(())
    }),
    ("body-of-a-function", |_| say(Vec::from_iter((0..100).map(wit::graph::nodes)))),
    ("inline-the-main-graph", |graph| {
        graph.inline();
        Ok(())
    }),
    ("shape-overflows", |graph| say(graph.add_constant(&Tensor::f32(&[1 << 62, 4], &[])))),
    ("data-too-short", |graph| say(graph.add_constant(&Tensor::f32(&[3], &[1.0])))),
    ("too-many-axes", |graph| say(graph.add_constant(&Tensor::f32(&[1; 65], &[1.0])))),
    ("negative-size", |graph| say(graph.add_input("z", ElementType::F32, &[Dim::Fixed(-2)]))),
    ("no-such-type", |graph| say(graph.add_scalar(ElementType(999), 1.0))),
    ("nan-as-integer", |graph| say(graph.add_scalar(ElementType::I64, f64::NAN))),
    ("vast-axis", |graph| say(op("Softmax", [graph.inputs()[0]]).with("axis", i64::MIN).add())),
    ("long-name", |graph| say(graph.add_input("z", ElementType::F32, &[Dim::Symbolic("n".repeat(1 << 20))]))),
    ("bad-pattern", |graph| say(graph.matches("Relu(x").count())),
    ("deep-pattern", |graph| say(graph.matches(&"(".repeat(8000)).count())),
    ("cycle", cycle),
    ("undefined-output", |graph| {
        last_node(graph).remove();
        Ok(())
    }),
    ("ill-typed", |graph| {
        graph.set_output(0, op("Cast", [graph.outputs()[0]]).with("to", i64::from(ElementType::I64.0)).add());
        Ok(())
    }),
    ("change-the-interface", |graph| {
        graph.inputs()[0].retype(ElementType::I64);
        Ok(())
    }),
    ("call-a-samplers-function", |_| say(wit::topology::seeds())),
];

fn stale_handle(graph: Graph) -> Result {
    let node = (-graph.outputs()[0]).producer().ok_or("no producer")?;
    node.remove();
    say(node.operator())
}

fn inner_value(graph: Graph) -> Value {
    graph.nodes().into_iter().flat_map(Node::subgraphs).next().expect("the model has a branch").outputs()[0]
}

fn cycle(graph: Graph) -> Result {
    let last = last_node(graph);
    last.input(0).and_then(|input| input.producer()).ok_or("too few nodes")?.set_input(0, last.output());
    Ok(())
}
