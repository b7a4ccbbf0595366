//! Synthetic values of any type, and the tensors by which values of any kind are compared.

use foldhash::HashMap;
use tensorcell_ir::{Dim, Name, Tensor, TensorType, Type, element_count, split_mix};
use tensorcell_ops::{Channel, Error, Ragged, Reader, SelectedRows, Sequence, Value};

use super::samples::{MAX_FIXED_ELEMENTS, Recipe, tensor, unit};

/// The number of items in a sequence, a reader or a channel, and the size of a dynamic axis in them.
const ITEMS: usize = 3;
/// A model that sends more than this many items is not checked.
const CAPACITY: usize = 1 << 12;

/// Makes values of given types. The same calls give the same values.
pub(super) struct Generator {
    pub recipe: Recipe,
    /// The sizes that symbols have in this run.
    pub sizes: HashMap<Dim, usize>,
    /// How many dynamic axes have been given a size.
    pub dynamic_axes: usize,
    /// The readers and channels among the values.
    pub streams: Streams,
    drawn: u64,
    /// How many more elements the value being generated may have.
    elements_left: usize,
}

impl Generator {
    pub fn new(recipe: Recipe, dynamic_axes: usize) -> Self {
        Self {
            recipe,
            sizes: HashMap::default(),
            dynamic_axes,
            streams: Streams::default(),
            drawn: 0,
            elements_left: 0,
        }
    }

    /// A value of this type, if we can make one. `name` is for messages about what a run leaves in it.
    pub fn value(&mut self, name: &Name, ty: &Type) -> Option<Value> {
        self.elements_left = MAX_FIXED_ELEMENTS;
        self.nested(name, ty)
    }

    fn nested(&mut self, name: &Name, ty: &Type) -> Option<Value> {
        // Readers of readers multiply, so even a value without elements counts against the limit.
        self.elements_left = self.elements_left.checked_sub(1 << 12)?;
        let ty = &ty.as_operand();
        let shape = |ty: &TensorType| Some(Vec::from_iter(ty.dims.as_ref()?.iter().map(|dim| self.size(dim))));
        let value = match (ty, ty.elements().and_then(shape)) {
            (Type::Tensor(_), Some(shape)) => self.tensor(ty, &shape)?.into(),
            (Type::Ragged(_, levels), Some(shape)) if shape.len() > *levels => {
                let mut items = shape[0];
                let mut offsets = Vec::new();
                for _ in 0..*levels {
                    self.elements_left = self.elements_left.checked_sub(items)?;
                    // Lengths of 2, 3, 0 and 1 in turn.
                    let ends = Vec::from_iter((0..=items).map(|at| (at / 4 * 6 + [0, 2, 5, 5][at % 4]) as i64));
                    items = ends[items] as usize;
                    offsets.push(Tensor::vector(ends));
                }
                Ragged::new(self.tensor(ty, &[&[items], &shape[levels + 1..]].concat())?, &offsets).ok()?.into()
            }
            (Type::SelectedRows(_), Some(shape)) if shape.first() > Some(&0) => {
                let rows = self.tensor(ty, &[&[3], &shape[1..]].concat())?;
                let last = shape[0] as i64 - 1;
                SelectedRows::new(&Tensor::vector(vec![last, 0, last]), rows, shape[0]).ok()?.into()
            }
            (Type::Optional(held), _) => return self.nested(name, held),
            (Type::Sequence(item), _) => {
                let vector = TensorType::new(item.dtype(), [Dim::Unknown]).into();
                let item = if item.tensor()?.dims.is_some() { &**item } else { &vector };
                let items = (0..ITEMS).map(|_| self.nested(name, item)?.tensor().ok().cloned());
                Sequence::new(item.dtype(), items.collect::<Option<Vec<_>>>()?).ok()?.into()
            }
            (Type::Tuple(fields), _) => Value::Tuple(self.fields(name, fields)?.into()),
            (Type::Reader(fields), _) => {
                let items = (0..ITEMS).map(|_| self.fields(name, fields)).collect::<Option<Vec<_>>>()?;
                Reader::new(fields.to_vec(), items.into_iter().map(Ok::<_, Error>)).into()
            }
            (Type::Channel(item), _) => {
                let channel = Channel::new(Type::clone(item), CAPACITY).ok()?;
                (0..ITEMS).try_for_each(|_| channel.send(&self.nested(name, item)?).ok())?;
                channel.into()
            }
            _ => return None,
        };
        if matches!(value, Value::Reader(_) | Value::Channel(_)) {
            self.streams.0.push((name.clone(), value.clone()));
        }
        Some(value)
    }

    fn fields(&mut self, name: &Name, types: &[Type]) -> Option<Vec<Value>> {
        types.iter().map(|ty| self.nested(name, ty)).collect()
    }

    /// The size of an axis, if it is fixed or this run has shown it.
    pub fn known_size(&self, dim: &Dim) -> Option<usize> {
        dim.known().and_then(|size| size.try_into().ok()).or_else(|| self.sizes.get(dim).copied())
    }

    fn size(&self, dim: &Dim) -> usize {
        self.known_size(dim).unwrap_or(ITEMS)
    }

    /// Integers are 0 or 1, since they may be indices.
    fn tensor(&mut self, ty: &Type, shape: &[usize]) -> Option<Tensor> {
        let count = element_count(shape)?;
        self.elements_left = self.elements_left.checked_sub(count)?;
        let element = |_| {
            self.drawn += 1;
            let bits = split_mix(7, self.drawn);
            if ty.dtype().is_float() { self.recipe.float(unit(bits)) } else { (bits % 2) as f64 }
        };
        tensor(ty.dtype(), shape, (0..count).map(element))
    }
}

/// What a run can change, each with the name of its input.
#[derive(Clone, Default)]
pub(super) struct Streams(Vec<(Name, Value)>);

impl Streams {
    /// For a run that waits: closes the channels that it has emptied, and returns whether there were any.
    pub fn close_empty_channels(&self) -> bool {
        let channels = self.0.iter().filter_map(|(_, stream)| stream.channel().ok());
        channels.filter(|channel| channel.queued() == 0 && !channel.is_closed()).map(Channel::close).count() > 0
    }

    /// Empties them, and returns the tensors that each held.
    pub fn drain(&self) -> Vec<(Name, Vec<Tensor>)> {
        self.0.iter().map(|(name, stream)| (name.clone(), flatten(stream, true))).collect()
    }
}

/// The tensors in a value, with the lengths of its lists. Readers and channels count as empty.
pub(super) fn tensors_in(value: &Value) -> Vec<Tensor> {
    flatten(value, false)
}

/// The same, with what is left in readers and channels.
pub(super) fn drain(value: &Value) -> Vec<Tensor> {
    flatten(value, true)
}

fn flatten(value: &Value, drains: bool) -> Vec<Tensor> {
    let count = |count: usize| Value::from(Tensor::scalar(count as i64));
    let counted = |items: Vec<Value>| [vec![count(items.len())], items].concat();
    let mut pending = vec![value.clone()];
    let mut tensors = Vec::new();
    while let Some(value) = pending.pop() {
        let parts = match value {
            Value::Tensor(tensor) => {
                tensors.push(tensor);
                continue;
            }
            Value::Ragged(it) => it.offset_tensors().chain([it.values().clone()]).map(Value::from).collect(),
            Value::SelectedRows(it) => vec![count(it.height()), it.index_tensor().into(), it.values().clone().into()],
            Value::Tuple(fields) => counted(fields.to_vec()),
            Value::Sequence(sequence) => counted(sequence.iter().cloned().map(Value::from).collect()),
            Value::Reader(reader) if drains => counted(std::iter::from_fn(|| reader.read().ok()?).collect()),
            Value::Channel(channel) if drains => {
                let was_closed = count(channel.is_closed().into());
                channel.close();
                [vec![was_closed], counted(std::iter::from_fn(|| channel.receive().ok()?).collect())].concat()
            }
            _ => vec![count(0)],
        };
        pending.extend(parts.into_iter().rev());
    }
    tensors
}
