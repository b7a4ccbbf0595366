//! The walk over the nodes, and the search among the layouts that reshapes leave open.
//!
//! A reshape takes its likeliest layout. When a later node refuses, the edits are undone back to the last open reshape
//! that the node depends on, which takes its next layout.

use std::collections::{BTreeSet, HashMap, HashSet};

use tensorcell_sdk::{Dim, Graph, Node, Value, Wiring};

use super::axis::{Axis, Factor, Kind, Layout, Variable};

/// The search may visit each node this often on average.
const MAX_VISITS_PER_NODE: usize = 12;
/// How many of the choices that a value depends on are remembered, the latest first.
const MAX_CAUSES: usize = 8;

/// A node as it was before the pass.
pub struct Step {
    pub node: Node,
    pub wiring: Wiring,
    pub graph: Graph,
    pub subgraphs: Vec<Graph>,
    /// Whether it is a gather that [only reshapes](super::identity).
    pub is_reshape: bool,
}

impl Step {
    pub fn inputs(&self) -> impl Iterator<Item = Value> {
        self.wiring.inputs.iter().flatten().copied()
    }

    pub fn outputs(&self) -> impl Iterator<Item = Value> {
        self.wiring.outputs.iter().flatten().copied()
    }

    /// Its inputs, and what its subgraphs return.
    fn operands(&self) -> impl Iterator<Item = Value> {
        self.inputs().chain(self.subgraphs.iter().flat_map(|graph| graph.outputs()))
    }
}

/// The error is the end of a sentence about the node.
pub type Traced<T> = Result<T, String>;

/// A size that is known at run time: that of one axis of a value.
pub struct Symbol {
    pub source: Value,
    pub axis: usize,
    /// An input's name for it.
    pub name: Option<String>,
}

/// The axis that the host's text for a size stands for, and where it first occurred.
pub struct Seen {
    pub axis: Axis,
    /// The places at which that value has it.
    pub indices: Vec<usize>,
    pub position: usize,
    pub graph: Graph,
}

/// What an edit has replaced.
pub enum Undo {
    Input(Node, usize, Option<Value>),
    Output(Graph, usize, Value),
    Integer(Node, &'static str, i64),
    List(Node, &'static str, Option<Vec<i64>>),
    /// Nothing yet: the second value takes the place of the first when the search has ended.
    Replacement(Value, Value),
}

/// A reshape that has several layouts.
struct Choice {
    taken: usize,
    count: usize,
    /// The earlier choices that it depends on, or that the nodes which refused its layouts do.
    causes: BTreeSet<usize>,
}

pub struct Tracer {
    old: HashMap<Value, Vec<i64>>,
    /// `None` where nothing is known. A value that is not listed has its old shape.
    layouts: HashMap<Value, Option<Layout>>,
    /// The values that are computed from an input whose shape changes.
    reached: HashSet<Value>,
    pub symbols: Vec<Symbol>,
    /// The old sizes of the axes that were asked for.
    pub requested: Vec<i64>,
    /// Those of all changed axes so far, such as the sides of feature maps.
    old_sizes: HashSet<i64>,
    pub seen: HashMap<String, Seen>,
    /// For a sum over changed axes, their old number of elements.
    pub sums: HashMap<Value, i64>,
    /// The sizes that have been computed, and the values that have been rebuilt, for each graph.
    pub emitted: HashMap<(Graph, Axis), Value>,
    pub rebuilt: HashMap<(Graph, Value, Layout), Value>,
    /// The graph of the node that is being visited, and its number, from 1.
    pub graph: Graph,
    pub position: usize,
    edits: Vec<(usize, Undo)>,
    choices: HashMap<usize, Choice>,
    causes: HashMap<Value, BTreeSet<usize>>,
    /// Whether nodes may combine the items of a batch, and whether one has.
    allows_mixing: bool,
    has_mixed: bool,
}

impl Tracer {
    pub fn new(graph: Graph, old: HashMap<Value, Vec<i64>>) -> Self {
        Self {
            old,
            layouts: HashMap::new(),
            reached: HashSet::new(),
            symbols: Vec::new(),
            requested: Vec::new(),
            old_sizes: HashSet::new(),
            seen: HashMap::new(),
            sums: HashMap::new(),
            emitted: HashMap::new(),
            rebuilt: HashMap::new(),
            graph,
            position: 0,
            edits: Vec::new(),
            choices: HashMap::new(),
            causes: HashMap::new(),
            allows_mixing: false,
            has_mixed: false,
        }
    }

    pub fn old_shape(&self, value: Value) -> Option<Vec<i64>> {
        self.old.get(&value).cloned()
    }

    pub fn layout(&self, value: Value) -> Option<Layout> {
        let fixed = || Some(self.old.get(&value)?.iter().map(|&size| Axis::fixed(size)).collect());
        self.layouts.get(&value).cloned().unwrap_or_else(fixed)
    }

    /// Notes the layout of a value that the pass has added.
    pub fn with_layout(&mut self, value: Value, layout: Layout) -> Value {
        self.layouts.insert(value, Some(layout));
        value
    }

    pub fn is_reached(&self, value: Value) -> bool {
        self.reached.contains(&value)
    }

    /// Whether an axis that changes had this size, which is above 1.
    pub fn is_old_size(&self, size: i64) -> bool {
        size > 1 && self.old_sizes.contains(&size)
    }

    /// An axis that has whatever size this one of `source` has.
    pub fn symbol(&mut self, source: Value, axis: usize, old: i64, kind: Kind) -> Axis {
        self.symbols.push(Symbol { source, axis, name: None });
        Axis::new([Factor::Variable(Variable { symbol: self.symbols.len() - 1, divisor: 1, old, kind })])
    }

    pub fn input_symbol(&mut self, input: Value, axis: usize, name: &str, old: i64, kind: Kind) -> Axis {
        self.requested.extend((kind != Kind::Kept).then_some(old));
        let place = self.symbols.len();
        let axis = self.symbol(input, axis, old, kind);
        self.symbols[place].name = Some(name.into());
        axis
    }

    pub fn set_input_layout(&mut self, input: Value, layout: Layout) {
        self.reached.extend(layout.iter().any(Axis::is_changed).then_some(input));
        self.record(input, Some(layout));
    }

    fn record(&mut self, value: Value, layout: Option<Layout>) {
        for axis in layout.iter().flatten().filter(|axis| axis.has(Kind::Changed)) {
            let changed = axis.variables().filter(|variable| variable.kind == Kind::Changed);
            self.old_sizes.extend([axis.old(), changed.fold(1, |size: i64, it| size.saturating_mul(it.old))]);
        }
        let variable = layout.as_ref().filter(|layout| !layout.iter().all(Axis::is_fixed));
        for (index, (axis, dim)) in variable.into_iter().flat_map(|it| it.iter().zip(dims(value))).enumerate() {
            if let Dim::Symbolic(text) = dim {
                let Self { position, graph, .. } = *self;
                let first = || Seen { axis: axis.clone(), indices: Vec::new(), position, graph };
                let seen = self.seen.entry(text).or_insert_with(first);
                seen.indices.extend((seen.position == position).then_some(index));
            }
        }
        self.layouts.insert(value, layout);
    }

    /// Traces and edits all nodes. Where the items of a batch are combined, the model is accepted only as it stands.
    pub fn run(&mut self, steps: &[Step]) -> Traced<()> {
        let Err(refusal) = self.search(steps) else { return self.check_outputs() };
        if !self.requested.contains(&1) {
            return Err(refusal);
        }
        self.rewind(1);
        self.choices.clear();
        self.allows_mixing = true;
        let is_unedited = self.search(steps).is_ok() && self.edits.is_empty();
        if is_unedited && self.has_mixed { self.check_outputs() } else { Err(refusal) }
    }

    /// The error is that of the last node that any attempt has reached.
    fn search(&mut self, steps: &[Step]) -> Traced<()> {
        let mut furthest = (0, String::new());
        self.position = 1;
        for _ in 0..MAX_VISITS_PER_NODE * steps.len() + 1000 {
            let Some(step) = steps.get(self.position - 1) else { return Ok(()) };
            let Err(reason) = self.visit(step) else {
                self.position += 1;
                continue;
            };
            if self.position > furthest.0 {
                furthest = (self.position, format!("{} {reason}", describe(step.node)));
            }
            if self.allows_mixing || !self.backtrack(self.causes_of(step)) {
                break;
            }
        }
        Err(furthest.1)
    }

    fn visit(&mut self, step: &Step) -> Traced<()> {
        self.graph = step.graph;
        let is_reached = step.operands().any(|value| self.is_reached(value));
        self.reached.extend(step.outputs().filter(|_| is_reached));
        let layouts = self.apply_rule(step)?;
        let mut causes = self.causes_of(step);
        if let Some(choice) = self.choices.get_mut(&self.position) {
            choice.causes.extend(std::mem::take(&mut causes));
            causes.insert(self.position);
        }
        for (output, layout) in step.outputs().zip(layouts) {
            self.record(output, layout);
            self.causes.insert(output, causes.clone());
        }
        Ok(())
    }

    /// Whether a changed input reaches this node's operands, or a value that its subgraphs read.
    pub fn reaches(&self, step: &Step) -> bool {
        step.outputs().any(|output| self.is_reached(output))
    }

    /// Notes that the inputs of a loop's body may depend on the changed sizes.
    pub fn reach(&mut self, values: Vec<Value>) {
        self.reached.extend(values);
    }

    fn causes_of(&self, step: &Step) -> BTreeSet<usize> {
        let mut causes = BTreeSet::new();
        causes.extend(step.operands().filter_map(|it| self.causes.get(&it)).flatten());
        while causes.len() > MAX_CAUSES {
            causes.pop_first();
        }
        causes
    }

    /// The one of these layouts that the search has come to.
    pub fn choose(&mut self, mut layouts: Vec<Layout>) -> Layout {
        let count = layouts.len();
        if count == 1 {
            return layouts.swap_remove(0);
        }
        let choice = self.choices.entry(self.position).or_insert(Choice { taken: 0, count, causes: BTreeSet::new() });
        layouts.swap_remove(choice.taken.min(count - 1))
    }

    /// Goes back to the latest of `causes` that has another layout. Returns whether there is one.
    fn backtrack(&mut self, mut causes: BTreeSet<usize>) -> bool {
        while let Some(position) = causes.pop_last() {
            let Some(choice) = self.choices.get_mut(&position) else { continue };
            choice.causes.extend(&causes);
            choice.taken += 1;
            if choice.taken < choice.count {
                self.choices.retain(|&own, _| own <= position);
                self.rewind(position);
                return true;
            }
            causes = choice.causes.clone();
        }
        false
    }

    /// Undoes the edits from this position on. The nodes that they added are dropped when the pass ends.
    fn rewind(&mut self, position: usize) {
        while let Some((_, undo)) = self.edits.pop_if(|(at, _)| *at >= position) {
            match undo {
                Undo::Input(node, index, value) => node.set_input(index, value),
                Undo::Output(graph, index, value) => graph.set_output(index, value),
                Undo::Integer(node, name, value) => node.set_attribute(name, value),
                Undo::List(node, name, Some(list)) => node.set_attribute(name, list),
                Undo::List(node, name, None) => node.remove_attribute(name),
                Undo::Replacement(..) => {}
            }
        }
        self.seen.retain(|_, seen| seen.position < position);
        self.rebuilt.clear();
        self.position = position;
    }

    /// Makes the edits that cannot be undone.
    pub fn finish(self) {
        for (_, edit) in self.edits {
            if let Undo::Replacement(old, new) = edit {
                old.replace_with(new);
            }
        }
    }

    /// Notes an edit that is about to be made.
    pub fn note(&mut self, undo: Undo) {
        self.edits.push((self.position, undo));
    }

    pub fn set_input(&mut self, step: &Step, index: usize, value: Value) {
        if step.wiring.input(index) != Some(value) {
            self.note(Undo::Input(step.node, index, step.wiring.input(index)));
            step.node.set_input(index, value);
        }
    }

    /// Refuses a node that would combine the items of a batch in this way, unless that is allowed.
    pub fn mixes(&mut self, how: &str) -> Traced<()> {
        self.has_mixed = true;
        let rule = "a size that was 1 can only be followed as a batch of independent items";
        if self.allows_mixing { Ok(()) } else { Err(format!("{how}, and {rule}")) }
    }

    fn check_outputs(&self) -> Traced<()> {
        for output in Graph::current().outputs() {
            let layout = self.layout(output).unwrap_or_default();
            let refuse = |reason: &str| format!("output {:?} {reason}", output.name());
            layout.iter().try_for_each(refuse_doubt).map_err(|reason| refuse(&reason))?;
            // Any place of the batch gives the same numbers within the model, but callers see this one.
            let has_inner_one = layout.iter().rev().skip_while(|axis| axis.is_one()).any(Axis::is_one);
            let is_open = |axis: &Axis| {
                axis.around_batch()
                    .is_some_and(|[outer, _, inner]| !outer.is_one() || (!inner.is_one() && has_inner_one))
            };
            if !self.edits.is_empty() && layout.iter().any(is_open) {
                return Err(refuse(
                    "would have the batch folded into another axis, and nothing shows whether it should",
                ));
            }
        }
        Ok(())
    }

    /// Declares an output with the names of the inputs' sizes, which the host's inference may have lost.
    pub fn declare_output(&self, output: Value) {
        let Some(layout) = self.layout(output).filter(|_| self.is_reached(output) && output.producer().is_some())
        else {
            return;
        };
        let dim = |axis: &Axis| match axis.only_variable().filter(|variable| variable.divisor == 1) {
            Some(variable) => {
                let name = self.symbols[variable.symbol].name.clone().filter(|name| !name.starts_with('?'));
                name.map_or(Dim::Unknown, Dim::Symbolic)
            }
            None if axis.is_fixed() => Dim::Fixed(axis.old()),
            None => Dim::Unknown,
        };
        output.declare(output.element_type(), Some(&Vec::from_iter(layout.iter().map(dim))));
    }
}

/// The host's sizes for a value, or none if it does not know the rank.
pub fn dims(value: Value) -> Vec<Dim> {
    value.shape().unwrap_or_default()
}

/// Refuses to rely on the size of an axis that may have been meant to change.
pub fn refuse_doubt(axis: &Axis) -> Traced<()> {
    let Some(node) = axis.doubt else { return Ok(()) };
    let size = axis.old();
    Err(format!("has a size of {size} from {}, and nothing shows whether that is the old size", describe(node)))
}

/// Names a node as the host does.
pub fn describe(node: Node) -> String {
    match node.name() {
        name if name.is_empty() => format!("the {} node that computes {:?}", node.operator(), node.output().name()),
        name => format!("{} node {name:?}", node.operator()),
    }
}
