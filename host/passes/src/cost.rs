//! How much work a kernel does, judged from shapes, so that it can be paid for or refused before it starts.

use tensorcell_ir::{AttributeValue, Attributes, Fact, Op, Shape};

/// The steps of one kernel, to within a small factor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Steps {
    /// One for each element that it reads or writes.
    pub data: u64,
    /// The rest, such as the multiply-adds of a product.
    pub further: u64,
}

fn size(shape: &[usize]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

impl Steps {
    /// Nothing, unless all inputs are tensors of fixed shapes. A result whose shape depends on the data counts as empty.
    pub fn of<'a>(
        op: &Op,
        attributes: &Attributes,
        inputs: &[Option<&Fact>],
        outputs: impl IntoIterator<Item = &'a Fact>,
    ) -> Option<Self> {
        let inputs = inputs.iter().flatten().map(|input| input.shape()).collect::<Option<Vec<_>>>()?;
        let made: f64 = outputs.into_iter().filter_map(Fact::shape).map(|shape| size(&shape)).sum();
        let data = made + inputs.iter().map(|shape| size(shape)).sum::<f64>();
        Some(Self { data: data as u64, further: further(&op.name, attributes, &inputs, made, data) as u64 })
    }

    pub fn total(self) -> u64 {
        self.data.saturating_add(self.further)
    }
}

fn further(name: &str, attributes: &Attributes, inputs: &[Shape], made: f64, data: f64) -> f64 {
    let Some((first, others)) = inputs.split_first() else { return 0. };
    let largest = others.iter().max_by(|a, b| size(a).total_cmp(&size(b))).map_or(&[][..], |shape| shape);
    let longest_axis = inputs.iter().flatten().copied().max().unwrap_or(1) as f64;
    let int = |name| if let Some(&AttributeValue::Int(int)) = attributes.get(name) { int.max(1) as f64 } else { 1. };
    let is = |part| name.contains(part);
    match name {
        "Einsum" if others.len() > 1 => inputs.iter().map(|shape| size(shape).max(1.)).product(),
        _ if is("Attention") => size(first).max(made) * longest_axis * 2.,
        // This is m·k·n for two matrices, however they are transposed.
        _ if is("MatMul") || matches!(name, "Gemm" | "Einsum" | "Linear" | "QuantizedLinear" | "BlockLinear") => {
            (size(first) * size(largest) * made).sqrt()
        }
        _ if is("Conv") => {
            // Scales and zero points have fewer axes, and a residual comes later.
            let filter = others.iter().find(|shape| shape.len() > 2).map_or(0., |weights| size(&weights[1..]));
            filter * if is("Transpose") { size(first) } else { made }
        }
        _ if is("LSTM") || matches!(name, "GRU" | "RNN") => size(&first[..first.len().min(2)]) * size(largest) * 2.,
        "Det" => size(first) * longest_axis,
        "NonZero" => size(first) * first.len() as f64 * 8.,
        "NonMaxSuppression" => size(largest) * longest_axis,
        "LRN" => made * int("size").min(longest_axis),
        "MaxRoiPool" | "RoiAlign" => {
            made * int("sampling_ratio").powi(2) + size(first.get(1..).unwrap_or_default()) * size(largest) / 4.
        }
        "DFT" | "STFT" | "TopK" | "Unique" => data * data.max(2.).log2() * 4.,
        _ => match attributes.get("kernel_shape") {
            Some(AttributeValue::Ints(window)) if others.is_empty() => {
                window.iter().map(|&size| size as f64).product::<f64>() * made
            }
            _ => 0.,
        },
    }
}

#[cfg(test)]
mod tests {
    use tensorcell_ir::{Module, text};

    use super::*;

    #[test]
    fn steps_are_those_of_the_definitions() {
        for (inputs, node, expected) in [
            ("a: f32[20,30], b: f32[30,50]", "MatMul(a, b)", 20 * 30 * 50),
            ("a: f32[30,20], b: f32[50,30]", "Gemm<transA=1, transB=1>(a, b)", 20 * 30 * 50),
            ("a: f32[1,4,10,10], b: f32[8,4,3,3]", "Conv(a, b)", 8 * 8 * 8 * 4 * 3 * 3),
            ("a: f32[1,4,10,10], b: f32[4,8,3,3]", "ConvTranspose(a, b)", 4 * 10 * 10 * 8 * 3 * 3),
            ("a: f32[1,1,100]", "MaxPool<kernel_shape=[40]>(a)", 61 * 40),
            ("a: f32[1000], b: f32[1000]", "Add(a, b)", 0),
        ] {
            let mut module = text::parse(&format!("graph ({inputs}) -> (y) {{ y = {node} }}")).unwrap();
            module.infer(tensorcell_ops::Registry::standard());
            let node = &module[module.nodes(Module::MAIN).next().unwrap()];
            let inputs = Vec::from_iter(node.inputs.iter().map(|input| Some(&module[(*input)?].fact)));
            let steps = Steps::of(&node.op, &node.attributes, &inputs, [&module[node.outputs[0].unwrap()].fact]);
            assert_eq!(steps.unwrap().further, expected, "{}", node.op);
        }
    }
}
