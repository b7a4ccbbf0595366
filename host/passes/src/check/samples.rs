//! Seeded inputs for a model of which only the graph is known.

use foldhash::HashMap;
use half::{bf16, f16};
use tensorcell_ir::{DType, Dim, Module, Name, Shape, Tensor, ValueId, element_count, split_mix};

use super::roles::{Role, role};

pub(super) const MAX_ELEMENTS: usize = 1 << 24;
/// A float input of up to this many elements, beside larger inputs, is taken for a setting such as a scale.
const SETTING: usize = 4;

pub(super) type Inputs = Vec<(Name, Tensor)>;

/// One guess at what a model accepts.
#[derive(Clone, Copy)]
pub(super) struct Recipe {
    /// The size of a free first axis.
    batch: usize,
    /// The size of other free axes.
    length: usize,
    /// The size of the axis along which earlier steps are kept. A mask of its own length covers those too.
    past: Option<usize>,
    /// Whether sizes of different names differ, which catches a pass that confuses them.
    distinct: bool,
    /// Whether floats and integers of no known role are positive, as logarithms and divisors need.
    positive: bool,
}

impl Recipe {
    /// Two series, each in the order in which it is tried. Their sizes differ, which catches a pass that takes a free
    /// size for a fixed one.
    pub fn series() -> [Vec<Self>; 2] {
        // The larger lengths are for images and sound, which pass through strides.
        [(1, 11, 4, [32, 64, 224, 1024, 8000]), (2, 7, 3, [16, 96, 256, 1536, 6000])].map(
            |(batch, length, past, larger)| {
                let first = Self { batch, length, past: Some(past), distinct: true, positive: false };
                let even = Self { distinct: false, ..first };
                let mut series = vec![first, even, Self { past: None, ..even }, Self { positive: true, ..even }];
                series.extend(larger.map(|length| Self { length, ..even }));
                series.extend([Self { length: 1, ..even }, Self { batch: length, past: None, ..even }]);
                series.extend([
                    Self { batch: 1, ..even },
                    Self { batch: 1, length: 1, past: None, positive: true, ..even },
                ]);
                series
            },
        )
    }
}

/// Whether a run must be given a tensor for this input. Those of the kinds that ONNX lacks get samples in any case.
pub(super) fn is_required(input: &tensorcell_ir::Value) -> bool {
    input.weight.is_none() && !input.declared.as_ref().is_some_and(|ty| ty.is_beyond_onnx())
}

/// The required inputs, each with its role.
pub(super) struct Sampler<'a> {
    module: &'a Module,
    inputs: Vec<(ValueId, Role)>,
}

impl<'a> Sampler<'a> {
    pub fn new(module: &'a Module) -> Self {
        let required = module[Module::MAIN].inputs.iter().filter(|&&input| is_required(&module[input]));
        Self { module, inputs: required.map(|&input| (input, role(module, input))).collect() }
    }

    pub fn inputs(&self, recipe: &Recipe, seed: u64) -> Result<Inputs, String> {
        let refusal = |input: ValueId| {
            let value = &self.module[input];
            format!("no sample can be made for input {:?} of type {}", value.name, value.fact.ty)
        };
        let shapes = self.shapes(recipe).map_err(refusal)?;
        // Lengths count along the second axis of the first input that has one.
        let length = shapes.iter().find_map(|shape| shape.get(1).copied()).unwrap_or(recipe.length);
        let has_data = shapes.iter().any(|shape| element_count(shape) > Some(SETTING));
        let (mut room, mut drawn) = (MAX_ELEMENTS, 0);
        let sample = |(&(input, role), shape): (&(ValueId, Role), &Shape)| {
            let count = element_count(shape).filter(|&count| count <= room).ok_or_else(|| refusal(input))?;
            room -= count;
            let (value, row) = (&self.module[input], shape.last().copied().unwrap_or(1));
            let is_float = value.fact.dtype().is_float();
            let is_setting = has_data && count <= SETTING && recipe.batch == 1;
            // The first sequence is full, and the others are padded.
            let filled = |sequence: usize, full: usize| full - (sequence % 4) * full / 4;
            let element = |index: usize| {
                drawn += 1;
                let bits = split_mix(seed, drawn);
                let unit = (bits >> 11) as f64 / (1u64 << 53) as f64;
                match role {
                    Role::Index(rows) => (bits % rows) as f64,
                    Role::Mask => f64::from(index % row < filled(index / row, row)),
                    Role::Length => filled(index, length) as f64,
                    _ if is_float && (recipe.positive || is_setting) => 0.25 + 0.75 * unit,
                    // Both signs, and far enough out to meet the bends of activations.
                    _ if is_float => unit * 6. - 3.,
                    _ if recipe.positive => 1.,
                    // A switch is off in one sample and on in the other.
                    _ if count == 1 && value.fact.dtype() == DType::Bool => f64::from(recipe.batch != 1),
                    _ if value.fact.dtype().bits() == 8 && value.fact.dtype() != DType::Bool => (bits % 128) as f64,
                    _ => (bits % if recipe.distinct { 16 } else { 2 }) as f64,
                }
            };
            let tensor = tensor(value.fact.dtype(), shape, (0..count).map(element));
            Ok((value.name.clone(), tensor.ok_or_else(|| refusal(input))?))
        };
        self.inputs.iter().zip(&shapes).map(sample).collect()
    }

    /// Sizes of one name are equal. The error is an input of unknown rank.
    fn shapes(&self, recipe: &Recipe) -> Result<Vec<Shape>, ValueId> {
        let has_past = self.inputs.iter().any(|(_, role)| matches!(role, Role::Past(_)));
        let past = recipe.past.filter(|_| has_past);
        // Masks and vectors come last, and so take their sizes from the data that they describe.
        let mut order = Vec::from_iter(self.inputs.iter().enumerate());
        let rank = |input: ValueId| self.module[input].fact.dims().map(<[Dim]>::len);
        order.sort_by_key(|&(_, &(input, role))| (role == Role::Mask, rank(input) == Some(1)));
        let (mut named, mut lengths) = (HashMap::<&Name, usize>::default(), 0);
        let mut shapes = vec![Shape::new(); order.len()];
        for (place, &(input, role)) in order {
            // As declared, since inference may have kept axes of one name apart.
            let declared = self.module[input].declared.as_deref().ok_or(input)?;
            let dims = declared.tensor().and_then(|ty| ty.dims.as_deref());
            let dims = dims.or(declared.is_pod().then_some(&[])).ok_or(input)?;
            for (axis, dim) in dims.iter().enumerate() {
                let mut choose = || match (role, past) {
                    (Role::Past(own), Some(past)) if own == axis => past,
                    (Role::Mask, Some(past)) if axis > 0 && axis + 1 == dims.len() => past + recipe.length,
                    _ if axis == 0 && (dims.len() > 1 || role == Role::Length) => recipe.batch,
                    _ if recipe.distinct && dim.name().is_some() => {
                        lengths += 1;
                        recipe.length + 2 * ((lengths - 1) % 4)
                    }
                    _ => recipe.length,
                };
                shapes[place].push(match (dim.known().and_then(|size| size.try_into().ok()), dim.name()) {
                    (Some(size), _) => size,
                    (None, Some(name)) => *named.entry(name).or_insert_with(choose),
                    (None, None) => choose(),
                });
            }
        }
        Ok(shapes)
    }
}

pub(super) fn tensor(dtype: DType, shape: &[usize], values: impl Iterator<Item = f64>) -> Option<Tensor> {
    match dtype {
        DType::F64 => Tensor::new(shape, values.collect()),
        DType::F32 => Tensor::new(shape, values.map(|value| value as f32).collect()),
        DType::F16 => Tensor::new(shape, values.map(f16::from_f64).collect()),
        DType::BF16 => Tensor::new(shape, values.map(bf16::from_f64).collect()),
        DType::Bool => Tensor::from_bytes(dtype, shape, values.map(|value| value as u8 & 1).collect()),
        _ if dtype.is_integer() && dtype.bits() >= 8 => {
            let largest = u64::MAX >> (65 - dtype.bits());
            let bytes = |value: f64| (value as u64 & largest).to_le_bytes().into_iter().take(dtype.bits() / 8);
            Tensor::from_bytes(dtype, shape, values.flat_map(bytes).collect())
        }
        _ => return None,
    }
    .ok()
}
