//! Contractions of labelled tensors, pair by pair, as transposes and batched matmuls.

use smallvec::SmallVec;
use tensorcell_ir::{DType, Shape};

use super::batched_matmul::{Sizes, accumulator_dtype, with_accumulator_type};
use crate::framework::memory::{Scratch, scratch};
use crate::kernels::convert::convert;
use crate::kernels::simd::{typed, typed_mut};
use crate::kernels::strided::{StridedLayout, strides};
use crate::operators::movement::transpose;
use crate::operators::reduce::{Reduction, reduce};
use crate::{Output, Result, Threads, View};

/// A label for each axis of a tensor. Axes with the same label share an index.
pub(super) type Labels = Shape;

enum Data<'a> {
    Given(&'a [u8]),
    Made(Scratch<u8>),
}

/// A tensor whose labels all differ, and which has no axis of size one.
struct Term<'a> {
    labels: Labels,
    data: Data<'a>,
}

impl Term<'_> {
    fn bytes(&self) -> &[u8] {
        match &self.data {
            Data::Given(bytes) => bytes,
            Data::Made(bytes) => bytes,
        }
    }

    fn select(&self, wanted: impl Fn(&usize) -> bool) -> Labels {
        self.labels.iter().copied().filter(wanted).collect()
    }
}

fn joined(parts: [&Labels; 3]) -> Labels {
    parts.into_iter().flatten().copied().collect()
}

struct Contraction<'a> {
    dtype: DType,
    /// By label.
    sizes: SmallVec<[usize; 16]>,
    threads: &'a dyn Threads,
}

/// Multiplies the operands, and sums over the labels that `result` lacks. Axes of size one are broadcast.
pub(super) fn contract(
    operands: &[(View<'_>, &Labels)],
    result: &Labels,
    out: &mut Output<'_>,
    threads: &dyn Threads,
) -> Result<()> {
    let mut this = Contraction { dtype: accumulator_dtype(out.dtype)?, sizes: SmallVec::new(), threads };
    for (&size, &label) in operands.iter().flat_map(|(x, labels)| x.shape.iter().zip(*labels)) {
        this.sizes.resize(this.sizes.len().max(label + 1), 1);
        if size != 1 {
            this.sizes[label] = size;
        }
    }
    if this.sizes.contains(&0) {
        out.bytes.fill(0);
        return Ok(());
    }
    let result: Labels = result.iter().copied().filter(|&label| this.sizes[label] != 1).collect();
    let mut terms = operands.iter().map(|&(x, labels)| this.term(x, labels)).collect::<Result<SmallVec<[_; 4]>>>()?;
    let needed = |terms: &[Term<'_>], skipped: [usize; 2], label: &usize| {
        let mut others = terms.iter().enumerate().filter(|(index, _)| !skipped.contains(index));
        result.contains(label) || others.any(|(_, term)| term.labels.contains(label))
    };
    for index in 0..terms.len() {
        let kept = terms[index].select(|label| needed(&terms, [index; 2], label));
        this.sum(&mut terms[index], kept)?;
    }
    while terms.len() > 1 {
        // The pair with the smallest result goes first.
        let size = |&[a, b]: &[usize; 2]| {
            let labels = terms[a].labels.iter().chain(terms[b].labels.iter().filter(|l| !terms[a].labels.contains(l)));
            let kept = labels.filter(|label| needed(&terms, [a, b], label));
            kept.fold(1usize, |count, &label| count.saturating_mul(this.sizes[label]))
        };
        let pairs = (1..terms.len().min(8)).flat_map(|b| (0..b).map(move |a| [a, b]));
        let [a, b] = pairs.min_by_key(size).expect("there are two terms");
        let mut b = terms.remove(b);
        let mut a = terms.remove(a);
        let shared = a.select(|label| b.labels.contains(label));
        let batch = a.select(|label| shared.contains(label) && needed(&terms, [usize::MAX; 2], label));
        let depth = a.select(|label| shared.contains(label) && !batch.contains(label));
        let mut rows = a.select(|l| !shared.contains(l));
        let mut columns = b.select(|l| !shared.contains(l));
        if joined([&batch, &rows, &columns]) != result && joined([&batch, &columns, &rows]) == result {
            (a, b, rows, columns) = (b, a, columns, rows);
        }
        let transposed = b.labels.last().is_some_and(|label| depth.contains(label));
        this.arrange(&mut a, joined([&batch, &rows, &depth]))?;
        this.arrange(&mut b, joined(if transposed { [&batch, &columns, &depth] } else { [&batch, &depth, &columns] }))?;
        let count = |labels: &Labels| this.shape(labels).iter().product();
        let sizes = Sizes { rows: count(&rows), depth: count(&depth), columns: count(&columns), transposed };
        let labels = joined([&batch, &rows, &columns]);
        let multiply = |out: &mut [u8]| sizes.multiply(this.dtype, a.bytes(), b.bytes(), out, threads);
        if terms.is_empty() && labels == result && out.dtype == this.dtype {
            return multiply(out.bytes);
        }
        terms.insert(0, this.make(labels, multiply)?);
    }
    if out.dtype == this.dtype {
        return this.transpose(&terms[0], &result, out.bytes);
    }
    this.arrange(&mut terms[0], result.clone())?;
    convert(this.dtype, terms[0].bytes(), out.dtype, out.bytes)
}

impl Contraction<'_> {
    fn shape(&self, labels: &Labels) -> Shape {
        labels.iter().map(|&label| self.sizes[label]).collect()
    }

    fn room(&self, mut shape: Shape) -> Result<Scratch<u8>> {
        shape.push(self.dtype.bits() / 8);
        scratch(&shape)
    }

    fn make(&self, labels: Labels, fill: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Term<'static>> {
        let mut data = self.room(self.shape(&labels))?;
        fill(&mut data)?;
        Ok(Term { labels, data: Data::Made(data) })
    }

    /// Converts an operand, and takes the diagonals of its repeated labels.
    fn term<'a>(&self, x: View<'a>, labels: &Labels) -> Result<Term<'a>> {
        let mut term = Term { labels: Labels::new(), data: Data::Given(x.bytes) };
        if x.dtype != self.dtype {
            let mut data = self.room(x.shape.into())?;
            convert(x.dtype, x.bytes, self.dtype, &mut data)?;
            term.data = Data::Made(data);
        }
        let mut steps = Shape::new();
        let mut repeats = false;
        for ((label, stride), _) in labels.iter().zip(strides(x.shape)).zip(x.shape).filter(|(_, size)| **size != 1) {
            match term.labels.iter().position(|other| other == label) {
                Some(axis) => (steps[axis], repeats) = (steps[axis] + stride, true),
                None => {
                    term.labels.push(*label);
                    steps.push(stride);
                }
            }
        }
        if !repeats {
            return Ok(term);
        }
        let walk = StridedLayout::new(
            self.shape(&term.labels).into_iter().zip(steps.iter().map(|&step| [step as isize])),
            [0],
        );
        let x = View { dtype: self.dtype, bytes: term.bytes(), ..x };
        self.make(term.labels.clone(), |out| walk.copy(x, out, self.threads))
    }

    /// Sums over all labels but those that are `kept`.
    fn sum(&self, term: &mut Term<'_>, kept: Labels) -> Result<()> {
        if kept != term.labels {
            let summed: SmallVec<[_; 8]> = term.labels.iter().map(|label| !kept.contains(label)).collect();
            let x = term.bytes();
            let shape = self.shape(&term.labels);
            *term = self.make(kept, |out| {
                with_accumulator_type!(self.dtype, T => {
                    reduce::<T>(Reduction::Sum, typed(x), &shape, &summed, typed_mut(out), self.threads)
                })
            })?;
        }
        Ok(())
    }

    fn transpose(&self, term: &Term<'_>, order: &Labels, out: &mut [u8]) -> Result<()> {
        let perm: Shape = order.iter().filter_map(|label| term.labels.iter().position(|own| own == label)).collect();
        let x = View { dtype: self.dtype, shape: &self.shape(&term.labels), bytes: term.bytes() };
        transpose(x, &perm, out, self.threads)
    }

    fn arrange(&self, term: &mut Term<'_>, order: Labels) -> Result<()> {
        if order != term.labels {
            *term = self.make(order.clone(), |out| self.transpose(term, &order, out))?;
        }
        Ok(())
    }
}
