//! Protobuf decoding and encoding with two properties that prost alone lacks: unknown fields are preserved, and large
//! byte strings are never copied.

use std::io::{self, Write};

use bytes::{Buf, Bytes};
use prost::encoding::{self, DecodeContext, WireType};
use prost::{DecodeError, Message};
use tensorcell_ir::{DType, Tensor, memory};

/// How a declared field is stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A single value with implicit presence: it is not written when it is zero or empty.
    Singular,
    /// Byte strings. Fixed-width numbers read as these too, whether or not they were packed.
    RepeatedBytes,
    Other,
}

/// The Rust type of a field.
pub trait Field {
    const KIND: Kind;
}

macro_rules! fields {
    ($($kind:ident: $($type:ty),*;)*) => { $($(impl Field for $type { const KIND: Kind = Kind::$kind; })*)* };
}

fields! {
    Singular: Bytes, String, i32, i64;
    RepeatedBytes: Vec<Bytes>;
    Other: Option<Bytes>, Option<f32>, Option<i64>, Vec<String>, Vec<f32>, Vec<i32>, Vec<i64>, Vec<u64>;
}

/// A message that declares only the fields that the IR models.
pub trait Modelled: Message + Default {
    /// `None` for a field that it does not declare.
    fn kind(tag: u32) -> Option<Kind>;
}

/// Splits an encoded message into its modelled fields and the rest, still encoded.
///
/// The rest includes singular fields that are present but zero or empty, so that their presence is preserved. In
/// protobuf a later value overrides an earlier one, so the writer puts the rest first.
pub fn decode<M: Modelled>(encoded: &Bytes) -> Result<(M, Vec<u8>), DecodeError> {
    let mut message = M::default();
    let mut unparsed = Vec::new();
    let mut unread = encoded.clone();
    while !unread.is_empty() {
        let start = encoded.len() - unread.len();
        let (tag, wire_type) = encoding::decode_key(&mut unread)?;
        let value = encoded.len() - unread.len();
        let kind = M::kind(tag);
        let context = DecodeContext::default();
        if kind == Some(Kind::RepeatedBytes) && matches!(wire_type, WireType::ThirtyTwoBit | WireType::SixtyFourBit) {
            let length: &[u8] = if wire_type == WireType::ThirtyTwoBit { &[4] } else { &[8] };
            message.merge_field(tag, WireType::LengthDelimited, &mut length.chain(&mut unread), context)?;
        } else {
            message.merge_field(tag, wire_type, &mut unread, context)?;
        }
        let end = encoded.len() - unread.len();
        if kind.is_none_or(|kind| kind == Kind::Singular && encoded[value..end] == [0]) {
            memory::append(&mut unparsed, &encoded[start..end]);
        }
        memory::evict_passed(&encoded[start..end]);
    }
    Ok((message, unparsed))
}

/// An encoded message in pieces, of which the large ones are shared with the tensors that they came from.
pub struct Rope {
    /// Everything but the large pieces.
    small: Vec<u8>,
    /// Each with the position in `small` before which it belongs.
    large: Vec<(usize, Tensor)>,
    large_len: u64,
}

impl Rope {
    const LARGE: usize = 4096;
    /// A nested message of this many bytes is not copied.
    const LARGE_MESSAGE: usize = 1 << 20;

    /// A message that starts with the unparsed fields from [`decode`].
    pub fn new(unparsed: &[u8]) -> Self {
        let mut small = memory::with_capacity(unparsed.len() + 64);
        small.extend_from_slice(unparsed);
        Self { small, large: Vec::new(), large_len: 0 }
    }

    /// Appends the fields of `message`.
    pub fn with(mut self, message: &impl Message) -> Self {
        message.encode_raw(&mut self.small);
        self
    }

    /// Appends a field that holds text.
    pub fn text(&mut self, tag: u32, text: &str) {
        self.begin_field(tag, text.len() as u64);
        self.small.extend_from_slice(text.as_bytes());
    }

    /// The encoded size in bytes.
    pub fn len(&self) -> u64 {
        self.small.len() as u64 + self.large_len
    }

    /// Appends a field that holds a message.
    pub fn nest(&mut self, tag: u32, message: Rope) {
        self.begin_field(tag, message.len());
        let base = self.small.len();
        if message.small.len() >= Self::LARGE_MESSAGE {
            self.large_len += message.len();
            let small = Bytes::from(message.small);
            let part = |start: usize, end: usize| {
                (base, Tensor::from_bytes(DType::U8, &[end - start], small.slice(start..end)).expect("the sizes agree"))
            };
            let mut done = 0;
            for (at, piece) in message.large {
                self.large.extend([part(done, at), (base, piece)]);
                done = at;
            }
            return self.large.push(part(done, small.len()));
        }
        memory::append(&mut self.small, &message.small);
        self.large.extend(message.large.into_iter().map(|(at, piece)| (base + at, piece)));
        self.large_len += message.large_len;
    }

    /// Appends a field that holds a tensor's bytes. Those of a large one are not read until they are written.
    pub fn share(&mut self, tag: u32, tensor: &Tensor) {
        let len = tensor.byte_size();
        self.begin_field(tag, len as u64);
        if len < Self::LARGE {
            memory::append(&mut self.small, tensor.bytes());
        } else {
            self.large.push((self.small.len(), tensor.clone()));
            self.large_len += len as u64;
        }
    }

    fn begin_field(&mut self, tag: u32, len: u64) {
        const MAX_KEY_AND_LENGTH_BYTES: usize = 15;
        memory::reserve(&mut self.small, MAX_KEY_AND_LENGTH_BYTES);
        encoding::encode_key(tag, WireType::LengthDelimited, &mut self.small);
        encoding::encode_varint(len, &mut self.small);
    }

    /// Streams the message out.
    pub fn write_to(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut written = 0;
        for (at, piece) in &self.large {
            out.write_all(&self.small[written..*at])?;
            write_tensor(piece, out)?;
            written = *at;
        }
        out.write_all(&self.small[written..])
    }
}

/// Streams a tensor's bytes out. None of them stay in memory.
pub fn write_tensor(tensor: &Tensor, out: &mut dyn Write) -> io::Result<()> {
    let mut chunks = tensor.chunks();
    while let Some(chunk) = chunks.next_chunk() {
        out.write_all(chunk)?;
    }
    Ok(())
}
