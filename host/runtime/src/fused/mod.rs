//! Element-wise steps that run as one loop, so that what they hand each other never leaves the core's own caches.
//!
//! The loop works tile by tile, and applies each step's own kernel to the tile. With the `jit` feature, a loop that is
//! run often also tries code in which neighbouring steps share registers. The results are the same either way.

#[cfg(feature = "jit")]
mod compile;
mod group;
#[cfg(feature = "jit")]
mod lower;
mod streams;
mod tiles;
#[cfg(feature = "jit")]
mod trial;

pub(crate) use group::fuse;
use smallvec::SmallVec;
use tensorcell_ir::{DType, Op};
use tensorcell_ops::Broadcast;
pub(crate) use tiles::Failure;

use crate::program::Slot;

/// How element-wise steps run. No choice changes a result, short of which NaN it is.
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

/// Bounds on one loop, within which its run needs no allocation.
const MOST_MEMBERS: usize = 48;
const MOST_OPERANDS: usize = 4;
pub(crate) const MOST_INPUTS: usize = 16;
pub(crate) const MOST_OUTPUTS: usize = 8;

/// Every tile but the last holds a multiple of this many elements, so that it starts on a cache line.
const BLOCK: usize = 64;

/// Steps whose results have equally many elements.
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
    /// The bytes that the buffers take for one element of a tile.
    space: usize,
    #[cfg(feature = "jit")]
    trial: trial::Trial,
}

/// A step, with the numbers of its streams.
struct Member {
    step: usize,
    operands: SmallVec<[Option<usize>; MOST_OPERANDS]>,
    result: usize,
}

/// A value, as a loop sees it: one tile at a time.
struct Stream {
    dtype: DType,
    source: Source,
}

/// Inputs and outputs go by their number in the loop. A buffer starts `offset` times a tile's length into the space.
enum Source {
    Whole { input: usize },
    Single { input: usize },
    Spread { input: usize, broadcast: Box<Broadcast>, offset: usize },
    Buffer { offset: usize },
    Output { output: usize },
}

impl Stream {
    fn width(&self) -> usize {
        self.dtype.bits() / 8
    }

    fn is_single(&self) -> bool {
        matches!(self.source, Source::Single { .. })
    }
}
