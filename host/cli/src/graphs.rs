//! Reading a graph with a progress bar, `tensorcell convert`, and what `inspect` says about graphs.

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use tensorcell::sampling::{Columns, Direction, Edges, Graph};
use tensorcell::{Cancel, Error, GraphOptions, NodeIds, Tensor};

use crate::CommandOutput;
use crate::args::{self, Ids, ReadFlags};
use crate::page::{self, Page};

/// A load that ends sooner than this shows no bar.
const PROGRESS_DELAY: Duration = Duration::from_millis(300);

pub fn load(path: &Path, flags: &ReadFlags) -> anyhow::Result<Graph> {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}")?;
    // It draws on standard error, and only if that is a terminal.
    let bar = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
    let mut options = GraphOptions::default();
    options.progress = Some(Arc::new(move |done, total| {
        if bar.elapsed() > PROGRESS_DELAY {
            bar.set_length(total);
            bar.set_position(done);
            bar.set_message("Reading");
        }
    }));
    options.ids = match flags.ids {
        None => NodeIds::Auto,
        Some(Ids::Numbers) => NodeIds::Numbers,
        Some(Ids::Labels) => NodeIds::Labels,
        Some(Ids::Text) => NodeIds::Text,
    };
    options.header = flags.header;
    options.ends = flags.source.clone().zip(flags.target.clone()).map(Into::into);
    Ok(tensorcell::load_graph_with(path, &options)?)
}

fn counts(graph: &Graph) -> String {
    format!("{}, {}", page::plural(graph.node_count(), "node"), page::plural(graph.edge_count(), "edge"))
}

pub fn convert(args: &args::Convert) -> anyhow::Result<CommandOutput> {
    let started = Instant::now();
    tensorcell::check_graph_name(&args.output)?;
    let graph = load(&args.graph, &args.read)?;
    tensorcell::save_graph(&graph, &args.output)?;
    let output = args.output.display().to_string();
    let elapsed = started.elapsed();
    let mut page = Page::default();
    for note in crate::wording::all_worded(graph.notes()).iter() {
        page.line(note);
    }
    page.line(format_args!("Saved {output} in {}: {}", page::time(elapsed), counts(&graph)));
    let json = json!({
        "output": output, "nodes": graph.node_count(), "edges": graph.edge_count(), "seconds": elapsed.as_secs_f64(),
        "notes": crate::wording::all_worded(graph.notes()),
    });
    Ok(CommandOutput { page, json })
}

fn degrees(edges: &Edges, direction: Direction) -> Result<Value, Error> {
    let mut all = edges.degrees(direction, None, &Cancel::default())?.to_i64s().unwrap_or_default();
    all.sort_unstable();
    let at = |index: usize| all.get(index).copied().unwrap_or(0);
    Ok(json!({
        "min": at(0), "median": at(all.len() / 2), "mean": edges.len() as f64 / all.len().max(1) as f64,
        "max": all.last().unwrap_or(&0), "zero": all.partition_point(|&degree| degree == 0),
    }))
}

fn columns_json(columns: &Columns) -> Value {
    let entry = |name: &str, it: &Tensor| json!({ "name": name, "dtype": it.dtype().name(), "shape": it.shape() });
    columns.iter().map(|(name, column)| entry(name, column)).collect()
}

pub fn describe(path: &Path, graph: &Graph) -> anyhow::Result<CommandOutput> {
    let mut node_rows = vec![];
    let mut edge_rows = vec![];
    let mut column_rows = vec![];
    let mut degree_rows = vec![];
    let mut node_types = Vec::new();
    let mut edge_types = Vec::new();
    let mut page = Page::default();
    let mut list = |owner: &str, kind: &str, columns: &Columns| {
        let of = format!("{owner} {kind}").trim_start().to_owned();
        column_rows
            .extend(columns.iter().map(|(name, column)| [name.to_string(), of.clone(), column.ty().to_string()]));
        columns_json(columns)
    };
    for nodes in graph.node_types() {
        let name = nodes.name.as_str();
        let columns = list(&nodes.name, "nodes", &nodes.columns);
        let ids =
            nodes.labels.as_ref().map_or("numbers", |all| if all.strings().is_some() { "text" } else { "labels" });
        node_rows.push([name.into(), nodes.count.to_string(), ids.into()]);
        node_types.push(json!({ "name": name, "count": nodes.count, "ids": ids, "columns": columns }));
    }
    for (index, edges) in graph.edge_types().iter().map(|of| &of.edges).enumerate() {
        let triple @ [source, name, target] = graph.triple(index);
        let title = if graph.is_plain() { String::new() } else { triple.join(".") };
        let incoming = degrees(edges, Direction::In)?;
        let outgoing = degrees(edges, Direction::Out)?;
        for (direction, it) in [("in", &incoming), ("out", &outgoing)] {
            let [min, median, max, zero] = ["min", "median", "max", "zero"].map(|key| it[key].to_string());
            let mean = format!("{:.2}", it["mean"].as_f64().unwrap_or_default());
            degree_rows.push([format!("{title} {direction}").trim_start().into(), min, median, mean, max, zero]);
        }
        edge_types.push(json!({
            "name": name, "source": source, "target": target, "count": edges.len(),
            "columns": list(&title, "edges", edges.columns()), "in_degree": incoming, "out_degree": outgoing,
        }));
        edge_rows.push([title, edges.len().to_string()]);
    }
    page.line(format_args!("{}: {}", path.display(), counts(graph)));
    for note in crate::wording::all_worded(graph.notes()).iter() {
        page.line(note);
    }
    if graph.is_plain() {
        page.line(match node_rows[0][2].as_str() {
            "numbers" => "Ids are the nodes' numbers, from 0",
            "labels" => "Ids are integer labels",
            _ => "Ids are text labels",
        });
    } else {
        page.table(["Node type", ">Nodes", "Ids"], node_rows);
        page.table(["Edge type", ">Edges"], edge_rows);
    }
    page.table(["Column", "Of", "Type"], column_rows);
    page.table(["Degree", ">Min", ">Median", ">Mean", ">Max", ">Nodes with none"], degree_rows);
    let json = json!({
        "kind": "graph", "nodes": graph.node_count(), "edges": graph.edge_count(),
        "node_types": node_types, "edge_types": edge_types, "notes": crate::wording::all_worded(graph.notes()),
    });
    Ok(CommandOutput { page, json })
}
