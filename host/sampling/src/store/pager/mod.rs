//! Reads of a graph that is mapped from a file. Each block is verified when it is first read, and reads of pages that
//! are not in memory overlap.
//!
//! Whatever reads a graph's array must first *load* the elements that it wants, or *verify* the whole array. The
//! [`Pager`] finds an array by its address, so both do nothing for one that is not in the file.

mod blocks;

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use tensorcell_ir::{Bytes, DType, Tensor, memory};
use tensorcell_sandbox::Cancel;

use self::blocks::Blocks;
pub use self::blocks::CHECKSUM_BLOCK;
pub(crate) use self::blocks::Constraint;
use super::{Int, Ints, with_ints};
use crate::error::{ensure, poll};
use crate::memory::{gather, search};
use crate::residency::{Observation, Residency, read_ahead};
use crate::{Error, Result};

/// The arrays of one mapped file. By default there are none. Clones share what has been verified.
#[derive(Clone, Default)]
pub struct Pager(Option<Arc<File>>);

struct File {
    path: PathBuf,
    /// In order of address. None is empty.
    arrays: Vec<Blocks>,
    residency: Residency,
}

impl Pager {
    /// Each array comes with a little-endian CRC-32 for each [`CHECKSUM_BLOCK`], unless it needs no more verifying.
    pub fn new(path: PathBuf, mut arrays: Vec<(Bytes, Option<Bytes>)>) -> Result<Self> {
        arrays.retain(|(bytes, _)| !bytes.is_empty());
        arrays.sort_unstable_by_key(|(bytes, _)| bytes.as_ptr());
        let are_apart = arrays.windows(2).all(|pair| pair[0].0.as_ptr_range().end <= pair[1].0.as_ptr());
        ensure!(are_apart, "the graph file is damaged: two arrays overlap");
        let fits = |(bytes, checksums): &(Bytes, Option<Bytes>)| {
            checksums.as_ref().is_none_or(|all| all.len() == bytes.len().div_ceil(CHECKSUM_BLOCK) * size_of::<u32>())
        };
        ensure!(arrays.iter().all(fits), "there must be a checksum for each block of an array");
        let blocks = |(bytes, checksums): (_, Option<_>)| Blocks::new(bytes, checksums.unwrap_or_default());
        let arrays = Vec::from_iter(arrays.into_iter().map(blocks));
        Ok(Self((!arrays.is_empty()).then(|| File { path, arrays, residency: Residency::cold() }.into())))
    }

    /// The array that holds `data`, and the offset of `data` in it.
    #[inline]
    fn find<T>(&self, data: &[T]) -> Option<(&Blocks, usize)> {
        let arrays = &self.0.as_ref()?.arrays;
        let address = data.as_ptr().addr();
        let array = arrays[..arrays.partition_point(|array| array.bytes.as_ptr().addr() <= address)].last()?;
        let offset = address - array.bytes.as_ptr().addr();
        (offset < array.bytes.len()).then_some((array, offset))
    }

    #[inline]
    fn is_cold(&self) -> bool {
        self.0.as_ref().is_some_and(|file| file.residency.is_cold())
    }

    /// Whether `data` is in the file.
    pub(crate) fn holds<T>(&self, data: &[T]) -> bool {
        self.find(data).is_some()
    }

    /// Whether `data` can be read without loading it.
    #[inline]
    pub(crate) fn is_ready<T>(&self, data: &[T]) -> bool {
        self.find(data).is_none_or(|(array, _)| array.is_verified() && !self.is_cold())
    }

    /// Whether some of the array that holds `data` is yet to be verified.
    pub(crate) fn is_deferred<T>(&self, data: &[T]) -> bool {
        self.find(data).is_some_and(|(array, _)| !array.is_verified())
    }

    /// Notes whether this thread has to wait for the file until the result is dropped.
    #[inline]
    pub(crate) fn observe(&self) -> Option<Observation<'_>> {
        self.0.as_ref().map(|file| file.residency.observe())
    }

    pub(crate) fn damaged(&self, how: &'static str) -> Error {
        match &self.0 {
            Some(file) => Error::Damaged { path: file.path.clone(), how },
            None => Error::Invalid(format!("the graph is damaged: {how}")),
        }
    }

    /// Integers that are checked against `constraint`: block by block if they are yet to be verified, or else now.
    pub(crate) fn ints(&self, tensor: &Tensor, constraint: Constraint, what: &str, cancel: &Cancel) -> Result<Ints> {
        let ints = Ints::new(tensor, what)?;
        // Read as unsigned, a negative `i32` could be in range.
        let may_wrap =
            ints.0.dtype() == DType::I32 && matches!(constraint, Constraint::Below(bound) if bound > 1 << 31);
        let deferred = self.find(ints.0.bytes()).filter(|(array, _)| !array.is_verified() && !may_wrap);
        let is_deferred = deferred.is_some_and(|(array, _)| array.constraint.set((constraint, ints.is_wide())).is_ok());
        if !is_deferred {
            self.verify(tensor.bytes(), cancel)?;
        }
        match constraint {
            Constraint::Below(_) if is_deferred => {}
            Constraint::Below(bound) => ints.check_below(bound, what)?,
            Constraint::Offsets(len) => {
                let spans = ints.len() > 0 && self.get(&ints, 0)? == 0 && self.get(&ints, ints.len() - 1)? == len;
                ensure!(
                    spans && (is_deferred || with_ints!(ints, |offsets| offsets.is_sorted())),
                    "{what} must rise from 0 to the number of indices, which is {len}"
                );
            }
        }
        Ok(ints)
    }

    /// Verifies all of `data`, before a scan.
    pub(crate) fn verify<T>(&self, data: &[T], cancel: &Cancel) -> Result<()> {
        let Some((array, offset)) = self.find(data).filter(|(array, _)| !array.is_verified()) else { return Ok(()) };
        array.pending(offset..offset + size_of_val(data)).enumerate().try_for_each(|(step, block)| {
            poll(cancel, step)?;
            array.verify(block).map_err(|how| self.damaged(how))
        })
    }

    /// Verifies every array.
    pub(crate) fn verify_all(&self, cancel: &Cancel) -> Result<()> {
        self.0.iter().flat_map(|file| &file.arrays).try_for_each(|array| self.verify(&array.bytes, cancel))
    }

    /// Starts reading ranges of any bytes, in the file or not, and whatever verifying them will read.
    pub(crate) fn request(&self, bytes: &[u8], ranges: impl Iterator<Item = Range<usize>> + Clone) {
        read_ahead(bytes, ranges.clone());
        let Some((array, offset)) = self.find(bytes).filter(|(array, _)| !array.is_verified()) else { return };
        let blocks = memory::collect(ranges.flat_map(|range| array.pending(offset + range.start..offset + range.end)));
        let width = size_of::<u32>();
        read_ahead(&array.checksums, blocks.iter().map(|block| block * width..(block + 1) * width));
        let extents = blocks.iter().map(|&block| array.extent(block));
        read_ahead(&array.bytes, extents.filter(|extent| extent.len() > CHECKSUM_BLOCK));
    }

    /// Verifies ranges of any bytes, which are neither empty nor out of bounds.
    #[inline]
    pub(crate) fn verify_ranges(&self, bytes: &[u8], mut ranges: impl Iterator<Item = Range<usize>>) -> Result<()> {
        let Some((array, offset)) = self.find(bytes).filter(|(array, _)| !array.is_verified()) else { return Ok(()) };
        let verify = |range: Range<usize>| {
            array.pending(offset + range.start..offset + range.end).try_for_each(|block| array.verify(block))
        };
        ranges.try_for_each(verify).map_err(|how| self.damaged(how))
    }

    /// Loads ranges of elements. One that is out of bounds is ignored.
    #[inline]
    pub(crate) fn load_ranges<T: bytemuck::Pod>(
        &self,
        data: &[T],
        ranges: impl Iterator<Item = Range<usize>> + Clone,
    ) -> Result<()> {
        self.load_rows(bytemuck::cast_slice(data), size_of::<T>(), ranges)
    }

    /// Like [`load_ranges`](Self::load_ranges), for elements of `width` bytes.
    #[inline]
    pub(crate) fn load_rows(
        &self,
        bytes: &[u8],
        width: usize,
        ranges: impl Iterator<Item = Range<usize>> + Clone,
    ) -> Result<()> {
        if self.is_ready(bytes) {
            return Ok(());
        }
        let len = bytes.len() / width;
        let valid = ranges.filter(move |range| range.start < range.end && range.end <= len);
        let ranges = valid.map(move |range| range.start * width..range.end * width);
        if self.is_cold() {
            self.request(bytes, ranges.clone());
        } else if self.find(bytes).is_some_and(|(array, _)| array.is_nearly_verified()) {
            // A few blocks that no batch reads would otherwise make every read pay for a check.
            return self.verify(bytes, &Cancel::current());
        }
        self.verify_ranges(bytes, ranges)
    }

    /// Loads single elements. An index out of range is ignored.
    #[inline]
    pub(crate) fn load<T: bytemuck::Pod>(
        &self,
        data: &[T],
        indices: impl Iterator<Item = usize> + Clone,
    ) -> Result<()> {
        let Some((array, offset)) = self.find(data) else { return Ok(()) };
        // An aligned element lies in one block.
        let offsets = indices.clone().map(|index| offset.wrapping_add(index.wrapping_mul(size_of::<T>())));
        if !self.is_cold() && (array.is_verified() || !array.has_pending(offsets)) {
            return Ok(());
        }
        self.load_ranges(data, indices.map(|index| index..index.wrapping_add(1)))
    }

    /// Loads and reads one integer.
    #[inline]
    pub(crate) fn get(&self, ints: &Ints, index: usize) -> Result<usize> {
        with_ints!(ints, |ints| self.element(ints, index).map(Int::get))
    }

    /// Loads and reads one element. A single read has nothing to overlap with.
    #[inline]
    pub(crate) fn element<T: bytemuck::Pod>(&self, data: &[T], index: usize) -> Result<T> {
        if let Some((array, offset)) = self.find(&data[index..=index])
            && array.is_pending(offset)
        {
            array.verify(offset / CHECKSUM_BLOCK).map_err(|how| self.damaged(how))?;
        }
        Ok(data[index])
    }

    /// Loads and reads the integers at `indices`. An index out of range gives 0.
    pub(crate) fn look_up(&self, ints: &Ints, indices: &[usize]) -> Result<Vec<usize>> {
        Ok(with_ints!(ints, |ints| memory::collect(self.gather(ints, indices)?.map(|int| int.map_or(0, Int::get)))))
    }

    /// Like [`gather`], and loads the elements.
    #[inline(always)]
    pub(crate) fn gather<'a, T: bytemuck::Pod>(
        &self,
        data: &'a [T],
        indices: &'a [usize],
    ) -> Result<impl ExactSizeIterator<Item = Option<T>> + use<'a, T>> {
        self.load(data, indices.iter().copied())?;
        Ok(gather(data, indices))
    }

    /// Like [`search`], and loads what it reads. Unless a search ends past its range, that includes the result.
    #[inline]
    pub(crate) fn search<T: bytemuck::Pod>(
        &self,
        data: &[T],
        starts: &mut [usize],
        lens: &[u32],
        before: impl Fn(usize, T) -> bool,
    ) -> Result<()> {
        if self.is_ready(data) {
            search(data, starts, lens, before);
            return Ok(());
        }
        // Long ranges are halved together, one page each at a time, until the rest can be loaded whole.
        let mut lens = memory::copy(lens);
        let is_long = |len: u32| len as usize * size_of::<T>() > 2 * CHECKSUM_BLOCK;
        let mut long = Vec::from_iter((0..lens.len()).filter(|&at| is_long(lens[at])));
        while !long.is_empty() {
            self.load(data, long.iter().map(|&at| starts[at] + lens[at] as usize / 2))?;
            for &at in &long {
                let half = lens[at] / 2;
                if before(at, data[starts[at] + half as usize]) {
                    starts[at] += half as usize + 1;
                    lens[at] -= half + 1;
                } else {
                    lens[at] = half;
                }
            }
            long.retain(|&at| is_long(lens[at]));
        }
        self.load_ranges(data, starts.iter().zip(&lens).map(|(&start, &len)| start..start + len as usize))?;
        search(data, starts, &lens, before);
        Ok(())
    }
}
