//! Rewrites that keep results, and let the host infer more shapes.

use tensorcell_sdk::{Graph, Result, Tensor, Value, op};

use crate::operands::element_count;
use crate::structure::inline;
use crate::traits::{self, ELEMENT_WISE};

pub fn prepare(graph: Graph) -> Result {
    if !graph.function_calls().is_empty() {
        inline::functions(graph)?;
    }
    fold_casts(graph);
    slice_sequences(graph);
    graph.nodes().into_iter().flat_map(|node| node.subgraphs()).try_for_each(prepare)
}

/// Exporters cast the bounds of a `Range` from floats. Larger constants stay, since folding hides what they are.
fn fold_casts(graph: Graph) {
    let is_single = |value: &Value| value.is_constant() && element_count(*value) == Some(1);
    for (node, wiring) in graph.walk() {
        let is_integer = || node.exists() && !node.output().element_type().is_float();
        if traits::has(&wiring.operator, ELEMENT_WISE)
            && is_integer()
            && node.wiring().inputs.iter().flatten().all(is_single)
        {
            graph.fold(&[node]);
        }
    }
}

/// A part of a tensor that was split into a sequence becomes a slice of it.
fn slice_sequences(graph: Graph) {
    for found in graph.matches("SequenceAt(parts = &SplitToSequence(x, sizes:const), index:const)") {
        let Some((sizes, index)) = found["sizes"].ints().zip(found["index"].scalar().filter(|&it| it >= 0.)) else {
            continue;
        };
        let index = index as usize;
        let (start, size) = match (found["sizes"].rank(), sizes.get(index)) {
            (Some(0), _) => (sizes[0].saturating_mul(index as i64), sizes[0]),
            (_, Some(&size)) => (sizes[..index].iter().sum(), size),
            _ => continue,
        };
        let axis = found["parts"].producer().and_then(|split| split.attribute("axis")).unwrap_or(0);
        let [start, end, axis] =
            [start, start.saturating_add(size), axis].map(|it| graph.add_constant(&Tensor::i64(&[1], &[it])));
        found.replace_with(op("Slice", [found["x"], start, end, axis]).add_to(graph));
    }
}
