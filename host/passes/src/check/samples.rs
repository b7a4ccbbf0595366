//! Seeded sample inputs, generated from the model's graph alone.

use foldhash::HashMap;
use half::{bf16, f16};
use tensorcell_ir::{DType, Dim, Module, Name, Shape, Tensor, ValueId, element_count, split_mix};

use super::prepared::Prepared;
use super::roles::{Role, role};

/// The most elements in all inputs with dynamic axes, whose sizes are guesses.
const MAX_ELEMENTS: usize = 1 << 24;
/// The most elements in a value whose size the model fixes.
pub(super) const MAX_FIXED_ELEMENTS: usize = 1 << 28;
/// A float input of up to this many elements, beside larger inputs, is assumed to be a parameter such as a scale.
const MAX_PARAMETER_ELEMENTS: usize = 4;
/// Up to this many dynamic axes each get a sample in which they alone have size 1.
const SEPARATE_AXES: usize = 8;

/// The rows of a table that may be special. Negative ones count from its end.
const SPECIAL_ROWS: std::ops::Range<i64> = -32..128;

pub(super) type Inputs = Vec<(Name, Tensor)>;

/// How the sizes of dynamic axes depart from a recipe's batch and length. Axes are numbered as they are met.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Variation {
    #[default]
    None,
    /// No two neighbours are equal.
    Unequal,
    /// The axes whose numbers have these bits under this mask have size 1.
    Ones { mask: usize, bits: usize },
}

/// The sizes and signs of one sample: a guess at what the model accepts.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Recipe {
    /// The size of a dynamic first axis.
    pub batch: usize,
    /// The size of other dynamic axes.
    pub length: usize,
    /// The size of the axis along which earlier steps are kept. A mask of its own length covers those too.
    past: Option<usize>,
    /// Whether lengths of different names differ, which catches a pass that confuses them.
    distinct: bool,
    /// Whether floats and integers of no known role are positive, as logarithms and divisors need.
    positive: bool,
    variation: Variation,
    /// Where indices start that run through their table in order. Negative ones count from its end.
    first_index: Option<i64>,
    seed: u64,
}

impl Recipe {
    /// Two series, each in the order in which it is tried. Their sizes differ, which catches a pass that treats a
    /// dynamic dimension as fixed.
    pub fn series() -> [Vec<Self>; 2] {
        // The larger lengths are for images and sound, which pass through strides.
        [(0, 1, 11, 4, [32, 64, 224, 1024, 8000]), (1, 2, 7, 3, [16, 96, 256, 1536, 6000])].map(
            |(seed, batch, length, past, larger)| {
                let first = Self { batch, length, past: Some(past), distinct: true, seed, ..Self::default() };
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

    /// Other sizes for the `dynamic_axes` of a recipe that suits the model. Of any two axes, each has size 1 in a
    /// sample in which the other has not, which catches a pass that overlooks broadcasting.
    pub fn variations(self, dynamic_axes: usize) -> Vec<Self> {
        let ones = match dynamic_axes {
            0 => return Vec::new(),
            1..=SEPARATE_AXES => {
                Vec::from_iter((0..dynamic_axes).map(|bits| Variation::Ones { mask: usize::MAX, bits }))
            }
            _ => {
                let masks = (0..=(dynamic_axes - 1).ilog2()).map(|bit| 1 << bit);
                masks.flat_map(|mask| [0, mask].map(|bits| Variation::Ones { mask, bits })).collect()
            }
        };
        let unequal = (dynamic_axes > 1).then_some(Variation::Unequal);
        let varied = ones.into_iter().chain(unequal).map(|variation| Self { variation, ..self });
        varied.chain([Self { length: 1, distinct: false, ..self }]).collect()
    }

    /// The same with this size for the first axes, and for the others.
    pub fn with_size(self, size: usize) -> [Self; 2] {
        [Self { batch: 1, length: size, distinct: false, ..self }, Self { batch: size, ..self }]
    }

    pub fn with_length(self, length: usize) -> Self {
        Self { length, ..self }
    }

    /// The same with indices that run through their table from this one.
    pub fn with_first_index(self, first: i64) -> Self {
        Self { first_index: Some(first), ..self }
    }

    /// The size of the dynamic axis with this number, which would otherwise be `usual`.
    pub fn size(&self, number: usize, usual: usize) -> usize {
        match self.variation {
            Variation::Ones { mask, bits } if number & mask == bits => 1,
            Variation::Unequal => usual + 1 + number % 5,
            _ => usual,
        }
    }

    /// A float from a number between 0 and 1.
    pub fn float(&self, unit: f64) -> f64 {
        // Both signs, and large enough to reach the nonlinear range of activations.
        if self.positive { 0.25 + 0.75 * unit } else { unit * 6. - 3. }
    }
}

/// A number between 0 and 1 from random bits.
pub(super) fn unit(bits: u64) -> f64 {
    (bits >> 11) as f64 / (1u64 << 53) as f64
}

/// Whether a run must be given a tensor for this input. Those of the kinds that ONNX lacks get samples in any case.
pub(super) fn is_required(input: &tensorcell_ir::Value) -> bool {
    input.weight.is_none() && !input.declared.as_ref().is_some_and(|ty| ty.is_non_onnx())
}

/// Tensors for a model's inputs. A run synthesises the inputs that are not among them.
#[derive(Clone)]
pub(super) struct Sample {
    pub inputs: Inputs,
    pub recipe: Recipe,
    /// How many dynamic axes the tensors have.
    pub dynamic_axes: usize,
}

/// The required inputs that are tensors of a known rank, each with its role and its declared axes.
pub(super) struct InputGenerator<'a> {
    module: &'a Module,
    inputs: Vec<(ValueId, Role, &'a [Dim])>,
}

impl<'a> InputGenerator<'a> {
    pub fn new(model: &'a Prepared) -> Self {
        let module = &model.module;
        let described = |&input: &ValueId| {
            // As declared, since inference keeps axes of one name apart.
            let declared = module[input].declared.as_deref().filter(|_| is_required(&module[input]))?;
            let dims = declared.tensor().and_then(|ty| ty.dims.as_deref()).or(declared.is_pod().then_some(&[]))?;
            Some((input, role(model, input), dims))
        };
        Self { module, inputs: module[Module::MAIN].inputs.iter().filter_map(described).collect() }
    }

    /// `None` if the recipe would make the inputs too large.
    pub fn sample(&self, recipe: Recipe) -> Option<Sample> {
        let (shapes, dynamic_axes) = self.shapes(&recipe);
        let mut elements_left = MAX_ELEMENTS;
        for ((_, _, dims), shape) in self.inputs.iter().zip(&shapes) {
            let count = element_count(shape).filter(|&count| count <= MAX_FIXED_ELEMENTS)?;
            let is_guess = dims.iter().zip(shape).any(|(dim, &size)| dim.known().is_none() && size > 1);
            elements_left = elements_left.checked_sub(if is_guess { count } else { 0 })?;
        }
        // Lengths count along the second axis of the first input that has one.
        let length = shapes.iter().find_map(|shape| shape.get(1).copied()).unwrap_or(recipe.length);
        let has_data = shapes.iter().any(|shape| element_count(shape) > Some(MAX_PARAMETER_ELEMENTS));
        let mut drawn = 0;
        let mut padded = recipe.seed as usize;
        let input = |(&(input, role, _), shape): (&(ValueId, Role, _), &Shape)| {
            let count = element_count(shape)?;
            let value = &self.module[input];
            let row = shape.last().copied().unwrap_or(1);
            let dtype = value.declared.as_ref()?.dtype();
            let is_parameter = has_data && count <= MAX_PARAMETER_ELEMENTS && recipe.batch == 1;
            // One sequence in four is full, and which that is differs among masks and between the series.
            let first = padded;
            padded += usize::from(role == Role::Mask);
            let filled =
                |sequence: usize, full: usize| full - ((first + sequence) % 4 * full).div_ceil(4).min(full.max(1) - 1);
            let element = |index: usize| {
                drawn += 1;
                let bits = split_mix(recipe.seed, drawn);
                match role {
                    Role::Index(rows) => match recipe.first_index {
                        Some(first) => (first + index as i64).rem_euclid(rows as i64) as f64,
                        // Tables keep their special rows, such as those for padding, at their ends.
                        None if index % 4 == 3 => {
                            ((index / 4 + recipe.seed as usize * 2) as i64 - 1).rem_euclid(rows as i64) as f64
                        }
                        None => (bits % rows) as f64,
                    },
                    Role::Mask => f64::from(index % row < filled(index / row, row)),
                    Role::Length => filled(index, length) as f64,
                    _ if dtype.is_float() => {
                        Recipe { positive: recipe.positive || is_parameter, ..recipe }.float(unit(bits))
                    }
                    _ if recipe.positive => 1.,
                    // A switch is off in one sample and on in the other.
                    _ if count == 1 && dtype == DType::Bool => f64::from(recipe.seed != 0),
                    _ if dtype.bits() == 8 && dtype != DType::Bool => {
                        (bits % 256) as f64 - if dtype == DType::I8 { 128. } else { 0. }
                    }
                    _ => (bits % if recipe.distinct { 16 } else { 2 }) as f64,
                }
            };
            Some((value.name.clone(), tensor(dtype, shape, (0..count).map(element))?))
        };
        Some(Sample { inputs: self.inputs.iter().zip(&shapes).filter_map(input).collect(), recipe, dynamic_axes })
    }

    /// Samples whose indices, such as token ids, run through the rows at both ends of their tables. Special tokens lie
    /// there, and in a language model it is they that have the largest activations.
    pub fn special_indices(&self, recipe: Recipe) -> impl Iterator<Item = Sample> {
        let (shapes, _) = self.shapes(&recipe);
        let indices = self.inputs.iter().zip(&shapes).filter(|((_, role, _), _)| matches!(role, Role::Index(_)));
        let step = indices.filter_map(|(_, shape)| element_count(shape)).max().filter(|&count| count > 0);
        let starts = step.into_iter().flat_map(|step| SPECIAL_ROWS.step_by(step));
        starts.filter_map(move |first| self.sample(recipe.with_first_index(first)))
    }

    /// The shapes, and the number of dynamic axes in them. Axes of one name count as one.
    fn shapes(&self, recipe: &Recipe) -> (Vec<Shape>, usize) {
        let has_past = self.inputs.iter().any(|(_, role, _)| matches!(role, Role::Past(_)));
        let past = recipe.past.filter(|_| has_past);
        // Masks and vectors come last, and so take their sizes from the data that they describe.
        let mut order = Vec::from_iter(self.inputs.iter().enumerate());
        order.sort_by_key(|&(_, &(_, role, dims))| (role == Role::Mask, dims.len() == 1));
        let mut named = HashMap::<&Name, usize>::default();
        let mut lengths = 0;
        let mut dynamic_axes = 0;
        let mut shapes = vec![Shape::new(); order.len()];
        for (place, &(_, role, dims)) in order {
            for (axis, dim) in dims.iter().enumerate() {
                let mut choose = || {
                    let usual = match (role, past) {
                        (Role::Past(own), Some(past)) if own == axis => past,
                        (Role::Mask, Some(past)) if axis > 0 && axis + 1 == dims.len() => past + recipe.length,
                        _ if axis == 0 && (dims.len() > 1 || role == Role::Length) => recipe.batch,
                        _ if recipe.distinct && dim.name().is_some() => {
                            lengths += 1;
                            recipe.length + 2 * ((lengths - 1) % 4)
                        }
                        _ => recipe.length,
                    };
                    dynamic_axes += 1;
                    recipe.size(dynamic_axes - 1, usual)
                };
                shapes[place].push(match (dim.known().and_then(|size| size.try_into().ok()), dim.name()) {
                    (Some(size), _) => size,
                    (None, Some(name)) if dim.is_meaningful_name() => *named.entry(name).or_insert_with(choose),
                    (None, _) => choose(),
                });
            }
        }
        (shapes, dynamic_axes)
    }
}

/// Integers saturate. Types that no number converts to get bit patterns, or the digits as text.
pub(super) fn tensor(dtype: DType, shape: &[usize], values: impl Iterator<Item = f64>) -> Option<Tensor> {
    match dtype {
        DType::F64 => Tensor::new(shape, values.collect()),
        DType::F32 => Tensor::new(shape, values.map(|value| value as f32).collect()),
        DType::F16 => Tensor::new(shape, values.map(f16::from_f64).collect()),
        DType::BF16 => Tensor::new(shape, values.map(bf16::from_f64).collect()),
        DType::Bool => Tensor::from_bytes(dtype, shape, values.map(|value| value as u8 & 1).collect()),
        DType::String => Tensor::from_strings(shape, values.map(|value| value.to_string().into()).collect()),
        _ if dtype.is_integer() && dtype.bits() >= 8 => {
            let is_signed = dtype.name().starts_with('i');
            let end = 1i128 << (dtype.bits() - usize::from(is_signed));
            let saturated = |value: f64| (value as i128).clamp(if is_signed { -end } else { 0 }, end - 1);
            let bytes = |value: f64| saturated(value).to_le_bytes().into_iter().take(dtype.bits() / 8);
            Tensor::from_bytes(dtype, shape, values.flat_map(bytes).collect())
        }
        // Bytes below 64 are finite in every float type of 8 bits or fewer.
        _ if (1..=8).contains(&dtype.bits()) => {
            let bytes =
                values.map(|value| (value.abs() * 21.) as u8 & 63).take(dtype.bytes_for(element_count(shape)?)?);
            Tensor::from_bytes(dtype, shape, bytes.collect())
        }
        _ => return None,
    }
    .ok()
}
