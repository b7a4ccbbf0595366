//! Patterns and the searches in progress.

use tensorcell_ir::NodeId;
use tensorcell_ir::pattern::Pattern;
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use crate::editor::{Editor, FUEL_PER_VISIT};
use crate::wit::graph::Found;

/// For one root. Patterns that people write take a few hundred at most.
const MAX_STEPS: u64 = 100_000;

#[derive(Default)]
pub(crate) struct Patterns {
    compiled: Vec<Pattern>,
    /// A pass compiles the same texts again for each subgraph.
    by_text: foldhash::HashMap<String, u32>,
    searches: Vec<Search>,
}

struct Search {
    pattern: u32,
    /// The roots still to try, the next one last.
    roots: Vec<NodeId>,
}

impl Patterns {
    pub(super) fn compile(&mut self, meter: &mut Meter, text: String) -> HostResult<u32> {
        meter.charge_each(text.len(), 5 * FUEL_PER_VISIT)?;
        let Self { compiled, by_text, .. } = self;
        if let Some(&id) = by_text.get(&text) {
            return Ok(id);
        }
        compiled.push(text.parse().map_err(|error| ErrorKind::misuse(format!("{error} `{text:.600}`")))?);
        meter.allocate(256 + 64 * text.len())?;
        Ok(*by_text.entry(text).or_insert(compiled.len() as u32 - 1))
    }

    pub(super) fn get(&self, id: u32) -> HostResult<&Pattern> {
        self.compiled.get(id as usize).ok_or_else(|| ErrorKind::misuse(format!("there is no pattern {id}")))
    }
}

pub(super) fn search(editor: &mut Editor, meter: &mut Meter, graph: u32, pattern: u32) -> HostResult<u32> {
    let graph = editor.graph(graph)?;
    let module = &editor.module;
    let mut ops = editor.patterns.get(pattern)?.root_ops();
    meter.charge_each(ops.len(), FUEL_PER_VISIT)?;
    ops.retain(|op| module.count(op) > 0);
    let mut roots = Vec::new();
    if !ops.is_empty() {
        for node in module.nodes(graph) {
            meter.charge(FUEL_PER_VISIT + ops.len() as u64)?;
            roots.extend(ops.contains(&&module[node].op).then_some(node));
        }
    }
    roots.reverse();
    meter.allocate(2 * size_of::<Search>() + roots.capacity() * size_of::<NodeId>())?;
    editor.patterns.searches.push(Search { pattern, roots });
    Ok(editor.patterns.searches.len() as u32 - 1)
}

pub(super) fn next_match(editor: &mut Editor, meter: &mut Meter, id: u32) -> HostResult<Option<Found>> {
    loop {
        let search = editor.patterns.searches.get_mut(id as usize);
        let Search { pattern, roots } = search.ok_or_else(|| ErrorKind::misuse(format!("there is no search {id}")))?;
        let pattern = *pattern;
        let Some(root) = roots.pop() else {
            meter.release(std::mem::take(roots).capacity() * size_of::<NodeId>());
            return Ok(None);
        };
        if editor.module.node(root).is_ok()
            && let Some(found) = match_at(editor, meter, pattern, root)?
        {
            return Ok(Some(found));
        }
    }
}

pub(super) fn match_at(
    editor: &mut Editor,
    meter: &mut Meter,
    pattern: u32,
    root: NodeId,
) -> HostResult<Option<Found>> {
    editor.refresh_if_outdated(meter)?;
    let mut steps = MAX_STEPS;
    let found = editor
        .patterns
        .get(pattern)?
        .match_at(&editor.module, root, &|op| editor.rules.is_commutative(op), &mut steps)
        .map_err(ErrorKind::misuse)?;
    meter.charge((MAX_STEPS - steps) * 2 * FUEL_PER_VISIT)?;
    Ok(found.map(|values| Found { root: root.0, values: values.iter().map(|value| value.map(|id| id.0)).collect() }))
}
