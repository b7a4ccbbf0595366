//! The WIT interface `sampler-arrays`. It converts between arrays and lists, and leaves the work and its checks to the
//! functions behind `topology` and `answer`.

use std::mem::take;

use tensorcell_arrays::{self as arrays, Array, Arrays, HasArrays, Values};
use tensorcell_ir::{DType, Element, Tensor, memory};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter, Metered};

use super::frontier::Frontier;
use super::imports::{Page, run, sampler_arrays, topology};
use super::{CallError, Context, FrontierKind, require};
use crate::NONE;

/// Neighbours to read at a time, few enough to stay in the L1 cache.
const PAGE: usize = 2048;

impl HasArrays for Context {
    fn arrays(&mut self) -> &mut Arrays {
        &mut self.arrays
    }
}

impl From<arrays::Error> for CallError {
    fn from(error: arrays::Error) -> Self {
        Self::Guest(error.into())
    }
}

fn with_arrays<R>(
    call: &mut Metered<'_, Context>,
    work: impl FnOnce(&mut Context, &mut arrays::Context<'_>) -> Result<R, CallError>,
) -> HostResult<R> {
    run(call, |context, meter| {
        let mut arrays = take(&mut context.arrays);
        let result = work(context, &mut arrays.with(meter));
        context.arrays = arrays;
        result
    })
}

fn widen(id: u32) -> i64 {
    if id == NONE { -1 } else { id.into() }
}

/// Gives the sampler an array of nodes or of counts.
fn export(arrays: &mut arrays::Context<'_>, ids: &[u32], shape: &[usize]) -> Result<u64, CallError> {
    let array = arrays.collect(ids.iter().map(|&id| widen(id)))?.into_array(shape);
    Ok(arrays.insert(array)?)
}

/// The elements of an array of nodes or of seeds' indices, in row-major order.
fn ids(arrays: &mut arrays::Context<'_>, array: &Array, what: &str) -> Result<Values<u32>, CallError> {
    let values = arrays.integers(array, what)?;
    let ids = arrays.collect(values.iter().map(|&id| id as u32))?;
    let is_valid = |id: i64| (-1..=i64::from(NONE)).contains(&id);
    // The sign bit is set for one that is not valid. This form vectorises on every CPU.
    if values.iter().fold(0, |signs, &id| signs | id.wrapping_add(1) | i64::from(NONE).wrapping_sub(id)) < 0 {
        let id = values.iter().copied().find(|&id| !is_valid(id)).unwrap_or(0);
        return Err(ErrorKind::misuse(format!("{id} among {what} is out of range")).into());
    }
    Ok(ids)
}

/// The nodes of an array, and the seed that each is read for if the sampler gave those.
fn nodes_and_seeds(arrays: &mut arrays::Context<'_>, nodes: &Array, seeds: u64) -> Result<[Values<u32>; 2], CallError> {
    let seeds = match arrays.optional(seeds)? {
        Some(seeds) => {
            let seeds = arrays.broadcast_to(&seeds, nodes.shape())?;
            ids(arrays, &seeds, "the seeds")?
        }
        None => arrays.zeros(0)?,
    };
    Ok([ids(arrays, nodes, "the nodes")?, seeds])
}

/// The entry and the position of each edge index. Both are [`NONE`] for -1.
fn locate(arrays: &mut arrays::Context<'_>, frontier: &Frontier, edges: &Array) -> Result<[Values<u32>; 2], CallError> {
    let edges = arrays.integers(edges, "the edge indices")?;
    let mut volume = 0;
    let ends = arrays.collect(frontier.degrees.iter().map(|&degree| {
        volume += i64::from(degree);
        volume
    }))?;
    let mut entries = arrays.uninitialized::<u32>(edges.len())?;
    let mut positions = arrays.uninitialized::<u32>(edges.len())?;
    arrays.meter.charge_each(edges.len(), 8)?;
    let ends = &*ends;
    // Indices usually come list by list.
    let mut entry = usize::MAX;
    let mut list = 0..0;
    for ((&edge, own_entry), position) in edges.iter().zip(&mut *entries).zip(&mut *positions) {
        if !list.contains(&edge) {
            if edge == -1 {
                (*own_entry, *position) = (NONE, NONE);
                continue;
            }
            require!((0..volume).contains(&edge), "edge index {edge} is out of range; the lists have {volume} edges");
            let next = entry.wrapping_add(1);
            entry = if edge >= list.end && edge < ends[next] { next } else { ends.partition_point(|&end| end <= edge) };
            list = ends[entry] - i64::from(frontier.degrees[entry])..ends[entry];
        }
        (*own_entry, *position) = (entry as u32, (edge - list.start) as u32);
    }
    Ok([entries, positions])
}

impl Context {
    fn open_frontier(&self, which: FrontierKind) -> Result<&Frontier, ErrorKind> {
        let frontier = self.frontier(which);
        frontier.lists().map(|_| frontier)
    }

    fn all_neighbors(&self, arrays: &mut arrays::Context<'_>, which: FrontierKind) -> Result<Array, CallError> {
        let frontier = self.open_frontier(which)?;
        arrays.meter.charge_each(frontier.len(), 1)?;
        let mut neighbors = arrays.uninitialized::<i64>(usize::try_from(frontier.volume()).unwrap_or(usize::MAX))?;
        let mut page = Vec::with_capacity(PAGE);
        let mut from = (0, 0);
        for out in neighbors.chunks_mut(PAGE) {
            let range = Page { frontier: which, entry: from.0 as u32, position: from.1 as u32, limit: PAGE as u32 };
            self.page(arrays.meter, range, 1)?;
            page.clear();
            from = frontier.read(from, PAGE, &mut page, |_, _| {})?;
            out.iter_mut().zip(&page).for_each(|(out, &neighbor)| *out = neighbor.into());
        }
        Ok(neighbors.into_vector())
    }

    /// An array with an element for each edge, which `read` gives page by page.
    fn for_all_edges<T: Element>(
        &self,
        arrays: &mut arrays::Context<'_>,
        which: FrontierKind,
        read: impl Fn(&mut Meter, Page) -> Result<Vec<T>, CallError>,
    ) -> Result<Array, CallError> {
        let frontier = self.open_frontier(which)?;
        arrays.meter.charge_each(frontier.len(), 1)?;
        let mut values = arrays.uninitialized::<T>(usize::try_from(frontier.volume()).unwrap_or(usize::MAX))?;
        let mut from = (0, 0);
        for out in values.chunks_mut(PAGE) {
            let page = Page { frontier: which, entry: from.0 as u32, position: from.1 as u32, limit: PAGE as u32 };
            out.copy_from_slice(&read(arrays.meter, page)?);
            from = frontier.runs(from, PAGE, |_, _| {});
        }
        Ok(values.into_vector())
    }

    fn pick_edges(
        &mut self,
        arrays: &mut arrays::Context<'_>,
        mut edges: Array,
        mut columns: Vec<(String, Array)>,
    ) -> Result<(), CallError> {
        let hop = self.open_frontier(FrontierKind::Hop)?;
        require!(!self.progress.has_picked(), "the edges of this hop have been picked already");
        if edges.dtype() == DType::Bool {
            let (shape, volume) = (edges.shape(), hop.volume());
            require!(edges.size() as u64 == volume, "the mask has shape {shape:?}, but the lists have {volume} edges");
            let chosen = arrays.flatnonzero(&edges)?;
            for (_, column) in columns.iter_mut().filter(|(_, column)| column.shape() == edges.shape()) {
                *column = arrays.take(&column.reshaped(&[column.size()]), &chosen, 0)?;
            }
            edges = chosen;
        }
        for (name, column) in &mut columns {
            let (given, wanted) = (column.shape(), edges.shape());
            let fits = given == wanted || given.is_empty();
            require!(fits, "column `{name:.64}` has shape {given:?}, but the picked edges have {wanted:?}");
            *column = arrays.broadcast_to(column, wanted)?.reshaped(&[edges.size()]);
        }

        let [entries, mut positions] = locate(arrays, hop, &edges)?;
        let mut counts = arrays.zeros::<u32>(hop.len())?;
        let mut picked = 0;
        for run in entries.chunk_by(PartialEq::eq).filter(|run| run[0] != NONE) {
            counts[run[0] as usize] += run.len() as u32;
            picked += run.len();
        }
        if picked < entries.len() || !entries.is_sorted() {
            let order = arrays.argsort(&entries.into_vector(), false, None)?;
            let order = arrays.values::<i64>(&order)?;
            positions = arrays.collect(order[..picked].iter().map(|&at| positions[at as usize]))?;
            let order = arrays.collect(order[..picked].iter().copied())?.into_vector();
            for (_, column) in &mut columns {
                *column = arrays.take(column, &order, 0)?;
            }
        }
        self.pick(arrays.meter, &counts, &positions)?;
        columns.iter().try_for_each(|(name, column)| {
            let values = arrays.values::<f32>(column)?;
            self.add_column(arrays.meter, name, &values)
        })
    }
}

impl sampler_arrays::Host for Metered<'_, Context> {
    fn seeds(&mut self) -> HostResult<u64> {
        let seeds = topology::Host::seeds(self)?;
        with_arrays(self, |context, arrays| {
            let shape = [context.seeds.count, context.seeds.group_size];
            export(arrays, &seeds, if context.seeds.has_groups() { &shape } else { &shape[..1] })
        })
    }

    fn seed_times(&mut self) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let times = match &context.seeds.integer_times {
                _ if context.setup.settings.time.is_none() => return Ok(0),
                Some(integers) => arrays.collect(integers.iter().copied())?.into_vector(),
                None => arrays.collect(context.seeds.times.iter().copied())?.into_vector(),
            };
            Ok(arrays.insert(times)?)
        })
    }

    fn batch_array(&mut self, name: String) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            arrays.meter.charge_each(context.batch_arrays.len(), 10)?;
            let found = context.batch_arrays.iter().find(|(own, _)| *own == name);
            found.map_or(Ok(0), |(_, tensor): &(_, Tensor)| Ok(arrays.insert(Array::shared(tensor)?)?))
        })
    }

    fn edge_ids(&mut self, which: FrontierKind) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let ids = context.for_all_edges(arrays, which, |meter, page| context.edge_ids(meter, page))?;
            Ok(arrays.insert(ids)?)
        })
    }

    fn nodes_with(&mut self, column: String, node_type: u32, values: u64) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let values = arrays.integers(&arrays.get(values)?, "the values")?;
            let nodes = context.nodes_with(arrays.meter, &column, node_type, &values)?;
            export(arrays, &nodes, &[nodes.len()])
        })
    }

    fn induce(&mut self, edge_type: u32) -> HostResult<(u64, u64)> {
        with_arrays(self, |context, arrays| {
            let (sources, targets) = context.induce_now(arrays.meter, edge_type)?;
            Ok((export(arrays, &sources, &[sources.len()])?, export(arrays, &targets, &[targets.len()])?))
        })
    }

    fn node_seeds(&mut self, node_type: u32) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let seeds = context.node_seeds(arrays.meter, node_type)?;
            if context.disjoint { export(arrays, &seeds, &[seeds.len()]) } else { Ok(0) }
        })
    }

    fn look(&mut self, edge_type: u32, direction: topology::Direction, nodes: u64, seeds: u64) -> HostResult<()> {
        with_arrays(self, |context, arrays| {
            let [nodes, seeds] = nodes_and_seeds(arrays, &arrays.get(nodes)?, seeds)?;
            context.look(arrays.meter, (edge_type, direction.into()), &nodes, &seeds).map(drop)
        })
    }

    fn nodes(&mut self, which: FrontierKind) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let frontier = context.open_frontier(which)?;
            export(arrays, &frontier.nodes, &[frontier.len()])
        })
    }

    fn entry_seeds(&mut self, which: FrontierKind) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let frontier = context.open_frontier(which)?;
            if context.disjoint { export(arrays, &frontier.owners, &[frontier.len()]) } else { Ok(0) }
        })
    }

    fn degrees(&mut self, which: FrontierKind) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let degrees =
                arrays.collect(context.open_frontier(which)?.degrees.iter().map(|&degree| i64::from(degree)))?;
            Ok(arrays.insert(degrees.into_vector())?)
        })
    }

    fn neighbors(&mut self, which: FrontierKind, edges: u64) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let Some(edges) = arrays.optional(edges)? else {
                let all = context.all_neighbors(arrays, which)?;
                return Ok(arrays.insert(all)?);
            };
            let [entries, positions] = locate(arrays, context.open_frontier(which)?, &edges)?;
            let neighbors = context.neighbors_at(arrays.meter, which, &entries, &positions)?;
            export(arrays, &neighbors, edges.shape())
        })
    }

    fn edge_values(&mut self, which: FrontierKind, column: String) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let edges = &context.setup.graph.edge_types()[context.open_frontier(which)?.edge_type].edges;
            let values = match context.granted_of_edges(edges, &column)?.is_float() {
                true => context
                    .for_all_edges::<f64>(arrays, which, |meter, page| context.edge_values(meter, &column, page))?,
                false => context
                    .for_all_edges::<i64>(arrays, which, |meter, page| context.edge_values(meter, &column, page))?,
            };
            Ok(arrays.insert(values)?)
        })
    }

    fn node_data(&mut self, column: String, node_type: u32) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let rows = context.granted_rows(arrays.meter, &column, node_type)?;
            arrays.meter.untimed(|| context.setup.graph.pager().verify(rows.bytes(), &context.cancel))?;
            Ok(arrays.insert(Array::shared(rows)?)?)
        })
    }

    fn has_edges(&mut self, edge_type: u32, sources: u64, targets: u64, seeds: u64) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let [sources, targets] = arrays.broadcast([arrays.get(sources)?, arrays.get(targets)?])?;
            let [source_ids, seeds] = nodes_and_seeds(arrays, &sources, seeds)?;
            let target_ids = ids(arrays, &targets, "the nodes")?;
            let found = context.has_edges(arrays.meter, edge_type, &source_ids, &target_ids, &seeds)?;
            let found = arrays.collect(found.into_iter().map(u8::from))?.into_array(sources.shape());
            Ok(arrays.insert(found.into_booleans())?)
        })
    }

    fn endpoints(&mut self, edge_type: u32, edges: u64) -> HostResult<(u64, u64)> {
        with_arrays(self, |context, arrays| {
            let edges = arrays.get(edges)?;
            let numbers = arrays.integers(&edges, "the edges")?;
            let (sources, targets) = context.endpoints(arrays.meter, edge_type, bytemuck::cast_slice(&numbers))?;
            Ok((export(arrays, &sources, edges.shape())?, export(arrays, &targets, edges.shape())?))
        })
    }

    fn pick(&mut self, edges: u64, names: Vec<String>, columns: Vec<u64>) -> HostResult<()> {
        with_arrays(self, |context, arrays| {
            require!(names.len() == columns.len(), "there are {} names, but {} columns", names.len(), columns.len());
            require!(names.len() <= super::answer::MAX_COLUMNS, "there are too many columns");
            let named = names.into_iter().zip(columns).map(|(name, column)| Ok((name, arrays.get(column)?)));
            let columns = memory::try_collect::<_, CallError>(named)?;
            context.pick_edges(arrays, arrays.get(edges)?, columns)
        })
    }

    fn next_frontier(&mut self, node_type: u32, nodes: u64, seeds: u64) -> HostResult<()> {
        with_arrays(self, |context, arrays| {
            let [nodes, seeds] = nodes_and_seeds(arrays, &arrays.get(nodes)?, seeds)?;
            context.narrow_next_hop(arrays.meter, node_type, &nodes, &seeds)
        })
    }

    fn table(&mut self, node_types: Vec<u32>, nodes: u64) -> HostResult<()> {
        with_arrays(self, |context, arrays| {
            let nodes = arrays.get(nodes)?;
            let width = if let &[_, width] = nodes.shape() { u32::try_from(width).ok() } else { None };
            let shape = nodes.shape();
            let width = width.ok_or_else(|| ErrorKind::misuse(format!("a table has two axes, not shape {shape:?}")))?;
            let nodes = ids(arrays, &nodes, "the nodes")?;
            context.add_rows(arrays.meter, width, node_types, &nodes)
        })
    }

    fn column(&mut self, name: String, values: u64) -> HostResult<()> {
        with_arrays(self, |context, arrays| {
            let values = arrays.values::<f32>(&arrays.get(values)?)?;
            context.add_column(arrays.meter, &name, &values)
        })
    }

    fn add_nodes(&mut self, node_type: u32, nodes: u64, seeds: u64) -> HostResult<u64> {
        with_arrays(self, |context, arrays| {
            let [nodes, seeds] = nodes_and_seeds(arrays, &arrays.get(nodes)?, seeds)?;
            let all = context.add_nodes(arrays.meter, node_type, &nodes, &seeds)?;
            export(arrays, &all, &[all.len()])
        })
    }

    fn node_column(&mut self, name: String, node_type: u32, values: u64) -> HostResult<()> {
        with_arrays(self, |context, arrays| {
            let values = arrays.values::<f32>(&arrays.get(values)?)?;
            context.add_node_column(arrays.meter, &name, node_type, &values)
        })
    }
}
