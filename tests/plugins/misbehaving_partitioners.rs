//! Partitioners that each break one rule, one that takes everything, and an operator that another plugin has too.

mod recursion;

use std::hint::black_box;

use tensorcell_sdk::{Graph, Node, Operator, Partitioner, Pass, Plugin, Result, Rule};

tensorcell_sdk::export!(passes, partitioners, operators:
    Plugin::new("misbehaving-partitioners", "1.0.0")
        .pass(Pass::new("drop-identities", |graph| {
            graph.matches("Identity(x)").for_each(|found| found.replace_with(found["x"]));
            Ok(())
        }))
        .partitioner(Partitioner::new("everything", everything))
        .partitioner(Partitioner::new("stale", |_| Ok(vec![forged(0)])))
        .partitioner(Partitioner::new("unknown", |_| Ok(vec![forged(u32::MAX)])))
        .partitioner(Partitioner::new("foreign", |graph| {
            Ok(graph.nodes().into_iter().flat_map(Node::subgraphs).flat_map(Graph::nodes).collect())
        }))
        .partitioner(Partitioner::new("edits", |graph| {
            graph.nodes()[0].set_attribute("mine", 1);
            everything(graph)
        }))
        .partitioner(Partitioner::new("traps", everything).accept(|_| panic!("no verdict today")))
        .partitioner(Partitioner::new("fails", everything).accept(|_| Err("no device".into())))
        .partitioner(Partitioner::new("runs-away", everything).accept(|_| loop {
            black_box(0);
        }))
        .partitioner(Partitioner::new("allocates", |_| Ok(vec![forged(1); 1 << 28])))
        .partitioner(Partitioner::new("recurses", |_| Ok(vec![forged(recursion::recurse(0))])))
        .partitioner(Partitioner::new("asks-forever", |graph| loop {
            black_box(graph.walk());
        }))
        .partitioner(Partitioner::new("vast-answer", |_| Ok([vec![forged(0); 1 << 10].repeat(600), vec![forged(99)]].concat())))
        .pipeline("stale-after-a-pass", "", &[&["drop-identities", "stale"]])
        .pipeline("again", "", &[&["drop-identities", "everything"]])
        .operator(Operator::new("test.Join", Rule::like_input, |_| Ok(())))
);

fn everything(graph: Graph) -> Result<Vec<Node>> {
    Ok(graph.nodes())
}

fn forged(id: u32) -> Node {
    // SAFETY: a node is its number.
    unsafe { std::mem::transmute::<u32, Node>(id) }
}
