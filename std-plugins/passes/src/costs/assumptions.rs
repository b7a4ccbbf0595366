//! Fixed sizes for the inputs of the model and of its loops, so that inference finds the sizes of all else.

use std::collections::{HashMap, HashSet};

use tensorcell_sdk::{Dim, ElementType, Graph, Node, Value, op, opset};

use super::control::{carried_values, first_arguments};

/// The nodes that read an input without a fixed shape now read a new input of the model, its *stand-in*, which has one.
#[derive(Default)]
pub struct Assumptions {
    /// The inputs of the model that had dynamic sizes, as `x=1x3`.
    pub shapes: Vec<String>,
    /// The names of those without a rank, which is how a pass sees the shape `[]`.
    pub scalars: Vec<String>,
    /// The loops whose carried values change their shapes.
    pub changing_loops: HashSet<Node>,
    /// The nodes that make scalar stand-ins, and are not the model's.
    pub own_nodes: HashSet<Node>,
    stand_ins: HashMap<Value, Value>,
    originals: HashMap<Value, Value>,
}

impl Assumptions {
    /// Sets each dynamic size of the model's inputs to 1, and gives each loop's body the sizes of its first iteration.
    pub fn apply(main: Graph) -> Self {
        let mut this = Self::default();
        let mut fixed = Vec::new();
        for input in main.inputs() {
            if input.element_type() == ElementType::UNKNOWN || input.fixed_shape().is_some() {
                continue;
            }
            let sizes = Vec::from_iter(input.shape().unwrap_or_default().iter().map(|dim| dim.fixed().unwrap_or(1)));
            if sizes.is_empty() {
                this.scalars.push(input.name());
            } else {
                let shape = Vec::from_iter(sizes.iter().map(i64::to_string)).join("x");
                this.shapes.push(format!("{}={shape}", input.name()));
            }
            fixed.push((input, input.element_type(), sizes));
        }
        this.substitute(fixed);
        this.fix_loops(main);
        this
    }

    /// The value that has this input's assumed size.
    pub fn stand_in(&self, input: Value) -> Value {
        self.stand_ins.get(&input).copied().unwrap_or(input)
    }

    /// The model's own value, if this one is a stand-in.
    pub fn original(&self, value: Value) -> Value {
        self.originals.get(&value).copied().unwrap_or(value)
    }

    fn fix_loops(&mut self, graph: Graph) {
        for node in graph.nodes() {
            for body in node.subgraphs() {
                let known = body.inputs().into_iter().zip(first_arguments(node, body));
                let dynamic = known.filter(|(input, _)| input.fixed_shape().is_none());
                let fixed = dynamic.filter_map(|(input, first)| first.map(|(ty, sizes)| (input, ty, sizes)));
                self.substitute(fixed.collect());
                self.fix_loops(body);
                let changes = |(before, after): (Value, Value)| {
                    let shapes = self.stand_in(before).fixed_shape().zip(self.stand_in(after).fixed_shape());
                    shapes.is_some_and(|(before, after)| before != after)
                };
                if carried_values(node, body).into_iter().any(changes) {
                    self.changing_loops.insert(node);
                }
            }
        }
    }

    /// It takes all at once, since a query after an edit makes the host infer the graph again.
    fn substitute(&mut self, inputs: Vec<(Value, ElementType, Vec<i64>)>) {
        let mut readers = Vec::new();
        for (input, element_type, sizes) in inputs {
            if element_type == ElementType::UNKNOWN || (sizes.is_empty() && opset("").is_none()) {
                continue;
            }
            let dims =
                if sizes.is_empty() { vec![Dim::Fixed(1)] } else { sizes.iter().copied().map(Dim::Fixed).collect() };
            let name = format!("count-costs input {}", self.stand_ins.len());
            let mut stand_in = Graph::current().add_input(&name, element_type, &dims);
            if sizes.is_empty() {
                stand_in = op("Squeeze", [stand_in]).add();
                self.own_nodes.extend(stand_in.producer());
            }
            self.stand_ins.insert(input, stand_in);
            self.originals.insert(stand_in, input);
            readers.extend(input.consumers());
        }
        let mut seen = HashSet::new();
        for reader in readers.into_iter().filter(|&reader| seen.insert(reader)) {
            for (index, input) in reader.wiring().inputs.into_iter().enumerate() {
                if let Some(&stand_in) = input.and_then(|input| self.stand_ins.get(&input)) {
                    reader.set_input(index, stand_in);
                }
            }
        }
    }
}
