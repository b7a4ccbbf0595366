//! `Pad`.

use smallvec::SmallVec;
use tensorcell_ir::{Dim, Dims, Fact, Facts, Shape, Tensor};

use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::memory::scratch;
use crate::framework::symbolic::{List, axis_indices, check_sizes, of_rank};
use crate::kernels::convert::{convert, read, width};
use crate::kernels::strided::{strides, with_width};
use crate::operators::strings;
use crate::{Call, Kernel, Operator, Result, Threads, Traits, View};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::PAD, rule, |call| crate::kernels::widen::unpacking(call, kernel(call)?))
            .since(2)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .on_strings(strings::moving),
    ]
}

mod schemas {
    pub const PAD: &str = "Pad 1 2 11 13 18 19 21 23 24 25;
        ..11 (data: T) -> (output: T);
        11..18 (data: T, pads: i64, constant_value?: T) -> (output: T);
        18.. (data: T, pads: i64, constant_value?: T, axes?: Tind) -> (output: T);
        <mode = 'constant' | 'reflect' | 'edge' | 'wrap'>; ..2 <paddings: ints>; ..11 <value = 0.0>;
        2..11 <pads: ints>;
        T: floats; Tind: i32 i64; 11.. T: signed unsigned; 13.. T: bf16 bool string c64 c128; 21.. T: float8 i4 u4;
        23.. T: f4e2m1; 24.. T: f8e8m0; 25.. T: i2 u2";
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Constant,
    Reflect,
    Edge,
    Wrap,
}

/// One axis. Negative pads crop, and the padding then repeats only what is kept.
#[derive(Clone, Copy)]
struct Margin {
    cropped: usize,
    kept: usize,
    before: usize,
}

impl Margin {
    fn new(size: usize, padded: usize, before: i64) -> Self {
        let cropped = before.min(0).unsigned_abs().min(size as u64) as usize;
        let before = before.clamp(0, padded as i64) as usize;
        Self { cropped, kept: (size - cropped).min(padded - before), before }
    }

    /// The input index that an output index reads, if any.
    fn source(self, place: usize, mode: Mode) -> Option<usize> {
        let offset = place as isize - self.before as isize;
        let kept = self.kept as isize;
        let offset = match mode {
            _ if (0..kept).contains(&offset) => offset,
            Mode::Constant => return None,
            Mode::Edge => offset.clamp(0, kept - 1),
            Mode::Wrap => offset.rem_euclid(kept),
            Mode::Reflect => kept - 1 - (offset.rem_euclid((2 * kept - 2).max(1)) - (kept - 1)).abs(),
        };
        Some(self.cropped + offset as usize)
    }
}

fn padded_axes(axes: Option<&[i64]>, pads: usize, rank: usize) -> Result<Shape> {
    let axes = axes.map_or_else(|| Ok((0..rank).collect()), |axes| axis_indices(axes, rank))?;
    ensure!(pads == 2 * axes.len(), "it has {pads} pads for {} axes", axes.len());
    Ok(axes)
}

fn rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.common_dtype([0, 2])?;
    let mut dims = Dims::from(call.dims(0)?);
    let (pads, Some(axes)) = (call.list_input_or_attribute("pads", 1, 11)?, call.list(3)?.fixed()) else {
        return one(of_rank(dtype, dims.len()));
    };
    if matches!(pads, List::Unknown) {
        return one(of_rank(dtype, dims.len()));
    }
    let pads = pads.required("pads")?;
    let axes = padded_axes(call.optional(3).map(|_| &axes[..]), pads.len(), dims.len())?;
    for (index, &axis) in axes.iter().enumerate() {
        dims[axis] = &(&dims[axis] + &pads[index]) + &pads[axes.len() + index];
    }
    check_sizes(&dims)?;
    let value = call.input(2).dims().unwrap_or_default();
    ensure!(!value.iter().any(|dim| dim.differs(&Dim::Known(1))), "its constant_value must be one value");
    one(Fact::tensor(dtype, dims))
}

fn kernel(call: &Call<'_>) -> Result<Kernel> {
    let mode = match call.string("mode")?.unwrap_or("constant") {
        "constant" => Mode::Constant,
        "reflect" => Mode::Reflect,
        "edge" => Mode::Edge,
        "wrap" => Mode::Wrap,
        other => return Err(invalid!("its mode must be constant, reflect, edge or wrap, not {other:?}")),
    };
    let pads = call.ints("pads")?.unwrap_or_default().to_vec();
    let value = call.float("value")?.map(Tensor::scalar);
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        let list = |index| inputs.optional(index).map(read::<i64>).transpose();
        let given = list(1)?;
        let axes = list(3)?;
        let pads = given.as_deref().unwrap_or(&pads);
        let mut before = SmallVec::<[i64; 6]>::from_elem(0, x.shape.len());
        for (axis, &pad) in padded_axes(axes.as_deref(), pads.len(), x.shape.len())?.into_iter().zip(pads) {
            before[axis] = pad;
        }
        let filling = &mut [0u128];
        let filling = &mut bytemuck::cast_slice_mut(filling)[..width(x.dtype)?];
        if let Some(value) = inputs.optional(2).or(value.as_ref().map(View::from)) {
            convert(value.dtype, value.bytes, x.dtype, filling)?;
        }
        with_width!(filling.len(), W => {
            pad::<W>(x, &before, mode, filling.as_chunks().0[0], out.shape, out.bytes.as_chunks_mut().0, threads)
        })
    })
}

fn pad<const W: usize>(
    x: View<'_>,
    before: &[i64],
    mode: Mode,
    filling: [u8; W],
    shape: &[usize],
    out: &mut [[u8; W]],
    threads: &dyn Threads,
) -> Result<()> {
    let values = x.bytes.as_chunks::<W>().0;
    let Some(last) = (0..shape.len()).rfind(|&axis| before[axis] != 0 || shape[axis] != x.shape[axis]) else {
        out.copy_from_slice(values);
        return Ok(());
    };
    let margins: SmallVec<[_; 6]> = (0..=last).map(|i| Margin::new(x.shape[i], shape[i], before[i])).collect();
    if margins.iter().any(|margin| margin.kept == 0) {
        ensure!(mode == Mode::Constant, "an empty axis can be padded only with a constant");
        out.fill(filling);
        return Ok(());
    }
    let strides = strides(x.shape);
    let margin = margins[last];
    let unit = strides[last];
    let len = shape[last] * strides[last];
    let inside = margin.before * unit..(margin.before + margin.kept) * unit;
    let mut sources = scratch::<usize>(&[shape[last]])?;
    for (place, source) in sources.iter_mut().enumerate() {
        *source = margin.source(place, mode).unwrap_or(0) * unit;
    }
    // Where a row starts in the input, given its number among the positions of the first `axes` axes.
    let start = |number: usize, axes: usize| {
        let step = |(rest, at): (usize, usize), axis: usize| {
            Some((rest / shape[axis], at + margins[axis].source(rest % shape[axis], mode)? * strides[axis]))
        };
        (0..axes).rev().try_fold((number, 0), step).map(|(_, at)| at)
    };
    let (rows, row_margin, row_stride) = match last.checked_sub(1) {
        Some(axis) => (shape[axis], margins[axis], strides[axis]),
        None => (1, Margin::new(1, 1, 0), 0),
    };
    let sources = &sources[..];
    threads.rows(out, len, len, |first, out| {
        let mut plane = None;
        for ((number, row), out) in (first..).zip((0..rows).cycle().skip(first % rows)).zip(out.chunks_exact_mut(len)) {
            if row == 0 || number == first {
                plane = start(number / rows, last.saturating_sub(1));
            }
            let Some((plane, row)) = plane.zip(row_margin.source(row, mode)) else {
                out.fill(filling);
                continue;
            };
            let values = &values[plane + row * row_stride..];
            out[inside.clone()].copy_from_slice(&values[margin.cropped * unit..][..inside.len()]);
            for side in [0..margin.before, margin.before + margin.kept..shape[last]] {
                match (mode, unit) {
                    (Mode::Constant, _) => out[side.start * unit..side.end * unit].fill(filling),
                    (_, 1) => side.for_each(|place| out[place] = values[sources[place]]),
                    _ => side.for_each(|place| {
                        out[place * unit..][..unit].copy_from_slice(&values[sources[place]..][..unit])
                    }),
                }
            }
        }
        Ok(())
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        10 Pad<pads=[1, 0, 0, 1], value=9.0>: f32[2,3]{1,-2,3,4,5,-6} -> f32[3,4]{9,9,9,9,1,-2,3,9,4,5,-6,9}
        13 Pad: i64[2,3]{1,2,3,4,5,6}; i64[4]{0,-1,0,2}; i64[]{7} -> i64[2,4]{2,3,7,7,5,6,7,7}
        13 Pad<mode="reflect">: f32[2,3]{1,-2,3,4,5,-6}; i64[4]{1,2,0,1}
           -> f32[3,6]{-6,5,4,5,-6,5,3,-2,1,-2,3,-2,-6,5,4,5,-6,5}
        18 Pad<mode="edge">: f32[2,3]{1,-2,3,4,5,-6}; i64[2]{1,0}; _; i64[1]{-2} -> f32[3,3]{1,-2,3,1,-2,3,4,5,-6}
        19 Pad<mode="wrap">: f32[3]{1,2,3}; i64[2]{1,2} -> f32[6]{3,1,2,3,1,2}
        13 Pad: f32[0]{}; i64[2]{1,1} -> f32[2]{0,0}
        13 Pad<mode="edge">: f32[0]{}; i64[2]{1,1} -> error: only with a constant
        "#,
    );
}
