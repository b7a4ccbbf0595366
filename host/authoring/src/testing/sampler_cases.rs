//! A sampler's case: a small graph, and a summary of many batches, which holds whatever its random numbers are.

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use tensorcell::sampling::{
    Columns, Direction, EdgeType, Edges, Fanout, Graph, NodeType, Request, Sample, Sampler, SamplerKind,
};
use tensorcell::{Cancel, PassSpec, Plugin, Tensor};

use super::case::statements;
use super::{Case, Outcome, Verdict, failure};

/// An edge that is drawn one time in ten is missed by all of these once in a billion.
const BATCHES: u64 = 200;
const MAX_NODES: i64 = 1 << 20;

/// A sampler with its options, a graph, and what to ask for.
#[derive(Clone, Default)]
pub struct Setup {
    pub spec: PassSpec,
    pub fanout: Option<Vec<i64>>,
    pub seeds: Vec<i64>,
    /// Whether each two of `seeds` are a pair.
    pub has_pairs: bool,
    pub times: Option<Vec<Number>>,
    pub edges: Vec<(i64, i64)>,
    pub edge_columns: BTreeMap<String, Vec<Number>>,
    pub node_columns: BTreeMap<String, Vec<Number>>,
    pub arrays: BTreeMap<String, Vec<Number>>,
}

/// A time, or a value of a column, as it was written.
#[derive(Clone, Copy)]
pub enum Number {
    Integer(i64),
    Float(f64),
}

impl FromStr for Number {
    type Err = std::num::ParseFloatError;

    fn from_str(word: &str) -> Result<Self, Self::Err> {
        word.parse().map(Self::Integer).or_else(|_| word.parse().map(Self::Float))
    }
}

impl Number {
    fn integer(self) -> Option<i64> {
        match self {
            Self::Integer(integer) => Some(integer),
            Self::Float(_) => None,
        }
    }

    fn float(self) -> f64 {
        match self {
            Self::Integer(integer) => integer as f64,
            Self::Float(float) => float,
        }
    }

    pub fn largest(values: &[Self]) -> Self {
        let order = |a: &Self, b: &Self| a.float().total_cmp(&b.float()).then(a.integer().cmp(&b.integer()));
        values.iter().copied().max_by(order).unwrap_or(Self::Float(f64::MIN))
    }

    /// Integers if all are, and otherwise floats.
    fn column(values: &[Self]) -> Tensor {
        match values.iter().copied().map(Self::integer).collect::<Option<Vec<_>>>() {
            Some(integers) => Tensor::vector(integers),
            None => Tensor::vector(Vec::from_iter(values.iter().copied().map(Self::float))),
        }
    }
}

fn numbers<'a, T: FromStr>(words: impl Iterator<Item = &'a str>) -> Result<Vec<T>, String> {
    words.map(|word| word.parse().map_err(|_| format!("{word:?} is not a number of the right kind"))).collect()
}

fn columns(given: &BTreeMap<String, Vec<Number>>) -> Columns {
    given.iter().map(|(name, values)| (name.into(), Number::column(values))).collect()
}

impl Setup {
    fn read_line(&mut self, line: &str) -> Result<(), String> {
        let line = line.split('#').next().unwrap_or_default().replace("->", " -> ");
        let mut words = line.split([' ', '\t', ',', ':']).filter(|word| !word.is_empty());
        match words.next().unwrap_or_default().to_lowercase().as_str() {
            "fanout" => self.fanout = Some(numbers(words)?),
            key @ ("seeds" | "pairs") => {
                if std::mem::replace(&mut self.has_pairs, key == "pairs") != self.has_pairs && !self.seeds.is_empty() {
                    return Err("a case has seeds or pairs, but not both".into());
                }
                self.seeds.extend(numbers::<i64>(words)?);
                if self.has_pairs && !self.seeds.len().is_multiple_of(2) {
                    return Err("the last pair has only one node".into());
                }
            }
            "times" => self.times.get_or_insert_default().extend(numbers::<Number>(words)?),
            "edges" => {
                for edge in Vec::from_iter(words).chunks(3) {
                    let &[source, "->", target] = edge else { return Err("an edge is written 1->0".into()) };
                    let ends = numbers([source, target].into_iter())?;
                    self.edges.push((ends[0], ends[1]));
                }
            }
            key @ ("edge-column" | "node-column" | "array") => {
                let columns = match key {
                    "edge-column" => &mut self.edge_columns,
                    "node-column" => &mut self.node_columns,
                    _ => &mut self.arrays,
                };
                let name = words.next().ok_or("a column or an array needs a name")?;
                columns.entry(name.into()).or_default().extend(numbers::<Number>(words)?);
            }
            key => {
                return Err(format!(
                    "{key:?} is not fanout, seeds, pairs, times, edges, edge-column, node-column or array"
                ));
            }
        }
        Ok(())
    }

    fn last_node(&self) -> i64 {
        self.edges
            .iter()
            .flat_map(|&(source, target)| [source, target])
            .chain(self.seeds.iter().copied())
            .fold(0, i64::max)
    }

    pub fn node_count(&self) -> usize {
        self.node_columns.values().map(Vec::len).fold(self.last_node() as usize + 1, usize::max)
    }

    pub fn sampler(&self, plugin: &Plugin) -> Verdict<(Sampler, Direction)> {
        let (sources, targets): (Vec<_>, Vec<_>) = self.edges.iter().copied().unzip();
        if let last @ MAX_NODES.. = self.last_node() {
            return Err(failure(format!("node {last} is too large for a case; number nodes below {MAX_NODES}")));
        }
        let count = self.node_count();
        let [sources, targets] = [sources, targets].map(Tensor::vector);
        let edges = Edges::from_pairs(&sources, &targets, [count; 2], columns(&self.edge_columns), &Cancel::default())?;
        let nodes = NodeType { count, columns: columns(&self.node_columns), ..NodeType::default() };
        let graph = Graph::new(vec![nodes], vec![EdgeType { name: "".into(), source: 0, target: 0, edges }])?;
        let mut settings = tensorcell::sampler_settings(&graph, &self.spec.options)?;
        settings.fanout = self.fanout.clone().map(Fanout::Each);
        let direction = settings.direction;
        Ok((Sampler::new(&graph, plugin, &self.spec.name, settings)?, direction))
    }

    pub fn draw(&self, sampler: &Sampler, seed: u64) -> Verdict<Sample> {
        let shape = if self.has_pairs { vec![self.seeds.len() / 2, 2] } else { vec![self.seeds.len()] };
        let seeds = Tensor::new(&shape, self.seeds.clone()).expect("pairs are whole");
        let mut request = Request { arrays: columns(&self.arrays), ..Request::new(seeds, seed) };
        let mut log = Vec::new();
        request.seeds[0].times = self.times.as_deref().map(Number::column);
        let sample = sampler.sample_logged(&request, &Cancel::default(), &mut log);
        sample.map_err(|error| Box::new(Outcome { log, ..*Box::<Outcome>::from(error) }))
    }

    /// The draws of one batch, by origin. Each is an id in which repeats are detected, and the node that was drawn.
    fn draws(&self, sample: &Sample, kind: SamplerKind, direction: Direction) -> BTreeMap<Origin, Vec<(i64, i64)>> {
        let ints = |tensor: &Tensor| tensor.to_i64s().unwrap_or_default();
        let mut draws = BTreeMap::<_, Vec<_>>::new();
        match sample {
            Sample::Table(table) => {
                let nodes = ints(&table.nodes);
                let width = table.nodes.shape()[1];
                for (cell, node) in nodes.into_iter().enumerate().filter(|&(_, node)| node >= 0) {
                    draws.entry(Origin::Cell(cell / width, cell % width)).or_default().push((node, node));
                }
            }
            Sample::Batch(batch) if kind == SamplerKind::Subgraph => {
                draws.insert(Origin::Batch, ints(&batch.nodes[0].ids).into_iter().map(|node| (node, node)).collect());
            }
            Sample::Batch(batch) => {
                for edge in ints(&batch.edges[0].ids) {
                    let (source, target) = self.edges[edge as usize];
                    let (node, neighbor) = if direction == Direction::In { (target, source) } else { (source, target) };
                    draws.entry(Origin::Node(node)).or_default().push((edge, neighbor));
                }
            }
        }
        draws
    }
}

/// What a draw was made for: a frontier node, a cell of the table, or the whole subgraph.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Origin {
    Node(i64),
    Cell(usize, usize),
    Batch,
}

#[derive(Default)]
struct DrawSummary {
    /// How many, in each batch that had any.
    counts: Vec<usize>,
    nodes: BTreeSet<i64>,
    repeats: bool,
}

fn line((origin, DrawSummary { counts, nodes, repeats }): (Origin, DrawSummary)) -> String {
    let origin = match origin {
        Origin::Node(node) => format!("node {node}"),
        Origin::Cell(row, column) => format!("row {row} column {column}"),
        Origin::Batch => "the batch".into(),
    };
    let least = counts.iter().copied().min().filter(|_| counts.len() as u64 == BATCHES).unwrap_or(0);
    let most = counts.into_iter().max().unwrap_or(0);
    let count = if least == most { most.to_string() } else { format!("{least} to {most}") };
    let nodes = Vec::from_iter(nodes.iter().map(i64::to_string)).join(" ");
    format!("{origin} draws {count} from {nodes}{}\n", if repeats { " with repeats" } else { "" })
}

pub fn run(case: &Case, plugin: &Plugin, bless: bool, setups: &mut Vec<Setup>) -> Verdict {
    let spec = case.header("sampler").ok_or_else(|| failure("it needs a line `# sampler: NAME[:KEY=VALUE,...]`"))?;
    let mut setup = Setup { spec: spec.parse()?, ..Setup::default() };
    for (number, line) in statements(&case.given) {
        setup.read_line(line).map_err(|problem| failure(format!("line {number}: {problem}")))?;
    }
    let (sampler, direction) = setup.sampler(plugin)?;
    let mut all = BTreeMap::<_, DrawSummary>::new();
    setups.push(setup.clone());
    for seed in 0..BATCHES {
        for (origin, picks) in setup.draws(&setup.draw(&sampler, seed)?, sampler.info().kind, direction) {
            let drawn = all.entry(origin).or_default();
            drawn.counts.push(picks.len());
            drawn.nodes.extend(picks.iter().map(|&(_, node)| node));
            drawn.repeats |= BTreeSet::from_iter(&picks).len() < picks.len();
        }
    }
    let found = String::from_iter(all.into_iter().map(line));
    Ok(case.compare_or_bless(&found, bless, |expected| Ok(words(expected) == words(&found))))
}

fn words(text: &str) -> BTreeSet<Vec<&str>> {
    statements(text).map(|(_, line)| line.split_whitespace().collect()).collect()
}
