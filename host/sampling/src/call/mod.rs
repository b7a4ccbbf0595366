//! One call into a sampler: what it may read, what it has answered, and the batch that grows from that.

mod answer;
mod arrays;
mod buffers;
mod columns;
mod excluded;
mod frontier;
mod hops;
mod imports;
mod induce;
mod local_ids;
mod locate;
mod order;
mod reads;
mod step;

use std::sync::Arc;

use tensorcell_arrays::Arrays;
use tensorcell_ir::Name;
use tensorcell_plugin::SamplerKind;
use tensorcell_sandbox::{Cancel, ErrorKind, Meter, Workload};

use self::answer::TableBuilder;
pub(crate) use self::buffers::Buffers;
use self::buffers::Workspace;
pub(crate) use self::columns::NodesByValue;
use self::frontier::Frontier;
use self::hops::{EdgesBuilder, Progress};
pub use self::imports::{FrontierKind, Hop};
use crate::exclusion::BatchExclusion;
use crate::pool::Pooled;
use crate::seeds::CheckedSeeds;
use crate::settings::Setup;
use crate::{Columns, Direction, Error, Request, Result};

/// Why a call into a sampler failed.
#[derive(Debug)]
pub enum CallError {
    /// The guest misbehaved or reached a limit.
    Guest(ErrorKind),
    /// The caller's data is invalid, or the system ran out of resources.
    Host(Error),
}

impl From<ErrorKind> for CallError {
    fn from(kind: ErrorKind) -> Self {
        Self::Guest(kind)
    }
}

impl From<Error> for CallError {
    fn from(error: Error) -> Self {
        Self::Host(error)
    }
}

/// Stops the guest unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(tensorcell_sandbox::ErrorKind::misuse(format_args!($($message)*)).into());
        }
    };
}

use require;

/// Float columns that are being filled.
type Floats = Vec<(Name, Vec<f32>)>;

/// The host's state during one batch.
pub struct Context {
    setup: Arc<Setup>,
    buffers: Arc<Buffers>,
    seeds: CheckedSeeds,
    exclusion: BatchExclusion,
    /// Whether each seed has a subgraph of its own.
    disjoint: bool,
    batch_arrays: Columns,
    cancel: Cancel,
    workspace: Pooled<Workspace>,
    progress: Progress,
    /// By edge type.
    edges: Vec<EdgesBuilder>,
    /// By node type.
    node_columns: Vec<Floats>,
    /// The edge type that the sampler has induced last, which its columns go to.
    last_induced: Option<usize>,
    table: Option<TableBuilder>,
    arrays: Arrays,
    /// What went wrong on the host's side, which the sandbox cannot carry.
    pub(crate) failure: Option<Error>,
}

impl Context {
    pub(crate) fn new(setup: Arc<Setup>, buffers: Arc<Buffers>, request: &Request, cancel: Cancel) -> Result<Self> {
        let seeds = CheckedSeeds::new(&setup, &request.seeds)?;
        let exclusion =
            BatchExclusion::new(&setup.graph, request.exclude.as_ref(), &seeds, setup.exclude_links, &cancel)?;
        let disjoint = setup.disjoint || seeds.has_groups() || exclusion.is_by_seed();
        let mut workspace = buffers.workspace(&setup, disjoint)?;
        let subgraph = setup.kind != SamplerKind::Table;
        let mut first = 0;
        for of in seeds.by_type.iter().filter(|_| subgraph) {
            let local_ids = &mut workspace.local_ids[of.node_type];
            match of.width {
                Some(width) => local_ids.add_groups(&of.nodes, width),
                None => local_ids.add_seeds(&of.nodes, first, setup.settings.repeat_seeds),
            }
            first += of.nodes.len() as u32;
        }
        Ok(Self {
            edges: buffers.edges.iter().filter(|_| subgraph).map(EdgesBuilder::new).collect(),
            node_columns: vec![Floats::new(); setup.graph.node_types().len()],
            exclusion,
            disjoint,
            batch_arrays: request.arrays.clone(),
            last_induced: None,
            progress: Progress::default(),
            table: None,
            arrays: Arrays::new(request.seed),
            failure: None,
            setup,
            buffers,
            seeds,
            cancel,
            workspace,
        })
    }

    /// The workload that the default limits start from. Each hop adds to it.
    pub(crate) fn workload(&self) -> Workload {
        let graph = &self.setup.graph;
        match self.setup.kind {
            SamplerKind::Neighbors => Workload { elements: self.seeds.node_count() as u64, ..Workload::default() },
            kind => {
                // Allow for one scan of the graph. Visiting a node or an edge is a quarter of the work of a draw.
                let edges = (graph.node_count() + graph.edge_count()).div_ceil(4) as u64;
                // A row may take a search of its own, such as a personalised PageRank.
                let per_seed = if kind == SamplerKind::Table { 10 } else { 1 };
                Workload { items: per_seed * self.seeds.node_count() as u64, elements: edges, bytes: 0 }
            }
        }
    }

    /// The error to stop the guest with. The sandbox cannot carry a failure of the host's own, so that is kept here.
    pub(crate) fn record_failure(&mut self, stop: CallError) -> ErrorKind {
        match stop {
            CallError::Guest(kind) => kind,
            CallError::Host(error) => {
                // A function in the caller's process raises what stops it, so that must give the cause too.
                let kind = match error {
                    Error::Cancelled => ErrorKind::Cancelled,
                    _ => ErrorKind::failed(&error.to_string()),
                };
                self.failure = Some(error);
                kind
            }
        }
    }

    /// Opens a frontier on the lists of `frontier.nodes`, read for the seeds in `frontier.owners`.
    fn open(&self, frontier: &mut Frontier, edge_type: usize, direction: Direction, meter: &mut Meter) -> Result<()> {
        let edges = &self.setup.graph.edge_types()[edge_type].edges;
        let times = self.setup.time_column(edge_type, direction)?;
        let (lists, excluded_indices) = meter.untimed(|| {
            let excluded = self.exclusion.indices((edge_type, edges), direction, times.as_ref(), &self.cancel)?;
            let lists = edges.adjacency(direction, times.as_ref(), &self.cancel)?.clone();
            Ok::<_, Error>((lists, excluded))
        })?;
        let timestamps = &self.seeds.timestamps[usize::from(times.is_some_and(|times| times.float))];
        frontier.open(edge_type, lists, timestamps, excluded_indices)
    }
}
