//! `RaggedGather`, and `Gather` by and from ragged tensors.

use tensorcell_ir::{Dim, Facts, Tensor};

use super::{Dense, RAGGED, Ragged, take, with_levels, with_ragged};
use crate::framework::call::{axis_index, one};
use crate::framework::dispatch::Kind;
use crate::framework::error::{ensure, invalid};
use crate::framework::kernel::required_input;
use crate::operators::movement::position;
use crate::{Call, Kernel, Operator, Result, Threads, Value, cost};

pub(super) fn operators() -> Vec<Operator> {
    vec![
        Operator::general(schemas::RAGGED_GATHER, by_ragged_rule, by_ragged).with_cost(cost::linear),
        Operator::target("Gather", by_ragged_rule, |_| Kernel::general(by_ragged)).when([(1, RAGGED)]),
        Operator::target("Gather", from_ragged_rule, from_ragged).when([(0, RAGGED), (1, Kind::TENSOR)]),
    ]
}

mod schemas {
    pub const RAGGED_GATHER: &str = "ai.tensorcell.RaggedGather 1; (table, indices) -> (y)";
}

fn by_ragged_rule(call: &Call<'_>) -> Result<Facts> {
    let table = call.with_rows(0)?;
    let axis = call.int("axis")?.unwrap_or(0);
    let axis = table.dims().map_or(Ok(axis.max(0) as usize), |dims| axis_index(axis, dims.len()))?;
    ensure!(axis == 0, "ragged indices pick rows, so its axis must be 0, not {axis}");
    with_ragged(call, 1, |indices| {
        let rows = Dense::along("Gather", 0).infer(&[Some(table.clone()), Some(indices.values().into())]);
        one(indices.with_values(&rows.map_err(|_| call.mismatch(1, "a ragged tensor of integers"))?))
    })
}

fn by_ragged(inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Vec<Value>> {
    let table = required_input(inputs, 0)?.tensor()?;
    let indices = required_input(inputs, 1)?.ragged()?;
    Ok(vec![indices.with_values(take(table, indices.values.clone(), threads)?)])
}

fn from_ragged_rule(call: &Call<'_>) -> Result<Facts> {
    call.require_integer(1)?;
    with_ragged(call, 0, |x| {
        let Some((dims, indices)) = x.dims.zip(call.input(1).dims()) else { return Ok(Facts::new()) };
        let axis = axis_index(call.int("axis")?.unwrap_or(0), dims.len())?;
        ensure!(axis == 0 || axis > x.levels, "it cannot pick along the ragged axis {axis}; pad the tensor first");
        if axis == 0 && indices.len() > 1 {
            return Err(call.mismatch(1, "one index or a vector of them"));
        }
        let dims = dims[..axis].iter().chain(indices).chain(&dims[axis + 1..]).cloned().collect::<Vec<Dim>>();
        one(with_levels(x.dtype, Some(dims.into()), x.levels - usize::from(axis == 0 && indices.is_empty())))
    })
}

fn from_ragged(call: &Call<'_>) -> Result<Kernel> {
    let axis = call.int("axis")?.unwrap_or(0);
    Kernel::general(move |inputs, threads| {
        let x = required_input(inputs, 0)?.ragged()?;
        let indices = required_input(inputs, 1)?;
        Ok(vec![match axis_index(axis, x.rank())? {
            0 => sequences(x, indices.tensor()?, threads)?,
            axis => {
                let inputs = [Some(x.values.clone().into()), Some(indices.clone())];
                x.with_values(Dense::along("Gather", axis - x.offsets.len()).run(&inputs, threads)?)
            }
        }])
    })
}

/// The outermost sequences at `indices`. One index without an axis takes a level away.
fn sequences(x: &Ragged, indices: &Tensor, threads: &dyn Threads) -> Result<Value> {
    let picked = indices.to_i64s().ok_or_else(|| invalid!("its indices must be integers, not {}", indices.ty()))?;
    let picked = picked.into_iter().map(|index| Ok(position(index, x.offsets[0].len() - 1)? as i64));
    let mut picked = picked.collect::<Result<Vec<_>>>()?;
    let mut levels = Vec::new();
    for ends in x.offsets() {
        let items = |&at: &i64| ends[at as usize] as i64..ends[at as usize + 1] as i64;
        let mut offsets = vec![0usize];
        for (at, items) in picked.iter().map(items).enumerate() {
            offsets.push(offsets[at].saturating_add((items.end - items.start) as usize));
        }
        let total = offsets[picked.len()];
        let mut inner = Vec::new();
        tensorcell_ir::memory::fallible(|| inner.try_reserve_exact(total))
            .map_err(|_| crate::Error::TooLarge(format!("{total} rows")))?;
        inner.extend(picked.iter().flat_map(items));
        picked = inner;
        levels.push(offsets.into());
    }
    let values = take(&x.values, Tensor::vector(picked), threads)?;
    let levels = &levels[usize::from(indices.shape().is_empty())..];
    Ok(if levels.is_empty() { values.into() } else { Ragged { values, offsets: levels.into() }.into() })
}
