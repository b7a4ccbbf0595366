//! Assigns each value of a fused loop its storage: an input, an output, or a buffer of one tile.

use smallvec::SmallVec;
use tensorcell_ir::Op;
use tensorcell_ops::Broadcast;

use super::group::Values;
use super::{BLOCK, Loop, Member, Source, Stream};
use crate::program::Slot;

/// The size of one tile of the widest stream. Several such tiles fit in the L2 cache. Tiles that fit in L1 measured
/// slower, because they need more kernel calls and interrupt hardware prefetching.
const TILE_BYTES: usize = 32 << 10;

impl Loop {
    /// The loop of `steps`, which read `inputs` and each other's `results`.
    pub(super) fn new(
        steps: impl Iterator<Item = usize>,
        inputs: &[Slot],
        results: &[Slot],
        values: &Values<'_>,
    ) -> Self {
        let count = values.count(results[0]);
        let all = &values.program.steps;
        let mut members = Vec::<Member>::with_capacity(results.len());
        let mut streams = Vec::<Stream>::new();
        let mut outputs = Vec::new();
        let mut space = 0;
        for (step, &result) in steps.zip(results) {
            let mut operand = |slot: Slot| {
                if let Some(member) = results.iter().position(|&result| result == values.root(slot)) {
                    return members[member].result;
                }
                let input = inputs.iter().position(|&input| input == slot).expect("the group has listed its inputs");
                let dtype = values.spec(slot).dtype;
                let shape = &values.spec(slot).shape;
                let source = match values.count(slot) {
                    1 => Source::Scalar { input },
                    all if all == count => Source::Full { input },
                    _ => {
                        let broadcast = Box::new(Broadcast::new(shape, &values.spec(result).shape));
                        Source::Broadcast { input, broadcast, offset: space }
                    }
                };
                streams.iter().position(|stream| stream.source.reads_as(&source)).unwrap_or_else(|| {
                    space += if matches!(source, Source::Broadcast { .. }) { dtype.bits() / 8 } else { 0 };
                    streams.push(Stream { dtype, source });
                    streams.len() - 1
                })
            };
            let operands = all[step].inputs.iter().map(|input| input.map(&mut operand)).collect();
            let source = match values.readers[result] {
                0 => Source::Buffer { offset: 0 },
                _ => Source::Output { output: outputs.len() },
            };
            outputs.extend(matches!(source, Source::Output { .. }).then_some(result));
            members.push(Member { step, operands, result: streams.len() });
            streams.push(Stream { dtype: values.spec(result).dtype, source });
        }
        let names = Vec::from_iter(members.iter().map(|member| all[member.step].instance.operator.op.name.as_str()));
        let first = &all[members[0].step].label;
        let last = &all[members[members.len() - 1].step].label;
        Self {
            inputs: inputs.iter().copied().map(Some).collect(),
            outputs,
            op: Op::new("", &if names.len() > 5 { names[..4].join("+") + "+..." } else { names.join("+") }),
            label: format!("a loop of {} nodes, from {first} to {last}", members.len()),
            count,
            tile: tile_length(&streams),
            space: share_buffers(&members, &mut streams, space),
            members,
            streams,
            #[cfg(feature = "jit")]
            autotuner: Default::default(),
        }
    }
}

impl Source {
    /// Whether both give the same tiles of one input.
    fn reads_as(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Full { input: a } | Self::Scalar { input: a },
                Self::Full { input: b } | Self::Scalar { input: b },
            ) => a == b,
            (Self::Broadcast { input: a, broadcast: x, .. }, Self::Broadcast { input: b, broadcast: y, .. }) => {
                a == b && x == y
            }
            _ => false,
        }
    }
}

/// The number of elements in a tile. If possible it is a multiple of each broadcast input's period, so that all tiles
/// of that input are equal and it is copied only once.
fn tile_length(streams: &[Stream]) -> usize {
    let longest = TILE_BYTES / streams.iter().map(Stream::width).max().unwrap_or(1);
    let mut unit = BLOCK;
    for stream in streams {
        if let Source::Broadcast { broadcast, .. } = &stream.source {
            unit = (unit..=longest).step_by(unit).find(|len| len.is_multiple_of(broadcast.period())).unwrap_or(unit);
        }
    }
    longest / unit * unit
}

/// Assigns buffer offsets from `space` on, reusing those of dead buffers, and returns the total size.
///
/// Only buffers of the same element width share an offset, because compiled code writes an element while later elements
/// of the dead buffer are still unread.
fn share_buffers(members: &[Member], streams: &mut [Stream], mut space: usize) -> usize {
    let mut dead = SmallVec::<[(usize, usize); 8]>::new();
    for (index, member) in members.iter().enumerate() {
        let width = streams[member.result].width();
        if let Source::Buffer { offset } = &mut streams[member.result].source {
            *offset = dead.iter().rposition(|&(_, dead)| dead == width).map_or(space, |index| dead.remove(index).0);
            space = space.max(*offset + width);
        }
        for &operand in member.operands.iter().flatten() {
            if let Source::Buffer { offset } = streams[operand].source
                && !members[index + 1..].iter().any(|later| later.operands.contains(&Some(operand)))
                && !dead.iter().any(|&(dead, _)| dead == offset)
            {
                dead.push((offset, streams[operand].width()));
            }
        }
    }
    space
}
