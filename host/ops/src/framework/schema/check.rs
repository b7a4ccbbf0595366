//! Whether a node meets its schema, and what to say if it does not.

use std::ops::RangeInclusive;

use smallvec::SmallVec;
use tensorcell_ir::{Attribute, AttributeValue, DType, Fact, Op, Site};

use super::{AttributeKind, AttributeSchema, Parameter, Revision, Schema};
use crate::{Error, Result};

/// Returns [`Error::Schema`] unless the condition holds.
macro_rules! require {
    ($holds:expr, $($message:tt)*) => {
        if !$holds {
            return Err(Error::Schema(format!($($message)*)));
        }
    };
}

impl Schema {
    /// Checks that the site's opset has the operator, with these attributes and this many inputs and outputs.
    pub(crate) fn check(&self, site: &Site<'_>) -> Result<()> {
        let revision = self.revision_for(site)?;
        for given in site.attributes.0.iter().filter(|given| !is_annotation(given)) {
            match revision.attribute(&given.name) {
                Some(attribute) => attribute.check(&given.value)?,
                None => return Err(self.unknown_attribute(site, revision, given)),
            }
        }
        for AttributeSchema { name, .. } in revision.attributes.iter().filter(|attribute| attribute.required) {
            require!(site.attributes.get(name).is_some(), "it needs the attribute {name}");
        }
        check_counts(site, 0..=most(&revision.inputs), revision.output_count())?;
        for (index, Parameter { name, optional, .. }) in revision.inputs.iter().enumerate() {
            let is_given = site.inputs.get(index).is_some_and(Option::is_some);
            require!(*optional || is_given, "its input {index} is missing, but opset {} needs {name}", site.version);
        }
        Ok(())
    }

    /// Checks what other runtimes require of a node beyond [`check`](Self::check): that its operator is not deprecated,
    /// and has these element types at the site's opset.
    pub(crate) fn check_portable(&self, site: &Site<'_>, results: &[Option<&Fact>]) -> Result<()> {
        let revision = self.revision_for(site)?;
        let Site { op, version, .. } = *site;
        require!(!revision.deprecated, "{op} is deprecated at opset {version}");
        let mut bound = SmallVec::<[(&Parameter, DType); 4]>::new();
        for (parameter, dtype) in typed(&revision.inputs, site.inputs).chain(typed(&revision.outputs, results)) {
            let Parameter { name, dtypes: Some(allowed), type_variable, .. } = parameter else { continue };
            require!(
                allowed.contains(dtype),
                "its {name} is {dtype}, but at opset {version} it must be {}",
                listed(allowed.iter().map(DType::name), "or")
            );
            match bound.iter().find(|(first, _)| type_variable.is_some() && first.type_variable == *type_variable) {
                Some((first, expected)) => require!(
                    dtype == *expected,
                    "at opset {version} its {} and {name} must have one element type, but are {expected} and {dtype}",
                    first.name
                ),
                None if type_variable.is_some() => bound.push((parameter, dtype)),
                None => {}
            }
        }
        Ok(())
    }

    fn revision_for(&self, site: &Site<'_>) -> Result<&Revision> {
        self.at(site.version).ok_or_else(|| {
            let first = self.versions().next().unwrap_or(1);
            Error::Schema(format!("opset {} has no operator {}, which comes with opset {first}", site.version, site.op))
        })
    }

    #[cold]
    fn unknown_attribute(&self, site: &Site<'_>, revision: &Revision, Attribute { name, .. }: &Attribute) -> Error {
        let Site { op, version, .. } = *site;
        let later = self.revisions().find(|other| other.since > version && other.attribute(name).is_some());
        let hint = match later {
            _ if revision.inputs.iter().any(|input| name == input.name) => "it is an input there".into(),
            Some(later) => format!("it comes with opset {}", later.since),
            None if revision.attributes.is_empty() => "it has none".into(),
            None => format!("it has {}", listed(revision.attributes.iter().map(|attribute| attribute.name), "and")),
        };
        Error::Schema(format!("{op} has no attribute {name:?} at opset {version}; {hint}"))
    }
}

impl Revision {
    /// The attribute of this name.
    pub fn attribute(&self, name: &str) -> Option<&AttributeSchema> {
        self.attributes.iter().find(|attribute| attribute.name == name)
    }

    /// How many inputs a node may list, omitted ones included.
    pub fn input_count(&self) -> RangeInclusive<usize> {
        least(&self.inputs)..=most(&self.inputs)
    }

    /// How many outputs a node may list, omitted ones included.
    pub fn output_count(&self) -> RangeInclusive<usize> {
        least(&self.outputs).max(1)..=most(&self.outputs)
    }
}

impl AttributeSchema {
    fn check(&self, value: &AttributeValue) -> Result<()> {
        let Self { name, kind, choices, .. } = self;
        require!(AttributeKind::of(value) == Some(*kind), "its attribute {name} must be {}", kind.description());
        if let AttributeValue::String(text) = value {
            require!(
                choices.is_empty() || choices.iter().any(|choice| choice.as_bytes() == text),
                "its {name} must be {}, not {:?}",
                listed(choices.iter().copied().filter(|choice| !choice.is_empty()), "or"),
                String::from_utf8_lossy(text)
            );
        }
        Ok(())
    }
}

/// ONNX leaves attributes whose names start with two underscores to tools, and no operator reads them.
pub(crate) fn is_annotation(attribute: &Attribute) -> bool {
    attribute.name.starts_with("__")
}

fn least(parameters: &[Parameter]) -> usize {
    parameters.iter().rposition(|parameter| !parameter.optional).map_or(0, |last| last + 1)
}

fn most(parameters: &[Parameter]) -> usize {
    if parameters.last().is_some_and(|last| last.variadic) { usize::MAX } else { parameters.len() }
}

/// Checks that the site has the first `inputs.start()` inputs, none beyond `inputs.end()`, and this many outputs.
pub(crate) fn check_counts(
    site: &Site<'_>,
    inputs: RangeInclusive<usize>,
    outputs: RangeInclusive<usize>,
) -> Result<()> {
    let given = site.inputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
    require!(
        given <= *inputs.end(),
        "it has {given} inputs, but takes at most {} at opset {}",
        inputs.end(),
        site.version
    );
    for index in 0..*inputs.start() {
        require!(site.inputs.get(index).is_some_and(Option::is_some), "its input {index} is missing");
    }
    let expected = || match outputs.clone().into_inner() {
        (least, most) if least == most => least.to_string(),
        (least, usize::MAX) => format!("at least {least}"),
        (least, most) => format!("from {least} to {most}"),
    };
    require!(outputs.contains(&site.outputs), "it has {} outputs, but gives {}", site.outputs, expected());
    Ok(())
}

/// The dense tensors of known element type among a node's inputs or outputs, each with its parameter.
fn typed<'a>(parameters: &'a [Parameter], facts: &'a [Option<&Fact>]) -> impl Iterator<Item = (&'a Parameter, DType)> {
    let parameters = parameters.iter().chain(parameters.last().filter(|last| last.variadic).into_iter().cycle());
    let dtypes = facts.iter().map(|&fact| Some(fact?.ty.tensor()?.dtype).filter(|&dtype| dtype != DType::Undefined));
    parameters.zip(dtypes).filter_map(|(parameter, dtype)| Some((parameter, dtype?)))
}

/// As in `a, b or c`.
fn listed<'a>(words: impl Iterator<Item = &'a str>, conjunction: &str) -> String {
    match &Vec::from_iter(words)[..] {
        [others @ .., last] if !others.is_empty() => format!("{} {conjunction} {last}", others.join(", ")),
        words => words.concat(),
    }
}

/// The error for a name that its domain does not have, with the nearest of the `known` operators.
pub(crate) fn unknown_operator(op: &Op, known: impl Iterator<Item = Op>) -> Error {
    /// No operator's name is longer, and a comparison takes time in proportion to the length.
    const LONGEST_NAME: usize = 64;
    let name = String::from_iter(op.name.chars().take(LONGEST_NAME)).to_ascii_lowercase();
    let distance = |other: Op| {
        let edits = strsim::osa_distance(&name, &other.name.to_ascii_lowercase());
        (edits * 4 <= other.name.len()).then(|| (edits, other.domain != op.domain, other.to_string()))
    };
    let hint = match known.filter_map(distance).min() {
        Some((.., nearest)) => format!("did you mean {nearest}?"),
        None => "a vendor's operator needs a domain of its own".into(),
    };
    let owner = if op.domain.is_empty() { "ONNX" } else { &op.domain };
    Error::Schema(format!("{owner} has no operator {:?}; {hint}", op.name))
}
