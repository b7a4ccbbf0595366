//! How much work a node does, estimated from shapes, so that it can be charged or refused before it starts.
//!
//! The cost functions that several families share are here. Any other stands beside its operator.

use tensorcell_ir::{AttributeValue, Attributes, Fact, Shape, Site};

/// The work of one node: exact for matmuls and convolutions, and otherwise right to within a small factor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cost {
    /// The elements that it reads and writes. A constant amount of arithmetic on each is included.
    pub elements: u64,
    /// The arithmetic operations beyond that, such as the multiply-adds of a matmul.
    pub operations: u64,
}

impl Cost {
    /// Elements and operations together.
    pub fn total(self) -> u64 {
        self.elements.saturating_add(self.operations)
    }

    pub(super) fn estimate<'a>(
        function: CostFunction,
        site: &Site<'_>,
        outputs: impl IntoIterator<Item = &'a Fact>,
    ) -> Option<Self> {
        let inputs = site.inputs.iter().flatten().map(|input| input.shape()).collect::<Option<Vec<_>>>()?;
        let mut results = outputs.into_iter().map(|output| output.shape().unwrap_or_else(|| [0].into_iter().collect()));
        let result = results.next().unwrap_or_default();
        let written = size(&result) + results.map(|shape| size(&shape)).sum::<f64>();
        let sizes =
            Sizes { inputs: &inputs, given: site.inputs, result: &result, written, attributes: site.attributes };
        Some(Self { elements: sizes.elements() as u64, operations: function(&sizes) as u64 })
    }
}

/// Estimates [`Cost::operations`]. It computes in floats, which cannot overflow.
pub type CostFunction = fn(&Sizes<'_>) -> f64;

/// What a [`CostFunction`] knows about a node. The node may be ill-typed, so the function must not assume ranks.
pub struct Sizes<'a> {
    /// The shapes of the inputs, without omitted ones.
    pub inputs: &'a [Shape],
    /// The inputs in their places, with omitted ones.
    given: &'a [Option<&'a Fact>],
    /// The shape of the first result. An unknown one has no elements.
    pub result: &'a [usize],
    /// The number of elements in all results.
    pub written: f64,
    /// The node's attributes.
    pub attributes: &'a Attributes,
}

impl Sizes<'_> {
    /// The number of elements in all inputs and results.
    pub fn elements(&self) -> f64 {
        self.written + self.inputs.iter().map(|shape| size(shape)).sum::<f64>()
    }

    /// The shape of the first input.
    pub fn first(&self) -> &[usize] {
        self.inputs.first().map_or(&[], |shape| shape)
    }

    /// The size of one axis of the input in this place, or 0 if there is none. A negative axis counts from the end.
    pub fn axis(&self, input: usize, axis: isize) -> f64 {
        let size = || {
            let dims = (*self.given.get(input)?)?.dims()?;
            dims.get(if axis < 0 { dims.len().checked_add_signed(axis)? } else { axis as usize })?.known()
        };
        size().unwrap_or(0) as f64
    }

    /// Whether an integer attribute is there and is not 0.
    pub fn flag(&self, attribute: &str) -> bool {
        matches!(self.attributes.get(attribute), Some(&AttributeValue::Int(int)) if int != 0)
    }

    /// The number of elements in the largest input after the first, which usually holds the weights.
    pub fn largest_other(&self) -> f64 {
        self.inputs.iter().skip(1).map(|shape| size(shape)).reduce(f64::max).unwrap_or(1.)
    }

    /// The size of the longest axis of any input.
    pub fn longest_axis(&self) -> f64 {
        self.inputs.iter().flatten().copied().max().unwrap_or(1) as f64
    }

    /// An integer attribute, or 1 if it is absent or smaller.
    pub fn count(&self, attribute: &str) -> f64 {
        if let Some(&AttributeValue::Int(int)) = self.attributes.get(attribute) { int.max(1) as f64 } else { 1. }
    }

    /// The number of weights for one channel of a convolution.
    fn filter(&self) -> f64 {
        // Scales and zero points have fewer axes, and a residual comes later.
        self.inputs.iter().skip(1).find(|shape| shape.len() > 2).map_or(0., |weights| size(&weights[1..]))
    }
}

/// The number of elements in a tensor of this shape.
pub fn size(shape: &[usize]) -> f64 {
    shape.iter().map(|&size| size as f64).product()
}

/// A constant amount of work for each element read or written.
pub fn linear(_: &Sizes<'_>) -> f64 {
    0.
}

/// Every element meets every other. An operator that declares no cost is charged this, so that it is never free.
pub fn quadratic(sizes: &Sizes<'_>) -> f64 {
    sizes.elements().powi(2)
}

/// A sort or a fast Fourier transform.
pub fn n_log_n(sizes: &Sizes<'_>) -> f64 {
    let elements = sizes.elements();
    elements * elements.max(2.).log2() * 4.
}

/// One row of the first input for each element of the result, whatever the layout and the batch axes of the second.
pub fn matmul(sizes: &Sizes<'_>) -> f64 {
    let depth_axis = match sizes.flag("transA") && sizes.first().len() > 1 {
        true if sizes.flag("transBatchA") => 0,
        true => -2,
        false => -1,
    };
    sizes.written * sizes.axis(0, depth_axis)
}

/// One filter for each element of the result.
pub fn convolution(sizes: &Sizes<'_>) -> f64 {
    sizes.filter() * sizes.written
}

/// One filter for each element of the input.
pub fn transposed_convolution(sizes: &Sizes<'_>) -> f64 {
    sizes.filter() * size(sizes.first())
}

/// One window of `kernel_shape` for each element of the result.
pub fn pooling(sizes: &Sizes<'_>) -> f64 {
    let Some(AttributeValue::Ints(window)) = sizes.attributes.get("kernel_shape") else { return 0. };
    window.iter().map(|&size| size as f64).product::<f64>() * sizes.written
}

/// Two matmuls over the length of the sequence, which is taken to be the longest axis.
pub fn attention(sizes: &Sizes<'_>) -> f64 {
    size(sizes.first()).max(sizes.written) * sizes.longest_axis() * 2.
}

/// The input and the recurrent weights, once for each time step of each sequence.
pub fn recurrent(sizes: &Sizes<'_>) -> f64 {
    let weights: f64 = sizes.inputs.iter().skip(1).take(2).map(|shape| size(shape)).sum();
    sizes.axis(0, 0) * sizes.axis(0, 1) * weights
}
