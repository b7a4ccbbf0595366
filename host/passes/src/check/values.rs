//! Samples of the kinds of values that ONNX lacks, and the tensors by which such values are compared.

use foldhash::HashMap;
use tensorcell_ir::{Dim, Module, Name, Tensor, TensorType, Type, element_count, split_mix};
use tensorcell_ops::{Channel, Error, Ragged, Reader, Result, SelectedRows, Value};

use super::samples::{Inputs, MAX_ELEMENTS, tensor};

/// The size of a free axis, and the number of items in a reader or a channel.
const FEW: usize = 3;
/// A model that sends more than this many items is not checked.
const CAPACITY: usize = 1 << 12;

/// The same values for every module with the same inputs.
pub(super) struct Samples {
    /// The sizes that the dense inputs give to names.
    sizes: HashMap<Name, usize>,
    drawn: u64,
    room: usize,
    /// What a run can change, each with the name of its input.
    streams: Vec<(Name, Value)>,
}

impl Samples {
    /// Gives all inputs of a run: `dense`, and samples for the others.
    pub fn around(module: &Module, dense: &Inputs) -> Result<(Self, Vec<(Name, Value)>)> {
        let mut samples = Self { sizes: HashMap::default(), drawn: 0, room: MAX_ELEMENTS, streams: Vec::new() };
        let declared = module[Module::MAIN]
            .inputs
            .iter()
            .filter_map(|&it| Some((&module[it].name, module[it].declared.as_deref()?)));
        for (name, ty) in declared.clone() {
            let shape = dense.iter().find(|(given, _)| given == name).map_or(&[][..], |(_, tensor)| tensor.shape());
            let dims = ty.tensor().and_then(|ty| ty.dims.as_deref()).unwrap_or_default();
            samples.sizes.extend(dims.iter().zip(shape).filter_map(|(dim, &size)| Some((dim.name()?.clone(), size))));
        }
        let mut inputs = Vec::from_iter(dense.iter().map(|(name, tensor)| (name.clone(), tensor.clone().into())));
        for (name, ty) in declared.filter(|(_, ty)| ty.is_beyond_onnx()) {
            inputs.push((name.clone(), samples.value(name, ty)?));
        }
        Ok((samples, inputs))
    }

    fn value(&mut self, input: &Name, ty: &Type) -> Result<Value> {
        let refusal = || Error::Unsupported(format!("a sample of {ty} for input {input:?}"));
        // Readers of readers multiply, so even a value without elements takes room.
        self.room = self.room.checked_sub(256).ok_or_else(refusal)?;
        let shape = |ty: &TensorType| Some(Vec::from_iter(ty.dims.as_ref()?.iter().map(|dim| self.size(dim))));
        let (ty, shape) = (&ty.believed(), ty.believed().elements().and_then(shape));
        let value = match (ty, shape) {
            (Type::Tensor(_), Some(shape)) => self.tensor(ty, &shape).ok_or_else(refusal)?.into(),
            (Type::Ragged(_, levels), Some(shape)) if shape.len() > *levels => {
                let (mut items, mut offsets) = (shape[0], Vec::new());
                for _ in 0..*levels {
                    self.room = self.room.checked_sub(items).ok_or_else(refusal)?;
                    // Lengths of 2, 3, 0 and 1 in turn.
                    let ends = Vec::from_iter((0..=items).map(|at| (at / 4 * 6 + [0, 2, 5, 5][at % 4]) as i64));
                    items = ends[items] as usize;
                    offsets.push(Tensor::vector(ends));
                }
                let rows = self.tensor(ty, &[&[items], &shape[levels + 1..]].concat()).ok_or_else(refusal)?;
                Ragged::new(rows, &offsets)?.into()
            }
            (Type::SelectedRows(_), Some(shape)) if shape.first() > Some(&0) => {
                let rows = self.tensor(ty, &[&[3], &shape[1..]].concat()).ok_or_else(refusal)?;
                let last = shape[0] as i64 - 1;
                SelectedRows::new(&Tensor::vector(vec![last, 0, last]), rows, shape[0])?.into()
            }
            (Type::Tuple(fields), _) => Value::Tuple(self.fields(input, fields)?.into()),
            (Type::Reader(fields), _) => {
                let items = (0..FEW).map(|_| self.fields(input, fields)).collect::<Result<Vec<_>>>()?;
                Reader::new(fields.to_vec(), items.into_iter().map(Ok::<_, Error>)).into()
            }
            (Type::Channel(item), _) => {
                let channel = Channel::new(Type::clone(item), CAPACITY)?;
                (0..FEW).try_for_each(|_| channel.send(&self.value(input, item)?))?;
                channel.into()
            }
            _ => return Err(refusal()),
        };
        self.streams
            .extend(matches!(value, Value::Reader(_) | Value::Channel(_)).then(|| (input.clone(), value.clone())));
        Ok(value)
    }

    fn fields(&mut self, input: &Name, types: &[Type]) -> Result<Vec<Value>> {
        types.iter().map(|ty| self.value(input, ty)).collect()
    }

    fn size(&self, dim: &Dim) -> usize {
        let fixed = dim.known().and_then(|size| size.try_into().ok());
        fixed.or_else(|| self.sizes.get(dim.name()?).copied()).unwrap_or(FEW)
    }

    /// Integers are 0 or 1, since they may be indices.
    fn tensor(&mut self, ty: &Type, shape: &[usize]) -> Option<Tensor> {
        let count = element_count(shape)?;
        self.room = self.room.checked_sub(count)?;
        let element = |_| {
            self.drawn += 1;
            let bits = split_mix(7, self.drawn);
            if ty.dtype().is_float() { (bits % 6001) as f64 / 1000. - 3. } else { (bits % 2) as f64 }
        };
        tensor(ty.dtype(), shape, (0..count).map(element))
    }

    /// For a run that waits: closes the channels that it has emptied, and says whether there were any.
    pub fn end_channels(&self) -> bool {
        let channels = self.streams.iter().filter_map(|(_, stream)| stream.channel().ok());
        channels.filter(|channel| channel.queued() == 0 && !channel.is_closed()).map(Channel::close).count() > 0
    }

    /// The tensors in the outputs and those left in the inputs' readers and channels, each with what messages call it.
    pub fn results<'a>(self, outputs: impl Iterator<Item = (&'a Name, Value)>) -> Result<Vec<(String, Tensor)>> {
        let outputs = outputs.map(|(name, value)| (format!("output {name:?}"), value));
        let streams = self.streams.into_iter().map(|(name, stream)| (format!("what is left in {name:?}"), stream));
        let (mut pending, mut tensors) = (Vec::from_iter(outputs.chain(streams)), Vec::new());
        pending.reverse();
        while let Some((label, value)) = pending.pop() {
            let count = |count: usize| Value::from(Tensor::scalar(count as i64));
            let counted = |items: Vec<Value>| [vec![count(items.len())], items].concat();
            let parts = match value {
                Value::Tensor(tensor) => {
                    tensors.push((label, tensor));
                    continue;
                }
                Value::Ragged(it) => it.offset_tensors().chain([it.values().clone()]).map(Value::from).collect(),
                Value::SelectedRows(it) => {
                    vec![count(it.height()), it.index_tensor().into(), it.values().clone().into()]
                }
                Value::Tuple(fields) => counted(fields.to_vec()),
                Value::Sequence(sequence) => counted(sequence.iter().cloned().map(Value::from).collect()),
                Value::Reader(reader) => {
                    counted(std::iter::from_fn(|| reader.read().transpose()).collect::<Result<_>>()?)
                }
                Value::Channel(channel) => {
                    let was_closed = count(channel.is_closed().into());
                    channel.close();
                    let items = std::iter::from_fn(|| channel.receive().transpose()).collect::<Result<_>>()?;
                    [vec![was_closed], counted(items)].concat()
                }
                _ => vec![count(0)],
            };
            pending.extend(parts.into_iter().rev().map(|part| (label.clone(), part)));
        }
        Ok(tensors)
    }
}
