//! One array, between the bytes of a `.npy` file and a tensor.

use bytes::Bytes;
use tensorcell_ir::{DType, Tensor, memory};

use super::header::{Element, Header};
use crate::Problem;

pub fn decode(file: &Bytes) -> Result<Tensor, Problem> {
    let (Header { element, big_endian, column_major, shape }, start) = Header::parse(file)?;
    let size = crate::byte_size(element.size() * 8, &shape)?;
    let found = file.len() - start;
    if found < size {
        return Err(Problem::invalid(format!("it is cut short: shape {shape:?} takes {size} bytes, not {found}")));
    }
    let mut data = file.slice(start..start + size);
    if column_major && shape.len() > 1 {
        data = to_row_major(&data, &shape, element.size()).into();
    }
    if big_endian {
        let mut swapped = memory::copy(&data);
        swapped.chunks_exact_mut(element.word_size()).for_each(<[u8]>::reverse);
        data = swapped.into();
    }
    let cells = data.chunks_exact(element.size());
    Ok(match element {
        // Kernels assume that a bool is 0 or 1, but NumPy allows any byte.
        Element::Number(DType::Bool) if data.iter().any(|&byte| byte > 1) => {
            Tensor::from_bytes(DType::Bool, &shape, memory::collect(data.iter().map(|&byte| byte.min(1))).into())
        }
        Element::Number(dtype) => Tensor::from_bytes(dtype, &shape, data),
        Element::Bytes { .. } => {
            Tensor::from_strings(&shape, memory::collect(cells.map(|cell| data.slice_ref(unpadded(cell)))))
        }
        Element::Unicode { .. } => Tensor::from_strings(&shape, memory::try_collect(cells.map(to_utf8))?),
    }?)
}

fn unpadded(cell: &[u8]) -> &[u8] {
    &cell[..cell.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn to_utf8(cell: &[u8]) -> Result<Bytes, Problem> {
    let text: Option<String> =
        cell.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code))).collect();
    Ok(Bytes::copy_from_slice(unpadded(text.ok_or_else(|| Problem::invalid("a string is not Unicode"))?.as_bytes())))
}

/// In column-major data the first axis moves fastest.
fn to_row_major(data: &[u8], shape: &[usize], size: usize) -> Vec<u8> {
    // Each axis: its length, its stride in `data`, and the position on it.
    let mut axes = Vec::new();
    let mut stride = size;
    for &len in shape {
        if len > 1 {
            axes.push((len, stride, 0));
        }
        stride *= len;
    }
    let mut rows = memory::with_capacity(data.len());
    let mut at = 0;
    while rows.len() < data.len() {
        rows.extend_from_slice(&data[at..at + size]);
        for (len, stride, position) in axes.iter_mut().rev() {
            *position += 1;
            if position < len {
                at += *stride;
                break;
            }
            at -= *stride * (*len - 1);
            *position = 0;
        }
    }
    rows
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
