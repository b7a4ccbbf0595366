//! Collects a sampler's tables, nodes and columns, checks the complete answer, and builds the [`Sample`].

use std::mem::take;

use tensorcell_ir::{Tensor, memory};
use tensorcell_plugin::SamplerKind;
use tensorcell_sandbox::{ErrorKind, Meter};

use super::buffers::Features;
use super::frontier::repeat_each;
use super::{CallError, Context, Floats, require};
use crate::memory::reserve_output;
use crate::pool::Pooled;
use crate::{Batch, BatchEdges, BatchNodes, Columns, Direction, NONE, Result, Sample, Table};

pub(super) const MAX_COLUMNS: usize = 16;
const MAX_NAME_BYTES: usize = 64;

pub(super) struct TableBuilder {
    width: usize,
    node_types: Vec<u32>,
    nodes: Pooled<Vec<i64>>,
    columns: Floats,
}

fn append(columns: &mut Floats, meter: &mut Meter, name: &str, values: &[f32]) -> Result<(), ErrorKind> {
    meter.charge(values.len() as u64)?;
    meter.allocate(2 * size_of_val(values))?;
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    require!(
        plain && (1..=MAX_NAME_BYTES).contains(&name.len()),
        "a column's name must be 1 to {MAX_NAME_BYTES} letters, digits or `_`"
    );
    match columns.iter_mut().find(|(own, _)| own == name) {
        Some((_, column)) => memory::append(column, values),
        None => columns.push((name.into(), memory::copy(values))),
    }
    require!(columns.len() <= MAX_COLUMNS, "there are more than {MAX_COLUMNS} columns");
    Ok(())
}

fn check_lengths(columns: &Floats, len: usize, kind: &str) -> Result<(), ErrorKind> {
    for (name, column) in columns {
        require!(column.len() == len, "column `{name}` has {} values, but there are {len} {kind}", column.len());
    }
    Ok(())
}

fn tensors(columns: Floats, shape: &[usize]) -> Result<Columns> {
    columns.into_iter().map(|(name, column)| Ok((name, Tensor::new(shape, column)?))).collect()
}

/// The lengths of the ranges that begin at `starts`. The last one ends at `end`.
fn counts(starts: impl Iterator<Item = usize> + Clone, end: usize) -> Vec<usize> {
    starts.clone().zip(starts.skip(1).chain([end])).map(|(start, end)| end - start).collect()
}

impl Context {
    pub(super) fn add_rows(
        &mut self,
        meter: &mut Meter,
        width: u32,
        node_types: Vec<u32>,
        nodes: &[u32],
    ) -> Result<(), CallError> {
        require!(self.setup.kind == SamplerKind::Table, "only a sampler of kind \"table\" gives one");
        meter.charge_each(nodes.len() + node_types.len(), 2)?;
        meter.allocate(nodes.len().saturating_mul(size_of::<i64>()))?;
        if self.table.is_none() {
            meter.allocate(node_types.len().saturating_mul(3 * size_of::<usize>()))?;
        }
        let width = width as usize;
        require!(
            !node_types.is_empty() && nodes.len().is_multiple_of(width),
            "it needs a node type, and whole rows of {width} nodes"
        );
        let counts = node_types.iter().map(|&of| self.node_count(of)).collect::<Result<Vec<_>, _>>()?;
        if let [node_type] = node_types[..] {
            self.check_nodes(node_type as usize, nodes)?;
        } else {
            for (&node, &count) in nodes.chunks(width.max(1)).flat_map(|row| row.iter().zip(counts.iter().cycle())) {
                require!(node < count || node == NONE, "node {node} is out of range; its type has {count}");
            }
        }
        let fresh = || TableBuilder {
            width,
            node_types: node_types.clone(),
            nodes: self.buffers.table.empty(),
            columns: Floats::new(),
        };
        let table = self.table.get_or_insert_with(fresh);
        require!((table.width, &table.node_types) == (width, &node_types), "the width or the node types have changed");
        // `NONE` becomes -1.
        memory::extend(&mut table.nodes, nodes.iter().map(|&node| i64::from(node.wrapping_add(1)) - 1));
        Ok(())
    }

    pub(super) fn add_column(&mut self, meter: &mut Meter, name: &str, values: &[f32]) -> Result<(), CallError> {
        let hop = &self.workspace.hop;
        let columns = match (&mut self.table, self.last_induced.or(hop.lists().ok().map(|_| hop.edge_type))) {
            (Some(table), _) => &mut table.columns,
            (None, Some(edge_type)) => &mut self.edges[edge_type].columns,
            (None, None) => {
                return Err(ErrorKind::misuse("a column needs an open hop, a table or induced edges").into());
            }
        };
        Ok(append(columns, meter, name, values)?)
    }

    pub(super) fn add_nodes(
        &mut self,
        meter: &mut Meter,
        node_type: u32,
        nodes: &[u32],
        owners: &[u32],
    ) -> Result<Vec<u32>, CallError> {
        let only_reads = self.setup.kind == SamplerKind::Neighbors && nodes.is_empty();
        require!(
            self.setup.kind == SamplerKind::Subgraph || only_reads,
            "only a sampler of kind \"subgraph\" adds nodes"
        );
        require!(self.last_induced.is_none(), "no node can be added once edges have been induced");
        meter.charge_each(20 * nodes.len() + owners.len(), 1)?;
        meter.allocate(nodes.len().saturating_mul(48))?;
        self.check_nodes(node_type as usize, nodes)?;
        let owners = self.check_owners(owners, nodes.len())?.iter().zip(nodes);
        let owners: Vec<_> = owners.filter(|(_, node)| **node != NONE).map(|(owner, _)| *owner).collect();
        let local_ids = &mut self.workspace.local_ids[node_type as usize];
        local_ids.assign(&mut Vec::from_iter(nodes.iter().copied().filter(|&node| node != NONE)), &owners);
        meter.charge(local_ids.nodes.len() as u64)?;
        Ok(memory::copy(&local_ids.nodes))
    }

    /// The seed of each of the batch's nodes of a type, in disjoint mode.
    pub(super) fn node_seeds(&self, meter: &mut Meter, node_type: u32) -> Result<Vec<u32>, CallError> {
        require!(self.setup.kind != SamplerKind::Table, "a sampler of kind \"table\" has no subgraph");
        self.node_count(node_type)?;
        let owners = &self.workspace.local_ids[node_type as usize].owners;
        meter.charge(owners.len() as u64)?;
        Ok(memory::copy(owners))
    }

    pub(super) fn add_node_column(
        &mut self,
        meter: &mut Meter,
        name: &str,
        node_type: u32,
        values: &[f32],
    ) -> Result<(), CallError> {
        require!(self.setup.kind == SamplerKind::Subgraph, "only a sampler of kind \"subgraph\" has node columns");
        self.node_count(node_type)?;
        Ok(append(&mut self.node_columns[node_type as usize], meter, name, values)?)
    }

    /// Completes and checks the answer, once the sampler has returned.
    pub(crate) fn close(&mut self, meter: &mut Meter) -> Result<(), CallError> {
        if self.setup.kind == SamplerKind::Table {
            let table = self.table.as_ref().ok_or_else(|| ErrorKind::misuse("it gave no table"))?;
            let cells = table.nodes.len();
            let seeds = self.seeds.count;
            let what = if self.seeds.has_groups() { "groups of seeds" } else { "seeds" };
            require!(
                cells == seeds * table.width,
                "its table has {} rows, but there are {seeds} {what}",
                cells / table.width
            );
            return Ok(check_lengths(&table.columns, cells, "nodes")?);
        }
        self.close_subgraph(meter)?;
        self.charge_features(meter)?;
        self.edges.iter().try_for_each(|builder| check_lengths(&builder.columns, builder.slots.len(), "edges"))?;
        let mut nodes = self.node_columns.iter().zip(&self.workspace.local_ids);
        Ok(nodes.try_for_each(|(columns, local_ids)| check_lengths(columns, local_ids.nodes.len(), "nodes"))?)
    }

    /// The caller asked for the features, so they are free up to the rows that their table has or that the fanouts
    /// imply. Rows beyond that, from a sampler that repeats nodes or edges, count against its memory limit.
    fn charge_features(&self, meter: &mut Meter) -> Result<(), ErrorKind> {
        let allowed = meter.workload().elements.saturating_add(self.seeds.node_count() as u64);
        let nodes = self.setup.node_features.iter().map(|it| (it, self.workspace.local_ids[it.of].nodes.len()));
        let edges = self.setup.edge_features.iter().map(|it| (it, self.edges[it.of].slots.len()));
        nodes.chain(edges).try_for_each(|(table, rows)| {
            let surplus = (rows as u64).saturating_sub(allowed.max(table.count() as u64));
            meter.allocate((surplus as usize).saturating_mul(table.width()))
        })
    }

    pub(crate) fn into_sample(mut self) -> Result<Sample> {
        if let Some(TableBuilder { width, node_types, nodes, columns }) = self.table.take() {
            let shape = [self.seeds.count, width];
            let node_types = node_types.into_iter().map(|of| of as usize).collect();
            return Ok(Sample::Table(Table {
                nodes: nodes.into_tensor(&shape),
                node_types,
                columns: tensors(columns, &shape)?,
            }));
        }
        if self.setup.settings.sort_by_seed {
            self.sort_by_seed();
        }
        let nodes = (0..self.node_columns.len()).map(|node_type| self.batch_nodes(node_type)).collect::<Result<_>>()?;
        let builders = take(&mut self.edges).into_iter().enumerate();
        let edges = builders.map(|(edge_type, builder)| self.batch_edges(edge_type, builder)).collect::<Result<_>>()?;
        Ok(Sample::Batch(Batch { nodes, edges }))
    }

    fn batch_nodes(&mut self, node_type: usize) -> Result<BatchNodes> {
        let columns = take(&mut self.node_columns[node_type]);
        let local_ids = &self.workspace.local_ids[node_type];
        let [mut ids, mut owners] = self.buffers.nodes[node_type].each_ref().map(|pool| pool.empty());
        reserve_output(&mut ids, local_ids.nodes.len());
        memory::extend(&mut ids, local_ids.nodes.iter().map(|&node| i64::from(node)));
        memory::extend(&mut owners, local_ids.owners.iter().map(|&owner| i64::from(owner)));
        let seed_shape = match self.seeds.by_type.iter().find(|of| of.node_type == node_type).and_then(|of| of.width) {
            Some(width) => vec![self.seeds.count, width],
            None => vec![local_ids.seeds.len()],
        };
        let has_counts = !self.setup.settings.sort_by_seed || self.seeds.count > 0;
        let first = has_counts.then_some(0);
        Ok(BatchNodes {
            seeds: Tensor::new(&seed_shape, memory::copy(&local_ids.seeds))?,
            owners: self.disjoint.then(|| owners.into_vector()),
            counts: counts(first.into_iter().chain(local_ids.hop_starts.iter().copied()), ids.len()),
            columns: tensors(columns, &[ids.len()])?,
            features: self.gather(&self.buffers.node_features[node_type], &ids, false)?,
            ids: ids.into_vector(),
        })
    }

    fn batch_edges(&self, edge_type: usize, builder: super::EdgesBuilder) -> Result<BatchEdges> {
        let super::EdgesBuilder { slots, mut ends, hop_starts, columns, .. } = builder;
        let settings = &self.setup.settings;
        let len = slots.len();
        let runs = self.workspace.runs[edge_type].iter();
        repeat_each(&mut ends, len, runs.map(|&(local, count)| (i64::from(local), count)));
        if settings.direction == Direction::Out {
            let (neighbors, entries) = ends.split_at_mut(len);
            neighbors.swap_with_slice(entries);
        }
        let features = &self.buffers.edge_features[edge_type];
        let by_slot = self.gather(features, &slots, true)?;
        let mut ids = slots;
        self.setup.graph.edge_types()[edge_type].edges.slots_to_ids(&mut ids)?;
        Ok(BatchEdges {
            ends: ends.into_tensor(&[2, len]),
            counts: if hop_starts.is_empty() { Vec::new() } else { counts(hop_starts.into_iter(), len) },
            columns: tensors(columns, &[len])?,
            features: [self.gather(features, &ids, false)?, by_slot].concat(),
            ids: ids.into_vector(),
        })
    }

    /// These rows of the features that are in order of slot, or of those that are not.
    fn gather(&self, features: &Features, rows: &[i64], by_slot: bool) -> Result<Columns> {
        features
            .iter()
            .filter(|(feature, _)| feature.by_slot == by_slot)
            .map(|(feature, pool)| {
                Ok((feature.name.clone(), feature.gather(rows, pool, self.setup.graph.pager(), &self.cancel)?))
            })
            .collect()
    }
}
