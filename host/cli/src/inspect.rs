//! `tensorcell inspect`

use std::path::Path;

use serde_json::json;
use tensorcell::{Error, LoadOptions, Model, OperatorCount, OptionInfo, Plugin, PluginRecord, Port, python, sampling};
use tensorcell_ir::{Dim, Type};

use crate::loading::PluginFile;
use crate::page::{self, Page};
use crate::{CommandOutput, access, args, graphs, models};

pub fn inspect(args: &args::Inspect) -> anyhow::Result<CommandOutput> {
    let Some(path) = &args.file else { return built_in() };
    let mut notes = Page::default();
    let mut load = || models::load(path, args.params.as_deref(), &mut notes);
    if args.text {
        return outline(&load()?, notes);
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let file = PluginFile::from(path.as_os_str().to_owned());
    let graph = || graphs::describe(path, &graphs::load(path, &args.read)?);
    match extension.as_str() {
        _ if extension == "wasm" || python::is_source(path) || file.sha256.is_some() => {
            Ok(plugin(&file.load(&LoadOptions::default())?))
        }
        "onnx" | "tcg" | "json" | "params" => Ok(model(path, &load()?, notes)),
        "toml" => crate::pipelines::describe(path),
        "tcgraph" | "npz" | "npy" | "csv" | "tsv" | "txt" | "mtx" | "gz" | "parquet" => graph(),
        // Loading it says what the folder lacks.
        _ if path.is_dir() => Ok(plugin(&file.load(&LoadOptions::default())?)),
        // Models and edge lists both use many other extensions, so try each.
        _ => load().map(|loaded| model(path, &loaded, notes)).or_else(|_| graph()),
    }
}

fn built_in() -> anyhow::Result<CommandOutput> {
    let mut out = plugin(&tensorcell::standard_plugin()?);
    let mut others = vec![("extra", tensorcell::extra_plugin()?)];
    others.extend(tensorcell::lowering_plugins()?);
    others.push(("samplers", sampling::standard_plugin().map_err(Error::from)?));
    for (key, other) in others {
        let other = plugin(&other);
        out.page.blank_line();
        for line in other.page.into_text().lines() {
            out.page.line(line);
        }
        out.json[key] = other.json;
    }
    Ok(out)
}

fn outline(model: &Model, notes: Page) -> anyhow::Result<CommandOutput> {
    let text = model.outline()?;
    let mut page = Page::default();
    for note in notes.into_text().lines() {
        page.line(format_args!("# {note}"));
    }
    for line in text.lines() {
        page.line(line);
    }
    Ok(CommandOutput { page, json: json!({ "kind": "model", "text": text, "files": models::files_json([model]) }) })
}

fn port_json(port: &Port) -> serde_json::Value {
    let dim = |dim: &Dim| dim.known().map_or_else(|| json!(dim.name().map(|name| name.as_str())), Into::into);
    let tensor = Type::tensor(&port.ty);
    json!({
        "name": port.name, "type": port.ty.to_string(), "optional": port.optional,
        "dtype": tensor.map(|tensor| tensor.dtype.name()),
        "shape": tensor.and_then(|tensor| Some(Vec::from_iter(tensor.dims.as_ref()?.iter().map(dim)))),
    })
}

fn record_json(record: &PluginRecord) -> serde_json::Value {
    json!({
        "operator": record.operator.to_string(), "name": record.name.as_str(), "version": record.version.as_str(),
        "sha256": record.sha256.as_deref(), "has_fallback": !record.fallbacks.is_empty(),
    })
}

fn model(path: &Path, model: &Model, mut page: Page) -> CommandOutput {
    let header = &model.module().header;
    let mut summary = model.summary();
    let inputs = model.inputs();
    let outputs = model.outputs();
    let opsets =
        header.opsets.0.iter().map(|(domain, version)| (if domain.is_empty() { "ai.onnx" } else { domain }, version));
    summary.operators.sort_by_key(|count| std::cmp::Reverse(count.nodes));

    let versions = Vec::from_iter(opsets.clone().map(|(domain, version)| format!("{domain} {version}"))).join(", ");
    let nodes = page::plural(summary.nodes, "node");
    let weights = page::size(summary.weight_bytes);
    page.line(format_args!("{}: {nodes}, {weights} of weights, opset {versions}", path.display()));
    let note = |holds: bool, note: &str| if holds { note.into() } else { String::new() };
    let port = |port: &Port| [port.name.clone(), port.ty.to_string(), note(port.optional, "has a default")];
    page.table(["Input", "Type", ""], inputs.iter().map(port));
    page.table(["Output", "Type", ""], outputs.iter().map(port));
    let row = |it: &OperatorCount| {
        [it.op.to_string(), it.nodes.to_string(), note(!it.has_kernel && !it.is_lowered, "no kernel")]
    };
    page.table(["Operator", ">Nodes", ""], summary.operators.iter().map(row));
    page.table(["Function"], header.functions.iter().map(|function| [function.op.to_string()]));
    let plugins = model.plugins();
    let origin =
        |it: &PluginRecord| [it.operator.to_string(), it.to_string(), note(!it.fallbacks.is_empty(), "has a fallback")];
    page.table(["Custom operator", "Saved with", ""], plugins.iter().map(origin));
    let metadata = header.metadata.iter().filter(|(key, value)| PluginRecord::parse(key, value).is_none());
    page.table(["Metadata", "Value"], metadata.map(|(key, value)| [key.to_string(), page::short(value)]));

    let operator =
        |it: &OperatorCount| json!({ "name": it.op.to_string(), "nodes": it.nodes, "has_kernel": it.has_kernel });
    let mut json = json!({
        "kind": "model", "nodes": summary.nodes, "weight_bytes": summary.weight_bytes,
        "opsets": serde_json::Value::from_iter(opsets.map(|(domain, version)| (domain, *version))),
        "inputs": Vec::from_iter(inputs.iter().map(port_json)),
        "outputs": Vec::from_iter(outputs.iter().map(port_json)),
        "operators": Vec::from_iter(summary.operators.iter().map(operator)),
        "functions": Vec::from_iter(header.functions.iter().map(|function| function.op.to_string())),
        "plugins": Vec::from_iter(plugins.iter().map(record_json)),
        "metadata": serde_json::Value::from_iter(header.metadata.iter().map(|(key, value)| (key.as_str(), value.as_str()))),
    });
    models::extend_json(model, &mut json);
    CommandOutput { page, json }
}

fn option(option: &OptionInfo) -> [String; 2] {
    let default = option.default.as_ref().map_or("required".into(), |value| format!("default {value}"));
    [format!("  {}=<{}>", option.name, option.ty), format!("{} ({default})", option.help)]
}

fn plugin(plugin: &Plugin) -> CommandOutput {
    let manifest = plugin.manifest();
    let mut page = Page::default();
    page.line(format_args!("Plugin {} {}  {}", manifest.name, manifest.version, manifest.description));
    page.line(format_args!("SHA-256 {}", plugin.sha256()));
    let access = access::requested(plugin);
    if plugin.uses_our_interpreter() {
        page.line("Access: no network, no environment variables, and no files unless you grant a folder");
    } else if access.is_empty() {
        page.line("Access: it asks for none beyond its input");
    }
    let heading = if plugin.uses_our_interpreter() { "It can reach" } else { "Access asked for" };
    page.table([heading, "What it gets"], access.iter().map(|row| row.map(String::from)));
    let mut rows = Vec::new();
    for pass in &manifest.passes {
        let warning = match pass.tolerance {
            Some(tolerance) => format!(" (approximates, within {tolerance})"),
            None if pass.changes_results => " (changes results)".into(),
            None => String::new(),
        };
        let opset = pass.opset.map_or(String::new(), |opset| format!(" (converts the model to opset {opset})"));
        rows.push([pass.name.clone(), format!("{}{warning}{opset}", pass.description)]);
        rows.extend(pass.options.iter().map(option));
    }
    page.table(["Pass", "Description"], rows);
    let mut rows = Vec::new();
    for pipeline in &manifest.pipelines {
        rows.push([pipeline.name.clone(), pipeline.description.clone()]);
        rows.extend((1..).zip(&pipeline.stages).map(|(number, stage)| [format!("  stage {number}"), stage.join(", ")]));
    }
    page.table(["Pipeline", "Description"], rows);
    let mut rows = Vec::new();
    for sampler in &manifest.samplers {
        let needs = if sampler.kind == sampling::SamplerKind::Neighbors { " (needs --fanout)" } else { "" };
        rows.push([sampler.name.clone(), format!("{}{needs}", sampler.description)]);
        rows.extend(sampler.weighted.then(|| ["  weight=<column>".into(), "Edge weights (optional)".into()]));
        rows.extend(sampler.options.iter().map(option));
    }
    page.table(["Sampler", "Description"], rows);
    let mut rows = Vec::new();
    for partitioner in &manifest.partitioners {
        rows.push([partitioner.name.clone(), format!("{} (into {})", partitioner.description, partitioner.domain)]);
        rows.extend(partitioner.options.iter().map(option));
    }
    page.table(["Partitioner", "Description"], rows);
    let rows = manifest.operators.iter().map(|it| {
        let optional = if it.optional_inputs > 0 { format!(" + {}", it.optional_inputs) } else { String::new() };
        let inputs = format!("{}{optional}", it.inputs);
        let [pure, fallback] = [it.pure, it.fallback].map(|holds| String::from(if holds { "yes" } else { "no" }));
        [it.full_name(), it.opset.to_string(), inputs, it.outputs.to_string(), pure, fallback, it.description.clone()]
    });
    page.table(["Operator", ">Opset", ">Inputs", ">Outputs", "Pure", "Fallback", "Description"], rows);
    let json = json!({
        "kind": "plugin", "sha256": plugin.sha256(), "manifest": manifest, "imports": plugin.imports(),
        "access": Vec::from_iter(access.iter().map(|[name, _]| name)),
    });
    CommandOutput { page, json }
}
