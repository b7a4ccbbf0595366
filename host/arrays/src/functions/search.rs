//! Finding and counting elements.

use tensorcell_ir::{DType, Element};

use super::sort::{Sortable, key_range, with_sortable};
use crate::array::checked_len;
use crate::error::{ensure, tuple};
use crate::expression::{CHUNK, vectorized};
use crate::promotion::common_type;
use crate::{Array, Context, Result, Values};

/// A set of keys with a bit for each in their range, as node ids allow.
pub(super) struct BitSet {
    least: u64,
    words: Values<u64>,
}

impl BitSet {
    /// `before` is scratch space, with an element for each word.
    #[inline(always)]
    fn ranks(&self, before: &mut [u32], keys: &[u64], ranks: &mut [i64]) -> usize {
        let (least, words) = (self.least, &*self.words);
        let mut len = 0;
        for (before, word) in before.iter_mut().zip(words) {
            *before = len;
            len += word.count_ones();
        }
        for (rank, key) in ranks.iter_mut().zip(keys) {
            let (word, bit) = (((key - least) / 64) as usize, (key - least) % 64);
            *rank = (before[word] + (words[word] & ((1 << bit) - 1)).count_ones()).into();
        }
        len as usize
    }
}

impl Context<'_> {
    /// The set of these keys, unless making it takes longer than a sort or a search for each of `lookups` would.
    pub(super) fn bit_set(&mut self, keys: &[u64], lookups: usize) -> Result<Option<BitSet>> {
        self.meter.charge_each(keys.len(), 3)?;
        let (least, greatest) = key_range(keys);
        if keys.is_empty() || keys.len() > u32::MAX as usize || (greatest - least) / 64 > 4 * lookups as u64 {
            return Ok(None);
        }
        let mut words = self.zeros::<u64>(((greatest - least) / 64) as usize + 1)?;
        let slots = &mut *words;
        keys.iter().map(|key| key - least).for_each(|bit| slots[(bit / 64) as usize] |= 1 << (bit % 64));
        Ok(Some(BitSet { least, words }))
    }

    /// Writes how many keys of the set are below each of `keys`, which are in it. Returns the size of the set.
    pub(super) fn ranks(&mut self, set: &BitSet, keys: &[u64], ranks: &mut [i64]) -> Result<usize> {
        let mut before = self.uninitialized::<u32>(set.words.len())?;
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("popcnt") {
            #[target_feature(enable = "popcnt")]
            fn with_popcnt(set: &BitSet, before: &mut [u32], keys: &[u64], ranks: &mut [i64]) -> usize {
                set.ranks(before, keys, ranks)
            }
            // SAFETY: this CPU has the instruction.
            #[allow(unsafe_code)]
            return Ok(unsafe { with_popcnt(set, &mut before, keys, ranks) });
        }
        Ok(set.ranks(&mut before, keys, ranks))
    }

    pub(super) fn isin(&mut self, x: &Array, wanted: &Array) -> Result<Array> {
        let dtype = common_type([&x.reshaped(&x.shape), &wanted.reshaped(&wanted.shape)])?;
        // float64 would round int64 and uint64. As int64, an element that both types hold is one that is not negative.
        let has_mixed_signs = dtype.is_float() && x.dtype.is_integer() && wanted.dtype.is_integer();
        let dtype = if has_mixed_signs { DType::I64 } else { dtype };
        let mut wanted = self.cast(wanted, dtype)?;
        if has_mixed_signs {
            let operands = [wanted.clone(), self.scalar(0i64)?];
            let is_in_both = self.function("greater_equal", &operands)?;
            wanted = self.take(&wanted, &is_in_both, 0)?;
        }
        let mut keys = self.keys(&wanted)?;
        // NaN equals nothing.
        let nan = with_sortable!(dtype, T => dtype.is_float().then_some(u64::MAX >> (64 - T::KEY_BITS)));
        let mut found = self.uninitialized::<u8>(x.size())?;
        let x = self.cast(x, dtype)?;
        if let Some(BitSet { least, words }) = self.bit_set(&keys, x.size())?.filter(|_| nan.is_none()) {
            let words = &*words;
            self.for_each_key(&x, 2, |first, keys| {
                for (found, key) in found[first..].iter_mut().zip(keys) {
                    let bit = key.wrapping_sub(least);
                    *found = words.get((bit / 64) as usize).map_or(0, |word| (word >> (bit % 64)) as u8 & 1);
                }
            })?;
        } else {
            let depth = u64::from(keys.len().max(2).ilog2());
            self.meter.charge_each(keys.len(), depth)?;
            keys.sort_unstable();
            self.for_each_key(&x, 2 * depth, |first, chunk| {
                let is_in = |key: &u64| Some(*key) != nan && keys.binary_search(key).is_ok();
                found[first..].iter_mut().zip(chunk).for_each(|(found, key)| *found = is_in(key).into());
            })?;
        }
        Ok(found.into_array(&x.shape).into_booleans())
    }

    pub(super) fn searchsorted(&mut self, sorted: &Array, values: &Array, right: bool) -> Result<Array> {
        ensure!(
            sorted.shape.len() == 1,
            Value,
            "the sorted array must have one axis, not shape {}",
            tuple(&sorted.shape)
        );
        let dtype = common_type([sorted, &values.reshaped(&values.shape)])?;
        let values = self.cast(values, dtype)?;
        let mut places = self.uninitialized::<i64>(values.size())?;
        let fuel = 4 * u64::from(sorted.size().max(2).ilog2());
        with_sortable!(dtype, T => {
            let sorted = self.values::<T>(sorted)?;
            self.for_each_key(&values, fuel, |first, keys| {
                for (place, &key) in places[first..].iter_mut().zip(keys) {
                    *place = sorted.partition_point(|value| (value.key() < key) | (right & (value.key() == key))) as i64;
                }
            })?;
        });
        Ok(places.into_array(&values.shape))
    }

    /// The indices of the elements that are not zero, in an array that is read as having one axis.
    pub fn flatnonzero(&mut self, x: &Array) -> Result<Array> {
        let mask = self.cast(x, DType::Bool)?;
        let mask = self.values::<u8>(&mask)?;
        self.meter.charge_each(mask.len(), 1)?;
        let in_chunk = |chunk: &[u8]| chunk.iter().map(|&byte| u8::from(byte != 0)).sum::<u8>() as usize;
        let count: usize = mask.chunks(128).map(in_chunk).sum();
        // Every index is written, and only those of true elements are kept, so the inner loop does not branch.
        let mut indices = self.zeros::<i64>(count + 1)?;
        let out = &mut *indices;
        let mut next = 0;
        for (number, block) in mask.chunks(16).enumerate().filter(|(_, block)| **block != [0; 16]) {
            for (at, &byte) in (16 * number as i64..).zip(block) {
                out[next] = at;
                next = count.min(next + usize::from(byte != 0));
            }
        }
        indices.truncate(count);
        Ok(indices.into_vector())
    }

    pub(super) fn bincount(&mut self, x: &Array, weights: Option<&Array>, least: i64) -> Result<Array> {
        ensure!(x.shape.len() == 1, Value, "the array must have one axis, not shape {}", tuple(&x.shape));
        ensure!(least >= 0, Value, "the least length cannot be negative");
        let bins = if x.dtype == DType::Bool { self.values(x)? } else { self.integers(x, "the elements")? };
        self.meter.charge_each(bins.len(), 3)?;
        let greatest = vectorized!(bins.iter().fold(0, |most, &bin| most.max(bin as u64)));
        let len = greatest.saturating_add(u64::from(!bins.is_empty())).max(least as u64);
        ensure!(len <= 1 << 63, Value, "the elements cannot be negative");
        let len = checked_len(&[usize::try_from(len).unwrap_or(usize::MAX)])?;
        let Some(weights) = weights else {
            let mut counts = self.zeros::<i64>(len)?;
            let out = &mut *counts;
            bins.iter().for_each(|&bin| out[bin as usize] += 1);
            return Ok(counts.into_vector());
        };
        let (given, wanted) = (&weights.shape, &x.shape);
        ensure!(given == wanted, Value, "the weights have shape {}, not {}", tuple(given), tuple(wanted));
        let weights = self.cast(weights, f64::DTYPE)?;
        let mut sums = self.zeros::<f64>(len)?;
        let out = &mut *sums;
        self.for_each_chunk(&weights, CHUNK / 8, 1, |first, bytes| {
            let weights = bytemuck::cast_slice::<u8, f64>(bytes);
            bins[first..].iter().zip(weights).for_each(|(&bin, weight)| out[bin as usize] += weight);
            Ok(())
        })?;
        Ok(sums.into_vector())
    }
}
