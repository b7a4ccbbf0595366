//! NumPy's indexing, to read and to write. Every index becomes a list of runs of consecutive elements.

use smallvec::SmallVec;
use tensorcell_ir::{DType, Shape};

use super::shape::broadcast_shapes;
use crate::array::{Data, check_rank, checked_len};
use crate::error::{ensure, invalid, tuple};
use crate::expression::{Operation, Runs, with_width};
use crate::{Array, Context, Result, Slice};

/// Stands for a bound or a step that a slice leaves out.
const OMITTED: i64 = i64::MIN;
const WHOLE: Item<'_> = Item::Slice([OMITTED; 3]);

#[derive(Clone, Copy)]
enum Item<'a> {
    Array(&'a Array),
    Integer(i64),
    Slice([i64; 3]),
    NewAxis,
    Ellipsis,
}

impl Item<'_> {
    /// How many of the array's axes it applies to.
    fn axes(&self) -> usize {
        match self {
            Self::Array(mask) if mask.dtype == DType::Bool => mask.shape.len(),
            Self::Array(_) | Self::Integer(_) | Self::Slice(_) => 1,
            Self::NewAxis | Self::Ellipsis => 0,
        }
    }
}

fn decode<'a>(arrays: &'a [Array], mut codes: &[i64]) -> Result<SmallVec<[Item<'a>; 4]>> {
    let mut arrays = arrays.iter();
    let mut items = SmallVec::new();
    while !codes.is_empty() {
        let (item, len) = match *codes {
            [0, ..] if let Some(array) = arrays.next() => (Item::Array(array), 1),
            [1, index, ..] => (Item::Integer(index), 2),
            [2, start, stop, step, ..] => (Item::Slice([start, stop, step]), 4),
            [3, ..] => (Item::NewAxis, 1),
            [4, ..] => (Item::Ellipsis, 1),
            _ => return Err(invalid!(Index, "the index is malformed")),
        };
        items.push(item);
        check_rank(items.len() / 2)?;
        codes = &codes[len..];
    }
    Ok(items)
}

fn position(index: i64, size: usize) -> Result<i64> {
    let size = size as i64;
    ensure!((-size..size).contains(&index), Index, "index {index} is out of range for an axis of size {size}");
    Ok(if index < 0 { index + size } else { index })
}

/// The first position, the number of positions, and the step.
fn resolve_slice([start, stop, step]: [i64; 3], size: usize) -> Result<(i64, usize, i64)> {
    let step = if step == OMITTED { 1 } else { step };
    ensure!(step != 0, Value, "the step of a slice cannot be 0");
    let size = size as i64;
    let (low, high) = if step > 0 { (0, size) } else { (-1, size - 1) };
    let bound = |bound: i64, default| match bound {
        OMITTED => default,
        _ if bound < 0 => (bound + size).max(low),
        _ => bound.min(high),
    };
    let start = bound(start, if step > 0 { low } else { high });
    let stop = bound(stop, if step > 0 { high } else { low });
    let len = (((stop - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs()) as usize;
    Ok((start, len, if len > 1 { step } else { 1 }))
}

/// What an index selects.
#[derive(Default)]
struct Selection {
    /// The offset of the first element, without the index arrays.
    origin: i64,
    /// The size and the stride of each axis that comes from a slice, or is new.
    axes: SmallVec<[(usize, i64); 6]>,
    /// Each index array, checked and not negative, with its stride.
    arrays: SmallVec<[(Array, i64); 2]>,
    /// How many of `axes` come before those of the index arrays.
    leading: usize,
}

impl Context<'_> {
    /// An array of indices that are all from 0 to below `size`.
    fn positions(&mut self, indices: &Array, size: usize) -> Result<Array> {
        let dtype = indices.dtype;
        let is_valid = dtype.is_integer() || indices.size() == 0;
        ensure!(is_valid, Index, "an array in an index must hold integers or booleans, not {dtype}");
        let indices = self.cast(indices, DType::I64)?;
        let values = self.values::<i64>(&indices)?;
        self.meter.charge_each(values.len(), 1)?;
        // The sign bit is set for an index below 0 or past the end. This form vectorises on every CPU.
        let last = size as i64 - 1;
        if values.iter().fold(0, |signs, &index| signs | index | last.wrapping_sub(index)) >= 0 {
            return Ok(indices);
        }
        let mut wrapped = self.uninitialized(values.len())?;
        for (wrapped, &index) in wrapped.iter_mut().zip(&*values) {
            *wrapped = position(index, size)?;
        }
        Ok(wrapped.into_array(&indices.shape))
    }

    fn selection(&mut self, shape: &[usize], items: &[Item<'_>]) -> Result<Selection> {
        let used: usize = items.iter().map(Item::axes).sum();
        ensure!(used <= shape.len(), Index, "there are {used} indices for an array with {} axes", shape.len());
        let ellipses = items.iter().filter(|item| matches!(item, Item::Ellipsis)).count();
        ensure!(ellipses <= 1, Index, "an index can have only one `...`");
        let stride = |axis: usize| shape[axis..].iter().product::<usize>() as i64;
        // Beside an array, an integer counts as one in deciding where the arrays' axes go.
        let is_advanced = |item: &Item<'_>| matches!(item, Item::Array(_) | Item::Integer(_));
        let first = items.iter().position(is_advanced).unwrap_or(0);
        let are_adjacent = !items[first..].iter().skip_while(|item| is_advanced(item)).any(is_advanced);

        let mut selection = Selection::default();
        let mut axis = 0;
        for (at, item) in items.iter().chain((ellipses == 0).then_some(&Item::Ellipsis)).enumerate() {
            if at == first && are_adjacent {
                selection.leading = selection.axes.len();
            }
            let end = axis + if matches!(item, Item::Ellipsis) { shape.len() - used } else { item.axes() };
            match *item {
                Item::Integer(index) => selection.origin += position(index, shape[axis])? * stride(end),
                Item::NewAxis => selection.axes.push((1, 0)),
                Item::Ellipsis => selection.axes.extend((axis..end).map(|axis| (shape[axis], stride(axis + 1)))),
                Item::Slice(slice) => {
                    let (start, len, step) = resolve_slice(slice, shape[axis])?;
                    selection.origin += start * stride(end);
                    selection.axes.push((len, step * stride(end)));
                }
                Item::Array(mask) if mask.dtype == DType::Bool => {
                    let (given, wanted) = (&mask.shape[..], &shape[axis..end]);
                    ensure!(given == wanted, Index, "a mask of shape {} does not fit {}", tuple(given), tuple(wanted));
                    selection.arrays.push((self.flatnonzero(mask)?, stride(end)));
                }
                Item::Array(indices) => selection.arrays.push((self.positions(indices, shape[axis])?, stride(end))),
            }
            axis = end;
        }
        Ok(selection)
    }

    /// The shape of what an index selects, and where those elements are unless there are none.
    fn runs(&mut self, shape: &[usize], items: &[Item<'_>]) -> Result<(Shape, Option<Runs>)> {
        let Selection { origin, mut axes, arrays, leading } = self.selection(shape, items)?;
        let shapes = arrays.iter().map(|(array, _)| array.shape());
        let common =
            broadcast_shapes(shapes).map_err(|_| invalid!(Index, "the arrays in the index do not broadcast"))?;
        let mut selected = Shape::from_iter(axes.iter().map(|axis| axis.0));
        selected.insert_from_slice(leading, &common);
        if checked_len(&selected)? == 0 {
            return Ok((selected, None));
        }

        let mut len = 1;
        let outer = if arrays.is_empty() { 0 } else { leading };
        while let Some(&(size, _)) = axes[outer..].last().filter(|&&(size, stride)| size == 1 || stride == len as i64) {
            len *= size;
            axes.pop();
        }
        if let ([(array, stride)], [], 0) = (&arrays[..], &axes[..], origin) {
            return Ok((selected, Some(Runs { starts: self.values(array)?, step: *stride as usize, len })));
        }

        let mut offsets = self.zeros::<i64>(common.iter().product())?;
        for (array, stride) in &arrays {
            let array = self.broadcast_to(array, &common)?;
            let positions = self.values::<i64>(&array)?;
            self.meter.charge_each(positions.len(), 1)?;
            offsets.iter_mut().zip(&*positions).for_each(|(offset, position)| *offset += position * stride);
        }
        let mut starts = self.uninitialized::<i64>(selected.iter().product::<usize>() / len)?;
        self.meter.charge_each(starts.len(), 4)?;
        starts[0] = origin;
        let mut filled = 1;
        // From the innermost axis outwards, each repeats all that is filled so far.
        let mut extend = |size: usize, offset: &dyn Fn(usize) -> i64| {
            for at in (0..size).rev() {
                let offset = offset(at);
                (0..filled).for_each(|inner| starts[at * filled + inner] = starts[inner] + offset);
            }
            filled *= size;
        };
        let axes_of = |axes: &[(usize, i64)]| Vec::from_iter(axes.iter().copied().filter(|axis| axis.0 > 1).rev());
        axes_of(&axes[outer..]).into_iter().for_each(|(size, stride)| extend(size, &|at| at as i64 * stride));
        extend(offsets.len(), &|at| offsets[at]);
        axes_of(&axes[..outer]).into_iter().for_each(|(size, stride)| extend(size, &|at| at as i64 * stride));
        let starts: Slice<i64> = self.values(&starts.into_vector())?;
        Ok((selected, Some(Runs { starts, step: 1, len })))
    }

    fn gather(&mut self, x: &Array, items: &[Item<'_>]) -> Result<Array> {
        let (shape, runs) = self.runs(&x.shape, items)?;
        let Some(runs) = runs else { return self.copy_of(x.dtype, &shape, &[]) };
        if runs.len == x.size() && runs.starts.len() == 1 {
            return Ok(x.reshaped(&shape));
        }
        let data = x.data().clone();
        // A gather reads bytes, so unaligned data needs no copy.
        let source = if let Data::Stored(storage) = data { storage } else { self.store(x)? };
        self.defer(x.dtype, &shape, Operation::Gather { source, runs })
    }

    pub(super) fn get_item(&mut self, x: &Array, arrays: &[Array], index: &[i64]) -> Result<Array> {
        self.gather(x, &decode(arrays, index)?)
    }

    /// The elements at these indices along one axis.
    pub fn take(&mut self, x: &Array, indices: &Array, axis: usize) -> Result<Array> {
        self.gather(x, &Vec::from_iter(std::iter::repeat_n(WHOLE, axis).chain([Item::Array(indices)])))
    }

    /// `arrays` are the array that `handle` stands for, the values, and those of the index. The handle is dropped,
    /// so that the array can be changed in place unless something else has its elements.
    pub(super) fn set_item(&mut self, handle: u64, mut arrays: Vec<Array>, index: &[i64]) -> Result<Array> {
        let x = arrays.remove(0);
        let (dtype, shape) = (x.dtype, x.shape.clone());
        let values = self.convert(&arrays[0], dtype)?;
        let items = decode(&arrays[1..], index)?;
        if let [Item::Array(mask)] = items[..]
            && (mask.dtype, &mask.shape, values.size()) == (DType::Bool, &shape, 1)
        {
            let changed = self.select(mask, &[values.reshaped(&[]), x], dtype)?;
            self.remove(handle);
            return Ok(changed);
        }

        let (selected, runs) = self.runs(&shape, &items)?;
        let surplus = values.shape.len().saturating_sub(selected.len());
        let ones = values.shape[..surplus].iter().take_while(|&&size| size == 1).count();
        let values = self.broadcast_to(&values.reshaped(&values.shape[ones..]), &selected)?;
        let values = self.store(&values)?;
        self.meter.charge_each(selected.iter().product(), 4)?;
        self.remove(handle);
        let Some(Runs { starts, step, len }) = runs else { return Ok(x) };
        let mut buffer = self.writable(x)?;
        with_width!(dtype.bits() / 8, W => {
            let out = buffer.as_chunks_mut::<W>().0;
            let values = values.as_ref().as_chunks::<W>().0;
            match len {
                1 => starts.iter().zip(values).for_each(|(&start, &value)| out[start as usize * step] = value),
                _ => (starts.iter().zip(values.chunks(len)))
                    .for_each(|(&start, run)| out[start as usize * step..][..len].copy_from_slice(run)),
            }
        });
        Ok(Array::from_buffer(dtype, &shape, buffer))
    }
}
