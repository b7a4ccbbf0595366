//! What a rule sees of one node, and the edits that it plans.

use tensorcell_sdk::{Attribute, Dim, ElementType, Graph, NewNode, Node, Value, attribute_default, op};

use super::steps::Rule;
use crate::operands::axis_index;

/// The error is why the node cannot be converted, as in "its axes are computed at run time".
pub type Outcome<T = ()> = Result<T, String>;

/// The new value of an attribute.
#[derive(Clone)]
pub enum Setting {
    Int(i64),
    Float(f32),
    Text(&'static str),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Removed,
}

/// One node on its way from one version to the next. A rule adds nodes at once, at the version `to`. It edits this
/// description, and the node itself is edited when every rule of the step has run.
pub struct Rewrite<'a> {
    pub node: Node,
    /// The operator in the original model, which differs if another rule added this node.
    pub original_operator: &'a str,
    pub from: i64,
    pub to: i64,
    pub operator: String,
    pub inputs: Vec<Option<Value>>,
    pub outputs: Vec<Option<Value>>,
    settings: Vec<(&'static str, Setting)>,
    results: Option<Vec<Value>>,
    is_bypassed: bool,
}

/// The edits for one node.
pub enum Plan {
    Edit {
        node: Node,
        former_inputs: Vec<Value>,
        inputs: Vec<(usize, Option<Value>)>,
        settings: Vec<(&'static str, Setting)>,
    },
    /// Old and new results.
    Replace(Vec<(Value, Value)>),
    /// The node's input takes the place of its result.
    Bypass(Node),
}

impl<'a> Rewrite<'a> {
    pub fn new(node: Node, original_operator: &'a str, from: i64, to: i64) -> Self {
        let wiring = node.wiring();
        Self {
            node,
            original_operator,
            from,
            to,
            operator: wiring.operator,
            inputs: wiring.inputs,
            outputs: wiring.outputs,
            settings: Vec::new(),
            results: None,
            is_bypassed: false,
        }
    }

    pub fn plan(mut self, rule: Rule) -> Outcome<Plan> {
        let node = self.node;
        let old = node.wiring();
        if old.inputs.is_empty() && old.operator != "OptionalHasElement" && old.operator != "Optional" {
            return Err("it has no inputs".into());
        }
        match rule {
            Rule::Same => {}
            Rule::Defaults(names) => names.iter().try_for_each(|name| self.remove_default(name))?,
            Rule::Untyped(convert) | Rule::Typed(convert) => convert(&mut self)?,
        }
        if self.is_bypassed {
            return Ok(Plan::Bypass(node));
        }
        // ONNX counts the omitted inputs and outputs at the end, and only a new node can have fewer.
        let ends_omitted = self.inputs.last() == Some(&None) || self.outputs.last() == Some(&None);
        let is_shorter = self.inputs.len() < old.inputs.len() || (ends_omitted && self.to < self.from);
        let is_other = self.operator != old.operator || self.outputs.len() != old.outputs.len();
        if self.results.is_none() && (is_other || is_shorter) && node.subgraphs().is_empty() {
            self.results = Some(self.add_copy());
        }
        Ok(match self.results {
            Some(new) => {
                Plan::Replace(old.outputs.iter().zip(new).filter_map(|(old, new)| Some(((*old)?, new))).collect())
            }
            None => {
                let inputs = self.inputs.into_iter().enumerate();
                let inputs = inputs.filter(|(index, input)| old.inputs.get(*index) != Some(input)).collect();
                Plan::Edit {
                    node,
                    former_inputs: old.inputs.into_iter().flatten().collect(),
                    inputs,
                    settings: self.settings,
                }
            }
        })
    }

    /// The node as it is described now, but with these inputs.
    #[inline(never)]
    pub fn copy_with(&self, inputs: &[Option<Value>]) -> NewNode {
        let apply = |new: NewNode, (name, setting): &(&str, Setting)| match setting.clone() {
            Setting::Int(value) => new.with(name, value),
            Setting::Float(value) => new.with(name, value),
            Setting::Text(value) => new.with(name, value.to_owned()),
            Setting::Ints(value) => new.with(name, value),
            Setting::Floats(value) => new.with(name, value),
            Setting::Removed => new.without(name),
        };
        self.settings.iter().fold(op(&self.operator, inputs.iter().copied()).like(self.node), apply)
    }

    /// Adds the node as it is described now.
    #[inline(never)]
    pub fn add_copy(&self) -> Vec<Value> {
        // The number of parts is what a `Split` means, whether or not they have names.
        let given = self.outputs.iter().rposition(|it| it.is_some() || self.operator == "Split");
        self.copy_with(&self.inputs).add_with_outputs(given.map_or(1, |last| last + 1))
    }

    /// Has these new values take the place of the node's results. Nothing may read any further result.
    #[inline(never)]
    pub fn replace(&mut self, results: &[Value]) -> Outcome {
        self.results = Some(results.to_vec());
        Ok(())
    }

    pub fn bypass(&mut self) {
        self.is_bypassed = true;
    }

    pub fn optional(&self, index: usize) -> Option<Value> {
        self.inputs.get(index).copied().flatten()
    }

    #[inline(never)]
    pub fn input(&self, index: usize) -> Outcome<Value> {
        self.optional(index).ok_or_else(|| format!("its input {index} is missing"))
    }

    #[inline(never)]
    pub fn set_input(&mut self, index: usize, value: Value) {
        self.inputs.resize(self.inputs.len().max(index + 1), None);
        self.inputs[index] = Some(value);
    }

    /// Whether anything reads this result.
    pub fn is_read(&self, output: usize) -> bool {
        self.outputs.get(output).copied().flatten().is_some_and(|value| value.use_count() > 0)
    }

    /// An attribute of the node as it was, or its default at the version `from`.
    #[inline(never)]
    pub fn get<T: Attribute>(&self, name: &str) -> Outcome<T> {
        let value = self.node.attribute(name).or_else(|| attribute_default(&self.node.operator(), self.from, name));
        value.ok_or_else(|| format!("its attribute {name} is missing"))
    }

    pub fn int(&self, name: &str) -> Outcome<i64> {
        self.get(name)
    }

    pub fn float(&self, name: &str) -> Outcome<f64> {
        self.get::<f32>(name).map(f64::from)
    }

    pub fn text(&self, name: &str) -> Outcome<String> {
        self.get(name)
    }

    /// A list, which is empty if the node lacks it.
    #[inline(never)]
    pub fn ints(&self, name: &str) -> Vec<i64> {
        self.get(name).unwrap_or_default()
    }

    #[inline(never)]
    pub fn set(&mut self, name: &'static str, setting: Setting) {
        self.settings.push((name, setting));
    }

    #[inline(never)]
    pub fn remove(&mut self, names: &[&'static str]) {
        let present = self.node.attribute_names();
        let removed = names.iter().filter(|name| present.iter().any(|it| it == **name));
        self.settings.extend(removed.map(|&name| (name, Setting::Removed)));
    }

    /// Removes an integer or a string that the older version lacks, provided that it has its default.
    pub fn remove_default(&mut self, name: &'static str) -> Outcome {
        let operator = self.node.operator();
        if let Some(value) = self.node.attribute::<i64>(name) {
            self.require(Some(value) == attribute_default(&operator, self.from, name), &format!("{name} = {value}"))?;
        } else if let Some(value) = self.node.attribute::<String>(name) {
            let feature = format!("{name} = {value}");
            self.require(Some(value) == attribute_default(&operator, self.from, name), &feature)?;
        }
        self.remove(&[name]);
        Ok(())
    }

    /// Refuses a `feature` that came with the version `from`, unless the node does without it.
    #[inline(never)]
    pub fn require(&self, does_without: bool, feature: &str) -> Outcome {
        if does_without { Ok(()) } else { Err(format!("{feature} needs opset {}", self.from)) }
    }

    /// The integers of an input that must become an attribute. There are none if it is omitted.
    pub fn constant_ints(&self, index: usize, name: &str) -> Outcome<Vec<i64>> {
        self.optional(index).map_or(Some(Vec::new()), known_ints).ok_or_else(|| self.not_constant(index, name))
    }

    pub fn not_constant(&self, index: usize, name: &str) -> String {
        let has_default = self.optional(index).is_some_and(Value::has_default);
        let remedy = if has_default { " (the pass freeze-weights makes it one)" } else { "" };
        format!("its input {name} must be a constant before opset {}{remedy}", self.from)
    }
}

impl Plan {
    /// The values that the model will read after these edits.
    pub fn values(&self) -> Vec<Value> {
        match self {
            Self::Edit { inputs, .. } => inputs.iter().filter_map(|(_, input)| *input).collect(),
            Self::Replace(pairs) => pairs.iter().map(|(_, new)| *new).collect(),
            Self::Bypass(_) => Vec::new(),
        }
    }

    /// Makes the edits that remove no value. They come first, since they may name values that are to be replaced.
    pub fn edit(&self) {
        let Self::Edit { node, inputs, settings, .. } = self else { return };
        inputs.iter().for_each(|&(index, input)| node.set_input(index, input));
        for (name, setting) in settings.iter().cloned() {
            match setting {
                Setting::Int(value) => node.set_attribute(name, value),
                Setting::Float(value) => node.set_attribute(name, value),
                Setting::Text(value) => node.set_attribute(name, value.to_owned()),
                Setting::Ints(value) => node.set_attribute(name, value),
                Setting::Floats(value) => node.set_attribute(name, value),
                Setting::Removed => node.remove_attribute(name),
            }
        }
    }

    /// A replacement removes what only the old node needed, which may be a node with a plan of its own.
    pub fn replace(&self) {
        match self {
            Self::Replace(pairs) => {
                pairs.iter().filter(|(old, _)| old.exists()).for_each(|&(old, new)| old.replace_with(new));
            }
            Self::Bypass(node) if node.exists() => {
                node.input(0).into_iter().for_each(|input| node.output().replace_with(input));
            }
            Self::Edit { former_inputs, inputs, .. } if !inputs.is_empty() => Graph::current().prune(former_inputs),
            _ => {}
        }
    }
}

/// The elements of a tensor of integers, if they follow from constants and fixed dimensions.
#[inline(never)]
pub fn known_ints(value: Value) -> Option<Vec<i64>> {
    let derived = || value.elements()?.iter().map(Dim::fixed).collect();
    value.ints().or_else(derived).or_else(|| is_empty(value).then(Vec::new))
}

/// Whether it is a list of no elements.
#[inline(never)]
pub fn is_empty(value: Value) -> bool {
    value.fixed_shape().is_some_and(|shape| shape == [0])
}

#[inline(never)]
pub fn element_type(value: Value) -> Outcome<ElementType> {
    let known = Some(value.element_type()).filter(|&it| it != ElementType::UNKNOWN);
    known.ok_or_else(|| "the element type of its input is unknown".into())
}

#[inline(never)]
pub fn shape(value: Value) -> Outcome<Vec<Dim>> {
    value.shape().ok_or_else(|| "the rank of its input is unknown".into())
}

#[inline(never)]
pub fn rank(value: Value) -> Outcome<usize> {
    Ok(shape(value)?.len())
}

/// An axis counted from the front.
#[inline(never)]
pub fn index(axis: i64, rank: usize) -> Outcome<usize> {
    axis_index(axis, rank).ok_or_else(|| format!("its axis {axis} does not fit the rank {rank}"))
}
