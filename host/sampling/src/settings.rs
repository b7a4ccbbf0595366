//! How a sampler is set up, and those settings checked against a graph and a manifest.

use std::num::NonZero;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tensorcell_ir::{Name, Tensor};
use tensorcell_plugin::{Expansion, SamplerInfo, SamplerKind};
use tensorcell_sandbox::Cancel;

use crate::call::NodesByValue;
use crate::error::ensure;
use crate::features::{FeatureRows, FeatureSource};
use crate::store::{LazyMap, NumericColumn, TimeColumn};
use crate::{Columns, Direction, Error, Graph, Result};

/// A sanity limit on the length of a fanout.
const MAX_HOPS: usize = 1024;

/// How many neighbours to take at each hop, from the seeds outward. -1 means all.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fanout {
    /// The same for every edge type.
    Each(Vec<i64>),
    /// For these edge types. Others are not followed.
    ByType(Vec<(usize, Vec<i64>)>),
}

/// A tensor with a row for each node or edge of a type, of which each batch gets its own rows.
#[derive(Debug, Clone)]
pub struct Feature<Rows = Tensor> {
    /// The index of the node type or the edge type.
    pub of: usize,
    /// Its name in the batch.
    pub name: Name,
    /// The rows, by id. They are shared, not copied.
    pub rows: Rows,
}

/// What the host needs to know to run a sampler. One that makes no sense for the sampler is refused.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Settings {
    /// Needed by samplers that work hop by hop, or in layers.
    pub fanout: Option<Fanout>,
    /// The edge column that holds weights.
    pub weight: Option<Name>,
    /// The edge or node column that holds times. Types that lack it are not limited by time.
    pub time: Option<Name>,
    /// More columns that the sampler may read.
    pub columns: Vec<Name>,
    /// Which nodes a hop expands, if not those that the sampler prefers.
    pub frontier: Option<Expansion>,
    /// Whether each seed gets a subgraph of its own. With a time column it always does.
    pub disjoint: bool,
    /// Whether the edges between the seeds of a group are hidden from it, if not as the sampler prefers.
    pub exclude_links: Option<bool>,
    /// Whether a batch's nodes and edges are sorted by seed, and counted by seed, in place of by hop. Then each seed gets a
    /// subgraph of its own.
    pub sort_by_seed: bool,
    /// Which edges hops follow.
    pub direction: Direction,
    /// Whether the batch has every edge among its nodes, if not as the sampler prefers.
    pub induced: Option<bool>,
    /// Whether a seed that is given twice becomes two nodes. Edges from elsewhere lead to the first.
    pub repeat_seeds: bool,
    /// The edge types that the sampler sees, in this order. By default, all.
    pub edge_types: Option<Vec<usize>>,
    /// How many batches are drawn at once. By default, one per physical core.
    pub threads: Option<NonZero<usize>>,
    /// Node features to gather.
    pub node_features: Vec<Feature>,
    /// Edge features to gather.
    pub edge_features: Vec<Feature>,
    /// More node features, which are the graph's own columns or are not contiguous.
    pub node_features_from: Vec<Feature<FeatureSource>>,
    /// The same for edges.
    pub edge_features_from: Vec<Feature<FeatureSource>>,
    /// The sampler's own options, as names and texts.
    pub options: Vec<(String, String)>,
}

/// Settings that have been checked, with the sampler's defaults filled in.
pub(crate) struct Setup {
    pub graph: Graph,
    pub settings: Settings,
    pub kind: SamplerKind,
    /// The edge types that the sampler sees.
    pub visible_edge_types: Vec<usize>,
    /// Indexed by hop, and then like `visible_edge_types`. `None` means all neighbours.
    pub fanouts: Vec<Vec<Option<u32>>>,
    pub frontier: Expansion,
    pub induced: bool,
    /// Whether every batch is disjoint, whatever its request.
    pub disjoint: bool,
    pub exclude_links: bool,
    pub any_seed_type: bool,
    /// By node type and integer column: the nodes that have each value.
    pub nodes_by_value: LazyMap<(u32, Name), NodesByValue>,
    /// Whether some type has integer times, and whether some has float times.
    pub time_kinds: [bool; 2],
    pub node_features: Vec<Arc<FeatureRows>>,
    pub edge_features: Vec<Arc<FeatureRows>>,
}

impl Setup {
    pub fn new(graph: &Graph, info: &SamplerInfo, settings: Settings) -> Result<Self> {
        check_applicable(info, &settings)?;
        let visible_edge_types = settings.edge_types.clone().unwrap_or_else(|| (0..graph.edge_types().len()).collect());
        ensure!(
            visible_edge_types.iter().all(|&index| index < graph.edge_types().len()),
            "an edge type is out of range"
        );
        ensure!(
            !visible_edge_types.is_empty() || info.kind == SamplerKind::Neighbors,
            "sampler {} needs an edge type",
            info.name
        );
        let fanouts = settings.fanout.as_ref().map_or(Ok(Vec::new()), |fanout| fanouts(fanout, &visible_edge_types));
        let [node_features, edge_features] = FeatureRows::all(graph, &settings)?;
        let mut setup = Self {
            graph: graph.clone(),
            kind: info.kind,
            fanouts: fanouts.map_err(|error| error.in_argument("fanout"))?,
            visible_edge_types,
            frontier: settings.frontier.unwrap_or(info.frontier),
            induced: settings.induced.unwrap_or(info.induced) || info.kind == SamplerKind::Subgraph,
            disjoint: settings.disjoint || info.disjoint || settings.sort_by_seed || settings.time.is_some(),
            exclude_links: settings.exclude_links.unwrap_or(info.exclude_links),
            any_seed_type: info.any_seed_type,
            nodes_by_value: LazyMap::default(),
            time_kinds: [false; 2],
            node_features,
            edge_features,
            settings,
        };
        setup.check_columns()?;
        Ok(setup)
    }

    fn check_columns(&mut self) -> Result<()> {
        let Self { graph, settings, visible_edge_types, .. } = &*self;
        let of_edges = || visible_edge_types.iter().map(|&index| graph.edge_types()[index].edges.columns());
        let all = || of_edges().chain(graph.node_types().iter().map(|nodes| &nodes.columns));
        let named = |kind, name: &str, places: Vec<&Columns>| {
            let found: Vec<_> = places
                .iter()
                .filter_map(|columns| NumericColumn::find(columns, name).transpose())
                .collect::<Result<_>>()?;
            let known = places.iter().flat_map(|columns| columns.iter().map(|(name, _)| name.as_str()));
            if found.is_empty() { Err(Error::unknown(kind, name, known)) } else { Ok(found) }
        };
        for name in &settings.columns {
            // A column of nodes may have rows of any shape, which a sampler reads as an array.
            let mut of_nodes = graph.node_types().iter().flat_map(|nodes| &nodes.columns);
            if !of_nodes.any(|(own, _)| own == name) {
                named("column", name, all().collect())?;
            }
        }
        if let Some(name) = &settings.weight {
            for edges in visible_edge_types.iter().map(|&index| &graph.edge_types()[index].edges) {
                named("edge column", name, vec![edges.columns()])
                    .and_then(|found| edges.check_weight_column(name, &found[0]))
                    .map_err(|error| error.in_argument("weight"))?;
            }
        }
        if let Some(name) = &settings.time {
            let mut kinds = [false; 2];
            for times in named("column", name, all().collect()).map_err(|error| error.in_argument("time"))? {
                kinds[usize::from(times.is_float())] = true;
            }
            graph
                .check_times(name, visible_edge_types, &Cancel::current())
                .map_err(|error| error.in_argument("time"))?;
            self.time_kinds = kinds;
        }
        Ok(())
    }

    /// Whether the sampler may read the column of this name.
    pub fn grants(&self, column: &str) -> bool {
        let Settings { weight, time, columns, .. } = &self.settings;
        weight.iter().chain(time).chain(columns).any(|name| name == column)
    }

    /// The times of an edge type's lists: its own, or else its neighbours'.
    pub fn time_column(&self, edge_type: usize, direction: Direction) -> Result<Option<TimeColumn>> {
        let Some(name) = &self.settings.time else { return Ok(None) };
        self.graph.time_column(edge_type, direction, name)
    }
}

fn check_applicable(info: &SamplerInfo, settings: &Settings) -> Result<()> {
    let hops = info.kind == SamplerKind::Neighbors;
    let table = info.kind == SamplerKind::Table;
    let name = &info.name;
    if info.needs_fanout() && settings.fanout.is_none() {
        return Err(Error::argument(format!("sampler {name} needs "), "fanout", ", such as [15, 10, 5]"));
    }
    let misplaced = [
        ("fanout", settings.fanout.is_some() && !info.needs_fanout()),
        ("frontier", settings.frontier.is_some() && !hops),
        ("direction", settings.direction != Direction::In && !hops),
        ("induced", settings.induced.is_some() && !hops),
        ("weight", settings.weight.is_some() && !info.weighted),
        ("time", settings.time.is_some() && info.whole_graph),
        ("exclude_links", settings.exclude_links.unwrap_or(info.exclude_links) && info.whole_graph),
        ("disjoint", settings.disjoint && table),
        ("sort_by_seed", settings.sort_by_seed && table),
        ("features", table && !(settings.node_features.is_empty() && settings.edge_features.is_empty())),
        ("features", table && !(settings.node_features_from.is_empty() && settings.edge_features_from.is_empty())),
    ];
    let misplaced = misplaced.iter().find(|(_, misplaced)| *misplaced);
    misplaced
        .map_or(Ok(()), |(setting, _)| Err(Error::argument(format!("sampler {name} does not take `"), setting, "`")))
}

fn fanouts(fanout: &Fanout, visible_edge_types: &[usize]) -> Result<Vec<Vec<Option<u32>>>> {
    let lists: Vec<&[i64]> = match fanout {
        Fanout::Each(counts) => vec![counts; visible_edge_types.len().max(1)],
        Fanout::ByType(given) => {
            let visible = HashSet::from_iter(visible_edge_types);
            ensure!(given.iter().all(|(of, _)| visible.contains(of)), "it has an edge type that is left out");
            // The first fanout that is given for a type holds.
            let by_type = HashMap::from_iter(given.iter().rev().map(|(of, counts)| (of, &counts[..])));
            visible_edge_types.iter().map(|index| by_type.get(index).copied().unwrap_or_default()).collect()
        }
    };
    let hops = lists.iter().map(|counts| counts.len()).max().unwrap_or(0);
    ensure!(hops <= MAX_HOPS, "{hops} hops are more than the limit of {MAX_HOPS}");
    ensure!(
        lists.iter().all(|counts| [0, hops].contains(&counts.len())),
        "all edge types must have the same number of hops"
    );
    let count = |counts: &[i64], hop: usize| match counts.get(hop).copied().unwrap_or(0) {
        -1 => Ok(None),
        count => u32::try_from(count)
            .map(Some)
            .map_err(|_| Error::Invalid(format!("each must be a count or -1, not {count}"))),
    };
    (0..hops).map(|hop| lists[..visible_edge_types.len()].iter().map(|counts| count(counts, hop)).collect()).collect()
}
