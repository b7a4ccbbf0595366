//! The values that a run passes from node to node.

mod list;

use std::fmt;
use std::sync::Arc;

use tensorcell_ir::{DType, Fact, Tensor, TensorType, Type};

use self::list::List;
use crate::framework::error::{ensure, invalid};
use crate::{Channel, Ragged, Reader, Result, SelectedRows, allocate};

/// A value at run time. An optional that holds something is the value that it holds.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub enum Value {
    /// A dense tensor, or a plain value as a tensor without axes.
    Tensor(Tensor),
    /// Tensors of one element type.
    Sequence(Sequence),
    /// An optional that holds nothing.
    Nothing,
    /// Rows split into nested sequences.
    Ragged(Ragged),
    /// Some rows of a tall tensor.
    SelectedRows(SelectedRows),
    /// A fixed number of values of any types.
    Tuple(Arc<[Value]>),
    /// A source of tuples.
    Reader(Reader),
    /// A bounded queue.
    Channel(Channel),
}

macro_rules! kinds {
    ($($method:ident: $kind:ident, $name:literal;)*) => {$(
        impl Value {
            #[doc = concat!("The value as ", $name, ", or an error for any other kind.")]
            pub fn $method(&self) -> Result<&$kind> {
                if let Self::$kind(value) = self { Ok(value) } else { Err(self.is_not($name)) }
            }
        }

        impl From<$kind> for Value {
            fn from(value: $kind) -> Self {
                Self::$kind(value)
            }
        }
    )*};
}

kinds! {
    tensor: Tensor, "a tensor";
    sequence: Sequence, "a sequence";
    ragged: Ragged, "a ragged tensor";
    selected_rows: SelectedRows, "selected rows";
    reader: Reader, "a reader";
    channel: Channel, "a channel";
}

impl Value {
    /// The fields of a tuple, or an error for any other kind of value.
    pub fn tuple(&self) -> Result<&[Self]> {
        if let Self::Tuple(fields) = self { Ok(fields) } else { Err(self.is_not("a tuple")) }
    }

    #[cold]
    fn is_not(&self, kind: &str) -> crate::Error {
        invalid!("it needs {kind}, but has {self}")
    }

    /// The type. That of a sequence leaves the shapes of its tensors out.
    pub fn ty(&self) -> Type {
        match self {
            Self::Tensor(tensor) => tensor.ty().into(),
            Self::Sequence(sequence) => Type::Sequence(Arc::new(TensorType::unranked(sequence.dtype).into())),
            Self::Nothing => Type::Optional(Arc::default()),
            Self::Ragged(ragged) => ragged.ty(),
            Self::SelectedRows(rows) => rows.ty(),
            Self::Tuple(fields) => Type::Tuple(fields.iter().map(Self::ty).collect()),
            Self::Reader(reader) => reader.ty(),
            Self::Channel(channel) => channel.ty(),
        }
    }

    /// The value with each tensor in it replaced by one of the same type. Readers and channels stay as they are.
    pub fn map_tensors<E: From<crate::Error>>(
        self,
        replace: &mut dyn FnMut(Tensor) -> Result<Tensor, E>,
    ) -> Result<Self, E> {
        Ok(match self {
            Self::Tensor(tensor) => replace(tensor)?.into(),
            Self::Sequence(sequence) => {
                let tensors: Result<Vec<_>, E> = sequence.iter().cloned().map(replace).collect();
                Sequence::new(sequence.dtype, tensors?)?.into()
            }
            Self::Ragged(Ragged { values, offsets }) => Ragged { values: replace(values)?, offsets }.into(),
            Self::SelectedRows(rows) => SelectedRows { values: replace(rows.values)?, ..rows }.into(),
            Self::Tuple(fields) => {
                Self::Tuple(fields.iter().map(|field| field.clone().map_tensors(replace)).collect::<Result<_, E>>()?)
            }
            Self::Nothing | Self::Reader(_) | Self::Channel(_) => self,
        })
    }

    /// A deep copy, for a value that may outlive the memory that it borrows.
    pub fn copied(&self) -> Result<Self> {
        self.clone().map_tensors(&mut |tensor| {
            if tensor.strings().is_some() {
                return Ok(tensor);
            }
            let mut copy = allocate(tensor.bytes().len())?;
            copy.copy_from_slice(tensor.bytes());
            Ok(Tensor::from_bytes(tensor.dtype(), tensor.shape(), copy.freeze())?)
        })
    }

    /// [Fails](Channel::fail) every channel that the value is or has as a field.
    pub fn fail_channels(&self, cause: &dyn fmt::Display) {
        match self {
            Self::Channel(channel) => channel.fail(cause),
            Self::Tuple(fields) => fields.iter().for_each(|field| field.fail_channels(cause)),
            _ => {}
        }
    }

    /// Everything about the value, for a type rule.
    pub fn fact(&self) -> Fact {
        if let Self::Tensor(tensor) = self { tensor.clone().into() } else { self.ty().into() }
    }

    /// An error if it takes more memory than `max_bytes`.
    pub fn check_size(&self, max_bytes: usize) -> Result<()> {
        let bytes = match self {
            Self::Tensor(tensor) => tensor.byte_size(),
            Self::Sequence(sequence) => sequence.bytes,
            Self::Ragged(ragged) => ragged.values.byte_size(),
            Self::SelectedRows(rows) => rows.values.byte_size(),
            Self::Tuple(fields) => return fields.iter().try_for_each(|field| field.check_size(max_bytes)),
            Self::Nothing | Self::Reader(_) | Self::Channel(_) => 0,
        };
        if bytes > max_bytes { Err(crate::Error::TooLarge(format!("{bytes} bytes"))) } else { Ok(()) }
    }

    /// Whether an input of this declared type takes the value. As in onnxruntime, the tensors of a sequence may have
    /// any shapes.
    pub fn fits(&self, declared: &Type) -> bool {
        match (self, declared) {
            (Self::Nothing, Type::Optional(_)) | (_, Type::Unknown) => true,
            (_, Type::Optional(inner)) => self.fits(inner),
            (Self::Tensor(tensor), Type::Tensor(ty) | Type::Sparse(ty)) => ty.admits(tensor),
            (Self::Tuple(fields), Type::Tuple(types)) => {
                fields.len() == types.len() && fields.iter().zip(types.iter()).all(|(field, ty)| field.fits(ty))
            }
            _ => declared.agrees(&self.ty()),
        }
    }
}

/// The type, for messages.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Self::Nothing = self { f.write_str("an empty optional") } else { self.ty().fmt(f) }
    }
}

/// Tensors of one element type, in any shapes. Cloning shares them, and an edit takes logarithmic time.
#[derive(Clone)]
pub struct Sequence {
    dtype: DType,
    tensors: List<Tensor>,
    bytes: usize,
}

/// About the memory that a tensor takes in a sequence.
fn footprint(tensor: &Tensor) -> usize {
    const OVERHEAD: usize = 256;
    tensor.byte_size() + OVERHEAD
}

impl Sequence {
    /// A sequence of these tensors. If `dtype` is `Undefined`, the first of them decides it.
    pub fn new(dtype: DType, tensors: impl IntoIterator<Item = Tensor>) -> Result<Self> {
        let mut sequence = Self { dtype, tensors: List::default(), bytes: 0 };
        tensors.into_iter().try_for_each(|tensor| sequence.push(tensor))?;
        Ok(sequence)
    }

    /// Appends a tensor. Clones of the sequence stay as they are.
    pub fn push(&mut self, tensor: Tensor) -> Result<()> {
        self.insert(self.len(), tensor)
    }

    /// `index` is at most the length.
    pub(crate) fn insert(&mut self, index: usize, tensor: Tensor) -> Result<()> {
        let dtype = if self.dtype == DType::Undefined { tensor.dtype() } else { self.dtype };
        ensure!(tensor.dtype() == dtype, "a sequence of {dtype} cannot hold {}", tensor.ty());
        self.dtype = dtype;
        self.bytes = self.bytes.saturating_add(footprint(&tensor));
        self.tensors.insert(index, tensor);
        Ok(())
    }

    /// `index` is less than the length.
    pub(crate) fn remove(&mut self, index: usize) {
        self.bytes = self.bytes.saturating_sub(footprint(&self.tensors.remove(index)));
    }

    /// The element type of its tensors.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of tensors.
    pub fn len(&self) -> usize {
        self.tensors.len()
    }

    /// Whether it has no tensor.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The tensor at this position.
    pub fn get(&self, index: usize) -> Option<&Tensor> {
        self.tensors.get(index)
    }

    /// The tensors, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Tensor> + Clone {
        (0..self.len()).map(|index| self.get(index).expect("the position is in range"))
    }
}

impl PartialEq for Sequence {
    fn eq(&self, other: &Self) -> bool {
        self.dtype == other.dtype && self.iter().eq(other.iter())
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn clones_keep_their_own_tensors() {
        let mut first = Sequence::new(DType::I64, (0..2i64).map(Tensor::scalar)).unwrap();
        let base = first.clone();
        let mut second = first.clone();
        first.push(Tensor::scalar(7i64)).unwrap();
        second.push(Tensor::scalar(8i64)).unwrap();
        let numbers = |sequence: &Sequence| Vec::from_iter(sequence.iter().flat_map(|it| it.to_i64s().unwrap()));
        assert_eq!([&base, &first, &second].map(numbers), [vec![0, 1], vec![0, 1, 7], vec![0, 1, 8]]);
        assert_eq!(base.get(2), None);
    }
}
