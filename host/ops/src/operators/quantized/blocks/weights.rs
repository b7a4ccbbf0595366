//! Block-quantised weights, transposed so that the lanes of a vector are adjacent columns.

use bytes::Bytes;
use tensorcell_ir::DType;

use super::PANEL;
use crate::framework::error::{ensure, invalid};
use crate::kernels::convert::read;
use crate::kernels::gemm::Precision;
use crate::kernels::simd::{map_into, typed};
use crate::operators::movement::transpose_band;
use crate::{Call, Error, Result, Slab, View};

/// A node's attributes.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub depth: usize,
    pub columns: usize,
    pub bits: usize,
    pub block: usize,
    /// What the weights are widened to.
    pub precision: Precision,
}

impl Format {
    pub fn of(call: &Call<'_>) -> Result<Self> {
        let size = |name: &str| {
            let size = call.int(name)?.ok_or_else(|| invalid!("its attribute {name} is missing"))?;
            ensure!((0..1 << 30).contains(&size), "its attribute {name} is out of range");
            Ok(size as usize)
        };
        let block = size("block_size")?;
        let bits = call.int("bits")?.unwrap_or(4);
        ensure!(block >= 16 && block.is_power_of_two(), "its block_size must be a power of two from 16, not {block}");
        if ![2, 4, 8].contains(&bits) {
            return Err(Error::Unsupported(format!("a width of {bits} bits")));
        }
        if call.flag("weight_prepacked", false)? {
            return Err(Error::Unsupported("a weight that is packed for a GPU".into()));
        }
        Ok(Self { depth: size("K")?, columns: size("N")?, bits: bits as usize, block, precision: call.slab.precision })
    }

    pub fn blocks(self) -> usize {
        self.depth.div_ceil(self.block)
    }

    /// The 32-bit words in a block of one column.
    pub fn words(self) -> usize {
        self.block * self.bits / 32
    }
}

enum Zeros {
    Middle,
    Levels(Bytes),
    Floats(Bytes),
}

/// Each part is `[panels, lines, PANEL]`, with zeros beyond the last column.
pub(super) struct Weights {
    pub format: Format,
    /// A word holds adjacent rows of a column, the first lowest.
    words: Bytes,
    /// These two have a line for each block.
    scales: Bytes,
    zeros: Zeros,
}

/// One block of one panel.
pub(super) struct Block<'a> {
    pub words: &'a [[i32; PANEL]],
    pub scales: &'a [f32; PANEL],
    pub zeros: [f32; PANEL],
}

impl Weights {
    /// Takes the quantised values, scales and zero points in onnxruntime's layout: column by column.
    pub fn pack(mut format: Format, [levels, scales, zeros]: [Option<View<'_>>; 3], slab: &Slab) -> Result<Self> {
        let (levels, scales) = levels.zip(scales).ok_or_else(|| invalid!("its weights or scales are missing"))?;
        // Empty weights stand for a result of zero.
        if levels.bytes.is_empty() {
            format.depth = 0;
            return Ok(Self { format, words: Bytes::new(), scales: Bytes::new(), zeros: Zeros::Middle });
        }
        let Format { columns, bits, .. } = format;
        let blocks = format.blocks();
        let check = |what: &str, given: View<'_>, each: usize| {
            let fits = given.shape.iter().product::<usize>() == columns * each;
            ensure!(fits, "its {what} of shape {:?} are not {each} for each of {columns} columns", given.shape);
            Ok(())
        };
        let turned = |words: &[u8]| {
            let (words, lines) = (words.as_chunks().0, words.len() / 4 / columns);
            let mut data = slab.take(columns.next_multiple_of(PANEL) * lines * 4)?;
            for (from, to) in words.chunks(PANEL * lines).zip(data.as_chunks_mut().0.chunks_mut(PANEL * lines)) {
                match from.len() / lines {
                    PANEL => transpose_band(from, lines, to, lines, PANEL),
                    _ => (0..from.len()).for_each(|at| to[at % lines * PANEL + at / lines] = from[at]),
                }
            }
            Ok::<_, Error>(data.freeze())
        };
        let floats = |what: &str, given: View<'_>| {
            check(what, given, blocks)?;
            turned(bytemuck::cast_slice(&read::<f32>(given)?))
        };
        check("weights", levels, blocks * format.words() * 4)?;
        let words = turned(levels.bytes)?;
        let scales = floats("scales", scales)?;
        let zeros = match zeros {
            None => Zeros::Middle,
            Some(zeros) if zeros.dtype == DType::U8 => {
                let each = (blocks * bits).div_ceil(8);
                check("zero points", zeros, each)?;
                let mut data = slab.take(columns.next_multiple_of(PANEL) * blocks)?;
                for (column, packed) in zeros.bytes.chunks_exact(each).enumerate() {
                    for block in 0..blocks {
                        let level = packed[block * bits / 8] >> (block * bits % 8) & u8::MAX >> (8 - bits);
                        data[(column / PANEL * blocks + block) * PANEL + column % PANEL] = level;
                    }
                }
                Zeros::Levels(data.freeze())
            }
            Some(zeros) => Zeros::Floats(floats("zero points", zeros)?),
        };
        Ok(Self { format, words, scales, zeros })
    }

    /// Block number `index`, counted through all panels.
    #[inline(always)]
    pub fn block(&self, index: usize) -> Block<'_> {
        let mut zeros = [(1 << (self.format.bits - 1)) as f32; PANEL];
        match &self.zeros {
            Zeros::Middle => {}
            Zeros::Levels(levels) => map_into(&typed::<[u8; PANEL]>(levels)[index], &mut zeros, f32::from),
            Zeros::Floats(floats) => zeros = typed(floats)[index],
        }
        let words = self.format.words();
        Block { words: &typed(&self.words)[index * words..][..words], scales: &typed(&self.scales)[index], zeros }
    }
}

/// Evaluates `$body` with the constant `$BITS` equal to `$bits`.
macro_rules! with_bits {
    ($bits:expr, $BITS:ident => $body:expr) => {
        match $bits {
            2 => {
                const $BITS: i32 = 2;
                $body
            }
            4 => {
                const $BITS: i32 = 4;
                $body
            }
            _ => {
                const $BITS: i32 = 8;
                $body
            }
        }
    };
}

pub(super) use with_bits;
