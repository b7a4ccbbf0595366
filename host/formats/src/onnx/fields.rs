//! Steps through the fields of an encoded message without allocating, for the messages of which a model has millions.

use prost::DecodeError;
use prost::encoding::{self, DecodeContext, WireType};

/// One field of a message.
pub struct RawField<'a> {
    pub tag: u32,
    /// The whole field, with its key.
    pub encoded: &'a [u8],
    wire_type: WireType,
    contents: &'a [u8],
}

impl<'a> RawField<'a> {
    /// The contents of a field that holds text, bytes or a message.
    #[inline]
    pub fn bytes(&self) -> Result<&'a [u8], DecodeError> {
        encoding::check_wire_type(WireType::LengthDelimited, self.wire_type).map(|()| self.contents)
    }
}

/// Calls `visit` with each field in turn.
#[inline]
pub fn for_each_field<'a, E: From<DecodeError>>(
    mut unread: &'a [u8],
    mut visit: impl FnMut(RawField<'a>) -> Result<(), E>,
) -> Result<(), E> {
    while !unread.is_empty() {
        let start = unread;
        let (tag, wire_type) = encoding::decode_key(&mut unread)?;
        let mut value = unread;
        encoding::skip_field(wire_type, tag, &mut unread, DecodeContext::default())?;
        if wire_type == WireType::LengthDelimited {
            encoding::decode_varint(&mut value)?;
        }
        let contents = &value[..value.len().saturating_sub(unread.len())];
        visit(RawField { tag, encoded: &start[..start.len() - unread.len()], wire_type, contents })?;
    }
    Ok(())
}
