//! The kernels that add selected rows up. Rows are added in their order, whatever the number of threads.

use tensorcell_ir::{Attributes, Tensor};

use super::SelectedRows;
use crate::framework::error::invalid;
use crate::framework::instance::compute;
use crate::framework::kernel::{new_tensor, required_input};
use crate::kernels::convert::{read, write};
use crate::kernels::number::{Number, with_number};
use crate::kernels::simd::vectorized;
use crate::operators::movement::position;
use crate::operators::ragged::take;
use crate::{Result, Threads, Value, View};

/// A tensor of `height` rows: `base` or zeros, with row `i` of `values` added to row `places[i]`.
fn summed(
    base: Option<&Tensor>,
    height: usize,
    places: &[usize],
    values: &Tensor,
    threads: &dyn Threads,
) -> Result<Tensor> {
    let values = View::from(values);
    new_tensor(values.dtype, &[&[height], &values.shape[1..]].concat(), |out| {
        with_number!(values.dtype, T => {
            let base = base.map(|base| read::<T>(base.into())).transpose()?;
            let is_zeroed = out.dtype == <T as tensorcell_ir::Element>::DTYPE;
            write::<T>(out, |out| {
                if !is_zeroed {
                    out.fill(T::ZERO);
                }
                add_rows(base.as_deref(), places, &read(values)?, out.len() / height, out, threads)
            })
        })
    })
}

fn add_rows<T: Number>(
    base: Option<&[T]>,
    places: &[usize],
    values: &[T],
    width: usize,
    out: &mut [T],
    threads: &dyn Threads,
) -> Result<()> {
    // Each thread owns some rows of the result and looks through all positions, which is worthwhile only for wide rows.
    let work = base.map_or(0, <[T]>::len) + if width >= 16 { values.len() } else { 0 };
    threads.rows(out, width, work.div_ceil(out.len() / width), |first, out| {
        if let Some(base) = base {
            out.copy_from_slice(&base[first * width..][..out.len()]);
        }
        let count = out.len() / width;
        vectorized!(T, {
            for (place, row) in places.iter().zip(values.chunks_exact(width)) {
                let own = place.wrapping_sub(first);
                if own < count {
                    out[own * width..][..width].iter_mut().zip(row).for_each(|(sum, &x)| *sum = sum.plus(x));
                }
            }
        });
        Ok(())
    })
}

/// The distinct indices in rising order, and for each row the position of its index among them.
fn distinct(rows: &SelectedRows) -> (Vec<usize>, Vec<usize>) {
    let mut sorted = Vec::new();
    let mut places = vec![0; rows.indices.len()];
    if rows.height / 16 <= places.len() {
        let mut ranks = vec![0; rows.height];
        rows.indices.iter().for_each(|&index| ranks[index] = 1);
        for (index, rank) in ranks.iter_mut().enumerate().filter(|(_, rank)| **rank == 1) {
            *rank = sorted.len();
            sorted.push(index);
        }
        places.iter_mut().zip(rows.indices.iter()).for_each(|(place, &index)| *place = ranks[index]);
    } else {
        let mut order = Vec::from_iter(rows.indices.iter().copied().zip(0..));
        order.sort_unstable_by_key(|&(index, _)| index);
        for (index, row) in order {
            sorted.extend(Some(index).filter(|index| sorted.last() != Some(index)));
            places[row] = sorted.len() - 1;
        }
    }
    (sorted, places)
}

pub(super) fn merge(inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Vec<Value>> {
    let rows = required_input(inputs, 0)?.selected_rows()?;
    let (indices, places) = distinct(rows);
    let values = summed(None, indices.len(), &places, &rows.values, threads)?;
    Ok(vec![SelectedRows { indices: indices.into(), values, height: rows.height }.into()])
}

pub(super) fn to_dense(inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Vec<Value>> {
    let rows = required_input(inputs, 0)?.selected_rows()?;
    Ok(vec![summed(None, rows.height, &rows.indices, &rows.values, threads)?.into()])
}

pub(super) fn add(inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Vec<Value>> {
    Ok(vec![match (required_input(inputs, 0)?, required_input(inputs, 1)?) {
        (Value::SelectedRows(a), Value::SelectedRows(b)) => {
            let mut along_rows = Attributes::default();
            along_rows.set("axis", 0i64);
            let values = compute("Concat", &along_rows, [a.values.clone(), b.values.clone()], 1, threads)?.remove(0);
            SelectedRows { indices: [a.indices(), b.indices()].concat().into(), values, height: a.height }.into()
        }
        (Value::SelectedRows(rows), dense) | (dense, Value::SelectedRows(rows)) => {
            summed(Some(dense.tensor()?), rows.height, &rows.indices, &rows.values, threads)?.into()
        }
        (a, b) => return Err(invalid!("it needs selected rows, but has {a} and {b}")),
    }])
}

/// Gathers rows of the dense tensor without materialising it.
pub(super) fn gather(inputs: &[Option<Value>], threads: &dyn Threads) -> Result<Vec<Value>> {
    let rows = required_input(inputs, 0)?.selected_rows()?;
    let ids = required_input(inputs, 1)?.tensor()?;
    let (indices, places) = distinct(rows);
    // One more row, of zeros, stands for those that are not selected.
    let table = summed(None, indices.len() + 1, &places, &rows.values, threads)?;
    let place = |id: i64| Ok(indices.binary_search(&position(id, rows.height)?).unwrap_or(indices.len()) as i64);
    let listed = ids.to_i64s().ok_or_else(|| invalid!("its indices must be integers, not {}", ids.ty()))?;
    let places = Tensor::new(ids.shape(), listed.into_iter().map(place).collect::<Result<_>>()?)?;
    Ok(vec![take(&table, places, threads)?.into()])
}
