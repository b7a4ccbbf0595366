//! Splits a bucket into smaller ones of about equal cost, and scatters rows to them.

use std::io;
use std::ops::Range;

use bytes::Bytes;
use tensorcell_ir::memory;

use super::rows::with_width;
use super::{Bucket, Budget, PREFERRED_BUCKET_BYTES, Rows};
use crate::graphs::OnProgress;
use crate::graphs::series::chunks;

/// The size of the histogram from which the parts are chosen.
const MAX_BINS: usize = 1 << 14;
/// Each part is written through a buffer, and more of them would not fit the CPU's cache and TLB.
const MAX_PARTS: usize = 1 << 10;
/// The size of each part's buffer, if the memory allows.
const BUFFER_BYTES: usize = 64 << 10;

pub struct Partition {
    /// A node's bin is its distance from the bucket's first node, shifted right by this.
    shift: u32,
    part_of_bin: Vec<u16>,
    parts: Vec<Part>,
}

struct Part {
    nodes: Range<usize>,
    /// Where its edges go.
    edges: Range<usize>,
}

impl Partition {
    /// The bucket must have two nodes or more, and then gets two parts or more.
    pub fn new(bucket: &Bucket, budget: Budget, on_progress: OnProgress) -> io::Result<Self> {
        let nodes = &bucket.nodes;
        let max_bins = (budget.memory / 64).clamp(16, MAX_BINS);
        let shift = nodes.len().div_ceil(max_bins).next_power_of_two().ilog2();
        let mut histogram = vec![0; nodes.len().div_ceil(1 << shift)];
        for edges in chunks(bucket.len(), size_of::<u32>()) {
            budget.scratch.advance(edges.len() * size_of::<u32>())?;
            on_progress((edges.start * size_of::<u32>()) as u64, bucket.targets.len() as u64);
            for target in bucket.targets(edges) {
                histogram[(target - nodes.start) >> shift] += 1;
            }
        }

        let total = budget.cost(bucket.len(), nodes.len());
        let max_parts = (budget.memory / BUFFER_BYTES / 2).clamp(8, MAX_PARTS);
        let goal = (total / max_parts).max(PREFERRED_BUCKET_BYTES.min(budget.memory)).min(total / 2);
        let mut parts = vec![Part { nodes: nodes.start..nodes.start, edges: 0..0 }];
        let mut part_of_bin = Vec::new();
        for (bin, count) in histogram.into_iter().enumerate() {
            let end = nodes.end.min(nodes.start + ((bin + 1) << shift));
            let last = parts.last_mut().expect("there is a first part");
            if bin > 0 && budget.cost(last.edges.len() + count, end - last.nodes.start) > goal {
                let next = Part { nodes: last.nodes.end..end, edges: last.edges.end..last.edges.end + count };
                parts.push(next);
            } else {
                last.nodes.end = end;
                last.edges.end += count;
            }
            part_of_bin.push(parts.len() as u16 - 1);
        }
        Ok(Self { shift, part_of_bin, parts })
    }

    pub fn node_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        self.parts.iter().map(|part| part.nodes.clone())
    }

    /// Returns the rows of each part's edges, in their order so far.
    pub fn scatter(
        &self,
        bucket: &Bucket,
        rows: &Rows,
        budget: Budget,
        on_progress: OnProgress,
    ) -> io::Result<Vec<Bytes>> {
        let width = rows.width();
        let size = bucket.len() * width;
        let file = budget.scratch.scatter_file(size)?;
        let capacity = (BUFFER_BYTES.min(budget.memory / self.parts.len()) / width).max(1) * width;
        let mut buffers = memory::zeroed::<u8>(capacity * self.parts.len());
        // For each part, the free range of its buffer, and where the buffer goes in the file.
        let mut free = Vec::from_iter((0..self.parts.len()).map(|part| part * capacity..(part + 1) * capacity));
        let mut positions = Vec::from_iter(self.parts.iter().map(|part| part.edges.start * width));
        let mut flush = |part: usize, free: &mut Range<usize>, buffers: &[u8]| {
            let filled = free.end - capacity..free.start;
            free.start = filled.start;
            file.write_at(positions[part], &buffers[filled.clone()])?;
            positions[part] += filled.len();
            io::Result::Ok(())
        };
        let mut generated = Vec::new();
        for edges in chunks(bucket.len(), width) {
            budget.scratch.advance(edges.len() * (width + size_of::<u32>()))?;
            on_progress((edges.start * width) as u64, size as u64);
            let chunk = rows.get(edges.clone(), &mut generated);
            with_width!(width, |width| {
                for (target, row) in bucket.targets(edges).zip(chunk.chunks_exact(width)) {
                    let part = usize::from(self.part_of_bin[(target - bucket.nodes.start) >> self.shift]);
                    let free = &mut free[part];
                    buffers[free.start..][..width].copy_from_slice(row);
                    free.start += width;
                    if free.start == free.end {
                        flush(part, free, &buffers)?;
                    }
                }
            });
        }
        free.iter_mut().enumerate().try_for_each(|(part, free)| flush(part, free, &buffers))?;
        let all = file.finish()?;
        Ok(self.parts.iter().map(|part| all.slice(part.edges.start * width..part.edges.end * width)).collect())
    }
}
