//! The functions of `arrays.call`, by name.

mod element_wise;
mod indexing;
mod list_selection;
mod lists;
mod random;
mod reduce;
mod search;
mod shape;
mod sort;

use smallvec::SmallVec;
use std::convert::identity;

use tensorcell_ir::Shape;

use self::lists::ListReduction;
pub(crate) use self::random::Generator;
use self::reduce::Reduction;
use crate::array::{check_rank, checked_len};
use crate::error::{ensure, invalid, unsupported};
use crate::imports::element_type;
use crate::promotion::is_ordinary;
use crate::{Array, Context, Result};

/// An axis that may count from the end.
fn axis_of(axis: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&axis), Index, "axis {axis} is out of range for an array with {rank} axes");
    Ok(axis.rem_euclid(rank) as usize)
}

fn shape_of(sizes: &[i64]) -> Result<Shape> {
    check_rank(sizes.len())?;
    let size = |&size: &i64| usize::try_from(size).map_err(|_| invalid!(Value, "{size} is not a size"));
    let shape = sizes.iter().map(size).collect::<Result<Shape>>()?;
    checked_len(&shape)?;
    Ok(shape)
}

impl Context<'_> {
    pub(crate) fn call(&mut self, name: &str, handles: &[u64], parameters: &[i64]) -> Result<Vec<Array>> {
        let given = &handles[..handles.iter().rposition(|&handle| handle != 0).map_or(0, |last| last + 1)];
        let arrays = given.iter().map(|&handle| self.get(handle)).collect::<Result<SmallVec<[_; 4]>>>()?;
        let takes_any_type = matches!(name, "astype" | "copy" | "reshape" | "view");
        if let Some(array) = arrays.iter().find(|array| !is_ordinary(array.dtype) && !takes_any_type) {
            return Err(unsupported(array.dtype));
        }
        let first = parameters.first().copied().unwrap_or(0);
        let result = match (name, &arrays[..], parameters) {
            ("copy", [x], []) => x.clone(),
            ("astype", [x], &[dtype]) => self.convert(x, element_type(dtype)?)?,
            ("view", [x], &[dtype]) => self.view(x, element_type(dtype)?)?,
            ("arange", [], &[start, stop, step]) => self.arange(start, stop, step)?,
            ("reshape", [x], sizes) => shape::reshape(x, sizes)?,
            ("broadcast_to", [x], sizes) => self.broadcast_to(x, &shape_of(sizes)?)?,
            ("permute_dims", [x], axes) => self.permute_dims(x, axes)?,
            ("concat", parts, _) => self.concat(parts, first)?,
            ("repeat", [x, counts], _) => self.repeat(x, counts, first)?,
            ("get_item", [x, indices @ ..], index) => self.get_item(x, indices, index)?,
            ("set_item", [_, _, ..], index) => self.set_item(handles[0], arrays.into_vec(), index)?,
            ("matmul", [a, b], _) => self.matmul(a, b)?,
            ("argmax", [x], _) => self.arg_reduce("ArgMax<axis=1>", x, first)?,
            ("argmin", [x], _) => self.arg_reduce("ArgMin<axis=1>", x, first)?,
            ("cumulative_sum", [x], _) => self.accumulate("CumSum", x, first)?,
            ("cumulative_prod", [x], _) => self.accumulate("CumProd", x, first)?,
            ("argsort", [x], _) => self.argsort(x, first != 0, None)?,
            ("argpartition", [x], &[k]) => self.argsort(x, false, Some(k))?,
            ("order_statistics", [x], ranks) => self.order_statistics(x, ranks)?,
            ("unique", [x], wanted) => return self.unique(x, wanted),
            ("searchsorted", [sorted, values], _) => self.searchsorted(sorted, values, first != 0)?,
            ("isin", [x, wanted], _) => self.isin(x, wanted)?,
            ("flatnonzero", [x], _) => self.flatnonzero(x)?,
            ("bincount", [x, weights @ ..], _) => self.bincount(x, weights.first(), first)?,
            ("random", [], sizes) => self.draw(&shape_of(sizes)?, 2, Generator::fraction, identity)?,
            ("normal", [], sizes) => self.draw(&shape_of(sizes)?, 30, Generator::normal, identity)?,
            ("exponential", [], sizes) => {
                self.draw(&shape_of(sizes)?, 10, Generator::open_fraction, random::exponential)?
            }
            ("gumbel", [], sizes) => self.draw(&shape_of(sizes)?, 20, Generator::open_fraction, random::gumbel)?,
            ("integers", [low, high], sizes) => self.draw_integers(low, high, &shape_of(sizes)?)?,
            ("seed", [], &[seed]) => {
                self.arrays.generator = Generator::new(seed as u64);
                return Ok(Vec::new());
            }
            ("list_sum", [lengths, values], _) => self.reduce_lists(ListReduction::Sum, lengths, values)?,
            ("list_max", [lengths, values], _) => self.reduce_lists(ListReduction::Max, lengths, values)?,
            ("list_min", [lengths, values], _) => self.reduce_lists(ListReduction::Min, lengths, values)?,
            ("list_softmax", [lengths, values], _) => self.list_softmax(lengths, values)?,
            ("list_top_k", [lengths, k, scores], _) => self.list_top_k(lengths, k, scores)?,
            ("list_sample", [lengths, k, weights @ ..], _) => {
                self.list_sample(lengths, k, weights.first(), first != 0)?
            }
            ("list_choice", [lengths, weights @ ..], _) => self.list_choice(lengths, weights.first())?,
            (_, [x], []) if let Some(how) = Reduction::named(name) => {
                self.reduce(how, &x.reshaped(&[x.size()]), &[0], false)?
            }
            (_, [x], [keep, axes @ ..]) if let Some(how) = Reduction::named(name) => {
                self.reduce(how, x, axes, *keep != 0)?
            }
            _ => self.element_wise(name, &arrays)?.ok_or_else(|| {
                let (arrays, parameters) = (arrays.len(), parameters.len());
                invalid!(Value, "there is no such function of {arrays} arrays and {parameters} parameters")
            })?,
        };
        Ok(vec![result])
    }
}
