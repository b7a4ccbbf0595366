//! `Pack` and `Unpack`: bit-packing of small integer codes along an axis.

use tensorcell_ir::{DType, Dim, Dims, Fact, Facts, TensorType};

use crate::framework::call::{axis_index, one};
use crate::framework::error::{ensure, invalid};
use crate::framework::symbolic::split_at_axis;
use crate::{Call, Kernel, Operator, Result, cost};

pub(crate) fn operators() -> Vec<Operator> {
    vec![
        Operator::define(schemas::PACK, pack_rule, pack).with_cost(cost::linear),
        Operator::define(schemas::UNPACK, unpack_rule, unpack).with_cost(cost::linear),
    ]
}

mod schemas {
    pub const PACK: &str = "Pack 29; (X: u8) -> (Y: TStorage);
        <axis = -1, bits?: int, group_size?: int, output_type = 2, radix?: int>;
        TStorage: u8 u32";
    pub const UNPACK: &str = "Unpack 29; (X: TStorage, count: i64) -> (Y: u8);
        <axis = -1, bits?: int, group_size?: int, radix?: int>;
        TStorage: u8 u32";
}

/// `digits` codes below `radix` make one number, which takes `width` bits.
#[derive(Clone, Copy)]
struct Groups {
    radix: u64,
    digits: usize,
    width: usize,
    axis: i64,
}

impl Groups {
    fn of(call: &Call<'_>) -> Result<Self> {
        let (radix, digits) = match (call.int("bits")?, call.int("radix")?, call.int("group_size")?) {
            (Some(bits @ 1..=8), None, None) => (1 << bits, 1),
            (None, Some(radix @ 2..=256), Some(digits @ 1..64)) => (radix, digits),
            _ => return Err(invalid!("it needs bits from 1 to 8, or a radix from 2 to 256 and a group_size")),
        };
        let bound = radix.checked_pow(digits as u32).ok_or_else(|| invalid!("a group takes more than 63 bits"))?;
        let width = (bound - 1).ilog2() as usize + 1;
        let axis = call.int("axis")?.unwrap_or(-1);
        Ok(Self { radix: radix as u64, digits: digits as usize, width, axis })
    }

    /// How many words hold this many codes.
    fn words(self, codes: &Dim, word: DType) -> Result<Dim> {
        ensure!(matches!(word, DType::U8 | DType::U32), "its words must be u8 or u32, not {word}");
        let share = |dim: &Dim, parts: usize| (dim + (parts as i64 - 1)).div_floor(parts as i64);
        Ok(share(&(&share(codes, self.digits) * self.width as i64), word.bits()))
    }

    /// Calls `visit` for each row along the axis, with where its codes lie, and where each byte of its words does.
    fn rows(
        self,
        codes: &[usize],
        (words, word): (&[usize], DType),
        mut visit: impl FnMut(&mut dyn Iterator<Item = usize>, &mut dyn Iterator<Item = usize>) -> Result<()>,
    ) -> Result<()> {
        let axis = axis_index(self.axis, codes.len())?;
        let [outer, count, inner] = split_at_axis(codes, axis);
        let length = words[axis];
        let size = word.bits() / 8;
        for (outer, place) in (0..outer).flat_map(|outer| (0..inner).map(move |place| (outer, place))) {
            let row = |len: usize| (0..len).map(move |index| (outer * len + index) * inner + place);
            visit(&mut row(count), &mut row(length).flat_map(|word| word * size..(word + 1) * size))?;
        }
        Ok(())
    }
}

fn pack_rule(call: &Call<'_>) -> Result<Facts> {
    let groups = Groups::of(call)?;
    let word = call.dtype_attribute("output_type")?.unwrap_or(DType::U8);
    call.require(0, &[DType::U8])?;
    let Some(mut dims) = call.input(0).dims().map(Dims::from) else { return one(TensorType::unranked(word)) };
    let axis = axis_index(groups.axis, dims.len())?;
    dims[axis] = groups.words(&dims[axis], word)?;
    one(Fact::tensor(word, dims))
}

fn pack(call: &Call<'_>) -> Result<Kernel> {
    let groups @ Groups { radix, digits, width, .. } = Groups::of(call)?;
    Kernel::dense(move |inputs, outputs, _| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        groups.rows(x.shape, (out.shape, out.dtype), |codes, bytes| {
            let mut pending = 0u128;
            let mut held = 0;
            for byte in bytes {
                while held < 8 {
                    let mut worth = 1;
                    for code in codes.take(digits).map(|at| u64::from(x.bytes[at])) {
                        ensure!(code < radix, "code {code} is not below {radix}");
                        pending += u128::from(code * worth) << held;
                        worth *= radix;
                    }
                    held += width;
                }
                out.bytes[byte] = pending as u8;
                pending >>= 8;
                held -= 8;
            }
            Ok(())
        })
    })
}

fn unpack_rule(call: &Call<'_>) -> Result<Facts> {
    let groups = Groups::of(call)?;
    call.require_integer(1)?;
    let Some(mut dims) = call.input(0).dims().map(Dims::from) else { return one(TensorType::unranked(DType::U8)) };
    let axis = axis_index(groups.axis, dims.len())?;
    let count =
        call.input(1).elements().filter(|count| count.len() == 1).map_or(Dim::Unknown, |count| count[0].clone());
    let needed = groups.words(&count, call.dtype(0))?;
    let found = &dims[axis];
    let fits = !needed.differs(found) && count.known().is_none_or(|count| count >= 0 && needed != Dim::Unknown);
    ensure!(fits, "{found} words do not hold just {count} codes");
    dims[axis] = count;
    one(Fact::tensor(DType::U8, dims))
}

fn unpack(call: &Call<'_>) -> Result<Kernel> {
    let groups @ Groups { radix, digits, width, .. } = Groups::of(call)?;
    Kernel::dense(move |inputs, outputs, _| {
        let x = inputs.get(0)?;
        let out = &mut outputs[0];
        groups.rows(out.shape, (x.shape, x.dtype), |codes, bytes| {
            let mut pending = 0u128;
            let mut held = 0;
            let mut number = 0;
            for (at, digit) in codes.zip((0..digits).cycle()) {
                if digit == 0 {
                    while held < width {
                        pending |= bytes.next().map_or(0, |byte| u128::from(x.bytes[byte])) << held;
                        held += 8;
                    }
                    number = pending as u64 & ((1 << width) - 1);
                    pending >>= width;
                    held -= width;
                }
                out.bytes[at] = (number % radix) as u8;
                number /= radix;
            }
            Ok(())
        })
    })
}

#[test]
fn cases() {
    crate::cases::check(
        r#"
        29 Pack<bits=5>: u8[2,3]{1,2,3,31,0,16} -> u8[2,2]{65,12,31,64}
        29 Pack<bits=5, output_type=12, axis=0>: u8[3,2]{1,0,2,0,3,1} -> u32[1,2]{3137,1024}
        29 Pack<radix=3, group_size=5>: u8[7]{0,1,2,0,1,1,2} -> u8[2]{102,7}
        29 Pack<bits=2>: u8[1]{4} -> error: not below 4
        29 Unpack<radix=3, group_size=5>: u8[2]{102,7}; i64[]{7} -> u8[7]{0,1,2,0,1,1,2}
        29 Unpack<bits=3>: u8[1]{255}; i64[]{3} -> error: do not hold
        "#,
    );
}
