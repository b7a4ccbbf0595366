//! Runs a loop, one tile after the other.

use std::ops::Range;
use std::slice;
use std::sync::OnceLock;

use smallvec::SmallVec;
use tensorcell_base::cancel::progress;
use tensorcell_ops::{self as ops, Body, Inputs, Output, Serial, Threads, View, scratch};

use super::{BLOCK, Loop, MAX_INPUTS, MAX_MEMBERS, MAX_OPERANDS, MAX_OUTPUTS, Member, Source};
use crate::program::Program;

/// The first step that failed, and why.
pub(crate) type Failure = OnceLock<(usize, ops::Error)>;

/// Elements that each thread computes, of all members together, between reports of progress.
const ELEMENTS_PER_CHUNK: usize = 1 << 21;

/// Machine code that replaces a range of members. It takes the start of each stream's tile, and a length that is a
/// positive multiple of [`BLOCK`].
pub(super) struct CompiledSegment {
    pub members: Range<usize>,
    pub code: unsafe extern "C" fn(*const *mut u8, usize),
}

/// One run of a loop.
struct LoopRun<'a> {
    fused: &'a Loop,
    program: &'a Program,
    inputs: Inputs<'a>,
    outputs: SmallVec<[*mut u8; MAX_OUTPUTS]>,
    failure: &'a Failure,
}

// SAFETY: each thread writes only its own tiles of the outputs.
unsafe impl Sync for LoopRun<'_> {}

impl Loop {
    /// Computes the outputs. They and the inputs must have the types and shapes that the loop was planned for.
    pub fn run(
        &self,
        program: &Program,
        inputs: Inputs<'_>,
        outputs: &mut [Output<'_>],
        threads: &dyn Threads,
        failure: &Failure,
    ) -> ops::Result<()> {
        for stream in &self.streams {
            let (bytes, elements) = match stream.source {
                Source::Full { input } => (inputs.get(input)?.bytes.len(), self.count),
                Source::Scalar { input } => (inputs.get(input)?.bytes.len(), 1),
                Source::Output { output } => (outputs[output].bytes.len(), self.count),
                Source::Broadcast { .. } | Source::Buffer { .. } => continue,
            };
            assert_eq!(bytes, elements * stream.width());
        }
        let outputs = outputs.iter_mut().map(|output| output.bytes.as_mut_ptr()).collect();
        let loop_run = LoopRun { fused: self, program, inputs, outputs, failure };
        let tiles = self.count.div_ceil(self.tile);
        let cost = self.tile * self.members.len();
        let tiles_per_chunk = ELEMENTS_PER_CHUNK.div_ceil(cost) * threads.count();
        let run = |segments: &[CompiledSegment]| {
            (0..tiles).step_by(tiles_per_chunk).try_for_each(|first| {
                if first > 0 {
                    progress(tiles_per_chunk * cost);
                }
                let work = |part: Range<usize>| loop_run.tiles(first + part.start..first + part.end, segments);
                threads.ranges(tiles_per_chunk.min(tiles - first), cost, work)
            })
        };
        #[cfg(feature = "jit")]
        return self.autotuner.run(self, program, run);
        #[cfg(not(feature = "jit"))]
        run(&[])
    }
}

impl LoopRun<'_> {
    fn tiles(&self, tiles: Range<usize>, segments: &[CompiledSegment]) -> ops::Result<()> {
        let Loop { streams, members, count, tile, space, .. } = self.fused;
        let mut space = scratch::<u8>(&[*space, *tile])?;
        let space = space.as_mut_ptr();
        let start = tiles.start * tile;
        let mut starts = SmallVec::<[*mut u8; MAX_INPUTS + MAX_MEMBERS * MAX_OPERANDS]>::new();
        for first in tiles.map(|number| number * tile) {
            let len = (count - first).min(*tile);
            starts.clear();
            for stream in streams {
                let width = stream.width();
                starts.push(match stream.source {
                    Source::Full { input } => self.inputs.get(input)?.bytes[first * width..].as_ptr().cast_mut(),
                    Source::Scalar { input } => self.inputs.get(input)?.bytes.as_ptr().cast_mut(),
                    Source::Output { output } => self.outputs[output].wrapping_add(first * width),
                    Source::Buffer { offset } => space.wrapping_add(offset * tile),
                    Source::Broadcast { input, ref broadcast, offset } => {
                        let buffer = space.wrapping_add(offset * tile);
                        if first == start || !broadcast.repeats(first - tile, *tile) {
                            // SAFETY: the space has room for a tile here, which is this stream's alone.
                            let out = unsafe { slice::from_raw_parts_mut(buffer, len * width) };
                            broadcast.copy(self.inputs.get(input)?.bytes, width, first, out);
                        }
                        buffer
                    }
                });
            }
            let mut next = 0;
            for CompiledSegment { members: replaced, code } in segments.iter().filter(|_| len.is_multiple_of(BLOCK)) {
                self.apply(&members[next..replaced.start], &starts, len)?;
                // SAFETY: the code was made for these streams, and touches `len` elements of each, or the single one.
                unsafe { code(starts.as_ptr(), len) };
                next = replaced.end;
            }
            self.apply(&members[next..], &starts, len)?;
        }
        Ok(())
    }

    /// Calls the members' kernels on one tile.
    fn apply(&self, members: &[Member], starts: &[*mut u8], len: usize) -> ops::Result<()> {
        let streams = &self.fused.streams;
        let shape = &[len][..];
        for member in members {
            let Body::Dense(kernel) = &self.program.steps[member.step].instance.kernel.body else {
                unreachable!("only dense kernels are planned")
            };
            let mut views = [None; MAX_OPERANDS];
            for (view, operand) in views.iter_mut().zip(&member.operands) {
                *view = operand.map(|operand| {
                    let stream = &streams[operand];
                    let (shape, len) = if stream.is_scalar() { (&[][..], 1) } else { (shape, len) };
                    // SAFETY: the stream has this many elements from its start on, and nothing writes them now.
                    let bytes = unsafe { slice::from_raw_parts(starts[operand], len * stream.width()) };
                    View { dtype: stream.dtype, shape, bytes }
                });
            }
            let result = &streams[member.result];
            // SAFETY: the tile is this thread's, in an output or in a buffer that no operand of this member has.
            let bytes = unsafe { slice::from_raw_parts_mut(starts[member.result], len * result.width()) };
            kernel(
                Inputs(&views[..member.operands.len()]),
                &mut [Output { dtype: result.dtype, shape, bytes }],
                &Serial,
            )
            .map_err(|error| self.failure.get_or_init(|| (member.step, error)).1.clone())?;
        }
        Ok(())
    }
}
