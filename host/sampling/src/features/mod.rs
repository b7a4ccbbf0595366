//! Copies the rows of a feature that a batch needs, and never the whole feature.

mod copy;
mod layout;

use std::sync::Arc;

use tensorcell_ir::{Bytes, DType, Name, Shape, Tensor, memory};
use tensorcell_sandbox::Cancel;

use self::copy::copy_runs;
pub(crate) use self::copy::{copy_rows, row_width};
use self::layout::Layout;
pub use self::layout::Strided;
use crate::error::{ensure, poll};
use crate::memory::Zeroed;
use crate::pool::{Pool, Pooled};
use crate::residency::Residency;
use crate::store::Pager;
use crate::{Columns, Error, Feature, Graph, Result, Settings};

/// A smaller feature is read in a few page faults at most.
const MIN_OBSERVED_BYTES: usize = 1 << 20;
/// Runs to copy before the first look at whether pages are being missed, and the most between two looks.
const FIRST_STEP: usize = 64;
const LARGEST_STEP: usize = 1 << 14;
/// Runs to sort at once when pages are being missed.
const COLD_STEP: usize = 1 << 20;
/// The most runs, and bytes, to ask for at once.
const COLD_WINDOW: usize = 1 << 11;
const COLD_WINDOW_BYTES: usize = 8 << 20;

/// Where a feature's rows come from, if not from a tensor.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum FeatureSource {
    /// The graph's own column of this name.
    Column(Name),
    /// An array that need not be contiguous. A batch gets each row as a row of `u8`.
    Strided(Strided),
}

/// A feature that has been checked against a graph.
pub(crate) struct FeatureRows {
    /// The index of the node type or the edge type.
    pub of: usize,
    pub name: Name,
    /// Whether the rows are in order of slot, and not of id.
    pub by_slot: bool,
    dtype: DType,
    shape: Shape,
    layout: Layout,
    residency: Residency,
}

impl AsRef<[u8]> for Pooled<Zeroed<u8>> {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl FeatureRows {
    fn new(of: usize, name: &Name, dtype: DType, shape: &[usize], layout: Layout) -> Self {
        let shape = Shape::from_slice(shape);
        Self { of, name: name.clone(), by_slot: false, dtype, shape, layout, residency: Residency::default() }
    }

    /// The tensor must have an axis, and elements of whole bytes.
    pub fn from_tensor(of: usize, name: &Name, rows: &Tensor) -> Self {
        Self::new(of, name, rows.dtype(), rows.shape(), Layout::contiguous(rows.bytes().clone(), row_width(rows)))
    }

    /// The features of nodes, and those of edges.
    pub fn all(graph: &Graph, settings: &Settings) -> Result<[Vec<Arc<Self>>; 2]> {
        let nodes = Vec::from_iter(graph.node_types().iter().map(|of| (of.count, &of.columns)));
        let edges = Vec::from_iter(graph.edge_types().iter().map(|of| (of.edges.len(), of.edges.columns())));
        let nodes =
            Self::checked(&settings.node_features, &settings.node_features_from, &nodes, "node column", "nodes");
        let edges =
            Self::checked(&settings.edge_features, &settings.edge_features_from, &edges, "edge column", "edges");
        let mut edges = edges?;
        for (rows, feature) in edges[settings.edge_features.len()..].iter_mut().zip(&settings.edge_features_from) {
            let of = &graph.edge_types()[feature.of].edges;
            rows.by_slot = matches!(&feature.rows, FeatureSource::Column(name) if of.rows_of(name).is_none());
        }
        Ok([nodes?, edges].map(|all| all.into_iter().map(Arc::new).collect()))
    }

    /// `types` has the count and the columns of each type.
    fn checked(
        tensors: &[Feature],
        sources: &[Feature<FeatureSource>],
        types: &[(usize, &Columns)],
        column_kind: &'static str,
        kind: &str,
    ) -> Result<Vec<Self>> {
        let count = |of: usize| types.get(of).map(|&(count, _)| count);
        let from_tensor = |of, name: &Name, rows: &Tensor| {
            let ty = rows.ty();
            let fits = count(of).is_some() && rows.shape().first() == count(of).as_ref() && rows.dtype().bits() >= 8;
            let count = count(of).unwrap_or(0);
            ensure!(fits, "feature {name:?} is {ty}, but needs a row of numbers for each of {count} {kind}");
            Ok(Self::from_tensor(of, name, rows))
        };
        let from_source = |Feature { of, name, rows }: &Feature<FeatureSource>| {
            ensure!(*of < types.len(), "the type of feature {name:?} is out of range");
            let (count, columns) = types[*of];
            match rows {
                FeatureSource::Column(column) => match columns.iter().find(|(own, _)| own == column) {
                    Some((_, rows)) => from_tensor(*of, name, rows),
                    None => Err(Error::unknown(column_kind, column, columns.iter().map(|(own, _)| own.as_str()))),
                },
                FeatureSource::Strided(array) => {
                    let layout = Layout::strided(array)?;
                    ensure!(array.axes[0].0 == count, "feature {name:?} needs a row for each of {count} {kind}");
                    Ok(Self::new(*of, name, DType::U8, &[count, layout.width()], layout))
                }
            }
        };
        let tensors = tensors.iter().map(|Feature { of, name, rows }| from_tensor(*of, name, rows));
        tensors.chain(sources.iter().map(from_source)).collect()
    }

    /// How many rows there are.
    pub fn count(&self) -> usize {
        self.shape[0]
    }

    /// Bytes in each row.
    pub fn width(&self) -> usize {
        self.layout.width()
    }

    /// The rows with these numbers, in a buffer from `pool`.
    pub fn gather(&self, rows: &[i64], pool: &Pool<Zeroed<u8>>, pager: &Pager, cancel: &Cancel) -> Result<Tensor> {
        let len = rows.len().checked_mul(self.width()).ok_or(Error::OutOfMemory(usize::MAX))?;
        // Batches differ a little in size, and pages that are never touched cost nothing.
        let fresh = || Zeroed::new(len.saturating_add(len / 4));
        let mut buffer = pool.wrap(pool.take().filter(|spare| spare.len() >= len).map_or_else(fresh, Ok)?);
        if len > 0 {
            self.copy_in_steps(rows, &mut buffer[..len], pager, cancel)?;
        }
        let mut shape = self.shape.clone();
        shape[0] = rows.len();
        Ok(Tensor::from_bytes(self.dtype, &shape, Bytes::from_owner(buffer).slice(..len))?)
    }

    /// Any large array may be mapped from a file, so this looks after each step at whether pages were missed.
    fn copy_in_steps(&self, mut rows: &[i64], mut out: &mut [u8], pager: &Pager, cancel: &Cancel) -> Result<()> {
        if self.layout.bytes.len() < MIN_OBSERVED_BYTES {
            return self.copy(rows, out, pager, cancel);
        }
        let mut step = FIRST_STEP;
        while !rows.is_empty() {
            let cold = self.residency.is_cold();
            let count = if cold { COLD_STEP } else { step }.div_ceil(self.layout.runs.len()).min(rows.len());
            let own = rows.split_off(..count).expect("there are that many");
            let out = out.split_off_mut(..count * self.width()).expect("there is room for each row");
            let _observation = self.residency.observe();
            if cold {
                self.copy_cold(own, out, pager, cancel)?;
            } else {
                self.copy(own, out, pager, cancel)?;
            }
            step = LARGEST_STEP.min(16 * step);
        }
        Ok(())
    }

    fn copy(&self, rows: &[i64], out: &mut [u8], pager: &Pager, cancel: &Cancel) -> Result<()> {
        let layout @ Layout { bytes, runs, run_len, .. } = &self.layout;
        pager.verify_ranges(bytes, layout.offsets(rows).map(|start| start..start + run_len))?;
        if let [run] = runs[..] {
            return copy_runs(bytes, *run_len, rows.len(), |index| layout.offset(rows[index], run), out, cancel);
        }
        let offset = |index: usize| layout.offset(rows[index / runs.len()], runs[index % runs.len()]);
        copy_runs(bytes, *run_len, rows.len() * runs.len(), offset, out, cancel)
    }

    /// Goes through the file in order, so that nearby rows share a read, and no page has to stay in memory for long.
    fn copy_cold(&self, rows: &[i64], out: &mut [u8], pager: &Pager, cancel: &Cancel) -> Result<()> {
        let Layout { bytes, run_len, .. } = &self.layout;
        let mut runs = memory::collect(self.layout.offsets(rows).zip(0usize..));
        runs.sort_unstable_by_key(|&(start, _)| start);
        let range = |&(start, _): &(usize, usize)| start..start + run_len;
        let windows = || runs.chunks(COLD_WINDOW.min(COLD_WINDOW_BYTES.div_ceil(*run_len)));
        let mut requests = windows().map(|window| pager.request(bytes, window.iter().map(range)));
        requests.next();
        for window in windows() {
            poll(cancel, 0)?;
            // The next window is read while this one is copied.
            requests.next();
            pager.verify_ranges(bytes, window.iter().map(range))?;
            for run @ &(_, index) in window {
                out[index * run_len..][..*run_len].copy_from_slice(&bytes[range(run)]);
            }
        }
        Ok(())
    }
}
