//! Splits seeds into batches, each with its own random seed, so that any thread can draw any of them.

use std::num::NonZero;

use tensorcell_ir::{Bytes, Shape, Tensor, memory, split_mix};

use crate::features::row_width;
use crate::seeds::CheckedSeeds;
use crate::{Error, Request, Result, Sampler, Seeds};

/// How to split an epoch into batches.
#[derive(Debug, Clone, Copy)]
pub struct EpochOptions {
    /// Seeds per batch.
    pub batch_size: NonZero<usize>,
    /// Whether the seeds come in a random order.
    pub shuffle: bool,
    /// Whether a last batch that is not full is left out.
    pub drop_last: bool,
}

/// The requests of one pass over some seeds.
pub struct Epoch {
    whole: Request,
    order: Vec<i64>,
    batch_size: usize,
    len: usize,
}

/// The random number at `index` in the stream for `seed`.
fn stream(seed: u64, index: usize) -> u64 {
    split_mix(split_mix(seed, 0), index as u64 + 1)
}

/// The rows at these positions, of a small tensor in memory.
pub(crate) fn take_rows(all: &Tensor, positions: &[i64]) -> Tensor {
    let width = row_width(all);
    let mut rows = memory::with_capacity(positions.len() * width);
    positions.iter().for_each(|&at| rows.extend_from_slice(&all.bytes()[at as usize * width..][..width]));
    let mut shape = Shape::from_slice(all.shape());
    shape[0] = positions.len();
    Tensor::from_bytes(all.dtype(), &shape, Bytes::from(rows)).expect("the rows are whole")
}

impl Epoch {
    /// Checks a request with seeds of one type or with groups, and plans its batches. Its seed decides everything.
    pub fn new(sampler: &Sampler, whole: Request, options: EpochOptions) -> Result<Self> {
        memory::catch(|| Self::plan(sampler, whole, options))
    }

    fn plan(sampler: &Sampler, whole: Request, options: EpochOptions) -> Result<Self> {
        let seeds = CheckedSeeds::new(sampler.setup(), &whole.seeds)?;
        if whole.seeds.len() != 1 && !seeds.has_groups() {
            return Err(Error::Invalid("the seeds of an epoch must be of one type".into()));
        }
        let count = seeds.count;
        sampler.options_for(&whole)?;
        whole.exclude.as_ref().map_or(Ok(()), |exclusion| exclusion.check(sampler.graph(), count))?;
        let batch_size = options.batch_size.get();
        let mut order = memory::collect(0..count as i64);
        for last in (1..count).rev().filter(|_| options.shuffle) {
            order.swap(last, ((u128::from(stream(!whole.seed, last)) * (last as u128 + 1)) >> 64) as usize);
        }
        let len = if options.drop_last { count / batch_size } else { count.div_ceil(batch_size) };
        Ok(Self { whole, order, batch_size, len })
    }

    /// The number of batches.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The positions of a batch's seeds among those that were given.
    pub fn positions(&self, batch: usize) -> &[i64] {
        self.order.chunks(self.batch_size).nth(batch).unwrap_or_default()
    }

    /// The request for a batch.
    pub fn request(&self, batch: usize) -> Request {
        self.request_at(self.positions(batch), stream(self.whole.seed, batch))
    }

    /// The request for the seeds at any positions, which must be in range.
    #[doc(hidden)]
    pub fn request_at(&self, positions: &[i64], seed: u64) -> Request {
        let take = |all: &Tensor| take_rows(all, positions);
        let seeds =
            |of: &Seeds| Seeds { node_type: of.node_type, nodes: take(&of.nodes), times: of.times.as_ref().map(take) };
        Request {
            seeds: self.whole.seeds.iter().map(seeds).collect(),
            seed,
            exclude: self.whole.exclude.as_ref().map(|exclusion| exclusion.of_seeds(positions)),
            arrays: self.whole.arrays.clone(),
            options: self.whole.options.clone(),
        }
    }
}
