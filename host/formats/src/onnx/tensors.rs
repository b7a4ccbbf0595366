//! Dense and sparse tensors, in and out.

use std::sync::Arc;

use bytes::Bytes;
use tensorcell_ir::{DType, Name, SparseTensor, Tensor, packing};

use super::external::{DataFile, ExternalFiles};
use super::proto::{self, EXTERNAL, Preserved, encoded};
use super::wire::{Rope, decode};
use crate::Problem;

/// Where a tensor occurs, which decides where its name is stored.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A graph's weight, whose name is its value's.
    Weight,
    Attribute,
}

/// Bits per entry in the integer field that holds elements of this type. 2-bit and 4-bit types are already packed into
/// bytes there.
fn entry_bits(dtype: DType) -> usize {
    if matches!(dtype.bits(), 2 | 4) { 8 } else { dtype.bits() }
}

fn shape(dims: &[i64]) -> Result<Vec<usize>, Problem> {
    let sizes = dims.iter().map(|&size| usize::try_from(size).ok()).collect::<Option<_>>();
    sizes.ok_or_else(|| Problem::invalid(format!("shape {dims:?} has a negative size")))
}

fn dims(shape: &[usize]) -> Vec<i64> {
    shape.iter().map(|&size| size as i64).collect()
}

pub fn read(message: &Bytes, role: Role, folder: &mut ExternalFiles) -> Result<(Name, Tensor), Problem> {
    let (mut message, mut unparsed) = decode::<proto::Tensor>(message)?;
    let name = std::mem::take(&mut message.name);
    // Record an explicit `data_location = DEFAULT`, as ONNX's own loader does, unless an earlier save already did.
    let default_location = [(proto::Tensor::LOCATION << 3) as u8, 0];
    if message.location == EXTERNAL && !unparsed.ends_with(&default_location) {
        unparsed.extend(default_location);
    }
    let typed = message.raw.is_none() && message.location != EXTERNAL;
    let tensor = elements(message, folder).map_err(|problem| problem.within(format_args!("tensor {name:?}")))?;
    let kept_name = if role == Role::Weight { String::new() } else { name.clone() };
    let preserved = Preserved { unparsed: unparsed.into(), name: kept_name, typed, ..Preserved::default() };
    Ok((name.into(), tensor.with_extra(encoded(&preserved))))
}

fn elements(message: proto::Tensor, folder: &mut ExternalFiles) -> Result<Tensor, Problem> {
    let shape = shape(&message.dims)?;
    let Some(dtype) = DType::from_number(message.dtype.into()).filter(|&dtype| dtype != DType::Undefined) else {
        return Err(Problem::invalid(format!("element type {} is unknown to this version", message.dtype)));
    };
    let joined = |pieces: Vec<Bytes>| if let [whole] = &pieces[..] { whole.clone() } else { pieces.concat().into() };
    let bits = entry_bits(dtype);
    let bytes = match (dtype, message.raw) {
        (DType::String, _) => return Ok(Tensor::from_strings(&shape, message.strings)?),
        _ if message.location == EXTERNAL => folder.read(&message.external, crate::byte_size(dtype.bits(), &shape)?)?,
        (_, Some(raw)) if !raw.is_empty() => raw,
        (DType::F32 | DType::C64, _) => joined(message.floats),
        (DType::F64 | DType::C128, _) => joined(message.doubles),
        (DType::I64, _) => packing::pack(bits, message.int64s.into_iter().map(|entry| entry as u64)).into(),
        (DType::U32 | DType::U64, _) => packing::pack(bits, message.uint64s.into_iter()).into(),
        _ => packing::pack(bits, message.int32s.into_iter().map(|entry| entry as u64)).into(),
    };
    Ok(Tensor::from_bytes(dtype, &shape, folder.copy_if_small(bytes, message.location == EXTERNAL))?)
}

/// `name` is given for a graph's weight. With a `data` file, large elements go there.
pub fn write(tensor: &Tensor, name: Option<&str>, data: Option<&mut DataFile>) -> Rope {
    let preserved = Preserved::of(tensor.extra());
    let dtype = tensor.dtype();
    let name = name.map_or(preserved.name, str::to_owned);
    let mut message = proto::Tensor { dims: dims(tensor.shape()), dtype: dtype as i32, name, ..Default::default() };
    let bits = entry_bits(dtype);
    let entries = || {
        let bytes = tensor.bytes();
        let count = if bits == dtype.bits() { tensor.len() } else { bytes.len() };
        (0..count).map(move |index| packing::unpack(bits, bytes, index))
    };
    let mut shared = None;
    match dtype {
        DType::String => message.strings = tensor.strings().unwrap_or_default().to_vec(),
        _ if let Some(external_data) = data.and_then(|data| data.store(tensor)) => {
            message.external = external_data;
            message.location = EXTERNAL;
        }
        _ if !preserved.typed => shared = Some(proto::Tensor::RAW),
        _ if tensor.is_empty() => {}
        DType::F32 | DType::C64 => shared = Some(proto::Tensor::FLOATS),
        DType::F64 | DType::C128 => shared = Some(proto::Tensor::DOUBLES),
        DType::I64 => message.int64s = entries().map(|entry| entry as i64).collect(),
        DType::U32 | DType::U64 => message.uint64s = entries().collect(),
        DType::I8 => message.int32s = entries().map(|entry| (entry as i8).into()).collect(),
        DType::I16 => message.int32s = entries().map(|entry| (entry as i16).into()).collect(),
        _ => message.int32s = entries().map(|entry| entry as i32).collect(),
    }
    let mut rope = Rope::new(&preserved.unparsed).with(&message);
    if let Some(tag) = shared {
        rope.share(tag, tensor);
    }
    rope
}

/// A sparse tensor's name is that of its values.
pub fn read_sparse(
    message: &Bytes,
    role: Role,
    folder: &mut ExternalFiles,
) -> Result<(Name, Arc<SparseTensor>), Problem> {
    let (message, _) = decode::<proto::Sparse>(message)?;
    let (name, values) = read(&message.values.unwrap_or_default(), role, folder)?;
    let (_, indices) = read(&message.indices.unwrap_or_default(), Role::Attribute, folder)?;
    Ok((name, Arc::new(SparseTensor { shape: shape(&message.dims)?.into(), values, indices })))
}

/// Always in the model's own file, since ONNX's loader looks for external data in dense tensors only.
pub fn write_sparse(sparse: &SparseTensor, name: Option<&str>) -> Rope {
    let mut rope = Rope::new(&[]).with(&proto::Sparse { dims: dims(&sparse.shape), ..Default::default() });
    rope.nest(proto::Sparse::VALUES, write(&sparse.values, name, None));
    rope.nest(proto::Sparse::INDICES, write(&sparse.indices, None, None));
    rope
}
