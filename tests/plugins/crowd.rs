//! Calls that each stay within the limits, and are too many: passes, rounds, subgraphs, groups, hops and nodes. And calls
//! of each kind that fail if they find a trace of an earlier one.

mod trace;

use std::hint::black_box;

use tensorcell_sdk::sampling::{Table, seeds};
use tensorcell_sdk::{Graph, Kernel, Operator, Partitioner, Pass, Plugin, Result, Sampler, op};

use self::trace::leave_a_trace;

tensorcell_sdk::export!(passes, partitioners, operators, samplers: plugin());

fn plugin() -> Plugin {
    let names = Vec::from_iter((0..300).map(|index| &*format!("slow-{index}").leak())).leak();
    let see_saw = vec![&["wrap", "unwrap"][..]; 500].leak();
    let every_other = |graph: Graph| Ok(graph.nodes().into_iter().step_by(2).collect());
    let plugin = Plugin::new("crowd", "1.0.0")
        .pass(Pass::new("wrap", wrap))
        .pass(Pass::new("unwrap", |graph| {
            graph.matches("Identity(x)").for_each(|found| found.replace_with(found["x"]));
            Ok(())
        }))
        .pipeline("see-saw", "", see_saw)
        .pipeline("all-slow", "", vec![&*names].leak())
        .partitioner(Partitioner::new("slow-groups", every_other).accept(|_| dawdle().map(|()| false)))
        .operator(Operator::new("crowd.Slow", |rule| dawdle().and(rule.like_input()), copy))
        .sampler(
            Sampler::neighbors("slow-hops", |hops, _| {
                while let Some((hop, picks)) = hops.next_hop() {
                    dawdle()?;
                    hop.frontier.entries().for_each(|entry| picks.entry(0..entry.degree));
                }
                Ok(())
            })
            .expands_all(),
        )
        .pass(Pass::new("fresh-pass", |_| leave_a_trace()))
        .partitioner(Partitioner::new("fresh-partitioner", |_| leave_a_trace().map(|()| Vec::new())))
        .sampler(Sampler::table("fresh-sampler", |_| leave_a_trace().map(|()| Table::new(1, &[0]).add_rows(&seeds()))));
    names.iter().fold(plugin, |plugin, name| plugin.pass(Pass::new(name, |_| dawdle())))
}

/// Spends about a tenth of the default fuel.
fn dawdle() -> Result {
    (0..10_000_000).for_each(|step| _ = black_box(step));
    Ok(())
}

fn wrap(graph: Graph) -> Result {
    if let Some(node) = graph.outputs()[0].producer().filter(|_| graph.is_main()) {
        node.set_input(0, op("Identity", [node.input(0)]).add());
    }
    Ok(())
}

fn copy(kernel: &Kernel) -> Result {
    kernel.map::<f32>(|_| {})
}
