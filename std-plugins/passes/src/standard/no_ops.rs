//! Nodes whose result is their input.

use tensorcell_sdk::{Dim, Graph, Match, Node, Result, Value, op};

use super::broadcasts;
use crate::operands::{MAX_READ, axis_index, is_integer, list, same_dims};
use crate::permutation;
use crate::rules::{Rule, require, since, sweep};

const RULES: &[Rule<'_>] = &[
    ("Identity|Concat|Sum|Mean|Max|Min(x)", input),
    ("And|Or|Max|Min(x, x)", input),
    ("Neg(&Neg(x))", input),
    ("Not(&Not(x))", input),
    ("Relu(x = &Relu(_))", input),
    ("Abs(x = &Abs(_))", input),
    ("Sign(x = &Sign(_))", input),
    ("Floor|Ceil|Round(x = &Floor|Ceil|Round(_))", input),
    // Not GlobalMaxPool, which in onnxruntime turns NaN and minus infinity into the lowest float.
    ("y = Reshape|Flatten|Expand|Tile|GlobalAveragePool(x, ...)", same_shape),
    ("y = ReduceSum|ReduceMean|ReduceProd|ReduceMax|ReduceMin|Squeeze|Unsqueeze(x, ...)", same_shape),
    ("Dropout(x, _?, training?)", dropout),
    ("Cast(x)", cast),
    ("CastLike(x, like)", cast_like),
    ("y = Transpose(x)", transpose),
    ("Pad(x, ...)", pad),
    ("y = Slice(x, ...)", slice),
    ("Split(x, ...)", |found| input(found).filter(|_| found.root().wiring().outputs.len() == 1)),
    ("Gather(x, indices:const)", gather),
    ("MaxPool|AveragePool(x)", pool),
    ("Clip(x, min?, max?)", clip),
];

pub fn remove(graph: Graph) -> Result {
    let mut readers = broadcasts::readers_of_repeats(graph);
    loop {
        let pattern = broadcasts::reading_repeat(&readers);
        let unexpand = pattern.as_deref().map(|pattern| -> Rule<'_> { (pattern, broadcasts::unexpand) });
        sweep(graph, &[RULES, broadcasts::RULES, unexpand.as_slice()].concat());
        // A no-op may have stood between a repeat and another operator.
        let known = readers.len();
        if graph.is_main() {
            readers.extend(broadcasts::readers_of_repeats(graph));
        }
        if readers.len() == known {
            return Ok(());
        }
    }
}

fn input(found: &Match) -> Option<Value> {
    found.get("x")
}

fn same_shape(found: &Match) -> Option<Value> {
    require(same_dims(&found["x"].shape()?, &found["y"].shape()?))?;
    input(found)
}

fn has_other_results(node: Node) -> bool {
    node.wiring().outputs.iter().skip(1).flatten().any(|result| result.use_count() > 0)
}

fn dropout(found: &Match) -> Option<Value> {
    let is_inference = found.get("training").is_none_or(|training| training.scalar() == Some(0.));
    // Before opset 7 it is random unless an attribute says otherwise.
    require(since(7) && is_inference && !has_other_results(found.root()))?;
    input(found)
}

fn cast(found: &Match) -> Option<Value> {
    let from = i64::from(found["x"].element_type().0);
    require(from != 0 && found.root().attribute("to") == Some(from))?;
    input(found)
}

/// A `Cast` no longer needs the other value.
fn cast_like(found: &Match) -> Option<Value> {
    let to = i64::from(found["like"].element_type().0);
    (to != 0).then(|| op("Cast", [found["x"]]).like(found.root()).with("to", to).add())
}

fn transpose(found: &Match) -> Option<Value> {
    let perm = permutation::of(found.root())?;
    if permutation::is_identity(&perm) {
        return input(found);
    }
    require(permutation::keeps_order(&perm, &found["x"].shape()?))?;
    same_shape(found)
}

fn pad(found: &Match) -> Option<Value> {
    let pads = list(found.root(), "pads", 1)?;
    require(!pads.is_empty() && pads.iter().all(|&pad| pad == 0))?;
    input(found)
}

fn slice(found: &Match) -> Option<Value> {
    same_shape(found).filter(|_| list(found.root(), "steps", 4).is_some_and(|steps| steps.iter().all(|&step| step > 0)))
}

fn gather(found: &Match) -> Option<Value> {
    let indices = found["indices"];
    let [count] = indices.fixed_shape()?[..] else { return None };
    let dims = found["x"].shape()?;
    let axis = axis_index(found.root().attribute("axis").unwrap_or(0), dims.len())?;
    let Dim::Fixed(size @ ..=MAX_READ) = dims[axis] else { return None };
    require(count == size && indices.ints()?.into_iter().eq(0..size))?;
    input(found)
}

fn pool(found: &Match) -> Option<Value> {
    let node = found.root();
    let all = |name, wanted| node.attribute::<Vec<i64>>(name).unwrap_or_default().iter().all(|&size| size == wanted);
    require(all("kernel_shape", 1) && all("strides", 1) && all("pads", 0) && !has_other_results(node))?;
    input(found)
}

/// An omitted bound is the type's last finite value, to which it clips an infinity.
fn clip(found: &Match) -> Option<Value> {
    let is_open = |name, infinity: f64| match (found.get(name), found.root().attribute::<f32>(name)) {
        (Some(bound), _) => bound.scalar() == Some(infinity),
        (None, Some(bound)) => f64::from(bound) == infinity,
        (None, None) => is_integer(found["x"].element_type()),
    };
    require(is_open("min", f64::NEG_INFINITY) && is_open("max", f64::INFINITY))?;
    input(found)
}
