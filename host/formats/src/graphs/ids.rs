//! Maps the integer ids in a file to node numbers, which start at 0.

use foldhash::HashMap;
use tensorcell_ir::{Tensor, memory};

use super::{Layout, NodeIds, Nodes};
use crate::Problem;

/// How many more nodes than edge endpoints a file may declare. Every node costs memory, so without a limit a tiny file
/// could exhaust it.
const MAX_ISOLATED_NODES: usize = 1 << 28;

pub fn check_node_count(nodes: usize, edges: usize) -> Result<(), Problem> {
    if nodes > MAX_ISOLATED_NODES + 2 * edges {
        return Err(Problem::invalid(format!(
            "{nodes} nodes for {edges} edges: at most {MAX_ISOLATED_NODES} may have no edge"
        )));
    }
    Ok(())
}

/// The source ids or the target ids of all edges, split into 32-bit halves. Most ids fit in `low`, so `high` is stored
/// only up to its last nonzero entry.
#[derive(Default)]
pub struct Ids {
    pub low: Vec<u32>,
    high: Vec<u32>,
}

impl Ids {
    #[inline]
    pub fn push(&mut self, id: i64) {
        if id >> 32 != 0 {
            let missing = self.low.len() + 1 - self.high.len();
            memory::reserve(&mut self.high, missing);
            self.high.resize(self.low.len(), 0);
            self.high.push((id >> 32) as u32);
        }
        memory::push(&mut self.low, id as u32);
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> {
        let high = self.high.iter().chain(std::iter::repeat(&0));
        self.low.iter().zip(high).map(|(&low, &high)| i64::from(high) << 32 | i64::from(low))
    }

    /// Replaces each id with a 32-bit number, in place.
    fn replace(&mut self, mut number: impl FnMut(i64) -> u32) {
        let high = std::mem::take(&mut self.high).into_iter().chain(std::iter::repeat(0));
        for (low, high) in self.low.iter_mut().zip(high) {
            *low = number(i64::from(high) << 32 | i64::from(*low));
        }
    }
}

impl FromIterator<i64> for Ids {
    fn from_iter<I: IntoIterator<Item = i64>>(all: I) -> Self {
        let mut ids = Self::default();
        for id in all {
            ids.push(id);
        }
        ids
    }
}

pub fn pairs(ends: [Ids; 2]) -> Layout {
    Layout::Pairs(ends.map(|ids| Tensor::vector(ids.low)))
}

/// Whether about a quarter or more of the numbers below `bound` occur.
fn is_dense(ends: &[Ids; 2], bound: usize) -> bool {
    let enough = |distinct: usize| bound <= 4 * distinct + 64;
    if !enough(2 * ends[0].low.len()) {
        return false;
    }
    let mut seen = memory::zeroed::<u64>(bound.div_ceil(64));
    for ids in ends {
        for &id in &ids.low {
            seen[id as usize / 64] |= 1 << (id % 64);
        }
    }
    enough(seen.iter().map(|word| word.count_ones() as usize).sum())
}

/// Uses integer ids directly as node numbers, or treats them as labels and numbers the nodes in sorted order of them.
pub fn number_nodes(mut ends: [Ids; 2], kind: NodeIds) -> Result<(Nodes, Layout), Problem> {
    let fits_u32 = ends.iter().all(|ids| ids.high.is_empty());
    let bound = ends.iter().filter_map(|ids| ids.low.iter().copied().max()).max().map_or(0, |id| id as usize + 1);
    if kind == NodeIds::Numbers && !fits_u32 {
        return Err(Problem::invalid("some ids are too large to be node numbers; read them as labels"));
    }
    if kind == NodeIds::Numbers || kind == NodeIds::Auto && fits_u32 && is_dense(&ends, bound) {
        check_node_count(bound, ends[0].low.len())?;
        return Ok((Nodes { count: bound, ..Nodes::default() }, pairs(ends)));
    }
    let mut first_seen = HashMap::default();
    for ids in &mut ends {
        ids.replace(|id| {
            memory::reserve_map(&mut first_seen, 1);
            let next = first_seen.len() as u32;
            *first_seen.entry(id).or_insert(next)
        });
    }
    let mut labels = memory::collect(first_seen);
    labels.sort_unstable();
    let mut ranks = memory::zeroed(labels.len());
    for (rank, &(_, seen)) in labels.iter().enumerate() {
        ranks[seen as usize] = rank as u32;
    }
    for ids in &mut ends {
        for id in &mut ids.low {
            *id = ranks[*id as usize];
        }
    }
    let labels = Tensor::vector(memory::collect(labels.iter().map(|&(label, _)| label)));
    Ok((Nodes { count: labels.len(), labels: Some(labels), ..Nodes::default() }, pairs(ends)))
}
