//! Float16 networks, computed in float32, so that they get the fusions and the kernels that the others do.

use std::collections::HashMap;

use tensorcell_sdk::{ElementType, Graph, Tensor, Value, op};

use crate::rules::is_valid;
use crate::structure::float16::{HEAVY, UNIFORM, among};

/// Further operators whose float inputs and results may all be float32 instead.
const ALSO: &str = "Attention Exp Log Pow Reciprocal ReduceSum RMSNormalization";
/// Longer constants keep their `Cast`, and the runtime widens them one at a time, as it packs them.
const LONGEST_COPIED: i64 = 1 << 14;

fn is_half(value: Value) -> bool {
    value.element_type() == ElementType::F16
}

fn cast(value: Value, to: ElementType) -> Value {
    op("Cast", [value]).with("to", i64::from(to.0)).add()
}

pub fn widen(graph: Graph) {
    let products = format!("{}(...)", HEAVY.replace(' ', "|"));
    // Without weights it is a formula, whose author may count on each step being rounded.
    if !graph.matches(&products).any(|found| is_half(found.root().output()))
        || !graph.constants().into_iter().any(is_weight)
    {
        return;
    }
    let mut wide: HashMap<Value, Value> = HashMap::new();
    for node in graph.nodes() {
        let Some(wiring) = node.exists().then(|| node.wiring()) else { continue };
        let operator = wiring.operator.as_str();
        let outputs = wiring.outputs.iter().map(|output| output.filter(|&output| is_half(output)));
        let Some(outputs) = outputs.collect::<Option<Vec<_>>>() else { continue };
        // A table is read narrow, and only the rows that are picked are widened.
        let picks_rows = operator.starts_with("Gather") && wiring.input(0).is_some_and(Value::is_constant);
        if !(among(UNIFORM, operator) || among(ALSO, operator)) || picks_rows || !is_valid(node, operator) {
            continue;
        }
        let mut widened = |value: Value| match wide.get(&value) {
            _ if !is_half(value) => value,
            Some(twin) if twin.exists() => *twin,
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
    // What asks only for a shape, or widens anyway, need not wait for a narrow copy.
    for found in graph.matches("Shape|Size|Cast(x)") {
        let is_widening = found.root().operator() != "Cast" || found.root().output().element_type() == ElementType::F32;
        if let Some(&twin) = wide.get(&found["x"]).filter(|twin| is_widening && twin.exists())
            && twin != found.root().output()
        {
            found.root().set_input(0, twin);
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
