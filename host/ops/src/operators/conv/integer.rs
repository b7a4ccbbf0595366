//! Int8 convolutions: `ConvInteger`, `QLinearConv` and the fused `NhwcQuantizedConv`.

use bytes::Bytes;
use tensorcell_ir::{DType, Facts, Shape, TensorType};

use super::convolution::result_dims;
use super::crop::with_cropped_input;
use super::direct::{Patches, pad};
use super::window::{Axis, Window};
use super::{Layout, groups};
use crate::framework::call::one;
use crate::framework::memory::scratch;
use crate::kernels::gemm::RowStarts;
use crate::operators::activation::Activation;
use crate::operators::movement::transpose;
use crate::operators::quantized::int8_gemm::{Depthwise, Rows, SLACK, Target, Weights};
use crate::operators::quantized::signature::{Signature, Zeros, unsigned};
use crate::{Call, Error, Kernel, Operator, Result, Serial, Slab, Threads, Traits, View, cost};

pub(super) fn operators() -> [Operator; 3] {
    [
        (schemas::CONV_INTEGER, Signature::INTEGER, Layout::First),
        (schemas::QLINEAR_CONV, Signature::QLINEAR, Layout::First),
        (schemas::NHWC_QUANTIZED_CONV, Signature::FUSED, Layout::Last),
    ]
    .map(|(schema, signature, layout)| {
        Operator::define(
            schema,
            move |call| rule(call, signature, layout),
            move |call| with_cropped_input(kernel(call, signature, layout)?, call, Some(signature.weights), layout),
        )
        .with(Traits::CONTRACTION)
        .with_cost(cost::convolution)
    })
}

mod schemas {
    pub const CONV_INTEGER: &str = "ConvInteger 10; (x: T1, w: T2, x_zero_point?: T1, w_zero_point?: T2) -> (y: i32);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', dilations?: ints, group = 1,
            kernel_shape?: ints, pads?: ints, strides?: ints>;
        T1 T2: i8 u8";
    pub const QLINEAR_CONV: &str = "QLinearConv 10;
        (x: T1, x_scale: f32, x_zero_point: T1, w: T2, w_scale: f32, w_zero_point: T2, y_scale: f32, y_zero_point: T3,
            B?: i32) -> (y: T3);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', dilations?: ints, group = 1,
            kernel_shape?: ints, pads?: ints, strides?: ints>;
        T1 T2 T3: i8 u8";
    pub const NHWC_QUANTIZED_CONV: &str = "ai.tensorcell.NhwcQuantizedConv 1;
        (a, b, bias?, residual?, a_scale?, a_zero?, b_scale?, b_zero?) -> (y);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', dilations?: ints, group = 1,
            kernel_shape?: ints, pads?: ints, strides?: ints>;
        <activation = '' | 'relu' | 'relu6' | 'gelu' | 'gelu_tanh' | 'sigmoid' | 'silu' | 'quick_gelu' | 'tanh' | 'hard_swish'>";
}

fn rule(call: &Call<'_>, signature: Signature, layout: Layout) -> Result<Facts> {
    let dtype = signature.dtype(call)?;
    match call.dims(signature.weights).and_then(|w| Ok((result_dims(call, layout, w)?, w))) {
        Ok((spatial, w)) => signature.fact(call, layout.dims(layout.input(call)?.batch, &w[0], spatial), &w[0]),
        Err(Error::Unranked) => one(TensorType::unranked(dtype)),
        Err(error) => Err(error),
    }
}

struct Filters {
    shape: Shape,
    dtype: DType,
    packed: Method,
}

enum Method {
    /// One filter per channel: `[taps, channels]`.
    Depthwise(Bytes),
    /// One matrix of `[taps · channels, filters]` per group.
    Grouped(Vec<Weights>),
}

impl Filters {
    fn pack(w: View<'_>, window: &Window, groups: usize, slab: &Slab) -> Result<Self> {
        let flat @ [filters, depth, taps] = [w.shape[0], w.shape[1], w.shape[2..].iter().product()];
        let turn = |out: &mut [u8]| transpose(View { shape: &flat, ..w }, &[2, 1, 0], out, &Serial);
        let packed = if groups > 1 && filters == groups && depth == 1 {
            let mut data = slab.take(w.bytes.len())?;
            turn(&mut data)?;
            Method::Depthwise(data.freeze())
        } else {
            let mut turned = scratch::<u8>(w.shape)?;
            turn(&mut turned)?;
            let kernel = &w.shape[2..];
            let side_by_side = Patches::taps_in_run(&window.axis(kernel.len() - 1, kernel[kernel.len() - 1]), groups);
            let runs = [taps / side_by_side, depth * side_by_side];
            let columns = filters / groups;
            let pack = |group| Weights::pack((&turned[group * columns..], w.dtype), runs, [columns, filters], slab);
            Method::Grouped((0..groups).map(pack).collect::<Result<_>>()?)
        };
        Ok(Self { shape: w.shape.into(), dtype: w.dtype, packed })
    }

    fn convolve(
        &self,
        x: View<'_>,
        axes: &[Axis],
        zeros: &Zeros<'_>,
        target: &Target<'_>,
        threads: &dyn Threads,
    ) -> Result<()> {
        let batch = x.shape[0];
        let channels = x.shape[x.shape.len() - 1];
        let depth = self.shape[1];
        let groups = channels / self.shape[1];
        let Patches { starts, segments, run, image } = Patches::new(axes, batch, channels, groups)?;
        let needs_padding = axes.iter().any(|axis| axis.padded() > axis.input);
        let needs_copy = x.dtype == DType::I8 || !needs_padding && (groups > 1 || !run.is_multiple_of(4));
        let copy = needs_copy.then(|| unsigned(x)).transpose()?;
        let mut data = copy.as_deref().unwrap_or(x.bytes);
        let mut padded = needs_padding.then(|| scratch::<u8>(&[batch * image + SLACK])).transpose()?;
        if let Some(padded) = &mut padded {
            pad(data, axes, channels, zeros.rows[0] as u8, &mut padded[..batch * image], threads)?;
            data = padded;
        }
        let count = starts.len();
        let segments = &segments[..];
        let a = Rows { data, count, starts: RowStarts::Listed(&starts), segments, run, zeros: zeros.rows };
        match &self.packed {
            Method::Depthwise(filters) => {
                let depthwise = Depthwise { filters, signed: self.dtype == DType::I8, zeros: zeros.columns };
                depthwise.convolve(&Rows { run: channels, ..a }, target, threads)
            }
            Method::Grouped(matrices) => {
                let columns = matrices[0].columns;
                threads.each(groups, count * segments.len() * run * columns.div_ceil(32), &|group, threads| {
                    // SAFETY: each group writes its own columns.
                    let target = unsafe { target.part(group * columns, [0, group * columns]) };
                    let a = Rows { data: &data[group * depth..], ..a };
                    a.multiply(&matrices[group], &zeros.columns[group * columns..], &target, threads)
                })
            }
        }
    }
}

fn kernel(call: &Call<'_>, signature: Signature, layout: Layout) -> Result<Kernel> {
    rule(call, signature, layout)?;
    let window = Window::of(call)?;
    let groups = groups(call)?;
    let activation = Activation::of(call)?;
    // Weights that the rule has not accepted are left unpacked, and the rule rejects them at run time.
    let is_usable = |shape: &[usize]| shape.len() > 2 && !shape.contains(&0) && shape[0].is_multiple_of(groups);
    let constant = call.input(signature.weights).constant().filter(|w| is_usable(w.shape()));
    let kept = constant.map(|w| Filters::pack(w.into(), &window, groups, call.slab)).transpose()?;
    let packed = kept.as_ref().map(|_| signature.weights);
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let filters = match &kept {
            Some(filters) => filters,
            None => &Filters::pack(inputs.get(signature.weights)?, &window, groups, &Slab::default())?,
        };
        layout.run(inputs.get(0)?, &mut outputs[0], threads, |x, out| {
            let axes = window.axes(Layout::Last.image(x.shape).spatial, &filters.shape[2..]);
            let columns = filters.shape[0];
            let shape: Shape =
                [x.shape[0]].into_iter().chain(axes.iter().map(|axis| axis.output)).chain([columns]).collect();
            let operands = [(x.dtype, [1, 1]), (filters.dtype, [columns, columns])];
            signature.run((inputs, activation), operands, &shape, out, threads, &|zeros, target| {
                filters.convolve(x, &axes, zeros, target, threads)
            })
        })
    });
    Ok(kernel?.packing(packed))
}
