//! Float16 networks, computed in float32, so that they get the fusions and the kernels that the others do.

use std::collections::HashMap;

use tensorcell_sdk::{ElementType, Graph, Tensor, Value, Wiring, op};

use crate::rules::is_valid;
use crate::structure::float16::is_heavy;
use crate::traits::{FLOAT16_SAFE, PREFERS_FLOAT32, has};

/// Longer constants keep their `Cast`, and the runtime widens them one at a time, as it packs them.
const LONGEST_COPIED: i64 = 1 << 14;

fn is_half(value: Value) -> bool {
    value.element_type() == ElementType::F16
}

fn cast(value: Value, to: ElementType) -> Value {
    op("Cast", [value]).with("to", i64::from(to.0)).add()
}

pub fn widen(graph: Graph) {
    let is_half_layer =
        |wiring: &Wiring| is_heavy(&wiring.operator) && wiring.outputs.iter().flatten().any(|&it| is_half(it));
    // Without weights it is a formula, whose author may count on each step being rounded.
    if !graph.constants().into_iter().any(is_weight) || !graph.walk().iter().any(|(_, wiring)| is_half_layer(wiring)) {
        return;
    }
    let mut wide: HashMap<Value, Value> = HashMap::new();
    for node in graph.nodes() {
        let Some(wiring) = node.exists().then(|| node.wiring()) else { continue };
        let operator = wiring.operator.as_str();
        let outputs = wiring.outputs.iter().map(|output| output.filter(|&output| is_half(output)));
        let Some(outputs) = outputs.collect::<Option<Vec<_>>>() else { continue };
        // An embedding table stays float16, and only the gathered rows are widened.
        let picks_rows = matches!(operator, "Gather" | "GatherElements" | "GatherND")
            && wiring.input(0).is_some_and(Value::is_constant);
        if !(has(operator, FLOAT16_SAFE) || has(operator, PREFERS_FLOAT32)) || picks_rows || !is_valid(node, operator) {
            continue;
        }
        let mut widened = |value: Value| match wide.get(&value) {
            _ if !is_half(value) => value,
            Some(known) if known.exists() => *known,
            _ => *wide
                .entry(value)
                .insert_entry(copy(graph, value).unwrap_or_else(|| cast(value, ElementType::F32)))
                .get(),
        };
        let inputs = Vec::from_iter(wiring.inputs.iter().map(|input| input.map(&mut widened)));
        let results = op(operator, inputs).like(node).add_with_outputs(outputs.len());
        for (old, new) in outputs.into_iter().zip(results).filter(|(old, _)| old.exists() && old.use_count() > 0) {
            let narrow = cast(new, ElementType::F16);
            old.replace_with(narrow);
            wide.insert(narrow, new);
        }
    }
    // A node that reads only a shape, or casts to float32 anyway, can read the float32 value directly.
    for found in graph.matches("Shape|Size|Cast(x)") {
        let is_widening = found.root().operator() != "Cast" || found.root().output().element_type() == ElementType::F32;
        if let Some(&known) = wide.get(&found["x"]).filter(|known| is_widening && known.exists())
            && known != found.root().output()
        {
            found.root().set_input(0, known);
        }
    }
}

fn is_weight(constant: Value) -> bool {
    is_half(constant) && constant.rank() > Some(1)
}

fn copy(graph: Graph, constant: Value) -> Option<Value> {
    let shape = constant.fixed_shape().filter(|shape| shape.iter().product::<i64>() <= LONGEST_COPIED)?;
    let values = Vec::from_iter(constant.floats()?.into_iter().map(|value| value as f32));
    Some(graph.add_constant(&Tensor::f32(&Vec::from_iter(shape.iter().map(|&size| size as u64)), &values)))
}
