//! Converts between the WIT's records and variants and their counterparts in the IR, and charges for the copies.

use tensorcell_ir::{self as ir, Bytes, DType, Dim};
use tensorcell_sandbox::{ErrorKind, HostResult, Meter};

use crate::wit::graph::{AttributeValue, Dimension, Tensor};

/// No real tensor has more axes, and every type rule pays for each.
const MAX_RANK: usize = 64;
/// The host copies names into formulas, messages and reports, and compares them, without counting their bytes.
const MAX_NAME_BYTES: usize = 16 << 10;
/// Copies of a module, such as those of the numeric check, share its tensors but not its lists.
const LIST_COPIES: usize = 3;

/// Charges for a copy that is about to go to the guest, and refuses one that could not fit there.
pub(crate) fn charge_copy(meter: &mut Meter, bytes: usize) -> HostResult<()> {
    meter.charge(bytes as u64)?;
    meter.allocate(bytes)?;
    meter.release(bytes);
    Ok(())
}

/// Charges for data from the guest that the model will keep.
pub(crate) fn charge_kept(meter: &mut Meter, bytes: usize) -> HostResult<()> {
    meter.charge(bytes as u64)?;
    meter.allocate(bytes)
}

/// Checks and charges for a name that the model will keep.
pub(crate) fn charge_name(meter: &mut Meter, name: &str) -> HostResult<()> {
    if name.len() > MAX_NAME_BYTES {
        return Err(ErrorKind::misuse(format!("a name has at most {MAX_NAME_BYTES} bytes, not {}", name.len())));
    }
    charge_kept(meter, name.len())
}

pub(crate) fn text(meter: &mut Meter, text: &str) -> HostResult<String> {
    charge_copy(meter, text.len()).map(|()| text.to_owned())
}

pub(crate) fn element_type(number: u32) -> HostResult<DType> {
    let known = DType::from_number(number.into()).filter(|&dtype| dtype != DType::Undefined);
    known.ok_or_else(|| ErrorKind::misuse(format!("{number} is not an element type")))
}

pub(crate) fn check_rank(rank: usize) -> HostResult<()> {
    if rank > MAX_RANK {
        Err(ErrorKind::misuse(format!("a shape has at most {MAX_RANK} axes, not {rank}")))
    } else {
        Ok(())
    }
}

pub(crate) fn shape(sizes: &[u64]) -> HostResult<ir::Shape> {
    check_rank(sizes.len())?;
    sizes.iter().map(|&size| usize::try_from(size).map_err(ErrorKind::misuse)).collect()
}

impl Dimension {
    pub fn from_ir(meter: &mut Meter, dim: &Dim) -> HostResult<Self> {
        Ok(match dim {
            Dim::Known(size) => Self::Fixed(*size),
            Dim::Symbolic(_) => Self::Symbolic(text(meter, &dim.to_string())?),
            Dim::Unknown => Self::Unknown,
        })
    }

    pub fn list(meter: &mut Meter, dims: &[Dim]) -> HostResult<Vec<Self>> {
        meter.charge_each(dims.len(), 5 * crate::editor::FUEL_PER_VISIT)?;
        dims.iter().map(|dim| Self::from_ir(meter, dim)).collect()
    }

    /// The shape of a type that the model will keep.
    pub fn shape_into_ir(meter: &mut Meter, dims: Vec<Self>) -> HostResult<ir::Dims> {
        check_rank(dims.len())?;
        charge_kept(meter, 256 * dims.len())?;
        dims.into_iter().map(|dim| dim.into_ir(meter)).collect()
    }

    pub fn into_ir(self, meter: &mut Meter) -> HostResult<Dim> {
        match self {
            Self::Fixed(size @ 0..) => Ok(Dim::Known(size)),
            Self::Fixed(size) => Err(ErrorKind::misuse(format!("{size} is not a size"))),
            Self::Symbolic(name) => charge_name(meter, &name).map(|()| Dim::named(name)),
            Self::Unknown => Ok(Dim::Unknown),
        }
    }
}

impl Tensor {
    pub fn from_ir(meter: &mut Meter, tensor: &ir::Tensor) -> HostResult<Option<Self>> {
        if tensor.dtype() == DType::String {
            return Ok(None);
        }
        charge_copy(meter, tensor.byte_size())?;
        let shape = tensor.shape().iter().map(|&size| size as u64).collect();
        let data = tensorcell_arrays::load(meter, tensor)?.bytes().to_vec();
        tensor.evict();
        Ok(Some(Self { element_type: tensor.dtype() as u32, shape, data }))
    }

    pub fn into_ir(self, meter: &mut Meter) -> HostResult<ir::Tensor> {
        charge_kept(meter, self.data.len() + 8 * self.shape.len())?;
        let dtype = element_type(self.element_type)?;
        if dtype == DType::Bool && self.data.iter().any(|&byte| byte > 1) {
            return Err(ErrorKind::misuse("a boolean is 0 or 1"));
        }
        ir::Tensor::from_bytes(dtype, &shape(&self.shape)?, self.data.into()).map_err(ErrorKind::misuse)
    }
}

impl AttributeValue {
    /// Nothing for a value that is not plain data.
    pub fn from_ir(meter: &mut Meter, value: &ir::AttributeValue) -> HostResult<Option<Self>> {
        use ir::AttributeValue as Ir;
        charge_copy(meter, attribute_size(value))?;
        let lossy = |bytes: &Bytes| String::from_utf8_lossy(bytes).into_owned();
        Ok(match value {
            Ir::Int(number) => Some(Self::Integer(*number)),
            Ir::Float(number) => Some(Self::Real(*number)),
            Ir::String(bytes) => Some(Self::Text(lossy(bytes))),
            Ir::Tensor(tensor) => Tensor::from_ir(meter, tensor)?.map(Self::Tensor),
            Ir::Ints(numbers) => Some(Self::Integers(numbers.clone())),
            Ir::Floats(numbers) => Some(Self::Reals(numbers.clone())),
            Ir::Strings(strings) => Some(Self::Texts(strings.iter().map(lossy).collect())),
            _ => None,
        })
    }

    pub fn into_ir(self, meter: &mut Meter) -> HostResult<ir::AttributeValue> {
        use ir::AttributeValue as Ir;
        if let Self::Texts(texts) = &self {
            // Each has an allocation of its own, and is held twice while it is converted.
            charge_kept(meter, 64 * texts.len())?;
        }
        let value = match self {
            Self::Integer(number) => Ir::Int(number),
            Self::Real(number) => Ir::Float(number),
            Self::Text(text) => Ir::String(text.into()),
            Self::Tensor(tensor) => Ir::Tensor(tensor.into_ir(meter)?),
            Self::Integers(numbers) => Ir::Ints(numbers),
            Self::Reals(numbers) => Ir::Floats(numbers),
            Self::Texts(texts) => Ir::Strings(texts.into_iter().map(Bytes::from).collect()),
        };
        charge_kept(meter, attribute_size(&value))?;
        if matches!(value, Ir::Ints(_) | Ir::Floats(_) | Ir::Strings(_)) {
            meter.allocate(LIST_COPIES * attribute_size(&value))?;
        }
        Ok(value)
    }
}

/// The bytes that an attribute takes, apart from any tensor.
pub(crate) fn attribute_size(value: &ir::AttributeValue) -> usize {
    size_of::<ir::Attribute>()
        + match value {
            ir::AttributeValue::String(bytes) => bytes.len(),
            ir::AttributeValue::Ints(numbers) => size_of_val(&numbers[..]),
            ir::AttributeValue::Floats(numbers) => size_of_val(&numbers[..]),
            ir::AttributeValue::Strings(strings) => strings.iter().map(|bytes| size_of::<Bytes>() + bytes.len()).sum(),
            _ => 0,
        }
}
