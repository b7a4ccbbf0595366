//! What a kernel is, and the borrowed tensors that it reads and writes.

use smallvec::SmallVec;
use tensorcell_ir::{DType, Element, Tensor};

use crate::framework::error::invalid;
use crate::framework::panics::catch_panic;
use crate::kernels::simd::{typed, typed_mut};
use crate::{Error, Result, Threads, Value};

fn check_element<T: Element>(dtype: DType) -> Result<()> {
    if T::reads(dtype) { Ok(()) } else { Err(Error::Unsupported(format!("element type {dtype}"))) }
}

/// A row-major tensor to read.
#[derive(Debug, Clone, Copy)]
pub struct View<'a> {
    /// The element type.
    pub dtype: DType,
    /// The shape.
    pub shape: &'a [usize],
    /// The elements, aligned for their type.
    pub bytes: &'a [u8],
}

impl<'a> View<'a> {
    /// A view of elements in a slice.
    pub fn new<T: Element>(shape: &'a [usize], values: &'a [T]) -> Self {
        Self { dtype: T::DTYPE, shape, bytes: bytemuck::cast_slice(values) }
    }

    /// The elements, if they are of this type.
    pub fn values<T: Element>(&self) -> Result<&'a [T]> {
        check_element::<T>(self.dtype)?;
        Ok(typed(self.bytes))
    }
}

/// A view of a tensor that is [`aligned`](crate::aligned).
impl<'a> From<&'a Tensor> for View<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self { dtype: tensor.dtype(), shape: tensor.shape(), bytes: tensor.bytes() }
    }
}

/// A row-major tensor to write. It holds stale data, so a kernel must write every element.
#[derive(Debug)]
pub struct Output<'a> {
    /// The element type that the rule gave.
    pub dtype: DType,
    /// The shape that the rule gave.
    pub shape: &'a [usize],
    /// The elements, aligned for their type.
    pub bytes: &'a mut [u8],
}

impl Output<'_> {
    /// The elements, if they are of this type.
    pub fn values<T: Element>(&mut self) -> Result<&mut [T]> {
        check_element::<T>(self.dtype)?;
        Ok(typed_mut(self.bytes))
    }
}

/// A kernel's inputs. `None` is an omitted one.
#[derive(Debug, Clone, Copy)]
pub struct Inputs<'a>(pub &'a [Option<View<'a>>]);

impl<'a> Inputs<'a> {
    /// The input, unless it is omitted.
    pub fn optional(self, index: usize) -> Option<View<'a>> {
        *self.0.get(index)?
    }

    /// An input that must be there.
    pub fn get(self, index: usize) -> Result<View<'a>> {
        self.optional(index).ok_or_else(|| invalid!("its input {index} is missing"))
    }

    /// The elements of an input, unless it is omitted.
    pub fn optional_values<T: Element>(self, index: usize) -> Result<Option<&'a [T]>> {
        self.optional(index).map(|view| view.values()).transpose()
    }
}

/// An input of a [`Body::General`] kernel that must be there.
pub(crate) fn required_input(inputs: &[Option<Value>], index: usize) -> Result<&Value> {
    inputs.get(index).and_then(Option::as_ref).ok_or_else(|| invalid!("its input {index} is missing"))
}

/// A new tensor of whole bytes for a [`Body::General`] kernel. Unless it is empty, `fill` gets it zeroed.
pub(crate) fn new_tensor(
    dtype: DType,
    shape: &[usize],
    fill: impl FnOnce(&mut Output<'_>) -> Result<()>,
) -> Result<Tensor> {
    let width = crate::kernels::convert::width(dtype)?;
    let size = tensorcell_ir::element_count(shape).and_then(|count| count.checked_mul(width));
    let mut bytes = crate::allocate(size.ok_or_else(|| Error::TooLarge(format!("shape {shape:?}")))?)?;
    if !bytes.is_empty() {
        fill(&mut Output { dtype, shape, bytes: &mut bytes })?;
    }
    Ok(Tensor::from_bytes(dtype, shape, bytes.freeze())?)
}

type Dense = dyn Fn(Inputs<'_>, &mut [Output<'_>], &dyn Threads) -> Result<()> + Send + Sync;
type General = dyn Fn(&[Option<Value>], &dyn Threads) -> Result<Vec<Value>> + Send + Sync;

/// How a kernel computes.
pub enum Body {
    /// The one output is the first input's data, under the shape that the rule gives.
    View,
    /// The rule's facts hold every element of the outputs, as for `Shape` and `Constant`.
    Known,
    /// Fills outputs whose shapes the rule gives. Not called when all of them are empty.
    Dense(Box<Dense>),
    /// Makes its own outputs: those whose shapes depend on data, strings, and values that are not tensors.
    General(Box<General>),
    /// The runtime runs the node's subgraphs.
    Nested,
    /// The runtime runs the steps of a formula.
    Formula(Box<crate::Formula>),
}

/// When a [`Body::Dense`] kernel can work in the memory of its first input. The runtime may then put that input's
/// bytes at the start of the one output, and give the kernel a view of the input that has its shape but no bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InPlace {
    /// Always: the output is the input with some elements changed.
    Update,
    /// If all axes before this one have size 1: the output is the input with more elements after it.
    Append {
        /// Counted from the end if it is negative.
        axis: i64,
    },
}

/// The code for one node, with its attributes parsed and its weights packed.
pub struct Kernel {
    /// How it computes.
    pub body: Body,
    /// Constant inputs of which it keeps its own copy. At run time they look omitted.
    pub packed: SmallVec<[usize; 2]>,
    /// When it can work in the memory of its first input.
    pub in_place: Option<InPlace>,
}

impl Kernel {
    /// A [`Body::Dense`] kernel.
    pub fn dense(
        run: impl Fn(Inputs<'_>, &mut [Output<'_>], &dyn Threads) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Body::Dense(Box::new(move |inputs, outputs, threads| catch_panic(|| run(inputs, outputs, threads)))).into())
    }

    /// A [`Body::General`] kernel.
    pub fn general(
        run: impl Fn(&[Option<Value>], &dyn Threads) -> Result<Vec<Value>> + Send + Sync + 'static,
    ) -> Result<Self> {
        Ok(Body::General(Box::new(move |inputs, threads| catch_panic(|| run(inputs, threads)))).into())
    }

    /// Declares when it can work [`in_place`](Self::in_place).
    pub fn working_in_place(self, when: InPlace) -> Self {
        Self { in_place: Some(when), ..self }
    }

    /// Declares inputs as [`packed`](Self::packed).
    pub fn packing(self, inputs: impl IntoIterator<Item = usize>) -> Self {
        Self { packed: inputs.into_iter().collect(), ..self }
    }
}

impl From<Body> for Kernel {
    fn from(body: Body) -> Self {
        Self { body, packed: SmallVec::new(), in_place: None }
    }
}
