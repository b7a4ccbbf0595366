//! Pools, `Gemm`, `Dropout` and recurrent layers.

use tensorcell_sdk::{Dim, ElementType, Graph, Tensor, op};

use crate::opsets::build::{apply, number};
use crate::opsets::rewrite::{Outcome, Rewrite, Setting, element_type, known_ints, rank};

pub fn max_pool_without_indices(node: &mut Rewrite<'_>) -> Outcome {
    node.require(!node.is_read(1), "the output Indices")?;
    node.outputs.truncate(1);
    node.remove(&["storage_order"]);
    Ok(())
}

pub fn pool_without_dilations(node: &mut Rewrite<'_>) -> Outcome {
    node.require(node.ints("dilations").iter().all(|&dilation| dilation == 1), "a dilation")?;
    node.remove(&["dilations"]);
    Ok(())
}

/// The same windows as a pool with `ceil_mode` has, given by `pads` alone.
struct FloorPadding {
    pads: Vec<i64>,
    /// Whether any pad grew.
    is_wider: bool,
    /// Whether rounding up gives a window that starts after the input. Runtimes leave it out, and from opset 22 on so
    /// does ONNX's shape inference.
    has_idle_window: bool,
}

impl FloorPadding {
    /// `None` unless the sizes that matter are fixed.
    fn of(node: &Rewrite<'_>) -> Option<Self> {
        let kernel = node.ints("kernel_shape");
        let count = kernel.len();
        let mut pads = node.ints("pads");
        pads.resize(2 * count, 0);
        let mut padding = Self { pads, is_wider: false, has_idle_window: false };
        let shape = node.optional(0)?.shape().unwrap_or_default();
        for (axis, &size) in kernel.iter().enumerate() {
            let stride = node.ints("strides").get(axis).copied().unwrap_or(1);
            if stride <= 1 {
                continue;
            }
            let window = (size - 1) * node.ints("dilations").get(axis).unwrap_or(&1) + 1;
            let end = padding.pads[axis] + shape.get(2 + axis).and_then(Dim::fixed)?;
            let room = end + padding.pads[count + axis] - window;
            let mut last_start = (room + stride - 1).div_euclid(stride) * stride;
            if last_start >= end {
                padding.has_idle_window = true;
                last_start -= stride;
            }
            padding.is_wider |= last_start > room;
            padding.pads[count + axis] = (last_start + window - end).max(0);
        }
        Some(padding)
    }

    fn apply(self, node: &mut Rewrite<'_>) -> Outcome {
        let counts_padding = node.int("count_include_pad").is_ok_and(|counts| counts != 0);
        let is_explicit = matches!(node.text("auto_pad")?.as_str(), "NOTSET" | "VALID");
        node.require(is_explicit && !(self.is_wider && counts_padding), "this use of ceil_mode")?;
        node.remove(&["auto_pad", "ceil_mode"]);
        node.set("pads", Setting::Ints(self.pads));
        Ok(())
    }
}

pub fn pool_without_ceil_mode(node: &mut Rewrite<'_>) -> Outcome {
    pool_without_dilations(node)?;
    if node.int("ceil_mode")? != 0
        && !node.text("auto_pad")?.starts_with("SAME")
        && let Some(padding) = FloorPadding::of(node)
    {
        return padding.apply(node);
    }
    node.remove_default("ceil_mode")
}

pub fn pool_without_idle_windows(node: &mut Rewrite<'_>) -> Outcome {
    if node.int("ceil_mode")? == 0 || node.text("auto_pad")?.starts_with("SAME") {
        return Ok(());
    }
    FloorPadding::of(node).filter(|padding| padding.has_idle_window).map_or(Ok(()), |padding| padding.apply(node))
}

pub fn gemm_with_bias(node: &mut Rewrite<'_>) -> Outcome {
    if node.optional(2).is_none() {
        node.set_input(2, number(node.input(0)?, 0.)?);
    }
    Ok(())
}

pub fn gemm_of_matrices(node: &mut Rewrite<'_>) -> Outcome {
    let mut a = node.input(0)?;
    let mut b = node.input(1)?;
    let rank = rank(a)?;
    if rank == 2 {
        return Ok(());
    }
    if node.int("transA")? != 0 && rank > 2 {
        let mut order = Vec::from_iter(0..rank as i64);
        order.swap(rank - 2, rank - 1);
        a = a.transpose(&order);
    }
    if node.int("transB")? != 0 {
        b = b.transpose(&[1, 0]);
    }
    let scaled = |value, factor: f64| {
        node.require(element_type(a)?.is_float() || factor.fract() == 0., "a fractional factor on integers")?;
        Outcome::Ok(if factor == 1. { value } else { value * number(a, factor)? })
    };
    let mut result = scaled(apply("MatMul", &[a, b]), node.float("alpha")?)?;
    let beta = node.float("beta")?;
    if let Some(bias) = node.optional(2).filter(|_| beta != 0.) {
        result = result + scaled(bias, beta)?;
    }
    node.replace(&[result])
}

pub fn dropout_without_mask(node: &mut Rewrite<'_>) -> Outcome {
    if node.is_read(1) {
        return Err("its mask is read, whose values are unspecified before opset 12".into());
    }
    node.outputs.truncate(1);
    Ok(())
}

pub fn dropout_to_inputs(node: &mut Rewrite<'_>) -> Outcome {
    if let Some(ratio) = node.node.attribute::<f32>("ratio") {
        node.set_input(1, Graph::current().add_scalar(ElementType::F32, ratio.into()));
        node.remove(&["ratio"]);
    }
    dropout_without_mask(node)
}

/// Outside training the ratio has no effect, and the mask is all true.
pub fn dropout_to_attributes(node: &mut Rewrite<'_>) -> Outcome {
    let x = node.input(0)?;
    let ratio = node.optional(1).and_then(|ratio| ratio.scalar());
    let may_train = node.optional(2).is_some_and(|training| known_ints(training) != Some(vec![0]));
    node.require(!may_train || ratio == Some(0.), "training_mode")?;
    let mut dropout = op("Dropout", [x]);
    if let Some(ratio) = ratio {
        dropout = dropout.with("ratio", ratio as f32);
    }
    let mut results = vec![dropout.add()];
    if node.is_read(1) {
        let all_true = Tensor::from_bytes(ElementType::BOOL, &[1], vec![1]);
        results.push(op("ConstantOfShape", [apply("Shape", &[x])]).with("value", all_true).add());
    }
    node.replace(&results)
}

pub fn sequence_first(node: &mut Rewrite<'_>) -> Outcome {
    node.remove(&["layout"]);
    if node.int("layout")? == 0 {
        return Ok(());
    }
    // The sequence and the initial states.
    for index in [0, 5, 6] {
        if let Some(input) = node.optional(index) {
            node.set_input(index, input.transpose(&[1, 0, 2]));
        }
    }
    let results = node.add_copy().into_iter().enumerate();
    let order = |index| if index == 0 { &[2, 0, 1, 3][..] } else { &[1, 0, 2] };
    node.replace(&Vec::from_iter(results.map(|(index, result)| result.transpose(order(index)))))
}
