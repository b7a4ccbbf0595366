//! `DepthToSpace` and `SpaceToDepth`: transposes of six axes.

use tensorcell_ir::{Dim, Fact, Facts};

use super::transpose;
use crate::framework::call::one;
use crate::framework::error::{ensure, invalid};
use crate::operators::strings;
use crate::{Call, Kernel, Operator, Result, Traits, View};

pub(super) fn operators() -> Vec<Operator> {
    let operator = |schema, to_space| {
        Operator::define(schema, move |c| rule(c, to_space), move |c| kernel(c, to_space))
            .moves_data()
            .with(Traits::FLOAT16_SAFE)
            .on_strings(strings::moving)
    };
    vec![operator(schemas::DEPTH_TO_SPACE, true), operator(schemas::SPACE_TO_DEPTH, false)]
}

mod schemas {
    pub const DEPTH_TO_SPACE: &str = "DepthToSpace 1 11 13 28; (input: T) -> (output: T);
        <blocksize: int>; 11.. <mode = 'DCR' | 'CRD'>;
        T: basic; 13.. T: bf16";
    pub const SPACE_TO_DEPTH: &str = "SpaceToDepth 1 13 28; (input: T) -> (output: T);
        <blocksize: int>; 28.. <mode = 'DCR' | 'CRD'>;
        T: basic; 13.. T: bf16";
}

fn block_size(call: &Call<'_>) -> Result<i64> {
    let size = call.int("blocksize")?.filter(|size| (1..1 << 31).contains(size));
    size.ok_or_else(|| invalid!("it needs a positive blocksize below 2^31"))
}

fn rule(call: &Call<'_>, to_space: bool) -> Result<Facts> {
    let dims = call.dims(0)?;
    let block = block_size(call)?;
    let [batch, depth, height, width] = dims else { return Err(invalid!("its input must have four axes: {dims:?}")) };
    let divided = |size: &Dim, by: i64| {
        ensure!(
            size.known().is_none_or(|size| size % by == 0),
            "shape {dims:?} does not divide into blocks of {block}"
        );
        Ok(size.div_floor(by))
    };
    let [depth, height, width] = match to_space {
        true => [divided(depth, block * block)?, height * block, width * block],
        false => [depth * (block * block), divided(height, block)?, divided(width, block)?],
    };
    one(Fact::tensor(call.dtype(0), [batch.clone(), depth, height, width]))
}

fn kernel(call: &Call<'_>, to_space: bool) -> Result<Kernel> {
    let block = block_size(call)? as usize;
    let channels_first = match call.string("mode")?.unwrap_or("DCR") {
        "DCR" => false,
        "CRD" => true,
        other => return Err(invalid!("its mode must be DCR or CRD, not {other:?}")),
    };
    Kernel::dense(move |inputs, outputs, threads| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        let (deep, wide) = if to_space { (x.shape, out.shape) } else { (out.shape, x.shape) };
        let n = deep[0];
        let c = wide[1];
        let h = deep[2];
        let w = deep[3];
        let (shape, perm) = match (to_space, channels_first) {
            (true, false) => ([n, block, block, c, h, w], [0, 3, 4, 1, 5, 2]),
            (true, true) => ([n, c, block, block, h, w], [0, 1, 4, 2, 5, 3]),
            (false, false) => ([n, c, h, block, w, block], [0, 3, 5, 1, 2, 4]),
            (false, true) => ([n, c, h, block, w, block], [0, 1, 3, 5, 2, 4]),
        };
        transpose(View { shape: &shape, ..x }, &perm, out.bytes, threads)
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        13 DepthToSpace<blocksize=2>: f32[1,8,1,1]{0,1,2,3,4,5,6,7} -> f32[1,2,2,2]{0,2,4,6,1,3,5,7}
        13 DepthToSpace<blocksize=2, mode="CRD">: f32[1,4,1,2]{0,1,2,3,4,5,6,7} -> f32[1,1,2,4]{0,2,1,3,4,6,5,7}
        13 SpaceToDepth<blocksize=2>: f32[1,2,2,2]{0,1,2,3,4,5,6,7} -> f32[1,8,1,1]{0,4,1,5,2,6,3,7}
        "#,
    );
}
