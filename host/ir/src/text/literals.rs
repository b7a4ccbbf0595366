//! Reads types and tensors.

use std::sync::Arc;

use bytes::Bytes;

use super::elements;
use super::scanner::{Result, Scanner};
use crate::{DType, Dim, SparseTensor, Tensor, TensorType, Type, Weight, element_count, packing};

/// The most bytes that a text may fill with repeated elements, so that a small file cannot exhaust memory.
const MAX_FILLED: usize = 256 << 20;

/// The types that are written as a word and parentheses.
const KINDS: [&str; 11] = [
    "sparse",
    "sequence",
    "array",
    "optional",
    "map",
    "opaque",
    "ragged",
    "selected_rows",
    "tuple",
    "reader",
    "channel",
];

impl Scanner<'_> {
    pub fn ty(&mut self) -> Result<Type> {
        if self.eat("?") {
            return Ok(Type::Unknown);
        }
        let kind = self.peek_word();
        if !KINDS.contains(&kind) {
            let is_plain = |dtype: &DType| *dtype == DType::Bool || dtype.is_integer() || dtype.is_float();
            return match DType::from_name(kind).filter(|dtype| is_plain(dtype) && !self.word_is_followed_by("[")) {
                Some(_) => self.dtype().map(Type::Plain),
                None => self.tensor_type().map(Type::from),
            };
        }
        self.enter_nested()?;
        self.expect(kind)?;
        self.expect("(")?;
        let ty = match kind {
            "sparse" => Type::Sparse(self.tensor_type()?),
            "sequence" | "array" => Type::Sequence(self.ty()?.into()),
            "ragged" => self.ragged()?,
            "selected_rows" => self.selected_rows()?,
            "tuple" => Type::Tuple(self.fields()?),
            "reader" => Type::Reader(self.fields()?),
            "channel" => Type::Channel(self.ty()?.into()),
            "optional" => Type::Optional(self.ty()?.into()),
            "map" => Type::Map(self.dtype()?, self.expect(",").and_then(|()| self.ty())?.into()),
            _ => Type::Opaque(self.name()?, self.expect(",").and_then(|()| self.name())?),
        };
        self.expect(")")?;
        self.leave_nested();
        Ok(ty)
    }

    fn fields(&mut self) -> Result<Arc<[Type]>> {
        let mut fields = Vec::new();
        while !self.next_is(")") && (fields.is_empty() || self.eat(",")) {
            fields.push(self.ty()?);
        }
        Ok(fields.into())
    }

    fn ragged(&mut self) -> Result<Type> {
        let at = self.position();
        let mut ty = self.tensor_type()?;
        let count = |word: &str| word.parse().ok().filter(|levels| (1..=Type::MAX_LEVELS).contains(levels));
        let levels = if self.eat(",") { self.word(&format!("1 to {} levels", Type::MAX_LEVELS), count)? } else { 1 };
        if let Some(dims) = &mut ty.dims {
            let varies = |dims: &&mut [Dim]| dims.iter().all(|dim| dim.known().is_none_or(|size| size < 0));
            let rule = "a ragged shape has the number of sequences, then `?` for each level, as in ragged(f32[N,?,8])";
            dims.get_mut(1..=levels).filter(varies).ok_or_else(|| self.error_at(at, rule))?.fill(Dim::Unknown);
        }
        Ok(Type::Ragged(ty, levels))
    }

    fn selected_rows(&mut self) -> Result<Type> {
        let at = self.position();
        let ty = self.tensor_type()?;
        if ty.dims.as_ref().is_some_and(|dims| dims.is_empty()) {
            return Err(self.error_at(at, "a tensor without axes has no rows to select"));
        }
        Ok(Type::SelectedRows(ty))
    }

    fn dtype(&mut self) -> Result<DType> {
        self.word("an element type such as f32, i64 or bool", DType::from_name)
    }

    fn tensor_type(&mut self) -> Result<TensorType> {
        let dtype = self.dtype()?;
        self.expect("[")?;
        if self.eat("..") {
            return self.expect("]").map(|()| TensorType::unranked(dtype));
        }
        let dim = |text: &mut Self| match () {
            () if text.eat("?") => Ok(Dim::Unknown),
            () if text.next_is_name() => text.name().map(Dim::named),
            () => text.word("a size, a name or `?`", |word| word.parse().ok().map(Dim::Known)),
        };
        Ok(TensorType::new(dtype, self.list("]", dim)?))
    }

    /// Whether a dense or sparse tensor comes next.
    pub fn next_is_weight(&self) -> bool {
        self.word_is_followed_by("[")
            || self.peek_word() == "sparse" && !self.word_is_followed_by("(") && !self.word_is_followed_by("<")
    }

    pub fn weight(&mut self) -> Result<Weight> {
        if !self.eat_word("sparse") {
            return self.tensor().map(Weight::Dense);
        }
        self.expect("[")?;
        let shape = self.sizes()?.into();
        let values = self.tensor()?;
        self.expect("at")?;
        Ok(Weight::Sparse(Arc::new(SparseTensor { shape, values, indices: self.tensor()? })))
    }

    fn sizes(&mut self) -> Result<Vec<usize>> {
        self.list("]", |text| text.word("a size", |word| word.parse().ok()))
    }

    pub fn tensor(&mut self) -> Result<Tensor> {
        let start = self.position();
        let dtype = self.dtype()?;
        self.expect("[")?;
        let shape = self.sizes()?;
        self.expect("{")?;
        if self.next_is("...") || dtype == DType::Undefined {
            return Err(self.error_at(start, "the elements of this tensor were left out when it was printed"));
        }
        let tensor = if dtype == DType::String {
            Tensor::from_strings(&shape, self.list("}", |text| text.string().map(Bytes::from))?)
        } else {
            Tensor::from_bytes(dtype, &shape, self.numbers(dtype, &shape, start)?.into())
        };
        tensor.map_err(|error| self.error_at(start, error))
    }

    /// The data of a tensor. A single element fills it.
    fn numbers(&mut self, dtype: DType, shape: &[usize], start: usize) -> Result<Vec<u8>> {
        let (part, parts) = elements::parts(dtype);
        let what = match part.bits() {
            ..=8 if part.is_float() => format!("the bits of a {part} value, such as 0x03"),
            _ => format!("a value of type {part}"),
        };
        let numbers = self.list("}", |text| text.word(&what, |word| elements::parse(part, word)))?;
        let count = element_count(shape).unwrap_or(usize::MAX);
        let wanted = count.saturating_mul(parts);
        if numbers.len() != wanted {
            if numbers.len() != parts {
                let message =
                    format!("shape {shape:?} takes {wanted} numbers, or one to repeat; found {}", numbers.len());
                return Err(self.error_at(start, message));
            }
            self.filled = self.filled.saturating_add(dtype.bytes_for(count).unwrap_or(usize::MAX));
            if self.filled > MAX_FILLED {
                return Err(
                    self.error_at(start, format!("repeated elements may fill {} MiB at most", MAX_FILLED >> 20))
                );
            }
            // Eight numbers fill whole bytes in every type.
            let repeated = |count| packing::pack(part.bits(), numbers.iter().copied().cycle().take(count));
            let size = wanted.div_ceil(8) * part.bits();
            let mut bytes = repeated(8);
            crate::memory::reserve(&mut bytes, size);
            while bytes.len() < size {
                bytes.extend_from_within(..bytes.len().min(size - bytes.len()));
            }
            bytes.truncate(wanted / 8 * part.bits());
            bytes.extend(repeated(wanted % 8));
            return Ok(bytes);
        }
        Ok(packing::pack(part.bits(), numbers.into_iter()))
    }
}
