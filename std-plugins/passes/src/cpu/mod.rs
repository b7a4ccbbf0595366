//! Passes that write the float32 operators of Tensorcell's own domain.

mod activations;
mod attention;
mod epilogues;
mod layer_norm;
mod layout;
mod linear;
mod microsoft;
mod picks;
mod quantized;
mod widen;

use tensorcell_sdk::{NewNode, Pass, Value, import_opset, op};

use crate::operands::is_f32;
use crate::rules::pass;

/// The pattern of a weight: a constant, or one that the runtime widens once.
const WEIGHT: &str = "(stored:const or &Cast|DequantizeLinear(stored:const, ...))";

pub fn passes() -> Vec<Pass> {
    vec![
        pass("widen-float16", widen::widen)
            .about("Makes a float16 network compute in float32 between its inputs and outputs")
            .operators(&["MatMul", "Gemm", "Conv", "ConvTranspose"]),
        pass("lower-microsoft", microsoft::lower)
            .about("Decomposes the fused operators of onnxruntime's optimiser, so that ours can be fused")
            .operators(microsoft::OPERATORS),
        pass("absorb-weight-transposes", linear::absorb_transposes)
            .about("Turns MatMul by a transposed weight into Linear, without copying the weight")
            .operators(&["MatMul"]),
        pass("absorb-weight-scales", layout::absorb_scales)
            .about("Turns Conv and the BatchNormalization after it into NhwcConv, without copying the weight")
            .operators(&["Conv"]),
        pass("fuse-layer-norm", layer_norm::fuse)
            .about("Turns decomposed normalisation into LayerNorm and RmsNorm")
            .operators(&["ReduceMean"]),
        pass("fuse-activations", activations::fuse)
            .about("Turns decomposed GELU, SiLU and hard swish into Activation")
            .operators(&["Erf", "Tanh", "Sigmoid", "HardSigmoid"]),
        pass("fuse-attention", attention::fuse)
            .about("Turns decomposed multi-head attention into Attention")
            .operators(&["Softmax", "Attention"]),
        pass("fuse-quantized", quantized::fuse)
            .about("Turns matmuls and convolutions of quantised operands into single operators")
            .operators(&["MatMulInteger", "ConvInteger", "DequantizeLinear", "com.microsoft.MatMulNBits"]),
        pass("make-linear", linear::make)
            .about("Turns MatMul and Gemm by a weight into Linear")
            .operators(&["MatMul", "Gemm"]),
        pass("channels-last", layout::wrap_convolutions)
            .about("Turns Conv and ConvTranspose into their channels-last forms between two Transposes")
            .operators(&["Conv", "ConvTranspose"]),
        pass("sink-transposes", layout::sink_transposes)
            .about("Carries the channels-last layout through pools and element-wise operators")
            .operators(&["Transpose"]),
        pass("fuse-epilogues", epilogues::fuse)
            .about("Moves a bias, a residual and an activation into the matmul or convolution before them")
            .operators(epilogues::LAYERS),
        pass("pick-rows-early", picks::hoist)
            .about("Moves a Gather of one row before the layers that work on each row alone")
            .operators(&["Gather"]),
    ]
}

/// A node of our own domain.
fn fused(name: &str, inputs: &[Option<Value>]) -> NewNode {
    import_opset("ai.tensorcell", 1);
    op(&format!("ai.tensorcell.{name}"), inputs.iter().copied())
}

/// Whether this is a float32 constant with one axis of this length.
fn is_vector(value: Value, length: i64) -> bool {
    value.is_constant() && is_f32(value) && value.fixed_shape() == Some(vec![length])
}
