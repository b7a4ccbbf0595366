//! The table of operators.

pub(crate) mod ambiguity;
mod untaken;

use std::convert::Infallible;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;
use tensorcell_ir::{Argument, EditRules, Fact, Facts, MAX_DEPTH, Op, Site, TensorType, Type, TypeRules};

use crate::framework::dispatch::{Checker, Dispatcher, Kind, Signature};
use crate::framework::error::{ensure, invalid};
use crate::framework::panics::catch_panic;
use crate::framework::registry::ambiguity::{Ambiguity, AxesTest, ValuesTest, is_portable};
use crate::framework::schema::{check_counts, is_known_version, newest_version, unknown_operator, without_kernel};
use crate::{Call, Error, Kernel, Result, Schema, Slab};

/// The newest version of ONNX's default domain whose definitions we follow.
pub const NEWEST_OPSET: i64 = 29;
/// The domain of the fused operators that the `cpu` pipeline writes.
pub const DOMAIN: &str = "ai.tensorcell";
/// The newest version of [`DOMAIN`].
pub const DOMAIN_VERSION: i64 = 1;
/// A `Gather` can double the rank, so a few dozen could fill any memory with axes.
const MAX_RANK: usize = 256;

type Rule = dyn Fn(&Call<'_>) -> Result<Facts> + Send + Sync;
type Run = fn(&[Option<crate::Value>], &dyn crate::Threads) -> Result<Vec<crate::Value>>;
type Arguments = fn(&Call<'_>) -> Result<Vec<Argument>>;
type Vet = dyn Fn(&Site<'_>, &[Fact]) -> Result<()> + Send + Sync;
type Constructor = dyn Fn(&Call<'_>) -> Result<Kernel> + Send + Sync;

/// What is known about an operator's inputs, outputs and attributes.
#[derive(Clone)]
enum Interface {
    Schema(Schema),
    /// How many inputs are required, how many there may be, and how many outputs. It may have any attributes.
    Counts {
        inputs: RangeInclusive<usize>,
        outputs: usize,
    },
}

/// An operator's schema, type rule and kernel.
pub struct Operator {
    /// Domain and name.
    pub op: Op,
    /// The versions of the domain for which it has this rule and kernel.
    pub versions: RangeInclusive<i64>,
    interface: Interface,
    /// Whether equal inputs give equal results, with no other effect. Only then may it be folded or merged.
    pub pure: bool,
    /// Whether it acts on the world outside the graph. Such nodes run even if nothing reads their results, and in order.
    pub has_effects: bool,
    /// Whether its rule judges inputs of the kinds that ONNX lacks. Otherwise they are refused.
    takes_any_kinds: bool,
    /// Whether each element of the result depends only on the elements at its place, once the inputs are broadcast to
    /// the result's shape. The kernel may then be given any stretch of them, with a single element left single.
    pub pointwise: bool,
    /// Whether it runs as a [`Formula`](crate::Formula) over other operators.
    pub is_formula: bool,
    /// The types of inputs for which it stands in for the operator of its name. None, if it is that operator.
    signatures: Vec<Signature<Kind>>,
    /// What it passes to the inputs of its subgraph.
    arguments: Option<Arguments>,
    pub(crate) ambiguity: Ambiguity,
    rule: Box<Rule>,
    kernel: Box<Constructor>,
}

impl Operator {
    /// A pure operator without a schema, such as a plugin's. It has one output and any attributes. `op` is written like `Relu` or `com.example.Gelu`.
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
        let schema = Schema::new(schema);
        let first = schema.versions().next().unwrap_or(1);
        Self::build(schema.op(), Interface::Schema(schema), Box::new(rule), Box::new(kernel)).since(first)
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

    fn build(op: Op, interface: Interface, rule: Box<Rule>, kernel: Box<Constructor>) -> Self {
        Self {
            versions: 1..=newest_version(&op.domain).unwrap_or(i64::MAX),
            op,
            interface,
            pure: true,
            has_effects: false,
            takes_any_kinds: false,
            pointwise: false,
            is_formula: false,
            signatures: Vec::new(),
            arguments: None,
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

    /// Marks the operator as random or as having effects.
    pub fn impure(self) -> Self {
        Self { pure: false, ..self }
    }

    /// Marks the operator as impure, and as one that [has effects](Self::has_effects).
    pub fn with_effects(self) -> Self {
        Self { has_effects: true, ..self.impure() }
    }

    /// Lets ragged tensors, selected rows, tuples, readers and channels through to its rule.
    pub fn any_kinds(self) -> Self {
        Self { takes_any_kinds: true, ..self }
    }

    /// Says what it passes to the inputs of its subgraph. Otherwise their ranks count as unknown.
    pub(crate) fn passing(self, arguments: Arguments) -> Self {
        Self { arguments: Some(arguments), ..self }
    }

    /// Says which axes of its results may have other sizes in other runtimes. Portable passes take them as unknown.
    pub(crate) fn ambiguous_axes(self, test: AxesTest) -> Self {
        Self { ambiguity: Ambiguity { axes: Some(test), ..self.ambiguity }, ..self }
    }

    /// Says for which inputs other runtimes may give other elements. Portable passes do not fold such a node.
    pub(crate) fn ambiguous_values(self, test: ValuesTest) -> Self {
        Self { ambiguity: Ambiguity { values: Some(test), ..self.ambiguity }, ..self }
    }

    /// Marks the operator as [`pointwise`](Self::pointwise).
    pub fn pointwise(self) -> Self {
        Self { pointwise: true, ..self }
    }

    /// Makes this a target of the operator of its name, for inputs that pass these checkers, each given with its
    /// input's position. It may be called again for more signatures.
    pub fn when(mut self, signature: impl IntoIterator<Item = (usize, Checker<Kind>)>) -> Self {
        self.signatures.push(signature.into_iter().collect());
        self
    }

    /// Its schema. A plugin's operator has none.
    pub fn schema(&self) -> Option<&Schema> {
        match &self.interface {
            Interface::Schema(schema) => Some(schema),
            Interface::Counts { .. } => None,
        }
    }

    /// Applies the type rule to a site that the registry has [resolved](Registry::resolve) to this operator.
    pub fn infer(&self, site: &Site<'_>) -> Result<Facts> {
        let call = Call { site: *site, slab: &Slab::default() };
        let is_foreign =
            |input: &Option<&Fact>| !self.takes_any_kinds && input.is_some_and(|it| it.ty.is_beyond_onnx());
        if let Some(index) = site.inputs.iter().position(is_foreign) {
            return Err(call.mismatch(
                index,
                if self.op.name.contains("Sequence") { "a tensor or a sequence" } else { "a dense tensor" },
            ));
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
        catch_panic(|| (self.kernel)(&Call { site: *site, slab }))
    }
}

/// Without bounds, a chain of nodes could double a rank at each step, or nest a type until the stack overflows.
fn check_bounds(ty: &Type, depth_left: usize) -> Result<()> {
    let rank = ty.elements().and_then(|ty| ty.dims.as_ref()).map_or(0, |dims| dims.len());
    ensure!(rank <= MAX_RANK, "its result would have more than the limit of {MAX_RANK} axes");
    ensure!(depth_left > 0 || ty.parts().is_empty(), "the type of its result would nest more than {MAX_DEPTH} deep");
    ty.parts().iter().try_for_each(|part| check_bounds(part, depth_left - 1))
}

/// An operator that is equal only to itself.
#[derive(Clone)]
struct Target(Arc<Operator>);

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// Operators by domain and name. Clone the standard one to extend it.
#[derive(Clone, Default)]
pub struct Registry {
    defaults: HashMap<Op, Arc<Operator>>,
    targets: HashMap<Op, Dispatcher<Kind, Infallible, Target>>,
}

impl Registry {
    /// The operators that we ship.
    pub fn standard() -> &'static Self {
        static STANDARD: LazyLock<Registry> = LazyLock::new(|| {
            let mut registry = Registry::default();
            crate::operators::standard_operators().into_iter().for_each(|operator| registry.register(operator));
            registry
        });
        &STANDARD
    }

    /// Adds an operator, in place of any of the same name, or a [target](Operator::when) of one.
    pub fn register(&mut self, operator: Operator) {
        let operator = Arc::new(operator);
        for signature in &operator.signatures {
            self.targets.entry(operator.op.clone()).or_default().register(signature.clone(), Target(operator.clone()));
        }
        if operator.signatures.is_empty() {
            self.defaults.insert(operator.op.clone(), operator);
        }
    }

    /// The same operators, with rules that let `vet` refuse what they have found. A rule sees the exact shapes before its
    /// kernel runs, so this can bound a run. [Targets](Operator::when) stay as they are.
    pub fn vetted(mut self, vet: Arc<Vet>) -> Self {
        for operator in self.defaults.values_mut() {
            let (for_rule, for_kernel, vet) = (operator.clone(), operator.clone(), vet.clone());
            *operator = Arc::new(Operator {
                op: operator.op.clone(),
                versions: operator.versions.clone(),
                interface: operator.interface.clone(),
                signatures: Vec::new(),
                rule: Box::new(move |call| (for_rule.rule)(call).and_then(|facts| vet(call, &facts).map(|()| facts))),
                kernel: Box::new(move |call| (for_kernel.kernel)(call)),
                ..**operator
            });
        }
        self
    }

    /// Like [`get`](Self::get), but gives the target whose signature the site's inputs match, if there is one.
    /// It refuses a site that breaks its operator's schema.
    pub fn resolve(&self, site: &Site<'_>) -> Result<Option<&Arc<Operator>>> {
        let default = self.checked(site)?;
        let Some(targets) = self.targets.get(site.op).filter(|_| default.is_some()) else { return Ok(default) };
        let input = |at: usize| site.inputs.get(at).copied().flatten().map_or(&Type::Unknown, |fact| &fact.ty);
        let Ok(mut found) = targets.find(0, input);
        found.retain(|target| target.0.versions.contains(&site.version));
        if found.len() > 1 {
            let rivals = targets.describe(|at| at.to_string()).into_iter().filter(|(_, target)| found.contains(target));
            let rivals = Vec::from_iter(rivals.map(|(signature, _)| signature));
            return Err(invalid!("its inputs match several kernels: {}", rivals.join(" and ")));
        }
        Ok(found.pop().map(|target| &target.0).or(default))
    }

    /// Like [`get`](Self::get), but first checks the site against what we know of its operator.
    fn checked(&self, site: &Site<'_>) -> Result<Option<&Arc<Operator>>> {
        if !is_known_version(&site.op.domain, site.version) {
            return Ok(None);
        }
        let Some(operator) = self.defaults.get(site.op) else {
            return without_kernel::schemas().get(site.op).map_or(Ok(()), |schema| schema.check(site)).map(|()| None);
        };
        let has_kernel = operator.versions.contains(&site.version);
        match &operator.interface {
            Interface::Schema(schema) => schema.check(site)?,
            Interface::Counts { inputs, outputs } if has_kernel => check_counts(site, inputs.clone(), 1..=*outputs)?,
            Interface::Counts { .. } => {}
        }
        Ok(has_kernel.then_some(operator))
    }

    /// Whether the site names an operator that its domain does not have, and that its model does not define.
    fn is_undefined(&self, Site { op, version, module, .. }: &Site<'_>) -> bool {
        newest_version(&op.domain).is_some_and(|newest| (1..=newest).contains(version))
            && !self.defaults.contains_key(op)
            && !without_kernel::schemas().contains_key(op)
            && !module.is_some_and(|module| module.header.functions.iter().any(|function| function.op == **op))
    }

    /// The operator's schema, whether or not we can run it.
    pub fn schema(&self, op: &Op) -> Option<&Schema> {
        self.defaults.get(op).map_or_else(|| without_kernel::schemas().get(op), |operator| operator.schema())
    }

    /// How many outputs a kernel computes for a node. Optional ones that the node omits at the end do not count, since
    /// an operator such as `BatchNormalization` means something else with them.
    pub fn output_count(&self, node: &tensorcell_ir::Node, version: i64) -> usize {
        let listed = node.outputs.len();
        let given = node.outputs.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
        let revision = (given < listed).then(|| self.schema(&node.op)?.at(version)).flatten();
        match revision.map(|revision| revision.output_count().into_inner()) {
            Some((least, most)) if most != usize::MAX && listed <= most => given.max(least).min(listed),
            _ => listed,
        }
    }

    /// Every schema, in no particular order.
    pub fn schemas(&self) -> impl Iterator<Item = &Schema> {
        self.operators().filter_map(Operator::schema).chain(without_kernel::schemas().values())
    }

    /// The operator, if we can run it at this version of its domain.
    pub fn get(&self, op: &Op, version: i64) -> Option<&Arc<Operator>> {
        self.defaults.get(op).filter(|operator| operator.versions.contains(&version))
    }

    /// Whether the operator is known and pure.
    pub fn is_pure(&self, op: &Op, version: i64) -> bool {
        self.get(op, version).is_some_and(|operator| operator.pure)
    }

    /// What the operator's rule says of a site; nothing if we do not know the operator, or this form of it.
    pub fn facts(&self, site: &Site<'_>) -> Result<Facts> {
        match self.resolve(site).transpose().map(|operator| operator?.infer(site)) {
            None | Some(Err(Error::Unsupported(_))) => Ok(Facts::new()),
            Some(result) => result,
        }
    }

    /// Whether a node, or one in its subgraphs, [has effects](Operator::has_effects).
    pub fn has_effects(&self, module: &tensorcell_ir::Module, node: tensorcell_ir::NodeId) -> bool {
        let (op, graphs) = (&module[node].op, module[node].attributes.graphs());
        let version = || module.header.opsets.version(&op.domain).unwrap_or(0);
        !op.domain.is_empty() && self.get(op, version()).is_some_and(|operator| operator.has_effects)
            || graphs.flat_map(|graph| module.nodes(graph)).any(|inner| self.has_effects(module, inner))
    }

    /// Every operator, in no particular order.
    pub fn operators(&self) -> impl Iterator<Item = &Operator> {
        self.defaults.values().map(Arc::as_ref)
    }
}

impl EditRules for Registry {
    fn check_schema(&self, site: &Site<'_>) -> Result<(), String> {
        if self.is_undefined(site) {
            return Err(unknown_operator(site.op, self.schemas().map(Schema::op)).to_string());
        }
        self.checked(site).map(drop).map_err(|error| error.to_string())
    }

    fn check_portable(&self, site: &Site<'_>, results: &[Option<&Fact>]) -> Result<(), String> {
        let schema = self.schema(site.op).filter(|_| is_known_version(&site.op.domain, site.version));
        schema.map_or(Ok(()), |schema| schema.check_portable(site, results)).map_err(|error| error.to_string())
    }
}

impl TypeRules for Registry {
    fn infer(&self, site: &Site<'_>) -> Result<Facts, String> {
        let mut facts = self.facts(site).map_err(|error| error.to_string())?;
        if let Some(operator) = is_portable(site).then(|| self.get(site.op, site.version)).flatten() {
            operator.forget_ambiguous(site, &mut facts);
        }
        Ok(facts)
    }

    fn arguments(&self, site: &Site<'_>) -> Vec<Argument> {
        let arguments = self.checked(site).ok().flatten().and_then(|operator| operator.arguments);
        arguments
            .and_then(|arguments| arguments(&Call { site: *site, slab: &Slab::default() }).ok())
            .unwrap_or_default()
    }
}
