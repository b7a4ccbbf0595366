//! Deferred arrays. A tree of element-wise functions and gathers is evaluated one tile at a time, so that its
//! intermediate results stay in the cache and take no memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::SmallVec;
use tensorcell_ir::{DType, Tensor};
use tensorcell_ops::{Body, Broadcast, Inputs, Kernel, Output, Scratch, Serial, View, scratch};

use crate::array::{Data, Storage, checked_len};
use crate::buffer::{Buffer, Charge, prefetch};
use crate::error::unsupported;
use crate::promotion::is_ordinary;
use crate::weights::{Frozen, SOURCE_BYTES};
use crate::{Array, Context, Result, Slice};

/// Elements in a tile. An array of one tile is evaluated at once.
pub(crate) const TILE: usize = 8192;
/// Elements to process between charges, and so between checks of the time limit.
pub(crate) const CHUNK: usize = 8 * TILE;
/// The largest tree. It bounds the depth of recursion too.
const MAX_NODES: usize = 32;
/// The most buffers that a tree may keep alive after the plugin has dropped them.
const MAX_RETAINED: usize = 3;
/// A smaller operand that the plugin still holds is stored at once. A larger one is stored when it is needed again.
const CHEAP_TO_STORE: usize = 4 << 20;

/// How many rows ahead a gather prefetches.
const RUNS_AHEAD: usize = 8;

/// Evaluates `$body` with `$W` as a constant that equals `$width`, the size in bytes of an element.
macro_rules! with_width {
    ($width:expr, $W:ident => $body:expr) => { $crate::expression::with_width!($width, $W, $body; 1 2 4 8) };
    ($width:expr, $W:ident, $body:expr; $($bytes:literal)*) => {
        match $width {
            $($bytes => {
                const $W: usize = $bytes;
                $body
            })*
            _ => unreachable!("functions refuse elements of other widths"),
        }
    };
}

/// Evaluates `$body` with the widest vectors of this CPU.
macro_rules! vectorized {
    ($body:expr) => {
        tensorcell_ops::with_widest_vectors(
            #[inline(always)]
            || $body,
        )
    };
}

pub(crate) use {vectorized, with_width};

pub(crate) struct Expression {
    pub operation: Operation,
    was_evaluated: AtomicBool,
    _charge: Charge,
}

pub(crate) enum Operation {
    /// Each operand has as many elements as the result, or one.
    Map {
        kernel: Arc<Kernel>,
        fuel: u64,
        operands: SmallVec<[Array; 2]>,
    },
    Broadcast {
        source: Storage,
        layout: Arc<Broadcast>,
    },
    Gather {
        source: Storage,
        runs: Runs,
    },
    /// A deferred tensor, which is stored before any of it is read.
    Load(Frozen),
}

/// Runs of `len` consecutive elements. Each starts at `step` times its entry in `starts`, and is within its array.
pub(crate) struct Runs {
    pub starts: Slice<i64>,
    pub step: usize,
    pub len: usize,
}

impl Runs {
    fn gather(&self, source: &[u8], width: usize, first: usize, mut out: &mut [u8]) {
        if self.len == 1 {
            return with_width!(width, W => {
                let (source, step) = (source.as_chunks::<W>().0, self.step);
                for (out, &start) in out.as_chunks_mut::<W>().0.iter_mut().zip(&self.starts[first..]) {
                    *out = source[start as usize * step];
                }
            });
        }
        let mut skipped = first % self.len;
        let starts = &self.starts[first / self.len..];
        for (at, &start) in starts.iter().enumerate() {
            if let Some(&later) = starts.get(at + RUNS_AHEAD) {
                // The hardware prefetcher takes over in a long run.
                let lines = (0..(self.len * width).min(1024)).step_by(64).chain([self.len * width - 1]);
                lines.for_each(|offset| prefetch(source, later as usize * self.step * width + offset));
            }
            let bytes = ((self.len - skipped) * width).min(out.len());
            let part = out.split_off_mut(..bytes).expect("it is no longer than the rest");
            part.copy_from_slice(&source[(start as usize * self.step + skipped) * width..][..bytes]);
            skipped = 0;
            if out.is_empty() {
                break;
            }
        }
    }
}

/// Runs a kernel that has one output.
pub(crate) fn run(kernel: &Kernel, inputs: &[Option<View<'_>>], output: Output<'_>) -> tensorcell_ops::Result<()> {
    let Body::Dense(run) = &kernel.body else { unreachable!("only dense kernels are cached") };
    run(Inputs(inputs), &mut [output], &Serial)
}

/// One tile of an operand.
enum Tile {
    Borrowed(Storage, std::ops::Range<usize>),
    Computed(Scratch<u8>, usize),
}

impl Tile {
    fn of(array: &Array, first: usize, len: usize) -> Result<Self> {
        let width = array.width();
        if let Data::Stored(storage) = &*array.data()
            && storage.is_aligned(array.dtype)
        {
            return Ok(Self::Borrowed(storage.clone(), first * width..(first + len) * width));
        }
        let mut space = scratch::<u8>(&[TILE * size_of::<u64>()])?;
        array.fill(first, &mut space[..len * width])?;
        Ok(Self::Computed(space, len * width))
    }

    fn bytes(&self) -> &[u8] {
        match self {
            Self::Borrowed(storage, range) => &storage.as_ref()[range.clone()],
            Self::Computed(space, len) => &space[..*len],
        }
    }
}

impl Operation {
    fn operands(&self) -> &[Array] {
        if let Self::Map { operands, .. } = self { operands } else { &[] }
    }

    /// The nodes of the tree, and the buffers that only it keeps alive.
    fn footprint(&self) -> (usize, usize) {
        let mut nodes = 1;
        let mut retained = usize::from(matches!(self, Self::Gather { .. }));
        for operand in self.operands().iter().filter(|operand| operand.size() > 1) {
            match &*operand.data() {
                Data::Stored(storage) => {
                    retained += usize::from(storage.charge().is_some() && !operand.has_other_owners());
                }
                Data::Deferred(expression) => {
                    let (more_nodes, more_retained) = expression.operation.footprint();
                    nodes += more_nodes;
                    retained += more_retained;
                }
            }
        }
        (nodes, retained)
    }

    fn fill(&self, dtype: DType, first: usize, out: &mut [u8]) -> Result<()> {
        let width = dtype.bits() / 8;
        match self {
            Self::Broadcast { source, layout } => layout.copy(source.as_ref(), width, first, out),
            Self::Gather { source, runs } => runs.gather(source.as_ref(), width, first, out),
            Self::Load(_) => unreachable!("preparing an array stores it"),
            Self::Map { kernel, operands, .. } => {
                for (number, bytes) in out.chunks_mut(TILE * width).enumerate() {
                    let shape = &[bytes.len() / width][..];
                    let tile = |operand: &Array| match operand.size() {
                        1 => Tile::of(operand, 0, 1),
                        _ => Tile::of(operand, first + number * TILE, shape[0]),
                    };
                    let tiles = operands.iter().map(tile).collect::<Result<SmallVec<[_; 3]>>>()?;
                    let views = SmallVec::<[_; 3]>::from_iter(operands.iter().zip(&tiles).map(|(operand, tile)| {
                        let shape = if operand.size() == 1 { &[] } else { shape };
                        Some(View { dtype: operand.dtype, shape, bytes: tile.bytes() })
                    }));
                    run(kernel, &views, Output { dtype, shape, bytes })?;
                }
            }
        }
        Ok(())
    }
}

impl Array {
    /// Writes the elements from number `first` on. The caller has charged what [`Context::prepare`] returned for each.
    pub(crate) fn fill(&self, first: usize, out: &mut [u8]) -> Result<()> {
        let data = self.data().clone();
        match data {
            _ if out.is_empty() => {}
            Data::Stored(storage) => {
                out.copy_from_slice(&storage.as_ref()[first * self.dtype.bits() / 8..][..out.len()]);
            }
            Data::Deferred(expression) => expression.operation.fill(self.dtype, first, out)?,
        }
        Ok(())
    }

    /// Lets a function read a deferred array twice without storing it.
    pub(crate) fn forget_evaluation(&self) {
        if let Some(expression) = self.expression() {
            expression.was_evaluated.store(false, Relaxed);
            expression.operation.operands().iter().for_each(Self::forget_evaluation);
        }
    }

    pub(crate) fn tensor_to_load(&self) -> Option<Tensor> {
        if let Operation::Load(frozen) = &self.expression()?.operation { Some(frozen.tensor.clone()) } else { None }
    }

    fn expression(&self) -> Option<Arc<Expression>> {
        if let Data::Deferred(expression) = &*self.data() { Some(expression.clone()) } else { None }
    }
}

impl Context<'_> {
    /// An array that is evaluated when it is needed.
    pub(crate) fn defer(&mut self, dtype: DType, shape: &[usize], operation: Operation) -> Result<Array> {
        if !is_ordinary(dtype) {
            return Err(unsupported(dtype));
        }
        let len: usize = shape.iter().product();
        if len <= TILE {
            let fuel = self.prepare_operation(&operation)?;
            self.meter.charge_each(len, fuel)?;
            let mut buffer = self.buffer(len * dtype.bits() / 8)?;
            if len > 0 {
                operation.fill(dtype, 0, &mut buffer)?;
            }
            return Ok(Array::from_buffer(dtype, shape, buffer));
        }
        let (nodes, retained) = operation.footprint();
        if nodes > MAX_NODES || retained > MAX_RETAINED {
            operation.operands().iter().try_for_each(|operand| self.store_computed(operand))?;
        }
        self.expression(dtype, shape, operation)
    }

    /// An array with the elements of a deferred tensor.
    pub(crate) fn defer_load(&mut self, frozen: Frozen) -> Result<Array> {
        let tensor = frozen.tensor.clone();
        checked_len(tensor.shape())?;
        self.expression(tensor.dtype(), tensor.shape(), Operation::Load(frozen))
    }

    fn expression(&mut self, dtype: DType, shape: &[usize], operation: Operation) -> Result<Array> {
        // No other array accounts for the sources of a deferred tensor.
        let sources = if let Operation::Load(frozen) = &operation { frozen.tensor.effort().sources } else { 0 };
        let charge = self.reserve(size_of_val(shape) * 4 + sources * SOURCE_BYTES)?;
        let expression = Expression { operation, was_evaluated: false.into(), _charge: charge };
        Ok(Array::new(dtype, shape, Data::Deferred(Arc::new(expression))))
    }

    /// Stores an array, unless reading it again is as fast as reading a copy.
    fn store_computed(&mut self, array: &Array) -> Result<()> {
        match array.expression().filter(|it| !matches!(it.operation, Operation::Broadcast { .. })) {
            Some(_) => self.store(array).map(drop),
            None => Ok(()),
        }
    }

    /// Gets an array ready for [`Array::fill`], and returns the fuel that an element then costs.
    ///
    /// What has been evaluated before is stored now, so nothing is computed more than twice.
    pub(crate) fn prepare(&mut self, array: &Array) -> Result<u64> {
        let is_due =
            |it: Arc<Expression>| it.was_evaluated.swap(true, Relaxed) || matches!(it.operation, Operation::Load(_));
        if array.expression().is_some_and(is_due) {
            self.store_computed(array)?;
        }
        array.expression().map_or(Ok(1), |expression| self.prepare_operation(&expression.operation))
    }

    fn prepare_operation(&mut self, operation: &Operation) -> Result<u64> {
        let mut total = match operation {
            Operation::Map { fuel, .. } => *fuel,
            Operation::Broadcast { .. } | Operation::Load(_) => 1,
            Operation::Gather { .. } => 4,
        };
        for operand in operation.operands() {
            if operand.has_other_owners() && operand.byte_size() <= CHEAP_TO_STORE {
                self.store_computed(operand)?;
            }
            total += self.prepare(operand)? - u64::from(operand.expression().is_none());
        }
        Ok(total)
    }

    /// A new buffer with the array's elements.
    pub(crate) fn evaluate(&mut self, array: &Array) -> Result<Buffer> {
        if array.tensor_to_load().is_some() {
            self.store(array)?;
        }
        let fuel = array.expression().map_or(Ok(1), |expression| self.prepare_operation(&expression.operation))?;
        let mut buffer = self.buffer(array.byte_size())?;
        self.fill(array, fuel, &mut buffer)?;
        Ok(buffer)
    }

    /// Writes all elements of a prepared array, and charges `fuel` for each.
    pub(crate) fn fill(&mut self, array: &Array, fuel: u64, out: &mut [u8]) -> Result<()> {
        for (number, out) in out.chunks_mut(CHUNK * array.dtype.bits() / 8).enumerate() {
            self.meter.charge_each(CHUNK.min(array.size() - number * CHUNK), fuel)?;
            array.fill(number * CHUNK, out)?;
        }
        Ok(())
    }

    /// Visits the elements `len` at a time without storing them, with the number of the first. It charges `fuel` for
    /// each, besides its evaluation.
    pub(crate) fn for_each_chunk(
        &mut self,
        array: &Array,
        len: usize,
        fuel: u64,
        mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        let fuel = fuel + self.prepare(array)?;
        let size = array.size();
        let width = array.width();
        let in_place = match &*array.data() {
            Data::Stored(storage) if storage.is_aligned(array.dtype) => Some(storage.clone()),
            _ => None,
        };
        let mut staging = self.buffer(if in_place.is_some() { 0 } else { len.min(size) * width })?;
        for first in (0..size).step_by(len.max(1)) {
            let count = len.min(size - first);
            self.meter.charge_each(count, fuel)?;
            match &in_place {
                Some(storage) => visit(first, &storage.as_ref()[first * width..][..count * width])?,
                None => {
                    array.fill(first, &mut staging[..count * width])?;
                    visit(first, &staging[..count * width])?;
                }
            }
        }
        Ok(())
    }
}
