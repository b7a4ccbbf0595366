//! Sorts edges by target within a memory limit, keeping the order of those with the same target.
//!
//! It is an external distribution sort. The targets are partitioned into buckets, each a range of nodes, and so on
//! until each bucket fits in memory or is already in order, as the edges of one node are, however many. That gives an
//! [`Order`], which is then applied to one array after the other: the rows are scattered to the same buckets in a
//! temporary file, and each bucket goes through a counting sort. All access to files is sequential within a bucket.

mod partition;
mod rows;

use std::io;
use std::ops::Range;

use bytes::Bytes;
use tensorcell_ir::memory;

use self::partition::Partition;
pub use self::rows::Rows;
use self::rows::with_width;
use super::OnProgress;
use super::series::chunks;
use crate::file::Scratch;

/// The size that buckets are given if there may be enough of them. Their counting sort then stays in the CPU's cache.
const PREFERRED_BUCKET_BYTES: usize = 1 << 20;

/// Receives an array in pieces.
pub type Output<'a> = &'a mut dyn FnMut(&[u8]) -> io::Result<()>;

/// The permutation that sorts edges by target.
pub struct Order<'a> {
    root: Bucket,
    budget: Budget<'a>,
}

#[derive(Clone, Copy)]
struct Budget<'a> {
    scratch: &'a Scratch,
    /// The bytes for the counting sort of a bucket, or for the buffers of a partition.
    memory: usize,
    /// The bytes in a row of the widest array.
    row_size: usize,
}

impl Budget<'_> {
    /// The bytes that a counting sort takes.
    fn cost(&self, edges: usize, nodes: usize) -> usize {
        edges * self.row_size + nodes * size_of::<u32>()
    }
}

/// The edges that end in a range of nodes.
struct Bucket {
    /// Their targets, as `u32`, in the order of the input.
    targets: Bytes,
    nodes: Range<usize>,
    method: Method,
}

enum Method {
    AlreadySorted,
    CountingSort,
    Partition(Partition, Vec<Bucket>),
}

fn words(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word) as usize)
}

impl<'a> Order<'a> {
    /// `targets` are `u32` below `nodes`. The widest column has `row_size` bytes for each edge.
    pub fn new(
        targets: &Bytes,
        nodes: usize,
        row_size: usize,
        scratch: &'a Scratch,
        on_progress: OnProgress,
    ) -> io::Result<Self> {
        let row_size = row_size.max(Rows::position_size(targets.len() / size_of::<u32>()));
        // The upper bound keeps the positions in a counting sort within 32 bits.
        let budget = Budget { scratch, memory: (scratch.limit() / 2).clamp(1 << 10, 1 << 30), row_size };
        let most = budget.memory.min(8 * PREFERRED_BUCKET_BYTES);
        Ok(Self { root: Bucket::new(targets.clone(), 0..nodes, most, budget, on_progress)?, budget })
    }

    /// Whether it leaves every edge in its place.
    pub fn is_identity(&self) -> bool {
        matches!(self.root.method, Method::AlreadySorted)
    }

    /// Writes where each node's edges start, and then their number, as integers of `width` bytes.
    pub fn write_offsets(&self, width: usize, out: Output) -> io::Result<()> {
        let mut write = |offset: usize| out(&(offset as u64).to_le_bytes()[..width]);
        self.root.write_starts(0, self.budget, &mut write)?;
        write(self.root.len())
    }

    /// Writes the rows of an array in this order.
    pub fn write(&self, rows: &Rows, out: Output) -> io::Result<()> {
        self.root.write(rows, self.budget, &mut false, out)
    }

    /// Like [`write`](Self::write), for the sources as `u32`. Returns whether those of each target are ascending.
    pub fn write_sources(&self, sources: &Bytes, out: Output) -> io::Result<bool> {
        let mut are_ascending = true;
        self.root.write(&Rows::stored(sources.clone(), size_of::<u32>()), self.budget, &mut are_ascending, out)?;
        Ok(are_ascending)
    }
}

impl Bucket {
    /// It is partitioned further if its counting sort would take more than `most` bytes.
    fn new(
        targets: Bytes,
        nodes: Range<usize>,
        most: usize,
        budget: Budget,
        on_progress: OnProgress,
    ) -> io::Result<Self> {
        let mut bucket = Self { targets, nodes, method: Method::AlreadySorted };
        if bucket.is_sorted(budget.scratch)? {
            return Ok(bucket);
        }
        bucket.method = Method::CountingSort;
        if budget.cost(bucket.len(), bucket.nodes.len()) > most {
            let half = bucket.targets.len() as u64;
            let partition = Partition::new(&bucket, budget, &mut |done, _| on_progress(done, 2 * half))?;
            let rows = Rows::stored(bucket.targets.clone(), size_of::<u32>());
            let parts = partition.scatter(&bucket, &rows, budget, &mut |done, _| on_progress(half + done, 2 * half))?;
            let child = |(targets, nodes)| Self::new(targets, nodes, budget.memory, budget, &mut |_, _| ());
            let children = parts.into_iter().zip(partition.node_ranges()).map(child).collect::<Result<_, _>>()?;
            bucket.method = Method::Partition(partition, children);
        }
        Ok(bucket)
    }

    fn len(&self) -> usize {
        self.targets.len() / size_of::<u32>()
    }

    fn targets(&self, edges: Range<usize>) -> impl Iterator<Item = usize> {
        words(&self.targets[edges.start * size_of::<u32>()..edges.end * size_of::<u32>()])
    }

    fn is_sorted(&self, scratch: &Scratch) -> io::Result<bool> {
        for edges in chunks(self.len(), size_of::<u32>()).filter(|_| self.nodes.len() > 1) {
            scratch.advance(edges.len() * size_of::<u32>())?;
            if !self.targets(edges.start.saturating_sub(1)..edges.end).is_sorted() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Where each node's edges start once the bucket is sorted.
    fn starts(&self, scratch: &Scratch) -> io::Result<Vec<u32>> {
        let mut starts = memory::zeroed::<u32>(self.nodes.len());
        for edges in chunks(self.len(), size_of::<u32>()) {
            scratch.advance(edges.len() * size_of::<u32>())?;
            for target in self.targets(edges) {
                starts[target - self.nodes.start] += 1;
            }
        }
        let mut sum = 0;
        for start in &mut starts {
            sum += std::mem::replace(start, sum);
        }
        Ok(starts)
    }

    /// Calls `write` with where each node's edges start, if the bucket's start at `first`.
    fn write_starts(
        &self,
        mut first: usize,
        budget: Budget,
        write: &mut impl FnMut(usize) -> io::Result<()>,
    ) -> io::Result<()> {
        match &self.method {
            Method::AlreadySorted => {
                let mut node = self.nodes.start;
                for edges in chunks(self.len(), size_of::<u32>()) {
                    budget.scratch.advance(edges.len() * size_of::<u32>())?;
                    for (edge, target) in edges.clone().zip(self.targets(edges)) {
                        (node..=target).try_for_each(|_| write(first + edge))?;
                        node = target + 1;
                    }
                }
                (node..self.nodes.end).try_for_each(|_| write(first + self.len()))
            }
            Method::CountingSort => {
                self.starts(budget.scratch)?.into_iter().try_for_each(|start| write(first + start as usize))
            }
            Method::Partition(_, children) => children.iter().try_for_each(|child| {
                child.write_starts(first, budget, write)?;
                first += child.len();
                Ok(())
            }),
        }
    }

    /// If `are_ascending` is set, the rows are `u32`, and it is cleared unless those of each target are ascending.
    fn write(&self, rows: &Rows, budget: Budget, are_ascending: &mut bool, out: Output) -> io::Result<()> {
        let width = rows.width();
        let mut buffer = Vec::new();
        match &self.method {
            _ if width == 0 => Ok(()),
            Method::AlreadySorted => chunks(self.len(), width).try_for_each(|edges| {
                if *are_ascending {
                    let edges = edges.start.saturating_sub(1)..edges.end;
                    *are_ascending = self.targets(edges.clone()).zip(words(rows.get(edges, &mut buffer))).is_sorted();
                }
                budget.scratch.advance(edges.len() * size_of::<u32>())?;
                out(rows.get(edges, &mut buffer))
            }),
            Method::CountingSort => {
                let mut next = self.starts(budget.scratch)?;
                let mut sorted = memory::zeroed::<u8>(self.len() * width);
                for edges in chunks(self.len(), width) {
                    budget.scratch.advance(edges.len() * (width + size_of::<u32>()))?;
                    let chunk = rows.get(edges.clone(), &mut buffer);
                    with_width!(width, |width| {
                        for (target, row) in self.targets(edges).zip(chunk.chunks_exact(width)) {
                            let position = &mut next[target - self.nodes.start];
                            sorted[*position as usize * width..][..width].copy_from_slice(row);
                            *position += 1;
                        }
                    });
                }
                let mut start = 0;
                *are_ascending = *are_ascending
                    && next.iter().map(|&end| end as usize * width).all(|end| {
                        let list = std::mem::replace(&mut start, end)..end;
                        words(&sorted[list]).is_sorted()
                    });
                out(&sorted)
            }
            Method::Partition(partition, children) => {
                let parts = partition.scatter(self, rows, budget, &mut |_, _| ())?;
                for (child, part) in children.iter().zip(parts) {
                    child.write(&Rows::stored(part, width), budget, are_ascending, out)?;
                }
                Ok(())
            }
        }
    }
}
