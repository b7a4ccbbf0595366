//! Operators whose result is their input's data under another shape.

use tensorcell_ir::{Contents, Dim, Dims, Fact, Facts};

use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::framework::symbolic::{List, at_least, axis_indices, of_rank, propagate_values};
use crate::{Body, Call, Error, InputRole, Operator, Result, Traits};

pub(super) fn operators() -> Vec<Operator> {
    let view = |_: &Call<'_>| Ok(Body::View.into());
    vec![
        Operator::define(schemas::IDENTITY, |call| one(call.input(0).clone()), view)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .any_kinds(),
        Operator::define(schemas::RESHAPE, reshape_rule, view)
            .since(5)
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .with_role(1.., InputRole::Length),
        Operator::define(schemas::FLATTEN, flatten_rule, view).moves_data().with(Traits::FLOAT16_SAFE),
        Operator::define(schemas::SQUEEZE, squeeze_rule, view).moves_data().with(Traits::FLOAT16_SAFE),
        Operator::define(schemas::UNSQUEEZE, unsqueeze_rule, view).moves_data().with(Traits::FLOAT16_SAFE),
    ]
}

mod schemas {
    pub const IDENTITY: &str = "Identity 1 13 14 16 19 21 23 24 25;
        ..14 (input: T) -> (output: T);
        14.. (input: V) -> (output: V);
        T: basic; V: basic bf16; 13.. T: bf16; 19.. V: float8; 21.. V: i4 u4; 23.. V: f4e2m1; 24.. V: f8e8m0;
        25.. V: i2 u2";
    pub const RESHAPE: &str = "Reshape 1 5 13 14 19 21 23 24 25;
        ..5 (data: T) -> (reshaped: T);
        5.. (data: T, shape: i64) -> (reshaped: T);
        ..5 <consumed_inputs?: ints, shape?: ints>; 14.. <allowzero = 0>;
        T: floats; 5.. T: signed unsigned bool string c64 c128; 13.. T: bf16; 19.. T: float8; 21.. T: i4 u4;
        23.. T: f4e2m1; 24.. T: f8e8m0; 25.. T: i2 u2";
    pub const FLATTEN: &str = "Flatten 1 9 11 13 21 23 24 25; (input: T) -> (output: T);
        <axis = 1>;
        T: floats; 9.. T: signed unsigned bool string c64 c128; 13.. T: bf16; 21.. T: float8 i4 u4; 23.. T: f4e2m1;
        24.. T: f8e8m0; 25.. T: i2 u2";
    pub const SQUEEZE: &str = "Squeeze 1 11 13 21 23 24 25;
        ..13 (data: T) -> (squeezed: T);
        13.. (data: T, axes?: i64) -> (squeezed: T);
        ..13 <axes?: ints>;
        T: basic; 13.. T: bf16; 21.. T: float8 i4 u4; 23.. T: f4e2m1; 24.. T: f8e8m0; 25.. T: i2 u2";
    pub const UNSQUEEZE: &str = "Unsqueeze 1 11 13 21 23 24 25;
        ..13 (data: T) -> (expanded: T);
        13.. (data: T, axes: i64) -> (expanded: T);
        ..13 <axes: ints>;
        T: basic; 13.. T: bf16; 21.. T: float8 i4 u4; 23.. T: f4e2m1; 24.. T: f8e8m0; 25.. T: i2 u2";
}

/// The first input under other dimensions.
fn viewed(call: &Call<'_>, dims: impl IntoIterator<Item = Dim>) -> Result<Facts> {
    let x = call.input(0);
    let mut fact = propagate_values(Fact::tensor(x.dtype(), dims), |shape| {
        x.elements().filter(|elements| elements.len() == shape.iter().product())
    });
    if let Some(small) = x.constant().filter(|tensor| tensor.dtype().is_float() && tensor.len() <= Fact::MAX_SYMBOLIC)
        && let Some(shape) = fact.shape()
    {
        fact.contents = Contents::Constant(small.reshaped(&shape)?);
    }
    one(fact)
}

fn reshape_rule(call: &Call<'_>) -> Result<Facts> {
    let from = call.input(0).dims();
    let target = call.list(1)?.required("a shape")?;
    let zero_is_size = call.flag("allowzero", false)?;
    let impossible = || invalid!("{} cannot be reshaped to {target:?}", call.input(0).ty);
    let mut dims = Dims::new();
    let mut rest = None;
    for (axis, size) in target.iter().enumerate() {
        // What a zero stands for here; `None` if there is no such axis.
        let copied =
            if zero_is_size { Some(&Dim::Known(0)) } else { from.map_or(Some(&Dim::Unknown), |x| x.get(axis)) };
        dims.push(match (size, copied) {
            (Dim::Known(-1), _) if rest.replace(axis).is_none() => Dim::Unknown,
            (Dim::Known(..0), _) | (Dim::Known(0), None) => return Err(impossible()),
            (Dim::Known(0), Some(copied)) => copied.clone(),
            _ if at_least(size, &Dim::Known(1)) || copied == Some(size) => size.clone(),
            // A symbolic size holds only if it is never -1, and if zero could only stand for zero.
            _ if at_least(size, &Dim::Known(0)) && copied.is_none_or(|x| x.div_exact(size).is_some()) => size.clone(),
            _ => Dim::Unknown,
        });
    }
    let count = from.map_or(Dim::Unknown, Dim::product);
    let Some(open) = rest.or_else(|| dims.iter().position(|dim| *dim == Dim::Unknown)) else {
        let product = Dim::product(&dims);
        let overflows = product == Dim::Unknown && dims.iter().all(|dim| dim.known().is_some());
        return if overflows || product.differs(&count) { Err(impossible()) } else { viewed(call, dims) };
    };
    let others = Dim::product(dims[..open].iter().chain(&dims[open + 1..]));
    // Beside a -1, the other sizes cannot be zero in a run that succeeds. A data-dependent size stays unknown, or plans
    // and passes would drop the node that checks it.
    let may_follow_shapes = count.known().is_none() && call.input(1).elements().is_some();
    if rest.is_some() || (may_follow_shapes && at_least(&others, &Dim::Known(1))) {
        dims[open] = match count.div_exact(&others) {
            None if count.known().and(others.known()).is_some() => return Err(impossible()),
            size => size.unwrap_or(Dim::Unknown),
        };
    }
    viewed(call, dims)
}

fn flatten_rule(call: &Call<'_>) -> Result<Facts> {
    let Some(dims) = call.input(0).dims() else { return one(of_rank(call.dtype(0), 2)) };
    let axis = call.int("axis")?.unwrap_or(1);
    let rank = dims.len() as i64;
    ensure!((-rank..=rank).contains(&axis), "axis {axis} is out of range for rank {rank}");
    let (before, after) = dims.split_at((if axis < 0 { axis + rank } else { axis }) as usize);
    viewed(call, [Dim::product(before), Dim::product(after)])
}

fn squeeze_rule(call: &Call<'_>) -> Result<Facts> {
    let dims = call.dims(0)?;
    let axes = call.list_input_or_attribute("axes", 1, 13)?;
    let axes = axis_indices(&axes.fixed().ok_or(Error::Unranked)?, dims.len())?;
    if axes.is_empty() {
        let decided = dims.iter().all(|dim| dim.known().is_some() || at_least(dim, &Dim::Known(2)));
        let kept = dims.iter().filter(|&dim| *dim != Dim::Known(1)).cloned();
        return if decided { viewed(call, kept) } else { Err(Error::Unranked) };
    }
    let mut kept: smallvec::SmallVec<[_; 6]> = dims.iter().map(Some).collect();
    for axis in axes {
        ensure!(!dims[axis].differs(&Dim::Known(1)), "axis {axis} of {dims:?} does not have size 1");
        kept[axis] = None;
    }
    viewed(call, kept.into_iter().flatten().cloned())
}

fn unsqueeze_rule(call: &Call<'_>) -> Result<Facts> {
    let dims = call.dims(0)?;
    let axes = call.list_input_or_attribute("axes", 1, 13)?.required("axes")?;
    let rank = dims.len() + axes.len();
    let Some(axes) = List::Given(axes).fixed() else { return one(of_rank(call.dtype(0), rank)) };
    let mut result = Dims::from_elem(Dim::Unknown, rank);
    axis_indices(&axes, rank)?.into_iter().for_each(|axis| result[axis] = Dim::Known(1));
    result.iter_mut().filter(|dim| **dim == Dim::Unknown).zip(dims).for_each(|(place, dim)| *place = dim.clone());
    viewed(call, result)
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 Reshape: i64[2,3]{1,2,3,4,5,6}; i64[3]{0,-1,1} -> i64[2,3,1]{1,2,3,4,5,6}
        14 Reshape<allowzero=1>: f32[2,0]{}; i64[2]{0,5} -> f32[0,5]{}
        13 Reshape: f32[2,3]{1,-2,3,4,5,-6}; i64[2]{4,-1} -> error: cannot be reshaped
        13 Reshape: f32[2,3]{1,-2,3,4,5,-6}; i64[2]{-1,-1} -> error: cannot be reshaped
        13 Reshape: f32[2,3]{1,-2,3,4,5,-6}; i64[2]{9223372036854775807,6} -> error: cannot be reshaped
        13 Flatten<axis=0>: f32[2,3]{1,-2,3,4,5,-6} -> f32[1,6]{1,-2,3,4,5,-6}
        11 Squeeze<axes=[-1]>: f32[1,2,1]{1,2} -> f32[1,2]{1,2}
        13 Squeeze: f32[1,2,1]{1,2} -> f32[2]{1,2}
        13 Squeeze: f32[2,3]{1,-2,3,4,5,-6}; i64[1]{0} -> error: does not have size 1
        11 Unsqueeze<axes=[2, 0]>: i64[2]{1,2} -> i64[1,2,1]{1,2}
        13 Unsqueeze: f32[]{1}; i64[2]{0,-2} -> error: listed twice
        "#,
    );
}
