//! Attention masks: a bias that is added to the scores, and bounds on the keys' positions.

use std::ops::Range;

use crate::framework::broadcast::broadcast_strides;

/// Elements that broadcast to batch, heads, queries and keys.
#[derive(Clone, Copy)]
pub(super) struct PerScore<'a, T> {
    values: &'a [T],
    strides: [usize; 4],
}

impl<'a, T: Copy + PartialEq> PerScore<'a, T> {
    /// `None` if all are `neutral`, as for a batch without padding. That saves every head from applying them.
    pub fn new(values: &'a [T], shape: &[usize], neutral: T) -> Option<Self> {
        let strides = broadcast_strides(shape, 4);
        let is_neutral = |part: &[T]| part.iter().fold(true, |all, &value| all & (value == neutral));
        (!values.chunks(256).all(is_neutral)).then(|| Self { values, strides: [0, 1, 2, 3].map(|axis| strides[axis]) })
    }

    /// The elements for a non-empty range of keys, or a single element if it is broadcast to all of them.
    #[inline(always)]
    pub fn row(&self, [batch, head, query]: [usize; 3], keys: Range<usize>) -> &'a [T] {
        let row = &self.values[batch * self.strides[0] + head * self.strides[1] + query * self.strides[2]..];
        if self.strides[3] == 0 { &row[..1] } else { &row[keys] }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Mask<'a> {
    /// Booleans. Where one is false, the score is zero before the bias is added, whatever the key holds.
    pub keep: Option<PerScore<'a, u8>>,
    pub bias: Option<PerScore<'a, f32>>,
    /// The keys from this one on are masked.
    pub end: Option<usize>,
    /// How many keys each item of the batch has. Its queries are then at the last of those positions.
    pub lengths: Option<&'a [i64]>,
    /// The position of the first query, where there are no lengths.
    pub offset: usize,
    /// How many positions before its own a query sees.
    pub before: Option<i64>,
    /// How many after it. Zero makes the attention causal.
    pub after: Option<i64>,
}

impl Mask<'_> {
    /// Whether some queries may see fewer keys than others.
    pub fn varies_by_query(&self) -> bool {
        self.before.or(self.after).is_some() || self.bias.is_some_and(|bias| bias.strides[2] != 0)
    }

    /// How many of `keys` an item of the batch has, without its padding.
    pub fn length(&self, batch: usize, keys: usize) -> usize {
        self.lengths.map_or(keys, |lengths| lengths[batch].clamp(0, keys as i64) as usize)
    }

    /// Whether, for the given number of `queries`, each of `keys` is out of bounds or has a bias of at most `low`.
    pub fn masks_all(&self, [batch, head, query]: [usize; 3], queries: usize, keys: Range<usize>, low: f32) -> bool {
        let keys = self.visible(batch, query, queries, keys);
        let is_low = |row: &[f32]| row[0] <= low && row.iter().fold(true, |all, &bias| all & (bias <= low));
        keys.is_empty() || self.bias.is_some_and(|bias| is_low(bias.row([batch, head, query], keys)))
    }

    /// The part of `keys` that is within the bounds of one query, given the number of `queries`.
    #[inline(always)]
    pub fn visible(&self, batch: usize, query: usize, queries: usize, keys: Range<usize>) -> Range<usize> {
        let length = self.lengths.map(|lengths| lengths[batch]);
        let first = length.map_or(self.offset as i64, |length| length.saturating_sub(queries as i64));
        let position = first.saturating_add(query as i64);
        let start = self.before.map_or(0, |before| position.saturating_sub(before));
        let end = self.after.map_or(i64::MAX, |after| position.saturating_add(after).saturating_add(1));
        let end = end.min(length.unwrap_or(end)).min(self.end.map_or(end, |end| end as i64));
        let [start, end] = [start, end].map(|bound| bound.clamp(keys.start as i64, keys.end as i64) as usize);
        start..end.max(start)
    }
}
