//! Small graphs, and samples as plain vectors.

use std::path::Path;

use tensorcell_ir::Tensor;
use tensorcell_plugin::Plugin;
use tensorcell_sampling::{
    Batch, Columns, EdgeType, Edges, Exclusion, Fanout, Graph, NodeType, Request, Result, Sample, Sampler, Settings,
    Table, standard_plugin,
};
use tensorcell_sandbox::{Cancel, LoadOptions};

/// Source, target and weight. The weight is column `w`, and column `t` is the edge's number.
pub type Edge = (usize, usize, f64);

pub fn vector(values: impl IntoIterator<Item = usize>) -> Tensor {
    Tensor::vector(values.into_iter().map(|value| value as i64).collect())
}

fn edges(counts: [usize; 2], list: &[Edge]) -> Edges {
    let weights = Tensor::vector(list.iter().map(|edge| edge.2).collect());
    let columns = vec![("w".into(), weights.clone()), ("secret".into(), weights), ("t".into(), vector(0..list.len()))];
    let sources = vector(list.iter().map(|edge| edge.0));
    let targets = vector(list.iter().map(|edge| edge.1));
    Edges::from_pairs(&sources, &targets, counts, columns, &Cancel::default()).unwrap()
}

pub fn graph(nodes: usize, list: &[Edge]) -> Graph {
    Graph::plain(edges([nodes; 2], list), vec![("secret".into(), vector(0..nodes))], None).unwrap()
}

/// Each edge type is its source type, its target type and its edges.
pub fn typed_graph(counts: &[usize], edge_types: &[(usize, usize, &[Edge])]) -> Graph {
    let nodes = |(index, &count)| NodeType { name: format!("n{index}").into(), count, ..NodeType::default() };
    let edge_types = edge_types.iter().enumerate().map(|(index, &(source, target, list))| EdgeType {
        name: format!("e{index}").into(),
        source,
        target,
        edges: edges([counts[source], counts[target]], list),
    });
    Graph::new(counts.iter().enumerate().map(nodes).collect(), edge_types.collect()).unwrap()
}

/// Edge `c * weights.len() + k` runs from a leaf of its own into centre `c`, with weight `k`.
pub fn stars(centres: usize, weights: &[f64]) -> Graph {
    let degree = weights.len();
    let count = centres * weights.len();
    graph(centres + count, &Vec::from_iter((0..count).map(|id| (centres + id, id / degree, weights[id % degree]))))
}

/// Directed and unsorted, with self-loops, parallel edges and weights from 0 to 3.
pub fn random_edges(nodes: usize, count: usize) -> Vec<Edge> {
    let mut state = 1u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    };
    (0..count).map(|_| (below(nodes), below(nodes), below(4) as f64)).collect()
}

pub fn plugin(path: &str) -> Plugin {
    Plugin::load(Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path), &LoadOptions::default()).unwrap()
}

/// The sampler that a text such as `neighbor fanout=3,2 weight=w replace=true` describes.
pub fn sampler_of(plugin: &Plugin, graph: &Graph, text: &str) -> Sampler {
    let mut words = text.split(' ');
    let mut settings = Settings::default();
    let name = words.next().unwrap();
    for (key, value) in words.map(|word| word.split_once('=').unwrap()) {
        match key {
            "fanout" => settings.fanout = Some(Fanout::Each(value.split(',').map(|n| n.parse().unwrap()).collect())),
            "types" => settings.edge_types = Some(value.split(',').map(|n| n.parse().unwrap()).collect()),
            "weight" => settings.weight = Some(value.into()),
            "time" => settings.time = Some(value.into()),
            "disjoint" => settings.disjoint = true,
            _ => settings.options.push((key.into(), value.into())),
        }
    }
    Sampler::new(graph, plugin, name, settings).unwrap()
}

/// A batch about to be drawn.
pub struct Draw(Sampler, Request);

pub fn draw(graph: &Graph, text: &str, seeds: impl IntoIterator<Item = usize>) -> Draw {
    Draw::new(&sampler_of(&standard_plugin().unwrap(), graph, text), seeds)
}

impl Draw {
    pub fn new(sampler: &Sampler, seeds: impl IntoIterator<Item = usize>) -> Self {
        Self(sampler.clone(), Request::new(vector(seeds), 0))
    }

    pub fn seeded(&self, seed: u64) -> Self {
        Self(self.0.clone(), Request { seed, ..self.1.clone() })
    }

    pub fn without(mut self, edges: impl IntoIterator<Item = usize>) -> Self {
        self.1.exclude = Some(Exclusion::new(self.0.graph(), &[(0, vector(edges))], &Cancel::default()).unwrap());
        self
    }

    pub fn at(mut self, times: impl IntoIterator<Item = usize>) -> Self {
        self.1.seeds[0].times = Some(vector(times));
        self
    }

    pub fn result(&self) -> Result<Sample> {
        self.0.sample(&self.1, &Cancel::default())
    }

    pub fn batch(&self) -> Batch {
        let Sample::Batch(batch) = self.result().unwrap() else { panic!("not a batch") };
        batch
    }

    pub fn edges(&self) -> Vec<usize> {
        ids(&self.batch().edges[0].ids)
    }

    pub fn table(&self) -> Table {
        let Sample::Table(table) = self.result().unwrap() else { panic!("not a table") };
        table
    }

    pub fn rows(&self) -> Vec<Vec<i64>> {
        let nodes = self.table().nodes;
        nodes.to_i64s().unwrap().chunks(nodes.shape()[1]).map(<[i64]>::to_vec).collect()
    }

    #[track_caller]
    pub fn fails_with(&self, part: &str) {
        let message = self.result().unwrap_err().to_string();
        assert!(message.contains(part), "{message}");
    }
}

pub fn ids(tensor: &Tensor) -> Vec<usize> {
    tensor.to_i64s().unwrap().into_iter().map(|id| usize::try_from(id).unwrap()).collect()
}

pub fn column(columns: &Columns, name: &str) -> Vec<f64> {
    columns.iter().find(|(own, _)| own == name).unwrap().1.to_f64s().unwrap()
}

pub fn sorted(values: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable();
    values
}

pub fn normalized(weights: &[f64]) -> Vec<f64> {
    let total: f64 = weights.iter().sum();
    weights.iter().map(|weight| weight / total).collect()
}

/// Value `k` turns up in a share `expected[k]` of the draws, within five standard errors.
///
/// They are measured by the likelihood ratio, which also holds for a value that is expected less than once.
#[track_caller]
pub fn assert_shares(values: impl IntoIterator<Item = usize>, expected: &[f64], draws: usize) {
    let mut seen = vec![0.0; expected.len()];
    values.into_iter().for_each(|value| seen[value] += 1.0);
    for (value, (count, share)) in seen.into_iter().zip(expected).enumerate() {
        let (draws, mean) = (draws as f64, share * draws as f64);
        let term = |seen: f64, mean: f64| if seen == 0.0 { 0.0 } else { seen * (seen / mean.max(0.0)).ln() };
        let errors = (2.0 * (term(count, mean) + term(draws - count, draws - mean))).abs().sqrt();
        assert!(errors <= 5.0, "value {value} came {count} times, not about {mean}");
    }
}
