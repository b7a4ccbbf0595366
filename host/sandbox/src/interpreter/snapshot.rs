//! An interpreter's memory as its program's top level left it.

use std::io;
use std::ops::Deref;

use memmap2::MmapMut;

use super::Reuse;
#[cfg(target_os = "linux")]
use super::copy_on_write::SharedImage;
use crate::ErrorKind;

/// The unit of comparing and copying. It divides the size of a page, on every system and in WebAssembly.
pub const BLOCK: usize = 4096;

/// A copy of a memory.
pub enum Image {
    Private(MmapMut),
    /// Instances map it, and the system knows which pages they have written.
    #[cfg(target_os = "linux")]
    Shared(SharedImage),
}

impl Image {
    pub fn copy_of(memory: &mut [u8]) -> Result<Self, ErrorKind> {
        let mut copy = MmapMut::map_anon(memory.len()).map_err(unavailable)?;
        #[cfg(target_os = "linux")]
        let _ = copy.advise(memmap2::Advice::HugePage);
        copy.copy_from_slice(memory);
        Ok(Self::Private(copy))
    }
}

impl Deref for Image {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Private(bytes) => bytes,
            #[cfg(target_os = "linux")]
            Self::Shared(image) => image.bytes(),
        }
    }
}

pub(crate) struct Snapshot {
    image: Image,
    /// The offsets of the blocks in which a fresh instance differs from the image.
    changed: Vec<usize>,
    growth: usize,
    /// The virtual clock, which must not run backwards.
    pub clock: u64,
}

impl Snapshot {
    /// Takes the memory from `before` the top level, and from `after` it.
    pub(super) fn new(before: &[u8], after: &mut [u8], clock: u64, reuse: Reuse) -> Result<Self, ErrorKind> {
        let was = |offset: usize| before.get(offset..offset + BLOCK).unwrap_or(&[0; BLOCK]);
        let changed = blocks(after).filter(|&offset| after[offset..][..BLOCK] != *was(offset)).collect();
        let growth = after.len() - before.len();
        // Mapping pays off only for an instance that is kept: each page that it touches costs a fault.
        let shared = if reuse == Reuse::Instances { shared_image(after) } else { None };
        let image = shared.map_or_else(|| Image::copy_of(after), Ok)?;
        Ok(Self { image, changed, growth, clock })
    }

    /// The memory's size in bytes.
    pub fn size(&self) -> usize {
        self.image.len()
    }

    /// The bytes by which the top level grew the memory.
    pub fn growth(&self) -> usize {
        self.growth
    }

    /// Makes a fresh instance's memory, which has our size, equal to the snapshot.
    pub fn apply(&self, memory: &mut [u8]) -> Result<(), ErrorKind> {
        match &self.image {
            Image::Private(image) => {
                for &offset in &self.changed {
                    memory[offset..][..BLOCK].copy_from_slice(&image[offset..][..BLOCK]);
                }
                Ok(())
            }
            #[cfg(target_os = "linux")]
            Image::Shared(image) => image.map_over(memory).map_err(unavailable),
        }
    }

    /// Makes a memory that [`apply`](Self::apply) was given equal to the snapshot again.
    pub fn restore(&self, memory: &mut [u8]) -> io::Result<()> {
        match &self.image {
            Image::Private(image) => {
                copy_differing(memory, image);
                Ok(())
            }
            #[cfg(target_os = "linux")]
            Image::Shared(image) => image.restore(memory),
        }
    }
}

#[cfg(target_os = "linux")]
fn shared_image(memory: &[u8]) -> Option<Image> {
    SharedImage::new(memory).ok().map(Image::Shared)
}

#[cfg(not(target_os = "linux"))]
fn shared_image(_: &[u8]) -> Option<Image> {
    None
}

fn blocks(memory: &[u8]) -> impl Iterator<Item = usize> + use<> {
    (0..memory.len()).step_by(BLOCK)
}

/// Makes `target` equal to `source` without writing to blocks that are equal already. Returns the bytes written.
pub fn copy_differing(target: &mut [u8], source: &[u8]) -> usize {
    let mut written = 0;
    for (target, source) in target.chunks_mut(BLOCK).zip(source.chunks(BLOCK)) {
        if target != source {
            target.copy_from_slice(source);
            written += source.len();
        }
    }
    written
}

fn unavailable(error: io::Error) -> ErrorKind {
    ErrorKind::Unavailable(format!("cannot copy the interpreter's memory: {error}"))
}

#[test]
fn memory_is_restored_whichever_pages_were_written() {
    const SIZE: usize = 16 << 20;
    let pattern = |memory: &mut [u8], step: usize, byte: u8| memory.iter_mut().step_by(step).for_each(|it| *it = byte);
    let mut before = vec![0; SIZE / 4];
    pattern(&mut before, 1001, 1);
    let mut after = before.clone();
    after.resize(SIZE, 0);
    after[..3 * BLOCK].fill(0);
    pattern(&mut after, 70_001, 2);
    for reuse in [Reuse::Memory, Reuse::Instances] {
        let snapshot = Snapshot::new(&before, &mut after, 0, reuse).unwrap();
        let mut memory = MmapMut::map_anon(SIZE).unwrap();
        memory[..before.len()].copy_from_slice(&before);
        snapshot.apply(&mut memory).unwrap();
        assert!(*memory == *after);
        for step in [SIZE - 1, 50_001, 50_001, 1009, 900_001, SIZE - 1, 33_333] {
            pattern(&mut memory, step, 3);
            snapshot.restore(&mut memory).unwrap();
            assert!(*memory == *after, "{reuse:?}, every {step} bytes");
        }
    }
}
