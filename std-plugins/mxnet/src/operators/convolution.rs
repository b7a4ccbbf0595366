//! Convolutions: plain, transposed and deformable.

use tensorcell_sdk::{Result, Value, op};

use super::{Operator, operator};
use crate::build::{add, arange, cast, concat, join, like, list, rank, size, sizes, unsqueeze, widen};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

pub const OPERATORS: &[Operator] = &[
    operator("Convolution Convolution_v1 Deconvolution", Rank::Rule(ranks), |call| channels_first(call, convolve)),
    operator(
        "_contrib_DeformableConvolution _contrib_ModulatedDeformableConvolution",
        Rank::Rule(|call, ranks| {
            let bias_at = 3 + usize::from(is_modulated(call));
            for (index, &input) in call.inputs.iter().enumerate() {
                ranks.fix(input, if index == bias_at { 1 } else { 4 });
            }
            ranks.note(call, Rank::Fixed(4))
        }),
        deformable,
    ),
];

fn ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let rank = call.ints("kernel")?.len() as i64 + 2;
    call.inputs.iter().skip(1).zip([rank, 1]).for_each(|(&weights, rank)| ranks.fix(weights, rank));
    ranks.note(call, Rank::Fixed(rank))
}

/// Lowers with the data and the weights in ONNX's layout.
pub fn channels_first(call: &Call, lower: fn(&Call, &[Value]) -> Result<Value>) -> Result<Value> {
    let last = rank(call.x()?)? as i64 - 1;
    if !call.word("layout", "").ends_with('C') {
        return lower(call, &call.inputs);
    }
    let mut inputs = call.inputs.clone();
    let order = Vec::from_iter([0, last].into_iter().chain(1..last));
    inputs.iter_mut().take(2).for_each(|input| *input = input.transpose(&order));
    Ok(lower(call, &inputs)?.transpose(&Vec::from_iter([0].into_iter().chain(2..=last).chain([1]))))
}

pub fn kernel(call: &Call) -> Result<Vec<i64>> {
    let is_valid = |kernel: &Vec<i64>| !kernel.is_empty() && kernel.iter().all(|size| (1..1 << 20).contains(size));
    Some(call.ints("kernel")?).filter(is_valid).ok_or_else(|| call.bad("kernel"))
}

fn convolve(call: &Call, inputs: &[Value]) -> Result<Value> {
    let kernel = kernel(call)?;
    let transposed = call.name == "Deconvolution";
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

fn is_modulated(call: &Call) -> bool {
    call.name.contains("Modulated")
}

/// Samples the image at each tap of the kernel, and then convolves those samples with a 1x1 kernel.
///
/// ONNX's `DeformConv` needs a later opset, and treats the image's border only as the modulated form does.
fn deformable(call: &Call) -> Result<Value> {
    let image = widen(call.x()?);
    let offsets = widen(call.input(1)?);
    let weights_at = 2 + usize::from(is_modulated(call));
    let [kernel_height, kernel_width] = kernel(call)?[..] else { return Err(call.bad("kernel")) };
    let taps = kernel_height * kernel_width;
    let groups = call.maybe_count("num_deformable_group")?.unwrap_or(1);
    let dtype = image.element_type();

    // Each group of channels has its own offsets, so it becomes an item of the batch.
    let items = size(image, 0) * list(&[groups]);
    let output_size = sizes(offsets, 2, 4);
    let per_tap = |x: Value, width: i64| add("Reshape", [x, join(&[items, list(&[taps, width]), output_size])]);
    let by_axis = op("Split", [per_tap(offsets, 2)]).with("axis", 2).add_with_outputs(2);
    let tap = unsqueeze(arange(list(&[taps])), &[1, 2, 3]);
    let tap_positions = [tap / list(&[kernel_width]), add("Mod", [tap, list(&[kernel_width])])];

    let mut grid = Vec::new();
    let mut factors = Vec::new();
    for axis in 0..2 {
        let option = |key, default| call.each(key, 2, default).map(|both| list(&[both[axis]]));
        let window = arange(size(offsets, 2 + axis)).reshape(if axis == 0 { &[-1, 1] } else { &[1, -1] });
        let regular = window * option("stride", 1)? - option("pad", 0)? + tap_positions[axis] * option("dilate", 1)?;
        let position = (by_axis[axis] + cast(regular, dtype)).reshape(&[0, 0, -1]);
        let length = cast(size(image, 2 + axis), dtype);
        // `GridSample` takes x before y, each from -1 to 1.
        grid.insert(0, unsqueeze((position * 2.0 + 1.0) / length - 1.0, &[3]));
        if !is_modulated(call) {
            let is_inside =
                add("And", [add("GreaterOrEqual", [position, like(position, 0.0)]), add("Less", [position, length])]);
            factors.push(cast(is_inside, dtype));
        }
    }
    let (padding, factor) = match factors[..] {
        [rows, columns] => ("border", rows * columns),
        _ => ("zeros", per_tap(widen(call.input(2)?), 1).reshape(&[0, 0, -1])),
    };
    let grouped = add("Reshape", [image, join(&[items, size(image, 1) / list(&[groups]), sizes(image, 2, 4)])]);
    let samples = op("GridSample", [grouped, concat(&grid, 3)]).with("padding_mode", padding.to_owned()).add();
    let shape = join(&[size(image, 0), size(image, 1) * list(&[taps]), output_size]);
    let columns = cast(add("Reshape", [samples * unsqueeze(factor, &[1]), shape]), call.x()?.element_type());
    let weights = call.input(weights_at)?.reshape(&[0, -1, 1, 1]);
    let bias = call.inputs.get(weights_at + 1).copied();
    Ok(op("Conv", [Some(columns), Some(weights), bias]).with("group", call.int("num_group", 1)?).add())
}
