//! Convolutions and pools, of any spatial rank.
//!
//! Every kernel works channels-last, where a vector holds adjacent channels. The `Nhwc` operators take that layout as
//! it is; ONNX's own transpose on the way in and out.

mod columns;
mod convolution;
mod crop;
mod depthwise;
mod direct;
mod gather;
mod im2col;
mod integer;
mod planar;
mod pool;
mod separable;
mod transposed;
mod window;
mod winograd;

use tensorcell_ir::{Dim, Dims, Shape};

use crate::framework::error::ensure;
use crate::framework::memory::scratch;
use crate::operators::movement::transpose;
use crate::{Call, Operator, Output, Result, Threads, View};

pub(crate) fn operators() -> Vec<Operator> {
    let rare = planar::operators().into_iter().chain(im2col::operators()).chain(integer::operators());
    convolution::operators().into_iter().chain(pool::operators()).chain(rare).chain(transposed::operators()).collect()
}

/// Where an operator's tensors have their channels.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    First,
    Last,
}

/// A tensor's batch, channel and spatial dimensions.
#[derive(Clone, Copy)]
struct Image<'a, T> {
    batch: &'a T,
    channels: &'a T,
    spatial: &'a [T],
}

impl Layout {
    fn image<T>(self, axes: &[T]) -> Image<'_, T> {
        match self {
            Self::First => Image { batch: &axes[0], channels: &axes[1], spatial: &axes[2..] },
            Self::Last => Image { batch: &axes[0], channels: &axes[axes.len() - 1], spatial: &axes[1..axes.len() - 1] },
        }
    }

    fn input<'a>(self, call: &Call<'a>) -> Result<Image<'a, Dim>> {
        let dims = call.dims(0)?;
        ensure!(dims.len() >= 3, "its input of shape {dims:?} has no spatial axis");
        Ok(self.image(dims))
    }

    fn dims(self, batch: &Dim, channels: &Dim, mut spatial: Dims) -> Dims {
        spatial.insert(if self == Self::First { 0 } else { spatial.len() }, channels.clone());
        spatial.insert(0, batch.clone());
        spatial
    }

    /// Runs channels-last `work` on tensors of this layout.
    fn run(
        self,
        x: View<'_>,
        out: &mut Output<'_>,
        threads: &dyn Threads,
        work: impl FnOnce(View<'_>, &mut Output<'_>) -> Result<()>,
    ) -> Result<()> {
        if self == Self::Last {
            return work(x, out);
        }
        let last = |shape: &[usize]| -> Shape {
            [&shape[..1], &shape[2..], &shape[1..2]].into_iter().flatten().copied().collect()
        };
        let x_shape = last(x.shape);
        let y_shape = last(out.shape);
        let mut x_last = scratch::<u8>(&[x.bytes.len()])?;
        let mut y_last = scratch::<u8>(&[out.bytes.len()])?;
        let flat = [x.shape[0], x.shape[1], x.shape[2..].iter().product()];
        transpose(View { shape: &flat, ..x }, &[0, 2, 1], &mut x_last, threads)?;
        let mut y = Output { dtype: out.dtype, shape: &y_shape, bytes: &mut y_last };
        work(View { dtype: x.dtype, shape: &x_shape, bytes: &x_last }, &mut y)?;
        let flat = [out.shape[0], out.shape[2..].iter().product(), out.shape[1]];
        transpose(View { dtype: out.dtype, shape: &flat, bytes: &y_last }, &[0, 2, 1], out.bytes, threads)
    }
}

/// A node's `group` attribute.
fn groups(call: &Call<'_>) -> Result<usize> {
    let groups = call.int("group")?.unwrap_or(1);
    ensure!(groups > 0, "its group count {groups} is not positive");
    Ok(groups as usize)
}
