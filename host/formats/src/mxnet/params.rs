//! Parameter files: a list of arrays, and then a list of their names. All numbers are little-endian.

use std::io::{self, Write};

use bytes::{Buf, Bytes};
use tensorcell_ir::{DType, Tensor};

use crate::{Problem, byte_size};

const LIST_MAGIC: u64 = 0x112;
/// Sizes take 64 bits. Before this version there was no magic number, and they took 32.
const V1: u32 = 0xF993_FAC8;
/// Adds a storage type.
const V2: u32 = 0xF993_FAC9;
/// Shapes have NumPy's semantics, so rank 0 is a scalar and not an absent array.
const V3: u32 = 0xF993_FACA;
const MAX_RANK: usize = 64;

/// In the order of MXNet's numbers for them.
pub const DTYPES: [DType; 13] = {
    use DType::*;
    [F32, F64, F16, U8, I32, I8, I64, Bool, I16, U16, U32, U64, BF16]
};

#[derive(Debug, Clone)]
pub struct Array {
    /// With its `arg:` or `aux:`, if it has one.
    pub key: String,
    /// The dense tensor, or else why there is none: "sparse" or "absent".
    pub tensor: Result<Tensor, &'static str>,
    /// The array's encoding in a file, in two pieces so that a tensor's bytes need no copy.
    record: [Bytes; 2],
}

impl Array {
    pub fn new(key: String, tensor: &Tensor, numpy_shapes: bool) -> Result<Self, Problem> {
        let Some(flag) = DTYPES.iter().position(|&dtype| dtype == tensor.dtype()) else {
            return Err(Problem::invalid(format!("{key:?} is {}, an element type that MXNet lacks", tensor.ty())));
        };
        let shape = if tensor.shape().is_empty() && !numpy_shapes { &[1] } else { tensor.shape() };
        let dense = 0;
        let cpu = [1, 0];
        let words = |words: &[u32]| Vec::from_iter(words.iter().flat_map(|read_u32| read_u32.to_le_bytes()));
        let mut head = words(&[if numpy_shapes { V3 } else { V2 }, dense, shape.len() as u32]);
        head.extend(shape.iter().flat_map(|&size| (size as u64).to_le_bytes()));
        head.extend(words(&[cpu[0], cpu[1], flag as u32]));
        Ok(Self { key, tensor: Ok(tensor.clone()), record: [head.into(), tensor.loaded().bytes().clone()] })
    }

    /// The name of its variable.
    pub fn name(&self) -> &str {
        self.key.strip_prefix("arg:").or(self.key.strip_prefix("aux:")).unwrap_or(&self.key)
    }
}

struct Reader(Bytes);

impl Reader {
    fn take(&mut self, len: usize) -> Result<Bytes, Problem> {
        if len > self.0.len() {
            let left = self.0.len();
            return Err(Problem::invalid(format!("the file is cut short: {len} bytes should follow, and {left} do")));
        }
        Ok(self.0.split_to(len))
    }

    fn read_u32(&mut self) -> Result<u32, Problem> {
        Ok(self.take(4)?.get_u32_le())
    }

    fn size(&mut self) -> Result<usize, Problem> {
        Ok(usize::try_from(self.take(8)?.get_u64_le()).unwrap_or(usize::MAX))
    }

    fn sizes(&mut self, rank: u32, wide: bool) -> Result<Vec<usize>, Problem> {
        if rank as usize > MAX_RANK {
            return Err(Problem::invalid(format!("it is damaged, or of an unknown version ({rank:#x})")));
        }
        (0..rank).map(|_| if wide { self.size() } else { Ok(self.read_u32()? as usize) }).collect()
    }

    fn shape(&mut self) -> Result<Vec<usize>, Problem> {
        let rank = self.read_u32()?;
        self.sizes(rank, true)
    }

    fn dtype(&mut self) -> Result<DType, Problem> {
        let flag = self.read_u32()?;
        DTYPES.get(flag as usize).copied().ok_or_else(|| Problem::invalid(format!("element type {flag} is unknown")))
    }

    fn elements(&mut self, dtype: DType, shape: &[usize]) -> Result<Tensor, Problem> {
        Ok(Tensor::from_bytes(dtype, shape, self.take(byte_size(dtype.bits(), shape)?)?)?)
    }

    fn array(&mut self) -> Result<Result<Tensor, &'static str>, Problem> {
        let magic = self.read_u32()?;
        // The storage type is also the number of index arrays: 0 for dense, 1 for row-sparse and 2 for CSR.
        let indexes = if matches!(magic, V2 | V3) { self.read_u32()? } else { 0 };
        let stored = match indexes {
            0 => None,
            1 | 2 => Some(self.shape()?),
            u32::MAX => return self.read_u32().map(|_| Err("absent")),
            _ => return Err(Problem::invalid(format!("storage type {indexes} is unknown"))),
        };
        let wide = matches!(magic, V1 | V2 | V3);
        let rank = if wide { self.read_u32()? } else { magic };
        if rank == if magic == V3 { u32::MAX } else { 0 } {
            return Ok(Err("absent"));
        }
        let shape = self.sizes(rank, wide)?;
        let _device = self.take(8)?;
        let dtype = self.dtype()?;
        let indexes = (0..indexes).map(|_| Ok((self.dtype()?, self.shape()?))).collect::<Result<Vec<_>, Problem>>()?;
        let values = self.elements(dtype, stored.as_ref().unwrap_or(&shape))?;
        for (dtype, shape) in &indexes {
            self.elements(*dtype, shape)?;
        }
        // Stored rows are in order, so an array that has them all is dense.
        Ok(if indexes.len() < 2 && values.shape() == shape { Ok(values) } else { Err("sparse") })
    }
}

/// The arrays share `bytes`.
pub fn read(bytes: &Bytes) -> Result<Vec<Array>, Problem> {
    if !bytes.starts_with(&LIST_MAGIC.to_le_bytes()) {
        return Err(Problem::invalid("it is not an MXNet parameter file"));
    }
    let mut reader = Reader(bytes.clone());
    reader.take(16)?;
    let count = reader.size()?;
    let mut arrays = Vec::new();
    for index in 0..count {
        let start = reader.0.clone();
        let tensor = reader.array().map_err(|problem| problem.within(format_args!("array {index} of {count}")))?;
        let record = [start.slice(..start.len() - reader.0.len()), Bytes::new()];
        arrays.push(Array { key: String::new(), tensor, record });
    }
    if reader.size()? != count {
        return Err(Problem::invalid("its arrays do not each have a name; save a dictionary, not a list"));
    }
    for array in &mut arrays {
        let len = reader.size()?;
        let key = String::from_utf8(reader.take(len)?.into());
        array.key = key.map_err(|_| Problem::invalid("the name of an array is not UTF-8"))?;
    }
    Ok(arrays)
}

pub fn write(arrays: &[Array], out: &mut impl Write) -> io::Result<()> {
    let count = (arrays.len() as u64).to_le_bytes();
    out.write_all([LIST_MAGIC.to_le_bytes(), [0; 8], count].as_flattened())?;
    arrays.iter().flat_map(|array| &array.record).try_for_each(|piece| out.write_all(piece))?;
    out.write_all(&count)?;
    for Array { key, .. } in arrays {
        out.write_all(&(key.len() as u64).to_le_bytes())?;
        out.write_all(key.as_bytes())?;
    }
    Ok(())
}
