//! What hides keys from queries: numbers that are added to the scores, and bounds on the keys' positions.

use std::ops::Range;

use crate::broadcast::broadcast_strides;

/// Numbers that broadcast to batch, heads, queries and keys.
#[derive(Clone, Copy)]
pub(super) struct Bias<'a> {
    values: &'a [f32],
    strides: [usize; 4],
}

impl<'a> Bias<'a> {
    /// `None` if all are zero, as they are for a batch without padding. Every head would add them again.
    pub fn new(values: &'a [f32], shape: &[usize]) -> Option<Self> {
        let strides = broadcast_strides(shape, 4);
        let is_zero = |part: &[f32]| part.iter().fold(true, |all, &value| all & (value == 0.0));
        (!values.chunks(256).all(is_zero)).then(|| Self { values, strides: [0, 1, 2, 3].map(|axis| strides[axis]) })
    }

    /// What is added for some keys, of which there is at least one. It is one number if that holds for them all.
    #[inline(always)]
    pub fn row(&self, [batch, head, query]: [usize; 3], keys: Range<usize>) -> &'a [f32] {
        let row = &self.values[batch * self.strides[0] + head * self.strides[1] + query * self.strides[2]..];
        if self.strides[3] == 0 { &row[..1] } else { &row[keys] }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Mask<'a> {
    pub bias: Option<Bias<'a>>,
    /// The keys from this one on are hidden.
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
    pub fn is_uneven(&self) -> bool {
        self.before.or(self.after).is_some() || self.bias.is_some_and(|bias| bias.strides[2] != 0)
    }

    /// The part of `keys` that the bounds leave to one of so many `queries`.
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
