//! Pooling over windows, whole images and adaptive windows.

use tensorcell_sdk::{ElementType, NewNode, Result, Value, op};

use super::convolution::{channels_first, kernel};
use super::unary::cube_root;
use super::{Operator, operator};
use crate::build::{add, along, arange, cast, like, list, rank, reduce, size, unsqueeze};
use crate::call::Call;
use crate::ranks::{Rank, Ranks};

pub const OPERATORS: &[Operator] = &[
    operator("Pooling Pooling_v1", Rank::Rule(ranks), |call| channels_first(call, pool)),
    operator("_contrib_AdaptiveAvgPooling2D", Rank::Fixed(4), adaptive_pool),
];

fn ranks(call: &Call, ranks: &mut Ranks) -> Result {
    let rank = call.ints("kernel")?.len() as i64 + 2;
    // A global pool ignores its kernel.
    if call.flag("global_pool", false)? {
        ranks.need(call.x()?, if rank > 2 { rank } else { 4 });
        return ranks.follow(call, 0);
    }
    ranks.note(call, Rank::Fixed(rank))
}

fn pool(call: &Call, inputs: &[Value]) -> Result<Value> {
    let x = inputs[0];
    let window = if call.flag("global_pool", false)? { None } else { Some(Window::of(call)?) };
    let spatial_axes = Vec::from_iter(2..rank(x)? as i64);
    let sum = |x| window.as_ref().map_or_else(|| reduce("ReduceSum", x, &spatial_axes, true), |window| window.sum(x));
    Ok(match (call.word("pool_type", "max").as_str(), &window) {
        ("max", Some(window)) => window.max(x),
        ("max", None) => add("GlobalMaxPool", [x]),
        ("avg", Some(window)) => window.average(x, call.flag("count_include_pad", true)?),
        ("avg", None) => add("GlobalAveragePool", [x]),
        ("sum", _) => sum(x),
        // MXNet takes no absolute values, so odd powers keep their sign.
        ("lp", _) => match call.count("p_value")? {
            1 => sum(x),
            2 => sum(x * x).sqrt(),
            3 => cube_root(sum(x * x * x)),
            _ => return Err(call.bad("p_value")),
        },
        _ => return Err(call.bad("pool_type")),
    })
}

struct Window {
    kernel: Vec<i64>,
    strides: Vec<i64>,
    pads: Vec<i64>,
    /// How far the last window may reach beyond the padding.
    overhang: Vec<i64>,
    /// Whether the convention is `full`, which is ONNX's `ceil_mode`.
    rounds_up: bool,
}

impl Window {
    fn of(call: &Call) -> Result<Self> {
        let kernel = kernel(call)?;
        let at_least = |key, least| {
            let is_valid = |numbers: &Vec<i64>| numbers.iter().all(|number| (least..1 << 31).contains(number));
            Some(call.each(key, kernel.len(), least)?).filter(is_valid).ok_or_else(|| call.bad(key))
        };
        let strides = at_least("stride", 1)?;
        // Under the convention `same`, MXNet demands three zeros even for one axis.
        let is_unpadded = call.ints("pad")?.iter().all(|&pad| pad == 0);
        let pads = if is_unpadded { vec![0; kernel.len()] } else { at_least("pad", 0)? };
        let convention = call.word("pooling_convention", "valid");
        let overhang = match convention.as_str() {
            "valid" => vec![0; kernel.len()],
            "full" => strides.iter().map(|stride| stride - 1).collect(),
            // MXNet has it for one axis, and pads only at the end.
            "same" if pads == [0] => vec![kernel[0] - 1],
            _ => return Err(call.bad("pooling_convention")),
        };
        Ok(Self { kernel, strides, pads, overhang, rounds_up: convention == "full" })
    }

    fn node(&self, operator: &str, x: Value) -> NewNode {
        op(operator, [x]).with("kernel_shape", self.kernel.clone()).with("strides", self.strides.clone())
    }

    fn end_pads(&self) -> Vec<i64> {
        self.pads.iter().zip(&self.overhang).map(|(pad, overhang)| pad + overhang).collect()
    }

    /// ONNX drops or refuses a window that lies wholly in the padding, and MXNet keeps it.
    fn always_covers_data(&self) -> bool {
        self.end_pads().iter().zip(&self.kernel).all(|(end, size)| end < size)
    }

    /// A pool that does its own padding.
    fn padding_node(&self, operator: &str, x: Value) -> NewNode {
        let ends = if self.rounds_up { self.pads.clone() } else { self.end_pads() };
        self.node(operator, x)
            .with("pads", [&self.pads[..], &ends].concat())
            .with("ceil_mode", i64::from(self.rounds_up))
    }

    fn padded(&self, x: Value, filler: f64) -> Value {
        add("Pad", [x, list(&[&[0, 0], &self.pads[..], &[0, 0], &self.end_pads()].concat()), like(x, filler)])
    }

    fn volume(&self) -> f32 {
        self.kernel.iter().map(|&size| size as f32).product()
    }

    fn max(&self, x: Value) -> Value {
        if self.always_covers_data() {
            return self.padding_node("MaxPool", x).add();
        }
        let lowest = match x.element_type() {
            ElementType::F16 => -65504.0,
            ElementType::F64 => f64::MIN,
            _ => f32::MIN.into(),
        };
        self.node("MaxPool", self.padded(x, lowest)).add()
    }

    fn sum(&self, x: Value) -> Value {
        self.node("AveragePool", self.padded(x, 0.0)).add() * self.volume()
    }

    fn average(&self, x: Value, counts_pads: bool) -> Value {
        let any = |numbers: &[i64]| numbers.iter().any(|&number| number > 0);
        let counts_pads = counts_pads && any(&self.pads);
        // MXNet never counts the overhang. Runtimes disagree on whether `count_include_pad` does.
        if self.always_covers_data() && !(counts_pads && any(&self.overhang)) {
            return self.padding_node("AveragePool", x).with("count_include_pad", i64::from(counts_pads)).add();
        }
        let means = self.node("AveragePool", self.padded(x, 0.0)).add();
        let axes = self.kernel.len();
        let mut factor = like(x, self.volume().into());
        for axis in 0..axes {
            let pad = list(&[self.pads[axis]]);
            let counted_pad = list(&[if counts_pads { self.pads[axis] } else { 0 }]);
            let starts = arange(size(means, 2 + axis)) * list(&[self.strides[axis]]) - pad;
            let ends = add("Min", [starts + list(&[self.kernel[axis]]), size(x, 2 + axis) + counted_pad]);
            let counts = ends - if counts_pads { starts } else { add("Max", [starts, list(&[0])]) };
            // An empty window gives 0, except that MXNet's kernel for three axes gives NaN where a count is 0.
            let counts = if axes < 3 { add("Max", [counts, list(&[1])]) } else { counts };
            factor = factor / along(cast(counts, x.element_type()), axis, axes);
        }
        means * factor
    }
}

/// Its windows differ in size, so each axis is averaged by a matrix.
fn adaptive_pool(call: &Call) -> Result<Value> {
    let x = call.x()?;
    let target = call.ints("output_size")?;
    let height = *target.first().unwrap_or(&1);
    let width = *target.last().unwrap_or(&1);
    if (height, width) == (1, 1) {
        return Ok(add("GlobalAveragePool", [x]));
    }
    let averages = |axis, count: i64| {
        let length = size(x, axis);
        let one = list(&[1]);
        let count = list(&[count]);
        let window = unsqueeze(arange(count), &[1]);
        let position = arange(length);
        let after_start = add("Greater", [(position + one) * count, window * length]);
        let before_end = add("Less", [position * count, (window + one) * length]);
        let covers = cast(add("And", [after_start, before_end]), x.element_type());
        covers / reduce("ReduceSum", covers, &[1], true)
    };
    Ok(add("MatMul", [averages(2, height), add("MatMul", [x, averages(3, width).transpose(&[1, 0])])]))
}
