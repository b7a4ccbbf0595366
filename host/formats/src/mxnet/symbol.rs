//! A symbol's JSON, in every format that MXNet has written.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::Problem;

/// The operator of a variable.
pub const VARIABLE: &str = "null";

/// A node, one of its outputs, and how often that has been overwritten. Old files lack the last.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(expecting = "[node, output, version]")]
pub struct Entry(pub usize, pub usize, #[serde(default)] pub u64);

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(expecting = "a node")]
pub struct Node {
    pub op: String,
    pub name: String,
    #[serde(default, alias = "attr")]
    pub attrs: BTreeMap<String, String>,
    /// Before MXNet 0.9, an operator's options were stored separately from the user's attributes.
    #[serde(default)]
    pub param: BTreeMap<String, String>,
    pub inputs: Vec<Entry>,
    #[serde(default)]
    pub control_deps: Vec<usize>,
    /// The bodies of control flow, carried along unread.
    pub subgraphs: Option<Value>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(expecting = "an object with nodes and heads")]
pub struct Symbol {
    pub nodes: Vec<Node>,
    #[serde(default)]
    pub arg_nodes: Vec<usize>,
    /// For each node, how many outputs those before it have; and then how many there are in all.
    pub node_row_ptr: Option<Vec<usize>>,
    pub heads: Vec<Entry>,
    /// Each is a pair of a type's name and a value.
    #[serde(default)]
    pub attrs: BTreeMap<String, Value>,
    /// Not an MXNet field. Set only in the interim symbol of a save, to the temporary name of its parameter file. MXNet
    /// refuses unknown keys, so it cannot load such a symbol with the old parameters either.
    pub unfinished_save: Option<String>,
}

/// The name suffix of the auxiliary state that an operator takes at this input. MXNet distinguishes auxiliary states
/// from arguments only by this position.
pub fn auxiliary_at(op: &str, input: usize) -> Option<&'static str> {
    let states = ["moving_mean", "moving_var"];
    states.get(input.checked_sub(3)?).copied().filter(|_| op.contains("BatchNorm"))
}

impl Symbol {
    pub fn parse(bytes: &[u8]) -> Result<Self, Problem> {
        let mut symbol: Self = serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
            .map_err(|error| Problem::invalid(format!("it is not an MXNet symbol file: {error}")))?;
        symbol.upgrade();
        Ok(symbol)
    }

    /// Applies MXNet's own upgrades for files from early versions. Added auxiliary states go to the end of `nodes`.
    fn upgrade(&mut self) {
        let version = self.number("mxnet_version").unwrap_or(800);
        let count = self.nodes.len();
        let mut added = Vec::new();
        for node in &mut self.nodes {
            node.attrs.append(&mut node.param);
            while let Some(state) = auxiliary_at(&node.op, node.inputs.len()) {
                node.inputs.push(Entry(count + added.len(), 0, 1));
                added.push(Node { op: VARIABLE.into(), name: format!("{}_{state}", node.name), ..Node::default() });
            }
            // An axis of -1 stood for all of them.
            if version < 905 && matches!(node.op.as_str(), "argmax" | "argmin") {
                node.attrs.retain(|key, value| key != "axis" || value != "-1");
            }
        }
        if !added.is_empty() {
            self.node_row_ptr = None;
        }
        self.nodes.append(&mut added);
    }

    pub fn number(&self, attribute: &str) -> Option<i64> {
        self.attrs.get(attribute)?.get(1)?.as_i64()
    }

    pub fn variables(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().filter(|node| node.op == VARIABLE).map(|node| node.name.as_str())
    }

    /// The first variable whose name marks it as a learned weight.
    pub fn first_weight(&self) -> Option<&str> {
        self.variables().find(|name| ["weight", "gamma", "parameters"].iter().any(|suffix| name.ends_with(suffix)))
    }

    /// In MXNet's own layout, so that a text comparison with its file shows only what has changed.
    pub fn to_json(&self) -> String {
        let numbers = |all: &[usize], depth| list(all.iter().map(usize::to_string).collect(), depth);
        let entries =
            |all: &[Entry], depth| list(all.iter().map(|Entry(a, b, c)| format!("[{a}, {b}, {c}]")).collect(), depth);
        let node = |node: &Node| {
            let mut fields = vec![("op", json!(node.op).to_string()), ("name", json!(node.name).to_string())];
            let attrs = Vec::from_iter(node.attrs.iter().map(|(key, value)| (key.as_str(), json!(value).to_string())));
            fields.extend((!attrs.is_empty()).then(|| ("attrs", object(&attrs, 3))));
            fields.push(("inputs", entries(&node.inputs, 3)));
            fields.extend((!node.control_deps.is_empty()).then(|| ("control_deps", numbers(&node.control_deps, 3))));
            fields.extend(node.subgraphs.as_ref().map(|graphs| ("subgraphs", graphs.to_string())));
            object(&fields, 2)
        };
        let nodes = lines(&Vec::from_iter(self.nodes.iter().map(node)), 1);
        let mut fields = vec![("nodes", format!("[{nodes}]")), ("arg_nodes", numbers(&self.arg_nodes, 1))];
        fields.extend(self.node_row_ptr.as_ref().map(|rows| ("node_row_ptr", numbers(rows, 1))));
        fields.push(("heads", entries(&self.heads, 1)));
        let pair = |value: &Value| {
            value.as_array().map_or(value.to_string(), |pair| list(pair.iter().map(Value::to_string).collect(), 2))
        };
        let attrs = Vec::from_iter(self.attrs.iter().map(|(key, value)| (key.as_str(), pair(value))));
        fields.extend((!attrs.is_empty()).then(|| ("attrs", object(&attrs, 1))));
        fields.extend(self.unfinished_save.as_ref().map(|name| ("unfinished_save", json!(name).to_string())));
        object(&fields, 0)
    }
}

fn object(fields: &[(&str, String)], depth: usize) -> String {
    let fields = Vec::from_iter(fields.iter().map(|(key, value)| format!("{}: {value}", json!(key))));
    format!("{{{}}}", if let [only] = &fields[..] { only.clone() } else { lines(&fields, depth) })
}

fn list(items: Vec<String>, depth: usize) -> String {
    if items.len() > 10 { format!("[{}]", lines(&items, depth)) } else { format!("[{}]", items.join(", ")) }
}

fn lines(items: &[String], depth: usize) -> String {
    let indent = "  ".repeat(depth);
    format!("\n{indent}  {}\n{indent}", items.join(&format!(", \n{indent}  ")))
}
