//! The seeds of a batch, single or in groups, and their times.

use tensorcell_ir::{Tensor, memory};
use tensorcell_plugin::SamplerKind;

use crate::error::ensure;
use crate::settings::Setup;
use crate::store::{Ints, NumericColumn};
use crate::{Error, Result};

/// Seeds of one node type.
#[derive(Debug, Clone)]
pub struct Seeds {
    /// The index of the node type.
    pub node_type: usize,
    /// Their ids, in any numeric type.
    ///
    /// With two axes, each row is a *group*, such as a pair, which counts as one seed and gets one subgraph. A group
    /// takes its row from each of the request's types.
    pub nodes: Tensor,
    /// A time for each seed or group. Single seeds need none if the nodes have times of their own.
    pub times: Option<Tensor>,
}

/// The seeds of one type, checked.
pub(crate) struct SeedNodes {
    pub node_type: usize,
    pub nodes: Vec<u32>,
    /// How many of them are in each group, if there are groups.
    pub width: Option<usize>,
}

/// A request's seeds, checked.
#[derive(Default)]
pub(crate) struct CheckedSeeds {
    pub by_type: Vec<SeedNodes>,
    /// How many seeds there are, or how many groups.
    pub count: usize,
    /// 1 unless there are groups.
    pub group_size: usize,
    /// Each seed's time, to compare with integer times and with float times. Empty if no type has that kind.
    pub timestamps: [Vec<i64>; 2],
    /// Each seed's time as it was given, and exactly unless some are floats.
    pub times: Vec<f64>,
    pub integer_times: Option<Vec<i64>>,
}

impl CheckedSeeds {
    pub fn new(setup: &Setup, given: &[Seeds]) -> Result<Self> {
        let mut checked = Self { group_size: 1, integer_times: Some(Vec::new()), ..Self::default() };
        checked.by_type =
            given.iter().enumerate().map(|(at, seeds)| checked_nodes(setup, seeds, at == 0)).collect::<Result<_>>()?;
        if setup.settings.time.is_none() {
            ensure!(given.iter().all(|seeds| seeds.times.is_none()), "seed times need a sampler with a time column");
        }
        if checked.by_type.iter().any(|of| of.width.is_some()) {
            checked.add_groups(setup, given)?;
        } else {
            given.iter().enumerate().try_for_each(|(at, seeds)| checked.add_singles(setup, seeds, at))?;
        }
        ensure!(checked.node_count() < crate::MAX_NODES, "{} seeds are too many for one batch", checked.node_count());
        Ok(checked)
    }

    fn add_singles(&mut self, setup: &Setup, given: &Seeds, at: usize) -> Result<()> {
        let count = self.by_type[at].nodes.len();
        self.count += count;
        match (&setup.settings.time, &given.times) {
            (None, _) => {}
            (Some(_), Some(times)) => self.add_times(setup, &checked_times(times, count)?, 0..count),
            (Some(name), None) => {
                let missing =
                    || Error::argument(format!("the seeds have no column {name:?}, so they need "), "seed_time", "");
                let columns = &setup.graph.node_types()[given.node_type].columns;
                let times = NumericColumn::find(columns, name)?.ok_or_else(missing)?;
                let nodes = memory::copy(&self.by_type[at].nodes);
                times.load(setup.graph.pager(), nodes.iter().map(|&node| node as usize))?;
                self.add_times(setup, &times, nodes.iter().map(|&node| node as usize));
            }
        }
        Ok(())
    }

    fn add_groups(&mut self, setup: &Setup, given: &[Seeds]) -> Result<()> {
        let refuse = |cause: String| Err(Error::argument("", "seeds", cause));
        let shape = given[0].nodes.shape();
        for (at, seeds) in given.iter().enumerate() {
            let own = seeds.nodes.shape();
            if own.len() != shape.len() || own[0] != shape[0] {
                return refuse(format!(
                    " of all types need a row for each group, but have shapes {shape:?} and {own:?}"
                ));
            }
            ensure!(given[..at].iter().all(|it| it.node_type != seeds.node_type), "groups have a node type twice");
        }
        self.count = shape[0];
        self.group_size = self.by_type.iter().filter_map(|of| of.width).sum();
        if self.group_size < 2 {
            return refuse(format!(" must have one axis, or rows of two or more nodes, but their shape is {shape:?}"));
        }
        let mut times = given.iter().filter_map(|seeds| seeds.times.as_ref());
        match (times.next(), times.next()) {
            (Some(times), None) => self.add_times(setup, &checked_times(times, self.count)?, 0..self.count),
            (None, _) if setup.settings.time.is_none() => {}
            _ => return Err(Error::argument("groups of seeds need one ", "seed_time", ", with a time for each group")),
        }
        Ok(())
    }

    fn add_times(&mut self, setup: &Setup, times: &NumericColumn, rows: impl Iterator<Item = usize> + Clone) {
        for float in [false, true].into_iter().filter(|&float| setup.time_kinds[usize::from(float)]) {
            self.timestamps[usize::from(float)].extend(rows.clone().map(|row| times.timestamp(row, float)));
        }
        self.times.extend(rows.clone().map(|row| times.to_f64(row)));
        match &mut self.integer_times {
            Some(integers) if !times.is_float() => integers.extend(rows.map(|row| times.bits(row))),
            _ => self.integer_times = None,
        }
    }

    pub fn has_groups(&self) -> bool {
        self.group_size > 1
    }

    pub fn node_count(&self) -> usize {
        self.count * self.group_size
    }

    /// All nodes, type by type, or group by group.
    pub fn nodes(&self) -> Vec<u32> {
        let mut all = memory::with_capacity(self.node_count());
        for group in 0..if self.has_groups() { self.count } else { 1 } {
            for SeedNodes { nodes, width, .. } in &self.by_type {
                all.extend_from_slice(width.map_or(nodes, |width| &nodes[group * width..][..width]));
            }
        }
        all
    }

    /// For any two places in a group that hold nodes of these types, the nodes there in every group.
    pub fn column_pairs(&self, first: usize, second: usize) -> impl Iterator<Item = [Vec<u32>; 2]> {
        let places = move |node_type| {
            let of_type = self.by_type.iter().filter(move |of| of.node_type == node_type);
            of_type.flat_map(|of| (0..of.width.unwrap_or(0)).map(move |place| (of, place)))
        };
        let column = |(of, place): (&SeedNodes, usize)| {
            of.nodes.iter().copied().skip(place).step_by(of.width.unwrap_or(1)).collect()
        };
        places(first).flat_map(move |from| {
            places(second).filter(move |to| first != second || to.1 != from.1).map(move |to| [from, to].map(column))
        })
    }
}

fn checked_nodes(setup: &Setup, Seeds { node_type, nodes, .. }: &Seeds, is_first: bool) -> Result<SeedNodes> {
    let graph = &setup.graph;
    let of = graph.node_types().get(*node_type).ok_or_else(|| Error::Invalid("a node type is out of range".into()))?;
    let width = if let &[_, width] = nodes.shape() { Some(width) } else { None };
    if setup.any_seed_type {
        let mut edge_types = setup.visible_edge_types.iter().map(|&index| &graph.edge_types()[index]);
        let fits = edge_types.any(|edge_type| [edge_type.source, edge_type.target].contains(node_type));
        ensure!(fits, "the seeds are of type {:?}, at which none of the edge types starts or ends", of.name);
    } else if setup.kind != SamplerKind::Neighbors {
        let first = &graph.edge_types()[setup.visible_edge_types[0]];
        let wanted = &graph.node_types()[first.source].name;
        // A sampler knows a group's nodes only by their places.
        let fits = *node_type == first.source || (width.is_some() && !is_first && *node_type == first.target);
        let what = if width.is_some() { "groups of seeds must begin with a node" } else { "the seeds must be" };
        ensure!(fits, "{what} of type {wanted:?}, at which the first edge type starts");
    }
    let flat = if width.is_some() { &nodes.reshaped(&[nodes.len()])? } else { nodes };
    Ok(SeedNodes { node_type: *node_type, nodes: checked_ids(flat, of.count, "seeds")?.to_nodes(), width })
}

fn checked_times(times: &Tensor, seeds: usize) -> Result<NumericColumn> {
    let check = || {
        let times = NumericColumn::new(times, "it")?;
        ensure!(times.len() == seeds, "there are {seeds} seeds but {} times", times.len());
        times.check_times("times")?;
        Ok(times)
    };
    check().map_err(|error: Error| error.in_argument("seed_time"))
}

pub(crate) fn checked_ids(ids: &Tensor, count: usize, argument: &'static str) -> Result<Ints> {
    // Its messages begin with the name that it is given.
    Ints::below(ids, count, "").map_err(|error| match error {
        Error::Invalid(after) => Error::argument("", argument, after),
        other => other,
    })
}
