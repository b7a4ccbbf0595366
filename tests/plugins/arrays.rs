//! Arrays in passes, an operator and samplers. `tests/languages/arrays` has the same in the other languages.

use tensorcell_sdk::arrays::{apply, apply_many, call, call_many, list_choice, list_sample, list_top_k};
use tensorcell_sdk::sampling::{
    self, Column, Direction, Hops, Rng, add_column_array, add_node_array, add_node_column_array, add_row_array,
    edge_types, node_count, node_data, seed_array,
};
use tensorcell_sdk::{Array, ElementType, Graph, Kernel, Operator, Pass, Plugin, Result, Rule, Sampler, log};

tensorcell_sdk::export!(passes, operators, samplers: Plugin::new("arrays", "1.0.0")
    .pass(Pass::new("functions", functions))
    .pass(Pass::new("churn", churn))
    .pass(Pass::new("mismatch", mismatch))
    .pass(Pass::new("quantize", quantize).changes_results())
    .operator(Operator::new("test.Mix", Rule::like_input, mix))
    .sampler(Sampler::neighbors("heaviest", heaviest).weighted().expands_all())
    .sampler(Sampler::neighbors("positive", positive).weighted())
    .sampler(Sampler::table("step", step))
    .sampler(Sampler::subgraph("sources", sources))
    .sampler(Sampler::subgraph("parts", parts).exclude_links()));

fn show(array: &Array) -> Result {
    let elements = array.astype(ElementType::I64)?.read::<i64>()?;
    log!("{} {:?} {:?}", array.element_type().0, array.shape(), &elements[..]);
    Ok(())
}

fn functions(_: Graph) -> Result {
    let x = Array::new::<i16>(&[6], &[3, -1, 4, 1, -5, 4])?.reshape(&[2, -1])?;
    let indices = Array::new::<i64>(&[2], &[1, 0])?;
    show(&x.take(&indices, 1)?)?;
    show(&x.take(&indices, -2)?)?;
    show(&(10 - (&x * -2)?)?)?;
    show(&(x.astype(ElementType::F32)? * -2)?)?;
    show(&x.reduce("max", &[0], true)?)?;
    show(&x.reduce_all("sum")?)?;
    show(&call("where", &[&x.binary("less", 0)?, &-7, &x], &[])?)?;
    call_many("unique", &[&x], &[0, 0, 1])?.iter().try_for_each(show)?;
    apply_many("Split<axis=0, num_outputs=2>", &[&x], 2)?.iter().try_for_each(show)
}

/// Makes 64 arrays of 1 MiB, one after the other.
fn churn(_: Graph) -> Result {
    (0..64).try_for_each(|_| call("random", &[], &[1 << 17]).map(drop))?;
    Ok(())
}

fn mismatch(_: Graph) -> Result {
    show(&((call("arange", &[], &[0, 2, 1])? + call("arange", &[], &[0, 3, 1])?)? * 2)?)
}

/// Rounds each row of each constant to 15 levels.
fn quantize(graph: Graph) -> Result {
    for value in [graph.inputs(), graph.constants()].concat() {
        let Some(weights) = value.array() else { continue };
        let scale = (weights.unary("abs")?.reduce("max", &[-1], true)? / 7)?;
        let levels = (&weights / &scale)?.unary("round")?.astype(ElementType::I8)?;
        value.replace_with(graph.add_array(&(levels * scale)?));
    }
    Ok(())
}

fn mix(kernel: &Kernel) -> Result {
    let x = kernel.input_array(0);
    let mixed = ((apply("Softmax<axis=0>", &[&x])? * 2.5)? - x.reduce("mean", &[-1], true)?)?;
    kernel.write_array(0, &mixed);
    Ok(())
}

/// Picks the heaviest edges, and goes on from the even neighbours that they reach.
fn heaviest(hops: &mut Hops, _: &mut Rng) -> Result {
    while let Some((hop, picks)) = hops.next_hop() {
        let weights = hop.frontier.edge_value_array("w");
        let edges = list_top_k(&hop.frontier.degree_array(), hop.fanout, &weights)?;
        picks.array(&edges, &[("twice", &(weights.take(&edges, 0)? * 2)?)]);
        let reached = hop.frontier.neighbor_array(Some(&edges));
        picks.next_frontier_array(0, &reached.take(&(&reached & 1)?.binary("less", 1)?, 0)?, None);
    }
    Ok(())
}

/// Draws among the edges that are heavier than a half, and gives each the index of its seed, or else its own node.
fn positive(hops: &mut Hops, _: &mut Rng) -> Result {
    while let Some((hop, picks)) = hops.next_hop() {
        let degrees = hop.frontier.degree_array();
        let weights = (hop.frontier.edge_value_array("w") - 0.5)?.binary("maximum", 0)?;
        let edges = list_sample(&degrees, hop.fanout, Some(&weights), false)?;
        let owners = hop.frontier.entry_seed_array().unwrap_or_else(|| hop.frontier.node_array());
        picks.array(&edges, &[("owner", &owners.binary("repeat", &degrees)?.take(&edges, 0)?)]);
    }
    Ok(())
}

/// One step against the edges, with whether an edge leads the other way too.
fn step(_: &mut Rng) -> Result {
    let edges = edge_types()[0];
    let seeds = seed_array();
    let frontier = edges.look_array(Direction::Incoming, &seeds, None);
    let reached = frontier.neighbor_array(Some(&list_choice(&frontier.degree_array(), None)?));
    add_row_array(&[0], &reached.reshape(&[-1, 1])?);
    add_column_array("mutual", &edges.has_edges_array(&seeds, &reached, None));
    Ok(())
}

/// Adds the source of every edge, and gives each node its in-degree plus the sum of its features.
fn sources(_: &mut Rng) -> Result {
    let edges = edge_types()[0];
    let (sources, targets) = edges.endpoint_arrays(&call("arange", &[], &[0, edges.edges as i64, 1])?);
    let nodes = add_node_array(0, &sources, None);
    let degrees = call("bincount", &[&targets], &[node_count(0).into()])?;
    add_node_column_array("score", 0, &(degrees + node_data("x", 0).reduce("sum", &[1], false)?)?.take(&nodes, 0)?);
    Ok(())
}

/// Gives each pair the nodes whose value in the granted column is its time. An edge gets the time and the id of its
/// source, and a node its pair's score.
fn parts(_: &mut Rng) -> Result {
    let column = &sampling::granted_columns()[0];
    let mut nodes = Vec::new();
    for (pair, time) in (0..).zip(sampling::seed_integers()) {
        let members = sampling::nodes_with(column, 0, &[time]);
        nodes = sampling::add_nodes(0, &members, &vec![pair; members.len()]);
    }
    let times = sampling::seed_times();
    let pairs = sampling::node_seeds(0);
    let mut values = Column::new("value");
    for source in sampling::induce(0).0.into_iter().map(|source| source as usize) {
        values.push(times[pairs[source] as usize] as f32 + (nodes[source] * sampling::group_size()) as f32);
    }
    let scores = sampling::batch_array("scores").expect("the test gives them");
    let scores = (scores + sampling::seed_time_array().expect("the test gives times"))?;
    add_node_column_array("score", 0, &scores.take(&sampling::node_seed_array(0).expect("pairs are disjoint"), 0)?);
    Ok(())
}
