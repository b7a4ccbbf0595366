//! Deferred tensors that are computed from other tensors, in pieces that fit the cache where the operator allows it.

use std::sync::Arc;

use smallvec::SmallVec;
use tensorcell_base::cancel::progress;
use tensorcell_ir::memory::OutOfMemory;
use tensorcell_ir::{Bytes, DType, Effort, Reader, Shape, Source, Tensor};
use tensorcell_ops::{self as ops, Broadcast, Kernel, Output, View, aligned, allocate, scratch};

use crate::buffer::prefetch;
use crate::expression::{TILE, run};

/// The most sources behind one tensor. It bounds the depth of recursion, and the work that is repeated.
const MAX_SOURCES: usize = 64;
/// The most work for each element. Every pass that reads a deferred tensor pays for its work again, out of a budget
/// that follows the model's size.
const MAX_WORK_PER_ELEMENT: u64 = 32;
/// About the size of a block of rows. The block and its part of the input fit the second-level cache.
const BLOCK_BYTES: usize = 256 << 10;
/// With fewer rows, a transposition would use only a part of each cache line, and a matmul would mostly pack.
const MIN_BLOCK_ROWS: usize = 64;
/// A read of up to this many bytes of a transposition does not compute a whole block.
const SHORT_READ_BYTES: usize = 256;
/// How many runs ahead the copy of a block's input prefetches.
const RUNS_AHEAD: usize = 16;

pub(super) struct Computation {
    pub dtype: DType,
    pub shape: Shape,
    /// `None` is an input that is omitted, or that the kernel has packed.
    pub inputs: Vec<Option<Tensor>>,
    pub method: Method,
}

pub(super) enum Method {
    /// Each input has as many elements as the result, or one.
    Map(Arc<Kernel>),
    Broadcast(Arc<Broadcast>),
    /// Blocks along the result's first axis. With an `axis`, each needs only its own range along that axis of the
    /// first input. Without one, there is a single block.
    Blocks {
        kernel: Arc<Kernel>,
        axis: Option<usize>,
        permutation: Option<Shape>,
    },
}

fn width(dtype: DType) -> usize {
    dtype.bits() / 8
}

/// Only a lack of memory can stop a computation.
fn infallible<T>(result: ops::Result<T>, bytes: usize) -> T {
    result.unwrap_or_else(|error| match error {
        ops::Error::TooLarge(_) => OutOfMemory(bytes).raise(),
        error => panic!("a deferred computation has failed: {error}"),
    })
}

pub(super) fn buffer(len: usize) -> bytes::BytesMut {
    infallible(allocate(len), len)
}

/// Whether a tensor of `len` elements may be computed each time that it is read.
pub(super) fn is_repeatable(effort: Effort, len: usize) -> bool {
    effort.sources <= MAX_SOURCES && effort.work / MAX_WORK_PER_ELEMENT <= len as u64
}

/// The memory that it takes to have all of a tensor at once.
pub(super) fn memory_to_load(tensor: &Tensor) -> usize {
    tensor.effort().memory.saturating_add(if tensor.is_deferred() { tensor.byte_size() } else { 0 })
}

impl Computation {
    fn byte_size(&self) -> usize {
        self.shape.iter().product::<usize>() * width(self.dtype)
    }

    /// The rows and the bytes of a block.
    fn block(&self) -> (usize, usize) {
        let rows = self.shape.first().copied().unwrap_or(1);
        let row_bytes = self.byte_size() / rows;
        let rows = match self.method {
            Method::Blocks { axis: Some(_), .. } => rows.min((BLOCK_BYTES / row_bytes).max(MIN_BLOCK_ROWS)),
            _ => rows,
        };
        (rows, rows * row_bytes)
    }

    /// `work` is that of this step alone.
    pub fn effort(&self, work: u64) -> Effort {
        let (memory, is_indivisible) = match &self.method {
            Method::Map(_) | Method::Broadcast(_) => (0, false),
            Method::Blocks { permutation, .. } => (self.block().1, permutation.is_none()),
        };
        let is_loaded = !matches!(self.method, Method::Map(_));
        self.inputs.iter().flatten().fold(Effort { work, memory, sources: 1, is_indivisible }, |total, input| {
            let own = input.effort();
            let is_computed_whole = is_loaded && input.is_deferred() && input.byte_size() > BLOCK_BYTES;
            Effort {
                work: total.work.saturating_add(own.work),
                memory: total.memory.saturating_add(if is_loaded { memory_to_load(input) } else { own.memory }),
                sources: total.sources + own.sources,
                is_indivisible: total.is_indivisible || own.is_indivisible || is_computed_whole,
            }
        })
    }

    /// For a result that is not empty, and whose size fits a `usize`.
    pub fn into_tensor(self, work: u64) -> Tensor {
        let effort = self.effort(work);
        Tensor::deferred(self.dtype, &self.shape.clone(), Arc::new(self), effort).expect("its size was checked")
    }

    fn open_map(self: Arc<Self>, kernel: Arc<Kernel>) -> Reader {
        let mut readers = Vec::from_iter(self.inputs.iter().flatten().map(Tensor::reader));
        let mut tiles = Vec::from_iter(self.inputs.iter().flatten().map(|_| Vec::<u64>::new()));
        Box::new(move |offset, out| {
            let result_width = width(self.dtype);
            for (number, bytes) in out.chunks_mut(TILE * result_width).enumerate() {
                let first = offset / result_width + number * TILE;
                let shape = &[bytes.len() / result_width][..];
                progress(shape[0]);
                let mut places = readers.iter_mut().zip(&mut tiles);
                let views = SmallVec::<[_; 3]>::from_iter(self.inputs.iter().map(|input| {
                    let (input, (read, tile)) = (input.as_ref()?, places.next()?);
                    let (first, shape) = if input.len() == 1 { (0, &[][..]) } else { (first, shape) };
                    let len = shape.iter().product::<usize>() * width(input.dtype());
                    tile.resize(len.div_ceil(size_of::<u64>()), 0);
                    let bytes = &mut bytemuck::cast_slice_mut(tile)[..len];
                    read(first * width(input.dtype()), bytes);
                    Some(View { dtype: input.dtype(), shape, bytes })
                }));
                infallible(run(&kernel, &views, Output { dtype: self.dtype, shape, bytes }), TILE);
            }
        })
    }
}

impl Source for Computation {
    fn open(self: Arc<Self>) -> Reader {
        match &self.method {
            Method::Map(kernel) => self.clone().open_map(kernel.clone()),
            Method::Broadcast(layout) => {
                let layout = layout.clone();
                let inputs = LoadedInputs::of(&self);
                let width = width(self.dtype);
                Box::new(move |offset, out| layout.copy(inputs.first().bytes(), width, offset / width, out))
            }
            Method::Blocks { .. } => {
                let mut reader = BlockReader { inputs: LoadedInputs::of(&self), computation: self, block: None };
                Box::new(move |offset, out| reader.read(offset, out))
            }
        }
    }

    fn load(self: Arc<Self>) -> Bytes {
        let mut bytes = buffer(self.byte_size());
        if let Method::Blocks { .. } = self.method {
            let inputs = LoadedInputs::of(&self);
            bytes.chunks_mut(self.block().1).enumerate().for_each(|(number, out)| inputs.compute(&self, number, out));
        } else {
            self.open()(0, &mut bytes);
        }
        bytes.freeze()
    }
}

/// The whole inputs of a computation. Dropping them frees or evicts them.
struct LoadedInputs(Vec<Option<Tensor>>);

impl Drop for LoadedInputs {
    fn drop(&mut self) {
        self.0.iter().flatten().for_each(Tensor::evict);
    }
}

impl LoadedInputs {
    fn of(computation: &Computation) -> Self {
        let is_first_sliced = matches!(computation.method, Method::Blocks { axis: Some(_), .. });
        let load = |(index, input): (usize, &Option<Tensor>)| {
            let input = input.as_ref()?;
            // Copying a slice aligns it.
            if index == 0 && is_first_sliced {
                return Some(input.loaded());
            }
            let copy = infallible(aligned(input), input.byte_size());
            input.evict();
            Some(copy)
        };
        Self(computation.inputs.iter().enumerate().map(load).collect())
    }

    fn first(&self) -> &Tensor {
        self.0[0].as_ref().expect("a kernel does not pack its first input")
    }

    /// Computes the block with this number, which is as long as `out`.
    fn compute(&self, computation: &Computation, number: usize, out: &mut [u8]) {
        let Method::Blocks { kernel, axis, .. } = &computation.method else { unreachable!("only these have blocks") };
        let dtype = computation.dtype;
        let size = out.len();
        progress(size);
        let mut views = Vec::from_iter(self.0.iter().map(|input| input.as_ref().map(View::from)));
        let Some(axis) = *axis else {
            return infallible(run(kernel, &views, Output { dtype, shape: &computation.shape, bytes: out }), size);
        };
        let (block_rows, block_bytes) = computation.block();
        let mut shape = computation.shape.clone();
        shape[0] = size / (block_bytes / block_rows);

        let source = self.first();
        let mut slice_shape = Shape::from(source.shape());
        slice_shape[axis] = shape[0];
        let inner = slice_shape[axis + 1..].iter().product::<usize>() * width(source.dtype());
        let run_bytes = shape[0] * inner;
        let stride = source.shape()[axis] * inner;
        let mut slice = infallible(scratch::<u8>(&[slice_shape[..axis].iter().product(), run_bytes]), size);
        let bytes = &source.bytes()[number * block_rows * inner..];
        for (at, part) in slice.chunks_exact_mut(run_bytes.max(1)).enumerate() {
            let later = (at + RUNS_AHEAD) * stride;
            (later..later + run_bytes.min(1024)).step_by(64).for_each(|line| prefetch(bytes, line));
            part.copy_from_slice(&bytes[at * stride..][..run_bytes]);
        }
        views[0] = Some(View { dtype: source.dtype(), shape: &slice_shape, bytes: &slice });
        infallible(run(kernel, &views, Output { dtype, shape: &shape, bytes: out }), size);
    }

    /// Copies the elements of a transposition one by one, from number `first` on.
    fn gather(&self, permutation: &[usize], first: usize, out: &mut [u8]) {
        let source = self.first();
        let shape = source.shape();
        let width = width(source.dtype());
        for (mut index, element) in (first..).zip(out.chunks_exact_mut(width)) {
            let mut offset = 0;
            for &axis in permutation.iter().rev() {
                offset += index % shape[axis] * shape[axis + 1..].iter().product::<usize>();
                index /= shape[axis];
            }
            element.copy_from_slice(&source.bytes()[offset * width..][..width]);
        }
    }
}

struct BlockReader {
    computation: Arc<Computation>,
    inputs: LoadedInputs,
    /// The last block, with its number.
    block: Option<(usize, bytes::BytesMut)>,
}

impl BlockReader {
    fn read(&mut self, mut offset: usize, mut out: &mut [u8]) {
        let computation = &*self.computation;
        if let Method::Blocks { permutation: Some(permutation), .. } = &computation.method
            && self.block.is_none()
            && out.len() <= SHORT_READ_BYTES
        {
            return self.inputs.gather(permutation, offset / width(computation.dtype), out);
        }
        let block_bytes = computation.block().1;
        let (held, block) = self.block.get_or_insert_with(|| (usize::MAX, buffer(block_bytes)));
        while !out.is_empty() {
            let number = offset / block_bytes;
            let block = &mut block[..block_bytes.min(computation.byte_size() - number * block_bytes)];
            if *held != number {
                self.inputs.compute(computation, number, block);
                *held = number;
            }
            let rest = &block[offset % block_bytes..];
            let part = out.split_off_mut(..rest.len().min(out.len())).expect("it is no longer than the rest");
            part.copy_from_slice(&rest[..part.len()]);
            offset += part.len();
        }
    }
}
