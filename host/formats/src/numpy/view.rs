//! An array in the bytes of a `.npy` file, whose rows are decoded on demand, so that it need not fit in memory.

use bytes::Bytes;
use tensorcell_ir::{DType, Tensor, memory};

use super::header::{Element, Header};
use crate::Problem;

#[derive(Clone)]
pub struct View {
    pub element: Element,
    /// NumPy's code for dates or durations, such as `M8[ns]`. The elements are then `i64` counts of that unit.
    pub time_code: Option<String>,
    pub shape: Vec<usize>,
    big_endian: bool,
    /// In bytes.
    strides: Vec<usize>,
    /// It starts at the first element.
    data: Bytes,
}

impl View {
    pub fn parse(file: &Bytes) -> Result<Self, Problem> {
        let (Header { element, time_code, big_endian, column_major, shape }, start) = Header::parse(file)?;
        let size = crate::byte_size(element.size() * 8, &shape)?;
        let found = file.len() - start;
        if found < size {
            return Err(Problem::invalid(format!("it is cut short: shape {shape:?} takes {size} bytes, not {found}")));
        }
        let strides = strides(&shape, element.size(), column_major);
        Ok(Self { element, time_code, shape, big_endian, strides, data: file.slice(start..start + size) })
    }

    /// Decodes the whole array. Little-endian numbers in row-major order are not copied.
    pub fn to_tensor(&self) -> Result<Tensor, Problem> {
        let size = crate::byte_size(self.element.size() * 8, &self.shape)?;
        if size == 0 || self.is_row_major() {
            return self.decode(&self.shape, self.data.slice(..size));
        }
        let mut data = memory::zeroed(size);
        copy_strided(&self.data, &self.axes(0), self.element.size(), &mut data);
        self.decode(&self.shape, data.into())
    }

    fn is_row_major(&self) -> bool {
        let dense = strides(&self.shape, self.element.size(), false);
        (0..self.shape.len()).all(|axis| self.shape[axis] == 1 || self.strides[axis] == dense[axis])
    }

    /// The length and the stride of each axis from `first` on, without those of length 1.
    fn axes(&self, first: usize) -> Vec<(usize, usize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied()).skip(first).filter(|&(len, _)| len != 1).collect()
    }

    /// Makes a tensor of elements in row-major order.
    fn decode(&self, shape: &[usize], mut data: Bytes) -> Result<Tensor, Problem> {
        if self.big_endian {
            let mut swapped = memory::copy(&data);
            match self.element.word_size() {
                4 => swapped.as_chunks_mut::<4>().0.iter_mut().for_each(|word| word.reverse()),
                8 => swapped.as_chunks_mut::<8>().0.iter_mut().for_each(|word| word.reverse()),
                size => swapped.chunks_exact_mut(size).for_each(<[u8]>::reverse),
            }
            data = swapped.into();
        }
        let cells = data.chunks_exact(self.element.size());
        Ok(match self.element {
            // Kernels assume that a bool is 0 or 1, but NumPy allows any byte.
            Element::Number(DType::Bool) if data.iter().any(|&byte| byte > 1) => {
                Tensor::from_bytes(DType::Bool, shape, memory::collect(data.iter().map(|&byte| byte.min(1))).into())
            }
            Element::Number(dtype) => Tensor::from_bytes(dtype, shape, data),
            Element::Bytes { .. } => {
                Tensor::from_strings(shape, memory::collect(cells.map(|cell| data.slice_ref(unpadded(cell)))))
            }
            Element::Unicode { .. } => Tensor::from_strings(shape, memory::try_collect(cells.map(to_utf8))?),
        }?)
    }
}

/// Reading in parts. The array must have at least one axis.
#[cfg(feature = "graphs")]
impl View {
    /// `None` unless the tensor's elements are numbers of whole bytes.
    pub fn of_tensor(tensor: &Tensor) -> Option<Self> {
        let element = Element::Number(Some(tensor.dtype()).filter(|dtype| dtype.bits() >= 8)?);
        let shape = tensor.shape().to_vec();
        let strides = strides(&shape, element.size(), false);
        Some(Self { element, time_code: None, shape, big_endian: false, strides, data: tensor.bytes().clone() })
    }

    pub fn is_text(&self) -> bool {
        !matches!(self.element, Element::Number(_))
    }

    /// Whether [`to_tensor`](Self::to_tensor) neither copies nor reads the elements.
    pub fn is_decoded(&self) -> bool {
        matches!(self.element, Element::Number(dtype) if dtype != DType::Bool)
            && !self.big_endian
            && self.is_row_major()
    }

    pub fn row_count(&self) -> usize {
        self.shape[0]
    }

    /// The bytes in one row.
    pub fn row_size(&self) -> usize {
        self.shape[1..].iter().fold(self.element.size(), |size, &len| size.saturating_mul(len))
    }

    pub fn rows(&self, rows: std::ops::Range<usize>) -> Self {
        let mut view = self.starting_at(0, rows.start);
        view.shape[0] = rows.len();
        view
    }

    /// The part at `index` of an axis, without that axis.
    pub fn select(&self, axis: usize, index: usize) -> Self {
        let mut view = self.starting_at(axis, index);
        view.shape.remove(axis);
        view.strides.remove(axis);
        view
    }

    fn starting_at(&self, axis: usize, index: usize) -> Self {
        let start = self.strides[axis].saturating_mul(index).min(self.data.len());
        Self { data: self.data.slice(start..), ..self.clone() }
    }

    /// Decodes the rows with these indexes, which must be in range.
    pub fn gather(&self, rows: &[i64]) -> Result<Tensor, Problem> {
        let row_size = self.row_size();
        let axes = self.axes(1);
        let mut data = memory::zeroed(rows.len() * row_size);
        for (&row, out) in rows.iter().zip(data.chunks_exact_mut(row_size.max(1))) {
            copy_strided(&self.data[row as usize * self.strides[0]..], &axes, self.element.size(), out);
        }
        self.decode(&[&[rows.len()], &self.shape[1..]].concat(), data.into())
    }
}

fn strides(shape: &[usize], element_size: usize, column_major: bool) -> Vec<usize> {
    let mut strides = vec![0; shape.len()];
    let mut stride = element_size;
    for step in 0..shape.len() {
        let axis = if column_major { step } else { shape.len() - 1 - step };
        strides[axis] = stride;
        // It can overflow only in an array without elements.
        stride = stride.saturating_mul(shape[axis]);
    }
    strides
}

/// Fills `out`, which is not empty, with the elements of `size` bytes along `axes`, in row-major order.
fn copy_strided(data: &[u8], axes: &[(usize, usize)], size: usize, out: &mut [u8]) {
    #[inline(always)]
    fn copy_elements(data: &[u8], stride: usize, size: usize, out: &mut [u8]) {
        for (index, element) in out.chunks_exact_mut(size).enumerate() {
            element.copy_from_slice(&data[index * stride..][..size]);
        }
    }
    match *axes {
        [] => out.copy_from_slice(&data[..size]),
        [(_, stride)] if stride == size => out.copy_from_slice(&data[..out.len()]),
        [(_, stride)] if size == 4 => copy_elements(data, stride, 4, out),
        [(_, stride)] if size == 8 => copy_elements(data, stride, 8, out),
        [(_, stride)] => copy_elements(data, stride, size, out),
        [(len, stride), ref inner @ ..] => {
            for (index, part) in out.chunks_exact_mut(out.len() / len).enumerate() {
                copy_strided(&data[index * stride..], inner, size, part);
            }
        }
    }
}

fn unpadded(cell: &[u8]) -> &[u8] {
    &cell[..cell.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)]
}

fn to_utf8(cell: &[u8]) -> Result<Bytes, Problem> {
    let text: Option<String> =
        cell.as_chunks().0.iter().map(|&code| char::from_u32(u32::from_le_bytes(code))).collect();
    Ok(Bytes::copy_from_slice(unpadded(text.ok_or_else(|| Problem::invalid("a string is not Unicode"))?.as_bytes())))
}
