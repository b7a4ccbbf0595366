//! Writing a formula as Rust expressions.

use std::cell::{Cell, RefCell};
use std::ops::{Add, Deref, Div, Mul, Sub};

use tensorcell_ir::{
    AttributeValue, DType, Dim, Fact, GraphId, Header, Module, Name, NodeSpec, Opsets, Tensor, ValueId,
};

use super::Formula;
use crate::{Call, Error, NEWEST_OPSET, Result};

/// The graph under construction, which every term refers to.
pub(super) struct GraphBuilder {
    formula: RefCell<Formula>,
    graph: Cell<GraphId>,
    /// The type in which floats are computed, and which float literals take.
    float: Cell<DType>,
}

/// The node that a formula is written for, and the graph that it is written into.
pub(super) struct Writer<'a> {
    call: &'a Call<'a>,
    builder: GraphBuilder,
}

impl<'a> Deref for Writer<'a> {
    type Target = Call<'a>;
    fn deref(&self) -> &Call<'a> {
        self.call
    }
}

impl<'a> Writer<'a> {
    pub fn new(call: &'a Call<'a>) -> Self {
        let header = Header { opsets: Opsets(vec![(Name::default(), NEWEST_OPSET)]), ..Header::default() };
        let formula = Formula { module: Module::new(header), inputs: Vec::new(), sizes: Vec::new() }.into();
        let float = if call.dtype(0) == DType::F64 { DType::F64 } else { DType::F32 }.into();
        Self { call, builder: GraphBuilder { formula, graph: Module::MAIN.into(), float } }
    }

    pub fn finish(self) -> Formula {
        self.builder.formula.into_inner()
    }

    /// Computes floats in 64 bits, whatever the first input is.
    pub fn use_doubles(&self) {
        self.builder.float.set(DType::F64);
    }

    /// An input of the node, as it is.
    pub fn term(&self, index: usize) -> Term<'_> {
        let fact = self.input(index);
        if let Some(tensor) = fact.constant() {
            return self.builder.constant(tensor.clone());
        }
        let Formula { module, inputs, sizes } = &mut *self.builder.formula.borrow_mut();
        sizes.extend(fact.dims().into_iter().flatten().filter(|dim| matches!(dim, Dim::Symbolic(_))).cloned());
        let inside = |_, dim: &Dim| sizes.iter().position(|size| size == dim).map_or(dim.clone(), Formula::size_name);
        let value = module.push_input(Module::MAIN, Name::default(), Some(fact.ty.map_dims(&inside)));
        inputs.push((value, index));
        Term { builder: &self.builder, value }
    }

    /// An input of the node, in the type that floats are computed in.
    pub fn floats(&self, index: usize) -> Term<'_> {
        self.term(index).float()
    }

    /// The same for an input that may be omitted.
    pub fn optional_floats(&self, index: usize) -> Option<Term<'_>> {
        self.optional(index).map(|_| self.floats(index))
    }

    /// A result in the element type of an input.
    pub fn like<'w>(&'w self, index: usize, result: Term<'w>) -> Result<Term<'w>> {
        match self.dtype(index) {
            DType::Undefined => Err(Error::Unsupported("an input of unknown element type".into())),
            dtype => Ok(result.cast(dtype)),
        }
    }
}

impl GraphBuilder {
    fn constant(&self, tensor: Tensor) -> Term<'_> {
        let value = self.formula.borrow_mut().module.push_constant(Module::MAIN, Name::default(), tensor.into());
        Term { builder: self, value }
    }

    fn push(&self, spec: NodeSpec) -> Vec<Term<'_>> {
        let module = &mut self.formula.borrow_mut().module;
        let node = module.push_node(self.graph.get(), spec);
        module[node].outputs.iter().flatten().map(|&value| Term { builder: self, value }).collect()
    }
}

/// A value in a formula.
#[derive(Clone, Copy)]
pub(super) struct Term<'w> {
    builder: &'w GraphBuilder,
    pub value: ValueId,
}

/// `op!(Name(term, operands...), attribute = value...)` applies an operator of the newest opset.
macro_rules! op {
    ($name:ident($first:expr $(, $operand:expr)*) $(, $attribute:ident = $value:expr)*) => {
        $first.apply(stringify!($name), &[$(&$operand),*], vec![$((stringify!($attribute), $value.into())),*])
    };
}
pub(super) use op;

impl<'w> Term<'w> {
    pub fn apply(self, op: &str, operands: &[&dyn Operand], attributes: Vec<(&str, AttributeValue)>) -> Self {
        let operands = operands.iter().map(|operand| operand.on(self.builder));
        let spec = NodeSpec::new(op, [Some(self.value)].into_iter().chain(operands));
        self.builder.push(attributes.into_iter().fold(spec, |spec, (name, value)| spec.with(name, value)))[0]
    }

    /// A literal, for where an operator's first input is one.
    pub fn literal(self, operand: impl Operand) -> Self {
        Self { value: operand.on(self.builder).expect("a literal is not omitted"), ..self }
    }

    pub fn cast(self, dtype: DType) -> Self {
        op!(Cast(self), to = dtype as i64)
    }

    /// In the type that floats are computed in.
    pub fn float(self) -> Self {
        self.cast(self.builder.float.get())
    }

    /// The size of an axis, as a list of one integer.
    pub fn size(self, axis: i64) -> Self {
        op!(Shape(self), start = axis, end = axis + 1)
    }

    /// Concatenates lists of integers.
    pub fn list(self, lists: &[&dyn Operand]) -> Self {
        let spec = NodeSpec::new("Concat", lists.iter().map(|list| list.on(self.builder)));
        self.builder.push(spec.with("axis", 0))[0]
    }

    /// Reshapes to the concatenation of some lists of integers.
    pub fn reshape(self, lists: &[&dyn Operand]) -> Self {
        op!(Reshape(self, self.list(lists)), allowzero = 1)
    }

    /// Scans along axis 1 of `inputs`, with this value as the state. All are floats, and an iteration sees each in the
    /// given rank. An iteration returns the next state and then the outputs to stack along axis 1. The scan returns the
    /// same.
    pub fn scan(self, rank: usize, inputs: &[Self], round: impl FnOnce(Self, &[Self]) -> Vec<Self>) -> Vec<Self> {
        let builder = self.builder;
        let ty = Fact::tensor(self.builder.float.get(), vec![Dim::Unknown; rank]).ty;
        let body = builder.formula.borrow_mut().module.push_graph();
        let input = |_| builder.formula.borrow_mut().module.push_input(body, Name::default(), Some(ty.clone()));
        let seen = Vec::from_iter((0..=inputs.len()).map(input).map(|value| Self { builder, value }));
        let outer = builder.graph.replace(body);
        let results = round(seen[0], &seen[1..]);
        builder.graph.set(outer);
        results.iter().for_each(|result| builder.formula.borrow_mut().module.push_output(body, result.value));
        let mut spec = NodeSpec::new("Scan", [self].iter().chain(inputs).map(|term| term.value))
            .with("body", body)
            .with("num_scan_inputs", inputs.len() as i64)
            .with("scan_input_axes", vec![1i64; inputs.len()])
            .with("scan_output_axes", vec![1i64; results.len() - 1]);
        spec.outputs.resize(results.len(), Some(Name::default()));
        builder.push(spec)
    }
}

/// An operator's input: a term, a number, a list of integers, or `()` for one that is omitted.
pub(super) trait Operand {
    fn on(&self, builder: &GraphBuilder) -> Option<ValueId>;
}

macro_rules! operands {
    ($([$($generics:tt)*] $type:ty: |$it:pat_param, $builder:pat_param| $value:expr;)*) => {$(
        impl<$($generics)*> Operand for $type {
            fn on(&self, $builder: &GraphBuilder) -> Option<ValueId> {
                let $it = self;
                $value
            }
        }
    )*};
}

operands! {
    [] Term<'_>: |term, _| Some(term.value);
    [] (): |_, _| None;
    [T: Operand] Option<T>: |operand, builder| operand.as_ref()?.on(builder);
    [] i64: |&int, builder| Some(builder.constant(Tensor::scalar(int)).value);
    [] &[i64]: |ints, builder| Some(builder.constant(Tensor::vector(ints.to_vec())).value);
    [const N: usize] [i64; N]: |ints, builder| ints.as_slice().on(builder);
    [] f64: |&float, builder| Some(builder.constant(Tensor::scalar(float)).float().value);
}

macro_rules! arithmetic {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Operand> $name<T> for Term<'_> {
            type Output = Self;
            fn $method(self, other: T) -> Self {
                op!($name(self, other))
            }
        }
    )*};
}

arithmetic!(Add add, Sub sub, Mul mul, Div div);
