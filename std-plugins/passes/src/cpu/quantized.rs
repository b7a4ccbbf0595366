//! Matmuls and convolutions of quantised operands, in the forms that onnxruntime's quantisers write.

use tensorcell_sdk::{ElementType, Graph, Match, Node, Value};

use super::layout::channels_last;
use super::{fused, is_vector};
use crate::operands::{axis_index, element_count, is_f32, is_single};
use crate::rules::{require, rewrite};

/// A sum of more products of two bytes may overflow 32 bits.
const MAX_DEPTH: i64 = 1 << 15;

/// A quantised tensor, which stands for `(elements - zero) * scale`.
#[derive(Clone, Copy)]
struct Operand {
    elements: Value,
    scale: Value,
    zero: Option<Value>,
}

pub fn fuse(graph: Graph) {
    let dynamic = "Mul(float = Cast(sums = MatMulInteger|ConvInteger(a, b:const, a_zero?, b_zero?)), \
        &Mul(a_scale, b_scale:const))";
    rewrite(graph, dynamic, rescaled);
    let marked = "MatMul|Gemm|Conv(&DequantizeLinear(a, a_scale, a_zero?), \
        weights = &DequantizeLinear(b:const, b_scale, b_zero?), c?)";
    rewrite(graph, marked, dequantized);
    rewrite(graph, "com.microsoft.MatMulNBits(a, ...)", |found| {
        let wiring = found.root().wiring();
        require(is_f32(found["a"]) && wiring.input(4).is_none())?;
        let inputs = [wiring.input(0), wiring.input(1), wiring.input(5), None, wiring.input(2), wiring.input(3)];
        Some(fused("BlockLinear", &inputs).like(found.root()).add())
    });
}

fn operands(found: &Match) -> [Operand; 2] {
    [["a", "a_scale", "a_zero"], ["b", "b_scale", "b_zero"]].map(|[elements, scale, zero]| Operand {
        elements: found[elements],
        scale: found[scale],
        zero: found.get(zero),
    })
}

/// An integer matmul that is scaled afterwards.
fn rescaled(found: &Match) -> Option<Value> {
    let [a, b] = operands(found);
    let node = found.node("sums");
    require(is_f32(found["float"]) && is_single(a.scale))?;
    match b.elements.fixed_shape()?[..] {
        [_, columns] if is_single(b.scale) || is_vector(b.scale, columns) => Some(linear(a, b, None, None)),
        _ if node.operator() == "ConvInteger" && is_single(b.scale) => convolution(node, a, b, None),
        _ => None,
    }
}

/// A float operator whose operands are both dequantised.
fn dequantized(found: &Match) -> Option<Value> {
    let [a, mut b] = operands(found);
    let node = found.root();
    let c = found.get("c");
    let is_bytes =
        |it: Operand| matches!(it.elements.element_type(), ElementType::U8 | ElementType::I8) && is_f32(it.scale);
    require(is_bytes(a) && is_bytes(b) && is_f32(found["weights"]) && !a.elements.is_constant())?;
    require(is_single(a.scale) && a.zero.is_none_or(is_single))?;

    let is_set = |name| node.attribute(name).unwrap_or(0) != 0;
    let shape = b.elements.fixed_shape()?;
    let is_conv = node.operator() == "Conv";
    let weights = found.node("weights");
    let axis = usize::from(!is_conv && !is_set("transB"));
    let columns = *shape.get(axis).filter(|&&columns| columns > 0)?;
    let by_column = axis_index(weights.attribute("axis").unwrap_or(1), shape.len()) == Some(axis)
        && weights.attribute("block_size").unwrap_or(0) == 0;
    require(by_column || is_single(b.scale) && b.zero.is_none_or(is_single))?;
    require(element_count(b.elements)? / columns <= MAX_DEPTH)?;
    if is_conv {
        return convolution(node, a, b, c);
    }
    let is_one = |name| node.attribute(name).unwrap_or(1f32) == 1.;
    require(shape.len() == 2 && is_one("alpha") && is_one("beta") && !is_set("transA"))?;
    if is_set("transB") {
        b.elements = b.elements.transpose(&[1, 0]);
    }
    let is_bias = c.is_some_and(|c| c.fixed_shape() == Some(vec![columns]));
    Some(linear(a, b, c.filter(|_| is_bias), c.filter(|_| !is_bias)))
}

fn inputs(a: Operand, b: Operand, bias: Option<Value>, residual: Option<Value>) -> [Option<Value>; 8] {
    [Some(a.elements), Some(b.elements), bias, residual, Some(a.scale), a.zero, Some(b.scale), b.zero]
}

fn linear(a: Operand, b: Operand, bias: Option<Value>, residual: Option<Value>) -> Value {
    fused("QuantizedLinear", &inputs(a, b, bias, residual)).add()
}

fn convolution(node: Node, a: Operand, b: Operand, bias: Option<Value>) -> Option<Value> {
    channels_last(a.elements, b.elements, |elements| {
        fused("NhwcQuantizedConv", &inputs(Operand { elements, ..a }, b, bias, None)).like(node).add()
    })
}
