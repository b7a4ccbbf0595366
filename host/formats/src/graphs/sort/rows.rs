//! An array to be sorted, with one row for each edge.

use std::ops::Range;

use bytes::Bytes;

pub struct Rows {
    /// `None` if each row is its own position.
    stored: Option<Bytes>,
    /// The bytes in a row.
    width: usize,
}

impl Rows {
    pub fn stored(bytes: Bytes, width: usize) -> Self {
        Self { stored: Some(bytes), width }
    }

    /// The numbers from 0 to `len`.
    pub fn positions(len: usize) -> Self {
        Self { stored: None, width: Self::position_size(len) }
    }

    /// The bytes that the numbers up to `len` take: 4 or 8.
    pub fn position_size(len: usize) -> usize {
        if u32::try_from(len).is_ok() { size_of::<u32>() } else { size_of::<u64>() }
    }

    pub fn width(&self) -> usize {
        self.width
    }

    /// The bytes of some rows, which may be in `buffer`.
    pub fn get<'a>(&'a self, rows: Range<usize>, buffer: &'a mut Vec<u8>) -> &'a [u8] {
        if let Some(bytes) = &self.stored {
            return &bytes[rows.start * self.width..rows.end * self.width];
        }
        buffer.resize(rows.len() * self.width, 0);
        with_width!(self.width, |width| {
            for (row, position) in buffer.chunks_exact_mut(width).zip(rows) {
                row.copy_from_slice(&(position as u64).to_le_bytes()[..width]);
            }
        });
        buffer
    }
}

/// Evaluates `$body` with the common widths as constants, so that a row is copied without a call.
macro_rules! with_width {
    ($value:expr, |$width:ident| $body:expr) => {
        match $value {
            4 => {
                let $width = 4;
                $body
            }
            8 => {
                let $width = 8;
                $body
            }
            $width => $body,
        }
    };
}

pub(super) use with_width;
