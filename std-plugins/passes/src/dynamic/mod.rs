//! `make-dynamic`: fixed sizes of inputs become dynamic, and the constants that were derived from them follow.
//!
//! The shapes at the old sizes are read first. The inputs are then redeclared, and the nodes are [traced](trace) in
//! order: each value gets a layout, which says what its [axes](axis) are made of. A constant changes only where a
//! layout shows that it must, and a size whose meaning is open is refused.

mod axis;
mod combine;
mod counts;
mod data;
mod emit;
mod identity;
mod index;
mod infer;
mod prepare;
mod regroup;
mod stretch;
mod trace;
mod views;

use std::collections::HashMap;

use tensorcell_sdk::{Dim, Graph, Pass, Result, Value, option};

use self::axis::{Axis, Kind};
use self::trace::{Step, Tracer};

/// Sizes for the axes that are dynamic already, so that all old shapes are numbers: for a first axis, and for another.
/// Those that suit the most nodes are used.
const STAND_INS: [(i64, i64); 4] = [(3, 192), (3, 7), (1, 192), (1, 7)];

/// An input of known rank.
struct Input {
    value: Value,
    old: Vec<Dim>,
    new: Vec<Dim>,
}

pub fn pass() -> Pass {
    Pass::new("make-dynamic", make_dynamic)
        .about("Makes fixed sizes of inputs dynamic, with the constants that follow from them, as --shape does")
        .required_option::<String>("axes", "INPUT:AXIS:NAME, with commas between them. Inputs count from 0")
        .changes_results()
}

fn make_dynamic(graph: Graph) -> Result {
    if !graph.is_main() {
        return Ok(());
    }
    let inputs = inputs(graph, &option::<String>("axes"))?;
    prepare::prepare(graph)?;
    let mut steps = Vec::new();
    collect_steps(graph, &mut steps);
    let old = old_shapes(&inputs, &steps);
    inputs.iter().filter(|input| input.new.iter().any(is_dynamic)).for_each(|input| declare(input.value, &input.new));
    for step in &mut steps {
        step.is_reshape = identity::is_identity_gather(step, &old);
    }

    let mut tracer = Tracer::new(graph, old);
    let mut named = HashMap::new();
    for Input { value, old, new } in &inputs {
        let Some(sizes) = tracer.old_shape(*value) else { continue };
        let mut axis = |index: usize| {
            let Dim::Symbolic(name) = &new[index] else { return Axis::fixed(sizes[index]) };
            let is_kept = is_dynamic(&old[index]) && old_size(&inputs, &new[index]).is_none();
            let kind = if is_kept { Kind::Kept } else { Kind::of_input(sizes[index]) };
            let key = (name.clone(), sizes[index], kind);
            named.entry(key).or_insert_with(|| tracer.input_symbol(*value, index, name, sizes[index], kind)).clone()
        };
        let layout = (0..new.len()).map(&mut axis).collect();
        tracer.set_input_layout(*value, layout);
    }
    tracer.run(&steps)?;
    tracer.log_suspect_factor(&steps);
    graph.outputs().into_iter().for_each(|output| tracer.declare_output(output));
    tracer.finish();
    Ok(())
}

fn is_dynamic(dim: &Dim) -> bool {
    dim.fixed().is_none()
}

/// The fixed size that an axis had before it got this name.
fn old_size(inputs: &[Input], dim: &Dim) -> Option<i64> {
    let axes = inputs.iter().flat_map(|input| input.old.iter().zip(&input.new));
    axes.filter(|(_, new)| *new == dim).find_map(|(old, _)| old.fixed())
}

/// Reads `INPUT:AXIS:NAME,...`, in which inputs count from 0.
fn inputs(graph: Graph, axes: &str) -> Result<Vec<Input>> {
    let input = |value: Value| value.shape().map(|old| Input { value, new: old.clone(), old });
    let mut inputs = Vec::from_iter(graph.inputs().into_iter().map(input));
    for item in axes.split(',') {
        let mut parts = item.trim().splitn(3, ':');
        let mut number = || parts.next()?.parse::<usize>().ok();
        let ((place, axis), name) = number()
            .zip(number())
            .zip(parts.next().filter(|name| name.starts_with(char::is_alphabetic) || name.starts_with('_')))
            .ok_or_else(|| format!("`{item}` is not INPUT:AXIS:NAME, such as 0:0:batch"))?;
        let input = inputs.get_mut(place).and_then(Option::as_mut).filter(|input| !input.value.has_default());
        let dim = input.and_then(|input| input.new.get_mut(axis)).filter(|dim| dim.fixed() > Some(0));
        *dim.ok_or_else(|| format!("input {place} has no axis {axis} with a fixed size above 0, or has a default"))? =
            Dim::Symbolic(name.into());
    }
    Ok(inputs.into_iter().flatten().filter(|input| !input.value.has_default()).collect())
}

/// Lists all nodes, each after those of its subgraphs.
fn collect_steps(graph: Graph, steps: &mut Vec<Step>) {
    for (node, wiring) in graph.walk() {
        let subgraphs = node.subgraphs();
        subgraphs.iter().for_each(|&inner| collect_steps(inner, steps));
        steps.push(Step { node, wiring, graph, subgraphs, is_reshape: false });
    }
}

/// The host writes a size without a name as `?` and a number.
fn declare(input: Value, dims: &[Dim]) {
    let declared = |dim: &Dim| match dim {
        Dim::Symbolic(name) if name.starts_with('?') => Dim::Unknown,
        _ => dim.clone(),
    };
    input.declare(input.element_type(), Some(&Vec::from_iter(dims.iter().map(declared))));
}

/// The shape of every value for which the old sizes decide it.
fn old_shapes(inputs: &[Input], steps: &[Step]) -> HashMap<Value, Vec<i64>> {
    let operands = steps.iter().flat_map(|step| step.wiring.inputs.iter().chain(&step.wiring.outputs).flatten());
    let returned = steps.iter().flat_map(|step| &step.subgraphs).flat_map(|graph| graph.outputs());
    let values = Vec::from_iter(inputs.iter().map(|input| input.value).chain(operands.copied()).chain(returned));
    let read = || HashMap::from_iter(values.iter().filter_map(|&value| Some((value, value.fixed_shape()?))));
    let dynamic = Vec::from_iter(inputs.iter().filter(|input| input.old.iter().any(is_dynamic)));
    if dynamic.is_empty() {
        // A declaration makes the host infer what the edits so far have made more precise.
        inputs.iter().take(1).for_each(|input| declare(input.value, &input.old));
        return read();
    }
    let mut best = HashMap::new();
    for (first, other) in STAND_INS {
        for input in &dynamic {
            let size = |(axis, dim): (usize, &Dim)| {
                Dim::Fixed(dim.fixed().or_else(|| old_size(inputs, dim)).unwrap_or([first, other][axis.min(1)]))
            };
            declare(input.value, &Vec::from_iter(input.old.iter().enumerate().map(size)));
        }
        let shapes = read();
        if shapes.len() > best.len() {
            best = shapes;
        }
        if values.iter().all(|value| best.contains_key(value)) {
            break;
        }
    }
    best
}
