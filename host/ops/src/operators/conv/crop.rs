//! Negative `SAME` padding. Where the stride exceeds the window, the formula for the padding can go below zero.
//!
//! ONNX does not say what happens then. onnxruntime starts the first window that far inside the image.

use smallvec::SmallVec;
use tensorcell_ir::Shape;

use super::Layout;
use super::window::Window;
use crate::framework::memory::scratch;
use crate::kernels::convert::width;
use crate::kernels::strided::{StridedLayout, strides};
use crate::{Body, Call, Error, Inputs, Kernel, Result, View};

/// Makes a kernel read its first input without the elements that negative padding skips. `weights` is the input that
/// gives a convolution its window. A pool has none.
pub(super) fn with_cropped_input(
    mut kernel: Kernel,
    call: &Call<'_>,
    weights: Option<usize>,
    layout: Layout,
) -> Result<Kernel> {
    let window = if weights.is_some() { Window::of(call)? } else { Window::of_pool(call)? };
    let weights = weights.and_then(|index| call.input(index).shape());
    let sizes = Shape::from(weights.as_ref().and_then(|shape| shape.get(2..)).unwrap_or(&window.kernel));
    if !window.may_skip(&sizes) {
        return Ok(kernel);
    }
    kernel.body = match kernel.body {
        Body::Dense(run) => Body::Dense(Box::new(move |inputs, outputs, threads| {
            let x = inputs.get(0)?;
            let first_axis = if layout == Layout::First { 2 } else { 1 };
            let steps = strides(x.shape);
            let mut shape = Shape::from(x.shape);
            let mut origin = 0;
            for (index, &size) in sizes.iter().enumerate() {
                let skipped = window.skipped(index, shape[first_axis + index], size);
                shape[first_axis + index] -= skipped;
                origin += skipped * steps[first_axis + index];
            }
            if origin == 0 {
                return run(inputs, outputs, threads);
            }
            if outputs.len() > 1 {
                return Err(Error::Unsupported("the output of indices under negative SAME padding".into()));
            }
            let mut cropped = scratch::<u8>(&[shape.iter().product(), width(x.dtype)?])?;
            let axes = shape.iter().zip(&steps).map(|(&size, &step)| (size, [step as isize]));
            StridedLayout::new(axes, [origin as isize]).copy(x, &mut cropped, threads)?;
            let mut views = SmallVec::<[_; 5]>::from_slice(inputs.0);
            views[0] = Some(View { dtype: x.dtype, shape: &shape, bytes: &cropped });
            run(Inputs(&views), outputs, threads)
        })),
        other => other,
    };
    Ok(kernel)
}
