//! Everything that is known about one operator, and the methods that declare it.

use std::ops::{RangeBounds, RangeInclusive};
use std::sync::Arc;

use tensorcell_ir::{Argument, AttributeValue, Fact, Facts, MAX_DEPTH, Node, Op, Site, TensorType, Type};

use super::ambiguity::{Ambiguity, AxesTest, ValuesTest};
use super::cost::{self, Cost, CostFunction};
use crate::framework::dispatch::{Checker, Kind, Signature};
use crate::framework::error::ensure;
use crate::framework::panics::catch_panic;
use crate::framework::schema::newest_version;
use crate::{Call, Error, InputRole, Kernel, Primitive, Result, Schema, Slab, Traits};

/// A `Gather` can double the rank, so a few dozen could fill any memory with axes.
const MAX_RANK: usize = 256;
/// How many inputs can have roles of their own.
const ROLES: usize = 8;

type Rule = dyn Fn(&Call<'_>) -> Result<Facts> + Send + Sync;
type Run = fn(&[Option<crate::Value>], &dyn crate::Threads) -> Result<Vec<crate::Value>>;
type Arguments = fn(&Call<'_>) -> Result<Vec<Argument>>;
pub(super) type Vet = dyn Fn(&Operator, &Site<'_>, &[Fact]) -> Result<()> + Send + Sync;
/// Returns `None` for a node that can stay as it is.
type Restatement = fn(&Call<'_>) -> Result<Option<AttributeEdits>>;
/// Attributes to set or, with `None`, to remove.
pub(crate) type AttributeEdits = Vec<(&'static str, Option<AttributeValue>)>;
type NodeTest = fn(&Node) -> bool;
type PrimitiveOf = fn(&Call<'_>) -> Option<Primitive>;
/// Returns `None` for a node that the usual kernel serves.
type StringKernel = fn(&Operator, &Call<'_>) -> Option<Result<Kernel>>;
type Constructor = dyn Fn(&Call<'_>) -> Result<Kernel> + Send + Sync;

/// What is known about an operator's inputs, outputs and attributes.
#[derive(Clone)]
pub(super) enum Interface {
    Schema(Schema),
    /// How many inputs are required, how many there may be, and how many outputs. It may have any attributes.
    Counts {
        inputs: RangeInclusive<usize>,
        outputs: usize,
    },
}

/// The kinds of values that reach an operator's rule. Others are refused.
#[derive(Clone, Copy, PartialEq)]
enum Accepts {
    Tensors,
    Sequences,
    /// Also the kinds that ONNX lacks.
    AnyKind,
}

/// An operator's schema, type rule, kernel, cost and traits.
pub struct Operator {
    /// Domain and name.
    pub op: Op,
    /// The versions of the domain for which it has this rule and kernel.
    pub versions: RangeInclusive<i64>,
    /// What holds for all of its nodes.
    pub traits: Traits,
    pub(super) interface: Interface,
    /// Traits that only some of its nodes have, with the test for those nodes.
    conditional_traits: Option<(Traits, NodeTest)>,
    /// By input. The last one stands for all further inputs too.
    roles: [InputRole; ROLES],
    pub(super) cost: Option<CostFunction>,
    accepts: Accepts,
    /// Whether it runs as a [`Formula`](crate::Formula) over other operators.
    pub is_formula: bool,
    /// The types of inputs for which it stands in for the operator of its name. None, if it is that operator.
    pub(super) signatures: Vec<Signature<Kind>>,
    /// What it passes to the inputs of its subgraph.
    pub(super) arguments: Option<Arguments>,
    pub(crate) ambiguity: Ambiguity,
    pub(super) restatement: Option<Restatement>,
    primitive: Option<PrimitiveOf>,
    string_kernel: Option<StringKernel>,
    rule: Box<Rule>,
    kernel: Box<Constructor>,
}

impl Operator {
    /// A pure operator without a schema, such as a custom one. It has one output and any attributes. `op` is written
    /// like `Relu` or `com.example.Gelu`.
    ///
    /// The rule must give exact shapes whenever it is shown exact shapes and, for inputs that shapes depend
    /// on, their contents. Kernels rely on its checks. The constructor runs once per session, when sizes
    /// may still be symbolic, and is the place to parse attributes and pack weights.
    pub fn new(
        op: &str,
        inputs: RangeInclusive<usize>,
        rule: impl Fn(&Call<'_>) -> Result<Facts> + Send + Sync + 'static,
        kernel: impl Fn(&Call<'_>) -> Result<Kernel> + Send + Sync + 'static,
    ) -> Self {
        Self::build(op.into(), Interface::Counts { inputs, outputs: 1 }, Box::new(rule), Box::new(kernel))
    }

    /// Like [`new`](Self::new), for an operator with a schema in the notation of `schema/notation.rs`. The rule and
    /// the constructor see only nodes that meet it.
    pub(crate) fn define(
        schema: &'static str,
        rule: impl Fn(&Call<'_>) -> Result<Facts> + Send + Sync + 'static,
        kernel: impl Fn(&Call<'_>) -> Result<Kernel> + Send + Sync + 'static,
    ) -> Self {
        Self::from_schema(schema, Box::new(rule), Box::new(kernel))
    }

    /// A rule and a kernel that stand in for those of `op` [`when`](Self::when) its inputs are of other kinds.
    pub(crate) fn target(
        op: impl Into<Op>,
        rule: impl Fn(&Call<'_>) -> Result<Facts> + Send + Sync + 'static,
        kernel: impl Fn(&Call<'_>) -> Result<Kernel> + Send + Sync + 'static,
    ) -> Self {
        let any = Interface::Counts { inputs: 0..=usize::MAX, outputs: usize::MAX };
        Self::build(op.into(), any, Box::new(rule), Box::new(kernel))
    }

    // This and the methods below are called from hundreds of definitions, and would bloat the binary if inlined.
    #[inline(never)]
    fn from_schema(schema: &'static str, rule: Box<Rule>, kernel: Box<Constructor>) -> Self {
        let schema = Schema::new(schema);
        let first = schema.versions().next().unwrap_or(1);
        Self::build(schema.op(), Interface::Schema(schema), rule, kernel).since(first)
    }

    #[inline(never)]
    fn build(op: Op, interface: Interface, rule: Box<Rule>, kernel: Box<Constructor>) -> Self {
        Self {
            versions: 1..=newest_version(&op.domain).unwrap_or(i64::MAX),
            op,
            interface,
            traits: Traits::PURE,
            conditional_traits: None,
            roles: [InputRole::Operand; ROLES],
            cost: None,
            accepts: Accepts::Tensors,
            primitive: None,
            string_kernel: None,
            is_formula: false,
            signatures: Vec::new(),
            arguments: None,
            restatement: None,
            ambiguity: Ambiguity::default(),
            rule,
            kernel,
        }
    }

    /// An operator without attributes, whose kernel makes its own outputs.
    pub(crate) fn general(schema: &'static str, rule: fn(&Call<'_>) -> Result<Facts>, run: Run) -> Self {
        Self::define(schema, rule, move |_| Kernel::general(run))
    }

    /// Leaves out older versions of the domain, under which the operator means something else.
    #[inline(never)]
    pub fn since(self, version: i64) -> Self {
        Self { versions: version.max(*self.versions.start())..=*self.versions.end(), ..self }
    }

    /// Allows an operator without a schema up to this many outputs.
    pub fn outputs(mut self, most: usize) -> Self {
        if let Interface::Counts { outputs, .. } = &mut self.interface {
            *outputs = most;
        }
        self
    }

    /// Declares traits. An operator starts out [pure](Traits::PURE), with no other.
    #[inline(never)]
    pub fn with(self, traits: Traits) -> Self {
        Self { traits: self.traits | traits, ..self }
    }

    /// Declares traits that only the nodes which pass `test` have.
    pub(crate) fn with_if(self, traits: Traits, test: NodeTest) -> Self {
        Self { conditional_traits: Some((traits, test)), ..self }
    }

    /// Declares its cost. Without one it is charged as [`cost::quadratic`].
    #[inline(never)]
    pub fn with_cost(self, function: CostFunction) -> Self {
        Self { cost: Some(function), ..self }
    }

    /// Declares what it does with the inputs at these positions.
    #[inline(never)]
    pub fn with_role(mut self, inputs: impl RangeBounds<usize>, role: InputRole) -> Self {
        for index in (0..ROLES).filter(|index| inputs.contains(index)) {
            self.roles[index] = role;
        }
        self
    }

    /// Withdraws the trait [`PURE`](Traits::PURE).
    #[inline(never)]
    pub fn impure(self) -> Self {
        Self { traits: self.traits.without(Traits::PURE), ..self }
    }

    /// Marks the operator as impure, and as one that [has effects](Traits::HAS_EFFECTS).
    pub fn with_effects(self) -> Self {
        self.impure().with(Traits::HAS_EFFECTS)
    }

    /// Marks the operator as [element-wise](Traits::ELEMENT_WISE), which makes its cost linear.
    #[inline(never)]
    pub fn element_wise(self) -> Self {
        self.with(Traits::ELEMENT_WISE).with_cost(cost::linear)
    }

    /// Marks the operator as one that [moves the data](Traits::MOVES_DATA) of its first input, at linear cost.
    #[inline(never)]
    pub fn moves_data(self) -> Self {
        self.with(Traits::MOVES_DATA).with_role(0..1, InputRole::Forwarded).with_cost(cost::linear)
    }

    /// Lets the runtime compile an element-wise operator's nodes into fused loops.
    #[inline(never)]
    pub(crate) fn fuses_as(self, primitive: PrimitiveOf) -> Self {
        Self { primitive: Some(primitive), ..self }
    }

    /// Gives it another kernel for nodes that read or write strings.
    #[inline(never)]
    pub(crate) fn on_strings(self, kernel: StringKernel) -> Self {
        Self { string_kernel: Some(kernel), ..self }
    }

    /// Says that it takes sequences as well as tensors, for the message that refuses other kinds.
    pub(crate) fn takes_sequences(self) -> Self {
        Self { accepts: Accepts::Sequences, ..self }
    }

    /// Lets ragged tensors, selected rows, tuples, readers and channels through to its rule.
    #[inline(never)]
    pub fn any_kinds(self) -> Self {
        Self { accepts: Accepts::AnyKind, ..self }
    }

    /// Says what it passes to the inputs of its subgraph. Otherwise their ranks count as unknown.
    pub(crate) fn passing(self, arguments: Arguments) -> Self {
        Self { arguments: Some(arguments), ..self }
    }

    /// Says which axes of its results may have other sizes in other runtimes. Portable passes take them as unknown.
    #[inline(never)]
    pub(crate) fn ambiguous_axes(self, test: AxesTest) -> Self {
        Self { ambiguity: Ambiguity { axes: Some(test), ..self.ambiguity }, ..self }
    }

    /// Says for which inputs other runtimes may give other elements. Portable passes do not fold such a node.
    #[inline(never)]
    pub(crate) fn ambiguous_values(self, test: ValuesTest) -> Self {
        Self { ambiguity: Ambiguity { values: Some(test), ..self.ambiguity }, ..self }
    }

    /// Gives equivalent attributes for the nodes on which ONNX's shape inference goes wrong.
    pub(crate) fn restated(self, restatement: Restatement) -> Self {
        Self { restatement: Some(restatement), ..self }
    }

    /// Makes this a target of the operator of its name, for inputs that pass these checkers, each given with its
    /// input's position. It may be called again for more signatures.
    pub fn when(mut self, signature: impl IntoIterator<Item = (usize, Checker<Kind>)>) -> Self {
        self.signatures.push(signature.into_iter().collect());
        self
    }

    /// Its schema. A custom operator has none.
    pub fn schema(&self) -> Option<&Schema> {
        match &self.interface {
            Interface::Schema(schema) => Some(schema),
            Interface::Counts { .. } => None,
        }
    }

    /// Whether it has the trait [`PURE`](Traits::PURE).
    pub fn is_pure(&self) -> bool {
        self.traits.contains(Traits::PURE)
    }

    /// Its [`traits`](Self::traits), and those that follow from this node's attributes and inputs.
    pub fn traits_of(&self, node: &Node) -> Traits {
        self.conditional_traits.filter(|(_, test)| test(node)).map_or(self.traits, |(traits, _)| self.traits | traits)
    }

    /// What it does with the input at this position.
    pub fn input_role(&self, index: usize) -> InputRole {
        self.roles[index.min(ROLES - 1)]
    }

    /// The work of a node, if all of its inputs are tensors of fixed shapes. A result whose shape depends on the data
    /// counts as empty.
    pub fn cost<'a>(&self, site: &Site<'_>, outputs: impl IntoIterator<Item = &'a Fact>) -> Option<Cost> {
        Cost::estimate(self.cost.unwrap_or(cost::quadratic), site, outputs)
    }

    /// Applies the type rule to a site that the registry has [resolved](crate::Registry::resolve) to this operator.
    pub fn infer(&self, site: &Site<'_>) -> Result<Facts> {
        let call = Call { site: *site, slab: &Slab::default() };
        let is_refused =
            |input: &Option<&Fact>| self.accepts != Accepts::AnyKind && input.is_some_and(|it| it.ty.is_non_onnx());
        if let Some(index) = site.inputs.iter().position(is_refused) {
            let expected = if self.accepts == Accepts::Sequences { "a tensor or a sequence" } else { "a dense tensor" };
            return Err(call.mismatch(index, expected));
        }
        match catch_panic(|| (self.rule)(&call)) {
            Err(Error::Unranked) => {
                Ok(std::iter::repeat_n(Fact::from(TensorType::unranked(call.dtype(0))), site.outputs).collect())
            }
            Ok(facts) => facts.iter().try_for_each(|fact| check_bounds(&fact.ty, MAX_DEPTH)).map(|()| facts),
            refusal => refusal,
        }
    }

    /// Builds the kernel, with packed weights in `slab`.
    pub(crate) fn kernel(&self, site: &Site<'_>, slab: &Slab) -> Result<Kernel> {
        let call = Call { site: *site, slab };
        catch_panic(|| {
            self.string_kernel.and_then(|kernel| kernel(self, &call)).unwrap_or_else(|| (self.kernel)(&call))
        })
    }

    /// What a node computes, if a fused loop can do the same.
    pub(crate) fn primitive(&self, call: &Call<'_>) -> Option<Primitive> {
        self.primitive?(call).filter(|primitive| primitive.first_operand() == call.dtype(0))
    }

    /// The same operator, with a rule that lets `vet` refuse what it has inferred.
    pub(super) fn vetted(self: &Arc<Self>, vet: Arc<Vet>) -> Self {
        let for_rule = self.clone();
        let for_kernel = self.clone();
        let rule = move |call: &Call<'_>| {
            let facts = (for_rule.rule)(call)?;
            vet(&for_rule, call, &facts).map(|()| facts)
        };
        Self {
            op: self.op.clone(),
            versions: self.versions.clone(),
            interface: self.interface.clone(),
            signatures: Vec::new(),
            rule: Box::new(rule),
            kernel: Box::new(move |call| (for_kernel.kernel)(call)),
            ..**self
        }
    }
}

/// Without bounds, a chain of nodes could double a rank at each step, or nest a type until the stack overflows.
fn check_bounds(ty: &Type, depth_left: usize) -> Result<()> {
    let rank = ty.elements().and_then(|ty| ty.dims.as_ref()).map_or(0, |dims| dims.len());
    ensure!(rank <= MAX_RANK, "its result would have more than the limit of {MAX_RANK} axes");
    ensure!(depth_left > 0 || ty.parts().is_empty(), "the type of its result would nest more than {MAX_DEPTH} deep");
    ty.parts().iter().try_for_each(|part| check_bounds(part, depth_left - 1))
}
