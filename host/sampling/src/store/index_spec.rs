//! Builds chosen indexes ahead of their use, so that they can be stored.

use std::path::Path;
use std::str::FromStr;

use tensorcell_ir::{Name, memory};
use tensorcell_sandbox::Cancel;

use super::{Direction, Graph, Index};
use crate::memory::with_scratch_folder;
use crate::{Error, Result};

/// The indexes that a sampler with these settings reads.
///
/// As text it is any of `out`, `weight=COLUMN`, `time=COLUMN` and `edge-ids`, joined by commas.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexSpec {
    /// Which edges of a node it follows.
    pub direction: Direction,
    /// The edge column that holds weights.
    pub weight: Option<Name>,
    /// The edge or node column that holds times.
    pub time: Option<Name>,
    /// Whether edges are looked up by id, as excluding them takes.
    pub edge_ids: bool,
}

impl FromStr for IndexSpec {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut spec = Self::default();
        for part in text.split(',').map(str::trim) {
            match part.split_once('=') {
                None if part == "out" => spec.direction = Direction::Out,
                None if part == "edge-ids" => spec.edge_ids = true,
                Some(("weight", column)) if spec.weight.is_none() => spec.weight = Some(column.into()),
                Some(("time", column)) if spec.time.is_none() => spec.time = Some(column.into()),
                _ => {
                    return Err(Error::Invalid(format!(
                        "{text:?} is no index; write out, weight=COLUMN, time=COLUMN or edge-ids, or join one of each by commas"
                    )));
                }
            }
        }
        Ok(spec)
    }
}

impl Graph {
    /// Builds these indexes for each edge type that has their columns, and returns them by edge type. With a `scratch`
    /// folder, they lie in temporary files there, which last as long as the graph.
    #[doc(hidden)]
    pub fn build_indexes(
        &self,
        specs: &[IndexSpec],
        scratch: Option<&Path>,
        cancel: &Cancel,
    ) -> Result<Vec<Vec<Index>>> {
        let build = || {
            specs.iter().try_for_each(|spec| self.check_spec(spec, cancel))?;
            (0..self.edge_types().len()).map(|edge_type| self.indexes_of(edge_type, specs, cancel)).collect()
        };
        self.backing().reading(|| with_scratch_folder(scratch, || memory::catch(build)))?
    }

    fn check_spec(&self, spec: &IndexSpec, cancel: &Cancel) -> Result<()> {
        let of_edges = self.edge_types().iter().flat_map(|of| of.edges.columns());
        let of_nodes = self.node_types().iter().flat_map(|of| &of.columns);
        let of_edges = Vec::from_iter(of_edges.map(|(name, _)| name.as_str()));
        let all = Vec::from_iter(of_edges.iter().copied().chain(of_nodes.map(|(name, _)| name.as_str())));
        for (name, kind, known) in [(&spec.weight, "edge column", of_edges), (&spec.time, "column", all)] {
            if let Some(name) = name.as_ref().filter(|name| !known.contains(&name.as_str())) {
                return Err(Error::unknown(kind, name, known));
            }
        }
        let edge_types = Vec::from_iter(0..self.edge_types().len());
        spec.time.iter().try_for_each(|name| self.check_times(name, &edge_types, cancel))
    }

    fn indexes_of(&self, edge_type: usize, specs: &[IndexSpec], cancel: &Cancel) -> Result<Vec<Index>> {
        let edges = &self.edge_types()[edge_type].edges;
        // Each order of the edges that is wanted, once for each of its weight columns and once without.
        let mut wanted = Vec::new();
        for IndexSpec { direction, weight, time, edge_ids } in specs {
            if *edge_ids {
                edges.slots_by_id(cancel)?;
            }
            let times = time.as_ref().map(|name| self.time_column(edge_type, *direction, name)).transpose()?.flatten();
            let clock = times.as_ref().map(|times| (times.name.clone(), times.float));
            edges.adjacency(*direction, None, cancel)?.slots(edges, cancel)?;
            let lists = edges.adjacency(*direction, times.as_ref(), cancel)?;
            wanted.extend([(*direction, None, None), (*direction, clock.clone(), None)]);
            if let Some(name) = weight
                && let Some(weights) = edges.column(name)?
            {
                edges.all_sums(lists, (name, &weights), cancel)?;
                wanted.push((*direction, clock, Some(name.clone())));
            }
        }
        let by_id = specs.iter().any(|spec| spec.edge_ids);
        let mut indexes = edges.indexes();
        for Index { direction, clock, arrays, sums } in &mut indexes {
            let is_wanted = |weight| wanted.contains(&(*direction, clock.clone(), weight));
            arrays.retain(|(name, _)| if name == "slots-by-id" { by_id } else { is_wanted(None) });
            sums.retain(|(name, _)| is_wanted(Some(name.clone())));
        }
        indexes.retain(|index| !(index.arrays.is_empty() && index.sums.is_empty()));
        Ok(indexes)
    }
}
