//! A node's attributes.

use std::sync::Arc;

use bytes::Bytes;

use crate::{GraphId, Name, SparseTensor, Tensor, Type};

/// The value of an attribute. Strings are bytes, since files do not promise UTF-8.
#[derive(Debug, Clone, PartialEq)]
#[allow(missing_docs, reason = "the variants name their contents")]
pub enum AttributeValue {
    Int(i64),
    Float(f32),
    String(Bytes),
    Tensor(Tensor),
    Sparse(Arc<SparseTensor>),
    Graph(GraphId),
    Type(Arc<Type>),
    Ints(Vec<i64>),
    Floats(Vec<f32>),
    Strings(Vec<Bytes>),
    Tensors(Vec<Tensor>),
    Sparses(Vec<Arc<SparseTensor>>),
    Graphs(Vec<GraphId>),
    Types(Vec<Arc<Type>>),
    /// Inside a function: the caller's attribute of this name, whose kind has this number in ONNX.
    Ref(Name, i32),
}

impl AttributeValue {
    /// The graphs that this holds.
    #[inline]
    pub fn graphs(&self) -> &[GraphId] {
        match self {
            Self::Graph(graph) => std::slice::from_ref(graph),
            Self::Graphs(graphs) => graphs,
            _ => &[],
        }
    }

    /// Equality by bits, under which NaN equals itself and zero differs from minus zero.
    pub fn identical(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Float(a), Self::Float(b)) => a.to_bits() == b.to_bits(),
            (Self::Floats(a), Self::Floats(b)) => a.iter().map(|x| x.to_bits()).eq(b.iter().map(|x| x.to_bits())),
            _ => self == other,
        }
    }
}

macro_rules! conversions {
    ($($variant:ident($type:ty)),*) => {$(
        impl From<$type> for AttributeValue {
            fn from(value: $type) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}

conversions!(Int(i64), Float(f32), Tensor(Tensor), Graph(GraphId), Ints(Vec<i64>), Floats(Vec<f32>));

impl From<&str> for AttributeValue {
    fn from(text: &str) -> Self {
        Self::String(Bytes::copy_from_slice(text.as_bytes()))
    }
}

/// A named attribute.
#[derive(Debug, Clone, PartialEq)]
pub struct Attribute {
    /// The name.
    pub name: Name,
    /// The value.
    pub value: AttributeValue,
    /// Format-specific data, which the IR preserves without interpreting it.
    pub extra: Bytes,
}

/// Attributes in the order in which they were given.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Attributes(pub Vec<Attribute>);

impl Attributes {
    /// The value of the attribute with this name.
    pub fn get(&self, name: &str) -> Option<&AttributeValue> {
        self.0.iter().find(|attribute| attribute.name == name).map(|attribute| &attribute.value)
    }

    /// Adds an attribute, or changes its value in place.
    pub fn set(&mut self, name: impl Into<Name>, value: impl Into<AttributeValue>) {
        let name = name.into();
        let value = value.into();
        match self.0.iter_mut().find(|attribute| attribute.name == name) {
            Some(attribute) => attribute.value = value,
            None => self.0.push(Attribute { name, value, extra: Bytes::new() }),
        }
    }

    /// Every graph that the attributes hold.
    pub fn graphs(&self) -> impl Iterator<Item = GraphId> + '_ {
        self.0.iter().flat_map(|attribute| attribute.value.graphs()).copied()
    }

    /// Whether one of them refers to an attribute of the function that holds the node.
    pub fn has_references(&self) -> bool {
        self.0.iter().any(|attribute| matches!(attribute.value, AttributeValue::Ref(..)))
    }

    /// These attributes, with some value of its type in place of each reference.
    pub(crate) fn with_stand_ins(&self) -> Self {
        let mut attributes = self.clone();
        for attribute in &mut attributes.0 {
            let AttributeValue::Ref(_, kind) = attribute.value else { continue };
            attribute.value = match kind {
                1 => AttributeValue::Float(0.),
                2 => AttributeValue::Int(0),
                3 => AttributeValue::String(Bytes::new()),
                4 => AttributeValue::Tensor(Tensor::scalar(0f32)),
                6 => AttributeValue::Floats(vec![0.]),
                7 => AttributeValue::Ints(vec![0]),
                8 => AttributeValue::Strings(vec![Bytes::new()]),
                _ => continue,
            };
        }
        attributes
    }

    /// Whether both have the same names with [identical](AttributeValue::identical) values, in any order.
    pub fn identical(&self, other: &Self) -> bool {
        let shared = |own: &Attribute| other.get(&own.name).is_some_and(|value| value.identical(&own.value));
        self.0.len() == other.0.len() && self.0.iter().all(shared)
    }
}
