//! Memory that a guest makes the host take.

use std::mem::ManuallyDrop;

use tensorcell_sdk::{Dim, ElementType, Graph, Result, Tensor, import_opset, log, op};

use crate::{Fault, forever, last_node, say, wit};

pub const FAULTS: &[Fault] = &[
    ("flood-nodes", |graph| {
        let output = graph.outputs()[0];
        forever(|| -output)
    }),
    ("flood-constants", |graph| {
        let megabyte = megabyte();
        forever(|| graph.add_constant(&megabyte))
    }),
    ("flood-attributes", |graph| {
        let node = last_node(graph);
        let list = vec![0i64; 1 << 18];
        (0..u32::MAX).for_each(|index| node.set_attribute(&format!("a{index}"), list.clone()));
        Ok(())
    }),
    ("flood-patterns", |_| {
        say((0..u32::MAX).map(|n| wit::graph::compile_pattern(&format!("Relu(x{n:0>1000})"))).max())
    }),
    ("flood-searches", |_| {
        let pattern = wit::graph::compile_pattern("Sin(x)");
        forever(|| wit::graph::search(0, pattern))
    }),
    ("flood-domains", |_| {
        (0..u32::MAX).for_each(|index| import_opset(&format!("d{index}"), 1));
        Ok(())
    }),
    ("flood-log", |_| forever(|| log("and on it goes"))),
    ("flood-axes", flood_axes),
    ("vast-outputs", |graph| say(op("Split", [graph.inputs()[0]]).add_with_outputs(u32::MAX as usize))),
    ("vast-answer", vast_answer),
    ("one-text-many-times", one_text_many_times),
    ("copies-that-share-bytes", copies_that_share_bytes),
    ("double-the-rank", |graph| {
        let mut indices = graph.add_constant(&Tensor::i64(&[1, 1], &[0]));
        forever(|| indices = op("Gather", [indices, indices]).add())
    }),
    ("nest-types", |graph| {
        let mut held = graph.inputs()[0];
        forever(|| held = op("Optional", [held]).add())
    }),
    ("vast-list", |graph| {
        let sizes = graph.add_constant(&Tensor::from_bytes(ElementType::U8, &[1 << 21], vec![1; 1 << 21]));
        say(op("Expand", [graph.inputs()[0], sizes]).add())
    }),
];

fn megabyte() -> Tensor {
    Tensor::from_bytes(ElementType::U8, &[1 << 10, 1 << 10], vec![0; 1 << 20])
}

/// Each result has 64 unknown sizes, and the host gives each a symbol.
fn flood_axes(graph: Graph) -> Result {
    let sizes = graph.add_input("sizes", ElementType::I64, &[Dim::Fixed(64)]);
    forever(|| op("ConstantOfShape", [sizes]).add())
}

/// Asks about one wide node many times in one call.
fn vast_answer(graph: Graph) -> Result {
    op("Sum", [graph.inputs()[0]; 2000]).add();
    let is_sum = |node: &u32| wit::graph::describe_nodes(&[*node])[0].operator == "Sum";
    let wide = wit::graph::nodes(0).into_iter().find(is_sum).ok_or("no node")?;
    say(wit::graph::describe_nodes(&vec![wide; 20_000]).len())
}

/// The guest holds a megabyte, and the host would copy four gigabytes.
fn one_text_many_times(_: Graph) -> Result {
    let text = "a".repeat(1 << 20).leak();
    // SAFETY: the strings are only read, and never dropped.
    let texts = (0..4096).map(|_| unsafe { String::from_raw_parts(text.as_mut_ptr(), text.len(), text.len()) });
    let value = ManuallyDrop::new(wit::graph::AttributeValue::Texts(texts.collect()));
    wit::edit::set_attribute(0, "texts", Some(&value));
    Ok(())
}

/// Folding makes a constant of each copy, and a file would hold them all.
fn copies_that_share_bytes(graph: Graph) -> Result {
    let constant = graph.add_constant(&megabyte());
    import_opset("unknown", 1);
    say(op("unknown.Keep", Vec::from_iter((0..1000).map(|_| op("Identity", [constant]).add()))).add())
}
