//! Fuses element-wise steps into one loop, so that their intermediate values stay in the CPU's cache.
//!
//! The loop works tile by tile, and applies each step's own kernel to the tile. With the `jit` feature, a hot loop is
//! also compiled, so that consecutive steps pass values in registers. The results are the same either way.

#[cfg(feature = "jit")]
mod autotuner;
#[cfg(feature = "jit")]
mod compile;
mod group;
#[cfg(feature = "jit")]
mod lower;
mod streams;
mod tiles;

pub(crate) use group::fuse;
use smallvec::SmallVec;
use tensorcell_ir::{DType, Op};
use tensorcell_ops::Broadcast;
pub(crate) use tiles::Failure;

use crate::program::Slot;

/// How element-wise steps run. The choice does not affect the results, apart from the payload of a NaN.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Loops {
    /// Fused, and compiled once that proves faster.
    #[default]
    Fastest,
    /// One step after the other.
    Unfused,
    /// Fused, and never compiled.
    Tiled,
    /// Fused, and compiled from the first run on, wherever the `jit` feature can.
    Compiled,
}

/// Limits on the size of one loop, so that running it needs no allocation.
const MAX_MEMBERS: usize = 48;
const MAX_OPERANDS: usize = 4;
pub(crate) const MAX_INPUTS: usize = 16;
pub(crate) const MAX_OUTPUTS: usize = 8;

/// Every tile but the last holds a multiple of this many elements, so that it starts on a cache line.
const BLOCK: usize = 64;

/// A fused loop: element-wise steps whose results have the same number of elements.
pub(crate) struct Loop {
    /// What it reads that other steps compute.
    pub inputs: Vec<Option<Slot>>,
    /// What it computes that other steps read.
    pub outputs: Vec<Slot>,
    /// Its operators and nodes, as a profile names them.
    pub op: Op,
    pub label: String,
    members: Vec<Member>,
    streams: Vec<Stream>,
    /// The elements in each result, and in a tile.
    count: usize,
    tile: usize,
    /// The scratch bytes that all buffers together need for each element of a tile.
    space: usize,
    #[cfg(feature = "jit")]
    autotuner: autotuner::Autotuner,
}

/// A step of a loop, with the indexes of its operand and result streams.
struct Member {
    step: usize,
    operands: SmallVec<[Option<usize>; MAX_OPERANDS]>,
    result: usize,
}

/// A value, as a loop sees it: one tile at a time.
struct Stream {
    dtype: DType,
    source: Source,
}

/// Where a stream's tiles are stored. `input` and `output` index the loop's own lists. A buffer starts at `offset`
/// times the tile length in the scratch space.
enum Source {
    /// An input with as many elements as the results.
    Full { input: usize },
    /// An input with one element.
    Scalar { input: usize },
    /// An input that is broadcast into a buffer, one tile at a time.
    Broadcast { input: usize, broadcast: Box<Broadcast>, offset: usize },
    /// A result that only the loop reads.
    Buffer { offset: usize },
    /// A result that is read outside the loop.
    Output { output: usize },
}

impl Stream {
    fn width(&self) -> usize {
        self.dtype.bits() / 8
    }

    fn is_scalar(&self) -> bool {
        matches!(self.source, Source::Scalar { .. })
    }
}
