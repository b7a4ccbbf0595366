//! Misuse of new graphs, copies, functions and metadata.

use tensorcell_sdk::{ElementType, Graph, Result, Tensor, Type, function, import_opset, load_model, op, set_metadata};

use crate::{Fault, forever, say, wit};

pub const FAULTS: &[Fault] = &[
    ("flood-graphs", |_| forever(|| wit::structure::new_graph(Some(0)))),
    ("flood-copies", |graph| forever(|| graph.copy([graph.inputs()[0]]))),
    ("flood-metadata", |_| {
        let text = "a".repeat(1 << 16);
        (0..u32::MAX).for_each(|index| set_metadata(&index.to_string(), &*text));
        Ok(())
    }),
    ("flood-names", |graph| {
        let output = -graph.outputs()[0];
        forever(|| ["a", "b"].map(|name| output.set_name(name)))
    }),
    ("flood-functions", |_| {
        (0..u32::MAX).for_each(|index| identity(&format!("acme.F{index}")));
        Ok(())
    }),
    ("copy-a-weight", copy_a_weight),
    ("nest-graphs", |_| {
        let mut outer = 0;
        forever(|| outer = wit::structure::new_graph(Some(outer)))
    }),
    ("take-the-main-graph", |graph| say(op("If", [graph.inputs()[1]]).subgraph("then_branch", graph).add())),
    ("copy-into-itself", |_| {
        let inner = wit::graph::nodes(0).into_iter().flat_map(wit::graph::subgraphs).next();
        say(wit::structure::copy_graph(0, inner.ok_or("no subgraph")?, &[]))
    }),
    ("load-without-a-grant", |_| say(load_model("model.tcg")?)),
];

fn identity(name: &str) {
    function(name).define(|body| vec![body.append_input("x", Type::tensor(ElementType::UNKNOWN, None))]);
}

/// The copies share a megabyte, and a file would hold them all.
fn copy_a_weight(_: Graph) -> Result {
    let megabyte = Tensor::from_bytes(ElementType::U8, &[1 << 20], vec![0; 1 << 20]);
    let holder = Graph::build(|inner| vec![inner.add_constant(&megabyte)]);
    import_opset("unknown", 1);
    say(op("unknown.Keep", Vec::from_iter((0..1000).flat_map(|_| holder.copy([None; 0])))).add())
}
