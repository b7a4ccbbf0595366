//! Reading and replacing values.

use crate::{Array, Dim, ElementType, Node, Tensor, wit};

/// An input, a constant or a node's result. `+`, `-`, `*` and `/` on values add nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Value(pub(crate) u32);

impl Value {
    pub(crate) fn list(ids: Vec<u32>) -> Vec<Self> {
        ids.into_iter().map(Self).collect()
    }

    /// Its name, which may be empty.
    pub fn name(self) -> String {
        wit::graph::value_name(self.0)
    }

    /// The node that computes it; `None` for an input or a constant.
    pub fn producer(self) -> Option<Node> {
        wit::graph::producer(self.0).map(Node)
    }

    /// The nodes that read it, in nested graphs too, once for each input at which they do.
    pub fn consumers(self) -> Vec<Node> {
        wit::graph::consumers(self.0).into_iter().map(Node).collect()
    }

    /// How many node inputs and graph outputs read it.
    pub fn use_count(self) -> usize {
        wit::graph::use_count(self.0) as usize
    }

    /// Whether a graph returns it.
    pub fn is_output(self) -> bool {
        wit::graph::is_output(self.0)
    }

    /// The type of its elements.
    pub fn element_type(self) -> ElementType {
        ElementType(wit::graph::element_type(self.0))
    }

    /// Whether it is still in the graph. Any other use of a removed value stops the pass.
    pub fn exists(self) -> bool {
        wit::graph::value_exists(self.0)
    }

    /// Its dimensions, if the rank is known.
    pub fn shape(self) -> Option<Vec<Dim>> {
        wit::graph::shape(self.0)
    }

    /// The elements of a small tensor of integers or booleans, as far as they follow from constants and shapes.
    pub fn elements(self) -> Option<Vec<Dim>> {
        wit::graph::elements(self.0)
    }

    /// Its sizes, if all are fixed.
    pub fn fixed_shape(self) -> Option<Vec<i64>> {
        self.shape()?.iter().map(Dim::fixed).collect()
    }

    /// How many axes it has, if that is known.
    pub fn rank(self) -> Option<usize> {
        self.shape().map(|shape| shape.len())
    }

    /// Whether its elements are stored in the model.
    pub fn is_constant(self) -> bool {
        wit::graph::is_constant(self.0)
    }

    /// A constant as an array in the host, without a copy; `None` if it is no constant, or holds strings.
    pub fn array(self) -> Option<Array> {
        Array::optional(wit::graph::constant_array(self.0))
    }

    /// A copy of a constant. To compute on weights, use [`array`](Self::array) instead.
    pub fn tensor(self) -> Option<Tensor> {
        wit::graph::constant(self.0).map(Tensor)
    }

    /// The elements of a constant of integers or booleans.
    pub fn ints(self) -> Option<Vec<i64>> {
        wit::graph::constant_integers(self.0)
    }

    /// The elements of a constant of numbers.
    pub fn floats(self) -> Option<Vec<f64>> {
        wit::graph::constant_reals(self.0)
    }

    /// The element of a constant that has just one.
    pub fn scalar(self) -> Option<f64> {
        self.fixed_shape().filter(|shape| shape.iter().all(|&size| size == 1))?;
        self.floats()?.pop()
    }

    /// Makes everything that reads this value read `new`, and removes it with whatever only it needed.
    pub fn replace_with(self, new: Self) {
        wit::edit::replace(self.0, new.0);
    }

    /// Makes everything that reads this value read `new`, except the nodes that `new` is computed from.
    pub fn insert_after(self, new: Self) {
        wit::edit::insert_after(self.0, new.0);
    }
}
