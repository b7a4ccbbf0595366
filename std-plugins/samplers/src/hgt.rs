//! `hgt`: the budget sampling of the Heterogeneous Graph Transformer (Hu and others, arXiv:2003.01332).

use tensorcell_sdk::sampling::Direction::Incoming;
use tensorcell_sdk::sampling::{EdgeType, Frontier, PAGE, Rng, edge_types, induce_at};
use tensorcell_sdk::{Result, Sampler};

use crate::distinct::Distinct;
use crate::groups::{Groups, Nodes};
use crate::neighbor::Race;
use crate::node_ids::NodeIds;
use crate::options::count;
use crate::schema::node_type_count;

/// The budget of a node that is in the batch. Adding to it changes nothing.
const SAMPLED: f64 = f64::NEG_INFINITY;

pub fn sampler() -> Sampler {
    Sampler::subgraph("hgt", sample)
        .about("Layers of `fanout` nodes of each type, drawn by their budgets, with edges among them")
        .takes_fanout()
        .any_seed_type()
        .option("max_neighbors", 50i64, "How many of a node's in-edges of each type are read, at most")
}

fn sample(rng: &mut Rng) -> Result {
    let types = edge_types();
    let node_types = node_type_count(&types);
    let fanouts = Vec::from_iter(types.iter().map(EdgeType::fanouts));
    let mut reader = Reader { limit: count("max_neighbors", 1)?, distinct: Distinct::new(), buffer: Vec::new() };
    let followed = Vec::from_iter(types.iter().filter(|it| fanouts[it.index as usize].iter().any(|&size| size > 0)));
    let mut budgets = Vec::from_iter((0..node_types).map(|_| Budget { ids: NodeIds::new(), values: Vec::new() }));
    let mut sampled = vec![Nodes::default(); node_types];
    let mut layer = vec![Vec::new(); node_types];
    for seeds in Groups::read(node_types).iter() {
        let group = seeds[0].group;
        layer.iter_mut().for_each(Vec::clear);
        seeds.iter().for_each(|seed| layer[seed.node_type].push(seed.node));
        budgets.iter_mut().zip(&layer).for_each(|(budget, seeds)| budget.reset(seeds));
        for hop in 0..fanouts[0].len() {
            for edge_type in &followed {
                let nodes = &layer[edge_type.target as usize];
                reader.read(edge_type, nodes, &vec![group; nodes.len()], rng, &mut |frontier, counts, positions| {
                    budgets[edge_type.source as usize].add(frontier, counts, positions);
                });
            }
            for (node_type, budget) in budgets.iter_mut().enumerate() {
                let sizes = types.iter().zip(&fanouts).filter(|(it, _)| it.source as usize == node_type);
                let size = sizes.map(|(_, sizes)| sizes[hop]).max().unwrap_or(0);
                layer[node_type] = budget.draw(size as usize, rng);
                sampled[node_type].extend(&layer[node_type], group);
            }
        }
    }
    let batch = Vec::from_iter(sampled.into_iter().enumerate().map(|(node_type, nodes)| nodes.add_to_batch(node_type)));
    for edge_type in &types {
        let Nodes { nodes, groups } = &batch[edge_type.target as usize];
        reader.read(edge_type, nodes, groups, rng, &mut |_, counts, positions| {
            induce_at(edge_type.index, counts, positions);
        });
    }
    Ok(())
}

/// Chooses a uniform subset of each list that is longer than the limit.
struct Reader {
    limit: u32,
    distinct: Distinct,
    buffer: Vec<u32>,
}

/// Takes a frontier, how many positions each of its entries has, and those positions.
type Visit<'a> = dyn FnMut(Frontier, &[u32], &[u32]) + 'a;

impl Reader {
    /// Visits the in-edges of these nodes, a few nodes at a time. `groups` may be empty unless sampling is disjoint.
    fn read(&mut self, edge_type: &EdgeType, nodes: &[u32], groups: &[u32], rng: &mut Rng, visit: &mut Visit) {
        let page = (4 * PAGE / self.limit as usize).max(16);
        let mut groups = groups.chunks(page);
        for nodes in nodes.chunks(page) {
            let (frontier, mut counts) = edge_type.look(Incoming, nodes, groups.next().unwrap_or_default());
            let positions = self.distinct.choose(rng, self.limit, &mut counts, &mut self.buffer);
            visit(frontier, &counts, positions);
        }
    }
}

/// The budgets of the nodes of one type.
struct Budget {
    ids: NodeIds,
    /// By id.
    values: Vec<f64>,
}

impl Budget {
    fn reset(&mut self, seeds: &[u32]) {
        self.ids.clear();
        self.ids.add(seeds);
        self.values.clear();
        self.values.resize(self.ids.len(), SAMPLED);
    }

    /// Each entry shares a budget of 1 among the neighbours at its positions.
    fn add(&mut self, frontier: Frontier, counts: &[u32], positions: &[u32]) {
        let mut entries = Vec::with_capacity(positions.len());
        (0..).zip(counts).for_each(|(entry, &count)| entries.resize(entries.len() + count as usize, entry));
        let neighbors = frontier.neighbors_at(&entries, positions);
        self.values.resize(self.ids.len() + neighbors.len(), 0.0);
        let values = &mut self.values[..];
        let mut rest = &neighbors[..];
        for &count in counts {
            let share = 1.0 / f64::from(count);
            self.ids.add_each(rest.split_off(..count as usize).unwrap_or_default(), |id| values[id] += share);
        }
        self.values.truncate(self.ids.len());
    }

    /// Draws up to `size` nodes without replacement, in proportion to the squares of their budgets.
    fn draw(&mut self, size: usize, rng: &mut Rng) -> Vec<u32> {
        if size == 0 {
            return Vec::new();
        }
        let candidates = (0..).zip(&self.values).filter(|&(_, &value)| value > 0.0);
        let mut drawn: Vec<u32> = if size >= self.values.len() {
            candidates.map(|(id, _)| id).collect()
        } else {
            let mut race = Race::default();
            race.start(size);
            candidates.for_each(|(id, value)| race.enter(id, value * value, rng));
            race.winners().collect()
        };
        for id in &mut drawn {
            self.values[*id as usize] = SAMPLED;
            *id = self.ids.nodes()[*id as usize];
        }
        drawn
    }
}
