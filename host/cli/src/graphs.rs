//! Reading a graph with a progress bar, and what `inspect` says about graphs.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde_json::{Value, json};
use tensorcell::sampling::{Columns, Direction, Edges, Graph};
use tensorcell::{Cancel, Error, GraphOptions, NodeIds, Tensor};

use crate::CommandOutput;
use crate::args::{Ids, ReadFlags};
use crate::page::{self, Page};

/// A load that ends sooner than this shows no bar.
const PROGRESS_DELAY: Duration = Duration::from_millis(300);

/// Returns a function that shows a task with its bytes done and their total, until it is dropped.
pub fn progress_bar() -> anyhow::Result<impl Fn(&'static str, u64, u64) + Send + Sync> {
    let with_total = ProgressStyle::with_template("{msg} {wide_bar} {decimal_bytes}/{decimal_total_bytes}")?;
    let without_total = ProgressStyle::with_template("{msg}")?;
    // It draws on standard error, and only if that is a terminal.
    let bar = ProgressBar::no_length().with_finish(ProgressFinish::AndClear);
    Ok(move |task, done, total| {
        if bar.elapsed() > PROGRESS_DELAY {
            if bar.length() != Some(total) || bar.message() != task {
                bar.set_style(if total == 0 { &without_total } else { &with_total }.clone());
                bar.update(|state| {
                    state.set_len(total);
                    state.set_pos(done);
                });
                bar.set_message(task);
                bar.force_draw();
            }
            bar.set_position(done);
        }
    })
}

pub fn load(path: &Path, flags: &ReadFlags) -> anyhow::Result<Graph> {
    let mut options = read_options(flags);
    let show = progress_bar()?;
    options.progress = Some(Arc::new(move |done, total| show("Reading", done, total)));
    Ok(tensorcell::load_graph_with(path, &options)?)
}

pub fn read_options(flags: &ReadFlags) -> GraphOptions {
    let mut options = GraphOptions::default();
    options.ids = match flags.ids {
        None => NodeIds::Auto,
        Some(Ids::Numbers) => NodeIds::Numbers,
        Some(Ids::Labels) => NodeIds::Labels,
        Some(Ids::Text) => NodeIds::Text,
    };
    options.header = flags.header;
    options.ends = flags.source.clone().zip(flags.target.clone()).map(Into::into);
    options
}

pub fn counts(nodes: usize, edges: usize) -> String {
    format!("{}, {}", page::plural(nodes, "node"), page::plural(edges, "edge"))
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

fn time_kind<'a>(graph: &'a Graph, column: &str) -> Option<&'a str> {
    graph.kinds().iter().find(|(name, _)| name == column).map(|(_, kind)| kind.as_str())
}

fn columns_json(graph: &Graph, columns: &Columns) -> Value {
    let entry = |name: &str, it: &Tensor| {
        let mut entry = json!({ "name": name, "dtype": it.dtype().name(), "shape": it.shape() });
        if let Some(kind) = time_kind(graph, name) {
            entry["kind"] = kind.into();
        }
        entry
    };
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
        for (name, column) in columns {
            let unit = time_kind(graph, name).map_or(String::new(), |kind| format!(" as {kind}[ns]"));
            column_rows.push([name.to_string(), of.clone(), format!("{}{unit}", column.ty())]);
        }
        columns_json(graph, columns)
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
    page.line(format_args!("{}: {}", path.display(), counts(graph.node_count(), graph.edge_count())));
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
