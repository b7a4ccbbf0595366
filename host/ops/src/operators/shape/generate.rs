//! Tensors made from attributes, shapes or a few numbers.

use tensorcell_ir::packing::pack;
use tensorcell_ir::{Attribute, AttributeValue, DType, Dim, Fact, Facts, Shape, Tensor, TensorType};

use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::schema::is_annotation;
use crate::framework::symbolic::{List, at_least, check_sizes, propagate_values};
use crate::kernels::convert::{read_scalar, width, write};
use crate::kernels::number::{Number, with_number};
use crate::kernels::strided::StridedLayout;
use crate::{Body, Call, InputRole, Inputs, Kernel, Operator, Output, Result, Threads, Traits, View, cost};

/// A sparse constant that would be larger than this is not written out.
const MAX_DENSE: usize = 1 << 28;

pub(super) fn operators() -> Vec<Operator> {
    let known = |_: &Call<'_>| Ok(Body::Known.into());
    vec![
        Operator::define(schemas::CONSTANT, constant_rule, constant).with_cost(cost::linear),
        Operator::define(schemas::CONSTANT_OF_SHAPE, filled_rule, filled)
            .with_role(.., InputRole::Length)
            .with_cost(cost::linear),
        Operator::define(schemas::SHAPE, shape_rule, known)
            .with(Traits::READS_ONLY_SHAPES | Traits::TAKES_ANY_FLOAT)
            .with_cost(cost::linear),
        Operator::define(schemas::SIZE, size_rule, known)
            .with(Traits::READS_ONLY_SHAPES | Traits::TAKES_ANY_FLOAT)
            .with_cost(cost::linear),
        Operator::define(schemas::RANGE, range_rule, |_| Kernel::dense(range))
            .with(Traits::PRECISION_SENSITIVE)
            .with_role(1.., InputRole::Length)
            .with_cost(cost::linear)
            .ambiguous_axes(ambiguous_length),
    ]
}

mod schemas {
    pub const CONSTANT: &str = "Constant 1 9 11 12 13 19 21 23 24 25; () -> (output: T);
        ..11 <value: tensor>; 11.. <sparse_value?: sparse_tensor, value?: tensor>;
        12.. <value_float?: float, value_floats?: floats, value_int?: int, value_ints?: ints, value_string?: string,
            value_strings?: strings>;
        T: floats; 9.. T: signed unsigned bool string c64 c128; 13.. T: bf16; 19.. T: float8; 21.. T: i4 u4;
        23.. T: f4e2m1; 24.. T: f8e8m0; 25.. T: i2 u2";
    pub const CONSTANT_OF_SHAPE: &str = "ConstantOfShape 9 20 21 23 24 25; (input: i64) -> (output: T2);
        <value?: tensor>;
        T2: numbers bool; 20.. T2: bf16 float8; 21.. T2: i4 u4; 23.. T2: f4e2m1; 24.. T2: f8e8m0; 25.. T2: i2 u2";
    pub const SHAPE: &str = "Shape 1 13 15 19 21 23 24 25; (data: T) -> (shape: i64);
        15.. <end?: int, start = 0>;
        T: basic; 13.. T: bf16; 19.. T: float8; 21.. T: i4 u4; 23.. T: f4e2m1; 24.. T: f8e8m0; 25.. T: i2 u2";
    pub const SIZE: &str = "Size 1 13 19 21 23 24 25; (data: T) -> (size: i64);
        T: basic; 13.. T: bf16; 19.. T: float8; 21.. T: i4 u4; 23.. T: f4e2m1; 24.. T: f8e8m0; 25.. T: i2 u2";
    pub const RANGE: &str = "Range 11 27; (start: T, limit: T, delta: T) -> (output: T);
        27.. <stash_type = 1>;
        T: f32 f64 i16 i32 i64; 27.. T: f16 bf16";
}

fn value_attribute<'a>(call: &Call<'a>) -> Result<&'a Attribute> {
    let mut given = call.site.attributes.0.iter().filter(|attribute| !is_annotation(attribute));
    given.next().filter(|_| given.next().is_none()).ok_or_else(|| invalid!("it needs exactly one attribute, its value"))
}

fn constant_rule(call: &Call<'_>) -> Result<Facts> {
    let attribute = value_attribute(call)?;
    one(match &attribute.value {
        AttributeValue::Tensor(tensor) => tensor.clone(),
        AttributeValue::Sparse(sparse) => return one(sparse.ty()),
        AttributeValue::Int(int) => Tensor::scalar(*int),
        AttributeValue::Float(float) => Tensor::scalar(*float),
        AttributeValue::Ints(ints) => Tensor::vector(ints.clone()),
        AttributeValue::Floats(floats) => Tensor::vector(floats.clone()),
        AttributeValue::String(string) => Tensor::from_strings(&[], vec![string.clone()])?,
        AttributeValue::Strings(strings) => Tensor::from_strings(&[strings.len()], strings.clone())?,
        _ => return Err(invalid!("its attribute {} holds no tensor", attribute.name)),
    })
}

fn constant(call: &Call<'_>) -> Result<Kernel> {
    let AttributeValue::Sparse(sparse) = &value_attribute(call)?.value else {
        return Ok(Body::Known.into());
    };
    let sparse = sparse.clone();
    Kernel::dense(move |_, outputs, _| {
        outputs[0].bytes.copy_from_slice(sparse.to_dense(MAX_DENSE)?.bytes());
        Ok(())
    })
}

fn filling(call: &Call<'_>) -> Result<Tensor> {
    let value = call.tensor("value")?.map_or_else(|| Tensor::scalar(0f32), Tensor::clone);
    ensure!(value.len() == 1, "its value must have one element, but is {}", value.ty());
    Ok(value)
}

fn filled_rule(call: &Call<'_>) -> Result<Facts> {
    let value = filling(call)?;
    let List::Given(sizes) = call.list(0)? else { return one(TensorType::unranked(value.dtype())) };
    check_sizes(&sizes)?;
    let repeated = |shape: &[usize]| Some(vec![Dim::Known(value.to_i64s()?[0]); shape.iter().product()]);
    one(propagate_values(Fact::tensor(value.dtype(), sizes), repeated))
}

fn filled(call: &Call<'_>) -> Result<Kernel> {
    let value = filling(call)?;
    if let bits @ 1..8 = value.dtype().bits() {
        let eight = pack(bits, [value.bytes()[0].into(); 8].into_iter());
        return Kernel::dense(move |_, outputs, _| {
            let Output { shape, bytes, .. } = &mut outputs[0];
            bytes.iter_mut().zip(eight.iter().cycle()).for_each(|(out, &byte)| *out = byte);
            let spare = bytes.len() * 8 - shape.iter().product::<usize>() * bits;
            bytes[bytes.len() - 1] &= u8::MAX >> spare;
            Ok(())
        });
    }
    width(value.dtype())?;
    Kernel::dense(move |_, outputs, threads| {
        StridedLayout::broadcast([&[]], outputs[0].shape).copy(View::from(&value), outputs[0].bytes, threads)
    })
}

fn shape_rule(call: &Call<'_>) -> Result<Facts> {
    let Some(dims) = call.input(0).dims() else { return one(Fact::tensor(DType::I64, [Dim::Unknown])) };
    let rank = dims.len() as i64;
    let place = |at: i64| (if at < 0 { at + rank } else { at }).clamp(0, rank) as usize;
    let start = place(call.int("start")?.unwrap_or(0));
    let end = place(call.int("end")?.unwrap_or(rank));
    let dims = &dims[start..end.max(start)];
    one(Fact::tensor(DType::I64, [dims.len().into()]).with_elements(Some(dims.to_vec())))
}

fn size_rule(call: &Call<'_>) -> Result<Facts> {
    one(Fact::tensor(DType::I64, []).with_elements(call.input(0).dims().map(|dims| vec![Dim::product(dims)])))
}

fn float_bounds(call: &Call<'_>) -> Option<[f64; 3]> {
    let [start, limit, delta] = [0, 1, 2].map(|index| call.input(index).constant()?.to_f64s()?.pop());
    Some([start?, limit?, delta?])
}

/// ONNX does not say in which precision the elements are counted.
fn ambiguous_length(call: &Call<'_>) -> Result<Shape> {
    let differs = |[start, limit, delta]: [f64; 3]| {
        let span = limit as f32 - start as f32;
        let counts = [f64::from(span) / delta, f64::from(span / delta as f32)];
        counts.iter().any(|count| count.ceil() != ((limit - start) / delta).ceil())
    };
    let is_narrow = call.dtype(0).is_float() && call.dtype(0) != DType::F64;
    Ok(Shape::from_iter((is_narrow && float_bounds(call).is_some_and(differs)).then_some(0)))
}

fn range_rule(call: &Call<'_>) -> Result<Facts> {
    let dtype = call.common_dtype(0..3)?;
    for dims in (0..3).filter_map(|index| call.input(index).dims()) {
        ensure!(!dims.iter().any(|dim| dim.differs(&Dim::Known(1))), "each input must be one value, not {dims:?}");
    }
    if dtype.is_float() {
        let Some([start, limit, delta]) = float_bounds(call) else { return one(Fact::tensor(dtype, [Dim::Unknown])) };
        // In doubles whatever the type, as in onnxruntime.
        let count = ((limit - start) / delta).ceil();
        ensure!(delta != 0.0 && count < i64::MAX as f64, "there is no range from {start} to {limit} by {delta}");
        return one(Fact::tensor(dtype, [Dim::Known(count.max(0.0) as i64)]));
    }
    let [start, limit, delta] =
        [0, 1, 2].map(|index| call.input(index).elements().and_then(|mut one| one.pop()).unwrap_or(Dim::Unknown));
    ensure!(delta != Dim::Known(0), "its step is zero");
    let count = delta.known().map_or(Dim::Unknown, |delta| steps_between(&start, &limit, delta));
    let values = |shape: &[usize]| Some((0..shape[0] as i64).map(|index| &start + &(&delta * index)).collect());
    one(propagate_values(Fact::tensor(dtype, [count]), values))
}

/// How many of `start`, `start + step`, ... come before `end`. The step is not zero.
pub(crate) fn steps_between(start: &Dim, end: &Dim, step: i64) -> Dim {
    match if step > 0 { (start, end) } else { (end, start) } {
        (low, high) if at_least(low, high) => Dim::Known(0),
        (&Dim::Known(low), &Dim::Known(high)) => {
            i64::try_from(high.abs_diff(low).div_ceil(step.unsigned_abs())).map_or(Dim::Unknown, Dim::Known)
        }
        (low, high) if at_least(high, low) => {
            let step = step.saturating_abs();
            (&(high - low) + (step - 1)).div_floor(step)
        }
        _ => Dim::Unknown,
    }
}

fn range(inputs: Inputs<'_>, outputs: &mut [Output<'_>], _: &dyn Threads) -> Result<()> {
    with_number!(outputs[0].dtype, T => {
        let start = read_scalar::<T>(inputs.get(0)?, "start")?;
        let delta = read_scalar::<T>(inputs.get(2)?, "delta")?;
        write(&mut outputs[0], |out: &mut [T]| {
            out.iter_mut().enumerate().for_each(|(index, out)| *out = start.plus(delta.times(index as T)));
            Ok(())
        })
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        21 ConstantOfShape<value=i4[1]{-2}>: i64[1]{3} -> i4[3]{-2,-2,-2}
        13 Constant<value_ints=[1, 2]>: -> i64[2]{1,2}
        13 Constant<value_float=1.5>: -> f32[]{1.5}
        13 ConstantOfShape<value=i32[1]{7}>: i64[2]{1,2} -> i32[1,2]{7,7}
        13 ConstantOfShape: i64[0]{} -> f32[]{0}
        13 ConstantOfShape: i64[1]{-1} -> error: negative size
        13 ConstantOfShape: i64[2]{9223372036854775807} -> error: too large
        15 Shape<start=-2, end=9>: f32[1,2,0]{} -> i64[2]{2,0}
        13 Size: f32[2,3]{1,-2,3,4,5,-6} -> i64[]{6}
        11 Range: i64[]{10}; i64[]{3}; i64[]{-3} -> i64[3]{10,7,4}
        11 Range: i32[]{5}; i32[]{3}; i32[]{1} -> i32[0]{}
        11 Range: f32[]{0}; f32[]{1}; f32[]{0.3} -> f32[4]{0,0.3,0.6,0.9}
        11 Range: i64[]{0}; i64[]{3}; i64[]{0} -> error: step is zero
        "#,
    );
}
