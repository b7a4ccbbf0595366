//! Cheap calls that cause expensive work.

use tensorcell_sdk::{ElementType, Graph, Result, Tensor, Value, duplicate_constants, find_value, import_opset, op};

use crate::{Fault, forever, say};

pub const FAULTS: &[Fault] = &[
    ("match-forever", |graph| {
        chain(graph, 500);
        forever(|| graph.matches("Neg(Neg(Neg(Relu(x))))").count())
    }),
    ("match-in-many-ways", match_in_many_ways),
    ("infer-forever", |graph| {
        let first = op("Cast", [graph.inputs()[0]]).with("to", 1).add();
        let cast = first.producer().ok_or("no node")?;
        let last = (0..500).fold(first, |value, _| -value);
        (0..).try_for_each(|turn| {
            cast.set_attribute("to", [11, 1][turn % 2]);
            say(last.element_type())
        })
    }),
    ("reorder-forever", reorder_forever),
    ("fold-forever", |graph| {
        let matrix = Tensor::f32(&[64, 64], &[0.0; 4096]);
        forever(|| {
            let copy = op("Neg", [graph.add_constant(&matrix)]).add();
            let product = op("MatMul", [copy, copy]).add();
            graph.fold(&[copy, product].map(|value| value.producer().expect("it is new")))
        })
    }),
    ("list-forever", |graph| {
        chain(graph, 500);
        forever(|| graph.walk())
    }),
    ("find-forever", |graph| {
        chain(graph, 500);
        forever(|| find_value("nowhere"))
    }),
    ("compare-forever", |graph| {
        let zeros = Tensor::from_bytes(ElementType::U8, &[1 << 18], vec![0; 1 << 18]);
        (0..8).for_each(|_| _ = graph.add_constant(&zeros));
        forever(duplicate_constants)
    }),
    ("copy-forever", |graph| {
        let constant = graph.add_constant(&Tensor::from_bytes(ElementType::U8, &[1 << 16], vec![0; 1 << 16]));
        forever(|| constant.floats())
    }),
    ("prune-a-wide-node", prune_a_wide_node),
];

fn chain(graph: Graph, length: usize) -> Value {
    (0..length).fold(graph.inputs()[0], |value, _| -value)
}

/// Each sum matches in either order, and the pattern fails only at its end.
fn match_in_many_ways(graph: Graph) -> Result {
    let x = graph.inputs()[0];
    let pair = (0..8).fold([x, -x], |[a, b], _| [a + b, b + a]);
    let tree = (0..6).fold("_".to_owned(), |inner, _| format!("&Add({inner}, {inner})"));
    op("Sub", pair).add();
    say(graph.matches(&format!("Sub({tree}, Relu(_))")).count())
}

/// Each edit moves one long chain ahead of the other.
fn reorder_forever(graph: Graph) -> Result {
    let x = graph.inputs()[0];
    let chains = [-x, -x].map(|first| (first.producer().expect("it is new"), (0..200).fold(first, |value, _| -value)));
    (0..).try_for_each(|turn| {
        let head = chains[turn % 2].0;
        let tail = chains[1 - turn % 2].1;
        head.set_input(0, tail);
        head.set_input(0, x);
        Ok(())
    })
}

/// Only the node's last result is read, so whether it can go is expensive to decide for each of the others.
fn prune_a_wide_node(graph: Graph) -> Result {
    import_opset("unknown", 1);
    let results = op("unknown.Wide", [graph.inputs()[0]]).add_with_outputs(3000);
    op("unknown.Keep", results.last().copied()).add();
    forever(|| graph.prune(&results))
}
