//! Maps the integer ids in files to node numbers, which start at 0.

use tensorcell_base::{Setting, message};
use tensorcell_ir::{DType, Tensor, memory};

use super::labels::number_labels;
use super::series::{for_each_chunk, view_of};
use super::{NodeIds, Nodes};
use crate::Problem;
use crate::file::Scratch;

/// How many more nodes than edge endpoints a file may declare. Every node costs memory, so without a limit a tiny file
/// could exhaust it.
const MAX_ISOLATED_NODES: usize = 1 << 28;
/// Ids in arrays usually index other arrays, such as features, so they are kept as node numbers. They become labels
/// only if that would create this many more nodes than the edges have endpoints.
const MAX_UNUSED_ARRAY_IDS: usize = 1 << 24;
const MAX_NODES: usize = u32::MAX as usize;

pub fn check_node_count(nodes: usize, edges: usize) -> Result<(), Problem> {
    if nodes > MAX_ISOLATED_NODES + 2 * edges {
        return Err(Problem::invalid(format!(
            "{nodes} nodes for {edges} edges: at most {MAX_ISOLATED_NODES} may have no edge"
        )));
    }
    check_node_limit(nodes)
}

pub fn check_node_limit(nodes: usize) -> Result<(), Problem> {
    if nodes > MAX_NODES {
        return Err(Problem::invalid(format!("{nodes} nodes of one type are more than the limit of {MAX_NODES}")));
    }
    Ok(())
}

/// What the files say about the number of nodes.
#[derive(Default)]
pub struct Evidence {
    /// One more than the largest source and the largest target, unless there are wide ids.
    pub bounds: [usize; 2],
    /// Whether an id is negative, or needs more than 32 bits.
    pub has_wide_ids: bool,
    /// Whether a file is a table, in text or Parquet, and not an array.
    pub has_tables: bool,
    /// The largest number of nodes that a file states, or for which it has data. Ids are then node numbers.
    pub declared: Option<usize>,
    /// The rows of the node data that the caller adds. If all ids are below it, they are node numbers.
    pub node_rows: Option<usize>,
    /// The shape of the matrices.
    pub matrix: Option<[usize; 2]>,
}

impl Evidence {
    pub fn bound(&self) -> usize {
        self.bounds[0].max(self.bounds[1])
    }

    pub fn declare(&mut self, nodes: usize) {
        self.declared = self.declared.max(Some(nodes));
    }

    pub fn declare_matrix(&mut self, shape: [usize; 2]) -> Result<(), Problem> {
        match self.matrix.replace(shape) {
            Some(earlier) if earlier != shape => {
                Err(Problem::invalid(format!("its matrix has shape {shape:?}, but an earlier file's has {earlier:?}")))
            }
            _ => Ok(()),
        }
    }

    /// Checks that the ids of files that are not matrices fit the matrices' `shape`.
    pub fn matrix_shape(&self, shape: [usize; 2]) -> Result<[usize; 2], Problem> {
        if self.has_wide_ids || self.bounds[0] > shape[0] || self.bounds[1] > shape[1] {
            return Err(Problem::invalid(format!("some ids are out of range for the matrix of shape {shape:?}")));
        }
        Ok(shape)
    }

    /// Whether the ids so far, if they are in arrays, would be node numbers.
    pub fn are_array_ids_numbers(&self, edges: usize) -> bool {
        !self.has_wide_ids && self.bound() <= MAX_UNUSED_ARRAY_IDS + 2 * edges
    }
}

/// Converts an array of ids, which starts at index `first`, to `i64`. Floats are accepted if they are exact integers.
pub fn integer_ids(array: &Tensor, first: usize) -> Result<Vec<i64>, Problem> {
    let dtype = array.dtype();
    if let Some(ids) = array.to_i64s().filter(|_| dtype != DType::Bool) {
        let clipped = dtype == DType::U64 && ids.contains(&i64::MAX);
        return if clipped { Err(Problem::invalid("ids of 2^63 or more must be saved as strings")) } else { Ok(ids) };
    }
    let reals = array.to_f64s().filter(|_| dtype.is_float());
    let reals = reals.ok_or_else(|| Problem::invalid(format!("ids must be integers, but are {dtype}")))?;
    let whole = |(at, real): (usize, f64)| match real.fract() == 0.0 && real.abs() <= 2f64.powi(53) {
        true => Ok(real as i64),
        false => Err(Problem::invalid(format!("id {real}, at index {at}, is not an exact whole number"))),
    };
    memory::try_collect((first..).zip(reals).map(whole))
}

pub fn negative(id: i64, index: usize) -> Problem {
    let reason = format!("id {id}, at index {index}, is negative; if it is meant to be, use ");
    Problem::invalid(message![reason, Setting::LabelIds])
}

/// Whether about a quarter or more of the numbers below `bound` occur. The ids are `u32`.
fn is_dense(ends: &[Tensor; 2], bound: usize, scratch: &Scratch) -> Result<bool, Problem> {
    let enough = |distinct: usize| bound <= 4 * distinct + 64;
    if !enough(2 * ends[0].len()) {
        return Ok(false);
    }
    let mut table = scratch.table::<u64>(bound.div_ceil(64))?;
    let seen = &mut *table;
    let mut distinct = 0;
    for ids in ends {
        for_each_chunk(&view_of(ids)?, scratch, |_, chunk| {
            if !enough(distinct) {
                for &id in chunk.values::<u32>()?.iter() {
                    let word = &mut seen[id as usize / 64];
                    distinct += usize::from(*word >> (id % 64) & 1 == 0);
                    *word |= 1 << (id % 64);
                }
            }
            Ok(())
        })?;
    }
    Ok(enough(distinct))
}

/// Uses integer ids directly as node numbers, or treats them as labels and numbers the nodes in sorted order of them.
pub fn number_nodes(
    ends: [Tensor; 2],
    kind: NodeIds,
    evidence: &Evidence,
    scratch: &Scratch,
) -> Result<(Nodes, [Tensor; 2]), Problem> {
    let edges = ends[0].len();
    let bound = evidence.bound();
    let node_rows = evidence.node_rows.filter(|&rows| rows >= bound && !evidence.has_wide_ids);
    let are_numbers = match kind {
        NodeIds::Numbers => true,
        NodeIds::Labels | NodeIds::Text => false,
        NodeIds::Auto if evidence.declared.or(node_rows).is_some() => true,
        NodeIds::Auto if evidence.has_tables => !evidence.has_wide_ids && is_dense(&ends, bound, scratch)?,
        NodeIds::Auto => evidence.are_array_ids_numbers(edges),
    };
    if !are_numbers {
        let (labels, ends) = number_labels(ends, scratch)?;
        return Ok((Nodes { count: labels.len(), labels: Some(labels), ..Nodes::default() }, ends));
    }
    if evidence.has_wide_ids {
        return Err(Problem::invalid("some ids are too large to be node numbers; read them as labels"));
    }
    let count = evidence.declared.or(node_rows).unwrap_or(0).max(bound);
    check_node_count(count, edges)?;
    Ok((Nodes { count, ..Nodes::default() }, ends))
}
