//! Gives each value of a loop its place: an input, an output, or a buffer of one tile.

use smallvec::SmallVec;
use tensorcell_ir::Op;
use tensorcell_ops::Broadcast;

use super::group::Values;
use super::{BLOCK, Loop, Member, Source, Stream};
use crate::program::Slot;

/// The bytes of a tile's widest stream. Several such fit the second-level cache. Tiles that fit the first
/// measure slower: they take more calls, and cut short the CPU's reading ahead.
const TILE_BYTES: usize = 32 << 10;

impl Loop {
    /// The loop of `steps`, which read `inputs` and each other's `results`.
    pub(super) fn new(
        steps: impl Iterator<Item = usize>,
        inputs: &[Slot],
        results: &[Slot],
        values: &Values<'_>,
    ) -> Self {
        let (count, all) = (values.count(results[0]), &values.program.steps);
        let (mut members, mut streams) = (Vec::<Member>::with_capacity(results.len()), Vec::<Stream>::new());
        let (mut outputs, mut space) = (Vec::new(), 0);
        for (step, &result) in steps.zip(results) {
            let mut operand = |slot: Slot| {
                if let Some(member) = results.iter().position(|&result| result == values.root(slot)) {
                    return members[member].result;
                }
                let input = inputs.iter().position(|&input| input == slot).expect("the group has listed its inputs");
                let (dtype, shape) = (values.form(slot).dtype, &values.form(slot).shape);
                let source = match values.count(slot) {
                    1 => Source::Single { input },
                    all if all == count => Source::Whole { input },
                    _ => {
                        let broadcast = Box::new(Broadcast::new(shape, &values.form(result).shape));
                        Source::Spread { input, broadcast, offset: space }
                    }
                };
                streams.iter().position(|stream| stream.source.reads_as(&source)).unwrap_or_else(|| {
                    space += if matches!(source, Source::Spread { .. }) { dtype.bits() / 8 } else { 0 };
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
            streams.push(Stream { dtype: values.form(result).dtype, source });
        }
        let names = Vec::from_iter(members.iter().map(|member| all[member.step].instance.operator.op.name.as_str()));
        let (first, last) = (&all[members[0].step].label, &all[members[members.len() - 1].step].label);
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
            trial: Default::default(),
        }
    }
}

impl Source {
    /// Whether both give the same tiles of one input.
    fn reads_as(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Whole { input: a } | Self::Single { input: a },
                Self::Whole { input: b } | Self::Single { input: b },
            ) => a == b,
            (Self::Spread { input: a, broadcast: x, .. }, Self::Spread { input: b, broadcast: y, .. }) => {
                a == b && x == y
            }
            _ => false,
        }
    }
}

/// Where it can be, a multiple of the period of each broadcast input, whose tiles are then all the same.
fn tile_length(streams: &[Stream]) -> usize {
    let longest = TILE_BYTES / streams.iter().map(Stream::width).max().unwrap_or(1);
    let mut unit = BLOCK;
    for stream in streams {
        if let Source::Spread { broadcast, .. } = &stream.source {
            unit = (unit..=longest).step_by(unit).find(|len| len.is_multiple_of(broadcast.period())).unwrap_or(unit);
        }
    }
    longest / unit * unit
}

/// Places the buffers from `space` on, each where a dead one was if it can, and returns their end.
///
/// Only buffers of one width take turns: compiled code writes an element while later ones of the dead buffer are unread.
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
