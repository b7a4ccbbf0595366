//! One array, between the bytes of a `.npy` file and a tensor.

use bytes::Bytes;
use tensorcell_ir::{DType, Tensor};

use super::header::{Element, Header};
use crate::Problem;

pub fn decode(file: &Bytes) -> Result<Tensor, Problem> {
    let (Header { element, big_endian, column_major, shape }, start) = Header::parse(file)?;
    let (size, found) = (crate::byte_size(element.size() * 8, &shape)?, file.len() - start);
    if found < size {
        return Err(Problem::invalid(format!("it is cut short: shape {shape:?} takes {size} bytes, not {found}")));
    }
    let mut data = file.slice(start..start + size);
    if column_major && shape.len() > 1 {
        data = to_row_major(&data, &shape, element.size()).into();
    }
    if big_endian {
        let mut swapped = Vec::from(data);
        swapped.chunks_exact_mut(element.word_size()).for_each(<[u8]>::reverse);
        data = swapped.into();
    }
    let cells = data.chunks_exact(element.size());
    Ok(match element {
        // Kernels count on 0 and 1, where NumPy takes any byte.
        Element::Number(DType::Bool) if data.iter().any(|&byte| byte > 1) => {
            Tensor::from_bytes(DType::Bool, &shape, data.iter().map(|&byte| byte.min(1)).collect())
        }
        Element::Number(dtype) => Tensor::from_bytes(dtype, &shape, data),
        Element::Bytes { .. } => {
            Tensor::from_strings(&shape, cells.map(|cell| data.slice_ref(unpadded(cell))).collect())
        }
        Element::Unicode { .. } => Tensor::from_strings(&shape, cells.map(to_utf8).collect::<Result<_, _>>()?),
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
    let strides = shape.iter().scan(size, |stride, &len| Some(std::mem::replace(stride, *stride * len)));
    // Each axis: its length, its stride in `data`, and the position on it.
    let mut axes: Vec<_> =
        shape.iter().zip(strides).filter(|(len, _)| **len > 1).map(|(&len, step)| (len, step, 0)).collect();
    let (mut rows, mut at) = (Vec::with_capacity(data.len()), 0);
    while rows.len() < data.len() {
        rows.extend_from_slice(&data[at..at + size]);
        for (len, stride, position) in axes.iter_mut().rev() {
            *position += 1;
            if position < len {
                at += *stride;
                break;
            }
            (at, *position) = (at - *stride * (*len - 1), 0);
        }
    }
    rows
}

/// The header and the data. Strings become Unicode if all are UTF-8, and bytes otherwise.
pub fn encode(tensor: &Tensor) -> Result<[Bytes; 2], Problem> {
    let (element, data) = match tensor.strings() {
        None => (Element::Number(tensor.dtype()), tensor.bytes().clone()),
        Some(strings) => {
            let to_utf32 = |string: &Bytes| {
                Some(str::from_utf8(string).ok()?.chars().flat_map(|code| u32::from(code).to_le_bytes()).collect())
            };
            let unicode: Option<Vec<Bytes>> = strings.iter().map(to_utf32).collect();
            let cells = unicode.as_deref().unwrap_or(strings);
            let width = cells.iter().map(Bytes::len).max().unwrap_or(0).max(4);
            let padded = cells.iter().flat_map(|cell| cell.iter().copied().chain(std::iter::repeat(0)).take(width));
            let element =
                if unicode.is_some() { Element::Unicode { characters: width / 4 } } else { Element::Bytes { width } };
            (element, padded.collect())
        }
    };
    Ok([Header::encode(element, tensor.shape())?.into(), data])
}
