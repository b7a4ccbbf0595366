//! `BatchNormalization(Conv(x, w, b))` is `Conv(x, w * factor, (b - mean) * factor + shift)`.

use tensorcell_sdk::{ElementType, Graph, Match, Result, opset};

const PATTERN: &str =
    "BatchNormalization(conv = Conv(x, w:const, b:const?), scale:const, shift:const, mean:const, var:const)";

/// A weight that something else reads has to be copied, which is worth it only for a small one.
const MAX_COPIED_ELEMENTS: i64 = 256;

pub fn fuse(graph: Graph) -> Result {
    // Older opsets broadcast in another way, and train by default.
    if opset("") >= Some(7) {
        graph.matches(PATTERN).for_each(|found| _ = fuse_one(&found));
    }
    Ok(())
}

fn fuse_one(found: &Match) -> Option<()> {
    let [w, scale, shift, mean, var] = ["w", "scale", "shift", "mean", "var"].map(|name| found[name]);
    let (norm, shape) = (found.root(), w.fixed_shape()?);
    let filters = *shape.first()?;

    let is_training = norm.wiring().outputs.iter().flatten().count() > 1 || norm.attribute("training_mode") == Some(1);
    let is_dear = w.use_count() > 1 && shape.iter().product::<i64>() > MAX_COPIED_ELEMENTS;
    let mut vectors = [scale, shift, mean, var].into_iter().chain(found.get("b"));
    let fits = vectors.all(|v| v.element_type() == ElementType::F32 && v.fixed_shape() == Some(vec![filters]));
    // Narrower floats would lose too much in the scaled weights.
    if is_training || is_dear || !fits || w.element_type() != ElementType::F32 {
        return None;
    }

    let factor = scale / (var + norm.attribute("epsilon").unwrap_or(1e-5)).sqrt();
    let mut per_filter = vec![1; shape.len()];
    per_filter[0] = -1;
    let bias = match found.get("b") {
        Some(b) => (b - mean) * factor + shift,
        None => shift - mean * factor,
    };
    let conv = found.node("conv");
    conv.set_input(1, w * factor.reshape(&per_filter));
    conv.set_input(2, bias);
    found.replace_with(found["conv"]);
    Some(())
}
