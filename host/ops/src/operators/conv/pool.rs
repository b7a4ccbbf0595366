//! Maximum and average pools, over a window or over the whole image.

use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, Shape};

use super::crop::with_cropped_input;
use super::depthwise::{Average, Max, Reduction, slide};
use super::planar::{self, Pool};
use super::window::{Axis, Window};
use super::{Layout, separable};
use crate::framework::call::one;
use crate::framework::registry::ambiguity::reads_non_finite;
use crate::kernels::simd::{fold, vectorized};
use crate::{Call, Error, Kernel, Operator, Result, Traits, View, cost};

pub(super) fn operators() -> Vec<Operator> {
    let mut operators = Vec::new();
    let first = [schemas::MAX_POOL, schemas::AVERAGE_POOL, schemas::GLOBAL_AVERAGE_POOL, schemas::GLOBAL_MAX_POOL];
    let last = [
        schemas::NHWC_MAX_POOL,
        schemas::NHWC_AVERAGE_POOL,
        schemas::NHWC_GLOBAL_AVERAGE_POOL,
        schemas::NHWC_GLOBAL_MAX_POOL,
    ];
    for (layout, [max_pool, average_pool, global_average_pool, global_max_pool]) in
        [(Layout::First, first), (Layout::Last, last)]
    {
        let average = move |call: &Call<'_>| {
            let counts_padding = call.flag("count_include_pad", false)?;
            windowed(call, layout, Pool::Average { counts_padding }, Average { counts_padding })
        };
        let rule = move |call: &Call<'_>| rule(call, layout);
        let global_rule = move |call: &Call<'_>| global_rule(call, layout);
        let max = move |call: &Call<'_>| windowed(call, layout, Pool::Max, Max);
        let ambiguous = |pool| if layout == Layout::First { with_ambiguity(pool) } else { pool };
        let sum = Average { counts_padding: false };
        let precision = if layout == Layout::First { Traits::FLOAT16_SAFE } else { Traits::NONE };
        let pools = [
            ambiguous(Operator::define(max_pool, rule, max)).with_cost(cost::pooling),
            ambiguous(Operator::define(average_pool, rule, average)).with_cost(cost::pooling),
            Operator::define(global_average_pool, global_rule, move |call| {
                global(call, layout, Pool::Average { counts_padding: false }, sum)
            })
            .with_cost(cost::linear),
            Operator::define(global_max_pool, global_rule, move |call| global(call, layout, Pool::Max, Max))
                .with_cost(cost::linear)
                .ambiguous_values(reads_non_finite),
        ];
        operators.extend(pools.map(|pool| pool.with(precision)));
    }
    operators
}

mod schemas {
    pub const MAX_POOL: &str = "MaxPool 1 8 10 11 12 22;
        ..8 (X: T) -> (Y: T);
        8.. (X: T) -> (Y: T, Indices?: i64);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', kernel_shape: ints, pads?: ints,
            strides?: ints>;
        8.. <storage_order = 0>; 10.. <ceil_mode = 0, dilations?: ints>;
        T: floats; 12.. T: i8 u8; 22.. T: bf16";
    pub const AVERAGE_POOL: &str = "AveragePool 1 7 10 11 19 22; (X: T) -> (Y: T);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', kernel_shape: ints, pads?: ints,
            strides?: ints>;
        7.. <count_include_pad = 0>; 10.. <ceil_mode = 0>; 19.. <dilations?: ints>;
        T: floats; 22.. T: bf16";
    pub const GLOBAL_AVERAGE_POOL: &str = "GlobalAveragePool 1 22; (X: T) -> (Y: T); T: floats; 22.. T: bf16";
    pub const GLOBAL_MAX_POOL: &str = "GlobalMaxPool 1 22; (X: T) -> (Y: T); T: floats; 22.. T: bf16";
    pub const NHWC_MAX_POOL: &str = "ai.tensorcell.NhwcMaxPool 1; (x) -> (y);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', ceil_mode = 0, dilations?: ints,
            kernel_shape: ints, pads?: ints, storage_order = 0, strides?: ints>";
    pub const NHWC_AVERAGE_POOL: &str = "ai.tensorcell.NhwcAveragePool 1; (x) -> (y);
        <auto_pad = 'NOTSET' | 'VALID' | 'SAME_UPPER' | 'SAME_LOWER' | '', ceil_mode = 0, count_include_pad = 0,
            dilations?: ints, kernel_shape: ints, pads?: ints, strides?: ints>";
    pub const NHWC_GLOBAL_AVERAGE_POOL: &str = "ai.tensorcell.NhwcGlobalAveragePool 1; (x) -> (y)";
    pub const NHWC_GLOBAL_MAX_POOL: &str = "ai.tensorcell.NhwcGlobalMaxPool 1; (x) -> (y)";
}

/// Marks where runtimes differ on one of ONNX's pools with a window.
pub(super) fn with_ambiguity(pool: Operator) -> Operator {
    fn axes(call: &Call<'_>) -> Result<Shape> {
        let window = Window::of_pool(call)?;
        let spatial = Layout::First.input(call)?.spatial.iter().take(window.kernel.len()).enumerate();
        Ok(spatial
            .filter(|&(index, size)| window.is_pool_size_ambiguous(index, size))
            .map(|(index, _)| index + 2)
            .collect())
    }
    let values = |call: &Call<'_>| Ok(Window::of_pool(call)?.are_pool_windows_ambiguous() || reads_non_finite(call)?);
    pool.ambiguous_axes(axes).ambiguous_values(values)
}

pub(super) fn rule(call: &Call<'_>, layout: Layout) -> Result<Facts> {
    // Leaves the type of the indices unknown. They must not get the input's element type.
    let Some(_) = call.input(0).dims() else { return one(tensorcell_ir::TensorType::unranked(call.dtype(0))) };
    let x = layout.input(call)?;
    let window = Window::of_pool(call)?;
    let kernel: Dims = window.kernel.iter().map(|&size| size.into()).collect();
    let dims = layout.dims(x.batch, x.channels, window.output_dims(x.spatial, &kernel)?);
    Ok([call.dtype(0), DType::I64].iter().take(call.outputs).map(|&dtype| Fact::tensor(dtype, dims.clone())).collect())
}

fn windowed(call: &Call<'_>, layout: Layout, pool: Pool, reduction: impl Reduction + Send + 'static) -> Result<Kernel> {
    if planar::needs_planar_kernel(call, layout) {
        return planar::windowed(call, pool);
    }
    call.require(0, &[DType::F32])?;
    if call.outputs > 1 {
        return Err(Error::Unsupported("the output of indices".into()));
    }
    let window = Window::of_pool(call)?;
    let kernel = Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        let axes = window.axes(layout.image(x.shape).spatial, &window.kernel);
        if layout == Layout::First && separable::is_applicable(&axes) {
            return separable::pool(x.values()?, &axes, pool, out.values()?, threads);
        }
        layout.run(x, out, threads, |x, out| slide(x, &axes, reduction, out.values()?, threads))
    })?;
    with_cropped_input(kernel, call, None, layout)
}

pub(super) fn global_rule(call: &Call<'_>, layout: Layout) -> Result<Facts> {
    let x = layout.input(call)?;
    one(Fact::tensor(call.dtype(0), layout.dims(x.batch, x.channels, Dims::from_elem(Dim::Known(1), x.spatial.len()))))
}

/// Channels-first, each channel is one plane in memory, which is taken whole.
fn global(call: &Call<'_>, layout: Layout, pool: Pool, reduction: impl Reduction + Send + 'static) -> Result<Kernel> {
    if planar::needs_planar_kernel(call, layout) {
        return planar::global(pool);
    }
    call.require(0, &[DType::F32])?;
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = outputs[0].values()?;
        let image = layout.image(x.shape);
        let values = x.values::<f32>()?;
        let size = image.spatial.iter().product();
        if layout == Layout::Last {
            let axis = Axis { input: size, output: 1, kernel: size, stride: 1, dilation: 1, before: 0, after: 0 };
            return slide(View::new(&[*image.batch, size, *image.channels], values), &[axis], reduction, out, threads);
        }
        threads.rows(out, 1, size, |first, out| {
            vectorized!(f32, {
                for (plane, out) in (first..).zip(out) {
                    let plane = &values[plane * size..][..size];
                    *out = match pool {
                        Pool::Max => fold(plane, f32::MIN, |x| x, |max, x| if x > max { x } else { max }),
                        _ => fold(plane, 0.0, |x| x, |sum, x| sum + x) / size as f32,
                    };
                }
            });
            Ok(())
        })
    })
}
