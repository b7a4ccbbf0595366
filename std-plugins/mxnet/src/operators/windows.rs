//! Convolutions, pools and resampling.

use tensorcell_sdk::{ElementType, NewNode, Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, cast, count_up, fill, join, like, list, rank, reduce, size, sizes, unsqueeze};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

const WINDOW: Rank = Rank::Rule(window_ranks);
const IMAGES: Rank = Rank::Rule(|call, ranks| {
    call.inputs.iter().for_each(|&input| ranks.fix(input, 4));
    ranks.follow(call, 0)
});

pub const OPERATORS: &[Operator] = &[
    operator("Convolution Convolution_v1 Deconvolution", WINDOW, |call| channels_first(call, convolve)),
    operator("Pooling Pooling_v1", WINDOW, |call| channels_first(call, pool)),
    operator("UpSampling", IMAGES, upsample),
    operator("_contrib_BilinearResize2D", IMAGES, resize),
    operator("_contrib_AdaptiveAvgPooling2D", IMAGES, adaptive_pool),
    operator("ROIPooling", Rank::Fixed(4), |call| {
        let pool = op("MaxRoiPool", [call.x()?, call.input(1)?]).with("pooled_shape", call.each("pooled_size", 2, 1)?);
        Ok(pool.with("spatial_scale", call.real("spatial_scale", 1.0)? as f32).add())
    }),
];

fn window_ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let rank = call.ints("kernel")?.len() as i64 + 2;
    call.inputs.iter().skip(1).zip([rank, 1]).for_each(|(&weights, rank)| ranks.fix(weights, rank));
    // A global pool ignores its kernel.
    if call.flag("global_pool", false)? {
        ranks.need(call.x()?, if rank > 2 { rank } else { 4 });
        return ranks.follow(call, 0);
    }
    ranks.note(call, Rank::Fixed(rank))
}

/// Lowers with the data and the weights in ONNX's layout.
fn channels_first(call: &Call, lower: fn(&Call, &[Value]) -> Result<Value>) -> Result<Value> {
    let last = rank(call.x()?)? as i64 - 1;
    if !call.word("layout", "").ends_with('C') {
        return lower(call, &call.inputs);
    }
    let mut inputs = call.inputs.clone();
    let order = Vec::from_iter([0, last].into_iter().chain(1..last));
    inputs.iter_mut().take(2).for_each(|input| *input = input.transpose(&order));
    Ok(lower(call, &inputs)?.transpose(&Vec::from_iter([0].into_iter().chain(2..=last).chain([1]))))
}

fn kernel(call: &Call) -> Result<Vec<i64>> {
    Some(call.ints("kernel")?).filter(|kernel| !kernel.is_empty()).ok_or_else(|| call.bad("kernel"))
}

fn convolve(call: &Call, inputs: &[Value]) -> Result<Value> {
    let (kernel, transposed) = (kernel(call)?, call.name == "Deconvolution");
    let each = |key, default| call.each(key, kernel.len(), default);
    let mut node = op(if transposed { "ConvTranspose" } else { "Conv" }, inputs.iter().copied())
        .with("kernel_shape", kernel.clone())
        .with("strides", each("stride", 1)?)
        .with("dilations", each("dilate", 1)?)
        .with("group", call.int("num_group", 1)?);
    if transposed {
        let target = each("target_shape", 0)?;
        if target.iter().any(|&size| size != 0) {
            return Ok(node.with("output_shape", target).add());
        }
        node = node.with("output_padding", each("adj", 0)?);
    }
    Ok(node.with("pads", each("pad", 0)?.repeat(2)).add())
}

fn pool(call: &Call, inputs: &[Value]) -> Result<Value> {
    let (x, kind) = (inputs[0], call.word("pool_type", "max"));
    let power = |x, exponent: f64| if exponent == 1.0 { x } else { add("Pow", [x, like(x, exponent)]) };
    let exponent = match kind.as_str() {
        "max" | "avg" | "sum" => 1.0,
        "lp" => call.count("p_value")? as f64,
        _ => return Err(call.bad("pool_type")),
    };
    let x = power(x, exponent);
    let y = match kind.as_str() {
        _ if !call.flag("global_pool", false)? => {
            Window::of(call)?.pool(x, &kind, call.flag("count_include_pad", true)?)
        }
        "max" => add("GlobalMaxPool", [x]),
        "avg" => add("GlobalAveragePool", [x]),
        _ => reduce("ReduceSum", x, &Vec::from_iter(2..rank(x)? as i64), true),
    };
    Ok(power(y, exponent.recip()))
}

struct Window {
    kernel: Vec<i64>,
    strides: Vec<i64>,
    pads: Vec<i64>,
    /// How far a last window may reach beyond the padding.
    overhang: Vec<i64>,
    rounds_up: bool,
}

impl Window {
    fn of(call: &Call) -> Result<Self> {
        let kernel = kernel(call)?;
        let (strides, pads) = (call.each("stride", kernel.len(), 1)?, call.each("pad", kernel.len(), 0)?);
        let convention = call.word("pooling_convention", "valid");
        let overhang = match convention.as_str() {
            "valid" => vec![0; kernel.len()],
            "full" => strides.iter().map(|stride| stride - 1).collect(),
            _ => return Err(call.bad("pooling_convention")),
        };
        Ok(Self { kernel, strides, pads, overhang, rounds_up: convention == "full" })
    }

    fn node(&self, operator: &str, x: Value) -> NewNode {
        op(operator, [x]).with("kernel_shape", self.kernel.clone()).with("strides", self.strides.clone())
    }

    fn ends(&self) -> Vec<i64> {
        self.pads.iter().zip(&self.overhang).map(|(pad, overhang)| pad + overhang).collect()
    }

    fn pool(&self, x: Value, kind: &str, counts_pads: bool) -> Value {
        let pad = |x, begins: &[i64], ends: &[i64], with: f64| {
            add("Pad", [x, list(&[&[0, 0], begins, &[0, 0], ends].concat()), like(x, with)])
        };
        let (ends, none) = (self.ends(), vec![0; self.kernel.len()]);
        // ONNX drops a window that lies wholly in the padding, and MXNet keeps it.
        let touches_data = ends.iter().zip(&self.kernel).all(|(end, size)| end < size);
        let plain = |operator| {
            self.node(operator, x).with("pads", self.pads.repeat(2)).with("ceil_mode", i64::from(self.rounds_up))
        };
        let mean = |padded| self.node("AveragePool", padded).add();
        match kind {
            "max" if touches_data => plain("MaxPool").add(),
            "max" => self.node("MaxPool", pad(x, &self.pads, &ends, f32::MIN.into())).add(),
            "avg" if touches_data => plain("AveragePool").with("count_include_pad", i64::from(counts_pads)).add(),
            "avg" => {
                let ones = fill(x.element_type(), 1.0, join(&[list(&[1, 1]), sizes(x, 2, 2 + none.len())]));
                let counted = pad(ones, &self.pads, &self.pads, f64::from(counts_pads));
                mean(pad(x, &self.pads, &ends, 0.0)) / mean(pad(counted, &none, &self.overhang, 0.0))
            }
            _ => mean(pad(x, &self.pads, &ends, 0.0)) * self.kernel.iter().product::<i64>() as f32,
        }
    }
}

/// A `Resize` of an image to the height and width in a list.
fn resized(x: Value, height_and_width: Value) -> NewNode {
    op("Resize", [Some(x), None, None, Some(join(&[sizes(x, 0, 2), height_and_width]))])
}

fn upsample(call: &Call) -> Result<Value> {
    let (x, scale) = (call.x()?, call.count("scale")?);
    if call.is("sample_type", "bilinear") {
        let node = op("ConvTranspose", [x, call.input(1)?]).with("group", call.count("num_filter")?);
        return Ok(node.with("strides", vec![scale; 2]).with("pads", vec![scale / 2; 4]).add());
    }
    let nearest = |node: NewNode| {
        let node = node.with("coordinate_transformation_mode", "asymmetric".to_owned());
        node.with("nearest_mode", "floor".to_owned()).add()
    };
    let scales = cast(list(&[1, 1, scale, scale]), ElementType::F32);
    let first = nearest(op("Resize", [Some(x), None, Some(scales)]));
    let others = call.inputs[1..].iter().map(|&other| nearest(resized(other, sizes(first, 2, 4))));
    Ok(match call.is("multi_input_mode", "sum") {
        true => others.fold(first, |sum, other| sum + other),
        false => crate::build::concat(&Vec::from_iter([first].into_iter().chain(others)), 1),
    })
}

fn resize(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let side = |axis, key, scale_key| -> Result<Value> {
        Ok(match call.maybe::<f32>(scale_key)? {
            Some(scale) => cast(cast(size(x, axis), ElementType::F32) * scale, ElementType::I64),
            None => list(&[call.int(key, 1)?]),
        })
    };
    let target = match call.is("mode", "like") {
        true => sizes(call.input(1)?, 2, 4),
        false => join(&[side(2, "height", "scale_height")?, side(3, "width", "scale_width")?]),
    };
    let mode = if call.flag("align_corners", true)? { "align_corners" } else { "half_pixel" };
    Ok(resized(x, target)
        .with("mode", "linear".to_owned())
        .with("coordinate_transformation_mode", mode.to_owned())
        .add())
}

/// Its windows differ in size, so each axis is averaged by a matrix.
fn adaptive_pool(call: &Call) -> Result<Value> {
    let (x, target) = (call.x()?, call.ints("output_size")?);
    let (height, width) = (*target.first().unwrap_or(&1), *target.last().unwrap_or(&1));
    if (height, width) == (1, 1) {
        return Ok(add("GlobalAveragePool", [x]));
    }
    let averages = |axis, count: i64| {
        let (length, one, count) = (size(x, axis), list(&[1]), list(&[count]));
        let (window, place) = (unsqueeze(count_up(count), &[1]), count_up(length));
        let after_start = add("Greater", [(place + one) * count, window * length]);
        let before_end = add("Less", [place * count, (window + one) * length]);
        let covers = cast(add("And", [after_start, before_end]), x.element_type());
        covers / reduce("ReduceSum", covers, &[1], true)
    };
    Ok(add("MatMul", [averages(2, height), add("MatMul", [x, averages(3, width).transpose(&[1, 0])])]))
}
