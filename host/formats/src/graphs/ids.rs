//! From the ids in a file to nodes that are numbered from 0.

use foldhash::HashMap;
use tensorcell_ir::{Tensor, memory};

use super::{Layout, NodeIds, Nodes};
use crate::Problem;

/// Nodes cost memory even if a file only declares them, so it may have this many more than its edges can touch.
const MOST_ISOLATED: usize = 1 << 28;

pub fn check_declared(nodes: usize, edges: usize) -> Result<(), Problem> {
    if nodes > MOST_ISOLATED + 2 * edges {
        let most = MOST_ISOLATED;
        return Err(Problem::invalid(format!("{nodes} nodes for {edges} edges: at most {most} may have no edge")));
    }
    Ok(())
}

/// The ids at one end of the edges. Most fit in 32 bits, so upper halves are kept only as far as one is not zero.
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

    fn replace(&mut self, mut number: impl FnMut(i64) -> u32) {
        let high = std::mem::take(&mut self.high).into_iter().chain(std::iter::repeat(0));
        self.low.iter_mut().zip(high).for_each(|(low, high)| *low = number(i64::from(high) << 32 | i64::from(*low)));
    }
}

impl FromIterator<i64> for Ids {
    fn from_iter<I: IntoIterator<Item = i64>>(all: I) -> Self {
        let mut ids = Self::default();
        all.into_iter().for_each(|id| ids.push(id));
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
    ends.iter().flat_map(|ids| &ids.low).for_each(|&id| seen[id as usize / 64] |= 1 << (id % 64));
    enough(seen.iter().map(|word| word.count_ones() as usize).sum())
}

/// Keeps integer ids as the nodes' numbers, or makes them labels.
pub fn number(mut ends: [Ids; 2], kind: NodeIds) -> Result<(Nodes, Layout), Problem> {
    let narrow = ends.iter().all(|ids| ids.high.is_empty());
    let bound = ends.iter().filter_map(|ids| ids.low.iter().copied().max()).max().map_or(0, |id| id as usize + 1);
    if kind == NodeIds::Numbers && !narrow {
        return Err(Problem::invalid("some ids are too large to be node numbers; read them as labels"));
    }
    if kind == NodeIds::Numbers || kind == NodeIds::Auto && narrow && is_dense(&ends, bound) {
        check_declared(bound, ends[0].low.len())?;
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
    labels.iter().enumerate().for_each(|(rank, &(_, seen))| ranks[seen as usize] = rank as u32);
    ends.iter_mut().flat_map(|ids| &mut ids.low).for_each(|id| *id = ranks[*id as usize]);
    let labels = Tensor::vector(memory::collect(labels.iter().map(|&(label, _)| label)));
    Ok((Nodes { count: labels.len(), labels: Some(labels), ..Nodes::default() }, pairs(ends)))
}
