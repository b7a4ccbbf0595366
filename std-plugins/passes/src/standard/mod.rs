//! Passes that write portable ONNX at the model's own opset.

pub mod affine;
mod broadcasts;
mod casts;
mod chains;
mod concats;
mod duplicates;
mod gemm;
mod no_ops;
mod operators;
mod pads;
mod shapes;
mod slices;
mod transposes;
mod views;

use tensorcell_sdk::{Graph, Pass, Result};

use crate::rules::pass;

pub fn passes() -> Vec<Pass> {
    vec![
        Pass::new("remove-dead", remove_dead).about("Removes nodes and constants that no output needs"),
        Pass::new("remove-no-ops", no_ops::remove).about("Removes nodes whose result is their input"),
        Pass::new("fold-constants", fold_constants).about("Computes nodes over constants, unless the model would grow"),
        Pass::new("simplify-shapes", shapes::simplify)
            .about("Replaces arithmetic on sizes by constants, or by less of it")
            .operators(&["Shape", "Size"]),
        Pass::new("remove-duplicates", duplicates::remove).about("Merges nodes that compute the same values"),
        pass("merge-chains", chains::merge)
            .about("Merges runs of reshapes, transposes, slices, casts and concatenations")
            .operators(chains::OPERATORS),
        pass("make-norms", operators::make_norms)
            .about("Turns decomposed normalisation into LayerNormalization and RMSNormalization")
            .operators(&["ReduceMean"]),
        pass("make-gelu", operators::make_gelu).about("Turns decomposed GELU into Gelu").operators(&["Erf", "Tanh"]),
        pass("make-attention", operators::make_attention)
            .about("Turns decomposed attention into Attention")
            .operators(&["Softmax"]),
        pass("cancel-transposes", transposes::cancel)
            .about("Removes opposite Transposes around element-wise operators and reductions")
            .operators(&["Transpose"]),
        pass("make-split", slices::make_splits)
            .about("Turns Slices or Gathers that partition an axis into one Split")
            .operators(&["Slice", "Gather"]),
        pass("fuse-pads", pads::fuse)
            .about("Folds padding with zeros into the convolution after it")
            .operators(&["Pad"]),
        pass("make-gemm", gemm::make)
            .about("Turns a matmul of matrices, with its Transposes and its Add, into Gemm")
            .operators(&["MatMul", "Gemm"]),
        pass("fuse-batch-norm", affine::fuse_batch_norm)
            .about("Folds BatchNormalization into the convolution or matmul before it")
            .operators(&["BatchNormalization"]),
        pass("fuse-arithmetic", affine::fuse_arithmetic)
            .about("Folds arithmetic with a constant for each channel into the convolution or matmul before it")
            .operators(&["Conv", "ConvTranspose", "Gemm", "MatMul"]),
    ]
}

fn remove_dead(graph: Graph) -> Result {
    graph.prune(&graph.unused_values());
    Ok(())
}

fn fold_constants(graph: Graph) -> Result {
    graph.fold(&graph.nodes());
    Ok(())
}
