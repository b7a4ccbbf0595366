//! Samplers, their requests and their results.

use std::num::NonZero;

use pyo3::prelude::*;
use tensorcell::sampling::{
    self, Columns, EpochOptions, Exclusion, Expansion, Fanout, Feature, FeatureSource, Sample, SamplerKind, Seeds,
    Strided,
};
use tensorcell::{Cancel, escape};

use crate::arrays::{TensorArg, WritableArray};
use crate::calls::{GilPolicy, run_in_background, run_on_this_thread};
use crate::errors::{raise, raise_with_log};
use crate::graph::{Graph, columns, direction};
use crate::plugin::{Limits, Plugin};
use crate::prefetch::{Epoch, Job, Queue};

pyo3::import_exception!(tensorcell._errors, ArgumentError);
pyo3::import_exception!(tensorcell._errors, OptionError);

/// An epoch with up to this many ids is planned in under a millisecond, so Ctrl-C needs no other thread.
const SHORT_EPOCH: usize = 1 << 16;

#[pyclass(frozen, module = "tensorcell._native")]
pub struct Sampler {
    sampler: sampling::Sampler,
    gil_policy: GilPolicy,
}

/// The arguments of `tensorcell.Sampler`, with types as indices.
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Settings {
    fanout: Option<Vec<i64>>,
    fanout_by_type: Option<Vec<(usize, Vec<i64>)>>,
    weight: Option<String>,
    time: Option<String>,
    columns: Vec<String>,
    expand_all: Option<bool>,
    disjoint: bool,
    exclude_links: Option<bool>,
    sort_by_seed: bool,
    outward: bool,
    induced: Option<bool>,
    merge_seeds: bool,
    edge_types: Option<Vec<usize>>,
    threads: Option<NonZero<usize>>,
    limits: Option<Limits>,
    node_features: Vec<(usize, String, Source)>,
    edge_features: Vec<(usize, String, Source)>,
    options: Vec<(String, String)>,
}

/// A column's name. Or an array's memory, the offset of its first element, and each axis's size and stride.
#[derive(FromPyObject)]
enum Source {
    Column(String),
    Strided(TensorArg, usize, Vec<(usize, isize)>),
}

impl From<Source> for FeatureSource {
    fn from(source: Source) -> Self {
        match source {
            Source::Column(name) => Self::Column(name.into()),
            Source::Strided(memory, first, axes) => {
                Self::Strided(Strided { bytes: memory.0.bytes().clone(), first, axes })
            }
        }
    }
}

impl From<Settings> for sampling::Settings {
    fn from(given: Settings) -> Self {
        let feature = |(of, name, rows): (usize, String, Source)| Feature { of, name: name.into(), rows: rows.into() };
        let mut settings = Self::default();
        settings.fanout = given.fanout.map(Fanout::Each).or(given.fanout_by_type.map(Fanout::ByType));
        settings.weight = given.weight.map(Into::into);
        settings.time = given.time.map(Into::into);
        settings.columns = given.columns.into_iter().map(Into::into).collect();
        settings.frontier = given.expand_all.map(|all| if all { Expansion::All } else { Expansion::New });
        settings.disjoint = given.disjoint;
        settings.exclude_links = given.exclude_links;
        settings.sort_by_seed = given.sort_by_seed;
        settings.direction = direction(given.outward);
        settings.induced = given.induced;
        settings.repeat_seeds = !given.merge_seeds;
        settings.edge_types = given.edge_types;
        settings.threads = given.threads;
        settings.node_features_from = given.node_features.into_iter().map(feature).collect();
        settings.edge_features_from = given.edge_features.into_iter().map(feature).collect();
        settings.options = given.options;
        settings
    }
}

/// Seeds as node type, ids and times; the seed of all randomness; excluded ids by edge type; arrays; and options.
#[derive(FromPyObject)]
pub struct Request(
    Vec<(usize, TensorArg, Option<TensorArg>)>,
    u64,
    Vec<(usize, TensorArg)>,
    Vec<(String, TensorArg)>,
    Vec<(String, String)>,
);

impl Request {
    pub fn resolve(self, sampler: &sampling::Sampler, cancel: &Cancel) -> PyResult<sampling::Request> {
        let group = |(node_type, TensorArg(nodes), times): (_, _, Option<TensorArg>)| Seeds {
            node_type,
            nodes,
            times: times.map(|it| it.0),
        };
        let excluded: Vec<_> = self.2.into_iter().map(|(edge_type, ids)| (edge_type, ids.0)).collect();
        let exclude = (!excluded.is_empty()).then(|| Exclusion::new(sampler.graph(), &excluded, cancel));
        let exclude = exclude.transpose().map_err(|error| raise_named(error, &[]))?;
        Ok(sampling::Request {
            seeds: self.0.into_iter().map(group).collect(),
            seed: self.1,
            exclude,
            arrays: columns(self.3),
            options: self.4,
        })
    }

    pub fn size(&self) -> usize {
        self.0.iter().map(|group| &group.1).chain(self.2.iter().map(|group| &group.1)).map(|ids| ids.0.len()).sum()
    }
}

type Named = Vec<(String, WritableArray)>;
/// Ids, the seeds' local ids, owners, counts, columns and features.
type Nodes = (WritableArray, WritableArray, Option<WritableArray>, Vec<usize>, Named, Named);
/// Ids, ends, counts, columns and features.
type Edges = (WritableArray, WritableArray, Vec<usize>, Named, Named);

/// With the lines that the sampler logged.
pub type SampleResult = (Drawn, Vec<String>);

#[derive(IntoPyObject)]
pub enum Drawn {
    Batch(Vec<Nodes>, Vec<Edges>),
    /// Nodes, columns, and the node types of the table's columns.
    Table(WritableArray, Named, Vec<usize>),
}

/// The exception for a sampler's error. An error about an argument carries the argument's name separately, so that an
/// adapter can substitute its own.
fn raise_named(error: sampling::Error, log: &[String]) -> PyErr {
    match error {
        sampling::Error::Argument { before, argument, after } => {
            ArgumentError::new_err((escape(&before), argument, escape(&after)))
        }
        sampling::Error::Options { source: tensorcell::OptionError::Unknown { ref name, .. }, .. } => {
            OptionError::new_err((escape(&error.to_string()), name.clone()))
        }
        other => raise_with_log(&other.into(), log),
    }
}

/// Samples one batch on this thread.
pub fn draw(sampler: &sampling::Sampler, request: &sampling::Request, cancel: &Cancel) -> PyResult<SampleResult> {
    let named = |columns: Columns| columns.into_iter().map(|(name, rows)| (name.into(), WritableArray(rows))).collect();
    let nodes = |of: sampling::BatchNodes| {
        (
            WritableArray(of.ids),
            WritableArray(of.seeds),
            of.owners.map(WritableArray),
            of.counts,
            named(of.columns),
            named(of.features),
        )
    };
    let edges = |of: sampling::BatchEdges| {
        (WritableArray(of.ids), WritableArray(of.ends), of.counts, named(of.columns), named(of.features))
    };
    let mut log = Vec::new();
    let drawn = match sampler.sample_logged(request, cancel, &mut log).map_err(|error| raise_named(error, &log))? {
        Sample::Batch(batch) => {
            Drawn::Batch(batch.nodes.into_iter().map(nodes).collect(), batch.edges.into_iter().map(edges).collect())
        }
        Sample::Table(table) => Drawn::Table(WritableArray(table.nodes), named(table.columns), table.node_types),
    };
    Ok((drawn, log))
}

/// Name, kind, whether each hop expands all nodes, whether batches are induced, the names of the options, and whether
/// it excludes links.
type Declaration = (String, &'static str, bool, bool, Vec<String>, bool);

fn declaration(info: &sampling::SamplerInfo) -> Declaration {
    let kind = match info.kind {
        SamplerKind::Neighbors => "neighbors",
        SamplerKind::Subgraph => "subgraph",
        _ => "table",
    };
    let options = info.options.iter().map(|option| option.name.clone()).collect();
    (info.name.clone(), kind, info.frontier == Expansion::All, info.induced, options, info.exclude_links)
}

#[pymethods]
impl Sampler {
    #[new]
    fn new(
        py: Python<'_>,
        graph: &Graph,
        plugin: Option<&Plugin>,
        name: String,
        mut settings: Settings,
    ) -> PyResult<Self> {
        let graph = graph.graph.clone();
        let plugin = plugin.map(|plugin| plugin.0.clone());
        run_in_background(py, move |_| {
            let plugin = plugin.map_or_else(sampling::standard_plugin, Ok).map_err(raise)?;
            let plugin = plugin.with_limits(settings.limits.take().map_or(plugin.limits(), Into::into));
            let sampler = sampling::Sampler::new(&graph, &plugin, &name, settings.into());
            let sampler = sampler.map_err(|error| raise_named(error, &[]))?;
            Ok(Self { sampler, gil_policy: GilPolicy::default() })
        })
    }

    /// What each sampler of a plugin, or each standard one, declares.
    #[staticmethod]
    fn declared(py: Python<'_>, plugin: Option<&Plugin>) -> PyResult<Vec<Declaration>> {
        let plugin = plugin.map(|plugin| plugin.0.clone());
        run_in_background(py, move |_| {
            let plugin = plugin.map_or_else(sampling::standard_plugin, Ok).map_err(raise)?;
            Ok(plugin.manifest().samplers.iter().map(declaration).collect())
        })
    }

    #[getter]
    fn seed_type(&self) -> Option<usize> {
        self.sampler.seed_type()
    }

    fn sample(&self, py: Python<'_>, job: Job) -> PyResult<SampleResult> {
        let size = job.size();
        let work = job.into_work();
        self.gil_policy.run(py, size, || work(&self.sampler, &Cancel::current()))
    }

    fn epoch(
        &self,
        py: Python<'_>,
        whole: Request,
        batch_size: NonZero<usize>,
        shuffle: bool,
        drop_last: bool,
    ) -> PyResult<Epoch> {
        let sampler = self.sampler.clone();
        let options = EpochOptions { batch_size, shuffle, drop_last };
        let is_short = whole.size() <= SHORT_EPOCH;
        let plan = move |cancel: &Cancel| {
            let epoch = sampling::Epoch::new(&sampler, whole.resolve(&sampler, cancel)?, options);
            Ok(Epoch(epoch.map_err(|error| raise_named(error, &[]))?.into()))
        };
        if is_short { run_on_this_thread(py, plan) } else { run_in_background(py, plan) }
    }

    fn queue(&self) -> PyResult<Queue> {
        Queue::new(&self.sampler)
    }
}
