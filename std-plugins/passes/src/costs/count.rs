//! The walk over the model, which gives each node its figures.

use std::collections::{HashMap, HashSet};

use tensorcell_sdk::{Graph, Node, Value, Wiring};

use super::assumptions::Assumptions;
use super::control::{iterations, named_subgraphs, taken_branch};
use super::sizes::Size;
use super::work::Work;
use crate::traits::{CONTRACTION, PURE, has};

/// The figures of one run of a node. `None` is unknown.
pub struct NodeRow {
    /// Its own, or else that of its first result, or else its position, as in `#3`.
    pub name: String,
    pub operator: String,
    /// The path to its subgraph, such as `loop/body`.
    pub graph: Option<String>,
    /// The type of its first result.
    pub output: Option<String>,
    /// How many of its runs the totals count.
    pub runs: u64,
    /// Those that no earlier node has read.
    pub parameters: Size,
    pub work: Option<Work>,
    pub activation_bytes: Option<u64>,
    /// All activations that are alive while it runs.
    pub live_bytes: u64,
}

/// Sums over nodes.
#[derive(Default)]
pub struct Figures {
    pub nodes: u64,
    pub parameters: u64,
    pub parameter_bytes: u64,
    pub flops: u64,
    pub other_flops: u64,
    pub activation_bytes: u64,
    pub uncounted: u64,
}

impl Figures {
    pub fn add(&mut self, node: &NodeRow) {
        let add = |sum: &mut u64, each: u64, times: u64| *sum = sum.saturating_add(each.saturating_mul(times));
        let work = node.work.unwrap_or_default();
        self.nodes += 1;
        self.uncounted += u64::from(node.work.is_none() || node.activation_bytes.is_none());
        add(&mut self.parameters, node.parameters.elements, 1);
        add(&mut self.parameter_bytes, node.parameters.bytes, 1);
        add(&mut self.flops, work.flops, node.runs);
        add(&mut self.other_flops, work.other_flops, node.runs);
        add(&mut self.activation_bytes, node.activation_bytes.unwrap_or(0), node.runs);
    }
}

/// A value that is the same in every run.
enum Weight {
    Stored,
    /// A runtime computes it once from these, as it dequantises or transposes a stored tensor.
    Computed(Vec<Value>),
    /// An earlier node has it among its parameters.
    Counted,
}

/// What the walk over one graph leaves for the node that holds it.
#[derive(Default)]
struct Walked {
    peak: u64,
    /// The activations of outer graphs that it reads.
    captured: HashSet<Value>,
}

/// One node's part in the liveness of activations.
struct Step {
    /// Its row, which those of its subgraphs follow.
    rows: std::ops::Range<usize>,
    reads: Vec<Value>,
    writes: Vec<Value>,
    /// The most that its subgraphs hold at once.
    inner_peak: u64,
}

#[derive(Default)]
pub struct Counter {
    pub rows: Vec<NodeRow>,
    /// The names of the loops whose bodies count once.
    pub unbounded_loops: Vec<String>,
    /// The names of those whose carried values change their shapes.
    pub changing_loops: Vec<String>,
    pub assumptions: Assumptions,
    weights: HashMap<Value, Weight>,
}

impl Counter {
    pub fn new(assumptions: Assumptions) -> Self {
        Self { assumptions, ..Self::default() }
    }

    /// Adds a row for each node, and returns the most bytes of activations that are alive at once.
    pub fn count_model(&mut self, main: Graph) -> u64 {
        self.walk(main, None).peak
    }

    fn walk(&mut self, graph: Graph, path: Option<&str>) -> Walked {
        let (defaults, inputs): (Vec<_>, Vec<_>) = graph.inputs().into_iter().partition(|input| input.has_default());
        self.weights.extend(graph.constants().into_iter().chain(defaults).map(|value| (value, Weight::Stored)));
        let bytes = |size: Option<Size>| size.map_or(0, |size| size.bytes);
        let assumed_bytes = |input| bytes(Size::of(self.assumptions.stand_in(input)));
        let mut own: HashMap<_, _> = inputs.iter().map(|&input| (input, assumed_bytes(input))).collect();
        let mut steps = Vec::new();
        for (node, wiring) in graph.walk() {
            if self.assumptions.own_nodes.contains(&node) {
                continue;
            }
            let sizes = Vec::from_iter(wiring.outputs.iter().flatten().map(|&output| Size::of(output)));
            let step = self.count_node(node, &wiring, &sizes, path);
            own.extend(step.writes.iter().copied().zip(sizes.into_iter().map(bytes)));
            steps.push(step);
        }

        let mut last_read = HashMap::new();
        for (index, step) in steps.iter().enumerate() {
            last_read.extend(step.reads.iter().map(|&value| (value, index)));
        }
        last_read.extend(graph.outputs().into_iter().map(|output| (output, usize::MAX)));
        let captured = last_read.keys().copied().filter(|value| !own.contains_key(value)).collect();
        let sum = |own: &HashMap<Value, u64>, values: &[Value]| {
            values.iter().fold(0u64, |sum, value| sum.saturating_add(own[value]))
        };
        let mut live = sum(&own, &Vec::from_iter(inputs.into_iter().filter(|input| last_read.contains_key(input))));
        let mut peak = live;
        for (index, step) in steps.iter().enumerate() {
            let written = sum(&own, &step.writes);
            for inner in &mut self.rows[step.rows.start + 1..step.rows.end] {
                inner.live_bytes = inner.live_bytes.saturating_add(live);
            }
            self.rows[step.rows.start].live_bytes = live.saturating_add(written);
            peak = peak.max(live.saturating_add(written.max(step.inner_peak)));
            live = live.saturating_add(written);
            for value in step.reads.iter().chain(&step.writes) {
                if last_read.get(value).is_none_or(|&last| last == index) {
                    live = live.saturating_sub(own.remove(value).unwrap_or(0));
                }
            }
        }
        Walked { peak, captured }
    }

    fn count_node(&mut self, node: Node, wiring: &Wiring, sizes: &[Option<Size>], path: Option<&str>) -> Step {
        let mut reads = Vec::from_iter(wiring.inputs.iter().flatten().map(|&input| self.assumptions.original(input)));
        let writes = Vec::from_iter(wiring.outputs.iter().flatten().copied());
        let name = Some(node.name()).filter(|name| !name.is_empty()).or_else(|| Some(writes.first()?.name()));
        let first = self.rows.len();
        let mut row = NodeRow {
            name: name.filter(|name| !name.is_empty()).unwrap_or_else(|| format!("#{first}")),
            operator: wiring.operator.clone(),
            graph: path.map(str::to_owned),
            output: writes.first().map(|output| output.ty().to_string()),
            runs: 1,
            parameters: Size::default(),
            work: Some(Work::default()),
            activation_bytes: Some(0),
            live_bytes: 0,
        };
        let reads_only_weights = reads.iter().all(|input| self.weights.contains_key(input));
        if reads_only_weights && has(&wiring.operator, PURE) && !writes.iter().any(|output| output.is_output()) {
            self.weights.extend(writes.into_iter().map(|output| (output, Weight::Computed(reads.clone()))));
            self.rows.push(row);
            return Step { rows: first..first + 1, reads: Vec::new(), writes: Vec::new(), inner_peak: 0 };
        }

        let subgraphs = named_subgraphs(node);
        row.parameters = self.take_parameters(node, wiring);
        row.activation_bytes = sizes.iter().try_fold(0u64, |sum, size| Some(sum.saturating_add(size.as_ref()?.bytes)));
        if subgraphs.is_empty() {
            row.work = Work::of(node, wiring, sizes);
        }
        self.rows.push(row);
        let inner = self.count_subgraphs(node, wiring, subgraphs);
        reads.extend(inner.captured);
        Step { rows: first..self.rows.len(), reads, writes, inner_peak: inner.peak }
    }

    /// The node's own row is the last one so far.
    fn count_subgraphs(&mut self, node: Node, wiring: &Wiring, subgraphs: Vec<(&str, Graph)>) -> Walked {
        let mut all = Walked::default();
        if subgraphs.is_empty() {
            return all;
        }
        let holder = self.rows.len() - 1;
        let name = self.rows[holder].name.clone();
        let prefix = self.rows[holder].graph.as_ref().map_or(name.clone(), |outer| format!("{outer}/{name}"));
        let mut parts = Vec::new();
        for (attribute, graph) in subgraphs {
            let first = self.rows.len();
            let walked = self.walk(graph, Some(&format!("{prefix}/{attribute}")));
            // No node need read a weight that a branch only returns.
            let returned = self.take_weights(graph.outputs());
            self.rows[holder].parameters.add(returned);
            all.captured.extend(walked.captured);
            let mut sum = Figures::default();
            self.rows[first..].iter().for_each(|row| sum.add(row));
            parts.push((attribute, first..self.rows.len(), walked.peak, (sum.flops, sum.other_flops)));
        }
        let is_branch = wiring.operator == "If";
        let known = taken_branch(wiring).filter(|_| is_branch);
        let taken = known.or_else(|| Some(parts.iter().max_by_key(|(.., work)| *work)?.0));
        let repeats = if is_branch { Some(1) } else { iterations(node, wiring) };
        self.changing_loops.extend(self.assumptions.changing_loops.contains(&node).then(|| name.clone()));
        self.unbounded_loops.extend(repeats.is_none().then_some(name));
        for (attribute, rows, peak, _) in parts {
            let runs = if is_branch && Some(attribute) != taken { 0 } else { repeats.unwrap_or(1) };
            self.rows[rows].iter_mut().for_each(|row| row.runs = row.runs.saturating_mul(runs));
            if known.is_none_or(|known| known == attribute) {
                all.peak = all.peak.max(peak);
            }
        }
        all
    }

    fn take_parameters(&mut self, node: Node, wiring: &Wiring) -> Size {
        let mut sum = Size::default();
        for (index, input) in wiring.inputs.iter().enumerate() {
            let mut size = self.take_weights(Vec::from_iter(*input));
            // A block-quantised matmul packs its K by N weights into bytes.
            if index == 1
                && size.elements > 0
                && has(&wiring.operator, CONTRACTION)
                && let Some((depth, columns)) = node.attribute::<i64>("K").zip(node.attribute::<i64>("N"))
            {
                size.elements = depth.saturating_mul(columns).max(0) as u64;
            }
            sum.add(size);
        }
        sum
    }

    /// The parameters that these values are, or are computed from, and that were not counted before.
    fn take_weights(&mut self, mut values: Vec<Value>) -> Size {
        let mut sum = Size::default();
        while let Some(value) = values.pop() {
            match self.weights.get_mut(&value).map(|weight| std::mem::replace(weight, Weight::Counted)) {
                Some(Weight::Stored) => sum.add(Size::of_parameters(value)),
                Some(Weight::Computed(sources)) => values.extend(sources),
                Some(Weight::Counted) | None => {}
            }
        }
        sum
    }
}
