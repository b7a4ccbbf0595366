//! The int8 dot product: four products of an unsigned and a signed byte, added to each 32-bit lane. Every instruction
//! set gives the same sums.

use std::sync::LazyLock;

use rten_simd::Isa;
use rten_simd::ops::{BitOps, IntOps, NumOps};

/// A vector of 32-bit lanes.
pub(super) type Words<D> = <<D as Dot>::Isa as Isa>::I32;

pub(super) trait Dot: Copy {
    type Isa: Isa;
    const LANES: usize = size_of::<Words<Self>>() / 4;
    /// The height of a tile whose sums stay in registers.
    const ROWS: usize;

    fn isa(self) -> Self::Isa;
    fn dot(self, sums: Words<Self>, unsigned: Words<Self>, signed: Words<Self>) -> Words<Self>;
}

/// A loop that is compiled once for each [`Dot`]. What it calls must be `#[inline(always)]`.
pub(super) trait DotOp: Sized {
    fn eval<D: Dot>(self, dot: D);

    fn dispatch(self) {
        static FASTEST: LazyLock<Path> = LazyLock::new(|| Path::available()[0]);
        let path = *FASTEST;
        #[cfg(test)]
        let path = CHOSEN.get().unwrap_or(path);
        match path {
            // SAFETY: only `available` constructs this path, after detecting its CPU features.
            #[cfg(target_arch = "x86_64")]
            Path::Avx512Vnni(dot) => unsafe { dot.run(self) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Path::AvxVnni(dot) => unsafe { dot.run(self) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Path::Avx2(dot) => unsafe { dot.run(self) },
            Path::Portable(dot) => dot.run(self),
        }
    }
}

#[derive(Clone, Copy)]
enum Path {
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(x86::Avx512Vnni),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(x86::AvxVnni),
    #[cfg(target_arch = "x86_64")]
    Avx2(x86::Avx2),
    Portable(Portable),
}

impl Path {
    /// Those that this CPU can run, the fastest first.
    fn available() -> Vec<Self> {
        let paths = [
            #[cfg(target_arch = "x86_64")]
            x86::Avx512Vnni::new().map(Self::Avx512Vnni),
            #[cfg(target_arch = "x86_64")]
            x86::AvxVnni::new().map(Self::AvxVnni),
            #[cfg(target_arch = "x86_64")]
            x86::Avx2::new().map(Self::Avx2),
            Option::from(Baseline::new()).map(|isa| Self::Portable(Portable(isa))),
        ];
        paths.into_iter().flatten().collect()
    }
}

#[cfg(test)]
thread_local!(static CHOSEN: std::cell::Cell<Option<Path>> = const { std::cell::Cell::new(None) });

/// Runs `test` with each instruction set that this CPU has.
#[cfg(test)]
pub(super) fn on_every_path(mut test: impl FnMut()) {
    for path in Path::available() {
        CHOSEN.set(Some(path));
        test();
    }
}

#[cfg(target_arch = "aarch64")]
type Baseline = rten_simd::isa::ArmNeonIsa;
#[cfg(not(target_arch = "aarch64"))]
type Baseline = rten_simd::isa::GenericIsa;

/// Widens each byte to its lane.
#[derive(Clone, Copy)]
struct Portable(Baseline);

impl Portable {
    #[inline(never)]
    fn run(self, op: impl DotOp) {
        op.eval(self);
    }
}

impl Dot for Portable {
    type Isa = Baseline;
    const ROWS: usize = 4;

    #[inline(always)]
    fn isa(self) -> Baseline {
        self.0
    }

    #[inline(always)]
    fn dot(self, mut sums: Words<Self>, mut unsigned: Words<Self>, mut signed: Words<Self>) -> Words<Self> {
        let ops = self.0.i32();
        for _ in 0..4 {
            let left = ops.and(ops.shift_right::<24>(unsigned), ops.splat(0xff));
            sums = ops.add(sums, ops.mul(left, ops.shift_right::<24>(signed)));
            unsigned = ops.shift_left::<8>(unsigned);
            signed = ops.shift_left::<8>(signed);
        }
        sums
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;
    use std::mem::transmute;

    use rten_simd::isa::{Avx2Isa, Avx512Isa};

    use super::{Dot, DotOp, Words};

    macro_rules! path {
        ($name:ident($isa:ty, $vector:ty), $base:literal + $extra:tt, $rows:literal, $dot:path) => {
            #[derive(Clone, Copy)]
            pub struct $name($isa);

            impl $name {
                pub fn new() -> Option<Self> {
                    <$isa>::new().filter(|_| is_x86_feature_detected!($extra)).map(Self)
                }

                #[target_feature(enable = $base, enable = $extra)]
                pub fn run(self, op: impl DotOp) {
                    op.eval(self);
                }
            }

            impl Dot for $name {
                type Isa = $isa;
                const ROWS: usize = $rows;

                #[inline(always)]
                fn isa(self) -> $isa {
                    self.0
                }

                #[inline(always)]
                fn dot(self, sums: Words<Self>, unsigned: Words<Self>, signed: Words<Self>) -> Words<Self> {
                    // SAFETY: `new` has detected the CPU features, and both types are plain vectors of one size.
                    unsafe {
                        let [a, b, c] = transmute::<[Words<Self>; 3], [$vector; 3]>([sums, unsigned, signed]);
                        transmute::<$vector, Words<Self>>($dot(a, b, c))
                    }
                }
            }
        };
    }

    path!(Avx512Vnni(Avx512Isa, __m512i), "avx512f,avx512vl,avx512bw,avx512dq" + "avx512vnni", 6, _mm512_dpbusd_epi32);
    path!(AvxVnni(Avx2Isa, __m256i), "avx2,fma" + "avxvnni", 6, _mm256_dpbusd_avx_epi32);
    path!(Avx2(Avx2Isa, __m256i), "fma" + "avx2", 4, dot_in_16_bits);

    /// Even and odd bytes are widened to 16 bits, since the instruction that multiplies bytes saturates.
    #[inline]
    #[target_feature(enable = "avx2")]
    fn dot_in_16_bits(sums: __m256i, unsigned: __m256i, signed: __m256i) -> __m256i {
        let even = _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(signed));
        let even = _mm256_madd_epi16(_mm256_and_si256(unsigned, _mm256_set1_epi16(0xff)), even);
        let odd = _mm256_madd_epi16(_mm256_srli_epi16::<8>(unsigned), _mm256_srai_epi16::<8>(signed));
        _mm256_add_epi32(sums, _mm256_add_epi32(even, odd))
    }
}
