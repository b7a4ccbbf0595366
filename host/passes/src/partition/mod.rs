//! The host's side of a partitioner: it asks which nodes are supported, offers groups, and turns them into function
//! calls.

mod groups;

use foldhash::HashSet;
use tensorcell_ir::{Changes, GraphId, Module, NodeId, Op, Region};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter, Running};

use self::groups::{Grouping, group};
use crate::editor::{Editor, FUEL_PER_EDIT, FUEL_PER_VISIT};
use crate::rules::{Rules, version};

/// The accepted groups of one graph, and the order that its nodes must take.
struct Accepted {
    order: Vec<NodeId>,
    regions: Vec<Region>,
}

/// Runs the partitioner `name` on `graphs`, outer ones first, and commits. Its functions go in `domain`.
pub(crate) fn run(
    guest: &mut Running<Editor>,
    name: &str,
    domain: &str,
    graphs: &[GraphId],
) -> wasmtime::Result<Changes> {
    let mut accepted = Vec::new();
    let mut taken = HashSet::default();
    for &graph in graphs {
        // The subgraphs of a node go with it.
        let goes_along = |editor: &mut Editor, _: &mut Meter| {
            let mut holders = std::iter::successors(editor.module[graph].parent, |&node| {
                editor.module[editor.module[node].graph].parent
            });
            Ok(holders.any(|node| taken.contains(&node)))
        };
        if guest.with_host(goes_along)? {
            continue;
        }
        let (answer,): (Result<Vec<u32>, String>,) = guest.invoke("partitioners", "supported", (name, graph.0))?;
        let supported = answer.map_err(|message| ErrorKind::failed(&message))?;
        let Grouping { order, groups } =
            guest.with_host(|editor, meter| editor.group(meter, graph, &supported, domain))?;
        let mut regions = Vec::new();
        for nodes in groups {
            let region = guest.with_host(|editor, _| Ok(editor.module.region(nodes)))?;
            let nodes = Vec::from_iter(region.nodes.iter().map(|node| node.0));
            let [inputs, outputs] =
                [&region.inputs, &region.outputs].map(|ids| Vec::from_iter(ids.iter().map(|id| id.0)));
            // ONNX has no call without results.
            if outputs.is_empty() {
                continue;
            }
            let (answer,): (Result<bool, String>,) =
                guest.invoke("partitioners", "accept", (name, nodes, inputs, outputs))?;
            if answer.map_err(|message| ErrorKind::failed(&message))? {
                taken.extend(region.nodes.iter().copied());
                regions.push(region);
            }
        }
        accepted.extend((!regions.is_empty()).then_some(Accepted { order, regions }));
    }
    guest.with_host(|editor, meter| editor.outline(meter, accepted, name, domain))
}

impl Editor {
    fn group(&self, meter: &mut Meter, graph: GraphId, supported: &[u32], domain: &str) -> HostResult<Grouping> {
        let module = &self.module;
        let mut members = HashSet::default();
        meter.charge_each(supported.len(), FUEL_PER_VISIT)?;
        for &id in supported {
            let refuse = |why: &dyn std::fmt::Display| ErrorKind::misuse(format!("among its supported nodes: {why}"));
            let node = self.node(id).map_err(|kind| refuse(&kind))?;
            if module[node].graph != graph {
                return Err(refuse(&format_args!("{} is in another graph", module.describe_node(node))));
            }
            // Or else each round of a pipeline would wrap the calls of the last.
            members.extend((module[node].op.domain != domain).then_some(node));
        }
        Ok(group(module, graph, &members, |node| has_effects(&self.rules, module, node)))
    }

    fn outline(&mut self, meter: &mut Meter, accepted: Vec<Accepted>, name: &str, domain: &str) -> HostResult<Changes> {
        let module = &mut self.module;
        let mut changes = Changes::default();
        if !accepted.is_empty() && module.header.opsets.version(domain).is_none() {
            module.header.opsets.0.push((domain.into(), 1));
        }
        let stem = name.replace(['-', '.'], "_");
        let functions = module.function_table();
        let mut fresh = (0u64..).map(|number| Op::new(domain, &format!("{stem}_{number}")));
        for Accepted { order, regions } in accepted {
            meter.charge_each(order.len(), FUEL_PER_EDIT)?;
            module.reorder(&order);
            for region in regions {
                let is_free = |op: &Op| {
                    module.count(op) == 0
                        && !functions.contains_key(op)
                        && self.rules.get(op, version(module, op)).is_none()
                };
                let op = fresh.find(is_free).expect("numbers do not run out");
                changes.added.push(module.outline(&region, op));
                changes.removed.extend(region.nodes);
            }
        }
        self.commit(meter).map(|_| changes)
    }
}

/// Whether the node, or one within it, is known to do more than compute. None of ONNX's own operators does.
fn has_effects(rules: &Rules, module: &Module, node: NodeId) -> bool {
    let op = &module[node].op;
    let mut inner = module[node].attributes.graphs().flat_map(|graph| module.nodes(graph));
    (!op.domain.is_empty() && rules.get(op, version(module, op)).is_some_and(|operator| !operator.is_pure()))
        || inner.any(|node| has_effects(rules, module, node))
}
