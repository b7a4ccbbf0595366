//! Sorting and selecting, on integer keys that order as the elements do.

use tensorcell_ir::{DType, Element};

use crate::error::{ensure, tuple};
use crate::expression::{CHUNK, vectorized};
use crate::{Array, Context, Result, Values};

/// A type whose values can be sorted by a key. Both zeros have one key, and every NaN has the highest.
pub(super) trait Sortable: Element {
    /// How many low bits the keys use.
    const KEY_BITS: u32 = 8 * size_of::<Self>() as u32;

    fn key(self) -> u64;
}

impl Sortable for u64 {
    #[inline]
    fn key(self) -> u64 {
        self
    }
}

impl Sortable for i64 {
    #[inline]
    fn key(self) -> u64 {
        (self ^ i64::MIN) as u64
    }
}

macro_rules! sortable_floats {
    ($($float:ty: $signed:ty, $unsigned:ty;)*) => {$(
        impl Sortable for $float {
            #[inline]
            fn key(self) -> u64 {
                let bits = (self + 0.0).to_bits() as $signed;
                let key = (bits ^ (bits >> (<$signed>::BITS - 1) | <$signed>::MIN)) as $unsigned;
                (if self.is_nan() { <$unsigned>::MAX } else { key }).into()
            }
        }
    )*};
}

sortable_floats!(f32: i32, u32; f64: i64, u64;);

/// Evaluates `$body` with `$T` as the [`Sortable`] type that holds all values of `$dtype`.
macro_rules! with_sortable {
    ($dtype:expr, $T:ident => $body:expr) => {
        match $dtype {
            tensorcell_ir::DType::U64 => {
                type $T = u64;
                $body
            }
            tensorcell_ir::DType::F64 => {
                type $T = f64;
                $body
            }
            dtype if dtype.is_float() => {
                type $T = f32;
                $body
            }
            _ => {
                type $T = i64;
                $body
            }
        }
    };
}

pub(super) use with_sortable;

/// The least and the greatest key.
pub(super) fn key_range(keys: &[u64]) -> (u64, u64) {
    vectorized!(keys.iter().fold((u64::MAX, 0), |(least, greatest), &key| (least.min(key), greatest.max(key))))
}

fn bits_of(value: u64) -> u32 {
    u64::BITS - value.leading_zeros()
}

/// A stable sort by `bits` bits, the lowest of which is bit `shift`. `spare` is as long as `items`.
fn radix_sort<'a>(mut items: &'a mut [u64], mut spare: &'a mut [u64], shift: u32, bits: u32) {
    const MAX_DIGIT_BITS: u32 = 11;
    const DIGITS: usize = 1 << MAX_DIGIT_BITS;
    let passes = bits.div_ceil(MAX_DIGIT_BITS);
    for pass in 0..passes {
        let digit_bits = bits.div_ceil(passes);
        let mask = ((1 << digit_bits) - 1) % DIGITS;
        let digit = |item: u64| (item >> (shift + pass * digit_bits)) as usize & mask;
        let mut next = [0usize; DIGITS];
        items.iter().for_each(|&item| next[digit(item)] += 1);
        next.iter_mut().fold(0, |start, count| start + std::mem::replace(count, start));
        for &item in items.iter() {
            let place = &mut next[digit(item)];
            spare[*place] = item;
            *place += 1;
        }
        std::mem::swap(&mut items, &mut spare);
    }
    if passes % 2 == 1 {
        spare.copy_from_slice(items);
    }
}

/// Merges the sorted first `middle` items with the sorted rest, from the end. `spare` is as long as the rest.
fn merge(items: &mut [u64], middle: usize, spare: &mut [u64]) {
    spare.copy_from_slice(&items[middle..]);
    let mut left = middle;
    let mut right = spare.len();
    while left > 0 && right > 0 {
        let (from_left, from_right) = (items[left - 1], spare[right - 1]);
        items[left + right - 1] = from_left.max(from_right);
        left -= usize::from(from_left > from_right);
        right -= usize::from(from_left <= from_right);
    }
    items[..right].copy_from_slice(&spare[..right]);
}

/// Sorts words that have a key of `key_bits` above a rising index of `index_bits`. `spare` is as long.
///
/// A sorted beginning is not sorted again, so adding a few elements to a large set is fast.
fn sort_words(words: &mut [u64], spare: &mut [u64], index_bits: u32, key_bits: u32) {
    const FEWEST_FOR_RADIX: usize = 1024;
    const MOST_BITS_FOR_RADIX: u32 = 44;
    let sorted = words.windows(2).position(|pair| pair[0] > pair[1]).map_or(words.len(), |last| last + 1);
    let sorted = if sorted >= words.len() / 4 { sorted } else { 0 };
    let (rest, spare) = (&mut words[sorted..], &mut spare[sorted..]);
    if rest.len() >= FEWEST_FOR_RADIX && key_bits <= MOST_BITS_FOR_RADIX {
        radix_sort(rest, spare, index_bits, key_bits);
    } else {
        rest.sort_unstable();
    }
    if sorted > 0 {
        merge(words, sorted, spare);
    }
}

impl Context<'_> {
    /// Visits the keys of the elements, some at a time, with the number of the first.
    pub(super) fn for_each_key(&mut self, x: &Array, fuel: u64, mut visit: impl FnMut(usize, &[u64])) -> Result<()> {
        let mut keys = self.uninitialized::<u64>(x.size().min(CHUNK / 8))?;
        with_sortable!(x.dtype, T => {
            let x = self.cast(x, T::DTYPE)?;
            self.for_each_chunk(&x, keys.len(), fuel + 1, |first, bytes| {
                let values: &[T] = bytemuck::cast_slice(bytes);
                vectorized!(keys.iter_mut().zip(values).for_each(|(key, value)| *key = value.key()));
                visit(first, &keys[..values.len()]);
                Ok(())
            })
        })
    }

    pub(super) fn keys(&mut self, x: &Array) -> Result<Values<u64>> {
        let mut all = self.uninitialized::<u64>(x.size())?;
        self.for_each_key(x, 0, |first, keys| all[first..][..keys.len()].copy_from_slice(keys))?;
        Ok(all)
    }

    /// The order that sorts each row of `len` keys, with equal keys in their order. With `kth`, it only partitions each
    /// row around that place. The keys are left in that order, less some constant.
    pub(super) fn order(&mut self, keys: &mut [u64], len: usize, kth: Option<usize>) -> Result<Values<i64>> {
        let mut order = self.uninitialized::<i64>(keys.len())?;
        if keys.is_empty() {
            return Ok(order);
        }
        let (least, greatest) = key_range(keys);
        let key_bits = bits_of(greatest - least);
        let index_bits = bits_of(len as u64 - 1);
        let fits_one_word = key_bits + index_bits <= u64::BITS;
        let mut pairs = self.uninitialized::<u128>(if fits_one_word { 0 } else { len })?;
        for (keys, order) in keys.chunks_mut(len).zip(order.chunks_mut(len)) {
            self.meter.charge_each(len, u64::from(if kth.is_some() { 8 } else { 4 + index_bits }))?;
            if fits_one_word {
                vectorized!(keys.iter_mut().zip(0..).for_each(|(key, at)| *key = (*key - least) << index_bits | at));
                match kth {
                    Some(kth) => _ = keys.select_nth_unstable(kth),
                    None => sort_words(keys, bytemuck::cast_slice_mut(order), index_bits, key_bits),
                }
                vectorized!(for (out, word) in order.iter_mut().zip(keys) {
                    *out = (*word & ((1 << index_bits) - 1)) as i64;
                    *word >>= index_bits;
                });
            } else {
                pairs.iter_mut().zip(&*keys).zip(0..).for_each(|((pair, &key), at)| *pair = u128::from(key) << 64 | at);
                match kth {
                    Some(kth) => _ = pairs.select_nth_unstable(kth),
                    None => pairs.sort_unstable(),
                }
                for ((out, key), &pair) in order.iter_mut().zip(keys).zip(&*pairs) {
                    *out = pair as i64;
                    *key = (pair >> 64) as u64;
                }
            }
        }
        Ok(order)
    }

    /// The indices that sort the last axis, or that partition it around place `kth`.
    pub fn argsort(&mut self, x: &Array, descending: bool, kth: Option<i64>) -> Result<Array> {
        ensure!(!x.shape.is_empty(), Index, "the array has no axis to sort");
        let len = x.shape[x.shape.len() - 1];
        let kth = kth.map(|kth| if kth < 0 { kth + len as i64 } else { kth });
        let is_valid = |kth: i64| x.size() == 0 || (0..len as i64).contains(&kth);
        ensure!(kth.is_none_or(is_valid), Value, "k is out of range for an array of shape {}", tuple(&x.shape));
        let mut keys = self.keys(x)?;
        if descending {
            keys.iter_mut().for_each(|key| *key = !*key);
        }
        Ok(self.order(&mut keys, len, kth.map(|kth| kth as usize))?.into_array(&x.shape))
    }

    /// The elements that a sort would put at these ranks. A first pass counts the keys by their highest bits, and a
    /// second keeps only those that can have one of the ranks, so the array is never copied.
    pub(super) fn order_statistics(&mut self, x: &Array, ranks: &[i64]) -> Result<Array> {
        let size = x.size();
        ensure!(ranks.iter().all(|rank| (0..size as i64).contains(rank)), Value, "a rank is not below the size {size}");
        let digit_bits = bits_of(size as u64 / 8).clamp(1, 16);
        let shift = with_sortable!(x.dtype, T => T::KEY_BITS) - digit_bits;
        let mut counts = self.zeros::<u64>(1 << digit_bits)?;
        self.for_each_key(x, 2, |_, keys| keys.iter().for_each(|key| counts[(key >> shift) as usize] += 1))?;

        let mut below = 0;
        let ends = self.collect(counts.iter().map(|count| {
            below += count;
            below
        }))?;
        self.meter.charge_each(ranks.len(), 50)?;
        let bucket_of = |rank: i64| ends.partition_point(|&end| end <= rank as u64);
        let mut is_kept = self.zeros::<u8>(counts.len())?;
        ranks.iter().for_each(|&rank| is_kept[bucket_of(rank)] = 1);
        // How many elements are left out below each bucket.
        let mut left_out = 0;
        let skipped = self.collect(counts.iter().zip(&*is_kept).map(|(count, &is_kept)| {
            left_out += count * u64::from(1 - is_kept);
            left_out
        }))?;

        with_sortable!(x.dtype, T => {
            let mut kept = self.uninitialized::<T>(size - left_out as usize)?;
            let mut slots = kept.iter_mut();
            x.forget_evaluation();
            let widened = self.cast(x, T::DTYPE)?;
            self.for_each_chunk(&widened, CHUNK / 8, 2, |_, bytes| {
                let values = bytemuck::cast_slice::<u8, T>(bytes).iter();
                let wanted = values.filter(|value| is_kept[(value.key() >> shift) as usize] != 0);
                wanted.zip(&mut slots).for_each(|(value, slot)| *slot = *value);
                Ok(())
            })?;
            slots.for_each(|slot| *slot = T::default());
            let mut found = self.uninitialized::<T>(ranks.len())?;
            // One sort costs about as much as a selection for each bit of the length.
            let depth = bits_of(kept.len() as u64) as usize;
            let is_sorted = ranks.len() > depth;
            self.meter.charge_each(kept.len(), 4 * ranks.len().min(depth) as u64)?;
            if is_sorted {
                kept.sort_unstable_by_key(|value| value.key());
            }
            for (found, &rank) in found.iter_mut().zip(ranks) {
                let place = rank as usize - skipped[bucket_of(rank)] as usize;
                if !is_sorted {
                    kept.select_nth_unstable_by_key(place, |value| value.key());
                }
                *found = kept[place];
            }
            self.cast(&found.into_vector(), x.dtype)
        })
    }

    /// The distinct elements in order. Then, as `wanted` says: where each occurs first, which one each element is, and
    /// how often each occurs. A fourth flag makes each NaN distinct.
    pub(super) fn unique(&mut self, x: &Array, wanted: &[i64]) -> Result<Vec<Array>> {
        let flat = x.reshaped(&[x.size()]);
        self.store(&flat)?;
        let is_wanted = |at: usize| wanted.get(at).is_some_and(|&flag| flag != 0);
        let mut keys = self.keys(&flat)?;
        if is_wanted(3) && x.dtype.is_float() {
            // No number has a key above that of infinity, and more keys lie there than an array has elements.
            let (infinity, nan) = match x.dtype {
                DType::F64 => (f64::INFINITY.key(), f64::NAN.key()),
                _ => (f32::INFINITY.key(), f32::NAN.key()),
            };
            keys.iter_mut().filter(|key| **key == nan).zip(infinity + 1..).for_each(|(key, own)| *key = own);
        }
        let mut inverse = self.uninitialized::<i64>(keys.len())?;
        let mut firsts = self.uninitialized::<i64>(keys.len())?;
        let count = if let Some(set) = self.bit_set(&keys, keys.len())? {
            self.meter.charge_each(keys.len(), 4)?;
            let count = self.ranks(&set, &keys, &mut inverse)?;
            let firsts = &mut *firsts;
            inverse.iter().enumerate().rev().for_each(|(at, &rank)| firsts[rank as usize] = at as i64);
            count
        } else {
            let order = self.order(&mut keys, flat.size(), None)?;
            let (inverse, firsts) = (&mut *inverse, &mut *firsts);
            let mut previous = !keys.first().copied().unwrap_or(0);
            let mut distinct = 0;
            for (&at, &key) in order.iter().zip(&*keys) {
                // A slot is overwritten until the next distinct key claims it, so the loop does not branch.
                firsts[distinct] = at;
                distinct += usize::from(std::mem::replace(&mut previous, key) != key);
                inverse[at as usize] = distinct as i64 - 1;
            }
            distinct
        };
        firsts.truncate(count);
        let firsts = firsts.into_vector();
        let inverse = inverse.into_vector();
        let mut results = vec![self.take(&flat, &firsts, 0)?];
        results.extend(is_wanted(0).then_some(firsts));
        results.extend(is_wanted(1).then(|| inverse.reshaped(&x.shape)));
        results.extend(is_wanted(2).then(|| self.bincount(&inverse, None, 0)).transpose()?);
        Ok(results)
    }
}
