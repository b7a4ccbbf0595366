//! The WIT interfaces `topology` and `answer`.

use tensorcell_sandbox::{ErrorKind, Guest, Host, HostResult, Imports, Meter, Metered};

pub(super) use self::topology::Page;
pub use self::topology::{Frontier as FrontierKind, Hop};
pub(super) use self::wit::tensorcell::plugin::{answer, sampler_arrays, topology};
use super::{CallError, Context};
use crate::Direction;

#[allow(missing_docs, reason = "the WIT has no comment on every field")]
mod wit {
    tensorcell_sandbox::bindgen!(
        "import tensorcell:plugin/topology@1.0.0;
         import tensorcell:plugin/answer@1.0.0;
         import tensorcell:plugin/sampler-arrays@1.0.0;"
    );
}

impl Host for Context {
    fn define(interface: &str, imports: &mut Imports<'_, Guest<Self>>) -> wasmtime::Result<bool> {
        let add = match interface {
            "topology" => topology::add_to_linker_instance::<_, Guest<Self>>,
            "answer" => answer::add_to_linker_instance::<_, Guest<Self>>,
            "sampler-arrays" => sampler_arrays::add_to_linker_instance::<_, Guest<Self>>,
            "arrays" => return tensorcell_arrays::define(imports),
            _ => return Ok(false),
        };
        add(imports, Guest::metered)?;
        Ok(true)
    }
}

impl From<topology::Direction> for Direction {
    fn from(direction: topology::Direction) -> Self {
        match direction {
            topology::Direction::Incoming => Self::In,
            topology::Direction::Outgoing => Self::Out,
        }
    }
}

impl From<Direction> for topology::Direction {
    fn from(direction: Direction) -> Self {
        match direction {
            Direction::In => Self::Incoming,
            Direction::Out => Self::Outgoing,
        }
    }
}

/// Runs work that the host itself may fail at. See [`Context::record_failure`].
pub(super) fn run<R>(
    call: &mut Metered<'_, Context>,
    work: impl FnOnce(&mut Context, &mut Meter) -> Result<R, CallError>,
) -> HostResult<R> {
    work(call.host, call.meter).map_err(|stop| call.host.record_failure(stop))
}

impl topology::Host for Metered<'_, Context> {
    fn edge_types(&mut self) -> HostResult<Vec<topology::EdgeType>> {
        let setup = &self.host.setup;
        self.meter.charge_each(setup.visible_edge_types.len(), 10)?;
        let describe = |&index: &usize| {
            let edge_type = &setup.graph.edge_types()[index];
            topology::EdgeType {
                source: edge_type.source as u32,
                target: edge_type.target as u32,
                edges: edge_type.edges.len() as u64,
            }
        };
        Ok(setup.visible_edge_types.iter().map(describe).collect())
    }

    fn node_count(&mut self, node_type: u32) -> HostResult<u32> {
        self.host.node_count(node_type)
    }

    fn seeds(&mut self) -> HostResult<Vec<u32>> {
        self.meter.charge(self.host.seeds.node_count() as u64)?;
        Ok(self.host.seeds.nodes())
    }

    fn group_size(&mut self) -> HostResult<u32> {
        Ok(self.host.seeds.group_size as u32)
    }

    fn seed_times(&mut self) -> HostResult<Vec<f64>> {
        self.meter.charge(self.host.seeds.count as u64)?;
        Ok(self.host.seeds.times.clone())
    }

    fn seed_integers(&mut self) -> HostResult<Vec<i64>> {
        self.meter.charge(self.host.seeds.count as u64)?;
        self.host
            .seeds
            .integer_times
            .clone()
            .ok_or_else(|| ErrorKind::misuse("the seeds' times are floats, not integers"))
    }

    fn granted_columns(&mut self) -> HostResult<Vec<String>> {
        let columns = &self.host.setup.settings.columns;
        columns.iter().try_for_each(|name| self.meter.charge(name.len() as u64 + 50))?;
        Ok(columns.iter().map(ToString::to_string).collect())
    }

    fn entry_seeds(&mut self, frontier: FrontierKind, first: u32, count: u32) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.entry_seeds(meter, frontier, first, count))
    }

    fn nodes_with(&mut self, column: String, node_type: u32, values: Vec<i64>) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.nodes_with(meter, &column, node_type, &values))
    }

    fn weight_column(&mut self) -> HostResult<Option<String>> {
        Ok(self.host.setup.settings.weight.as_ref().map(ToString::to_string))
    }

    fn time_column(&mut self) -> HostResult<Option<String>> {
        Ok(self.host.setup.settings.time.as_ref().map(ToString::to_string))
    }

    fn next_hop(&mut self) -> HostResult<Option<Hop>> {
        run(self, Context::next_hop)
    }

    fn look(
        &mut self,
        edge_type: u32,
        direction: topology::Direction,
        nodes: Vec<u32>,
        seeds: Vec<u32>,
    ) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.look(meter, (edge_type, direction.into()), &nodes, &seeds))
    }

    fn nodes(&mut self, frontier: FrontierKind, first: u32, count: u32) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.nodes(meter, frontier, first, count))
    }

    fn degrees(&mut self, frontier: FrontierKind, first: u32, count: u32) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.degrees(meter, frontier, first, count))
    }

    fn neighbors(&mut self, page: Page) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.neighbors(meter, page))
    }

    fn edge_values(&mut self, column: String, page: Page) -> HostResult<Vec<f64>> {
        run(self, |context, meter| context.edge_values(meter, &column, page))
    }

    fn node_values(&mut self, column: String, node_type: u32, nodes: Vec<u32>) -> HostResult<Vec<f64>> {
        run(self, |context, meter| context.node_values(meter, &column, node_type, &nodes))
    }

    fn holds_integers(&mut self, column: String) -> HostResult<bool> {
        run(self, |context, meter| context.holds_integers(meter, &column))
    }

    fn edge_integers(&mut self, column: String, page: Page) -> HostResult<Vec<i64>> {
        run(self, |context, meter| context.edge_values(meter, &column, page))
    }

    fn node_integers(&mut self, column: String, node_type: u32, nodes: Vec<u32>) -> HostResult<Vec<i64>> {
        run(self, |context, meter| context.node_values(meter, &column, node_type, &nodes))
    }

    fn neighbors_at(&mut self, frontier: FrontierKind, entries: Vec<u32>, positions: Vec<u32>) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.neighbors_at(meter, frontier, &entries, &positions))
    }

    fn locate(&mut self, frontier: FrontierKind, entries: Vec<u32>, fractions: Vec<f64>) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.locate(meter, context.frontier(frontier), &entries, &fractions))
    }

    fn step(
        &mut self,
        edge_type: u32,
        direction: topology::Direction,
        nodes: Vec<u32>,
        seeds: Vec<u32>,
        draws: Vec<u64>,
    ) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.step(meter, (edge_type, direction.into()), &nodes, &seeds, &draws))
    }

    fn has_edges(
        &mut self,
        edge_type: u32,
        sources: Vec<u32>,
        targets: Vec<u32>,
        seeds: Vec<u32>,
    ) -> HostResult<Vec<bool>> {
        run(self, |context, meter| context.has_edges(meter, edge_type, &sources, &targets, &seeds))
    }

    fn fanouts(&mut self, edge_type: u32) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.fanouts(meter, edge_type))
    }

    fn sources(&mut self, edge_type: u32, edges: Vec<u64>) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.sources(meter, edge_type, &edges))
    }

    fn endpoints(&mut self, edge_type: u32, edges: Vec<u64>) -> HostResult<(Vec<u32>, Vec<u32>)> {
        run(self, |context, meter| context.endpoints(meter, edge_type, &edges))
    }
}

impl answer::Host for Metered<'_, Context> {
    fn pick(&mut self, counts: Vec<u32>, positions: Vec<u32>) -> HostResult<()> {
        run(self, |context, meter| context.pick(meter, &counts, &positions))
    }

    fn next_frontier(&mut self, node_type: u32, nodes: Vec<u32>, seeds: Vec<u32>) -> HostResult<()> {
        run(self, |context, meter| context.narrow_next_hop(meter, node_type, &nodes, &seeds))
    }

    fn induce(&mut self, edge_type: u32) -> HostResult<(Vec<u32>, Vec<u32>)> {
        run(self, |context, meter| context.induce_now(meter, edge_type))
    }

    fn induce_at(&mut self, edge_type: u32, counts: Vec<u32>, positions: Vec<u32>) -> HostResult<()> {
        run(self, |context, meter| context.induce_at(meter, edge_type, &counts, &positions))
    }

    fn node_seeds(&mut self, node_type: u32) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.node_seeds(meter, node_type))
    }

    fn table(&mut self, width: u32, node_types: Vec<u32>, nodes: Vec<u32>) -> HostResult<()> {
        run(self, |context, meter| context.add_rows(meter, width, node_types, &nodes))
    }

    fn column(&mut self, name: String, values: Vec<f32>) -> HostResult<()> {
        run(self, |context, meter| context.add_column(meter, &name, &values))
    }

    fn add_nodes(&mut self, node_type: u32, nodes: Vec<u32>, seeds: Vec<u32>) -> HostResult<Vec<u32>> {
        run(self, |context, meter| context.add_nodes(meter, node_type, &nodes, &seeds))
    }

    fn node_column(&mut self, name: String, node_type: u32, values: Vec<f32>) -> HostResult<()> {
        run(self, |context, meter| context.add_node_column(meter, &name, node_type, &values))
    }
}
