//! Seeded inputs for a model of which only the types are known.

use half::{bf16, f16};
use tensorcell_ir::{DType, Module, Name, Shape, Tensor, ValueId, element_count};

const MAX_ELEMENTS: usize = 1 << 24;

pub(super) type Inputs = Vec<(Name, Tensor)>;

/// One guess at what a model accepts.
pub(super) struct Recipe {
    /// The size of every free dimension.
    free_size: usize,
    /// Integers are often indices or masks, so they are small and not negative.
    integers: std::ops::Range<u64>,
}

/// In the order in which they are tried. The larger sizes are for images that pass through strides.
pub(super) const RECIPES: &[Recipe] = &[
    Recipe { free_size: 3, integers: 0..2 },
    Recipe { free_size: 2, integers: 0..16 },
    Recipe { free_size: 4, integers: 0..2 },
    Recipe { free_size: 1, integers: 1..2 },
    Recipe { free_size: 16, integers: 0..2 },
    Recipe { free_size: 32, integers: 1..2 },
];

impl Recipe {
    /// A tensor for each input that has no default.
    pub fn inputs(&self, module: &Module) -> Result<Inputs, String> {
        let (mut state, mut room) = (self.free_size as u64, MAX_ELEMENTS);
        let required = module[Module::MAIN].inputs.iter().filter(|&&input| module[input].weight.is_none());
        let sample = |&input: &ValueId| {
            let value = &module[input];
            let refusal = || format!("no sample can be made for input {:?} of type {}", value.name, value.fact.ty);
            let tensor = self.tensor(module, input, &mut state, &mut room).ok_or_else(refusal)?;
            Ok((value.name.clone(), tensor))
        };
        required.map(sample).collect()
    }

    fn tensor(&self, module: &Module, input: ValueId, state: &mut u64, room: &mut usize) -> Option<Tensor> {
        let fact = &module[input].fact;
        let sizes =
            fact.dims()?.iter().map(|dim| dim.known().map_or(Some(self.free_size), |size| size.try_into().ok()));
        let shape: Shape = sizes.collect::<Option<_>>()?;
        let count = element_count(&shape)?;
        *room = room.checked_sub(count)?;

        let bits = std::iter::repeat_with(|| split_mix(state)).take(count);
        // From -3 to 3: both signs, and far enough out to meet the bends of activations.
        let real = |bits: u64| (bits >> 11) as f64 / (1u64 << 53) as f64 * 6. - 3.;
        let integer = |bits: u64| self.integers.start + bits % (self.integers.end - self.integers.start);
        match fact.dtype() {
            DType::F64 => Tensor::new(&shape, bits.map(real).collect()),
            DType::F32 => Tensor::new(&shape, bits.map(|bits| real(bits) as f32).collect()),
            DType::F16 => Tensor::new(&shape, bits.map(real).map(f16::from_f64).collect()),
            DType::BF16 => Tensor::new(&shape, bits.map(real).map(bf16::from_f64).collect()),
            DType::Bool => Tensor::from_bytes(DType::Bool, &shape, bits.map(|bits| bits as u8 & 1).collect()),
            dtype if dtype.is_integer() && dtype.bits() >= 8 => {
                let bytes = bits.flat_map(|bits| integer(bits).to_le_bytes().into_iter().take(dtype.bits() / 8));
                Tensor::from_bytes(dtype, &shape, bytes.collect())
            }
            _ => return None,
        }
        .ok()
    }
}

/// The SplitMix64 generator.
fn split_mix(state: &mut u64) -> u64 {
    *state = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (*state ^ (*state >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}
