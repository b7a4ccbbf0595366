//! Types, in and out.
//!
//! A type that ONNX lacks is saved as an opaque type in our domain, named by its text form. A plain value is saved as a
//! scalar tensor with our denotation, so that other runtimes accept it.

use std::sync::Arc;

use bytes::Bytes;
use prost::{Message, Oneof};
use tensorcell_ir::{DType, Dim, TensorType, Type, text};

use super::fields::for_each_field;
use super::memo::Memo;
use super::proto::{ValueInfo, encoded};
use crate::Problem;

const DOMAIN: &str = "ai.tensorcell";
const PLAIN: &str = "ai.tensorcell.plain";

#[derive(Message)]
struct TypeMessage {
    #[prost(oneof = "Variant", tags = "1, 4, 5, 7, 8, 9")]
    variant: Option<Variant>,
    #[prost(bytes = "vec", tag = 6)]
    denotation: Vec<u8>,
}

#[derive(Oneof)]
enum Variant {
    #[prost(message, tag = 1)]
    Tensor(TensorMessage),
    #[prost(message, tag = 4)]
    Sequence(Wrapper),
    #[prost(message, tag = 5)]
    Map(Map),
    #[prost(message, tag = 7)]
    Opaque(Opaque),
    #[prost(message, tag = 8)]
    Sparse(TensorMessage),
    #[prost(message, tag = 9)]
    Optional(Wrapper),
}

#[derive(Message)]
struct TensorMessage {
    #[prost(int32, tag = 1)]
    dtype: i32,
    #[prost(message, optional, tag = 2)]
    shape: Option<Shape>,
}

impl TensorMessage {
    fn has_no_axes(&self) -> bool {
        self.shape.as_ref().is_some_and(|shape| shape.axes.is_empty())
    }
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = 1)]
    axes: Vec<Axis>,
}

#[derive(Message)]
struct Axis {
    #[prost(int64, optional, tag = 1)]
    size: Option<i64>,
    #[prost(string, tag = 2)]
    name: String,
}

#[derive(Message)]
struct Wrapper {
    #[prost(message, optional, boxed, tag = 1)]
    inner: Option<Box<TypeMessage>>,
}

#[derive(Message)]
struct Map {
    #[prost(int32, tag = 1)]
    key: i32,
    #[prost(message, optional, boxed, tag = 2)]
    value: Option<Box<TypeMessage>>,
}

#[derive(Message)]
struct Opaque {
    #[prost(string, tag = 1)]
    domain: String,
    #[prost(string, tag = 2)]
    name: String,
}

/// prost bounds the nesting.
pub fn read(encoded: &[u8]) -> Result<Type, Problem> {
    Ok(from_message(TypeMessage::decode(encoded)?))
}

pub fn write(ty: &Type) -> Bytes {
    encoded(&to_message(ty))
}

impl ValueInfo {
    pub fn declared(&self) -> Result<Option<Type>, Problem> {
        self.ty.as_deref().map(read).transpose()
    }
}

/// A [`ValueInfo`] that borrows from its encoding.
#[derive(Default)]
pub struct Declaration<'a> {
    pub name: &'a str,
    ty: Option<&'a [u8]>,
}

impl<'a> Declaration<'a> {
    pub fn decode(encoded: &'a [u8]) -> Result<Self, Problem> {
        let mut declaration = Self::default();
        for_each_field(encoded, |field| {
            match field.tag {
                ValueInfo::NAME => declaration.name = super::read::text(field.bytes()?)?,
                ValueInfo::TYPE => declaration.ty = Some(field.bytes()?),
                _ => {}
            }
            Ok::<_, Problem>(())
        })?;
        Ok(declaration)
    }

    /// Its type, which is shared with equal ones in `known`.
    pub fn declared(&self, known: &mut Memo<Arc<Type>>) -> Result<Option<Arc<Type>>, Problem> {
        self.ty.map(|encoded| known.get_or_decode(encoded, || read(encoded).map(Arc::new))).transpose()
    }
}

fn from_message(message: TypeMessage) -> Type {
    let dtype = |number: i32| DType::from_number(number.into()).unwrap_or(DType::Undefined);
    let dim = |axis: Axis| match axis.size {
        Some(size) => Dim::Known(size),
        None if axis.name.is_empty() => Dim::Unknown,
        None => Dim::named(axis.name),
    };
    let tensor = |message: TensorMessage| TensorType {
        dtype: dtype(message.dtype),
        dims: message.shape.map(|shape| shape.axes.into_iter().map(dim).collect()),
    };
    let inner = |message: Option<Box<TypeMessage>>| message.map_or(Type::Unknown, |inner| from_message(*inner)).into();
    match message.variant {
        None => Type::Unknown,
        Some(Variant::Tensor(scalar)) if message.denotation == PLAIN.as_bytes() && scalar.has_no_axes() => {
            Type::Plain(dtype(scalar.dtype))
        }
        Some(Variant::Tensor(message)) => Type::Tensor(tensor(message)),
        Some(Variant::Sparse(message)) => Type::Sparse(tensor(message)),
        Some(Variant::Sequence(message)) => Type::Sequence(inner(message.inner)),
        Some(Variant::Optional(message)) => Type::Optional(inner(message.inner)),
        Some(Variant::Map(message)) => Type::Map(dtype(message.key), inner(message.value)),
        Some(Variant::Opaque(Opaque { domain, name })) => {
            let ours = (domain == DOMAIN).then(|| text::parse_type(&name).ok()).flatten();
            ours.filter(Type::is_non_onnx).unwrap_or_else(|| Type::Opaque(domain.into(), name.into()))
        }
    }
}

fn to_message(ty: &Type) -> TypeMessage {
    let axis = |dim: &Dim| Axis { size: dim.known(), name: dim.name().map(ToString::to_string).unwrap_or_default() };
    let tensor = |ty: &TensorType| TensorMessage {
        dtype: ty.dtype as i32,
        shape: ty.dims.as_ref().map(|dims| Shape { axes: dims.iter().map(axis).collect() }),
    };
    let boxed = |ty: &Type| Some(Box::new(to_message(ty)));
    let variant = match ty {
        Type::Unknown => return TypeMessage::default(),
        Type::Tensor(ty) => Variant::Tensor(tensor(ty)),
        Type::Sparse(ty) => Variant::Sparse(tensor(ty)),
        Type::Sequence(ty) => Variant::Sequence(Wrapper { inner: boxed(ty) }),
        Type::Optional(ty) => Variant::Optional(Wrapper { inner: boxed(ty) }),
        Type::Map(key, ty) => Variant::Map(Map { key: *key as i32, value: boxed(ty) }),
        Type::Opaque(domain, name) => Variant::Opaque(Opaque { domain: domain.to_string(), name: name.to_string() }),
        Type::Plain(_) => return TypeMessage { denotation: PLAIN.into(), ..to_message(&ty.as_operand()) },
        Type::Ragged(..) | Type::SelectedRows(_) | Type::Tuple(_) | Type::Reader(_) | Type::Channel(_) => {
            Variant::Opaque(Opaque { domain: DOMAIN.into(), name: text::print_type(ty) })
        }
    };
    TypeMessage { variant: Some(variant), denotation: Vec::new() }
}
