//! Large arrays, and random access to them with software prefetching.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::path::{Path, PathBuf};

use bytemuck::Pod;
use memmap2::MmapMut;
use tensorcell_ir::memory::{self, OutOfMemory};
use tensorcell_ir::{Bytes, Element, Tensor};

pub(crate) use tensorcell_arrays::prefetch;

use crate::error::ensure;
use crate::{Error, Result};

/// How many elements ahead to prefetch: enough to hide the latency of memory.
pub(crate) const PREFETCH_DISTANCE: usize = 48;
/// The same for a loop that takes about a nanosecond for each element.
const FAR_PREFETCH_DISTANCE: usize = 160;
/// An array up to this size stays in the L2 cache, so prefetching it only costs time.
const CACHED_BYTES: usize = 256 << 10;
const HUGE_PAGE: usize = 2 << 20;

/// Prefetches the first of the elements that a tight loop will read. Returns how far ahead that loop should prefetch,
/// which is past its end if it need not.
#[inline(always)]
pub(crate) fn start_prefetching<T>(data: &[T], indices: impl ExactSizeIterator<Item = usize>) -> usize {
    if size_of_val(data) <= CACHED_BYTES {
        return indices.len();
    }
    indices.take(FAR_PREFETCH_DISTANCE).for_each(|index| prefetch(data, index));
    FAR_PREFETCH_DISTANCE
}

/// The elements of `data` at `indices`. One that is out of range gives `None`.
#[inline(always)]
pub(crate) fn gather<'a, T: Copy>(data: &'a [T], indices: &'a [usize]) -> impl ExactSizeIterator<Item = Option<T>> {
    let distance = start_prefetching(data, indices.iter().copied());
    indices.iter().enumerate().map(move |(at, &index)| {
        if let Some(&later) = indices.get(at + distance) {
            prefetch(data, later);
        }
        data.get(index).copied()
    })
}

/// Many binary searches at once, so that their cache misses overlap.
///
/// Search `i` covers `lens[i]` elements from `starts[i]`, and leaves there the first for which `before` is false.
pub(crate) fn search<T: Copy>(data: &[T], starts: &mut [usize], lens: &[u32], before: impl Fn(usize, T) -> bool) {
    const GROUP: usize = 128;
    for (group, (starts, lens)) in starts.chunks_mut(GROUP).zip(lens.chunks(GROUP)).enumerate() {
        let mut open = [(0, 0); GROUP];
        let mut count = 0;
        for (at, (&start, &len)) in starts.iter().zip(lens).enumerate() {
            prefetch(data, start.wrapping_add(len as usize / 2));
            open[count] = (at, len as usize);
            count += usize::from(len > 0);
        }
        while count > 0 {
            for index in 0..std::mem::take(&mut count) {
                let (at, len) = open[index];
                let start = starts[at];
                let half = len / 2;
                let right = before(group * GROUP + at, data[start + half]);
                let (start, len) =
                    std::hint::select_unpredictable(right, (start + half + 1, len - half - 1), (start, half));
                prefetch(data, start + len / 2);
                starts[at] = start;
                open[count] = (at, len);
                count += usize::from(len > 0);
            }
        }
    }
}

/// Like [`memory::reserve`], for an array of a batch. A large one gets huge pages, since faulting small ones in takes
/// longer than sampling does.
#[inline]
pub(crate) fn reserve_output<T>(vec: &mut Vec<T>, additional: usize) {
    let capacity = vec.capacity();
    memory::reserve(vec, additional);
    if vec.capacity() != capacity && vec.capacity() * size_of::<T>() >= HUGE_PAGE {
        #[cfg(target_os = "linux")]
        // SAFETY: the advice changes no contents. Without it the array is only slower.
        unsafe {
            let start = vec.as_mut_ptr().cast::<u8>();
            let offset = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            let bytes = offset + vec.capacity() * size_of::<T>();
            libc::madvise(start.wrapping_sub(offset).cast(), bytes, libc::MADV_HUGEPAGE);
        }
    }
}

impl From<OutOfMemory> for Error {
    fn from(OutOfMemory(bytes): OutOfMemory) -> Self {
        Self::OutOfMemory(bytes)
    }
}

thread_local! {
    static SCRATCH_FOLDER: RefCell<Option<PathBuf>> = const { RefCell::new(None) };
}

/// Runs `work`, whose large [`Zeroed`] arrays lie in temporary files in `folder`, so that they may exceed memory.
pub(crate) fn with_scratch_folder<T>(folder: Option<&Path>, work: impl FnOnce() -> T) -> T {
    struct Restore(Option<PathBuf>);
    impl Drop for Restore {
        fn drop(&mut self) {
            SCRATCH_FOLDER.set(self.0.take());
        }
    }
    let _restore = Restore(SCRATCH_FOLDER.replace(folder.map(Into::into)));
    work()
}

fn map_scratch_file(folder: &Path, bytes: usize) -> std::io::Result<MmapMut> {
    let file = tempfile::tempfile_in(folder)?;
    file.set_len(bytes as u64)?;
    // A full disk would otherwise show as SIGBUS, when a page is written.
    #[cfg(target_os = "linux")]
    // SAFETY: the descriptor is open.
    match unsafe { libc::posix_fallocate(std::os::fd::AsRawFd::as_raw_fd(&file), 0, bytes as libc::off_t) } {
        0 => {}
        code => return Err(std::io::Error::from_raw_os_error(code)),
    }
    // SAFETY: the file has no name, so nothing else changes it.
    unsafe { MmapMut::map_mut(&file) }
}

/// An array of zeros. A large one lies in huge pages, which halves the cost of reading it at random.
pub(crate) enum Zeroed<T> {
    Small(Vec<u64>, usize, std::marker::PhantomData<T>),
    Large(MmapMut, usize),
}

impl<T: Pod> Zeroed<T> {
    pub fn new(len: usize) -> Result<Self> {
        let bytes = len.saturating_mul(size_of::<T>());
        if bytes < HUGE_PAGE {
            return Ok(Self::Small(memory::zeroed(bytes.div_ceil(8)), bytes, Default::default()));
        }
        if let Some(folder) = SCRATCH_FOLDER.with_borrow(Clone::clone) {
            let failed =
                |cause| format!("{}: cannot make a temporary file of {bytes} bytes: {cause}", folder.display());
            let map = map_scratch_file(&folder, bytes).map_err(|cause| Error::Invalid(failed(cause)))?;
            return Ok(Self::Large(map, bytes));
        }
        let map = bytes.checked_next_multiple_of(HUGE_PAGE).and_then(|padded| MmapMut::map_anon(padded).ok());
        let map = map.ok_or(Error::OutOfMemory(bytes))?;
        // Without huge pages the array is only slower.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        Ok(Self::Large(map, bytes))
    }
}

impl<T: Element> Zeroed<T> {
    pub fn into_tensor(self) -> Tensor {
        Tensor::from_bytes(T::DTYPE, &[self.len()], Bytes::from_owner(self)).expect("the shape is the length")
    }
}

impl<T> AsRef<[u8]> for Zeroed<T> {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Small(words, bytes, _) => &bytemuck::cast_slice(words)[..*bytes],
            Self::Large(map, bytes) => &map[..*bytes],
        }
    }
}

impl<T: Pod> Deref for Zeroed<T> {
    type Target = [T];
    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(self.as_ref())
    }
}

impl<T: Pod> DerefMut for Zeroed<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(match self {
            Self::Small(words, bytes, _) => &mut bytemuck::cast_slice_mut(words)[..*bytes],
            Self::Large(map, bytes) => &mut map[..*bytes],
        })
    }
}

/// An immutable array, whose memory may be shared with other processes.
pub(crate) struct SharedArray<T>(Tensor, std::marker::PhantomData<T>);

impl<T: Element> SharedArray<T> {
    pub fn borrow(tensor: &Tensor) -> Result<Self> {
        let aligned = tensor.bytes().is_empty() || tensor.bytes().as_ptr().cast::<T>().is_aligned();
        ensure!(tensor.dtype() == T::DTYPE && aligned, "an index must be an aligned array of {}", T::DTYPE);
        Ok(Self(tensor.clone(), Default::default()))
    }

    pub fn tensor(&self) -> &Tensor {
        &self.0
    }
}

impl<T: Element> From<Zeroed<T>> for SharedArray<T> {
    fn from(array: Zeroed<T>) -> Self {
        Self(array.into_tensor(), Default::default())
    }
}

impl<T: Pod> Deref for SharedArray<T> {
    type Target = [T];
    #[inline]
    fn deref(&self) -> &[T] {
        if self.0.bytes().is_empty() { &[] } else { bytemuck::cast_slice(self.0.bytes()) }
    }
}
