//! Safetensors files: the length of a JSON header, the header, and the tensors' bytes.

use std::collections::BTreeMap;
use std::path::Path;

use bytes::Bytes;
use serde::Deserialize;
use tensorcell_ir::{Backing, DType, Tensor, memory};

use crate::error::at;
use crate::{Error, Origin, Problem, file};

/// The limit of the format's own reader.
const MAX_HEADER_BYTES: usize = 100_000_000;

#[derive(Deserialize)]
struct Entry {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (usize, usize),
}

/// Reads every tensor, in the order of their names. They may be slices of a map, which the origin holds.
pub fn read(path: &Path) -> Result<(Vec<(String, Tensor)>, Origin), Error> {
    at(path, || {
        let (bytes, map) = file::map(path)?;
        let tensors = Backing::from_iter(map.clone()).reading(|| decode(&bytes))??;
        let model = Some(file::real_path(path));
        Ok((tensors, Origin { model, mapped: Vec::from_iter(map), ..Origin::default() }))
    })
}

fn decode(bytes: &Bytes) -> Result<Vec<(String, Tensor)>, Problem> {
    let damaged =
        |why: &dyn std::fmt::Display| Problem::invalid(format!("it is no safetensors file, or is damaged: {why}"));
    let length = bytes.first_chunk().and_then(|length| usize::try_from(u64::from_le_bytes(*length)).ok());
    let header = length.filter(|&length| length <= MAX_HEADER_BYTES).and_then(|length| bytes[8..].get(..length));
    let header = memory::copy(header.ok_or_else(|| damaged(&"it has no complete header"))?);
    let data = bytes.slice(8 + header.len()..);
    let mut entries: BTreeMap<String, serde_json::Value> =
        serde_json::from_slice(&header).map_err(|error| damaged(&error))?;
    entries.remove("__metadata__");
    let tensor = |entry: serde_json::Value| {
        let Entry { dtype, shape, data_offsets: (start, end) } =
            serde_json::from_value(entry).map_err(|error| damaged(&error))?;
        let slice = data.get(start..end).ok_or_else(|| damaged(&"the data lies outside the file"))?;
        let dtype = element_type(&dtype).ok_or_else(|| Problem::invalid(format!("{dtype:?} is no supported type")))?;
        Ok::<_, Problem>(Tensor::from_bytes(dtype, &shape, data.slice_ref(slice))?)
    };
    let named = |(name, entry): (String, _)| match tensor(entry) {
        Ok(tensor) => Ok((name, tensor)),
        Err(problem) => Err(problem.within(format_args!("tensor {name:?}"))),
    };
    entries.into_iter().map(named).collect()
}

fn element_type(name: &str) -> Option<DType> {
    match name {
        "F8_E4M3" => Some(DType::F8E4M3FN),
        "F8_E5M2" => Some(DType::F8E5M2),
        _ => DType::from_name(&name.to_ascii_lowercase()).filter(|dtype| dtype.bits() >= 8),
    }
}
