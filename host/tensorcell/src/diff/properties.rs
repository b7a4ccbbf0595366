//! Changes in the models' inputs, outputs and metadata.

use foldhash::{HashMap, HashSet};

use super::Change;
use crate::{Model, Port};

type Properties = Vec<(String, String)>;

fn changes([before, after]: [Properties; 2]) -> Vec<Change> {
    let [old, new] =
        [&before, &after].map(|properties| HashMap::from_iter(properties.iter().map(|(key, value)| (key, value))));
    let mut seen = HashSet::default();
    let keys = before.iter().chain(&after).map(|(key, _)| key).filter(|&key| seen.insert(key));
    let change =
        |key: &String| Change::new(key, [&old, &new].map(|properties| properties.get(key).map(ToString::to_string)));
    keys.filter(|key| old.get(key) != new.get(key)).map(change).collect()
}

pub(super) fn interface(models: [&Model; 2]) -> Vec<Change> {
    let mut all = Vec::new();
    for (kind, ports) in [("input", models.map(Model::inputs)), ("output", models.map(Model::outputs))] {
        let property = |port: &Port| {
            (
                format!("{kind} {}", port.name),
                format!("{}{}", port.ty, if port.optional { " with a default" } else { "" }),
            )
        };
        all.extend(changes(ports.each_ref().map(|ports| ports.iter().map(property).collect())));
        let names = ports.each_ref().map(|ports| Vec::from_iter(ports.iter().map(|port| port.name.as_str())));
        let known = names.each_ref().map(|names| HashSet::from_iter(names.iter().copied()));
        let shared =
            [0, 1].map(|side| Vec::from_iter(names[side].iter().filter(|&name| known[1 - side].contains(name))));
        if shared[0] != shared[1] {
            all.push(Change::new(format!("order of {kind}s"), names.each_ref().map(|names| Some(names.join(", ")))));
        }
    }
    all
}

pub(super) fn metadata(models: [&Model; 2]) -> Vec<Change> {
    changes(models.map(|model| {
        let about = model.about();
        let header = &model.module.header;
        let stated = [
            ("producer", about.producer),
            ("domain", about.domain),
            ("version", if about.version == 0 { String::new() } else { about.version.to_string() }),
            ("description", about.description),
            ("graph description", about.graph_description),
        ];
        let mut properties =
            Properties::from_iter(stated.into_iter().filter(|it| !it.1.is_empty()).map(|it| (it.0.into(), it.1)));
        for (domain, version) in &header.opsets.0 {
            properties
                .push((format!("opset {}", if domain.is_empty() { "ai.onnx" } else { domain }), version.to_string()));
        }
        for function in &header.functions {
            let defaults =
                function.defaults.0.iter().map(|it| format!("{}={}", it.name, super::describe::attribute(&it.value)));
            let attributes = Vec::from_iter(function.parameters.iter().map(ToString::to_string).chain(defaults));
            properties.push((format!("function {}", function.op), format!("<{}>", attributes.join(", "))));
        }
        properties.extend(header.metadata.iter().map(|(key, value)| (format!("key {key}"), value.to_string())));
        properties
    }))
}
