//! One array, between the bytes of a `.npy` file and a tensor.

use bytes::Bytes;
use tensorcell_ir::{Tensor, memory};

use super::header::{Element, Header, unknown_type};
use super::view::View;
use crate::Problem;

/// Refuses dates and durations, which are no type of a tensor.
pub fn decode(view: &View) -> Result<Tensor, Problem> {
    view.time_code.as_deref().map_or_else(|| view.to_tensor(), |code| Err(unknown_type(code)))
}

/// The header and the data. Strings become Unicode if all are UTF-8, and bytes otherwise.
pub fn encode(tensor: &Tensor) -> Result<[Bytes; 2], Problem> {
    let (element, data) = match tensor.strings() {
        None => (Element::Number(tensor.dtype()), tensor.bytes().clone()),
        Some(strings) => {
            let characters = |string: &Bytes| str::from_utf8(string).ok().map(|text| text.chars().count());
            let characters =
                strings.iter().try_fold(1, |longest: usize, string| Some(longest.max(characters(string)?)));
            let element = match characters {
                Some(characters) => Element::Unicode { characters },
                None => Element::Bytes { width: strings.iter().map(Bytes::len).fold(4, usize::max) },
            };
            let mut data = memory::zeroed(strings.len().saturating_mul(element.size()));
            for (cell, string) in data.chunks_exact_mut(element.size()).zip(strings) {
                match str::from_utf8(string).ok().filter(|_| characters.is_some()) {
                    Some(text) => {
                        let codes = cell.as_chunks_mut().0.iter_mut().zip(text.chars());
                        for (code, character) in codes {
                            *code = u32::from(character).to_le_bytes();
                        }
                    }
                    None => cell[..string.len()].copy_from_slice(string),
                }
            }
            (element, data.into())
        }
    };
    Ok([Header::encode(element, tensor.shape())?.into(), data])
}
