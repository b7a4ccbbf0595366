//! Any series of calls of the WIT interface `arrays` stays within its limits, shows nothing of earlier arrays' memory, and
//! gives all memory back once its handles are released.

use std::hash::{DefaultHasher, Hash, Hasher};

use fastrand::Rng;
use tensorcell_arrays::wit::{Failure, Host};
use tensorcell_arrays::{Arrays, HasArrays};
use tensorcell_ir::DType;
use tensorcell_sandbox::{HostResult, Meter, Metered};

use self::Parameters::*;
use crate::mutate::{OPERATORS, attribute_for};

const FUEL: u64 = 3_000_000;
const MEMORY: u64 = 4 << 20;
const MAX_STEPS: usize = 64;
/// An array is read at its end only up to this size, so that a huge one does not take all fuel from the others.
const MAX_FINAL_READ: u64 = 1 << 17;

#[derive(Clone, Copy)]
enum Parameters {
    Nothing,
    ElementType,
    Sizes,
    Index,
    /// Up to this many numbers, which are mostly small.
    UpTo(u8),
    Exactly(u8),
    Permutation,
}

/// Functions, with their usual number of arrays and their parameters.
const FUNCTIONS: &[(&str, u8, Parameters)] = &[
    ("abs negative positive sign square ceil floor round trunc bitwise_invert logical_not", 1, Nothing),
    ("isnan isinf isfinite signbit reciprocal sqrt exp expm1 log log1p log2 log10 erf sigmoid", 1, Nothing),
    ("sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh", 1, Nothing),
    ("add subtract multiply divide floor_divide remainder pow maximum minimum", 2, Nothing),
    ("bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift", 2, Nothing),
    ("equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor", 2, Nothing),
    ("atan2 copysign hypot logaddexp", 2, Nothing),
    ("where", 3, Nothing),
    ("astype", 1, ElementType),
    ("arange", 0, Exactly(3)),
    ("reshape", 1, Sizes),
    ("broadcast_to", 1, Sizes),
    ("permute_dims", 1, Permutation),
    ("concat repeat", 2, UpTo(1)),
    ("get_item", 1, Index),
    ("set_item", 2, Index),
    ("sum prod max min mean any all", 1, UpTo(3)),
    ("argmax argmin cumulative_sum cumulative_prod", 1, UpTo(1)),
    ("argsort argpartition", 1, Exactly(1)),
    ("order_statistics unique", 1, UpTo(3)),
    ("matmul searchsorted isin", 2, UpTo(1)),
    ("flatnonzero bincount", 1, UpTo(1)),
    ("bincount", 2, UpTo(1)),
    ("random normal exponential gumbel", 0, Sizes),
    ("integers", 2, Sizes),
    ("seed", 0, Exactly(1)),
    ("list_sum list_max list_min list_softmax list_sample list_choice", 2, UpTo(1)),
    ("list_top_k list_sample", 3, UpTo(1)),
];

const SMALL: [i64; 16] = [0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 3, 4, -1, -1, -2, -3];
/// Among them are sizes around those at which a result is deferred, or is computed in several parts.
const SIZES: [i64; 16] = [0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 6, 65, 65, 4097, 4097, 66_000];
const EXTREME: [i64; 12] = [64, 255, 4096, 1 << 20, 1 << 24, 1 << 31, 1 << 32, 1 << 48, i64::MAX, i64::MIN, -1, -5000];
const REALS: [f64; 8] = [0.0, -0.0, 0.5, -1.5, 1e300, 1e-310, f64::INFINITY, f64::NAN];

struct Holder(Arrays);

impl HasArrays for Holder {
    fn arrays(&mut self) -> &mut Arrays {
        &mut self.0
    }
}

/// Each byte of the input is one choice. It is accepted if some function gave a result.
pub fn arrays(data: &[u8]) -> bool {
    !functions_that_succeed(data).is_empty()
}

pub(crate) fn functions_that_succeed(data: &[u8]) -> Vec<&'static str> {
    let [first, second] = [0x00, 0xa5].map(|stale| run(data, stale));
    assert!(first == second, "a result depends on what its memory held before");
    first.0
}

#[cfg(test)]
pub(crate) fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().flat_map(|(names, ..)| names.split(' '))
}

/// Fills the buffers that this thread will reuse with one byte.
fn leave_stale_bytes(byte: u8) {
    let mut holder = Holder(Arrays::new(0));
    let mut meter = Meter::unlimited();
    let mut host = Metered::new(&mut holder, &mut meter);
    let sizes = (6..20).flat_map(|power| (4..8).map(move |quarters| quarters << (power - 2)));
    for size in sizes.flat_map(|size: usize| std::iter::repeat_n(size, if size <= 64 { 16 } else { 1 })) {
        host.from_bytes(DType::U8 as u32, vec![size as u64], vec![byte; size]).unwrap().unwrap();
    }
}

/// Returns the functions that succeeded, and a hash of all that was read.
fn run(data: &[u8], stale: u8) -> (Vec<&'static str>, u64) {
    leave_stale_bytes(stale);
    let mut meter = Meter::unlimited();
    meter.charge(meter.fuel_left() - FUEL).unwrap();
    meter.allocate((meter.memory_left() - MEMORY) as usize).unwrap();
    let mut holder = Holder(Arrays::new(0));
    let host = Metered::new(&mut holder, &mut meter);
    let mut guest = Guest { host, input: data, live: Vec::new(), succeeded: Vec::new(), seen: DefaultHasher::new() };
    // A real plugin is stopped at its first refusal. Going on reaches more.
    for _ in 0..MAX_STEPS {
        if !guest.input.is_empty() {
            _ = guest.step();
            assert!(guest.host.meter.memory_left() <= MEMORY, "more memory was given back than was taken");
        }
    }
    for handle in guest.live.clone().into_iter().rev() {
        if guest.size_of(handle) <= MAX_FINAL_READ {
            _ = guest.read(handle, 0, u32::MAX);
        }
    }
    (0..guest.host.meter.new_handle()).for_each(|handle| guest.host.release(handle).unwrap());
    assert_eq!(guest.host.meter.memory_left(), MEMORY, "released arrays still count against the limit");
    (guest.succeeded, guest.seen.finish())
}

struct Guest<'a> {
    host: Metered<'a, Holder>,
    input: &'a [u8],
    /// The handles that were not released, oldest first.
    live: Vec<u64>,
    succeeded: Vec<&'static str>,
    seen: DefaultHasher,
}

impl Guest<'_> {
    fn byte(&mut self) -> u8 {
        self.input.split_off_first().copied().unwrap_or(0)
    }

    fn choose<T: Copy>(&mut self, among: &[T]) -> T {
        among[usize::from(self.byte()) % among.len()]
    }

    fn is_rare(&mut self) -> bool {
        self.byte() >= 240
    }

    fn number(&mut self, usual: &[i64]) -> i64 {
        if self.is_rare() { self.choose(&EXTREME) } else { self.choose(usual) }
    }

    fn numbers(&mut self, count: u8, usual: &[i64]) -> Vec<i64> {
        (0..count).map(|_| self.number(usual)).collect()
    }

    fn element_type(&mut self) -> u32 {
        let usual = [DType::I64, DType::I64, DType::F32, DType::F64, DType::Bool].map(|dtype| dtype as u32);
        if self.byte() < 160 { self.choose(&usual) } else { u32::from(self.byte() % 28) }
    }

    fn shape_of(&mut self, handle: u64) -> Vec<u64> {
        self.host.describe(handle).map_or(Vec::new(), |(_, shape)| shape)
    }

    fn size_of(&mut self, handle: u64) -> u64 {
        self.shape_of(handle).iter().product()
    }

    /// Mostly a recent array, and otherwise a number, no array, or a handle that is stale or made up.
    fn operand(&mut self) -> HostResult<u64> {
        Ok(match self.byte() {
            choice @ ..208 if !self.live.is_empty() => {
                let age = usize::from(if choice < 160 { choice % 3 } else { choice });
                self.live[self.live.len() - 1 - age % self.live.len()]
            }
            ..236 => {
                let number = self.number(&SMALL);
                self.host.from_integer(number)?
            }
            236..248 => {
                let number = self.choose(&REALS);
                self.host.from_real(number)?
            }
            248..252 => 0,
            252.. => self.number(&SMALL) as u64,
        })
    }

    fn operands(&mut self, usual: u8) -> HostResult<Vec<u64>> {
        let count = if self.is_rare() { self.byte() % 6 } else { usual };
        (0..count).map(|_| self.operand()).collect()
    }

    fn integers(&mut self, shape: Vec<u64>, elements: impl Iterator<Item = i64>) -> HostResult<Result<u64, Failure>> {
        self.host.from_bytes(DType::I64 as u32, shape, elements.flat_map(i64::to_le_bytes).collect())
    }

    fn step(&mut self) -> HostResult<()> {
        match self.byte() {
            ..56 => self.add_array(),
            56..208 => self.call(),
            208..232 => self.apply(),
            232..244 => {
                let handle = self.operand()?;
                let offset = self.number(&SIZES) as u64;
                let length = self.number(&SIZES) as u32;
                self.read(handle, offset, length)
            }
            244.. => {
                let handle = self.operand()?;
                self.live.retain(|&live| live != handle);
                self.host.release(handle)
            }
        }
    }

    /// Its elements are any bytes, or small integers that serve as indices and counts.
    fn add_array(&mut self) -> HostResult<()> {
        let dtype = self.element_type();
        let rank = self.choose(&[0, 1, 1, 1, 2, 2, 3, 4]);
        let shape = Vec::from_iter(self.numbers(rank, &SIZES).into_iter().map(|size| size as u64));
        let count = shape.iter().try_fold(1u64, |count, &size| count.checked_mul(size));
        let count = count.filter(|&count| count <= 1 << 17).unwrap_or(1) as usize;
        let mut rng = Rng::with_seed(self.byte().into());
        if rng.u8(..4) == 0 {
            let mut bytes = vec![0; DType::from_number(dtype.into()).and_then(|it| it.bytes_for(count)).unwrap_or(1)];
            rng.fill(&mut bytes);
            self.live.extend(self.host.from_bytes(dtype, shape, bytes)?);
            return Ok(());
        }
        let elements = Vec::from_iter((0..count.min(97)).map(|_| rng.i64(0..4)));
        let least = -rng.i64(0..2);
        if let Ok(handle) = self.integers(shape, elements.into_iter().cycle().take(count).map(|it| it + least))? {
            self.live.extend(self.host.call("astype".into(), vec![handle], vec![dtype.into()])?.unwrap_or_default());
            self.host.release(handle)?;
        }
        Ok(())
    }

    fn call(&mut self) -> HostResult<()> {
        let (names, count, parameters) = self.choose(FUNCTIONS);
        let name = self.choose(&Vec::from_iter(names.split(' ')));
        let mut handles = self.operands(count)?;
        if let [lengths, .., values] = &mut handles[..]
            && name.starts_with("list_")
            && !self.is_rare()
        {
            let size = self.size_of(*values) as i64;
            let split = [size / 3, 0, size - size / 3];
            *lengths = self.integers(vec![3], split.into_iter())?.unwrap_or(0);
        }
        let parameters = if self.is_rare() { UpTo(70) } else { parameters };
        let parameters = self.parameters(parameters, &mut handles)?;
        if let Ok(results) = self.host.call(name.into(), handles.clone(), parameters)? {
            self.live.retain(|&live| name != "set_item" || live != handles[0]);
            self.live.extend(results);
            self.succeeded.push(name);
        }
        Ok(())
    }

    /// An index adds its arrays to `handles`.
    fn parameters(&mut self, kind: Parameters, handles: &mut Vec<u64>) -> HostResult<Vec<i64>> {
        let own = Vec::from_iter(self.shape_of(handles.first().copied().unwrap_or(0)).iter().map(|&size| size as i64));
        let count = self.byte();
        Ok(match kind {
            Nothing => Vec::new(),
            ElementType => vec![self.element_type().into()],
            Exactly(count) => self.numbers(count, if count == 3 { &SIZES } else { &SMALL }),
            UpTo(most) => self.numbers(count % (most + 1), &SMALL),
            Sizes if count < 128 => [self.numbers(count % 3, &SIZES), own].concat(),
            Sizes if count < 192 => [self.numbers(count % 3, &SIZES), vec![-1]].concat(),
            Sizes => self.numbers(count % 5, &SIZES),
            Permutation => {
                let mut axes = Vec::from_iter(0..own.len() as i64);
                Rng::with_seed(count.into()).shuffle(&mut axes);
                axes
            }
            Index => {
                let mut index = Vec::new();
                for _ in 0..count % 4 {
                    index.push(self.choose(&[0, 0, 0, 1, 2, 2, 3, 4]));
                    match index[index.len() - 1] {
                        0 => handles.push(self.operand()?),
                        1 => index.extend(self.numbers(1, &SMALL)),
                        2 => index.extend(self.numbers(3, &[i64::MIN, i64::MIN, i64::MIN, 0, 1, 2, -1, -2])),
                        _ => {}
                    }
                }
                index
            }
        })
    }

    fn apply(&mut self) -> HostResult<()> {
        let rng = &mut Rng::with_seed(u16::from_le_bytes([self.byte(), self.byte()]).into());
        let name = &OPERATORS[rng.usize(..OPERATORS.len())];
        let attributes = Vec::from_iter((0..rng.u8(..3)).filter_map(|_| attribute_for(name.as_bytes(), rng)));
        let text = if attributes.is_empty() { name.clone() } else { format!("{name}<{}>", attributes.join(", ")) };
        let count = self.choose(&[1, 1, 2, 2, 3]);
        let inputs = self.operands(count)?;
        let outputs = self.number(&[1, 1, 1, 1, 1, 1, 2, 3]) as u32;
        self.live.extend(self.host.apply(text, inputs, outputs)?.unwrap_or_default());
        Ok(())
    }

    fn read(&mut self, handle: u64, offset: u64, length: u32) -> HostResult<()> {
        let (dtype, shape) = self.host.describe(handle)?;
        let size = DType::from_number(dtype.into()).unwrap().bytes_for(self.size_of(handle) as usize).unwrap() as u64;
        let bytes = self.host.read(handle, offset, length)?;
        assert_eq!(bytes.len() as u64, size.saturating_sub(offset).min(length.into()), "a read has the wrong length");
        assert!(size <= MEMORY - self.host.meter.memory_left(), "an array in memory is not counted");
        assert!(dtype != DType::Bool as u32 || bytes.iter().max() <= Some(&1), "a boolean is neither 0 nor 1");
        (dtype, shape, bytes).hash(&mut self.seen);
        Ok(())
    }
}
