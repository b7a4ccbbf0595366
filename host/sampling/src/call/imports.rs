//! The WIT interfaces `topology` and `answer`, function by function.

use tensorcell_sandbox::{Host, Imports};
use wasmtime::component::{ComponentType, Lift, Lower};

use super::{Context, Stop};
use crate::Direction;

/// One of a call's two frontiers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, ComponentType, Lift)]
#[component(enum)]
#[repr(u8)]
pub enum Which {
    /// The current hop's.
    #[component(name = "hop")]
    Hop,
    /// The one that the sampler opened itself.
    #[component(name = "own")]
    Own,
}

/// One edge type's part of one hop.
#[derive(Debug, Clone, Copy, ComponentType, Lower)]
#[component(record)]
#[allow(missing_docs, reason = "the WIT documents the fields")]
pub struct Hop {
    pub index: u32,
    #[component(name = "edge-type")]
    pub edge_type: u32,
    pub direction: Direction,
    pub fanout: Option<u32>,
    pub size: u32,
}

#[derive(Clone, Copy, ComponentType, Lift)]
#[component(record)]
pub(super) struct Page {
    pub frontier: Which,
    pub entry: u32,
    pub position: u32,
    pub limit: u32,
}

#[derive(ComponentType, Lower)]
#[component(record)]
struct EdgeType {
    source: u32,
    target: u32,
    edges: u64,
}

/// Defines functions from their parameters and a body that gives a `Result`. `$wrap` makes that a tuple.
macro_rules! functions {
    ($imports:ident, $context:ident, $meter:ident, $wrap:expr; $($name:literal ($($parameter:ident: $type:ty),*) => $body:expr;)*) => {$(
        $imports.define($name, |$context: &mut Context, $meter, ($($parameter,)*): ($($type,)*)| {
            let _ = &$meter;
            $context.guard(|$context| -> Result<_, Stop> { $body }).map($wrap)
        })?;
    )*};
}

type List = Vec<u32>;

impl Host for Context {
    fn define(interface: &str, imports: &mut Imports<'_, Self>) -> wasmtime::Result<bool> {
        match interface {
            "topology" => define_topology(imports)?,
            "answer" => define_answer(imports)?,
            _ => return Ok(false),
        }
        Ok(true)
    }
}

fn define_topology(imports: &mut Imports<'_, Context>) -> wasmtime::Result<()> {
    functions! { imports, call, meter, |result| (result,);
        "edge-types"() => {
            meter.charge_each(call.setup.shown.len(), 10)?;
            let shown = call.setup.shown.iter().map(|&index| &call.setup.graph.edge_types()[index]);
            Ok(Vec::from_iter(shown.map(|of| EdgeType { source: of.source as u32, target: of.target as u32, edges: of.edges.len() as u64 })))
        };
        "node-count"(node_type: u32) => Ok(call.node_count(node_type)?);
        "seeds"() => {
            meter.charge(call.seeds.count as u64)?;
            Ok(List::from_iter(call.seeds.groups.iter().flat_map(|(_, nodes)| nodes).copied()))
        };
        "weight-column"() => Ok(call.setup.settings.weight.as_ref().map(ToString::to_string));
        "time-column"() => Ok(call.setup.settings.time.as_ref().map(ToString::to_string));
        "next-hop"() => call.next_hop(meter);
        "look"(of: u32, direction: Direction, nodes: List, seeds: List) => call.look(meter, (of, direction), &nodes, &seeds);
        "nodes"(which: Which, first: u32, count: u32) => call.nodes(meter, which, first, count);
        "degrees"(which: Which, first: u32, count: u32) => call.degrees(meter, which, first, count);
        "neighbors"(page: Page) => call.neighbors(meter, page);
        "edge-values"(column: String, page: Page) => call.edge_values::<f64>(meter, &column, page);
        "node-values"(column: String, of: u32, nodes: List) => call.node_values::<f64>(meter, &column, of, &nodes);
        "holds-integers"(column: String) => call.holds_integers(meter, &column);
        "edge-integers"(column: String, page: Page) => call.edge_values::<i64>(meter, &column, page);
        "node-integers"(column: String, of: u32, nodes: List) => call.node_values::<i64>(meter, &column, of, &nodes);
        "neighbors-at"(which: Which, entries: List, positions: List) => call.neighbors_at(meter, which, &entries, &positions);
        "locate"(which: Which, entries: List, fractions: Vec<f64>) => call.locate(meter, which, &entries, &fractions);
        "has-edges"(of: u32, sources: List, targets: List, seeds: List) => call.has_edges(meter, of, &sources, &targets, &seeds);
        "endpoints"(of: u32, edges: Vec<u64>) => call.endpoints(meter, of, &edges);
    }
    Ok(())
}

fn define_answer(imports: &mut Imports<'_, Context>) -> wasmtime::Result<()> {
    functions! { imports, call, meter, |()| ();
        "pick"(counts: List, positions: List) => call.pick(meter, &counts, &positions);
        "table"(width: u32, node_types: List, nodes: List) => call.add_rows(meter, width, node_types, &nodes);
        "column"(name: String, values: Vec<f32>) => call.add_column(meter, &name, &values);
        "node-column"(name: String, of: u32, values: Vec<f32>) => call.add_node_column(meter, &name, of, &values);
    }
    functions! { imports, call, meter, |result| (result,);
        "add-nodes"(of: u32, nodes: List, seeds: List) => call.add_nodes(meter, of, &nodes, &seeds);
    }
    Ok(())
}
